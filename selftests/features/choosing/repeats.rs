//! `--repeat` and `--fail-fast`.

use gate_report::{Repeats, Triage};

use crate::features::go::{LEVELS, passing};
use crate::support::Repo;

/// It fails in half of its runs, so all or none of 40 do once in 500 billion times.
const COIN: &str = "test $(($(od -An -N1 -tu1 /dev/urandom) % 2)) = 0";

#[test]
fn repeat_counts_each_tests_failures() {
    let repo = Repo::scripts("", &[("coin", COIN), ("good", "true"), ("bad", "false")]);
    for level in LEVELS {
        let run = repo.run(&["--level", level, "--repeat=40", "coin"]);
        let coin = run.exits(1).test("coin.sh");
        let Repeats { runs, failures } = coin.repeats.unwrap();
        assert!(runs == 40 && (1..40).contains(&failures), "{failures} of {runs}");
        assert_eq!(coin.triage, Some(Triage::Flaky));
        run.says(&format!("[flaky]  {failures} of 40 runs failed")).says("--repeat 40 --exact");
    }
    repo.run(&["good"]).exits(0);
    let run = repo.run(&["--repeat=3", "good", "bad"]);
    run.exits(1).says("repeated: 3 of 6 runs failed").says("[consistent]  3 of 3 runs failed");
    assert_eq!(run.test("good.sh").repeats, Some(Repeats { runs: 3, failures: 0 }));

    let run = repo.run(&["--repeat=1000", "--fail-fast", "coin"]);
    assert_eq!(run.exits(1).test("coin.sh").repeats.unwrap().failures, 1);
    repo.run(&["--repeat=0"]).exits(2);
}

#[test]
fn fail_fast_leaves_the_rest_not_run() {
    for level in LEVELS {
        let repo = Repo::scripts("", &[("a", "true"), ("b", "false"), ("c", "true")]);
        let run = repo.run(&["--level", level, "-j1", "--fail-fast"]);
        run.exits(1).gives(&[("a.sh", "pass"), ("b.sh", "fail"), ("c.sh", "not-run")]);
        run.says("1 passed, 1 failed, 1 not run");
    }
}

#[test]
fn fail_fast_starts_no_test_after_a_failed_build() {
    let repo =
        Repo::go(&[("a/a_test.go", &passing("a", "TestA")), ("b/b.go", "package b\nvar _ = no")]);
    let run = repo.run(&["--fail-fast", "--retries=0"]);
    assert!(run.exits(1).test("TestA").reason.unwrap().contains("--fail-fast"));
}
