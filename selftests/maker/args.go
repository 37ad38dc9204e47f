package maker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Args is a command line without "aws": the service, the operation, then flags.
type Args []string

// These choose the account or the endpoint, which neither a step nor an LLM may do.
var reservedFlags = []string{"--profile", "--region", "--endpoint-url"}

// Operation is the service and the operation, such as "ec2 create-vpc".
func (a Args) Operation() string {
	return strings.Join(a[:min(2, len(a))], " ")
}

// flagAt reads the word at index as "--flag value" or "--flag=value". Other words give "".
func (a Args) flagAt(index int) (flag, value string) {
	if !strings.HasPrefix(a[index], "--") {
		return "", ""
	}
	flag, value, joined := strings.Cut(a[index], "=")
	if !joined && index+1 < len(a) && !strings.HasPrefix(a[index+1], "--") {
		value = a[index+1]
	}
	return flag, value
}

func (a Args) value(wanted string) string {
	for index := range a {
		if flag, value := a.flagAt(index); flag == wanted {
			return value
		}
	}
	return ""
}

func (a Args) check(bindings Bindings) error {
	if len(a) < 2 || a[0] == "aws" || strings.HasPrefix(a[0], "-") || strings.HasPrefix(a[1], "-") {
		return errors.New("args must start with a service and an operation")
	}
	for index := range a {
		flag, value := a.flagAt(index)
		if slices.Contains(reservedFlags, flag) {
			return fmt.Errorf("a command may not set %s", flag)
		}
		if exposesSecret(flag, value) {
			return fmt.Errorf("%s must be a placeholder named as a secret, such as <DB_PASSWORD>", flag)
		}
	}
	_, err := bindings.fill(a)
	return err
}
