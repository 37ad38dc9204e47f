//! `gate plan`: the ordinary runner, with one plan in place of the project's suites.

mod table;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use gate_config::{AskedPlan, Config, Glob, Located, Source, Suite, SuiteKind};
use gate_core::project::Project;
use gate_core::runner::{self, Options, past::Past};
use gate_core::suites::plan::{Outline, outline, target_named};
use gate_core::usage;
use gate_plan::{Plan, Target};
use gate_report::{Location, Report, Status, TestResult, Verdict};

use super::Invocation;
use crate::{cli, exit, terminal};

/// The plan that the command line names.
struct Loaded {
    /// With no links in it.
    file: PathBuf,
    source: Source,
    plan: Plan,
    suite: Suite,
    outlines: Vec<Outline>,
}

pub fn run(invocation: &Invocation, asked: cli::Plan) -> Result<u8> {
    let started = Instant::now();
    let loaded = match load(invocation, &asked) {
        Ok(loaded) => loaded,
        Err(error) => return invocation.conclude(&invocation.or_unavailable(Err(error))?),
    };
    if asked.list {
        return list(invocation, &asked, &loaded);
    }
    let mut report = invocation.or_unavailable(run_cases(invocation, &asked, &loaded))?;
    report.seconds = started.elapsed().as_millis() as f64 / 1e3;
    if report.verdict == Verdict::Empty && report.live_verdict.is_none_or(|live| live == Verdict::Empty) {
        report.error = Some("no case matched; --list shows the cases there are".into());
    }
    invocation.terminal.pause();
    let tables =
        loaded.outlines.iter().map(|outline| table::results(invocation.terminal.style, &loaded, outline, &report));
    tables.flatten().for_each(|table| invocation.terminal.say(&table));
    invocation.conclude(&report)
}

fn load(invocation: &Invocation, asked: &cli::Plan) -> Result<Loaded> {
    let (flags, host) = (invocation.flags, invocation.context.host);
    let project = Project::find(host)?;
    let commit = flags.rev.as_ref().map(|rev| project.commit("--rev", rev)).transpose()?;
    let config =
        project.config(flags.config.as_deref().map(|file| invocation.path(file)).as_deref(), commit.as_deref())?;
    let given = host.cwd.join(&asked.file);
    let file = given.canonicalize().unwrap_or(given.clone());
    let source = Source::read(&given, &file.strip_prefix(&project.top).unwrap_or(&asked.file).to_string_lossy())?;
    let plan = Plan::parse(&source, &config.state)?;

    // A plan that is also a suite keeps its name, stage and target, and with them its fakes and overrides.
    let is_this = |suite: &&Located<Suite>| {
        suite.kind == SuiteKind::Plan
            && project.path().join(&suite.path.0).canonicalize().is_ok_and(|path| path == file)
    };
    let mut suite = config.suite.iter().find(is_this).map_or(Suite::new(SuiteKind::Plan), |suite| (**suite).clone());
    suite.stage = flags.stage.clone().map(Located::nowhere).or(suite.stage);
    if let Some(text) = &asked.target {
        suite.target = Some(match target_named(text, &host.cwd) {
            Target::Module(module) => module,
            Target::Folder(path) if host.cwd.join(&path).is_dir() => host.cwd.join(path).display().to_string(),
            Target::Folder(_) => {
                return Err(usage(format!("--target {text} is neither a folder nor a MODULE@VERSION")));
            }
        });
    }
    let folder = file.parent().unwrap_or(&host.cwd).to_path_buf();
    let outlines = outline(&plan, &suite, &project, &folder);
    suite.asked = Some(AskedPlan { source: source.clone(), folder, keep: asked.keep });
    Ok(Loaded { file, source, plan, suite, outlines })
}

/// A filter is tried on a case's name, so that `an` doesn't select all of `plan::`.
fn selected<'a>(invocation: &Invocation, filters: &[Glob], loaded: &'a Loaded) -> Vec<&'a String> {
    let selects = |filter: &Glob, outline: &Outline, id: &str| match filter.as_str() {
        whole if invocation.flags.exact => whole == id || whole == outline.label,
        part if part.contains("::") => filter.selects(id),
        _ => filter.selects(&id[outline.label.len() + "::".len()..]),
    };
    let ids = loaded.outlines.iter().flat_map(|outline| outline.ids.iter().map(move |id| (outline, id)));
    ids.filter(|(outline, id)| filters.is_empty() || filters.iter().any(|filter| selects(filter, outline, id)))
        .map(|(_, id)| id)
        .collect()
}

fn run_cases(invocation: &Invocation, asked: &cli::Plan, loaded: &Loaded) -> Result<Report> {
    let (mut workspace, options) = invocation.open(Vec::new())?;
    let stage = loaded.suite.stage().to_owned();
    let Config { suite, stage: stages, .. } = &mut workspace.config;
    *suite = vec![Located::nowhere(loaded.suite.clone())];
    if stages.iter().any(|written| written.name == stage) || stage == gate_config::DEFAULT_STAGE {
        stages.retain(|written| written.name == stage);
    }
    // Each plan has its own past, apart from that of `gate run`.
    let red = invocation.flags.failed.then(|| Past::read(&workspace.cache, &loaded.file).red);
    let was_red = |id: &&String| {
        let is_it =
            |red: &String| red == *id || loaded.outlines.iter().any(|of| of.label == *red && of.ids.contains(id));
        red.as_ref().is_none_or(|red| red.iter().any(is_it))
    };
    let only = selected(invocation, &asked.filters, loaded).into_iter().filter(was_red).cloned().collect();
    let mut rerun = [options.rerun.clone(), vec!["plan".into(), asked.file.display().to_string()]].concat();
    rerun.extend(asked.target.iter().flat_map(|target| ["--target".into(), target.clone()]));
    let mut report = runner::run(&workspace, &Options { only: Some(only), stage: Some(stage), rerun, ..options })?;
    if let Err(error) = Past::add(&workspace.cache, &loaded.file, &report) {
        report.warnings.push(format!("this run is not remembered for --failed: {error:#}"));
    }
    Ok(report)
}

/// It needs no sandbox, no target and no network.
fn list(invocation: &Invocation, asked: &cli::Plan, loaded: &Loaded) -> Result<u8> {
    let (ids, suite, mut report) = (selected(invocation, &asked.filters, loaded), &loaded.suite, Report::new("none"));
    let cases = loaded.outlines.iter().flat_map(|outline| outline.ids.iter().zip(&loaded.plan.cases));
    report.tests.extend(cases.filter(|(id, _)| ids.contains(id)).map(|(id, case)| TestResult {
        reason: case.obstacle().or(Some("only listed".into())),
        location: Some(Location { file: loaded.source.name.clone(), line: case.line.try_into().ok() }),
        ..TestResult::new(id, &case.name, suite.name(), suite.stage(), Status::NotRun)
    }));
    report.warnings.extend(loaded.plan.unchecked.iter().map(|prose| prose.as_unchecked(&loaded.source.name)));
    report.verdict = if ids.is_empty() { Verdict::Empty } else { Verdict::Pass };
    invocation.outputs.write(&report)?;
    if !invocation.outputs.takes_stdout() {
        terminal::print(&table::listing(loaded, &ids))?;
    }
    Ok(exit::of_report(&report))
}
