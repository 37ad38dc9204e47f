//! What follows `--` goes to the tests that were selected, and to no other language's.

use super::package;
use crate::features::go::{at_both_levels, source};
use crate::support::Repo;

const GOLDEN: &str = r#"
var update = flag.Bool("update", false, "")
func TestGolden(t *testing.T) { if !*update || !testing.Short() { t.Error("stale") } }
"#;
const PARAMETERS: &str = r#"
import pytest
@pytest.mark.parametrize("word", ["x", "y"])
def test_word(word): assert word == "x"
def test_other(): pass
"#;

#[test]
fn each_language_gets_its_own_arguments() {
    let golden = source("a", GOLDEN).replacen('\n', "; import \"flag\"\n", 1);
    let repo = Repo::go(&[
        ("a/a_test.go", &golden),
        ("b/b_test.go", &source("b", "func TestPlain(t *testing.T) {}")),
        ("py/pytest.ini", ""),
        ("py/test_a.py", PARAMETERS),
        ("rs/Cargo.toml", &package("one", "[lib]\ndoctest = false")),
        ("rs/src/lib.rs", "#[test] fn usual() {}\n#[test] #[ignore] fn rare() {}"),
    ]);
    let run = repo.run(&["--retries=0", "./a", "--", "-short"]);
    let rerun = run.exits(1).test("TestGolden").rerun.unwrap();
    assert_eq!(rerun, "gate --exact example.com/m/a::TestGolden -- -short");
    let run = repo.run(&["TestGolden", "--junit=../r.xml", "--", "-update", "-short"]);
    run.exits(0).gives(&[("TestGolden", "pass")]).says("arguments: -update -short");
    assert_eq!(run.report().args, ["-update", "-short"]);
    let junit = std::fs::read_to_string(repo.scratch.path().join("r.xml")).unwrap();
    assert!(junit.contains(r#"name="gate.args" value="-update -short""#), "{junit}");
    repo.run(&["list", "--failed"]).says("TestGolden");
    at_both_levels(&repo, &["./a", "--", "-update", "-short"]).exits(0);
    let run = repo.run(&["--retries=0", "./b", "--", "-update"]);
    assert_eq!(run.test("TestPlain").reason.unwrap(), "flag provided but not defined: -update");
    repo.run(&["./a", "--", "-run=X"]).exits(2).says("give it a filter");

    let x = ("test_a.py::test_word[x]", "pass");
    at_both_levels(&repo, &["./py", "--", "-k", "word and not [y]"]).exits(0).gives(&[x]);
    repo.run(&["test_word[x]"]).exits(0).gives(&[x]);
    let run = repo.run(&["-j1", "--retries=0", "./py", "--", "-xvs", "-k", "[y] or other"]);
    run.exits(1).says("test_word[y] | ");
    assert_eq!(
        run.test("test_a.py::test_other").reason.unwrap().split(' ').next(),
        Some("--fail-fast")
    );
    repo.run(&["./py", "--", "-k", "typo"]).exits(4).says("what follows `--`");
    repo.run(&["./py", "--", "--co"]).exits(2).says("gate list");
    repo.run(&["./py", "--", "--typo"]).exits(2).says("unrecognized arguments: --typo");

    repo.run(&["./rs", "--", "--ignored"]).exits(0).gives(&[("rare", "pass")]);
    repo.run(&["./rs", "--", "usu"]).exits(0).gives(&[("usual", "pass")]);
    repo.run(&["./rs", "--", "--list"]).exits(2).says("`--list`");
}

#[test]
fn a_suite_that_takes_no_arguments_says_so() {
    let repo = Repo::scripts("", &[("a", "test $# = 0")]);
    repo.run(&["--", "-update"]).exits(0).says("suite sh takes no arguments");
    repo.run(&["isolation", "--", "-update"]).exits(2).says("does not take -- ARGS");
}
