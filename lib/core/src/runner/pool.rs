//! Runs a stage's units on several workers, slowest first.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use gate_report::{Status, TestResult};

use super::attempt::Bench;
use super::prepare::Unit;
use crate::common::result_of;
use crate::{Event, Interrupted};

/// Once this much output is held, a green test keeps only the start of its own, and a red one its two ends.
const OUTPUT_BUDGET: usize = 16 << 20;
const KEPT_PAST_THE_BUDGET: [usize; 2] = [256, 8 << 10];

/// One unit's entries, or why the gate could not run it.
pub struct Done {
    pub entries: Vec<TestResult>,
    pub error: Option<String>,
}

/// The results come back in the order of `units`.
pub fn run_all(bench: &Bench, units: &[Unit], jobs: usize, last_times: &HashMap<String, f64>) -> Vec<Done> {
    let time = |index: &usize| units[*index].cases.iter().filter_map(|case| last_times.get(&case.id)).sum::<f64>();
    let (serial, mut parallel): (Vec<_>, Vec<_>) =
        (0..units.len()).partition(|index| units[*index].cases.iter().any(|case| case.serial));
    parallel.sort_by_cached_key(|index| std::cmp::Reverse((time(index) * 1e3) as u64));
    let held = AtomicUsize::new(0);
    let mut done = run_some(bench, units, &parallel, jobs, &held);
    done.extend(run_some(bench, units, &serial, 1, &held));
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, done)| done).collect()
}

fn run_some(bench: &Bench, units: &[Unit], order: &[usize], jobs: usize, held: &AtomicUsize) -> Vec<(usize, Done)> {
    let (context, next) = (bench.world.workspace.context, AtomicUsize::new(0));
    let work = || {
        let (mut desk, mut done) = (bench.world.desk(), Vec::new());
        while let Some(index) = order.get(next.fetch_add(1, Ordering::Relaxed)) {
            let unit = &units[*index];
            let attempted =
                if context.cancel.is_set() { Err(Interrupted.into()) } else { bench.attempt(unit, &mut desk) };
            let (mut entries, error) = match attempted {
                Ok(entries) => {
                    let unjudged = entries.iter().find(|entry| entry.status == Status::NotRun);
                    let error = unjudged.map(|entry| {
                        format!("{} was not run: {}", entry.id, entry.reason.as_deref().unwrap_or_default())
                    });
                    (entries, error)
                }
                Err(error) if error.is::<Interrupted>() => (bench.not_run(unit, "the run was interrupted"), None),
                Err(error) => {
                    (bench.not_run(unit, &format!("{error:#}")), Some(format!("{}: {error:#}", unit.cases[0].id)))
                }
            };
            for entry in &mut entries {
                (context.observer)(Event::Finished(entry));
                if held.fetch_add(entry.output.len(), Ordering::Relaxed) > OUTPUT_BUDGET {
                    shorten(&mut entry.output, KEPT_PAST_THE_BUDGET[usize::from(entry.status.is_red())]);
                }
            }
            done.push((*index, Done { entries, error }));
        }
        done
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.max(1).min(order.len())).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| result_of(worker)).collect()
    })
}

fn shorten(output: &mut String, each_end: usize) {
    if output.len() > 2 * each_end {
        let boundary = |from: usize| (from..).find(|at| output.is_char_boundary(*at)).unwrap_or(output.len());
        let (head, tail) = (boundary(each_end), boundary(output.len() - each_end));
        *output = format!("{}\n[gate: {} bytes of output left out]\n{}", &output[..head], tail - head, &output[tail..]);
    }
}
