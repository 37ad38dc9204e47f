//! `gate run`, `gate list` and `gate merge`, which each end in an ordinary report.

use std::path::PathBuf;

use anyhow::Result;
use gate_config::Glob;
use gate_formats::one_line;
use gate_report::{Report, Status};
use gate_runner::{Budget, CacheUse, Options};
use gate_workspace::{Workspace, usage};

use crate::cli::Flags;
use crate::exit;
use crate::invocation::{Invocation, red_first, remember};
use crate::languages::RUNNER;
use crate::outputs::Output;

/// Runs the selected tests, and reports them.
pub fn run(invocation: &Invocation, filters: Vec<Glob>) -> Result<u8> {
    let mut report = invocation.or_unavailable(run_tests(invocation, filters))?;
    report.seconds = invocation.seconds();
    invocation.conclude(&report)
}

fn run_tests(invocation: &Invocation, filters: Vec<Glob>) -> Result<Report> {
    let (workspace, mut options) = invocation.open(filters)?;
    options.write_back = invocation.flags.write_back;
    options.cache = cache_use(invocation.flags);
    let mut report = match options.retries {
        Some(0) => invocation.runner().run(&workspace, &options)?,
        _ => RUNNER.run_with_trials(&workspace, &options, Budget::small())?,
    };
    invocation.draft(&workspace, &mut report)?;
    remember(&workspace, &workspace.project.path(), &mut report, &options);
    match write_coverage(&workspace, &invocation.outputs.cover) {
        Err(error) if exit::of_report(&report) == exit::RED => {
            report.warnings.push(format!("there is no coverage profile: {error:#}"));
        }
        written => written?,
    }
    Ok(report)
}

fn cache_use(flags: &Flags) -> CacheUse {
    let wants_them_run =
        flags.no_cache || flags.repeat.is_some() || flags.no_capture || flags.write_back;
    if wants_them_run { CacheUse::Bypass } else { CacheUse::On }
}

fn write_coverage(workspace: &Workspace, output: &Output) -> Result<()> {
    if !output.is_wanted() {
        return Ok(());
    }
    let profile = gate_lang_go::cover::merged(workspace)?;
    output.write(|out| out.write_all(profile.as_bytes()))
}

/// Prints the ids of the selected tests.
pub fn list(invocation: &Invocation, filters: Vec<Glob>) -> Result<u8> {
    let listed = invocation.open(filters).and_then(|(workspace, options)| {
        RUNNER.list(&workspace, &Options { cache: cache_use(invocation.flags), ..options })
    });
    let report = invocation.or_unavailable(listed)?;
    let tests = report.tests.iter().filter(|test| test.status == Status::NotRun);
    let ids: String = tests.map(|test| one_line(&test.id, usize::MAX) + "\n").collect();
    invocation.terminal.pause();
    let written = invocation.write_listing(&report, &ids);
    invocation.terminal.listing(&report);
    red_first(exit::of_report(&report), written)
}

/// Joins the reports of shards, and ends as one run would.
pub fn merge(invocation: &Invocation, files: &[PathBuf]) -> Result<u8> {
    let read = |file: &PathBuf| {
        gate_formats::read_report(&invocation.path(file))
            .map(|report| (file.display().to_string(), report))
    };
    let reports = files.iter().map(read).collect::<Result<_, _>>().map_err(usage)?;
    invocation.conclude(&gate_formats::merge(reports))
}
