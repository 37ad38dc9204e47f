package maker

import "testing"

func TestPrune(t *testing.T) {
	queue, other := step("sqs create-queue --queue-name a"), step("sqs create-queue --queue-name b")
	instance, balancer := step("ec2 run-instances"), step("elbv2 create-load-balancer")
	read, remove := step("sqs list-queues"), step("sqs delete-queue")
	first, second := step("ec2 create-vpc", "ID", "$.Id"), step("ec2 create-subnet", "ID", "$.Id")
	tag := step("ec2 create-tags --resources <ID>")
	for _, c := range []struct {
		name   string
		steps  []Step
		pruned int
	}{
		{"duplicate", []Step{queue, queue}, 1},
		{"distant duplicate", []Step{queue, other, queue}, 1},
		{"different flags", []Step{queue, other}, 0},
		{"different bindings", []Step{first, step("ec2 create-vpc", "OTHER", "$.Id")}, 0},
		{"run-instances", []Step{instance, instance}, 0},
		{"create-load-balancer", []Step{balancer, balancer}, 0},
		{"read", []Step{read, queue, read}, 0},
		{"after an undo", []Step{queue, remove, queue, remove}, 0},
		{"after a new value", []Step{first, tag, second, tag}, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantEqual(t, "kept", Prune(c.steps), c.steps[:len(c.steps)-c.pruned])
			w := newWorld(t, []reply{{stdout: `{"Id": "1"}`}})
			report, err := w.run(c.steps...)
			wantError(t, err, "")
			wantEqual(t, "pruned", report.Pruned, c.pruned)
			wantEqual(t, "calls", len(w.aws.calls), len(c.steps)-c.pruned)
		})
	}
}
