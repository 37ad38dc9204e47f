//go:build e2e && emulator

package maker

import (
	"context"
	"os"
	"strings"
	"testing"
)

// emulator.toml hands these calls to the real CLI, so the ids are new in each run. The last step
// finds the zone only if the subnet is really in the VPC.
func TestEmulatedNetwork(t *testing.T) {
	text, err := os.ReadFile("testdata/network.json")
	wantError(t, err, "")
	plan, err := ParsePlan(text)
	wantError(t, err, "")
	aws := newCloud(t)
	report, err := aws.maker.Run(context.Background(), plan)
	wantError(t, err, "")
	for name, start := range map[string]string{"VPC_ID": "vpc-", "SUBNET_ID": "subnet-", "GROUP_ID": "sg-"} {
		if !strings.HasPrefix(report.Bindings[name], start) {
			t.Errorf("%s is %q, want %s…", name, report.Bindings[name], start)
		}
	}
	wantEqual(t, "zone", report.Bindings["ZONE"], "eu-west-1b")
	wantEqual(t, "calls, with the one retry", len(aws.log()), len(plan.Steps)+1)
}
