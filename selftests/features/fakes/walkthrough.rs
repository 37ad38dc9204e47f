//! Follows "Testing a maker" in `docs/fakes.md`, with its own blocks of code, on the maker in
//! `selftests/`.

use std::fs;

use super::{calls, run_once};
use crate::support::{Repo, manual, project_root};

const TESTS: &str = r#"package maker

import ("context"; "os"; "os/exec"; "strings"; "testing"; "testing/synctest"; "time")

func apply(t *testing.T, commands ...string) {
	plan := Plan{Name: "web", Region: "eu-west-1"}
	for _, command := range append([]string{"sts get-caller-identity"}, commands...) {
		step := Step{Args: strings.Fields(command)}
		if command == "ec2 create-vpc" { step.Produces = map[string]string{"VPC_ID": "$.Vpc.VpcId"} }
		plan.Steps = append(plan.Steps, step)
	}
	t.Setenv("HOME", t.TempDir())
	if _, err := New("staging").Run(context.Background(), plan); err != nil { t.Fatal(err) }
}

func TestIdentity(t *testing.T) { apply(t) }

func TestCreate(t *testing.T) { apply(t, "ec2 create-vpc", "ec2 create-subnet --vpc-id <VPC_ID>") }

func TestRows(t *testing.T) {
	for _, code := range []string{"QueueAlreadyExists", "InvalidQueue.Duplicate"} {
		t.Run(code, func(t *testing.T) {
			script(t, `fake = [{ program = "aws", args = ["sqs"], times = 1, replies = [
				{ aws_error = "`+code+`" }] }]`)
			apply(t, "sqs create-queue")
		})
	}
}

func TestRepair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script(t, `fake = [{ program = "aws", args = ["sns"], replies = [{ aws_error = "Odd" }, {}] }]`)
		start := time.Now()
		apply(t, "sns create-topic --name a.b")
		if slept := time.Since(start); slept != time.Second { t.Error(slept) }
	})
}

func TestBedrock(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("in", []byte("DIAGNOSE"), 0o600); err != nil { t.Fatal(err) }
	err := exec.Command("aws", "bedrock-runtime", "invoke-model",
		"--model-id", "m", "--body", "fileb://in", "out", "--region", "r").Run()
	if answer, _ := os.ReadFile("out"); err != nil ||
		!strings.Contains(string(answer), "fixed") { t.Fatal(err) }
}
"#;

fn walk_through(language: &str) -> String {
    manual::code_where("docs/fakes.md", |block| {
        block.section == "Testing a maker" && block.language == language
    })
}

#[test]
fn the_walk_through_works_as_written() {
    let repo = Repo::with(&[
        ("go.mod", "module example.com/maker\n\ngo 1.25\n"),
        ("walk_test.go", &(TESTS.to_owned() + &walk_through("go"))),
        ("testdata/diagnosis.json", r#"{"args": ["sns", "create-topic", "--name", "fixed"]}"#),
    ]);
    for entry in fs::read_dir(project_root().join("selftests/maker")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name.ends_with(".go") && !name.ends_with("_test.go") {
            repo.write(name, fs::read(entry.path()).unwrap());
        }
    }
    repo.run(&["TestIdentity"])
        .gives(&[("TestIdentity", "leak")])
        .says(r#"args = ["sts", "get-caller-identity"]"#);

    repo.write("gate.toml", walk_through("toml"));
    let run = run_once(&repo);
    run.gives(
        &["TestIdentity", "TestCreate", "TestRows", "TestRepair", "TestBedrock"]
            .map(|name| (name, "pass")),
    );
    let repair = calls(&run, "TestRepair");
    assert_eq!(repair[2..4], ["POST api.llm.test/v1/chat"; 2]);
    assert!(repair[4].starts_with("aws sns create-topic --name fixed"), "{repair:?}");
}
