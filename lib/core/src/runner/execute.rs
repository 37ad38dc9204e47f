//! Takes one stage's prepared units to their entries: opens the suites, runs the tests, triages, and closes.

use std::collections::HashMap;

use anyhow::Result;
use gate_config::Stage;
use gate_report::TestResult;

use super::attempt::Bench;
use super::builds::{Builds, Built};
use super::frame::Framing;
use super::options::Options;
use super::past::Past;
use super::unit::Unit;
use super::{advice, lower, pool, triage};
use crate::{Event, Interrupted};

#[derive(Default)]
pub struct Executed {
    pub entries: Vec<TestResult>,
    /// Why this machine can't give some test a verdict.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    /// The file that defines each red test.
    pub defined_in: HashMap<String, String>,
}

pub fn execute(
    bench: &Bench,
    stage: &Stage,
    options: &Options,
    mut units: Vec<Unit>,
    deferred: &Builds,
) -> Result<Executed> {
    let workspace = bench.world.workspace;
    let mut framing = Framing { bench, entries: Vec::new(), errors: Vec::new() };
    framing.open(&mut units);
    let tests = units.iter().map(|unit| unit.cases.len()).sum();
    workspace.tell(Event::Running { stage: &stage.name, live: stage.live, tests });
    let past = Past::read(&workspace.cache, &workspace.project.path());
    let (done, built) = pool::run_all(bench, &units, deferred, options.jobs, &past.slow);
    let built = built.or_else(|error| if error.is::<Interrupted>() { Ok(Built::default()) } else { Err(error) })?;

    let mut executed = Executed { entries: built.broken, errors: built.errors, ..Executed::default() };
    executed.entries.reserve(tests);
    executed.warnings.extend(advice::slow_start(&units, &done));
    for (unit, mut done) in units.iter().zip(done) {
        executed.errors.extend(done.error);
        if let Err(error) = look_again(bench, stage, options, unit, &mut done.entries)
            && !error.is::<Interrupted>()
        {
            executed.errors.push(format!("{error:#}"));
        }
        let red = unit.cases.iter().zip(&done.entries).filter(|(_, entry)| entry.status.is_red());
        executed.defined_in.extend(red.filter_map(|(case, _)| Some((case.id.clone(), case.location.clone()?.file))));
        executed.entries.append(&mut done.entries);
    }
    framing.close(&units);
    executed.entries.append(&mut framing.entries);
    executed.errors.append(&mut framing.errors);
    Ok(executed)
}

/// Runs a unit's failures again, now that nothing else is running.
fn look_again(bench: &Bench, stage: &Stage, options: &Options, unit: &Unit, entries: &mut [TestResult]) -> Result<()> {
    if entries.iter().all(|entry| !entry.status.is_red()) || bench.world.workspace.context.cancel.is_set() {
        return Ok(());
    }
    lower::settle(bench, unit, entries, stage.live)?;
    // A live test is run again only when that is asked for: it would spend again.
    triage::triage(bench, unit, entries, options.retries.or(stage.live.then_some(0)))
}
