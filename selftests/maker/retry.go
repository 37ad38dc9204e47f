package maker

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	maxThrottledAttempts = 6
	firstThrottleDelay   = 500 * time.Millisecond
	maxThrottleDelay     = 4 * time.Second
)

type result struct {
	stdout  string
	existed bool
}

// execute runs a command, again while it is throttled. Placeholders are filled here and nowhere
// earlier, so the code that repairs commands never handles a secret.
func (r *run) execute(ctx context.Context, args Args) (result, error) {
	filled, err := r.bindings.fill(args)
	if err != nil {
		return result{}, err
	}
	delay := firstThrottleDelay
	for attempt := 1; ; attempt++ {
		stdout, err := r.Executor.Execute(ctx, r.plan.Region, filled)
		var failure *CommandError
		if !errors.As(err, &failure) {
			return result{stdout: stdout}, err
		}
		failure = &CommandError{failure.ExitCode, r.bindings.redact(failure.Stderr)}
		switch {
		case failure.alreadyExists():
			return result{existed: true}, nil
		case !failure.throttled():
			return result{}, failure
		case attempt == maxThrottledAttempts:
			return result{}, fmt.Errorf("still throttled after %d attempts: %w", attempt, failure)
		}
		if err := r.Clock.Sleep(ctx, delay); err != nil {
			return result{}, err
		}
		delay = min(2*delay, maxThrottleDelay)
	}
}
