package maker

import (
	"errors"
	"testing"
)

func TestExtract(t *testing.T) {
	const output = `{"Account": 123456789012, "Up": true, "Gone": null, "Hosts": [{"Id": "i-0"}, {"Id": "i-1"}]}`
	for _, c := range []struct{ name, output, path, want, err string }{
		{"first element", output, "$.Hosts[0].Id", "i-0", ""},
		{"second element", output, "$.Hosts[1].Id", "i-1", ""},
		{"long number", output, "$.Account", "123456789012", ""},
		{"boolean", output, "$.Up", "true", ""},
		{"root", `"vpc-1"`, "$", "vpc-1", ""},
		{"past the end", output, "$.Hosts[2].Id", "", "nothing at [2]"},
		{"key of a list", output, "$.Hosts.0", "", "nothing at .0"},
		{"null", output, "$.Gone", "", "nothing at .Gone"},
		{"not a scalar", output, "$.Hosts", "", "not a string"},
		{"not JSON", "vpc-1", "$", "", "not JSON"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := extract(c.output, c.path)
			wantError(t, err, c.err)
			wantEqual(t, "value", got, c.want)
		})
	}
}

func TestFill(t *testing.T) {
	bindings := Bindings{"A": "1", "B_2": "2", "NESTED": "<A>"}
	for _, c := range []struct{ word, want string }{
		{"<A>", "1"},
		{"Name=<A>,Values=<B_2>", "Name=1,Values=2"},
		{"<html>", "<html>"},
		{"<NESTED>", "<A>"},
	} {
		t.Run(c.word, func(t *testing.T) {
			got, err := bindings.fill(Args{c.word})
			wantError(t, err, "")
			wantEqual(t, "args", got, Args{c.want})
		})
	}
}

func TestOutputFeedsLaterSteps(t *testing.T) {
	w := newWorld(t, []reply{{stdout: `{"Vpc": {"VpcId": "vpc-1", "OwnerId": "42"}}`}, succeeds})
	report, err := w.run(
		step("ec2 create-vpc", "VPC_ID", "$.Vpc.VpcId", "OWNER", "$.Vpc.OwnerId"),
		step("ec2 create-subnet --vpc-id <VPC_ID>"))
	wantError(t, err, "")
	wantEqual(t, "calls", w.aws.calls, []string{"ec2 create-vpc", "ec2 create-subnet --vpc-id vpc-1"})
	wantEqual(t, "bindings", report.Bindings, Bindings{"VPC_ID": "vpc-1", "OWNER": "42"})
}

func TestUnboundPlaceholderNeverReachesAWS(t *testing.T) {
	w := newWorld(t, []reply{fails("InvalidGroup.Duplicate", "taken")})
	_, err := w.run(
		step("ec2 create-security-group", "GROUP_ID", "$.GroupId"),
		step("ec2 run-instances --security-group-ids <GROUP_ID>"))
	wantError(t, err, "ec2 run-instances: unbound placeholder <GROUP_ID>")
	wantEqual(t, "is ErrUnbound", errors.Is(err, ErrUnbound), true)
	wantEqual(t, "calls", w.aws.calls, []string{"ec2 create-security-group"})
}
