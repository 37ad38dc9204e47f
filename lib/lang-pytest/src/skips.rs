//! Finds out whether a test skipped only because it ran without the tests that pytest runs before
//! it.
//!
//! The first such skip has its batch run in one process. That only says which skips to look into,
//! since there the other tests lack their own fakes, and each has a verdict of its own anyway.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use gate_suite::{
    BatchResult, Context, End, Execution, Key, Level, Network, Outcome, ReportedResult, RunSettings,
};
use tracing::debug;

use crate::records::Test;
use crate::runner::{Runner, surroundings};

/// Whole files join a batch until it has this many tests.
const BATCH: usize = 200;
/// A larger file is split, as a batch has only the time of one test.
const LARGEST_BATCH: usize = 2000;

/// Neighbouring files. Each test is in one batch, so all of this costs at most one plain run of
/// pytest.
#[derive(Default)]
pub struct Neighbours {
    /// Places among the suite's tests, in pytest's order.
    pub tests: Vec<usize>,
    /// For each set of programs that tests are given.
    joint: Mutex<Vec<(Key, JointRun)>>,
}

/// What came of running a whole batch in one process.
#[derive(Clone)]
struct JointRun {
    /// By place among the suite's tests. One that gave no result is not here.
    outcomes: HashMap<usize, Outcome>,
    has_leaked: bool,
}

/// Splits a suite's tests into batches of neighbours.
pub fn batches(tests: &[Test]) -> Vec<Neighbours> {
    let mut batches: Vec<Neighbours> = Vec::new();
    for (index, test) in tests.iter().enumerate() {
        let most =
            if index > 0 && tests[index - 1].file == test.file { LARGEST_BATCH } else { BATCH };
        match batches.last_mut().filter(|batch| batch.tests.len() < most) {
            Some(batch) => batch.tests.push(index),
            None => batches.push(Neighbours { tests: vec![index], ..Neighbours::default() }),
        }
    }
    batches
}

/// A test that skipped for something that an earlier test could have changed.
pub struct Skip<'a> {
    /// Its place among the suite's tests.
    pub index: usize,
    /// The tests that shared its process.
    pub own: &'a [usize],
    /// What came of that process.
    pub first: &'a Execution,
    /// What the test reported there.
    pub reported: &'a mut ReportedResult,
}

impl Neighbours {
    /// Looks into the skip of one of its tests. If the test does not skip after its
    /// neighbours, that becomes its result.
    pub fn check_skip(
        &self,
        Skip { index, own, first, reported }: Skip,
        runner: &Runner,
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<()> {
        let earlier: Vec<_> = self.tests.iter().copied().filter(|other| *other <= index).collect();
        let is_red = first.exit.end != End::Code(0)
            || first.exit.traces.scratch_full
            || !first.findings.broken.is_empty();
        if is_red || earlier.iter().all(|other| own.contains(other)) {
            return Ok(());
        }
        let Test { name, file, .. } = &runner.tests[index];
        let fix = format!(
            "To give its file one process, give its tests the same fakes, and: \
             [[override]] match = \"{}::*\", sandbox = \"package\"",
            runner.pytest.id(name.split("::").next().unwrap_or_default())
        );
        let unsure = || format!("It skipped without the tests before it, and may need them. {fix}");
        // Nothing is repeated where it could reach something real, such as the checkout.
        if matches!(context.sandbox.layout.network, Network::Host)
            || context.sandbox.layout.keeps_changes
            || settings.services.iter().any(|service| service.is_the_hosts())
            || !matches!(context.sandbox.level, Level::Full | Level::Confined)
        {
            debug!("{name} skipped, and is not run again: it could reach something real");
            reported.hints.push(unsure());
            return Ok(());
        }
        let joint = self.run_jointly(runner, context, settings)?;
        let in_file: Vec<_> =
            earlier.iter().copied().filter(|other| runner.tests[*other].file == *file).collect();
        if matches!(joint.outcomes.get(&index), None | Some(Outcome::Skip)) {
            let has_ended_well =
                |other| matches!(joint.outcomes.get(other), Some(Outcome::Pass | Outcome::Skip));
            reported
                .hints
                .extend((joint.has_leaked || !in_file.iter().all(has_ended_well)).then(unsure));
            return Ok(());
        }
        let is_whole = in_file == earlier;
        for tests in
            [in_file, earlier].into_iter().skip(is_whole.into()).filter(|tests| tests.len() > 1)
        {
            debug!("{name} skips only when alone, so it runs again as the last of {}", tests.len());
            let (BatchResult { mut execution, reported: mut all }, _) =
                runner.run(&tests, context, settings)?;
            let has_failure = all.iter().any(|reported| reported.outcome == Some(Outcome::Fail));
            let Some(mut again) = all.pop().filter(|again| again.outcome != Some(Outcome::Skip))
            else {
                continue;
            };
            if again.outcome.is_none() {
                reported.hints.push(unsure());
                break;
            }
            // A neighbour's failure is its own.
            if has_failure && execution.exit.end == End::Code(1) {
                execution.exit.end = End::Code(0);
            }
            keep_findings(first, &mut execution);
            let reason = reported.reason.as_deref().unwrap_or_default();
            let how =
                format!("Alone it skips ({reason}), so it ran after the tests before it. {fix}");
            again.output = format!("{}gate: {how}\n{}", reported.output, again.output);
            *reported = ReportedResult { execution: Some(execution), ..again };
            break;
        }
        Ok(())
    }

    fn run_jointly(
        &self,
        runner: &Runner,
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<JointRun> {
        let key = surroundings(settings);
        let mut known = self.joint.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, joint)) = known.iter().find(|(known, _)| *known == key) {
            return Ok(joint.clone());
        }
        debug!("a test may skip for want of others, so {} run in one process", self.tests.len());
        let (BatchResult { execution, reported }, _) =
            runner.run(&self.tests, context, settings)?;
        let outcomes = self
            .tests
            .iter()
            .zip(reported)
            .filter_map(|(index, reported)| Some((*index, reported.outcome?)))
            .collect();
        let joint = JointRun { outcomes, has_leaked: !execution.findings.leaks.is_empty() };
        known.push((key, joint.clone()));
        Ok(joint)
    }
}

/// A later run can't take back what the first one did.
fn keep_findings(first: &Execution, later: &mut Execution) {
    add_unseen(&mut later.findings.leaks, &first.findings.leaks, |leak| &leak.target);
    later.findings.more_leaks += first.findings.more_leaks;
    add_unseen(&mut later.exit.traces.written, &first.exit.traces.written, |path| path);
    add_unseen(&mut later.exit.traces.leftovers, &first.exit.traces.leftovers, |name| name);
}

fn add_unseen<T: Clone>(new: &mut Vec<T>, old: &[T], name: impl Fn(&T) -> &String) {
    let unseen = old.iter().filter(|old| new.iter().all(|new| name(new) != name(old)));
    new.extend(Vec::from_iter(unseen.cloned()));
}
