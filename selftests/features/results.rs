//! The result cache: what is reused, what runs again, and that tracing changes no verdict.
#![cfg(target_os = "linux")]

mod languages;
mod property;
mod storing;
mod tracing;

use crate::support::{Repo, Run};

const LEVELS: [&str; 2] = ["--level=full", "--level=confined"];

/// The names of the tests that were not reused, in order.
fn ran(run: &Run) -> Vec<String> {
    let tests = run.report().tests.into_iter();
    let mut names: Vec<_> = tests.filter(|test| !test.cached).map(|test| test.name).collect();
    names.sort();
    names
}

/// Runs the gate, checks which tests it runs, and leaves the cache filled.
#[track_caller]
fn runs(repo: &Repo, args: &[&str], expected: &[&str]) -> Run {
    assert!(repo.keeps_results);
    let args = &[&["--debug", "--retries=0"], args].concat();
    let run = repo.run(args);
    assert_eq!(ran(&run), expected, "after:\n{}", run.text());
    // A test that a signal met in a traced call is believed only the second time.
    if !expected.is_empty() {
        repo.run(args);
    }
    run
}
