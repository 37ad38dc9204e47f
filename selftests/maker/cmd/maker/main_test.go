package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/maker"
)

// fakeAccount creates a VPC for any profile but "locked".
type fakeAccount struct{ profile string }

func (f fakeAccount) Execute(_ context.Context, region string, _ maker.Args) (string, error) {
	if f.profile == "locked" {
		return "", &maker.CommandError{ExitCode: 254, Stderr: "refused"}
	}
	return `{"Id": "vpc-` + region + `"}`, nil
}

func fakeMaker(profile string) *maker.Maker {
	return &maker.Maker{Executor: fakeAccount{profile}, Clock: maker.SystemClock{}}
}

func TestCommandLine(t *testing.T) {
	const step = `{"args": ["ec2", "create-vpc"], "produces": {"VPC_ID": "$.Id"}}`
	const plan = `{"name": "web", "region": "eu-west-1", "steps": [` + step + "," + step + `]}`
	for _, c := range []struct {
		name, args, plan string
		code             int
		stdout, stderr   string
	}{
		{"check", "check PLAN", plan, 0, "ok: 1 planned, 1 pruned", ""},
		{"check as JSON", "check --json PLAN", plan, 0, `{"ok":true,"planned":1,"pruned":1,"steps":[],"bindings":{}}`, ""},
		{"run", "run PLAN", plan, 0, "ran          ec2 create-vpc\nok: 1 planned, 1 pruned", ""},
		{"run as JSON", "run PLAN --json", plan, 0,
			`{"ok":true,"planned":1,"pruned":1,"steps":[{"operation":"ec2 create-vpc","outcome":"ran"}],"bindings":{"VPC_ID":"vpc-eu-west-1"}}`, ""},
		{"failure", "run PLAN --profile locked", plan, 1, "failed       ec2 create-vpc", "exit 254: refused"},
		{"failure as JSON", "run PLAN --profile locked --json", plan, 1,
			`{"ok":false,"error":"ec2 create-vpc: exit 254: refused","planned":1,"pruned":1,"steps":[{"operation":"ec2 create-vpc","outcome":"failed"}],"bindings":{}}`, "refused"},
		{"bad plan", "run PLAN", "{", 2, "", "plan.json: malformed plan"},
		{"no such plan", "check absent.json", plan, 2, "", "absent.json"},
		{"no command", "", plan, 2, "", usage},
		{"unknown command", "apply PLAN", plan, 2, "", usage},
		{"unknown flag", "run PLAN --force", plan, 2, "", "-force"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("HOME", t.TempDir())
			path := filepath.Join(t.TempDir(), "plan.json")
			if err := os.WriteFile(path, []byte(c.plan), 0o600); err != nil {
				t.Fatal(err)
			}
			args := strings.Fields(c.args)
			for index, word := range args {
				args[index] = strings.ReplaceAll(word, "PLAN", path)
			}
			var stdout, stderr strings.Builder
			if code := run(context.Background(), args, &stdout, &stderr, fakeMaker); code != c.code {
				t.Errorf("exit code: got %d, want %d", code, c.code)
			}
			if got := strings.TrimSpace(stdout.String()); got != c.stdout {
				t.Errorf("stdout:\n got %s\nwant %s", got, c.stdout)
			}
			if got := stderr.String(); !strings.Contains(got, c.stderr) || (got == "") != (c.stderr == "") {
				t.Errorf("stderr:\n got %s\nwant %s", got, c.stderr)
			}
		})
	}
}
