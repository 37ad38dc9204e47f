package maker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
)

// Plan is a list of commands for one region.
type Plan struct {
	Name   string `json:"name"`
	Region string `json:"region"`
	Steps  []Step `json:"steps"`
}

// Step is a command, and the JSONPath of each placeholder that its output binds.
type Step struct {
	Args     Args              `json:"args"`
	Produces map[string]string `json:"produces,omitempty"`
}

// The name becomes a file name, so it must not be able to leave the checkpoint folder.
var planName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// ParsePlan decodes and checks a plan. Unknown keys are errors.
func ParsePlan(text []byte) (Plan, error) {
	var plan Plan
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&plan); err != nil {
		return Plan{}, fmt.Errorf("malformed plan: %w", err)
	}
	if len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		return Plan{}, errors.New("malformed plan: text after its end")
	}
	return plan, plan.Check()
}

// Check finds the mistakes that would otherwise stop a plan halfway, with money already spent.
func (p Plan) Check() error {
	switch {
	case !planName.MatchString(p.Name):
		return fmt.Errorf("plan name %q must be letters, digits, '.', '_' and '-'", p.Name)
	case p.Region == "":
		return errors.New("plan has no region")
	case len(p.Steps) == 0:
		return errors.New("plan has no steps")
	}
	produced := Bindings{}
	for index, step := range p.Steps {
		if err := step.check(produced); err != nil {
			return fmt.Errorf("step %d: %w", index+1, err)
		}
	}
	return nil
}

func (s Step) check(produced Bindings) error {
	if err := s.Args.check(produced); err != nil {
		return err
	}
	for name, path := range s.Produces {
		if !isPlaceholder("<" + name + ">") {
			return fmt.Errorf("placeholder name %q must be UPPERCASE_SNAKE", name)
		}
		if _, err := parseJSONPath(path); err != nil {
			return err
		}
		produced[name] = ""
	}
	return nil
}
