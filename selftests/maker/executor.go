package maker

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// Executor runs one command and returns its standard output. A command that ran and failed gives
// a *CommandError; no other error is retried or repaired.
type Executor interface {
	Execute(ctx context.Context, region string, args Args) (string, error)
}

// CLI is the Executor that runs the AWS CLI.
type CLI struct {
	Program string // "aws" on PATH if empty
	Profile string // the CLI's own choice if empty
}

// Execute implements Executor.
func (c CLI) Execute(ctx context.Context, region string, args Args) (string, error) {
	stdout, err := c.command(ctx, region, args).Output()
	var exit *exec.ExitError
	switch {
	case err == nil:
		return string(stdout), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.As(err, &exit) && exit.Exited(): // a killed command may have taken effect
		return "", &CommandError{ExitCode: exit.ExitCode(), Stderr: strings.TrimSpace(string(exit.Stderr))}
	}
	return "", fmt.Errorf("running the AWS CLI: %w", err)
}

func (c CLI) command(ctx context.Context, region string, args Args) *exec.Cmd {
	program := c.Program
	if program == "" {
		program = "aws"
	}
	args = append(slices.Clone(args), "--region", region, "--no-cli-pager")
	if c.Profile != "" {
		args = append(args, "--profile", c.Profile)
	}
	return exec.CommandContext(ctx, program, args...)
}
