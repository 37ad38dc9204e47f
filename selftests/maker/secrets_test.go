package maker

import (
	"fmt"
	"strings"
	"testing"
)

func TestSecretsGoOnlyToAWS(t *testing.T) {
	const secret = "correct-horse"
	for _, name := range []string{"DB_PASSWORD", "CLIENT_SECRET", "AUTH_TOKEN", "SECRET_ACCESS_KEY"} {
		t.Run(name, func(t *testing.T) {
			read := reply{stdout: `{"ARN": "arn", "SecretString": "` + secret + `"}`}
			w := newWorld(t, []reply{read, fails("InvalidParameterValue", secret+" is weak"), read, succeeds})
			steps := []Step{
				step("secretsmanager get-secret-value", name, "$.SecretString", "SECRET_ARN", "$.ARN"),
				step("rds create-db-instance --master-user-password <" + name + ">"),
			}
			report, err := w.run(steps...)
			wantError(t, err, "<"+name+"> is weak")
			wantEqual(t, "bindings", report.Bindings, Bindings{"SECRET_ARN": "arn"})
			wantEqual(t, "questions", len(w.asked()), 3)
			for place, text := range map[string]string{"error": err.Error(), "checkpoint": checkpointText(t), "questions": fmt.Sprint(w.asked())} {
				wantEqual(t, "secret in the "+place, strings.Contains(text, secret), false)
			}

			_, err = w.run(steps...)
			wantError(t, err, "")
			wantEqual(t, "calls on resuming", w.aws.calls[2:],
				[]string{"secretsmanager get-secret-value", "rds create-db-instance --master-user-password " + secret})
		})
	}
}
