//! `gate plan`: the ordinary runner, with one plan in place of the project's suites.

mod listing;
mod load;
mod table;

use anyhow::{Result, anyhow};
use gate_config::{DEFAULT_STAGE, Located};
use gate_report::Report;
use gate_runner::Options;
use gate_runner::past::Past;

use crate::invocation::{Invocation, remember};
use crate::{cli, exit, terminal};
use load::{Loaded, load};

/// Runs or lists a plan's cases.
pub fn run(invocation: &Invocation, asked: &cli::Plan) -> Result<u8> {
    let loaded = match load(invocation, asked) {
        Ok(loaded) => loaded,
        Err(error) => return invocation.conclude(&invocation.or_unavailable(Err(error))?),
    };
    if asked.list {
        let report = listing::report(&loaded);
        if let Some(complaint) = &loaded.unmatched {
            terminal::complain(&anyhow!("{complaint}"), exit::NO_TESTS);
        }
        invocation.write_listing(&report, &listing::text(&loaded))?;
        return Ok(exit::of_report(&report));
    }
    let mut report = invocation.or_unavailable(run_cases(invocation, asked, &loaded))?;
    report.seconds = invocation.seconds();
    if exit::of_report(&report) == exit::NO_TESTS {
        report.error = loaded
            .unmatched
            .clone()
            .or(Some("no case matched; --list shows the cases there are".into()));
    }
    invocation.terminal.pause();
    for outline in &loaded.outlines {
        if let Some(table) = table::results(invocation.terminal.style, &loaded, outline, &report) {
            invocation.terminal.say(&table);
        }
    }
    invocation.conclude(&report)
}

fn run_cases(invocation: &Invocation, asked: &cli::Plan, loaded: &Loaded) -> Result<Report> {
    let (mut workspace, options) = invocation.open(Vec::new())?;
    let stage = loaded.suite.stage().to_owned();
    let config = &mut workspace.config;
    config.suite = vec![Located::nowhere(loaded.suite.clone())];
    if config.stage.iter().any(|written| written.name == stage) || stage == DEFAULT_STAGE {
        config.stage.retain(|written| written.name == stage);
    }
    let mut ids = loaded.selected.clone();
    if invocation.flags.failed {
        // Each plan has its own past, apart from that of `gate run`.
        let red = Past::read(&workspace.cache, &loaded.file).red;
        let red_targets: Vec<_> =
            loaded.outlines.iter().filter(|outline| red.contains(&outline.label)).collect();
        ids.retain(|id| {
            red.contains(id) || red_targets.iter().any(|outline| outline.ids.contains(id))
        });
    }
    let mut options = Options { only: Some(ids), stage: Some(stage), ..options };
    options.rerun.extend(["plan".into(), asked.file.display().to_string()]);
    if let Some(target) = &asked.target {
        options.rerun.extend(["--target".into(), target.clone()]);
    }
    let mut report = invocation.runner().run(&workspace, &options)?;
    invocation.draft(&workspace, &mut report)?;
    remember(&workspace, &loaded.file, &mut report, &Options { stage: None, ..options });
    Ok(report)
}
