//! `gate isolation`.

mod table;

use anyhow::{Result, anyhow};
use gate_config::Level;
use gate_formats::one_line;
use gate_poison::Asked;
use gate_report::{IsolationReport, Verdict};
use gate_workspace::host::Host;
use gate_workspace::{Event, Operator, usage};

use crate::cli::Isolation;
use crate::invocation::{Invocation, red_first};
use crate::languages::RUNNER;
use crate::{exit, terminal};
use table::Table;

const USUAL_WIDTH: usize = 100;
const LEAST_WIDTH: usize = 40;

/// Runs the proof, and writes its reports even if it could not finish.
pub fn run(invocation: &Invocation, asked: Isolation) -> Result<u8> {
    let flags = invocation.flags;
    let refused = [
        ("--live", flags.live),
        ("--shard", flags.shard.is_some()),
        ("--base", flags.base.is_some()),
        ("--cover", flags.cover.is_some()),
        ("--skip", !flags.skips.is_empty()),
        ("--repeat", flags.repeat.is_some()),
        ("--fail-fast", flags.fail_fast),
        ("--no-capture", flags.no_capture),
        ("-- ARGS", !flags.args.is_empty()),
    ];
    if let Some((flag, _)) = refused.iter().find(|(_, given)| *given) {
        return Err(usage(format!("`gate isolation` does not take {flag}; leave it out")));
    }
    let proved = prove(invocation, asked);
    invocation.terminal.pause();
    let report = match proved {
        Ok(report) => IsolationReport { seconds: invocation.seconds(), ..report },
        Err(error) if exit::of_error(&error) == exit::USAGE => return Err(error),
        Err(error) => {
            // An old report must not be left to read as a pass.
            let report = IsolationReport {
                seconds: invocation.seconds(),
                warnings: vec![format!("{error:#}")],
                ..gate_poison::blank(
                    flags.level.unwrap_or(Level::Full),
                    invocation.verdict_after(&error),
                )
            };
            if let Err(unwritten) = invocation.outputs.write_isolation(&report) {
                terminal::complain(&unwritten, exit::UNAVAILABLE);
            }
            return Err(error);
        }
    };
    let written = invocation.outputs.write_isolation(&report);
    if report.verdict == Verdict::Empty {
        let why = report.warnings.first().map_or(terminal::NO_MATCH, String::as_str);
        return written.map(|()| terminal::complain(&anyhow!("{why}"), exit::NO_TESTS));
    }
    let width = width(invocation.operator.host);
    let table = Table { style: invocation.terminal.style, width, verbose: flags.verbose };
    invocation.terminal.say(&table.describe(&report));
    red_first(if report.verdict == Verdict::Pass { exit::GREEN } else { exit::RED }, written)
}

/// `COLUMNS`, or else the terminal's width.
fn width(host: &Host) -> usize {
    let stated = host.var("COLUMNS").and_then(|columns| columns.to_str()?.parse().ok());
    let measured = || console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
    stated.or_else(measured).unwrap_or(USUAL_WIDTH).max(LEAST_WIDTH)
}

fn prove(invocation: &Invocation, asked: Isolation) -> Result<IsolationReport> {
    let terminal = invocation.terminal;
    // The tests of these many runs are not the result, and red ones are expected.
    let observer = |event: Event| {
        if matches!(event, Event::Fetching(_) | Event::Warning(_)) {
            terminal.show(event);
        }
    };
    let operator = Operator { observer: &observer, ..invocation.operator };
    let (workspace, options) = invocation.open_for("isolation", operator, asked.filters.filters)?;
    let width = width(operator.host);
    let progress = |step: &str| terminal.say(&terminal.style.faint(&one_line(step, width)));
    progress("Building the tests");
    let strict = invocation.flags.strict;
    gate_poison::prove(
        workspace,
        &Asked { runner: RUNNER, options, poisons: &asked.poisons, strict, progress: &progress },
    )
}
