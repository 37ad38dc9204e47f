package maker

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Only the end of a name counts: SECRET_ARN and SSH_KEY_NAME point to a secret but aren't one.
var (
	secretName = regexp.MustCompile(`(PASSWORD|SECRET|TOKEN|(ACCESS|API|PRIVATE|SECRET)_KEY)$`)
	secretFlag = regexp.MustCompile(`-(password|secret-string|auth-token)$`)
)

var secretReads = []string{"secretsmanager get-secret-value", "ssm get-parameter"}

// exposesSecret reports a secret that is written out, or bound to a name that would be saved.
func exposesSecret(flag, value string) bool {
	if value == "" || !secretFlag.MatchString(flag) {
		return false
	}
	return !isPlaceholder(value) || !secretName.MatchString(strings.Trim(value, "<>"))
}

func (b Bindings) withoutSecrets() Bindings {
	public := maps.Clone(b)
	maps.DeleteFunc(public, func(name, _ string) bool { return secretName.MatchString(name) })
	return public
}

// redact puts placeholders back, because AWS quotes rejected values in its errors.
func (b Bindings) redact(text string) string {
	for name, value := range b {
		if secretName.MatchString(name) && value != "" {
			text = strings.ReplaceAll(text, value, "<"+name+">")
		}
	}
	return text
}

// rereadSecrets gets back what the checkpoint left out, if the finished step is safe to repeat.
func (r *run) rereadSecrets(ctx context.Context, step Step) error {
	if !slices.Contains(secretReads, step.Args.Operation()) {
		return nil
	}
	res, err := r.execute(ctx, step.Args)
	if err != nil {
		return err
	}
	secrets := maps.Clone(step.Produces)
	maps.DeleteFunc(secrets, func(name, _ string) bool { return !secretName.MatchString(name) })
	return r.bindings.capture(secrets, res.stdout)
}
