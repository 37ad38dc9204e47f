// Package maker runs plans of AWS CLI commands: it feeds each one's output to the next, repairs
// failures, and resumes where an earlier run stopped.
package maker

import (
	"context"
	"errors"
	"fmt"
)

// Maker reaches the cloud, the LLM and the time only through these fields.
type Maker struct {
	Executor Executor
	LLM      LLM // nil ends the escalation at remediation
	Clock    Clock
}

// New returns a Maker on the real CLI, LLM and clock. The profile may be empty.
func New(profile string) *Maker {
	return &Maker{Executor: CLI{Profile: profile}, LLM: HTTPLLM{}, Clock: SystemClock{}}
}

// Outcome says how a step ended.
type Outcome string

const (
	Ran        Outcome = "ran"
	Existed    Outcome = "existed"
	Rewritten  Outcome = "rewritten"
	Remediated Outcome = "remediated"
	FixedByLLM Outcome = "fixed-by-llm"
	Resumed    Outcome = "resumed"
	Failed     Outcome = "failed"
)

// Report describes a run as far as it got. It holds no secrets.
type Report struct {
	Pruned   int          `json:"pruned"`
	Steps    []StepReport `json:"steps"`
	Bindings Bindings     `json:"bindings"`
}

// StepReport is one line of a Report.
type StepReport struct {
	Operation string  `json:"operation"`
	Outcome   Outcome `json:"outcome"`
}

// run is the state of one plan in progress.
type run struct {
	*Maker
	plan       Plan
	bindings   Bindings
	checkpoint checkpoint
}

// Run carries out the steps that the plan's checkpoint doesn't list, up to the first failure.
func (m *Maker) Run(ctx context.Context, plan Plan) (Report, error) {
	report := Report{Steps: []StepReport{}, Bindings: Bindings{}}
	if err := plan.Check(); err != nil {
		return report, err
	}
	steps := Prune(plan.Steps)
	report.Pruned = len(plan.Steps) - len(steps)
	saved, err := loadCheckpoint(plan, steps, m.Clock.Now())
	if err != nil {
		return report, err
	}
	r := &run{Maker: m, plan: plan, bindings: saved.Bindings, checkpoint: saved}
	// Find out that progress can't be recorded before there is any to lose.
	if err := r.save(); err != nil {
		return report, err
	}
	for index, step := range steps {
		var outcome Outcome
		if index < len(saved.Done) {
			outcome, err = Resumed, r.rereadSecrets(ctx, step)
		} else {
			outcome, err = r.perform(ctx, step)
		}
		report.Bindings = r.bindings.withoutSecrets()
		if err != nil {
			report.Steps = append(report.Steps, StepReport{step.Args.Operation(), Failed})
			return report, fmt.Errorf("%s: %w", step.Args.Operation(), err)
		}
		report.Steps = append(report.Steps, StepReport{step.Args.Operation(), outcome})
	}
	return report, nil
}

func (r *run) perform(ctx context.Context, step Step) (Outcome, error) {
	result, outcome, err := r.escalate(ctx, step.Args)
	if err != nil {
		return Failed, err
	}
	var bindErr error
	if !result.existed {
		bindErr = r.bindings.capture(step.Produces, result.stdout)
	} else if outcome == Ran {
		outcome = Existed
	}
	// Even if its output was unusable the command took effect, so it must never run again.
	r.checkpoint.Done = append(r.checkpoint.Done, step.fingerprint())
	return outcome, errors.Join(bindErr, r.save())
}

func (r *run) save() error {
	r.checkpoint.UpdatedAt = r.Clock.Now().UTC()
	r.checkpoint.Bindings = r.bindings.withoutSecrets()
	return r.checkpoint.write(r.plan.Name)
}
