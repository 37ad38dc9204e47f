//! Runs some of a suite's listed tests in one pytest process, and reads their results.
//!
//! Wherever that changes nothing, the process is a fork of a pytest that has already collected
//! them: a fork server. A server is refused if its start did something that a test must be seen to
//! do for itself. Its tests then import only their own files, at every level.

use std::collections::{BTreeSet, HashMap};
use std::io::{Write, sink};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use gate_suite::{
    BatchResult, Command, Context, End, Execution, Executor, Forking, Key, Lines, Outcome,
    RunSettings, Stdio, TreeMode, digest,
};
use tracing::debug;

use crate::import_hints::{self, MissingModule};
use crate::invocation::{DriverOption, Fitted, Pytest};
use crate::records::{Details, Reader, Test};

/// Runs tests, which it is given by their places in `tests`.
pub struct Runner {
    /// How the suite starts pytest.
    pub pytest: Pytest,
    /// In pytest's order. Empty until the suite is listed.
    pub tests: Vec<Test>,
    /// For each test's name, its place in `tests`.
    pub indexes: HashMap<String, usize>,
    /// The fork servers that no worker should try again, by number.
    refused: Mutex<Vec<u64>>,
    /// Whether every file may be imported, by surroundings.
    probed: Mutex<Vec<(Key, bool)>>,
}

impl Runner {
    /// One that knows no test yet.
    pub fn new(pytest: Pytest) -> Self {
        Self {
            pytest,
            tests: Vec::new(),
            indexes: HashMap::new(),
            refused: Mutex::default(),
            probed: Mutex::default(),
        }
    }

    fn files_of(&self, tests: &[usize]) -> Vec<&Path> {
        let files = tests.iter().map(|index| self.tests[*index].file.as_path());
        Vec::from_iter(BTreeSet::from_iter(files))
    }

    /// The option of this name, once for each file of these tests.
    fn file_options(&self, name: &'static str, tests: &[usize]) -> Vec<DriverOption> {
        self.files_of(tests).into_iter().map(|file| (name, file.into())).collect()
    }

    /// What has the driver run these tests.
    fn options(&self, tests: &[usize], imports: Imports) -> Vec<DriverOption> {
        let files = match imports {
            Imports::EveryFile => self.file_options("--file", tests),
            Imports::OwnFiles => self.file_options("--only", tests),
        };
        let named = tests.iter().map(|index| {
            let Test { place, name, .. } = &self.tests[*index];
            ("--test", format!("{place} {name}").into())
        });
        files.into_iter().chain(named).collect()
    }

    /// What runs these tests in a process of their own.
    pub fn command(&self, tests: &[usize]) -> Command {
        self.pytest.command("run", &Fitted::outline(self.options(tests, Imports::EveryFile)))
    }

    /// Runs tests in one process. Also returns what else the driver knows of each.
    pub fn run(
        &self,
        tests: &[usize],
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<(BatchResult, Vec<Details>)> {
        let mut reader = Reader::new(tests.len(), context.snapshot);
        let mut lines = Lines::new(|line| reader.take(line));
        let execution = self.execute(tests, context, settings, &mut lines)?;
        lines.finish();
        let (mut reported, details) = reader.finish(execution.exit.end);
        for ((index, reported), details) in tests.iter().zip(&mut reported).zip(&details) {
            let mut missing = details.missing.clone();
            if matches!(reported.outcome, None | Some(Outcome::Fail)) {
                missing
                    .extend(MissingModule::named_in(&reported.output, &self.pytest.root.folder)?);
            } else if let Some(change) = self.change_since_listing(&self.tests[*index], details) {
                reported.unjudged = true;
                reported.reason = Some(change);
            }
            reported.hints = import_hints::hints(&missing, &self.pytest.packages, context)?;
        }
        Ok((BatchResult { reported, execution }, details))
    }

    /// How this collection differs from the listing, if that leaves the test without a verdict.
    fn change_since_listing(&self, test: &Test, details: &Details) -> Option<String> {
        // A repeated name is listed with a number after it.
        if let Some(other) = &details.name
            && !test.name.starts_with(other)
            && self.indexes.contains_key(other)
        {
            return Some(format!(
                "its id changes between collections, and {other} took its place; give it a fixed id"
            ));
        }
        (details.file_size > test.file_size).then(|| {
            format!(
                "its file now has {} tests, and {} were listed; collect the same ones each time",
                details.file_size, test.file_size
            )
        })
    }

    /// Forks the best server that will do. With none, the tests get a process of their own.
    fn execute(
        &self,
        tests: &[usize],
        context: &mut Context,
        settings: &RunSettings,
        output: &mut dyn Write,
    ) -> Result<Execution> {
        let obstacles = [
            (!self.pytest.may_fork, "its suite has fork = false"),
            (!context.sandbox.can_fork(), "this level can't fork on this system"),
            (!context.is_direct(), "its command is changed on the way to the sandbox"),
            (settings.tree != TreeMode::Layered, "it has no private layer on the tree"),
            (settings.terminal, "it needs a terminal"),
            (settings.watch_moves, "its moves of files are watched"),
        ];
        let obstacle = obstacles.iter().find(|(applies, _)| *applies).map(|(_, why)| *why);
        let mut fitted = Fitted::new(self.options(tests, Imports::EveryFile), context.work_dir)?;
        let mut fork = |imports, fitted: &Fitted, context: &mut Context| {
            if obstacle.is_some() {
                return Ok(None);
            }
            let only = if imports == Imports::OwnFiles { tests } else { &[] };
            let mut options = self.file_options("--only", only);
            options.push(("--level", context.sandbox.level.as_str().into()));
            let command = self.pytest.command("serve", &options);
            let run = self.pytest.command("run", &fitted.options);
            self.fork(&Server { command, imports }, &run, context, settings, output)
        };
        if let Some(execution) = fork(Imports::EveryFile, &fitted, context)? {
            return Ok(execution);
        }
        // One file's server may still do, as it may write to the tree.
        if self.pytest.file_count <= 1 || !self.may_import_every_file(context, settings)? {
            fitted = Fitted::new(self.options(tests, Imports::OwnFiles), context.work_dir)?;
            // Only a file with other tests is worth a start of its own.
            if self.files_of(tests).len() == 1
                && self.tests[tests[0]].file_size > tests.len()
                && let Some(execution) = fork(Imports::OwnFiles, &fitted, context)?
            {
                return Ok(execution);
            }
        }
        let why = obstacle.unwrap_or("no fork server that it could use is fit");
        debug!("{:?} is not forked: {why}", settings.ids);
        context.test(&self.pytest.command("run", &fitted.options), settings, output)
    }

    /// Runs `command` as a fork of this server. None if the server is refused.
    fn fork(
        &self,
        server: &Server,
        command: &Command,
        context: &mut Context,
        settings: &RunSettings,
        output: &mut dyn Write,
    ) -> Result<Option<Execution>> {
        // What a server read counts for its own suite's results.
        let name = (&server.command.argv, &self.pytest.suffix, surroundings(settings));
        let number = u64::from_str_radix(&digest(&name), 16)?;
        if lock(&self.refused).contains(&number) {
            return Ok(None);
        }
        let forked = RunSettings { forking: Forking::From(number), ..settings.clone() };
        let mut execution = context.test(command, &forked, output)?;
        if execution.exit.traces.no_server
            && server.start(Forking::Serve(number), context, settings)?
        {
            execution = context.test(command, &forked, output)?;
        }
        if execution.exit.traces.no_server {
            lock(&self.refused).push(number);
            return Ok(None);
        }
        Ok(Some(execution))
    }

    /// Whether a server of the whole suite would be fit. So a test has the same modules around it,
    /// whether it is forked or not.
    fn may_import_every_file(&self, context: &mut Context, settings: &RunSettings) -> Result<bool> {
        let key = surroundings(settings);
        let mut probed = lock(&self.probed);
        if let Some((_, is_fit)) = probed.iter().find(|(known, _)| *known == key) {
            return Ok(*is_fit);
        }
        let probe =
            Server { command: self.pytest.command("probe", &[]), imports: Imports::EveryFile };
        let is_fit = probe.start(Forking::No, context, settings)?;
        probed.push((key, is_fit));
        Ok(is_fit)
    }
}

/// What of a test's settings can change what its imports do.
pub fn surroundings(settings: &RunSettings) -> Key {
    let RunSettings { absent, rules, services, .. } = settings;
    Key::of(&(absent, rules.programs(), rules.ports(), rules.network(), services))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Which test files a process imports.
#[derive(Clone, Copy, PartialEq)]
enum Imports {
    /// As under pytest.
    EveryFile,
    /// Only those of its tests, so that what an import does falls on no other file's tests.
    OwnFiles,
}

/// A pytest that collects the whole suite or one file, and waits to be forked.
struct Server {
    /// What starts it.
    command: Command,
    imports: Imports,
}

impl Server {
    /// Starts it in this worker, and returns whether it may be used.
    fn start(
        &self,
        forking: Forking,
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<bool> {
        let timeout = settings.timeout.max(Some(context.workspace.config.timeout()));
        let settings = RunSettings { forking, timeout, terminal: false, ..settings.clone() };
        // With a pipe for each stream, the driver can tell which of its descriptors stands for
        // which.
        let Execution { exit, findings } =
            context.execute(&self.command, &settings, Stdio::apart(&mut sink(), &mut sink()))?;
        let refusal = if exit.end != End::Code(0) || exit.traces.no_server {
            "it did not get ready to fork"
        } else if !findings.leaks.is_empty() || findings.more_leaks > 0 {
            "it leaked"
        } else if findings.was_called {
            // The tests forked from it would lack that call.
            "it called a fake"
        } else if !exit.traces.leftovers.is_empty() {
            "it left a process"
        } else if self.imports == Imports::EveryFile && !exit.traces.written.is_empty() {
            // Each fork is noted for the server's writes, and one file's are not another's.
            "it wrote to the tree"
        } else {
            return Ok(true);
        };
        debug!("the fork server for {:?} is refused: {refusal}", settings.ids);
        Ok(false)
    }
}
