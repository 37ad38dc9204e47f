//! Says in plain words why a test or a run is not green, so that the formats all say the same.
//! The words still hold raw names: each format escapes them in its own way.

use gate_report::{Counts, Leak, Report, Status, TestResult, Verdict};
use gate_text::one_line;

const MOST_CALLS: usize = 50;
const MOST_SUBTESTS: usize = 100;
const SUBTESTS_IN_A_HEADLINE: usize = 3;

/// A verdict as a heading.
pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "Passed",
        Verdict::Fail => "Failed",
        Verdict::Unavailable => "No verdict on this machine",
        Verdict::Empty => "No test matched",
        Verdict::Interrupted => "Interrupted",
    }
}

/// Whether a test is in a live stage, which does not count toward the verdict.
pub fn is_live(report: &Report, test: &TestResult) -> bool {
    report.stages.iter().any(|stage| stage.live && stage.name == test.stage)
}

/// What follows the name of a live stage, or of a test in one.
pub fn live_mark(live: bool) -> &'static str {
    if live { " (live)" } else { "" }
}

/// Those that decide the verdict come first, for formats that have room for only a few.
pub fn red_tests(report: &Report) -> Vec<&TestResult> {
    let mut red: Vec<_> = report.tests.iter().filter(|test| test.status.is_red()).collect();
    red.sort_by_key(|test| is_live(report, test));
    red
}

/// What is wrong with the run that no red test shows. A format that lists only tests would read as
/// green without it.
pub fn trouble(report: &Report) -> Option<String> {
    let has_red = |live: bool| {
        report.tests.iter().any(|test| test.status.is_red() && is_live(report, test) == live)
    };
    // There can be more shards than tests, and a run can ask for live stages alone.
    let rightly_empty = report.verdict == Verdict::Empty
        && (report.shard.is_some() || report.live_verdict.is_some());
    if let Some(error) = &report.error {
        return Some(format!("{}: {error}", verdict(report.verdict)));
    }
    let tests_show_it = match report.verdict {
        Verdict::Pass => true,
        Verdict::Fail => has_red(false),
        Verdict::Empty => rightly_empty,
        Verdict::Unavailable | Verdict::Interrupted => false,
    };
    let heading = match report.live_verdict {
        _ if !tests_show_it => {
            format!("{} ({})", verdict(report.verdict), Counts::of(&report.tests))
        }
        None | Some(Verdict::Pass | Verdict::Empty) => return None,
        Some(Verdict::Fail) if has_red(true) => return None,
        Some(live) => format!("Live stages: {}", verdict(live)),
    };
    let mut lines = vec![heading];
    for stage in &report.stages {
        lines.extend(
            stage
                .reason
                .iter()
                .map(|reason| format!("stage {}, {}: {reason}", stage.name, stage.status)),
        );
    }
    Some(lines.join("\n"))
}

/// The one thing to know about a test that did not pass.
pub fn headline(test: &TestResult) -> String {
    let found = test
        .reason
        .clone()
        .or_else(|| test.leaks.first().map(leak))
        .or_else(|| test.broken.first().cloned());
    let found = found.unwrap_or_else(|| status(test.status).into());
    let red = test.red_subtests();
    let names: Vec<_> =
        red.iter().take(SUBTESTS_IN_A_HEADLINE).map(|it| it.name.as_str()).collect();
    match red.len() - names.len() {
        _ if red.is_empty() => found,
        0 => format!("{}: {found}", names.join(", ")),
        more => format!("{} and {more} more: {found}", names.join(", ")),
    }
}

/// How the command line narrowed or changed the run, each with a label.
pub fn asked(report: &Report) -> Vec<(&'static str, String)> {
    let lists = [("filters", &report.filters), ("skips", &report.skips), ("args", &report.args)];
    let given = lists.into_iter().filter(|(_, words)| !words.is_empty());
    given.map(|(label, words)| (label, words.join(" "))).collect()
}

fn status(status: Status) -> &'static str {
    match status {
        Status::Pass => "passed",
        Status::Fail => "failed",
        Status::Leak => "leaked",
        Status::Timeout => "timed out",
        Status::Skip => "skipped",
        Status::Error => "did not build or list",
        Status::NotRun => "not run",
    }
}

fn leak(leak: &Leak) -> String {
    let times = if leak.count > 1 { format!(" ({} times)", leak.count) } else { String::new() };
    format!("leak: {} {}{times}", leak.kind, leak.target)
}

/// What the gate found out about a test, then what the test printed.
pub fn details(test: &TestResult) -> String {
    let mut lines: Vec<String> = test.reason.iter().cloned().collect();
    lines.extend(test.part.iter().map(|part| format!("it ran in part: {part}")));
    lines.extend(test.repeats.iter().map(ToString::to_string));
    let red = test.red_subtests();
    let named = red.iter().take(MOST_SUBTESTS);
    lines.extend(
        named.map(|subtest| format!("subtest {}: {}", status(subtest.status), subtest.name)),
    );
    if red.len() > MOST_SUBTESTS {
        lines.push(format!("and {} more red subtests", red.len() - MOST_SUBTESTS));
    }
    for found in &test.leaks {
        lines.push(leak(found));
        lines.extend(found.nearest.iter().map(|nearest| format!("  nearest rule: {nearest}")));
        if let Some(rule) = &found.rule {
            lines.push("  a rule that would answer it:".into());
            lines.extend(rule.lines().map(|line| format!("    {line}")));
        }
    }
    if test.more_leaks > 0 {
        lines.push(format!("and {} more leaks", test.more_leaks));
    }
    lines.extend(test.broken.iter().map(|broken| format!("broken assertion: {broken}")));
    lines.extend(test.triage.map(|triage| match &test.evidence {
        Some(evidence) => format!("triage: {triage} ({evidence})"),
        None => format!("triage: {triage}"),
    }));
    for (number, attempt) in (1..).zip(&test.attempts) {
        lines.push(format!("attempt {number}: {}", status(attempt.status)));
    }
    for (number, retry) in (1..).zip(&test.retries) {
        lines.push(format!("re-run {number}: {}", status(retry.status)));
    }
    lines.extend(test.hints.iter().map(|hint| format!("hint: {hint}")));
    lines.extend(test.notes.iter().map(|note| format!("note: {} {}", note.kind, note.target)));
    if test.status.is_red() {
        for call in test.calls.iter().take(MOST_CALLS) {
            let rule = call.rule.as_deref().unwrap_or("no rule");
            lines.push(format!("call: {} ({rule})", one_line(&call.to_string(), 300)));
        }
        if test.calls.len() > MOST_CALLS {
            lines.push(format!("and {} more calls", test.calls.len() - MOST_CALLS));
        }
        lines.extend(test.rerun.iter().map(|command| format!("run it alone: {command}")));
    }
    let gap = if lines.is_empty() || test.output.is_empty() { "" } else { "\n\n" };
    format!("{}{gap}{}", lines.join("\n"), test.output)
}
