//go:build e2e

package maker

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// What the executor adds to each command of planOf.
const injected = " --region eu-west-1 --no-cli-pager --profile staging"

// cloud is a Maker with its real executor and HTTP client, answered by the gate's fakes. Only its
// clock is a stand-in, so that a test can read the backoff instead of waiting for it.
type cloud struct {
	t     *testing.T
	maker *Maker
	clock *fakeClock
}

// newCloud puts the rules above those of e2e.fakes.toml, until the test or row ends.
func newCloud(t *testing.T, rules ...string) cloud {
	t.Helper()
	requireFakes(t)
	t.Setenv("HOME", t.TempDir())
	gateFake(t, "add", strings.Join(rules, "\n"))
	t.Cleanup(func() { gateFake(t, "reset", "") })
	c := cloud{t, New("staging"), &fakeClock{now: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)}}
	c.maker.Clock = c.clock
	return c
}

// requireFakes stops a test before it can reach a real account. It sees a fake answer first, with a
// program that no machine has.
func requireFakes(t *testing.T) {
	t.Helper()
	gateFake(t, "add", "[[fake]]\nprogram = 'maker-e2e-probe'")
	if err := exec.Command("maker-e2e-probe").Run(); err != nil {
		t.Fatalf("this test would start the real aws; run it with `gate`: %v", err)
	}
	gateFake(t, "reset", "")
}

func gateFake(t *testing.T, action, stdin string) string {
	t.Helper()
	command := exec.Command("gate", "fake", action)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("this test needs the gate's fakes; run it with `gate`. gate fake %s: %v\n%s", action, err, output)
	}
	return string(output)
}

// awsRule answers a command's operation, which must be called once for each reply.
func awsRule(command string, replies ...string) string {
	words := strings.Fields(command)
	return fmt.Sprintf("[[fake]]\nprogram = 'aws'\nargs = [%q, %q]\n%s", words[0], words[1], counted(replies))
}

// llmRule does the same for the LLM.
func llmRule(replies ...string) string {
	return "[[http]]\nhost = 'api.llm.test'\nmethod = 'POST'\npath = '/v1/chat'\n" + counted(replies)
}

func counted(replies []string) string {
	return fmt.Sprintf("times = %d\nreplies = [%s]", len(replies), strings.Join(replies, ", "))
}

func prints(stdout string) string { return fmt.Sprintf("{ stdout = %q }", stdout) }

func awsError(code string) string { return fmt.Sprintf("{ aws_error = %q }", code) }

func suggests(command string) string { return fmt.Sprintf("{ body = %q }", proposes(command).body) }

func (c cloud) run(steps ...Step) (Report, error) {
	return c.maker.Run(context.Background(), planOf(steps...))
}

type loggedCall struct {
	Program, Body string
	Args          []string
}

func (c cloud) log() (calls []loggedCall) {
	c.t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(gateFake(c.t, "calls", ""))); decoder.More(); {
		var call loggedCall
		if err := decoder.Decode(&call); err != nil {
			c.t.Fatal(err)
		}
		calls = append(calls, call)
	}
	return calls
}

// wantCalls takes every call in order: a command without its injected flags, or "LLM".
func (c cloud) wantCalls(want ...string) {
	c.t.Helper()
	var got []string
	for _, call := range c.log() {
		line, hasFlags := strings.CutSuffix(strings.Join(call.Args, " "), injected)
		if call.Program == "" {
			line = "LLM"
		} else if !hasFlags {
			c.t.Errorf("%q does not end in %q", line, injected)
		}
		got = append(got, line)
	}
	wantEqual(c.t, "calls", got, want)
}
