//! `gate exec`, `gate shell` and `gate debug`: one command, in the sandbox that a test gets.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use gate_config::DEFAULT_STAGE;
use gate_exec::{ClippedOutput, Command, Executor, Stdio, WorkerPool};
use gate_report::{Outcome, Report, Status, TestResult, Verdict};
use gate_sandbox::End;
use gate_suite::{Context, Debugger, ReportedResult, TestCase};
use gate_workspace::{Workspace, usage};

use crate::discover::Runner;
use crate::filter::Filter;
use crate::judge::Judge;
use crate::prepare::{Building, Tests};
use crate::rules::TestRules;
use crate::selection::Options;
use crate::versions;

/// A command to run by itself. With filters in the options, it gets the folder, variables and
/// fakes of the one test that they select.
pub enum Single {
    /// This program and its arguments.
    Command(Vec<OsString>),
    /// The same, with no time limit and no check of the counts of calls.
    Shell(Vec<OsString>),
    /// The test under its debugger, with neither of those.
    Debugger {
        /// Where in the sandbox it waits for a client. With none, it reads standard input.
        port: Option<u16>,
        /// The words that come before its own.
        wrapper: Vec<OsString>,
    },
}

/// What is known once the sandbox is ready.
pub struct Ready<'a> {
    /// The command line of the selected test, if there is one.
    pub test: Option<&'a [OsString]>,
    /// For a debugger: a folder of the checkout, and the path that the debugger knows it by.
    pub sources: Option<(PathBuf, PathBuf)>,
}

/// What such a command is connected to.
pub struct Streams<'a> {
    /// Empty if none.
    pub stdin: Option<OwnedFd>,
    /// `stdin` is a terminal, and output goes there.
    pub terminal: bool,
    /// Gets its standard output as it comes.
    pub stdout: &'a mut dyn Write,
    /// Gets its standard error as it comes.
    pub stderr: &'a mut dyn Write,
}

/// What came of such a command.
pub struct SingleRun {
    /// It has one entry, or none if the filters selected no test.
    pub report: Report,
    /// How the command ended, if it ran.
    pub end: Option<End>,
}

impl Runner<'_> {
    /// Runs one command. `open` is called once its sandbox is ready.
    pub fn run_single<'s>(
        self,
        workspace: &Workspace,
        options: &Options,
        single: &Single,
        open: impl FnOnce(Ready) -> Result<Streams<'s>>,
    ) -> Result<SingleRun> {
        let rules = TestRules::new(workspace, options.timeout)?;
        let (suites, inputs) = self.discover(workspace, options)?;
        let pool = WorkerPool::start(workspace, inputs.clone(), None, options.level)?;
        let mut report = versions::checked_report(workspace, &pool, &inputs, options)?;
        let context = &Context::new(workspace, &pool, self.executors);
        let mut tests = Tests { context, options, suites, rules };
        let words = match single {
            Single::Command(argv) | Single::Shell(argv) => argv.clone(),
            Single::Debugger { .. } => vec!["debug".into()],
        };
        let mut name = words.join(" ".as_ref()).to_string_lossy().into_owned();
        workspace.secrets.hide(&mut name);

        let (own, mut settings, debugger) = if options.filters.is_empty() && options.only.is_none()
        {
            let mut folders = workspace.host.cwd.strip_prefix(&workspace.project.top)?.ancestors();
            let folder = folders.find(|folder| workspace.snapshot.path.join(folder).is_dir());
            let folder = folder.unwrap_or(Path::new(""));
            let settings = tests.rules.settings(&[&format!("exec::{name}")], folder);
            (Command::new::<OsString>([], folder), settings, None)
        } else {
            let Some((suite, case)) = select(&mut tests)? else {
                return Ok(SingleRun { report, end: None });
            };
            let suite = &tests.suites[suite].suite;
            let settings = tests.rules.settings(&[&case.id], &case.folder);
            let debugger = match single {
                Single::Debugger { port, wrapper } => {
                    let mut debugger =
                        suite.debugger(&case, *port, &mut context.with_new_worker())?;
                    debugger.command.argv.splice(0..0, wrapper.clone());
                    Some(debugger)
                }
                _ => None,
            };
            (suite.command(&[&case]), settings, debugger)
        };
        let sources = debugger.as_ref().map(|Debugger { sources: (folder, known_as), .. }| {
            (workspace.project.top.join(folder).components().collect(), known_as.clone())
        });
        let Streams { stdin, terminal, stdout, stderr } =
            open(Ready { test: (!own.argv.is_empty()).then_some(&own.argv), sources })?;
        let command = debugger.map_or(Command { argv: words, ..own }, |debugger| debugger.command);
        let command = Command { dumps_on_quit: false, ..command };
        settings.terminal = terminal;
        if !matches!(single, Single::Command(_)) {
            settings.timeout = options.timeout;
            settings.rules = settings.rules.without_assertions();
        }
        let mut stderr = Tee(stderr, ClippedOutput::default());
        let stdio = Stdio { stdin, stdout, stderr: Some(&mut stderr) };
        let execution = &context.with_new_worker().execute(&command, &settings, stdio)?;

        let end = execution.exit.end;
        let outcome = Some(if end == End::Code(0) { Outcome::Pass } else { Outcome::Fail });
        let reported =
            ReportedResult { outcome, output: stderr.1.into_text(), ..Default::default() };
        let blank = TestResult::new(&settings.ids[0], &name, "exec", DEFAULT_STAGE, Status::NotRun);
        let judge = Judge {
            context,
            rules: &tests.rules,
            settings: &settings,
            execution,
            neighbour_failed: false,
            sharers: 1,
        };
        let entry = judge.entry(blank, reported, &|| command.cwd.clone());
        report.verdict = if entry.status.is_red() { Verdict::Fail } else { Verdict::Pass };
        report.tests.push(entry);
        Ok(SingleRun { report, end: Some(end) })
    }
}

/// Builds the one test that the filters select, and returns it with its suite's place.
fn select(tests: &mut Tests) -> Result<Option<(usize, TestCase)>> {
    let mut found = Vec::new();
    tests.list(|_| true)?;
    for stage in tests.context.workspace.config.stages() {
        let prepared = tests.prepare(&stage.name, Building::Everything)?;
        let unbuilt = prepared.results.entries.first().map(|entry| &entry.output);
        if let Some(problem) = prepared.results.errors.first().or(unbuilt) {
            bail!("{problem}");
        }
        for batch in prepared.batches {
            found.extend(batch.cases.into_iter().map(|case| (batch.suite, case)));
        }
    }
    let read = |given| Filter::read(given, tests.context.workspace).text;
    let texts = Vec::from_iter(tests.options.filters.iter().filter_map(read));
    let is_named = |(_, case): &(usize, TestCase)| {
        texts.iter().any(|text| text.as_str() == case.id || text.as_str() == case.name)
    };
    if found.iter().any(is_named) {
        found.retain(is_named);
    }
    if let [(_, first), (_, second), ..] = &found[..] {
        let among = format!("{} and {}", first.id, second.id);
        return Err(usage(format!("{} tests match, among them {among}; name one", found.len())));
    }
    Ok(found.pop())
}

/// Keeps a copy of standard error, for hints.
struct Tee<'a>(&'a mut dyn Write, ClippedOutput);

impl Write for Tee<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.1.push(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
