package maker

import (
	"regexp"
	"slices"
)

// Plans repeat these on purpose, to get two of something.
var neverPruned = []string{
	"run-instances",
	"create-load-balancer",
}

var (
	readOperation = regexp.MustCompile(`^(describe-|get-|list-|wait$)`)
	undoOperation = regexp.MustCompile(`^(delete|terminate|stop|detach|revoke|remove)-`)
)

// Prune drops the steps of a checked plan that only repeat an earlier one.
func Prune(steps []Step) []Step {
	var kept []Step
	seen := map[string]bool{}
	produced := map[string]bool{}
	for _, step := range steps {
		operation, fingerprint := step.Args[1], step.fingerprint()
		// A read is free, and its answer may have changed.
		repeatable := slices.Contains(neverPruned, operation) || readOperation.MatchString(operation)
		if seen[fingerprint] && !repeatable {
			continue
		}
		kept = append(kept, step)
		seen[fingerprint] = true
		// After an undo or a new value for a placeholder, the same words do new work.
		if undoOperation.MatchString(operation) {
			clear(seen)
		}
		for name := range step.Produces {
			if produced[name] {
				clear(seen)
			}
			produced[name] = true
		}
	}
	return kept
}
