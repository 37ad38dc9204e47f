package maker

import (
	"context"
	"fmt"
	"time"
)

const (
	maxLLMAttempts = 3
	firstLLMDelay  = time.Second
)

// escalate runs a command and answers a failure with the cheapest cure first: glue, then
// remediation, then the LLM. Each works on the command and the failure that the last one left.
func (r *run) escalate(ctx context.Context, args Args) (result, Outcome, error) {
	res, err := r.execute(ctx, args)
	outcome := Ran
	if rewritten := glue(args, repairable(err), r.plan.Region); rewritten != nil {
		args, outcome = rewritten, Rewritten
		res, err = r.execute(ctx, args)
	}
	if create := remediation(args, repairable(err), r.plan.Region); create != nil {
		outcome = Remediated
		if _, createErr := r.execute(ctx, create); createErr == nil {
			res, err = r.execute(ctx, args)
		} else {
			err = fmt.Errorf("%v; then %s: %w", err, create.Operation(), createErr)
		}
	}
	if repairable(err) != nil && r.LLM != nil {
		outcome = FixedByLLM
		res, err = r.consultLLM(ctx, args, err)
	}
	return res, outcome, err
}

func (r *run) consultLLM(ctx context.Context, args Args, failure error) (result, error) {
	var unusableAnswer error
	delay := firstLLMDelay
	for attempt := 1; attempt <= maxLLMAttempts; attempt++ {
		if attempt > 1 {
			if err := r.Clock.Sleep(ctx, delay); err != nil {
				return result{}, err
			}
			delay *= 2
		}
		var fix Args
		if fix, unusableAnswer = r.askLLM(ctx, args, failure); unusableAnswer != nil {
			continue
		}
		res, err := r.execute(ctx, fix)
		if repairable(err) == nil {
			return res, err
		}
		args, failure = fix, err
	}
	if unusableAnswer != nil {
		failure = fmt.Errorf("%w; the LLM's last answer: %w", failure, unusableAnswer)
	}
	return result{}, fmt.Errorf("no fix after asking the LLM %d times: %w", maxLLMAttempts, failure)
}

// askLLM holds an answer to the rules for a plan, and lets it change only the flags.
func (r *run) askLLM(ctx context.Context, args Args, failure error) (Args, error) {
	fix, err := r.LLM.Fix(ctx, args, failure.Error())
	if err != nil {
		return nil, err
	}
	if fix.Operation() != args.Operation() {
		return nil, fmt.Errorf("refused to run %q in place of %q", fix.Operation(), args.Operation())
	}
	return fix, fix.check(r.bindings)
}
