package maker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// DefaultLLMURL is where HTTPLLM asks, unless told otherwise.
const DefaultLLMURL = "https://api.llm.test/v1/chat"

const (
	llmPrompt      = `DIAGNOSE this failed AWS CLI command. Keep its operation and placeholders. Answer {"args": [...]}.`
	llmTimeout     = time.Minute
	maxAnswerBytes = 1 << 20
)

// LLM proposes a command to run in place of one that failed.
type LLM interface {
	Fix(ctx context.Context, args Args, failure string) (Args, error)
}

// HTTPLLM posts {"prompt", "args", "error"} and expects {"args": [...]} with status 200.
type HTTPLLM struct {
	URL    string       // DefaultLLMURL if empty
	Client *http.Client // http.DefaultClient if nil
}

// Fix implements LLM.
func (l HTTPLLM) Fix(ctx context.Context, args Args, failure string) (fix Args, err error) {
	if l.URL == "" {
		l.URL = DefaultLLMURL
	}
	if l.Client == nil {
		l.Client = http.DefaultClient
	}
	question, err := json.Marshal(map[string]any{"prompt": llmPrompt, "args": args, "error": failure})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, llmTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.URL, bytes.NewReader(question))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // questions are too rare to keep a connection for
	response, err := l.Client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	var answer struct {
		Args Args `json:"args"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer); err != nil {
		return nil, fmt.Errorf("malformed answer: %w", err)
	}
	return answer.Args, nil
}
