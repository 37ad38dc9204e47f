//! `gate init`: runs the tests, and writes the config that they need, under which today's leaks
//! are no longer red.

mod draft;

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context as _, Result};
use gate_config::{Config, Source};
use gate_formats::{one_line, printable};
use gate_report::{Outcome, Report, Status, TestResult, Verdict};
use gate_runner::{Budget, Options};
use gate_workspace::project::{CONFIG_FILE, Project};
use gate_workspace::{Workspace, usage};
use tracing::debug;

use crate::exit;
use crate::invocation::Invocation;
use crate::languages::RUNNER;
use draft::Draft;

/// How many faults in a row may each have hidden the next.
const MAX_ROUNDS: usize = 5;
const MOST_NAMED: usize = 10;

/// Writes `gate.toml`, unless one has more than an `image`, or the run gave no verdict.
pub fn run(invocation: &Invocation) -> Result<u8> {
    let flags = invocation.flags;
    if flags.config.is_some()
        || flags.rev.is_some()
        || flags.shard.is_some()
        || flags.stage.is_some()
        || flags.failed
    {
        return Err(usage(
            "`gate init` runs all of the working tree; drop --config, --rev, --shard, --stage \
                and --failed",
        ));
    }
    let file = Project::find(invocation.operator.host)?.path().join(CONFIG_FILE);
    let before = file.symlink_metadata().is_ok().then(|| with_only_an_image(&file)).transpose()?;
    let mut draft = Draft::after(before.as_deref().unwrap_or_default());
    let ran = invocation.open(Vec::new()).and_then(|(mut workspace, options)| {
        find_leaks(&mut workspace, Options { retries: Some(0), base: None, ..options }, &mut draft)
    });
    let report = invocation.or_unavailable(ran)?;
    // A config made from part of a run would miss leaks.
    if report.error.is_some()
        || matches!(report.verdict, Verdict::Unavailable | Verdict::Interrupted)
    {
        let code = invocation.conclude(&report)?;
        invocation.terminal.say(&format!("{CONFIG_FILE} was not written."));
        return Ok(code.max(exit::UNAVAILABLE));
    }
    create(&file, before, &draft.text()).with_context(|| format!("write {}", file.display()))?;
    invocation.terminal.pause();
    invocation.outputs.write(&report)?;
    invocation.terminal.say(&printable(&summary(&file, &draft, &report)));
    Ok(exit::GREEN)
}

/// Runs the tests, and again with the fixes that trials found, since a test may then leak or fail
/// further on. One that leaked runs again too, which shows the arguments that change by themselves.
fn find_leaks(workspace: &mut Workspace, options: Options, draft: &mut Draft) -> Result<Report> {
    let mut report = RUNNER.run_with_trials(workspace, &options, Budget::large())?;
    for _ in 0..MAX_ROUNDS {
        let has_verdict = report.error.is_none() && report.verdict != Verdict::Interrupted;
        if !has_verdict || !draft.add_fixes(&report.tests) {
            break;
        }
        debug!("trials found fixes, so the tests run again with them");
        workspace.config = Config::parse(Source { name: CONFIG_FILE.into(), text: draft.text() })?;
        report = RUNNER.run_with_trials(workspace, &options, Budget::large())?;
    }
    draft.has_tests = !report.tests.is_empty();
    draft.add_leaks(&report.tests);
    let leaky = draft.leaky();
    if !leaky.is_empty() && report.error.is_none() && report.verdict != Verdict::Interrupted {
        debug!("{} tests leaked, so they run again to show what varies", leaky.len());
        let again = RUNNER.run(workspace, &Options { only: Some(leaky), ..options })?;
        if again.error.is_some() || again.verdict == Verdict::Interrupted {
            return Ok(again);
        }
        draft.add_leaks(&again.tests);
    }
    Ok(report)
}

/// The text of a config to which nothing was added by hand but the image that the tests must run on.
fn with_only_an_image(file: &Path) -> Result<String> {
    let text = Source::read(file, CONFIG_FILE).map(|source| source.text).ok();
    let has_only_that = |text: &String| {
        text.parse::<toml::Table>().is_ok_and(|table| table.keys().eq(["image"].iter()))
    };
    text.filter(has_only_that).ok_or_else(|| {
        usage(format!("{} already exists; edit it, or move it away to start again", file.display()))
    })
}

/// The file appears whole, and not at all if someone wrote one during the run. `before` is what it had.
fn create(file: &Path, before: Option<String>, text: &str) -> Result<()> {
    let folder = file.parent().context("it has no folder")?;
    let mut draft =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    let is_as_before = before.is_some() && with_only_an_image(file).ok() == before;
    let made = if is_as_before { draft.persist(file) } else { draft.persist_noclobber(file) };
    Ok(made.map(drop).map_err(|failed| failed.error)?)
}

fn summary(file: &Path, draft: &Draft, report: &Report) -> String {
    let mut lines = vec![format!("\nWrote {}: {}.", file.display(), draft.contents())];
    let is_excused = |test: &TestResult| {
        test.status == Status::Leak && test.outcome != Some(Outcome::Fail) && test.more_leaks == 0
    };
    let red: Vec<_> =
        report.tests.iter().filter(|test| test.status.is_red() && !is_excused(test)).collect();
    if report.tests.is_empty() {
        lines.push(
            "No Go, Cargo or pytest tests were found. Describe yours in its [[suite]].".into(),
        );
    } else if red.is_empty() {
        lines.push("Commit it, and run `gate`.".into());
    } else {
        lines.push(format!("Still red, for more than a leak ({}); `gate` says why:", red.len()));
        lines.extend(
            red.iter().take(MOST_NAMED).map(|test| format!("  {}", one_line(&test.id, 300))),
        );
    }
    lines.join("\n")
}
