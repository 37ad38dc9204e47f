package maker

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
)

func TestCLIInjectsFlags(t *testing.T) {
	for _, c := range []struct{ name, profile, want string }{
		{"no profile", "", "aws s3 ls --region eu-west-1 --no-cli-pager"},
		{"profile", "staging", "aws s3 ls --region eu-west-1 --no-cli-pager --profile staging"},
	} {
		t.Run(c.name, func(t *testing.T) {
			unstarted := CLI{Profile: c.profile}.command(context.Background(), "eu-west-1", Args{"s3", "ls"})
			wantEqual(t, "command", strings.Join(unstarted.Args, " "), c.want)
		})
	}
}

func TestCLIReadsTheProcess(t *testing.T) {
	for _, c := range []struct {
		name, program, script, stdout, err string
		repairable                         bool
	}{
		{"a warning stays out of the output", "sh", "echo warning >&2; echo {}", "{}\n", "", false},
		{"failure", "sh", "echo refused >&2; exit 254", "", "exit 254: refused", true},
		{"killed", "sh", "kill -KILL $$", "", "killed", false},
		{"not installed", filepath.Join(t.TempDir(), "absent"), "", "", "running the AWS CLI", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			stdout, err := CLI{Program: c.program}.Execute(context.Background(), "eu-west-1", Args{"-c", c.script})
			wantError(t, err, c.err)
			wantEqual(t, "stdout", stdout, c.stdout)
			wantEqual(t, "repairable", repairable(err) != nil, c.repairable)
		})
	}
}
