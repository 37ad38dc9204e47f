//! pytest suites: what their tests report, what forking must not change, and which Python runs them.

mod forking;
mod interpreters;
mod results;

use crate::support::{Repo, Run};

/// Runs on one worker, so that tests follow each other out of one server, and without re-runs.
fn run(repo: &Repo, args: &[&str]) -> Run {
    repo.run(&[&["-j1", "--retries=0"], args].concat())
}

/// A test's notes, each as `KIND:TARGET`.
fn notes(run: &Run, name: &str) -> Vec<String> {
    run.test(name).notes.iter().map(|note| format!("{}:{}", note.kind, note.target)).collect()
}
