package maker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
)

type reply struct {
	stdout string
	err    error
}

var succeeds = reply{stdout: "{}"}

func fails(code, message string) reply {
	stderr := fmt.Sprintf("An error occurred (%s) when calling the Test operation: %s", code, message)
	return reply{err: &CommandError{ExitCode: 254, Stderr: stderr}}
}

// fakeExecutor gives its replies in order, and the last one from then on.
type fakeExecutor struct {
	replies []reply
	calls   []string
}

func (f *fakeExecutor) Execute(_ context.Context, _ string, args Args) (string, error) {
	next := f.replies[min(len(f.calls), len(f.replies)-1)]
	f.calls = append(f.calls, strings.Join(args, " "))
	return next.stdout, next.err
}

type fakeClock struct {
	now    time.Time
	sleeps []time.Duration
}

func (f *fakeClock) Now() time.Time { return f.now }

func (f *fakeClock) Sleep(ctx context.Context, duration time.Duration) error {
	f.sleeps = append(f.sleeps, duration)
	f.now = f.now.Add(duration)
	return ctx.Err()
}

type answer struct {
	status int
	body   string
}

func proposes(command string) answer {
	return answer{http.StatusOK, `{"args": ["` + strings.ReplaceAll(command, " ", `", "`) + `"]}`}
}

// world is a Maker with a HOME of its own, and a record of all that it did.
type world struct {
	*Maker
	aws   *fakeExecutor
	clock *fakeClock

	mutex     sync.Mutex
	questions []string
}

func newWorld(t *testing.T, replies []reply, answers ...answer) *world {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	w := &world{
		aws:   &fakeExecutor{replies: replies},
		clock: &fakeClock{now: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)},
	}
	if len(answers) == 0 {
		answers = []answer{{status: http.StatusServiceUnavailable}}
	}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		var question struct {
			Args  []string
			Error string
		}
		if err := json.NewDecoder(in.Body).Decode(&question); err != nil {
			t.Errorf("reading the question: %v", err)
		}
		w.mutex.Lock()
		defer w.mutex.Unlock()
		next := answers[min(len(w.questions), len(answers)-1)]
		w.questions = append(w.questions, strings.Join(question.Args, " ")+" => "+question.Error)
		out.WriteHeader(next.status)
		if _, err := io.WriteString(out, next.body); err != nil {
			t.Errorf("answering: %v", err)
		}
	}))
	t.Cleanup(server.Close)
	w.Maker = &Maker{Executor: w.aws, LLM: HTTPLLM{URL: server.URL}, Clock: w.clock}
	return w
}

func (w *world) asked() []string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.questions
}

func (w *world) run(steps ...Step) (Report, error) {
	return w.Run(context.Background(), planOf(steps...))
}

func planOf(steps ...Step) Plan {
	return Plan{Name: "web", Region: "eu-west-1", Steps: steps}
}

// step reads a command, then names and JSONPaths in turn.
func step(command string, produces ...string) Step {
	s := Step{Args: strings.Fields(command), Produces: map[string]string{}}
	for index := 0; index < len(produces); index += 2 {
		s.Produces[produces[index]] = produces[index+1]
	}
	return s
}

func outcomes(report Report) (all []Outcome) {
	for _, step := range report.Steps {
		all = append(all, step.Outcome)
	}
	return all
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// wantError expects an error that contains the text, or none if the text is empty.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Fatalf("error:\n got %v\nwant %q", err, text)
	}
}
