//! Bans that bind wherever they are written, and assertions that hold only for the call that they
//! state.

use super::{run_once, scripts};
use crate::support::Repo;

/// Only keys that every release reads.
const RULES: &str = r#"tools = ["curl"]
[[fake]]
match = "*::list-*"
program = "aws"
args = ["ec2", "describe-subnets"]
flags = { "--subnet-ids" = "a" }
times = 1
[[fake]]
program = "aws"
args = ["ec2", "create-vpc"]
name = "vpc"
replies = [{ aws_error = "Throttling" }, {}]
[[fake]]
program = "aws"
args = ["ec2", "create-subnet"]
after = "vpc"
[[fake]]
program = "aws"
[[fake]]
program = "aws"
args = ["ec2", "delete-*"]
times = 0
[[fake]]
program = "aws"
flags = { "--instance-ids" = "i-prod" }
times = 0
[[http]]
host = "api.test"
path = "/login"
name = "login"
replies = [{ status = 429 }, {}]
[[http]]
host = "api.test"
after = "login"
[[http]]
host = "api.test"
path = "/prod"
times = 0
"#;
const NEVER: &str = "must never be called";

fn expect(rules: &str, file: &str, table: &[(&str, &str, &str)]) {
    let repo =
        scripts(rules, &Vec::from_iter(table.iter().map(|(name, script, _)| (*name, *script))));
    repo.write("more.fakes.toml", file);
    let run = run_once(&repo);
    let wrong = table.iter().filter(|(name, _, words)| {
        let test = run.test(&format!("{name}.sh"));
        test.status.as_str() != if words.is_empty() { "pass" } else { "fail" }
            || !test.broken.concat().contains(words)
    });
    assert_eq!(Vec::from_iter(wrong.map(|row| row.0)), [""; 0], "{}", run.text());
}

#[test]
fn no_answer_hides_a_ban_or_eases_an_assertion() {
    let table = [
        ("below", "aws ec2 delete-vpc || true", NEVER),
        ("under-a-file", "aws ec2 delete-subnet || true", NEVER),
        (
            "under-add",
            "add \"fake = [{ program = 'aws' }]\"; aws ec2 delete-vpc || true; gate fake reset",
            NEVER,
        ),
        ("after-reset", "gate fake reset; aws ec2 delete-vpc || true", NEVER),
        ("in-a-list", "aws ec2 stop-instances --instance-ids i-tmp i-prod || true", NEVER),
        ("in-json", "aws ec2 stop-instances --instance-id '[\"i-prod\"]' || true", NEVER),
        (
            "in-a-file",
            "echo '[\"i-prod\"]' >/tmp/f; aws ec2 stop-instances --instance-ids file:///tmp/f || \
                true",
            NEVER,
        ),
        ("spared", "aws --profile dev ec2 stop-instances --instance-ids i-tmp i-prod2", ""),
        ("request", "curl -s api.test/login api.test/login api.test/pr%6fd", NEVER),
        ("list-longer", "aws ec2 describe-subnets --subnet-ids a b", "expected 1 call, but got 0"),
        ("list-right", "aws ec2 describe-subnets --subnet-ids a --region r", ""),
        (
            "throttled",
            "aws ec2 create-vpc || aws ec2 create-subnet --vpc-id v",
            "after `vpc` has succeeded",
        ),
        (
            "retried",
            "aws ec2 create-vpc || aws ec2 create-vpc; aws ec2 create-subnet --vpc-id v",
            "",
        ),
        ("refused", "curl -s api.test/login api.test/data", "after `login` has succeeded"),
        ("logged-in", "curl -s api.test/login api.test/login api.test/data", ""),
    ];
    expect(RULES, "[[fake]]\nprogram = 'aws'\nargs = ['ec2', 'delete-subnet']", &table);
}

#[test]
fn flags_match_and_times_take_lists_and_ranges() {
    let file =
        "[[fake]]\nmatch = ['*::one*', '*::three*']\nprogram = 'aws'\nflags = { --vpc-ids = \
        ['a', 'b'] }
                times = { min = 1, max = 2 }";
    let table = [
        ("one", "aws ec2 describe-vpcs --vpc-ids a b", ""),
        (
            "three",
            "for _ in 1 2 3; do aws ec2 describe-vpcs --vpc-ids a b; done",
            "expected 1 to 2 calls, but got 3",
        ),
        ("unselected", "", ""),
    ];
    expect("", file, &table);
}

#[test]
fn a_ban_binds_in_a_process_that_tests_share() {
    let tests = r#"package m
import ("os/exec"; "testing")
func TestAnswered(t *testing.T) {}
func TestBanned(t *testing.T) { _ = exec.Command("aws", "s3", "rb").Run() }
"#;
    let config = "[[override]]\nmatch = '*'\nsandbox = 'package'\n[[fake]]\nmatch = \
        'TestAnswered'\nprogram = 'aws'
                  [[fake]]\nmatch = 'TestBanned'\nprogram = 'aws'\ntimes = 0";
    let repo = Repo::with(&[
        ("go.mod", "module m\n\ngo 1.25\n"),
        ("m_test.go", tests),
        ("gate.toml", config),
    ]);
    run_once(&repo).exits(1).says(NEVER);
}

#[test]
fn a_rule_that_can_do_nothing_is_reported() {
    let repo = scripts("", &[("runs", "")]);
    let table = [
        (
            "fake = [{ program = 'aws', args = ['ec2 delete-*'], times = 0 }]",
            r#"write ["ec2", "delete-*"]"#,
        ),
        ("http = [{ host = 'a.test', method = 'PUT,DELETE', times = 0 }]", "one name"),
        (
            "fake = [{ program = 'aws', name = 'a' }, { program = 'aws', after = 'a' }]",
            "checks nothing",
        ),
    ];
    for (rules, words) in table {
        repo.write("more.fakes.toml", rules);
        repo.run(&[]).exits(2).says("more.fakes.toml:1: ").says(words);
    }
    repo.write(
        "more.fakes.toml",
        "fake = [{ program = 'aws' },\n{ program = 'aws', args = ['s3'] }]",
    );
    repo.run(&[])
        .exits(0)
        .says("more.fakes.toml:2 (aws s3): more.fakes.toml:1 (aws) takes all of its calls");
}

#[test]
fn a_pasted_rule_answers_no_other_command() {
    let tests = [("version", "aws --version"), ("bare", "aws"), ("pods", "gh pr list")];
    let run = run_once(&scripts("", &tests));
    let pasted = tests
        .map(|(name, _)| run.test(&format!("{name}.sh")).leaks.remove(0).rule.unwrap())
        .concat();
    let later = "aws --version; aws || is $? 252; gh pr list; aws ec2 delete-vpc || gh pr close list || true";
    let run = run_once(&scripts(&pasted, &[("later", later)]));
    assert_eq!(run.leaks("later.sh"), ["exec:aws ec2 delete-vpc", "exec:gh pr close list"]);
}
