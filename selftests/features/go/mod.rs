//! Go suites.

mod builds;
mod cache;
mod flavors;
mod modules;
mod native;
#[cfg(target_os = "linux")]
mod nested;
mod sandbox;
mod sharing;
mod toolchains;
mod verdicts;

use gate_report::TestResult;

use crate::support::{Repo, Run};

const IMPORTED: &str = "errors fmt io io/fs net os os/exec os/signal os/user \
    path/filepath runtime strings syscall testing time";

/// A Go file that imports what `body` uses of the standard library. The body starts on line 2.
pub fn source(package: &str, body: &str) -> String {
    let is_used = |path: &&str| {
        let prefix = format!("{}.", path.rsplit('/').next().unwrap());
        let starts_a_word = |at: usize| {
            !body[..at].ends_with(|before: char| before.is_alphanumeric() || before == '/')
        };
        body.match_indices(&prefix).any(|(at, _)| {
            starts_a_word(at) && body[at + prefix.len()..].starts_with(char::is_uppercase)
        })
    };
    let imports: String =
        IMPORTED.split(' ').filter(is_used).map(|path| format!("; import {path:?}")).collect();
    format!("package {package}{imports}\n{}\n", body.trim_start_matches('\n'))
}

/// A file with one test, which passes.
pub fn passing(package: &str, test: &str) -> String {
    source(package, &format!("func {test}(t *testing.T) {{}}"))
}

/// The module `example.com/m`, with a package for each folder and body of tests.
fn module(packages: &[(&str, &str)]) -> Repo {
    let repo = Repo::go(&[]);
    packages
        .iter()
        .for_each(|(folder, body)| repo.write(format!("{folder}/x_test.go"), source("x", body)));
    repo
}

/// 21, if the Go under test is 1.21.
pub fn minor_version() -> u32 {
    let output = std::process::Command::new("go").args(["env", "GOVERSION"]).output().unwrap();
    let version = String::from_utf8(output.stdout).unwrap();
    version.split(|letter: char| !letter.is_ascii_digit()).nth(3).unwrap().parse().unwrap()
}

/// The levels that must give the same verdict.
pub const LEVELS: [&str; 2] = ["confined", "full"];

/// Runs the gate at each level, checks that they agree on each test, and returns the run at `full`.
#[track_caller]
pub fn at_both_levels(repo: &Repo, args: &[&str]) -> Run {
    let [confined, full] = LEVELS.map(|level| repo.run(&[&["--level", level], args].concat()));
    let verdicts = |run: &Run| {
        let tests = run.report().tests.into_iter();
        let place = |test: &TestResult| test.location.as_ref().map(ToString::to_string);
        (run.code, Vec::from_iter(tests.map(|test| (place(&test), test.id, test.status))))
    };
    assert_eq!(verdicts(&confined), verdicts(&full), "at confined:\n{}", confined.text());
    full
}

pub fn ids(run: &Run) -> Vec<String> {
    let mut ids: Vec<_> = run.report().tests.into_iter().map(|test| test.id).collect();
    ids.sort();
    ids
}

#[track_caller]
pub fn place(run: &Run, test: &str) -> String {
    run.test(test).location.map(|location| location.to_string()).unwrap_or_default()
}

#[track_caller]
pub fn assert_reason(run: &Run, test: &str, words: &str) {
    let entry = run.test(test);
    assert!(
        entry.reason.as_ref().is_some_and(|reason| reason.contains(words)),
        "{words:?} is not the reason in {entry:#?}"
    );
}
