//! Runs each failure again, alone, and says what that shows. A re-run never changes a status.

use anyhow::Result;
use gate_report::{Attempt, Status, TestResult, Triage};

use super::attempt::Bench;
use super::unit::Unit;
use crate::Event;

/// Each re-run's output is kept to this many characters of its end.
const KEPT: usize = 4096;

/// `entries` are those of `unit`, in order.
pub fn triage(bench: &Bench, unit: &Unit, entries: &mut [TestResult], retries: Option<u32>) -> Result<()> {
    for (case, entry) in unit.cases.iter().zip(entries).filter(|(_, entry)| entry.status.is_red()) {
        // A leak speaks for itself, and a hang costs its whole timeout again.
        let times = retries.unwrap_or(u32::from(entry.status == Status::Fail));
        let together = unit
            .cases
            .iter()
            .filter(|other| other.id == case.id || (case.group.is_some() && other.group == case.group));
        let alone = Unit { suite: unit.suite, cases: together.cloned().collect() };
        while entry.retries.len() < times as usize && entry.retries.iter().all(|attempt| attempt.status.is_red()) {
            bench.world.workspace.tell(Event::Triaging(&case.id));
            let again = bench.attempt(&alone, &mut bench.world.desk())?.into_iter().filter(|again| again.id == case.id);
            entry.retries.extend(again.map(|again| Attempt {
                status: again.status,
                seconds: again.seconds,
                output: tail(&again.output),
            }));
        }
        (entry.triage, entry.evidence) = conclude(entry).unzip();
    }
    Ok(())
}

fn conclude(entry: &TestResult) -> Option<(Triage, String)> {
    let count = entry.retries.len();
    if let Some(leak) = entry.leaks.first() {
        Some((Triage::Environment, format!("it tried to leave its sandbox ({}: {})", leak.kind, leak.target)))
    } else if let Some(green) = entry.retries.iter().find(|attempt| !attempt.status.is_red()) {
        Some((Triage::Flaky, format!("re-run {count}, alone, gave {}", green.status)))
    } else if let Some(hint) = entry.hints.first() {
        Some((Triage::Environment, hint.clone()))
    } else {
        (count > 0).then(|| (Triage::Consistent, format!("red in {0} of {0} runs, {count} of them alone", count + 1)))
    }
}

fn tail(output: &str) -> String {
    output[output.char_indices().rev().nth(KEPT).map_or(0, |(at, _)| at)..].into()
}
