package maker

import (
	"context"
	"errors"
	"net/http"
	"testing"
)

type offlineTransport struct{ requests []string }

func (o *offlineTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	o.requests = append(o.requests, request.Method+" "+request.URL.String())
	return nil, errors.New("offline")
}

func TestLLMAddress(t *testing.T) {
	for _, c := range []struct{ name, url, want string }{
		{"default", "", "POST https://api.llm.test/v1/chat"},
		{"overridden", "http://other.test/ask", "POST http://other.test/ask"},
	} {
		t.Run(c.name, func(t *testing.T) {
			transport := &offlineTransport{}
			llm := HTTPLLM{URL: c.url, Client: &http.Client{Transport: transport}}
			_, err := llm.Fix(context.Background(), Args{"ec2", "create-vpc"}, "no")
			wantError(t, err, "offline")
			wantEqual(t, "requests", transport.requests, []string{c.want})
		})
	}
}
