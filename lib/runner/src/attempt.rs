//! Runs the tests of one sandbox once, and makes an attempt of each.

use std::sync::Arc;

use anyhow::{Result, ensure};
use gate_exec::{Execution, RunSettings};
use gate_report::{Note, NoteKind, Status};
use gate_sandbox::{Interference, TreeMode};
use gate_suite::{BatchResult, Context};

use crate::discover::TestBatch;
use crate::hints::{PORT_TAKEN, says};
use crate::judge::Judge;
use crate::prepare::Tests;
use crate::verdict::{Attempt, Reason};
use crate::write_back::Changes;

/// The errors that a sandbox can cause, as Go, C, Python, Node and Rust word each in lower case.
const ERRORS: [(Interference, [&str; 3]); 2] = [
    (Interference::CrossMount, ["cross-device link", "exdev", "crossesdevices"]),
    (Interference::PortTaken, PORT_TAKEN),
];

const CALLS_NOT_CHECKED: &str =
    "ran in part, so nothing checked the fewest calls that its fakes need, or their order";

/// Returns an attempt for each of the batch's tests, in order.
pub fn attempt(
    tests: &Tests,
    context: &mut Context,
    batch: &TestBatch,
    reason: Reason,
    tree: TreeMode,
) -> Result<Vec<Attempt>> {
    attempt_and(tests, context, batch, reason, tree, &mut |_| {})
}

/// The same, and shows `look` what the suite gave before that is judged.
pub fn attempt_and(
    tests: &Tests,
    context: &mut Context,
    batch: &TestBatch,
    reason: Reason,
    tree: TreeMode,
    look: &mut dyn FnMut(&mut BatchResult),
) -> Result<Vec<Attempt>> {
    let cases: Vec<_> = batch.cases.iter().collect();
    let named = &tests.suites[batch.suite];
    let settings = tests.rules.settings(&batch.ids(), &cases[0].folder);
    let echo = named.echo.filter(|_| reason == Reason::First);
    let mut settings = RunSettings { tree, watch_moves: reason == Reason::Watch, echo, ..settings };
    let checks_less = cases.iter().flat_map(|case| &case.part).any(|part| !part.may_be_whole)
        && settings.rules.need_calls();
    if checks_less {
        settings.rules = settings.rules.for_a_part();
    }
    let mut result = named.suite.run(&cases, context, &settings)?;
    look(&mut result);
    let BatchResult { execution, reported } = result;
    let sharers = cases.len();
    ensure!(
        reported.len() == sharers,
        "the suite gave {} results for {sharers} tests",
        reported.len()
    );
    let any_failed = sharers > 1 && reported.iter().any(|result| result.has_failed());
    let mut attempts = Vec::with_capacity(sharers);
    for (case, mut reported) in cases.into_iter().zip(reported) {
        let own = reported.execution.take();
        let execution = own.as_ref().unwrap_or(&execution);
        let findings = &execution.findings;
        let is_excusable =
            reported.has_failed() && findings.broken.len() == findings.short_of_calls;
        let error = is_excusable.then(|| error_in(&reported.output)).flatten();
        let neighbour_failed = any_failed && own.is_none();
        let judge = Judge {
            context,
            rules: &tests.rules,
            settings: &settings,
            execution,
            neighbour_failed,
            sharers,
        };
        let mut result =
            judge.entry(named.entry(case), reported, &|| named.suite.command(&[case]).cwd);
        let note = || Note { kind: NoteKind::Sandbox, target: CALLS_NOT_CHECKED.into() };
        result.notes.extend(checks_less.then(note));
        let is_seen = error.is_some() && error == execution.exit.traces.interference;
        let changes = own.as_ref().and_then(|own| changes_of(own, None));
        let mut attempt = Attempt { reason, named: error, is_excusable, is_seen, changes, result };
        let reads = execution.exit.traces.reads.as_ref();
        let may_be_the_tracer = reads.is_some_and(|reads| match attempt.result.status {
            // A program may take a call that was cut short for a missing file, and name no error.
            Status::Fail | Status::Leak => reads.was_disturbed,
            Status::Timeout => reads.was_slowed,
            _ => false,
        });
        if may_be_the_tracer && !is_seen {
            attempt.named = Some(Interference::Tracing);
            attempt.is_seen = true;
        }
        attempts.push(attempt);
    }
    let red = attempts.iter().find(|attempt| attempt.result.status.is_red());
    let shared = changes_of(&execution, red.map(|attempt| attempt.result.id.clone()));
    for attempt in attempts.iter_mut().filter(|attempt| attempt.changes.is_none()) {
        attempt.changes = shared.clone();
    }
    Ok(attempts)
}

fn changes_of(execution: &Execution, red: Option<String>) -> Option<Arc<Changes>> {
    Some(Arc::new(Changes { tree: execution.exit.traces.changes.clone()?, red }))
}

fn error_in(output: &str) -> Option<Interference> {
    let output = output.to_lowercase();
    ERRORS.iter().find(|(_, wordings)| says(&output, wordings)).map(|(error, _)| *error)
}
