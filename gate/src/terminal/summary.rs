//! The close of a run: what was left out or let in, a table of red tests for each stage, and the verdict.

use gate_formats::one_line;
use gate_report::{Counts, Report, StageResult, StageStatus, TestResult, Verdict};

use super::{Style, failure};

/// Of notes and of files left out, unless `--verbose`.
const LINES_SHOWN: usize = 20;
const WIDEST: usize = 300;

pub fn of_run(style: Style, report: &Report, verbose: bool) -> String {
    let mut lines = vec![String::new()];
    let green = report.tests.iter().filter(|test| !test.status.is_red());
    let notes = green.flat_map(|test| test.notes.iter().map(move |note| (test, note)));
    let notes = notes.map(|(test, note)| {
        format!("{} {} {}", style.caution("note:"), one_line(&test.id, WIDEST), failure::note(note))
    });
    lines.extend(some_of(notes.collect(), verbose));
    lines.extend(caveats(style, report, verbose));
    for stage in &report.stages {
        let tests = || report.tests.iter().filter(|test| test.stage == stage.name);
        if report.stages.len() > 1 || stage.status != StageStatus::Green || stage.live {
            lines.push(stage_line(style, stage, &Counts::of(tests())));
        }
        lines.extend(tests().filter(|test| test.status.is_red()).map(|test| row(style, test)));
    }
    let live = report.live_verdict.map(|verdict| format!("; live stages {}", word(style, verdict))).unwrap_or_default();
    let shard = report.shard.as_ref().map(|shard| format!(", shard {}/{}", shard.index, shard.of)).unwrap_or_default();
    let languages = ["go", "rust", "python"].into_iter().filter_map(|name| {
        let version = report.toolchains.get(name)?.split(" (").next()?;
        Some(format!(", {name} {}", one_line(&version.replace(name, ""), 60)))
    });
    let setting = format!("(level {}{}{shard})", one_line(&report.level, 20), languages.collect::<String>());
    let counts = Counts::of(&report.tests);
    lines.push(format!(
        "{}{live}: {counts} in {:.2}s {}",
        word(style, report.verdict),
        report.seconds,
        style.faint(&setting)
    ));
    lines.join("\n")
}

/// Everything that makes this run less than the whole promise.
pub fn caveats(style: Style, report: &Report, verbose: bool) -> Vec<String> {
    let mut lines: Vec<_> = report.warnings.iter().map(|warning| style.warning(warning)).collect();
    let left_out: usize = report.left_out.iter().map(|left| left.tests.len()).sum();
    lines.extend((left_out > 0).then(|| format!("{} {}", style.caution("left out:"), count(left_out, "test"))));
    let files = report.left_out.iter().map(|left| {
        let width = if verbose { usize::MAX } else { 2000 };
        format!("  {}", one_line(&format!("{} {}: {}", left.file, left.reason, left.tests.join(", ")), width))
    });
    lines.extend(some_of(files.collect(), verbose));
    lines.extend(
        (!report.holes.is_empty())
            .then(|| format!("{} {}", style.caution("holes:"), one_line(&report.holes.join(", "), 2000))),
    );
    lines.extend(
        report
            .lacks
            .iter()
            .map(|lacks| format!("{} {}", style.caution(&format!("level {}:", report.level)), one_line(lacks, 2000))),
    );
    lines
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn some_of(mut lines: Vec<String>, verbose: bool) -> Vec<String> {
    if !verbose && lines.len() > LINES_SHOWN {
        let more = lines.drain(LINES_SHOWN..).count();
        lines.push(format!("  and {more} more; --verbose shows them"));
    }
    lines
}

fn stage_line(style: Style, stage: &StageResult, counts: &Counts) -> String {
    let status = match stage.status {
        StageStatus::Green => style.good("green"),
        StageStatus::Red => style.alarm("red"),
        StageStatus::Skipped => style.caution("skipped"),
        StageStatus::Unmet => style.caution("could not run"),
    };
    // What an unmet stage needs is the run's error, which has a line of its own.
    let why = match (&stage.reason, stage.status) {
        (_, StageStatus::Unmet) => String::new(),
        (Some(reason), _) => format!(": {}", one_line(reason, WIDEST)),
        (None, _) => format!(": {counts}"),
    };
    format!("stage {}{} {status}{why}", one_line(&stage.name, WIDEST), if stage.live { " (live)" } else { "" })
}

fn row(style: Style, test: &TestResult) -> String {
    let triage = test.triage.map(|triage| format!("  [{triage}]")).unwrap_or_default();
    let place = test.location.as_ref().map(|location| format!("{location}: ")).unwrap_or_default();
    let reason = one_line(&(place + test.reason.as_deref().unwrap_or_default()), WIDEST);
    let rerun = test
        .rerun
        .as_ref()
        .map(|command| format!("\n          {}", style.faint(&one_line(command, usize::MAX))))
        .unwrap_or_default();
    format!("  {} {}{triage}\n          {reason}{rerun}", style.status(test.status), one_line(&test.id, WIDEST))
}

fn word(style: Style, verdict: Verdict) -> String {
    match verdict {
        Verdict::Pass => style.good("GREEN"),
        Verdict::Fail => style.alarm("RED"),
        Verdict::Unavailable => style.caution("NO VERDICT"),
        Verdict::Empty => style.caution("NO TESTS"),
        Verdict::Interrupted => style.caution("INTERRUPTED"),
    }
}
