//! From a test's attempts to its entry, and from the stages' results to the run's verdicts. All of
//! it is pure.
//!
//! Attempts are only ever added. A test is red if any of them is, but for one that the sandbox
//! itself made fail and that was followed by a run without that cause. A leak counts in every one.

use std::collections::HashSet;
use std::sync::Arc;

use gate_report::{Note, NoteKind, Report, StageStatus, Status, TestResult, Triage, Verdict};
use gate_sandbox::Interference;

use crate::write_back::Changes;

/// The report keeps this many characters of the end of each further attempt's output.
const KEPT: usize = 4096;
/// Of each run's failed subtests, in the evidence.
const SUBTESTS_NAMED: usize = 3;
/// How often a test must pass with its paths redirected, and fail in between without, for the paths
/// to count as the cause. A flaky test does that in one run of 64 at worst.
const REDIRECTS: usize = 3;

/// One run of one test.
pub struct Attempt {
    pub reason: Reason,
    /// The test as this run alone would have it.
    pub result: TestResult,
    /// The error that its failure names, if that is one that a sandbox can cause. Alone, that is no
    /// evidence.
    pub named: Option<Interference>,
    /// The sandbox saw itself cause that error. Programs such as `mv` meet one and carry on, so it
    /// takes both. In a redirected attempt: a path was redirected.
    pub is_seen: bool,
    /// It failed, and broke no ban, which would be its own doing whatever else went wrong.
    pub is_excusable: bool,
    /// With `--write-back`, what its process did to the tree.
    pub changes: Option<Arc<Changes>>,
}

/// Why an attempt was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    First,
    /// To see whether the mounts cause the EXDEV that it names. Level `full` sees that only when it
    /// is asked to.
    Watch,
    /// To run it without what the sandbox did to an earlier one.
    Avoid(Interference),
    /// To run it at `confined` with the paths that `full` has, such as a `/tmp` of its own.
    Redirect,
    /// To see that it still fails in a run that differs from that one only in its paths.
    Control,
    /// To tell a flaky test from one that always fails.
    Triage,
}

impl Reason {
    /// Whether it is one of the runs under the tracer that look for a fixed path as the cause.
    pub fn is_traced(self) -> bool {
        matches!(self, Self::Redirect | Self::Control)
    }
}

impl Attempt {
    /// A first attempt in which the sandbox had no part.
    pub fn first(result: TestResult) -> Self {
        Self {
            reason: Reason::First,
            result,
            named: None,
            is_seen: false,
            is_excusable: false,
            changes: None,
        }
    }
}

/// What the sandbox did to make the first of these attempts fail, if it or a later watched one
/// shows that.
pub fn interference(attempts: &[Attempt]) -> Option<Interference> {
    let (own, later) = attempts.split_first()?;
    let shows_it = |other: &Attempt| {
        other.reason == Reason::Watch && other.is_seen && other.named == own.named
    };
    own.named.filter(|_| own.is_seen || later.iter().any(shows_it))
}

/// How many more redirected attempts would show that a test fails for the level's paths alone. None
/// if these attempts rule that out.
pub fn redirects_left(attempts: &[Attempt]) -> Option<usize> {
    let agrees = |attempt: &Attempt| match attempt.reason {
        Reason::Redirect => attempt.is_seen && !attempt.result.status.is_red(),
        _ => attempt.is_excusable && attempt.result.status == Status::Fail,
    };
    let made = attempts.iter().filter(|attempt| attempt.reason == Reason::Redirect).count();
    attempts.iter().all(agrees).then(|| REDIRECTS.saturating_sub(made))
}

/// The place of the attempt that the test's entry shows: the first red one that counts, or else the
/// first that counts.
pub fn deciding(attempts: &[Attempt]) -> usize {
    let is_the_paths = redirects_left(attempts) == Some(0);
    let counts = |index: &usize| {
        let avoids =
            |seen| attempts[*index + 1..].iter().any(|later| later.reason == Reason::Avoid(seen));
        let reason = attempts[*index].reason;
        (if is_the_paths { reason == Reason::Redirect } else { !reason.is_traced() })
            && !interference(&attempts[*index..]).is_some_and(avoids)
    };
    let counted = || (0..attempts.len()).filter(counts);
    counted()
        .find(|index| attempts[*index].result.status.is_red())
        .or_else(|| counted().next())
        .unwrap_or(0)
}

/// A test's entry in the report. `attempts` holds at least one, and `level` is the sandbox's.
pub fn of_test(mut attempts: Vec<Attempt>, level: &str) -> TestResult {
    // Those that showed nothing are no runs of the test as this level has it, but their leaks count.
    let is_the_paths = redirects_left(&attempts) == Some(0);
    let is_idle = |attempt: &mut Attempt| attempt.reason.is_traced() && !is_the_paths;
    let idle: Vec<_> = attempts.extract_if(.., is_idle).collect();
    let summaries = |is_triage: bool| -> Vec<_> {
        let picked =
            attempts.iter().filter(|attempt| (attempt.reason == Reason::Triage) == is_triage);
        picked.map(|attempt| summary(&attempt.result)).collect()
    };
    let avoided = attempts.iter().filter_map(|attempt| note(attempt.reason, level));
    let mut notes: Vec<_> = avoided.collect();
    notes.dedup();
    let runs = Some(summaries(false)).filter(|runs| runs.len() > 1).unwrap_or_default();
    let retries = summaries(true);
    let ever_green = attempts.iter().any(|attempt| !attempt.result.status.is_red());
    let shown = deciding(&attempts);
    let wandering = wandering_subtests(&attempts[shown..]);

    let mut entry = attempts.remove(shown).result;
    entry.attempts = runs;
    entry.retries = retries;
    entry.notes.extend(notes);
    for other in attempts.into_iter().chain(idle) {
        keep_findings(&mut entry, other.result);
    }
    if entry.status.is_red() {
        (entry.triage, entry.evidence) = triage(&entry, ever_green, wandering).unzip();
    }
    entry
}

/// Names the subtests that failed in each of these runs, if none failed in all of them and one that
/// failed in one passed in another.
fn wandering_subtests(attempts: &[Attempt]) -> Option<String> {
    if attempts.len() < 2 {
        return None;
    }
    let results = || attempts.iter().map(|attempt| &attempt.result);
    let mut failed: Vec<Vec<_>> = results()
        .map(|result| result.red_subtests().iter().map(|it| it.name.as_str()).collect())
        .collect();
    failed.iter_mut().for_each(|names| names.sort_unstable());
    let passed = results().flat_map(|it| &it.subtests).filter(|it| it.status == Status::Pass);
    let passed: HashSet<_> = passed.map(|subtest| subtest.name.as_str()).collect();
    let always_fails = |name: &&str| failed.iter().all(|run| run.binary_search(name).is_ok());
    let ever_passes = |name: &&str| passed.contains(name);
    if failed[0].iter().any(always_fails) || !failed.iter().flatten().any(ever_passes) {
        return None;
    }
    let runs = (1..).zip(&failed).map(|(number, names)| {
        let named = match names.len() {
            0 => "none".into(),
            1..=SUBTESTS_NAMED => names.join(", "),
            all => {
                format!("{} and {} more", names[..SUBTESTS_NAMED].join(", "), all - SUBTESTS_NAMED)
            }
        };
        format!("{named} in run {number}")
    });
    Some(format!("different subtests failed: {}", runs.collect::<Vec<_>>().join("; ")))
}

/// Adds what another attempt leaked or left behind.
pub fn keep_findings(entry: &mut TestResult, other: TestResult) {
    for leak in other.leaks {
        if entry.leaks.iter().all(|known| (known.kind, &known.target) != (leak.kind, &leak.target))
        {
            entry.leaks.push(leak);
        }
    }
    for note in other.notes {
        if !entry.notes.contains(&note) {
            entry.notes.push(note);
        }
    }
    entry.more_leaks = entry.more_leaks.max(other.more_leaks);
    let leaked = !entry.leaks.is_empty() || entry.more_leaks > 0;
    if leaked && !matches!(entry.status, Status::Leak | Status::Timeout) {
        entry.status = Status::Leak;
        entry.reason = entry
            .leaks
            .first()
            .map(|leak| format!("{}: {}", leak.kind, leak.target))
            .or(other.reason);
    }
}

fn note(reason: Reason, level: &str) -> Option<Note> {
    let target = match reason {
        Reason::First | Reason::Watch | Reason::Control | Reason::Triage => return None,
        Reason::Redirect => {
            format!(
                "run again with /tmp, /etc and the like redirected, which is slow at level {level}"
            )
        }
        Reason::Avoid(Interference::CrossMount) => {
            "run again on a real copy of the tree, after EXDEV".into()
        }
        Reason::Avoid(Interference::Tracing) => {
            "run again without tracing its reads, which had got in its way".into()
        }
        Reason::Avoid(Interference::PortTaken) => {
            format!("run again alone, as at level {level} tests share their ports")
        }
    };
    Some(Note { kind: NoteKind::Sandbox, target })
}

fn summary(result: &TestResult) -> gate_report::Attempt {
    let start = result.output.char_indices().rev().nth(KEPT).map_or(0, |(at, _)| at);
    gate_report::Attempt {
        status: result.status,
        seconds: result.seconds,
        output: result.output[start..].into(),
    }
}

/// What a red test's attempts show, and the evidence.
fn triage(
    entry: &TestResult,
    ever_green: bool,
    wandering: Option<String>,
) -> Option<(Triage, String)> {
    let count = entry.retries.len();
    if let Some(leak) = entry.leaks.first() {
        Some((
            Triage::Environment,
            format!("it tried to leave its sandbox ({}: {})", leak.kind, leak.target),
        ))
    } else if let Some((number, green)) =
        (1..).zip(&entry.retries).find(|(_, retry)| !retry.status.is_red())
    {
        Some((Triage::Flaky, format!("re-run {number}, alone, gave {}", green.status)))
    } else if ever_green {
        Some((Triage::Flaky, "another attempt was not red".into()))
    } else if let Some(subtests) = wandering {
        Some((Triage::Flaky, subtests))
    } else if let Some(hint) = entry.hints.first() {
        Some((Triage::Environment, hint.clone()))
    } else {
        (count > 0).then(|| {
            (
                Triage::Consistent,
                format!("red in {0} of {0} runs, {count} of them alone", count + 1),
            )
        })
    }
}

/// The verdict of the live stages, or of the others. `has_tests` says whether a stage ran any.
fn of_stages(report: &Report, live: bool, has_tests: &dyn Fn(&str) -> bool) -> Verdict {
    let stages = || report.stages.iter().filter(|stage| stage.live == live);
    let any = |status| stages().any(|stage| stage.status == status);
    if any(StageStatus::Red) {
        Verdict::Fail
    } else if any(StageStatus::Unmet) {
        Verdict::Unavailable
    } else if stages().any(|stage| stage.status == StageStatus::Green && has_tests(&stage.name)) {
        Verdict::Pass
    } else {
        Verdict::Empty
    }
}

/// The hermetic verdict, and the live one if a live stage was reached.
pub fn of_run(
    report: &Report,
    interrupted: bool,
    has_tests: &dyn Fn(&str) -> bool,
) -> (Verdict, Option<Verdict>) {
    let verdict =
        |live| if interrupted { Verdict::Interrupted } else { of_stages(report, live, has_tests) };
    let any_live =
        report.stages.iter().any(|stage| stage.live && stage.status != StageStatus::Skipped);
    (verdict(false), any_live.then(|| verdict(true)))
}

#[cfg(test)]
pub mod tests {
    use gate_report::{Leak, LeakKind, StageResult, Subtest};

    use super::*;

    /// Each word is an attempt: its reason (`1` first, `w` watched, `x` or `p` to avoid EXDEV or a
    /// taken port, `r` redirected, `c` control, `t` triage), its status, and the error that it names: after `/` if the sandbox
    /// saw it, and after `?` if not.
    pub fn attempts(words: &str) -> Vec<Attempt> {
        let interference =
            |letter| if letter == "x" { Interference::CrossMount } else { Interference::PortTaken };
        let attempt = |(index, word): (usize, &str)| {
            let reason = match &word[..1] {
                "1" => Reason::First,
                "t" => Reason::Triage,
                "w" => Reason::Watch,
                "r" => Reason::Redirect,
                "c" => Reason::Control,
                letter => Reason::Avoid(interference(letter.to_owned())),
            };
            let status = match &word[2..6] {
                "pass" => Status::Pass,
                "fail" => Status::Fail,
                "leak" => Status::Leak,
                _ => Status::Timeout,
            };
            let mut result = TestResult::new("m::T", "T", "go", "unit", status);
            result.output = index.to_string();
            result.leaks.extend((status == Status::Leak).then(|| Leak::new(LeakKind::Exec, "aws")));
            result.notes.push(Note { kind: NoteKind::Write, target: (index / 2).to_string() });
            let named = word.get(7..).map(|letter| interference(letter.to_owned()));
            let is_seen = word.contains('/');
            Attempt { reason, named, is_seen, is_excusable: true, ..Attempt::first(result) }
        };
        words.split(' ').enumerate().map(attempt).collect()
    }

    #[test]
    fn only_a_failure_that_the_sandbox_caused_gives_way_and_a_leak_never_does() {
        let table = [
            ("1:pass", Status::Pass, "0", None),
            ("1:fail", Status::Fail, "0", None),
            ("1:fail t:fail", Status::Fail, "0", Some(Triage::Consistent)),
            ("1:fail t:pass", Status::Fail, "0", Some(Triage::Flaky)),
            ("1:fail t:leak", Status::Leak, "0", Some(Triage::Environment)),
            ("1:hang t:leak", Status::Timeout, "0", Some(Triage::Environment)),
            ("1:fail/x", Status::Fail, "0", None),
            ("1:fail/x t:pass", Status::Fail, "0", Some(Triage::Flaky)),
            ("1:fail/x x:pass", Status::Pass, "1", None),
            ("1:fail/x p:pass", Status::Fail, "0", Some(Triage::Flaky)),
            ("1:fail/x x:fail/x", Status::Fail, "1", None),
            ("1:fail/x x:fail/p p:pass", Status::Pass, "2", None),
            ("1:leak/p p:pass", Status::Leak, "1", Some(Triage::Environment)),
            ("1:fail?x x:pass", Status::Fail, "0", Some(Triage::Flaky)),
            ("1:fail?x w:pass", Status::Fail, "0", Some(Triage::Flaky)),
            ("1:fail?x w:fail?x x:pass", Status::Fail, "0", Some(Triage::Flaky)),
            ("1:fail?x t:fail/x x:pass", Status::Fail, "0", Some(Triage::Flaky)),
            ("1:fail w:fail/x x:pass", Status::Fail, "0", Some(Triage::Flaky)),
            ("1:fail?p w:fail/x p:pass", Status::Fail, "0", Some(Triage::Flaky)),
            ("1:fail?x w:fail/x x:pass", Status::Pass, "2", None),
            ("1:fail r:pass/ c:fail r:pass/ c:fail r:pass/", Status::Pass, "1", None),
            ("1:fail r:pass/ c:fail r:pass/ c:fail", Status::Fail, "0", None),
            ("1:fail r:pass/ c:fail r:pass c:fail r:pass/", Status::Fail, "0", None),
            ("1:fail r:pass/ c:pass", Status::Fail, "0", None),
            ("1:fail r:pass t:fail", Status::Fail, "0", Some(Triage::Consistent)),
            ("1:fail r:leak/", Status::Leak, "0", Some(Triage::Environment)),
            // Neighbours of a test that was run again.
            ("1:pass r:fail/", Status::Pass, "0", None),
            ("1:fail x:pass", Status::Fail, "0", Some(Triage::Flaky)),
            ("1:pass x:fail", Status::Fail, "1", Some(Triage::Flaky)),
            ("1:pass x:pass", Status::Pass, "0", None),
        ];
        for (words, status, shown, triage) in table {
            let entry = of_test(attempts(words), "full");
            assert_eq!(
                (entry.status, entry.output.as_str(), entry.triage),
                (status, shown, triage),
                "{words}"
            );
        }
    }

    #[test]
    fn the_entry_keeps_every_attempt_and_each_finding_once() {
        let entry = of_test(attempts("1:leak/x x:leak t:fail"), "full");
        let outputs = |runs: &[gate_report::Attempt]| {
            Vec::from_iter(runs.iter().map(|run| run.output.clone()))
        };
        assert_eq!(
            [outputs(&entry.attempts), outputs(&entry.retries)],
            [vec!["0", "1"], vec!["2"]]
        );
        let notes: Vec<_> = entry.notes.iter().map(|note| note.target.as_str()).collect();
        assert_eq!(notes, ["0", "run again on a real copy of the tree, after EXDEV", "1"]);
        assert_eq!(entry.leaks.len(), 1);
        let entry = of_test(attempts("1:fail t:fail t:fail"), "full");
        assert_eq!(
            (entry.attempts.len(), entry.evidence.unwrap().as_str()),
            (0, "red in 3 of 3 runs, 2 of them alone")
        );
    }

    #[test]
    fn a_test_is_flaky_if_the_subtests_that_fail_also_pass() {
        let table = [
            (["-a +b", "+a -b"], Some("a in run 1; b in run 2")),
            (["-g/a +g/b -g", "+g/a -g/b -g"], Some("g/a in run 1; g/b in run 2")),
            (["-a -b -c -d", "+a +b +c +d"], Some("a, b, c and 1 more in run 1; none in run 2")),
            (["-a +b", "-a +b"], None),
            (["-a -b", "-a +b"], None),
            // Each run stopped at its first failure, or names its subtests at random.
            (["-a", "-b"], None),
        ];
        for (runs, evidence) in table {
            let mut attempts = attempts("1:fail t:fail");
            for (Attempt { result, .. }, words) in attempts.iter_mut().zip(runs) {
                result.subtests.extend(words.split(' ').map(|word| {
                    let status = if word.starts_with('+') { Status::Pass } else { Status::Fail };
                    Subtest { name: word[1..].into(), status, seconds: 0.0 }
                }));
            }
            let entry = of_test(attempts, "full");
            let expected = if evidence.is_some() { Triage::Flaky } else { Triage::Consistent };
            assert_eq!(entry.triage, Some(expected), "{runs:?}");
            assert!(entry.evidence.unwrap().ends_with(evidence.unwrap_or("alone")), "{runs:?}");
        }
    }

    #[test]
    fn leaks_too_many_to_store_stay_too() {
        let mut attempts = attempts("1:fail/x x:pass");
        attempts[0].result.more_leaks = 1;
        assert_eq!(of_test(attempts, "full").status, Status::Leak);
    }

    #[test]
    fn a_run_passes_only_if_a_stage_with_tests_is_green_and_none_is_worse() {
        use StageStatus::{Green, Red, Skipped, Unmet};
        let table: [(&[(StageStatus, bool)], _); 7] = [
            (&[(Green, false)], (Verdict::Pass, None)),
            (&[(Skipped, false), (Skipped, true)], (Verdict::Empty, None)),
            (&[(Green, false), (Unmet, false)], (Verdict::Unavailable, None)),
            (&[(Unmet, false), (Red, false)], (Verdict::Fail, None)),
            (&[(Green, false), (Red, true)], (Verdict::Pass, Some(Verdict::Fail))),
            (&[(Skipped, false), (Green, true)], (Verdict::Empty, Some(Verdict::Pass))),
            (&[], (Verdict::Empty, None)),
        ];
        for (stages, verdicts) in table {
            let stage =
                |&(status, live)| StageResult { name: String::new(), status, live, reason: None };
            let report =
                Report { stages: stages.iter().map(stage).collect(), ..Report::new("full") };
            assert_eq!(of_run(&report, false, &|_| true), verdicts, "{stages:?}");
            assert_ne!(of_run(&report, false, &|_| false).0, Verdict::Pass, "{stages:?}");
            assert_eq!(of_run(&report, true, &|_| true).0, Verdict::Interrupted);
        }
    }
}
