package maker

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Bindings maps a placeholder's name, without its brackets, to its value.
type Bindings map[string]string

// ErrUnbound means that a command uses a placeholder for which no earlier output gave a value.
var ErrUnbound = errors.New("unbound placeholder")

var placeholder = regexp.MustCompile(`<[A-Z][A-Z0-9_]*>`)

func isPlaceholder(word string) bool {
	return word != "" && placeholder.FindString(word) == word
}

// fill works in one pass, so a value that looks like a placeholder stays as it is.
func (b Bindings) fill(args Args) (Args, error) {
	var unbound []string
	filled := make(Args, len(args))
	for index, word := range args {
		filled[index] = placeholder.ReplaceAllStringFunc(word, func(match string) string {
			value, bound := b[strings.Trim(match, "<>")]
			if !bound {
				unbound = append(unbound, match)
			}
			return value
		})
	}
	if len(unbound) > 0 {
		return nil, fmt.Errorf("%w %s: no earlier step gave it a value", ErrUnbound, strings.Join(unbound, ", "))
	}
	return filled, nil
}

// capture binds all that it can, because the output won't be seen again.
func (b Bindings) capture(produces map[string]string, output string) error {
	var problems []error
	for name, path := range produces {
		value, err := extract(output, path)
		if err != nil {
			problems = append(problems, fmt.Errorf("binding <%s>: %w", name, err))
			continue
		}
		b[name] = value
	}
	return errors.Join(problems...)
}
