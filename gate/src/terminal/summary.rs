//! The close of a run: what was left out or let in, a table of red tests for each stage, and the
//! verdict.

use std::collections::BTreeMap;

use gate_formats::one_line;
use gate_report::{
    Counts, Note, NoteKind, Repeats, Report, StageResult, StageStatus, Status, TestResult, Verdict,
    WrittenBack,
};
use gate_text::count;

use super::failure;
use super::style::Style;

/// Of notes, of skips and of files left out, unless `--verbose`.
const LINES_SHOWN: usize = 20;
/// Of a test's red subtests, unless `--verbose`.
const SUBTESTS_SHOWN: usize = 10;
const WIDEST: usize = 300;
const WIDEST_CAVEAT: usize = 2000;

/// The text that follows the failures.
pub fn of_run(style: Style, report: &Report, verbose: bool) -> String {
    let mut lines = vec![String::new()];
    lines.extend(some_of(notes_of_green_tests(style, report), verbose));
    lines.extend(skips(style, report, verbose));
    lines.extend(asked(style, report, verbose));
    lines.extend(caveats(style, report, verbose));
    lines.extend(report.write_back.iter().map(|file| written_back(style, file)));
    for stage in &report.stages {
        let tests = || report.tests.iter().filter(|test| test.stage == stage.name);
        if report.stages.len() > 1 || stage.status != StageStatus::Green || stage.live {
            lines.push(stage_line(style, stage, &Counts::of(tests())));
        }
        let red = tests().filter(|test| test.status.is_red());
        lines.extend(red.map(|test| row(style, test, verbose)));
    }
    lines.push(verdict_line(style, report));
    lines.join("\n")
}

/// Everything that makes this run less than the whole promise.
pub fn caveats(style: Style, report: &Report, verbose: bool) -> Vec<String> {
    let mut lines: Vec<_> = report.warnings.iter().map(|warning| style.warning(warning)).collect();
    let left_out: usize = report.left_out.iter().map(|left| left.tests.len()).sum();
    if left_out > 0 {
        lines.push(style.labelled("left out:", &count(left_out, "test")));
    }
    let width = match report.args.is_empty() {
        _ if verbose => usize::MAX,
        true => WIDEST_CAVEAT,
        // `-k` leaves out most of a suite on purpose.
        false => WIDEST,
    };
    let files = report
        .left_out
        .iter()
        .map(|left| format!("{} {}: {}", left.file, left.reason, left.tests.join(", ")));
    lines.extend(some_of(
        files.map(|file| format!("  {}", one_line(&file, width))).collect(),
        verbose,
    ));
    if !report.holes.is_empty() {
        lines.push(style.labelled("holes:", &one_line(&report.holes.join(", "), WIDEST_CAVEAT)));
    }
    if let Some(lacks) = &report.lacks {
        let label = style.caution(&format!("level {}:", report.level));
        lines.push(format!("{label} {}", one_line(lacks, WIDEST_CAVEAT)));
    }
    lines
}

/// How the command line changed what the verdict says.
fn asked(style: Style, report: &Report, verbose: bool) -> Vec<String> {
    let line = |label, text: String| style.labelled(label, &one_line(&text, WIDEST_CAVEAT));
    let parts =
        report.tests.iter().filter(|test| test.status != Status::NotRun).filter_map(|test| {
            Some(line("in part:", format!("{}: {}", test.id, test.part.as_ref()?)))
        });
    let mut lines = some_of(parts.collect(), verbose);
    for (label, words) in [("--skip:", &report.skips), ("arguments:", &report.args)] {
        lines.extend((!words.is_empty()).then(|| line(label, words.join(" "))));
    }
    let repeats = report.tests.iter().filter_map(|test| test.repeats).reduce(|a, b| Repeats {
        runs: a.runs.saturating_add(b.runs),
        failures: a.failures.saturating_add(b.failures),
    });
    lines.extend(repeats.map(|all| line("repeated:", all.to_string())));
    lines
}

fn written_back(style: Style, file: &WrittenBack) -> String {
    let path = one_line(&file.path, WIDEST);
    match &file.reason {
        Some(why) => format!("{} {path}: {}", style.caution("left"), one_line(why, WIDEST_CAVEAT)),
        None => format!("{} {path}", file.action),
    }
}

fn notes_of_green_tests(style: Style, report: &Report) -> Vec<String> {
    // What was written back has lines of its own.
    let is_said = |note: &&Note| note.kind == NoteKind::Write && !report.write_back.is_empty();
    let label = style.caution("note:");
    let mut lines = Vec::new();
    for test in report.tests.iter().filter(|test| !test.status.is_red()) {
        for note in test.notes.iter().filter(|note| !is_said(note)) {
            lines.push(format!("{label} {} {}", one_line(&test.id, WIDEST), failure::note(note)));
        }
    }
    lines
}

/// A line for each reason to skip, since the sandbox may be behind any. Those that it is known to
/// be behind come with their fix, and are never left out.
fn skips(style: Style, report: &Report, verbose: bool) -> Vec<String> {
    let mut by_cause = BTreeMap::<_, Vec<&str>>::new();
    for test in report.tests.iter().filter(|test| test.status == Status::Skip) {
        by_cause
            .entry((&test.hints, test.reason.as_deref().unwrap_or_default()))
            .or_default()
            .push(&test.id);
    }
    let mut explained = Vec::new();
    let mut others = Vec::new();
    for ((hints, reason), ids) in by_cause {
        let more =
            if ids.len() > 1 { format!(" and {} more", ids.len() - 1) } else { String::new() };
        let reason =
            if reason.is_empty() { "no reason was given".into() } else { one_line(reason, WIDEST) };
        let lines = if hints.is_empty() { &mut others } else { &mut explained };
        lines.push(format!(
            "{} {}{more}: {reason}",
            style.caution("skipped:"),
            one_line(ids[0], WIDEST)
        ));
        lines.extend(
            hints.iter().map(|hint| {
                format!("  {} {}", style.caution("hint:"), one_line(hint, WIDEST_CAVEAT))
            }),
        );
    }
    [some_of(others, verbose), explained].concat()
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
    format!(
        "stage {}{} {status}{why}",
        one_line(&stage.name, WIDEST),
        if stage.live { " (live)" } else { "" }
    )
}

fn row(style: Style, test: &TestResult, verbose: bool) -> String {
    let triage = test.triage.map(|triage| format!("  [{triage}]")).unwrap_or_default();
    let repeats = test.repeats.map(|repeats| format!("  {repeats}")).unwrap_or_default();
    let id = one_line(&test.id, WIDEST);
    let mut lines = vec![format!("  {} {id}{triage}{repeats}", style.status(test.status))];
    let red = test.red_subtests();
    let shown = if verbose { red.len() } else { red.len().min(SUBTESTS_SHOWN) };
    for subtest in &red[..shown] {
        lines.push(format!("{} {}", style.status(subtest.status), one_line(&subtest.name, WIDEST)));
    }
    if shown < red.len() {
        lines.push(format!("and {} more; --verbose shows them", red.len() - shown));
    }
    lines.push(one_line(&failure::cause(test), WIDEST));
    if let Some(command) = &test.rerun {
        lines.push(style.faint(&one_line(command, usize::MAX)));
    }
    lines.join("\n          ")
}

fn verdict_line(style: Style, report: &Report) -> String {
    let live = report
        .live_verdict
        .map(|verdict| format!("; live stages {}", word(style, verdict)))
        .unwrap_or_default();
    let counts = Counts::of(&report.tests);
    let setting = style.faint(&format!("({})", setting(report)));
    format!("{}{live}: {counts} in {:.2}s {setting}", word(style, report.verdict), report.seconds)
}

/// The level, each language's version, and the shard.
fn setting(report: &Report) -> String {
    let mut parts = vec![format!("level {}", one_line(&report.level, 20))];
    for language in ["go", "rust", "python"] {
        if let Some(version) =
            report.toolchains.get(language).and_then(|version| version.split(" (").next())
        {
            parts.push(format!("{language} {}", one_line(&version.replace(language, ""), 60)));
        }
    }
    let image = report.toolchains.get("image").and_then(|image| image.split_once("@sha256:"));
    parts.extend(
        image.map(|(name, hex)| format!("image {}@{:.12}", one_line(name, 60), one_line(hex, 99))),
    );
    if let Some(shard) = &report.shard {
        parts.push(format!("shard {}/{}", shard.index, shard.of));
    }
    parts.join(", ")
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
