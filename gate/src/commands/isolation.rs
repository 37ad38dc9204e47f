//! `gate isolation`, and its table of findings.

use std::time::Instant;

use anyhow::Result;
use gate_config::Level;
use gate_core::tree::Version;
use gate_core::world::{Context, Workspace};
use gate_core::{Event, usage};
use gate_formats::{one_line, write_isolation_html, write_isolation_junit, write_json};
use gate_poison::Asked;
use gate_report::{Finding, IsolationReport, Mode, PoisonResult, Verdict};

use super::{Invocation, red_first};
use crate::cli::Isolation;
use crate::exit;
use crate::terminal::{self, Style};

const WIDEST_CELL: usize = 200;

pub fn run(invocation: &Invocation, asked: Isolation) -> Result<u8> {
    let (flags, started) = (invocation.flags, Instant::now());
    let refused = [
        ("--live", flags.live),
        ("--shard", flags.shard.is_some()),
        ("--base", flags.base.is_some()),
        ("--cover", flags.cover.is_some()),
    ];
    if let Some((flag, _)) = refused.iter().find(|(_, given)| *given) {
        return Err(usage(format!("`gate isolation` does not take {flag}; leave it out")));
    }
    let (mut report, trouble) = match prove(invocation, asked) {
        Ok(report) => (report, None),
        Err(error) if exit::of_error(&error) == exit::USAGE => return Err(error),
        // An old report must not be left to read as a pass.
        Err(error) => {
            let verdict = if invocation.context.cancel.is_set() { Verdict::Interrupted } else { Verdict::Unavailable };
            let blank = gate_poison::blank(flags.level.unwrap_or(Level::Full), verdict);
            (IsolationReport { warnings: vec![format!("{error:#}")], ..blank }, Some(error))
        }
    };
    report.seconds = started.elapsed().as_millis() as f64 / 1e3;
    let outputs = invocation.outputs;
    let written = (outputs.json.write(|out| write_json(&report, out)))
        .and(outputs.junit.write(|out| write_isolation_junit(&report, out)))
        .and(outputs.html.write(|out| write_isolation_html(&report, out)));
    invocation.terminal.pause();
    if let Some(error) = trouble {
        return Err(error);
    } else if report.verdict == Verdict::Empty {
        let error = anyhow::anyhow!("no test matched; `gate list` shows the tests there are");
        return written.map(|()| terminal::complain(&error, exit::NO_TESTS));
    }
    invocation.terminal.say(&describe(invocation.terminal.style, &report, flags.verbose).join("\n"));
    red_first(if report.verdict == Verdict::Pass { exit::GREEN } else { exit::RED }, written)
}

fn prove(invocation: &Invocation, asked: Isolation) -> Result<IsolationReport> {
    let (usual, options) = invocation.open(asked.filters.filters)?;
    let (project, config) = (usual.project.clone(), usual.config.clone());
    drop(usual);
    let terminal = invocation.terminal;
    // The tests of these many runs are not the result, and red ones are expected.
    let observer = |event: Event| {
        if matches!(event, Event::Fetching(_) | Event::Warning(_)) {
            terminal.show(event);
        }
    };
    let context = Context { observer: &observer, ..invocation.context };
    let version = options.commit.as_deref().map_or(Version::Working, Version::Commit);
    let workspace = Workspace::open(context, project, config, version, "isolation")?;
    let progress = |step: &str| terminal.say(&terminal.style.faint(&one_line(step, WIDEST_CELL)));
    progress("Building the tests");
    let strict = invocation.flags.strict;
    gate_poison::prove(workspace, &Asked { options, poisons: &asked.poisons, strict, progress: &progress })
}

fn describe(style: Style, report: &IsolationReport, verbose: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let of = |mode| report.findings.iter().filter(|finding| finding.mode == mode).collect::<Vec<_>>();
    let (gated, bare) = (of(Mode::Gated), of(Mode::Bare));
    lines.extend(table(style, &style.caution("Without the gate, these depend on the machine or reach out:"), &bare));
    lines.extend(table(style, &style.alarm("Even with the gate, these depend on the machine or reach out:"), &gated));
    lines.push(String::new());
    for poison in &report.poisons {
        let name = one_line(&poison.name, WIDEST_CELL);
        lines.extend(match (poison.potent, poison.stopped, &poison.reason) {
            (_, Some(false), _) => {
                Some(format!("{} {name} reached its canary through the gate", style.alarm("NOT STOPPED")))
            }
            (Some(false), ..) => Some(format!("{} {name} did not flip its canary", style.alarm("NOT POTENT"))),
            (_, _, Some(why)) if verbose => Some(style.faint(&format!("{name} can't apply: {why}"))),
            _ => verbose.then(|| style.faint(&format!("{name} is potent, and stopped"))),
        });
    }
    let names = |keep: fn(&PoisonResult) -> bool| {
        report.poisons.iter().filter(|poison| keep(poison)).map(|poison| poison.name.as_str()).collect::<Vec<_>>()
    };
    let remarks = [
        ("Can't apply here", names(|poison| poison.potent.is_none())),
        ("Flaky, with no poison to blame", report.flaky.iter().map(String::as_str).collect()),
        ("Holes", report.holes.iter().map(String::as_str).collect()),
    ];
    for (label, names) in remarks.iter().filter(|(_, names)| !names.is_empty()) {
        lines.push(format!("{label}: {}", one_line(&names.join(", "), usize::MAX)));
    }
    lines.extend(report.warnings.iter().map(|warning| style.warning(warning)));
    let verdict = if report.verdict == Verdict::Pass { style.good("PROVED") } else { style.alarm("NOT PROVED") };
    lines.push(format!(
        "{verdict} at level {}: {} compared; {} potent, {} stopped; {} gated and {} bare; {:.1}s",
        report.level,
        count(report.compared, "test"),
        count(names(|poison| poison.potent == Some(true)).len(), "poison"),
        names(|poison| poison.stopped == Some(true)).len(),
        count(gated.len(), "finding"),
        bare.len(),
        report.seconds,
    ));
    lines
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn table(style: Style, heading: &str, findings: &[&Finding]) -> Vec<String> {
    if findings.is_empty() {
        return Vec::new();
    }
    let cells = |finding: &&Finding| {
        let poisons = if finding.poisons.is_empty() { "(none needed)".into() } else { finding.poisons.join(" + ") };
        [&finding.test, &poisons, &finding.clean, &finding.hostile, &finding.reached.join("; ")]
            .map(|cell| one_line(cell, WIDEST_CELL))
    };
    let titles = ["TEST", "POISON", "CLEAN", "HOSTILE", "REACHED"].map(String::from);
    let rows: Vec<_> = [titles].into_iter().chain(findings.iter().map(cells)).collect();
    let widths: [usize; 5] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; 5]| {
        let padded: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        padded.join("  ").trim_end().to_owned()
    };
    let mut lines = vec![String::new(), heading.into(), style.strong(&line(&rows[0]))];
    for (row, finding) in rows[1..].iter().zip(findings) {
        lines.extend([line(row), style.faint(&format!("    {}", one_line(&finding.reproduce, usize::MAX)))]);
    }
    lines
}
