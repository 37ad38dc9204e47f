//! What every command starts from and ends with: the project as the flags name it, and the writing
//! of its report.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context as _, Result};
use gate_config::{Config, Glob, Located, Time};
use gate_report::{Report, Shard, Verdict};
use gate_runner::past::Past;
use gate_runner::{Options, Runner};
use gate_suite::BuildFlags;
use gate_workspace::cache::Cache;
use gate_workspace::common::resolve;
use gate_workspace::project::Project;
use gate_workspace::secrets::Secrets;
use gate_workspace::tree::Version;
use gate_workspace::{Interrupted, Operator, Workspace, usage};

use crate::cli::Flags;
use crate::exit;
use crate::languages::RUNNER;
use crate::outputs::Outputs;
use crate::terminal::{self, Terminal};

// How the languages' own runners spell these flags. With a process for each test, only the gate can
// do what they ask.
const FAIL_FAST: [&str; 6] =
    ["-failfast", "-test.failfast", "-ginkgo.fail-fast", "-x", "--exitfirst", "--maxfail=1"];
const NO_CAPTURE: [&str; 4] = ["--nocapture", "--no-capture", "-s", "--capture=no"];
/// pytest's switches, which may be written as one word, such as `-xvs`.
const SWITCHES: &str = "xsvq";

/// One start of the gate.
pub struct Invocation<'a> {
    pub flags: &'a Flags,
    pub operator: Operator<'a>,
    pub outputs: &'a Outputs,
    pub terminal: &'a Terminal,
    pub started: Instant,
}

/// What `-C`, `--config` and `--rev` name.
pub struct Chosen {
    pub project: Project,
    pub config: Config,
    pub commit: Option<String>,
}

impl<'a> Invocation<'a> {
    /// A path from the command line.
    pub fn path(&self, given: &Path) -> PathBuf {
        if self.flags.folder.is_some() { self.operator.host.cwd.join(given) } else { given.into() }
    }

    /// Finds the project, and reads its config at the chosen commit.
    pub fn chosen(&self) -> Result<Chosen> {
        let project = Project::find(self.operator.host)?;
        let commit = self.flags.rev.as_ref().map(|rev| project.commit("--rev", rev)).transpose()?;
        let file = self.flags.config.as_deref().map(|file| self.path(file));
        let mut config =
            crate::languages::checked(project.config(file.as_deref(), commit.as_deref())?)?;
        // Here, so that it bounds all that the config's would, such as a listing.
        config.timeout = self.flags.timeout.map(Time).map(Located::nowhere).or(config.timeout);
        Ok(Chosen { project, config, commit })
    }

    /// For the commands that must work even where there is no sound project.
    pub fn cache(&self, project: Option<&Project>) -> Result<Cache> {
        let repository = project.and_then(|project| project.repository.as_ref());
        Cache::find(self.operator.host, repository.map(|repository| repository.top.as_path()))
            .context("no place for the cache; set XDG_CACHE_HOME to a folder you can write")
    }

    /// The chosen project, and the options for running it.
    pub fn open(&self, filters: Vec<Glob>) -> Result<(Workspace<'a>, Options)> {
        self.open_for(if self.flags.rev.is_some() { "rev" } else { "work" }, self.operator, filters)
    }

    /// Each `purpose` has its own work directories in the cache.
    pub fn open_for<'c>(
        &self,
        purpose: &'static str,
        operator: Operator<'c>,
        filters: Vec<Glob>,
    ) -> Result<(Workspace<'c>, Options)> {
        let Chosen { project, config, commit } = self.chosen()?;
        if let Some(image) = config.image.as_ref().filter(|_| operator.host.image.is_none()) {
            let Flags { config: file, times, level, .. } = self.flags;
            let named = file.iter().chain(times).map(|file| operator.host.cwd.join(file));
            let beside = config.tree.include.iter().filter(|path| path.starts_with("../"));
            let plain = |path: &str| -> PathBuf {
                path.split('/').take_while(|part| !part.contains(['*', '?'])).collect()
            };
            let beside = beside.map(|path| resolve(&project.path(), plain(path)));
            let named = named.chain(beside).collect();
            crate::image::start_on(image, operator, self.terminal, &project, *level, named)?;
        }
        let mut options = Options { commit, filters, ..self.options(&project)? };
        let version = options.commit.as_deref().map_or(Version::Working, Version::Commit);
        let workspace = Workspace::open(operator, project, config, version, purpose)?;
        crate::log::hide(&workspace.secrets);
        if self.flags.failed {
            options.only = Some(Past::read(&workspace.cache, &workspace.project.path()).red);
        }
        Ok((workspace, options))
    }

    /// All but which tests to run, and at which commit.
    fn options(&self, project: &Project) -> Result<Options> {
        let flags = self.flags;
        let base = flags.base.as_ref().map(|rev| project.commit("--base", rev)).transpose()?;
        let timed = match &flags.times {
            Some(file) => gate_formats::read_report(&self.path(file)).map_err(usage)?.tests,
            None => Vec::new(),
        };
        let args = Vec::from_iter(flags.args.iter().flat_map(|arg| switches_apart(arg)));
        let has_arg = |words: &[&str]| args.iter().any(|arg| words.contains(&arg.as_str()));
        Ok(Options {
            jobs: flags.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from),
            exact: flags.exact,
            skips: flags.skips.clone(),
            args: flags.args.clone(),
            repeat: flags.repeat.map(u32::from),
            fail_fast: flags.fail_fast || has_arg(&FAIL_FAST),
            no_capture: flags.no_capture || has_arg(&NO_CAPTURE),
            allow_unmatched: flags.allow_unmatched,
            timeout: flags.timeout,
            level: flags.level,
            seed: flags.seed,
            build_flags: BuildFlags {
                race: flags.race,
                cover: flags.cover.is_some(),
                debug: false,
            },
            stage: flags.stage.clone(),
            live: flags.live,
            // The repeats are the triage, and a draft is of one run of each test.
            retries: (flags.repeat.is_some() || flags.draft_fakes.is_some())
                .then_some(0)
                .or(flags.retries),
            shard: flags.shard,
            times: timed.into_iter().map(|test| (test.id, test.seconds)).collect(),
            rerun: flags.for_a_rerun(),
            base,
            ..Options::default()
        })
    }

    /// What runs the tests. With `--draft-fakes`, it records their calls.
    pub fn runner(&self) -> Runner<'a> {
        self.outputs.drafts.as_ref().map_or(RUNNER, |executors| Runner { executors, ..RUNNER })
    }

    /// Writes what [`Self::runner`] has recorded, if anything was asked for.
    pub fn draft(&self, workspace: &Workspace, report: &mut Report) -> Result<()> {
        self.outputs.drafts.iter().try_for_each(|drafts| drafts.write(workspace, report))
    }

    /// Since the start, to the millisecond.
    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_millis() as f64 / 1e3
    }

    /// When the gate could not run at all, that is still a report: an old one must not be left to
    /// read as a pass.
    pub fn or_unavailable(&self, ran: Result<Report>) -> Result<Report> {
        let report = match ran {
            Err(error) if exit::of_error(&error) != exit::USAGE => Ok(Report {
                verdict: self.verdict_after(&error),
                error: Some(
                    Secrets::of_host(self.operator.host).hide_in_message(&format!("{error:#}")),
                ),
                shard: self.flags.shard.map(|(index, of)| Shard {
                    index,
                    of,
                    split: String::new(),
                }),
                ..Report::new("none")
            }),
            ran => ran,
        };
        report.map(|report| crate::image::explained(self.operator.host, report))
    }

    /// The verdict of a run that this error stopped.
    pub fn verdict_after(&self, trouble: &anyhow::Error) -> Verdict {
        let is_interrupted = trouble.is::<Interrupted>() || self.operator.cancel.is_set();
        if is_interrupted { Verdict::Interrupted } else { Verdict::Unavailable }
    }

    /// Shows the report, writes its files, and returns the exit code.
    pub fn conclude(&self, report: &Report) -> Result<u8> {
        self.terminal.pause();
        let written = self.outputs.write(report);
        let shown = self.terminal.report(report);
        red_first(exit::of_report(report), written.and(shown))
    }

    /// Writes a listing's report, and prints its text unless the report is on standard output.
    pub fn write_listing(&self, report: &Report, text: &str) -> Result<()> {
        let written = self.outputs.write(report);
        if self.outputs.takes_stdout() { written } else { written.and(terminal::print(text)) }
    }
}

fn switches_apart(arg: &str) -> Vec<String> {
    match arg.strip_prefix('-').filter(|rest| rest.chars().all(|it| SWITCHES.contains(it))) {
        Some(letters) => letters.chars().map(|letter| format!("-{letter}")).collect(),
        None => vec![arg.into()],
    }
}

/// Keeps a run for `--failed`, under the path of its project or plan.
pub fn remember(workspace: &Workspace, path: &Path, report: &mut Report, options: &Options) {
    if let Err(error) = Past::add(&workspace.cache, path, report, options) {
        report.warnings.push(format!("this run is not remembered for --failed: {error:#}"));
    }
}

/// Output that was lost is the gate's own trouble, but a red verdict outranks it.
pub fn red_first(code: u8, written: Result<()>) -> Result<u8> {
    match written {
        Err(error) if code == exit::RED => Ok(terminal::complain(&error, code)),
        written => written.map(|()| code),
    }
}
