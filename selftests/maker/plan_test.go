package maker

import "testing"

func TestParsePlan(t *testing.T) {
	with := func(steps string) string { return `{"name": "web", "region": "eu-west-1", "steps": [` + steps + `]}` }
	const vpc = `{"args": ["ec2", "create-vpc"], "produces": {"VPC_ID": "$.Vpc.VpcId"}}`
	const subnet = `{"args": ["ec2", "create-subnet", "--vpc-id", "<VPC_ID>"]}`
	for _, c := range []struct{ name, text, err string }{
		{"valid", with(vpc + "," + subnet), ""},
		{"used before it is produced", with(subnet + "," + vpc), "step 1: unbound placeholder <VPC_ID>"},
		{"truncated", with(vpc)[:30], "malformed plan"},
		{"trailing text", with(vpc) + "}", "text after its end"},
		{"unknown key", with(`{"argv": []}`), `unknown field "argv"`},
		{"name is a path", `{"name": "../web"}`, "plan name"},
		{"no region", `{"name": "web"}`, "no region"},
		{"no steps", with(""), "no steps"},
		{"no operation", with(`{"args": ["ec2"]}`), "a service and an operation"},
		{"starts with aws", with(`{"args": ["aws", "s3", "ls"]}`), "a service and an operation"},
		{"sets the account", with(`{"args": ["s3", "ls", "--profile=prod"]}`), "may not set --profile"},
		{"lowercase name", with(`{"args": ["s3", "ls"], "produces": {"id": "$.Id"}}`), "UPPERCASE_SNAKE"},
		{"bad path", with(`{"args": ["s3", "ls"], "produces": {"ID": "Id"}}`), "JSONPath"},
		{"literal password", with(`{"args": ["iam", "create-login-profile", "--password", "x"]}`), "named as a secret"},
		{"password that would be saved", with(vpc + `, {"args": ["iam", "create-login-profile", "--password", "<VPC_ID>"]}`), "named as a secret"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := ParsePlan([]byte(c.text))
			wantError(t, err, c.err)
		})
	}
}

func TestBadPlanRunsNothing(t *testing.T) {
	w := newWorld(t, []reply{succeeds})
	_, err := w.run(step("ec2 create-vpc"), step("ec2 create-subnet --vpc-id <VPC_ID>"))
	wantError(t, err, "step 2: unbound placeholder <VPC_ID>")
	wantEqual(t, "calls", w.aws.calls, nil)
}
