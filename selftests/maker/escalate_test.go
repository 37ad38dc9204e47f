package maker

import (
	"errors"
	"net/http"
	"testing"
	"time"
)

func TestEscalation(t *testing.T) {
	const (
		bucket  = "s3api create-bucket --bucket b"
		located = bucket + " --create-bucket-configuration LocationConstraint=eu-west-1"
		put     = "s3api put-object --bucket=b"
		stream  = "logs create-log-stream --log-group-name g"
		group   = "logs create-log-group --log-group-name g"
	)
	unlocated, noGroup := fails("IllegalLocationConstraintException", ""), fails("ResourceNotFoundException", "")
	refused := fails("ValidationError", "")
	for _, c := range []struct {
		name      string
		replies   []reply
		calls     []string // the first is the plan's step, and the LLM proposes the last
		questions int
		want      Outcome
	}{
		{"glue adds a location", []reply{unlocated, succeeds}, []string{bucket, located}, 0, Rewritten},
		{"glue renames a flag", []reply{fails("InvalidParameterCombination", ""), succeeds},
			[]string{"ec2 run-instances --security-groups sg-1", "ec2 run-instances --security-group-ids sg-1"}, 0, Rewritten},
		{"remediation creates a log group", []reply{noGroup, succeeds}, []string{stream, group, stream}, 0, Remediated},
		{"remediation creates a bucket", []reply{fails("NoSuchBucket", ""), succeeds}, []string{put, located, put}, 0, Remediated},
		{"remediation loses a race", []reply{noGroup, fails("ResourceAlreadyExistsException", ""), succeeds}, []string{stream, group, stream}, 0, Remediated},
		{"LLM when no rule applies", []reply{refused, succeeds}, []string{bucket, bucket + "2"}, 1, FixedByLLM},
		{"LLM after glue", []reply{unlocated, unlocated, succeeds}, []string{bucket, located, bucket + "2"}, 1, FixedByLLM},
		{"LLM after remediation", []reply{noGroup, succeeds, noGroup, succeeds}, []string{stream, group, stream, stream + "2"}, 1, FixedByLLM},
		{"LLM after a failed remediation", []reply{noGroup, refused, succeeds}, []string{stream, group, stream + "2"}, 1, FixedByLLM},
		{"nothing when the CLI can't start", []reply{{err: errors.New("no such program")}}, []string{bucket}, 0, Failed},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.replies, proposes(c.calls[len(c.calls)-1]))
			report, err := w.run(step(c.calls[0]))
			wantEqual(t, "failed", err != nil, c.want == Failed)
			wantEqual(t, "outcomes", outcomes(report), []Outcome{c.want})
			wantEqual(t, "calls", w.aws.calls, c.calls)
			wantEqual(t, "questions", len(w.asked()), c.questions)
		})
	}
}

func TestLLMIsAskedAtMostThreeTimes(t *testing.T) {
	refused, fix := fails("ValidationError", "no"), proposes("ec2 create-vpc --cidr-block 192.0.2.0/24")
	for _, c := range []struct {
		name    string
		replies []reply
		answers []answer
		calls   int
		err     string
	}{
		{"third fix works", []reply{refused, refused, refused, succeeds}, []answer{fix}, 4, ""},
		{"fourth fix would work", []reply{refused, refused, refused, refused, succeeds}, []answer{fix}, 4, "asking the LLM 3 times: exit 254"},
		{"busy at first", []reply{refused, succeeds}, []answer{{status: 429}, {status: 500}, fix}, 2, ""},
		{"always busy", []reply{refused}, []answer{{status: 429}}, 1, "HTTP status 429"},
		{"prose", []reply{refused}, []answer{{http.StatusOK, "Try again."}}, 1, "malformed answer"},
		{"no command", []reply{refused}, []answer{{http.StatusOK, "{}"}}, 1, "refused to run"},
		{"another operation", []reply{refused}, []answer{proposes("ec2 delete-vpc")}, 1, `refused to run "ec2 delete-vpc"`},
		{"another account", []reply{refused}, []answer{proposes("ec2 create-vpc --profile prod")}, 1, "may not set --profile"},
		{"invented placeholder", []reply{refused}, []answer{proposes("ec2 create-vpc --cidr-block <CIDR>")}, 1, "unbound placeholder <CIDR>"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.replies, c.answers...)
			_, err := w.run(step("ec2 create-vpc"))
			wantError(t, err, c.err)
			wantEqual(t, "questions", len(w.asked()), 3)
			wantEqual(t, "sleeps", w.clock.sleeps, []time.Duration{time.Second, 2 * time.Second})
			wantEqual(t, "calls", len(w.aws.calls), c.calls)
		})
	}
}

func TestLLMSeesTheLatestFailure(t *testing.T) {
	w := newWorld(t, []reply{{err: &CommandError{1, "first"}}, {err: &CommandError{2, "second"}}, {stdout: `{"Id": "vpc-1"}`}},
		proposes("ec2 create-vpc --fixed"))
	report, err := w.run(step("ec2 create-vpc", "VPC_ID", "$.Id"))
	wantError(t, err, "")
	wantEqual(t, "questions", w.asked(), []string{"ec2 create-vpc => exit 1: first", "ec2 create-vpc --fixed => exit 2: second"})
	wantEqual(t, "bindings", report.Bindings, Bindings{"VPC_ID": "vpc-1"})
}
