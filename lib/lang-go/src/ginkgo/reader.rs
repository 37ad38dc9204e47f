//! Reads what the probe says while specs run, and gives each spec its own part of the output.

use std::collections::HashMap;
use std::path::Path;

use gate_suite::{ClippedOutput, Outcome, ReportedResult, Snapshot};

use crate::ginkgo_probe::{Event, Kind, MARKER, Spec, is_progress};
use crate::output;

/// Splits one process's output among the specs that it runs.
#[derive(Default)]
pub struct Reader<'a> {
    specs: &'a [&'a Spec],
    /// The specs of each key that have yet to start, last first.
    waiting: HashMap<&'a str, Vec<usize>>,
    progress: Vec<Progress>,
    place: Place,
    /// Since the last spec that is not ours began. Only the very last is more than Ginkgo's
    /// progress.
    other_output: ClippedOutput,
    suite: Option<Event>,
}

/// Whose output is being printed.
#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Outside,
    Ours(usize),
    Another,
}

#[derive(Clone, Default)]
struct Progress {
    started: bool,
    result: Option<Event>,
    output: ClippedOutput,
}

impl<'a> Reader<'a> {
    /// For a process that runs these specs.
    pub fn new(specs: &'a [&'a Spec]) -> Self {
        let mut waiting: HashMap<_, Vec<_>> = HashMap::new();
        for (index, spec) in specs.iter().enumerate().rev() {
            waiting.entry(&*spec.key).or_default().push(index);
        }
        let progress = vec![Progress::default(); specs.len()];
        Self { specs, waiting, progress, ..Self::default() }
    }

    /// Returns what is the Go test's own output, and no spec's.
    pub fn take<'l>(&mut self, line: &'l [u8]) -> Option<&'l [u8]> {
        let Some((unfinished, event)) = Event::read(line) else {
            return if line.contains(&MARKER[0]) { Some(line) } else { self.keep(line) };
        };
        let rest = if is_progress(unfinished) { None } else { self.keep(unfinished) };
        match (event.kind, self.place) {
            (Kind::Start, _) => {
                let ours = self.waiting.get_mut(&*event.key).and_then(Vec::pop);
                ours.into_iter().for_each(|index| self.progress[index].started = true);
                self.place = ours.map_or(Place::Another, Place::Ours);
                self.other_output = ClippedOutput::default();
            }
            (Kind::Spec, Place::Ours(index)) => self.progress[index].result = Some(event),
            (Kind::Spec, _) => {}
            (Kind::Suite, _) => {
                self.suite = Some(event);
                self.place = Place::Outside;
            }
        }
        rest
    }

    fn keep<'l>(&mut self, text: &'l [u8]) -> Option<&'l [u8]> {
        match self.place {
            Place::Outside => return Some(text),
            Place::Ours(index) => self.progress[index].output.push(text),
            Place::Another => self.other_output.push(text),
        }
        None
    }

    /// `bootstrap` is what the Go test that calls `RunSpecs` said.
    pub fn finish(
        self,
        bootstrap: &ReportedResult,
        folder: &Path,
        snapshot: &Snapshot,
    ) -> Vec<ReportedResult> {
        let around = bootstrap.output.clone() + &self.other_output.into_text();
        let a_spec_failed = self.progress.iter().any(|progress| {
            progress.started && progress.result.as_ref().and_then(outcome).is_none_or(failed)
        });
        let suite = self.suite.unwrap_or_default();
        let suite_failed = outcome(&suite) == Some(Outcome::Fail);
        let result_of = |event: &Event| ReportedResult {
            outcome: outcome(event),
            reason: Some(event.fault.text.clone()).filter(|text| !text.is_empty()),
            location: output::locate(&event.fault.file, event.fault.line, folder, snapshot),
            ..ReportedResult::default()
        };
        let reported = |(progress, spec): (Progress, &&Spec)| {
            let own = progress.result.as_ref().map(|result| ReportedResult {
                seconds: Some(result.seconds),
                ..result_of(result)
            });
            let mut output = progress.output.into_text();
            let (location, crash) = output::explain(&format!("{output}{around}"), folder, snapshot);
            let unexplained = |outcome, reason: &str| ReportedResult {
                outcome,
                reason: crash.clone().or(Some(reason.into())),
                location: location.clone(),
                ..ReportedResult::default()
            };
            let has_passed = bootstrap.outcome.is_some_and(|outcome| !failed(outcome));
            let reported = match own {
                Some(own) if own.outcome.is_none_or(failed) => own,
                _ if spec.pending && (has_passed || suite_failed || a_spec_failed) => {
                    ReportedResult {
                        outcome: Some(Outcome::Skip),
                        reason: Some("it is pending".into()),
                        ..ReportedResult::default()
                    }
                }
                _ if suite_failed => result_of(&suite),
                Some(own) if has_passed || a_spec_failed => own,
                Some(_) if !suite.fault.text.is_empty() => {
                    ReportedResult { outcome: Some(Outcome::Fail), ..result_of(&suite) }
                }
                Some(_) => {
                    unexplained(Some(Outcome::Fail), "its suite failed after it had finished")
                }
                None if progress.started => {
                    ReportedResult { reason: crash, location, ..ReportedResult::default() }
                }
                None if has_passed && outcome(&suite) == Some(Outcome::Skip) => result_of(&suite),
                None if bootstrap.outcome == Some(Outcome::Skip) => {
                    ReportedResult { output: String::new(), ..bootstrap.clone() }
                }
                None if has_passed => {
                    unexplained(None, "no spec had this text and place when the suite ran")
                }
                None => unexplained(None, "its suite stopped before it started"),
            };
            if reported.outcome.is_none_or(failed) {
                output += &around;
            }
            ReportedResult { output, ..reported }
        };
        self.progress.into_iter().zip(self.specs).map(reported).collect()
    }
}

fn outcome(event: &Event) -> Option<Outcome> {
    match event.state.as_str() {
        "" => None,
        "passed" => Some(Outcome::Pass),
        "skipped" | "pending" => Some(Outcome::Skip),
        _ => Some(Outcome::Fail),
    }
}

fn failed(outcome: Outcome) -> bool {
    outcome == Outcome::Fail
}
