//go:build e2e

// Each of the maker's rules, end to end. A test with no rules of its own has them in e2e.fakes.toml.

package maker

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

const done = `{ json = {} }`

func TestE2EBinding(t *testing.T) {
	report, err := newCloud(t).run(
		step("ec2 create-vpc", "VPC_ID", "$.Vpc.VpcId", "OWNER", "$.Vpc.OwnerId"),
		step("ec2 describe-subnets --filters Name=vpc-id,Values=<VPC_ID>", "SUBNET_ID", "$.Subnets[1].SubnetId"),
		step("ec2 run-instances --subnet-id <SUBNET_ID>"),
	)
	wantError(t, err, "")
	wantEqual(t, "bindings", report.Bindings, Bindings{"VPC_ID": "vpc-1", "OWNER": "123456789012", "SUBNET_ID": "subnet-b"})
}

// The rules are in network.fakes.toml. They give whole responses, and the gate applies each --query.
func TestE2ENetwork(t *testing.T) {
	text, err := os.ReadFile("testdata/network.json")
	wantError(t, err, "")
	plan, err := ParsePlan(text)
	wantError(t, err, "")
	report, err := newCloud(t).maker.Run(context.Background(), plan)
	wantError(t, err, "")
	wantEqual(t, "bindings", report.Bindings,
		Bindings{"VPC_ID": "vpc-1", "SUBNET_ID": "subnet-a", "GROUP_ID": "sg-1", "ZONE": "eu-west-1b"})
}

func TestE2EBadPlanRunsNothing(t *testing.T) {
	_, err := newCloud(t).run(step("ec2 create-vpc"), step("ec2 create-subnet --vpc-id <VPC_ID>"))
	wantError(t, err, "unbound placeholder <VPC_ID>")
}

func TestE2EPruning(t *testing.T) {
	for _, c := range []struct {
		name, command string
		replies       []string
	}{
		{"a repeat is dropped", "sqs create-queue --queue-name q", []string{done}},
		{"instances are kept", "ec2 run-instances", []string{done, done}},
		{"load balancers are kept", "elbv2 create-load-balancer --name web", []string{done, done}},
		{"reads are kept", "ec2 describe-vpcs", []string{done, done}},
	} {
		t.Run(c.name, func(t *testing.T) {
			report, err := newCloud(t, awsRule(c.command, c.replies...)).run(step(c.command), step(c.command))
			wantError(t, err, "")
			wantEqual(t, "pruned", report.Pruned, 2-len(c.replies))
		})
	}
	t.Run("a repeat after an undo is kept", func(t *testing.T) {
		const create, undo = "sqs create-queue --queue-name q", "sqs delete-queue --queue-url q"
		aws := newCloud(t, awsRule(create, done, done), awsRule(undo, done))
		_, err := aws.run(step(create), step(undo), step(create))
		wantError(t, err, "")
		aws.wantCalls(create, undo, create)
	})
}

func TestE2EAlreadyExists(t *testing.T) {
	const next = "sns create-topic --name t"
	for _, c := range []struct{ name, command, reply string }{
		{"by code", "iam create-role", awsError("EntityAlreadyExists")},
		{"duplicate", "ec2 create-security-group", awsError("InvalidGroup.Duplicate")},
		{"our bucket", "s3api create-bucket", awsError("BucketAlreadyOwnedByYou")},
		{"by text", "lambda create-function", `{ aws_error = "Conflict", message = "f already exists" }`},
	} {
		t.Run(c.name, func(t *testing.T) {
			aws := newCloud(t, awsRule(c.command, c.reply), awsRule(next, done))
			report, err := aws.run(step(c.command), step(next))
			wantError(t, err, "")
			wantEqual(t, "outcomes", outcomes(report), []Outcome{Existed, Ran})
			aws.wantCalls(c.command, next)
		})
	}
}

func TestE2EBucketOfAnotherAccount(t *testing.T) {
	_, err := newCloud(t).run(step("s3api create-bucket --bucket b"), step("s3api put-object --bucket b"))
	wantError(t, err, "(BucketAlreadyExists) when calling the CreateBucket operation")
}

func TestE2EThrottling(t *testing.T) {
	const command, half = "ec2 create-vpc", time.Second / 2
	busy := awsError("Throttling")
	for _, c := range []struct {
		name, err string
		replies   []string
		sleeps    []time.Duration
	}{
		{"passes", "", []string{busy, awsError("RequestLimitExceeded"), done}, []time.Duration{half, 2 * half}},
		{"lasts", "still throttled after 6 attempts", []string{busy, busy, busy, busy, busy, busy},
			[]time.Duration{half, 2 * half, 4 * half, 8 * half, 8 * half}},
	} {
		t.Run(c.name, func(t *testing.T) {
			aws := newCloud(t, awsRule(command, c.replies...))
			_, err := aws.run(step(command))
			wantError(t, err, c.err)
			wantEqual(t, "sleeps", aws.clock.sleeps, c.sleeps)
		})
	}
}

func TestE2EEscalation(t *testing.T) {
	const (
		create   = "s3api create-bucket"
		bucket   = create + " --bucket b"
		located  = bucket + " --create-bucket-configuration LocationConstraint=eu-west-1"
		launch   = "ec2 run-instances"
		put      = "s3api put-object --bucket b --key k"
		stream   = "logs create-log-stream --log-stream-name s"
		group    = "logs create-log-group"
		groupArg = " --log-group-name g"
	)
	unlocated, noGroup := awsError("IllegalLocationConstraintException"), awsError("ResourceNotFoundException")
	for _, c := range []struct {
		name  string
		rules []string
		calls []string // the first is the plan's step
		want  Outcome
	}{
		{"glue adds a location", []string{awsRule(create, unlocated, done)}, []string{bucket, located}, Rewritten},
		{"glue renames a flag", []string{awsRule(launch, awsError("InvalidParameterCombination"), done)},
			[]string{launch + " --security-groups sg-1", launch + " --security-group-ids sg-1"}, Rewritten},
		{"remediation creates a log group", []string{awsRule(stream, noGroup, done), awsRule(group, done)},
			[]string{stream + groupArg, group + groupArg, stream + groupArg}, Remediated},
		{"remediation creates a bucket", []string{awsRule("s3api put-object", awsError("NoSuchBucket"), done), awsRule(create, done)},
			[]string{put, located, put}, Remediated},
		{"LLM after glue", []string{awsRule(create, unlocated, unlocated, done), llmRule(suggests(bucket + "2"))},
			[]string{bucket, located, "LLM", bucket + "2"}, FixedByLLM},
		{"LLM after remediation", []string{awsRule(stream, noGroup, noGroup, done), awsRule(group, done), llmRule(suggests(stream + groupArg + "2"))},
			[]string{stream + groupArg, group + groupArg, stream + groupArg, "LLM", stream + groupArg + "2"}, FixedByLLM},
	} {
		t.Run(c.name, func(t *testing.T) {
			aws := newCloud(t, c.rules...)
			report, err := aws.run(step(c.calls[0]))
			wantError(t, err, "")
			wantEqual(t, "outcomes", outcomes(report), []Outcome{c.want})
			aws.wantCalls(c.calls...)
		})
	}
}

func TestE2EAttemptCap(t *testing.T) {
	aws := newCloud(t)
	_, err := aws.run(step("ec2 create-vpc"))
	wantError(t, err, "no fix after asking the LLM")
	wantEqual(t, "sleeps", aws.clock.sleeps, []time.Duration{time.Second, 2 * time.Second})
}

func TestE2EBusyLLM(t *testing.T) {
	report, err := newCloud(t).run(step("ec2 create-vpc", "VPC_ID", "$.Vpc.VpcId"))
	wantError(t, err, "")
	wantEqual(t, "bindings", report.Bindings, Bindings{"VPC_ID": "vpc-1"})
}

func TestE2EUnsafeAnswersNeverRun(t *testing.T) {
	for _, c := range []struct{ name, answer, err string }{
		{"another operation", suggests("ec2 delete-vpc"), `refused to run "ec2 delete-vpc"`},
		{"another account", suggests("ec2 create-vpc --profile prod"), "may not set --profile"},
		{"invented placeholder", suggests("ec2 create-vpc --cidr-block <CIDR>"), "unbound placeholder <CIDR>"},
		{"prose", `{ body = "Try again." }`, "malformed answer"},
	} {
		t.Run(c.name, func(t *testing.T) {
			aws := newCloud(t, awsRule("ec2 create-vpc", awsError("ValidationError")), llmRule(c.answer, c.answer, c.answer))
			_, err := aws.run(step("ec2 create-vpc"))
			wantError(t, err, c.err)
			aws.wantCalls("ec2 create-vpc", "LLM", "LLM", "LLM")
		})
	}
}

func TestE2EResume(t *testing.T) {
	aws := newCloud(t)
	steps := []Step{step("ec2 create-vpc", "VPC_ID", "$.Vpc.VpcId"), step("ec2 create-subnet --vpc-id <VPC_ID>")}
	_, err := aws.run(steps...)
	wantError(t, err, "ec2 create-subnet")
	report, err := aws.run(steps...)
	wantError(t, err, "")
	wantEqual(t, "outcomes", outcomes(report), []Outcome{Resumed, Ran})
}

func TestE2EStaleCheckpointRunsNothing(t *testing.T) {
	aws := newCloud(t, awsRule("ec2 create-vpc", done))
	_, err := aws.run(step("ec2 create-vpc"))
	wantError(t, err, "")
	aws.clock.now = aws.clock.now.Add(31 * 24 * time.Hour)
	_, err = aws.run(step("ec2 create-vpc"), step("ec2 create-subnet"))
	wantError(t, err, "it is stale")
}

func TestE2EUnusableOutputIsNotRepeated(t *testing.T) {
	aws := newCloud(t, awsRule("ec2 create-vpc", prints("created")))
	create := step("ec2 create-vpc", "VPC_ID", "$.Vpc.VpcId")
	_, err := aws.run(create)
	wantError(t, err, "output is not JSON")
	_, err = aws.run(create, step("ec2 create-subnet --vpc-id <VPC_ID>"))
	wantError(t, err, "unbound placeholder <VPC_ID>")
}

func TestE2ESecretsGoOnlyToAWS(t *testing.T) {
	const (
		secret       = "correct-horse"
		read         = "secretsmanager get-secret-value --secret-id db"
		create       = "rds create-db-instance --db-instance-identifier db --db-instance-class db.t3.micro --engine postgres"
		withPassword = create + " --master-user-password "
	)
	aws := newCloud(t,
		awsRule(read, `{ json.SecretString = "`+secret+`" }`),
		awsRule(create, `{ aws_error = "InvalidParameterValue", message = "`+secret+` is weak" }`, done),
		llmRule(suggests(withPassword+"<DB_PASSWORD> --multi-az")),
	)
	report, err := aws.run(step(read, "DB_PASSWORD", "$.SecretString"), step(withPassword+"<DB_PASSWORD>"))
	wantError(t, err, "")
	aws.wantCalls(read, withPassword+secret, "LLM", withPassword+secret+" --multi-az")
	question := aws.log()[2].Body
	wantEqual(t, "the failure is in the question", strings.Contains(question, "is weak"), true)
	for place, text := range map[string]string{"question": question, "checkpoint": checkpointText(t), "report": fmt.Sprint(report)} {
		wantEqual(t, "secret in the "+place, strings.Contains(text, secret), false)
	}
}
