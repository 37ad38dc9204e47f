//! Takes one stage's prepared tests to their entries.

use std::collections::HashMap;

use anyhow::Result;
use gate_config::{Level, Stage};
use gate_report::{Note, NoteKind, Status};
use gate_sandbox::TreeMode;
use gate_suite::{Context, TestCase};
use gate_workspace::{Event, Interrupted};

use crate::advice;
use crate::attempt::attempt;
use crate::builds::{Results, Targets};
use crate::discover::TestBatch;
use crate::prepare::Tests;
use crate::rerun::Policy;
use crate::reuse::{self, Reuse};
use crate::schedule::{INTERRUPTED, StageContext, trouble};
use crate::selection::CacheUse;
use crate::sharing::{Divided, divide};
use crate::verdict::Reason;
use crate::write_back::WriteBack;

/// What running the stages learns besides their results.
#[derive(Default)]
pub struct Learned {
    /// For the report.
    pub warnings: Vec<String>,
    /// The file that defines each red test.
    pub defined_in: HashMap<String, String>,
    /// What passing tests changed in the tree.
    pub write_back: WriteBack,
}

/// Opens the suites that need it, runs the batches, runs failures again alone, and closes. Also
/// returns the batches as they ran.
pub fn execute(
    tests: &Tests,
    context: &Context,
    stage: &Stage,
    batches: Vec<TestBatch>,
    deferred: Targets,
    learned: &mut Learned,
) -> Result<(Results, Vec<TestBatch>)> {
    let workspace = context.workspace;
    let Divided { mut batches, reasons } = divide(tests, batches);
    let mut of_steps = Results::default();
    let mut closings = Vec::new();
    for (suite, named) in tests.suites.iter().enumerate() {
        let has_tests = |_: &_| batches.iter().any(|batch| batch.suite == suite);
        let Some([opening, closing]) = named.suite.setup_and_teardown().filter(has_tests) else {
            continue;
        };
        match take_step(tests, context, suite, opening, &mut of_steps) {
            None => closings.push((suite, closing)),
            Some(why) => {
                let dropped = batches.extract_if(.., |batch| batch.suite == suite);
                of_steps
                    .entries
                    .extend(dropped.flat_map(|batch| batch.not_run(&tests.suites, &why)));
            }
        }
    }

    let count = batches.iter().map(|batch| batch.cases.len()).sum();
    workspace.notify(Event::Running { stage: &stage.name, live: stage.live, tests: count });
    let level = context.sandbox.level;
    let can_redirect = level == Level::Confined && gate_trace::EXISTS && context.is_direct();
    let policy =
        Policy { is_live: stage.live, level, can_redirect, retries: tests.options.retries };
    let mut shared = StageContext {
        tests,
        context,
        policy,
        // A live stage has other sandboxes, and so no cache.
        reuse: context.results.map(Reuse::new),
        deferred,
        built: Default::default(),
        output_held: 0.into(),
        subtests_held: 0.into(),
        is_stopped: false.into(),
        stopwatch: Default::default(),
    };
    shared.stop_if(of_steps.entries.iter().any(|entry| entry.status.is_red()));
    let done = shared.run_all(&batches);
    let mut results = match shared.built.take() {
        Some(Err(error)) if !error.is::<Interrupted>() => return Err(error),
        built => built.and_then(Result::ok).unwrap_or_default().results,
    };
    // Sharing is no advice for tests that were asked to already, or whose fakes count their calls.
    let could_share = |batch: &TestBatch| {
        let first = &batch.cases[0];
        !reasons.contains_key(&first.id)
            && !tests.rules.settings(&[&first.id], &first.folder).rules.remember_calls()
    };
    learned.warnings.extend(advice::slow_start(&batches, &done, &could_share));

    results.entries.reserve(count + of_steps.entries.len() + closings.len());
    for (batch, done) in batches.iter().zip(done) {
        let (entries, errors) = shared.finish(batch, done, &mut learned.write_back);
        results.errors.extend(errors);
        for (case, mut entry) in batch.cases.iter().zip(entries) {
            // It may have needed a test that ran elsewhere.
            if let Some(reason) = reasons.get(&case.id).filter(|_| entry.status != Status::Pass) {
                entry.notes.push(Note { kind: NoteKind::Sandbox, target: (*reason).into() });
            }
            if let Some(location) = case.location.as_ref().filter(|_| entry.status.is_red()) {
                learned.defined_in.insert(case.id.clone(), location.file.clone());
            }
            results.entries.push(entry);
        }
    }
    let stored = match shared.reuse {
        Some(reuse) => reuse.finish(),
        None if tests.options.cache == CacheUse::Bypass && !stage.live => {
            reuse::withdraw(tests, context, &batches, &results.entries)
        }
        None => Ok(()),
    };
    learned.warnings.extend(stored.err().map(|why| format!("the result cache failed: {why:#}")));
    for (suite, closing) in closings {
        take_step(tests, context, suite, closing, &mut of_steps);
    }
    results.entries.append(&mut of_steps.entries);
    results.errors.append(&mut of_steps.errors);
    Ok((results, batches))
}

/// Runs a suite's opening or closing step like a test, with its fakes and leaks. It gets an entry
/// only if it is red. Returns what went wrong, if anything did.
fn take_step(
    tests: &Tests,
    context: &Context,
    suite: usize,
    step: TestCase,
    results: &mut Results,
) -> Option<String> {
    let batch = TestBatch { suite, cases: vec![step] };
    match attempt(tests, &mut context.with_new_worker(), &batch, Reason::First, TreeMode::Layered) {
        Ok(mut attempts) => {
            let red = attempts.pop().filter(|attempt| attempt.result.status.is_red())?.result;
            context.workspace.notify(Event::Finished(&red));
            let why = format!("{} was red", red.name);
            results.entries.push(red);
            Some(why)
        }
        Err(error) => {
            let error = trouble(error);
            results.errors.extend(error.clone());
            Some(error.as_deref().unwrap_or(INTERRUPTED).lines().next().unwrap_or_default().into())
        }
    }
}
