//! One module for each command, and what they all start from.

mod clean;
mod describe;
mod exec;
mod fake;
mod init;
mod isolation;
mod merge;
mod plan;
mod pty;
mod records;
mod run;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use gate_config::Glob;
use gate_core::host::Host;
use gate_core::project::Project;
use gate_core::runner::Options;
use gate_core::runner::past::Past;
use gate_core::suites::Flavor;
use gate_core::tree::Version;
use gate_core::world::{Context, Workspace};
use gate_core::{Interrupted, usage};
use gate_report::{Report, Shard, Verdict};

use crate::cli::{Cli, Command, Flags};
use crate::exit;
use crate::outputs::Outputs;
use crate::signals::Signals;
use crate::terminal::{self, Terminal};

/// One start of the gate.
pub struct Invocation<'a> {
    pub flags: &'a Flags,
    pub context: Context<'a>,
    pub outputs: &'a Outputs,
    pub terminal: &'a Terminal,
}

pub fn dispatch(cli: Cli) -> ExitCode {
    if let Some(Command::Fake(action)) = cli.command {
        return fake::run(action);
    }
    start(cli).unwrap_or_else(|error| terminal::complain(&error, exit::of_error(&error))).into()
}

fn start(Cli { command, filters, records, flags }: Cli) -> Result<u8> {
    if (records || command.is_some()) && !filters.filters.is_empty() || records && command.is_some() {
        return Err(usage("give one command, with its filters after it; see `gate --help`"));
    }
    let command = command.unwrap_or(if records { Command::Records } else { Command::Run(filters) });
    gate_sandbox::pin_runner_state()?;
    let signals = Signals::install()?;
    let host = Host::read(flags.folder.as_deref())?;
    let outputs = Outputs::open(&flags, &host)?;
    let stdout_is_taken =
        outputs.takes_stdout() || matches!(command, Command::List(_) | Command::Exec { .. } | Command::Shell { .. });
    let terminal = Terminal::new(&host, stdout_is_taken, flags.verbose);
    let context = Context { host: &host, cancel: &signals.cancel, observer: &|event| terminal.show(event) };
    let invocation = Invocation { flags: &flags, context, outputs: &outputs, terminal: &terminal };
    let code = match command {
        Command::Run(filters) => run::run(&invocation, filters.filters),
        Command::List(filters) => run::list(&invocation, filters.filters),
        Command::Exec { argv } => exec::exec(&invocation, argv),
        Command::Shell { test } => exec::shell(&invocation, test),
        Command::Isolation(asked) => isolation::run(&invocation, asked),
        Command::Plan(asked) => plan::run(&invocation, asked),
        Command::Init => init::run(&invocation),
        Command::Clean => clean::run(&invocation),
        Command::Completions { shell } => describe::completions(shell),
        Command::Man => describe::man(),
        Command::Schema { of } => describe::schema(of),
        Command::Records => records::run(&invocation),
        Command::Merge { reports } => merge::run(&invocation, &reports),
        Command::Fake(_) => unreachable!("it needs none of this, so `dispatch` runs it"),
    };
    let closed = terminal.close();
    let code = code.and_then(|code| red_first(code, closed));
    signals.received().map_or(code, |signal| Ok(exit::of_signal(signal)))
}

impl<'a> Invocation<'a> {
    /// A path from the command line.
    pub fn path(&self, given: &Path) -> PathBuf {
        if self.flags.folder.is_some() { self.context.host.cwd.join(given) } else { given.into() }
    }

    /// The project as the flags name it, and the options for running it.
    pub fn open(&self, filters: Vec<Glob>) -> Result<(Workspace<'a>, Options)> {
        let (flags, project) = (self.flags, Project::find(self.context.host)?);
        let commit = flags.rev.as_ref().map(|rev| project.commit("--rev", rev)).transpose()?;
        let base = flags.base.as_ref().map(|rev| project.commit("--base", rev)).transpose()?;
        let config =
            project.config(flags.config.as_deref().map(|file| self.path(file)).as_deref(), commit.as_deref())?;
        let earlier =
            flags.times.as_ref().map(|file| gate_formats::read_report(&self.path(file))).transpose().map_err(usage)?;
        let (version, purpose) =
            commit.as_deref().map_or((Version::Working, "work"), |commit| (Version::Commit(commit), "rev"));
        let workspace = Workspace::open(self.context, project, config, version, purpose)?;
        let (filters, only) = match (flags.exact && !filters.is_empty(), flags.failed) {
            (true, _) => (Vec::new(), Some(filters.iter().map(Glob::to_string).collect())),
            (_, true) => (filters, Some(Past::read(&workspace.cache, &workspace.project.path()).red)),
            _ => (filters, None),
        };
        let options = Options {
            jobs: flags.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from),
            timeout: flags.timeout,
            level: flags.level,
            flavor: Flavor { race: flags.race, cover: flags.cover.is_some() },
            stage: flags.stage.clone(),
            live: flags.live,
            retries: flags.retries,
            shard: flags.shard,
            times: earlier.into_iter().flat_map(|report| report.tests).map(|test| (test.id, test.seconds)).collect(),
            rerun: self.rerun(),
            filters,
            only,
            commit,
            base,
        };
        Ok((workspace, options))
    }

    /// The gate, with the flags that change how a test runs.
    fn rerun(&self) -> Vec<String> {
        let flags = self.flags;
        let text = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let timeout = flags.timeout.map(|timeout| humantime::format_duration(timeout).to_string());
        let level = flags.level.map(|level| level.as_str().to_owned());
        let valued = [
            ("-C", text(&flags.folder)),
            ("--config", text(&flags.config)),
            ("--rev", flags.rev.clone()),
            ("--level", level),
            ("--timeout", timeout),
        ];
        let valued = valued.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten();
        ["gate".into()].into_iter().chain(valued).chain(flags.race.then(|| "--race".into())).collect()
    }

    /// When the gate could not run at all, that is still a report: an old one must not be left to read as a pass.
    pub fn or_unavailable(&self, ran: Result<Report>) -> Result<Report> {
        match ran {
            Err(error) if exit::of_error(&error) != exit::USAGE => Ok(Report {
                verdict: if error.is::<Interrupted>() || self.context.cancel.is_set() {
                    Verdict::Interrupted
                } else {
                    Verdict::Unavailable
                },
                error: Some(format!("{error:#}")),
                shard: self.flags.shard.map(|(index, of)| Shard { index, of, split: String::new() }),
                ..Report::new("none")
            }),
            ran => ran,
        }
    }

    /// Shows the report, writes its files, and returns the exit code.
    pub fn conclude(&self, report: &Report) -> Result<u8> {
        self.terminal.pause();
        let written = self.outputs.write(report);
        let shown = self.terminal.report(report);
        red_first(exit::of_report(report), written.and(shown))
    }
}

/// Output that was lost is the gate's own trouble, but a red verdict outranks it.
pub fn red_first(code: u8, written: Result<()>) -> Result<u8> {
    match written {
        Err(error) if code == exit::RED => Ok(terminal::complain(&error, code)),
        written => written.map(|()| code),
    }
}
