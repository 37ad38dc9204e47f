//! Judges one run of one test, by what the test reported and what its sandbox saw.

mod pins;

use std::path::{Path, PathBuf};

use gate_config::Denied;
use gate_exec::{Execution, RunSettings};
use gate_report::{Leak, LeakKind, Note, NoteKind, Outcome, Status, TestResult};
use gate_sandbox::{End, Traces, paths};
use gate_suite::{Context, ReportedResult};

use crate::hints;
use crate::rules::TestRules;

const LONGEST_REASON: usize = 300;
/// Of leftover processes, and of writes to the tree.
const MOST_NOTES: usize = 20;

/// What one sandbox saw, and the config that it is judged by.
pub struct Judge<'a> {
    pub context: &'a Context<'a>,
    pub rules: &'a TestRules<'a>,
    pub settings: &'a RunSettings,
    pub execution: &'a Execution,
    /// Another test in the same process failed or gave no result.
    pub neighbour_failed: bool,
    /// How many tests shared the process.
    pub sharers: usize,
}

impl Judge<'_> {
    /// Fills in a test's entry. `cwd` gives the folder in the sandbox where it ran.
    pub fn entry(
        &self,
        blank: TestResult,
        reported: ReportedResult,
        cwd: &dyn Fn() -> PathBuf,
    ) -> TestResult {
        let Execution { exit, findings } = self.execution;
        let workspace = self.context.workspace;
        let known = |leak: &Leak| self.rules.excuses(&blank.id, leak.kind.as_str(), &leak.target);
        let (leaks, mut notes) =
            sort_out(&findings.leaks, &exit.traces, &workspace.config.deny, &known);
        notes.extend(findings.note.clone());
        let status = status(Facts {
            outcome: reported.outcome,
            end: exit.end,
            neighbour_failed: self.neighbour_failed,
            leaked: !leaks.is_empty() || findings.more_leaks > 0,
            broke_an_assertion: !findings.broken.is_empty(),
            filled_its_disk: exit.traces.scratch_full,
        });
        let mut entry = TestResult {
            status,
            outcome: Some(reported.outcome.unwrap_or(Outcome::Fail)),
            seconds: reported
                .seconds
                .unwrap_or(exit.elapsed.as_micros() as f64 / 1e6 / self.sharers as f64),
            leaks,
            notes,
            calls: findings.calls.clone(),
            broken: findings.broken.clone(),
            more_leaks: findings.more_leaks,
            ..blank
        };
        entry.reason = self.reason(&entry, &reported);
        if status != Status::Pass {
            entry.hints = self.hints(&entry, &reported, &cwd());
        }
        if status.is_red() {
            entry.location = reported.location.or(entry.location);
        } else if reported.unjudged {
            entry = TestResult {
                status: Status::NotRun,
                outcome: None,
                reason: reported.reason,
                ..entry
            };
        }
        entry.output = reported.output;
        entry.subtests = reported.subtests.kept;
        entry.subtests.shrink_to_fit();
        entry.more_subtests = reported.subtests.more;
        // Before the reason is cut, which could leave the start of a secret.
        workspace.secrets.hide_in_test(&mut entry);
        if let Some(reason) = &mut entry.reason {
            *reason =
                reason.lines().next().unwrap_or_default().chars().take(LONGEST_REASON).collect();
        }
        entry
    }

    fn hints(&self, entry: &TestResult, reported: &ReportedResult, cwd: &Path) -> Vec<String> {
        let folder = cwd.strip_prefix(paths::TREE).unwrap_or(Path::new(""));
        let mut found = reported.hints.clone();
        found.extend(hints::for_the_level(
            self.context.sandbox.level,
            &reported.output,
            &entry.leaks,
        ));
        if entry.status == Status::Skip {
            found.extend(hints::for_a_skip(
                self.context,
                reported.reason.as_deref().unwrap_or(&reported.output),
                folder,
            ));
        } else if reported.has_failed() || self.execution.exit.end != End::Code(0) {
            found.extend(hints::for_a_failure(self.context, &reported.output, folder));
        }
        if entry.status.is_red() {
            let is_full = self.execution.exit.traces.scratch_full;
            found.extend(pins::for_the_pins(self.context, &entry.name, &reported.output, is_full));
        }
        found
    }

    fn reason(&self, entry: &TestResult, reported: &ReportedResult) -> Option<String> {
        let limits = &self.context.sandbox.layout.limits;
        let exit = &self.execution.exit;
        let ending = exit.end;
        // A test that stops at its failure makes too few calls, so those are not the cause.
        let findings = &self.execution.findings;
        let is_cut_short = reported.has_failed() && entry.broken.len() == findings.short_of_calls;
        let broken = entry.broken.first().filter(|_| !is_cut_short);
        Some(match (entry.status, entry.leaks.first(), broken) {
            (Status::Pass, ..) => return None,
            (Status::Skip, ..) => return reported.reason.clone(),
            (Status::Timeout, ..) => {
                format!(
                    "still running after {}",
                    humantime::format_duration(self.settings.timeout?)
                )
            }
            (Status::Leak, Some(leak), _) => format!("{}: {}", leak.kind, leak.target),
            (Status::Leak, None, _) => format!("{} more leaks than are stored", entry.more_leaks),
            _ if ending == End::Flooded => {
                format!("printed more than {} KiB; see [limits] output", limits.output >> 10)
            }
            _ if exit.traces.scratch_full => {
                format!("filled its {} KiB of space; see [limits] scratch", limits.scratch >> 10)
            }
            (_, _, Some(broken)) => broken.clone(),
            _ => match (reported.outcome, reported.reason.clone()) {
                (Some(Outcome::Pass | Outcome::Skip), _) => {
                    format!("its process {ending} after the test had finished")
                }
                (_, Some(reason)) => reason,
                (Some(Outcome::Fail), None) => "failed".into(),
                (None, None) => format!("its process {ending} with no result"),
            },
        })
    }
}

/// What is known about one test after its process has ended.
#[derive(Clone, Copy, Debug)]
struct Facts {
    outcome: Option<Outcome>,
    end: End,
    /// Another test in the same process failed or gave no result, which accounts for a bad end.
    neighbour_failed: bool,
    leaked: bool,
    broke_an_assertion: bool,
    filled_its_disk: bool,
}

/// Pure, so that it can be tested on every combination.
fn status(facts: Facts) -> Status {
    let excused = facts.neighbour_failed && facts.outcome.is_some();
    match facts {
        Facts { end: End::TimedOut, .. } if !excused => Status::Timeout,
        Facts { leaked: true, .. } => Status::Leak,
        Facts { broke_an_assertion: true, .. } | Facts { filled_its_disk: true, .. } => {
            Status::Fail
        }
        Facts { end, .. } if end != End::Code(0) && !excused => Status::Fail,
        Facts { outcome: Some(Outcome::Pass), .. } => Status::Pass,
        Facts { outcome: Some(Outcome::Skip), .. } => Status::Skip,
        Facts { outcome: Some(Outcome::Fail) | None, .. } => Status::Fail,
    }
}

/// Sorts what a sandbox saw into what is red and what is only noted, as `deny` and `known` say.
fn sort_out(
    seen: &[Leak],
    traces: &Traces,
    deny: &[Denied],
    is_known: &dyn Fn(&Leak) -> bool,
) -> (Vec<Leak>, Vec<Note>) {
    let mut leaks = seen.to_vec();
    let mut notes = Vec::new();
    let left = [
        (&traces.leftovers, Denied::Process, LeakKind::Process, NoteKind::Process),
        (&traces.written, Denied::Write, LeakKind::Write, NoteKind::Write),
    ];
    for (targets, denied, leak, note) in left {
        match deny.contains(&denied) {
            true => leaks.extend(targets.iter().map(|target| Leak::new(leak, target))),
            false => notes.extend(
                targets
                    .iter()
                    .take(MOST_NOTES)
                    .map(|target| Note { kind: note, target: target.clone() }),
            ),
        }
    }
    let excused = leaks.extract_if(.., |leak| is_known(leak));
    notes.extend(excused.map(|leak| Note {
        kind: NoteKind::Known,
        target: format!("{}:{}", leak.kind, leak.target),
    }));
    (leaks, notes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_is_green_only_when_nothing_is_wrong() {
        let outcomes = [None, Some(Outcome::Pass), Some(Outcome::Fail), Some(Outcome::Skip)];
        let ends = [End::Code(0), End::Code(1), End::Signal(9), End::TimedOut, End::Flooded];
        for (outcome, end) in outcomes.into_iter().flat_map(|it| ends.map(|end| (it, end))) {
            for bits in 0..16 {
                let [neighbour_failed, leaked, broke_an_assertion, filled_its_disk] =
                    [1, 2, 4, 8].map(|bit| bits & bit != 0);
                let facts = Facts {
                    outcome,
                    end,
                    neighbour_failed,
                    leaked,
                    broke_an_assertion,
                    filled_its_disk,
                };
                let status = status(facts);
                let said_so = matches!(outcome, Some(Outcome::Pass | Outcome::Skip));
                let clean = !leaked
                    && !broke_an_assertion
                    && !filled_its_disk
                    && (end == End::Code(0) || neighbour_failed);
                assert_eq!(!status.is_red(), said_so && clean, "{facts:?}");
                assert!(!leaked || matches!(status, Status::Leak | Status::Timeout), "{facts:?}");
            }
        }
    }

    #[test]
    fn a_hang_is_a_timeout_unless_the_test_had_finished_beside_one_that_had_not() {
        let hung = Facts {
            outcome: None,
            end: End::TimedOut,
            neighbour_failed: true,
            leaked: false,
            broke_an_assertion: false,
            filled_its_disk: false,
        };
        assert_eq!(status(hung), Status::Timeout);
        assert_eq!(status(Facts { outcome: Some(Outcome::Pass), ..hung }), Status::Pass);
        assert_eq!(status(Facts { outcome: None, end: End::Code(1), ..hung }), Status::Fail);
        assert_eq!(
            status(Facts { outcome: Some(Outcome::Skip), end: End::Code(0), ..hung }),
            Status::Skip
        );
    }

    #[test]
    fn deny_makes_a_note_a_leak_and_known_makes_a_leak_a_note() {
        let traces = Traces {
            leftovers: vec!["sleep 9".into()],
            written: vec!["a".into()],
            ..Traces::default()
        };
        let seen = [Leak::new(LeakKind::Exec, "aws s3 ls"), Leak::new(LeakKind::Exec, "gh auth")];
        let (leaks, notes) =
            sort_out(&seen, &traces, &[Denied::Write], &|leak| leak.target == "gh auth");
        assert_eq!(leaks, [seen[0].clone(), Leak::new(LeakKind::Write, "a")]);
        let notes: Vec<_> = notes.iter().map(|note| (note.kind, note.target.as_str())).collect();
        assert_eq!(notes, [(NoteKind::Process, "sleep 9"), (NoteKind::Known, "exec:gh auth")]);
    }
}
