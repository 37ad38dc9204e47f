package maker

import (
	"errors"
	"fmt"
	"regexp"
)

// CommandError is a command that ran and failed.
type CommandError struct {
	ExitCode int
	Stderr   string
}

func (e *CommandError) Error() string {
	return fmt.Sprintf("exit %d: %s", e.ExitCode, e.Stderr)
}

var (
	errorCode    = regexp.MustCompile(`An error occurred \(([\w.]+)\)`)
	existsCode   = regexp.MustCompile(`AlreadyExists|AlreadyOwnedByYou|Duplicate$|^Duplicate\w+Name$`)
	existsText   = regexp.MustCompile(`(?i)already exists`)
	throttleCode = regexp.MustCompile(`^(Throttl|TooManyRequests|RequestLimitExceeded$|SlowDown$)`)
)

// Code is AWS's name for the error, or "" if the CLI gave none.
func (e *CommandError) Code() string {
	if match := errorCode.FindStringSubmatch(e.Stderr); match != nil {
		return match[1]
	}
	return ""
}

func (e *CommandError) alreadyExists() bool {
	if e.Code() == "BucketAlreadyExists" { // it does, but in somebody else's account
		return false
	}
	return existsCode.MatchString(e.Code()) || existsText.MatchString(e.Stderr)
}

func (e *CommandError) throttled() bool {
	return throttleCode.MatchString(e.Code())
}

// repairable returns the failure in err if another command might cure it, and otherwise nil.
func repairable(err error) *CommandError {
	var failure *CommandError
	if errors.As(err, &failure) && !failure.throttled() {
		return failure
	}
	return nil
}
