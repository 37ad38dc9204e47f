//! Trials of how a test's process starts. They need no new config, so they use the run's own builds
//! and workers.

use std::slice::from_ref;

use anyhow::Result;
use gate_report::{Fix, FixKind, Status, TestResult};
use gate_sandbox::TreeMode;
use gate_trace::Seen;

use super::budget::Budget;
use super::executor::{Executors, Start};
use crate::attempt::attempt;
use crate::discover::TestBatch;
use crate::prepare::Tests;
use crate::verdict::Reason;

/// A fix counts once the test has passed so often with it, and failed as often between those runs
/// without it. A flaky test does that about once in 300 times at worst.
pub const REPEATS: usize = 3;
/// The one kind of suite that takes `fork`.
const FORKING_KIND: &str = "pytest";

/// Runs each batch once. Returns their entries, and what they looked for if they were watched.
pub fn run(tests: &Tests, batches: &[TestBatch], start: Start) -> Result<(Vec<TestResult>, Seen)> {
    let executors = Executors::new(start);
    let mut context = tests.context.with_executors(&executors);
    let mut entries = Vec::new();
    for batch in batches {
        let attempts = attempt(tests, &mut context, batch, Reason::Triage, TreeMode::Layered)?;
        entries.extend(attempts.into_iter().map(|attempt| attempt.result));
    }
    drop(context);
    Ok((entries, executors.into_seen()))
}

/// Whether the test with this id passed.
pub fn has_passed(entries: &[TestResult], id: &str) -> bool {
    entries.iter().any(|entry| entry.id == id && entry.status == Status::Pass)
}

/// Tries `fork = false` on a test that passed while it was watched, which it was without a fork.
pub fn try_no_fork(
    tests: &Tests,
    budget: &mut Budget,
    batch: &TestBatch,
    id: &str,
) -> Result<Option<Fix>> {
    let name = &tests.suites[batch.suite].name;
    let table = tests.context.workspace.config.suite.iter().find(|table| table.name() == name);
    let forks = table.map_or(name == FORKING_KIND, |table| {
        *table.kind == FORKING_KIND && table.fork != Some(false)
    });
    if !forks || !tests.context.sandbox.can_fork() {
        return Ok(None);
    }
    let fixed = confirm(tests, budget, (from_ref(batch), Start::Afresh), vec![(id, batch)])?;
    Ok(fixed.first().map(|_| Fix { kind: FixKind::NoFork, target: name.clone() }))
}

/// Tries one process for a whole package. `red` has its failed tests, each with its own batch.
/// Returns those that this fixes, if it breaks none of the `green`.
pub fn try_sharing<'a>(
    tests: &Tests,
    budget: &mut Budget,
    package: &[TestBatch],
    mut red: Vec<(&'a str, &TestBatch)>,
    green: &[&str],
) -> Result<Vec<&'a str>> {
    let (entries, _) = run(tests, package, Start::Usual)?;
    if !green.iter().all(|id| has_passed(&entries, id)) {
        return Ok(Vec::new());
    }
    red.retain(|(id, _)| has_passed(&entries, id));
    confirm(tests, budget, (package, Start::Usual), red)
}

/// Those of the tests that always fail in their own batches, and always pass in the changed ones.
fn confirm<'a>(
    tests: &Tests,
    budget: &mut Budget,
    (changed, start): (&[TestBatch], Start),
    mut red: Vec<(&'a str, &TestBatch)>,
) -> Result<Vec<&'a str>> {
    for _ in 0..REPEATS {
        let mut still_red = Vec::new();
        for (id, own) in red {
            if !has_passed(&run(tests, from_ref(own), Start::Usual)?.0, id) {
                still_red.push((id, own));
            }
        }
        red = still_red;
        if red.is_empty() {
            break;
        }
        budget.count_run();
        let (entries, _) = run(tests, changed, start)?;
        red.retain(|(id, _)| has_passed(&entries, id));
    }
    Ok(red.into_iter().map(|(id, _)| id).collect())
}
