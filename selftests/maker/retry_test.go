package maker

import (
	"context"
	"testing"
	"time"
)

func TestAlreadyExistsIsSuccess(t *testing.T) {
	for _, c := range []struct {
		code, message string
		want          Outcome
	}{
		{"EntityAlreadyExists", "taken", Existed},
		{"InvalidPermission.Duplicate", "taken", Existed},
		{"DuplicateLoadBalancerName", "taken", Existed},
		{"BucketAlreadyOwnedByYou", "taken", Existed},
		{"ResourceInUseException", "Table already exists: users", Existed},
		{"ResourceInUseException", "Table is being deleted", Failed},
		{"BucketAlreadyExists", "The requested bucket name is not available", Failed},
	} {
		t.Run(c.code, func(t *testing.T) {
			w := newWorld(t, []reply{fails(c.code, c.message)})
			report, err := w.run(step("iam create-role"))
			wantEqual(t, "outcomes", outcomes(report), []Outcome{c.want})
			wantEqual(t, "failed", err != nil, c.want == Failed)
			wantEqual(t, "asked the LLM", len(w.asked()) > 0, c.want == Failed)
			wantEqual(t, "calls", len(w.aws.calls), 1)
		})
	}
}

func TestThrottlingBacksOff(t *testing.T) {
	const second = time.Second
	throttled := fails("Throttling", "Rate exceeded")
	for _, c := range []struct {
		name    string
		replies []reply
		sleeps  []time.Duration
		err     string
	}{
		{"never", []reply{succeeds}, nil, ""},
		{"once", []reply{throttled, succeeds}, []time.Duration{second / 2}, ""},
		{"other codes", []reply{fails("RequestLimitExceeded", ""), fails("SlowDown", ""), succeeds}, []time.Duration{second / 2, second}, ""},
		{"one time too many", []reply{throttled, throttled, throttled, throttled, throttled, throttled, succeeds},
			[]time.Duration{second / 2, second, 2 * second, 4 * second, 4 * second}, "still throttled after 6 attempts"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.replies)
			_, err := w.run(step("ec2 create-vpc"))
			wantError(t, err, c.err)
			wantEqual(t, "sleeps", w.clock.sleeps, c.sleeps)
			wantEqual(t, "calls", len(w.aws.calls), len(c.sleeps)+1)
			wantEqual(t, "questions", w.asked(), nil)
		})
	}
}

func TestCancellingEndsBackoff(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	for _, code := range []string{"Throttling", "ValidationError"} {
		t.Run(code, func(t *testing.T) {
			w := newWorld(t, []reply{fails(code, "")})
			w.Clock = SystemClock{}
			_, err := w.Run(ctx, planOf(step("ec2 create-vpc")))
			wantError(t, err, "context canceled")
			wantEqual(t, "calls", len(w.aws.calls), 1)
		})
	}
}
