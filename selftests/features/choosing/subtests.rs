//! One row of a table: it runs alone, is named when it fails, and is never taken for its test.

use std::fs;

use gate_report::{Status, TestResult};

use crate::features::go::{LEVELS, at_both_levels, source};
use crate::support::Repo;

const TABLES: &str = r#"
func TestRows(t *testing.T) {
	for i := 0; i < 300; i++ {
		i := i
		t.Run(fmt.Sprint("row ", i), func(t *testing.T) {
			t.Parallel()
			t.Log("noise of", i)
			if i == 150 { t.Error("wrong total") }
		})
	}
}
func TestNested(t *testing.T) {
	t.Run("a (b|c)+", func(t *testing.T) {
		t.Run("in", func(t *testing.T) {})
		t.Run("out", func(t *testing.T) {})
	})
	t.Run("later", func(t *testing.T) { t.Skip("not yet") })
}
func TestCalls(t *testing.T) {
	for name, words := range map[string][]string{"one": {"ls"}, "three": {"ls", "ls", "ls"}, "leaks": {"rm"}} {
		words := words
		t.Run(name, func(t *testing.T) { for _, word := range words { exec.Command("aws", "s3", word).Run() } })
	}
}
func TestHangs(t *testing.T) {
	t.Run("quick", func(t *testing.T) {})
	t.Run("stuck", func(t *testing.T) { time.Sleep(time.Minute) })
}
"#;
const CONFIG: &str = r#"
[[fake]]
match = "TestCalls"
program = "aws"
args = ["s3", "ls"]
times = 2

[[override]]
match = "TestHangs"
timeout = "3s"
"#;

fn tables() -> Repo {
    Repo::go(&[("t_test.go", &source("m", TABLES)), ("gate.toml", CONFIG)])
}

fn rows(test: &TestResult) -> Vec<String> {
    test.subtests.iter().map(|row| format!("{} {}", row.status, row.name)).collect()
}

#[test]
fn a_filter_runs_one_subtest_and_one_that_is_not_there_is_no_pass() {
    let repo = tables();
    let run = at_both_levels(&repo, &["TestRows/row 1"]);
    run.exits(0).says("in part: example.com/m::TestRows: only row_1");
    assert_eq!(rows(&run.test("TestRows")), ["pass TestRows/row_1"]);
    assert!(run.json["tests"][0]["subtests"][0]["seconds"].is_number());

    let run =
        repo.run(&["m::TestNested/a (b|c)+/in", "TestRows/row_2?0", "--skip", "TestRows/*10"]);
    let nested = ["pass TestNested/a_(b|c)+/in", "pass TestNested/a_(b|c)+"];
    assert_eq!(rows(&run.exits(0).test("TestNested")), nested);
    assert_eq!(run.test("TestRows").subtests.len(), 9);
    repo.run(&["TestNested/later"]).exits(0).gives(&[("TestNested", "skip")]);

    let run = at_both_levels(&repo, &["TestRows/row"]);
    run.exits(4).says("no subtest matched `TestRows/row`").gives(&[("TestRows", "not-run")]);
    for others in ["TestRows/row_1", "TestNested", "TestNested/a*"] {
        repo.run(&[others, "TestNested/a*/typo"]).exits(4).says("`TestNested/a*/typo`");
    }
    repo.run(&["TestRows/row_150", "TestNested/typo"]).exits(1).says("`TestNested/typo`");
    repo.run(&["TestTypo/row_1"]).exits(4).gives(&[]);

    let codes = ["1", "2"].map(|shard| {
        let flags = [format!("--json=../{shard}.json"), format!("--shard={shard}/2")];
        let mut gate = repo.command(&[&flags[0], &flags[1], "TestRows/row_1", "TestNested/typo"]);
        gate.output().unwrap().status.code().unwrap()
    });
    assert!(codes == [0, 4] || codes == [4, 0], "{codes:?}");
    repo.run(&["merge", "../1.json", "../2.json"]).exits(4).says("`TestNested/typo`");
}

#[test]
fn a_failing_subtest_is_named_in_each_report_and_stays_red_until_its_test_passes() {
    let repo = tables();
    let run = repo.run(&["TestRows", "TestHangs", "--junit=../r.xml", "--html=../r.html"]);
    run.exits(1).says("FAIL    TestRows/row_150").says("wrong total").says("noise of 150");
    run.says("TIMEOUT TestHangs/stuck").never_says("noise of 149").never_says("TestHangs/quick");
    let test = run.test("TestRows");
    assert_eq!((test.subtests.len(), test.reason.as_deref()), (300, Some("wrong total")));
    assert!(test.output.find("wrong total").unwrap() < test.output.find("noise of 0").unwrap());
    let read = |name| fs::read_to_string(repo.scratch.path().join(name)).unwrap();
    assert!(read("r.xml").contains(r#"message="TestRows/row_150: wrong total""#));
    assert!(read("r.html").contains(r#""name":"TestRows/row_150""#));

    repo.run(&["TestRows/row_1"]).exits(0);
    repo.run(&["TestRows", "--skip", "TestRows/row_150"]).exits(0).says("without row_150");
    repo.run(&["list", "--failed"]).says("TestRows");

    let run = repo.run(&["TestRows/row_15*", "--skip", "TestRows/row_151", "--", "-short"]);
    let rerun = run.exits(1).test("TestRows").rerun.unwrap();
    let words = shlex::split(&rerun).unwrap();
    let again = repo.run(&Vec::from_iter(words[1..].iter().map(String::as_str)));
    assert_eq!(again.exits(1).test("TestRows").subtests.len(), 10, "{rerun}");
    assert_eq!(again.report().args, ["-short"]);
}

#[test]
fn a_part_of_a_test_may_make_too_few_calls_but_not_too_many_or_a_leak() {
    let repo = tables();
    for level in LEVELS {
        let run = |row| repo.run(&["--retries=0", "--level", level, row]);
        run("TestCalls/one").exits(0).says("nothing checked the fewest calls");
        run("TestCalls/three").exits(1).says("but got 3").says("3 calls to fakes; --verbose");
        assert_eq!(run("TestCalls/leaks").exits(1).test("TestCalls").status, Status::Leak);
    }
    let skipping = |test: &str| {
        let skips = ["three", "leaks"].map(|row| format!("--skip={test}/{row}"));
        repo.run(&["--retries=0", "TestCalls", &skips[0], &skips[1]])
    };
    skipping("TestCalls").exits(0);
    skipping("TestC*").exits(1).says("but got 1");
    let run = repo.run(&["--retries=0", "--verbose", "TestCalls/three"]);
    assert_eq!(run.stdout.matches("call: aws s3 ls (exit 0, ").count(), 3, "{}", run.text());
}
