// Command maker checks and runs plans of AWS CLI commands.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"example.com/maker"
)

const usage = "usage: maker run|check PLAN.json [--json] [--profile NAME]"

const (
	exitOK       = 0
	exitFailed   = 1
	exitBadInput = 2
)

type options struct {
	command, planFile, profile string
	json                       bool
}

type summary struct {
	OK      bool   `json:"ok"`
	Error   string `json:"error,omitempty"`
	Planned int    `json:"planned"`
	maker.Report
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr, maker.New)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer, newMaker func(profile string) *maker.Maker) int {
	complaints := log.New(stderr, "maker: ", 0)
	opts, err := parseOptions(args)
	if err != nil {
		complaints.Printf("%v\n%s", err, usage)
		return exitBadInput
	}
	result := summary{Report: maker.Report{Steps: []maker.StepReport{}, Bindings: maker.Bindings{}}}
	code := exitOK
	plan, err := readPlan(opts.planFile)
	if err != nil {
		code = exitBadInput
	} else {
		result.Planned = len(maker.Prune(plan.Steps))
		if opts.command == "check" {
			result.Pruned = len(plan.Steps) - result.Planned
		} else if result.Report, err = newMaker(opts.profile).Run(ctx, plan); err != nil {
			code = exitFailed
		}
	}
	if result.OK = err == nil; !result.OK {
		result.Error = err.Error()
		complaints.Print(err)
	}
	if err := result.write(stdout, opts.json); err != nil {
		complaints.Print(err)
		return exitFailed
	}
	return code
}

func parseOptions(args []string) (options, error) {
	var opts options
	flags := flag.NewFlagSet("maker", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&opts.json, "json", false, "")
	flags.StringVar(&opts.profile, "profile", "", "")
	// The flag package stops at the first plain word, but flags may follow the file.
	var words []string
	for len(args) > 0 {
		if err := flags.Parse(args); err != nil {
			return opts, err
		}
		if args = flags.Args(); len(args) > 0 {
			words, args = append(words, args[0]), args[1:]
		}
	}
	if len(words) != 2 || (words[0] != "run" && words[0] != "check") {
		return opts, errors.New("expected a command and one plan")
	}
	opts.command, opts.planFile = words[0], words[1]
	return opts, nil
}

func readPlan(path string) (maker.Plan, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return maker.Plan{}, err
	}
	plan, err := maker.ParsePlan(text)
	if err != nil {
		return maker.Plan{}, fmt.Errorf("%s: %w", path, err)
	}
	return plan, nil
}

func (s summary) write(stdout io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(stdout).Encode(s)
	}
	var lines []string
	for _, step := range s.Steps {
		lines = append(lines, fmt.Sprintf("%-12s %s\n", step.Outcome, step.Operation))
	}
	if s.OK {
		lines = append(lines, fmt.Sprintf("ok: %d planned, %d pruned\n", s.Planned, s.Pruned))
	}
	_, err := io.WriteString(stdout, strings.Join(lines, ""))
	return err
}
