//! Keeps worker processes warm, and runs commands in their sandboxes with fakes answering the
//! calls.

use std::collections::BTreeSet;
use std::io::sink;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use gate_config::{Level, Stage};
use gate_fakes::Session;
use gate_sandbox::paths::TREE;
use gate_sandbox::{End, Exit, FakeServer, Io, Network, Program, Role, Sandbox, Spec, TreeMode};
use gate_workspace::process::command_line;
use gate_workspace::{Cancel, Interrupted, Workspace};
use tracing::debug;

use crate::cache_layer::CacheLayer;
use crate::command::{Command, Execution, RunSettings, Stdio, in_tree};
use crate::config::SandboxConfig;
use crate::fakes::Fakes;
use crate::inputs::SandboxInputs;
use crate::service::kept::Kept;

/// Worker processes whose sandboxes all have one config.
pub struct WorkerPool {
    /// What each of its sandboxes holds.
    pub config: SandboxConfig,
    idle: Mutex<Vec<Sandbox>>,
    /// The services that wait for another test.
    kept: Mutex<Vec<Kept>>,
}

impl WorkerPool {
    /// Works out the config, and starts the first worker. `live` is the stage, if it may reach the
    /// real network. With no `level`, it takes the best that holds.
    pub fn start(
        workspace: &Workspace,
        inputs: SandboxInputs,
        live: Option<&Stage>,
        level: Option<Level>,
    ) -> Result<Self> {
        let (config, sandbox) = SandboxConfig::new(workspace, inputs, live, level)?;
        Ok(Self { config, idle: Mutex::new(vec![sandbox]), kept: Mutex::default() })
    }

    /// Builds a pool for another tree. `extra` adds mounts and programs; the parent's tripwires
    /// always stay. Its variables are the caller's to set.
    pub fn for_tree(&self, tree: PathBuf, extra: &SandboxInputs) -> Self {
        let config = self.config.for_tree(tree, extra);
        Self { config, idle: Mutex::default(), kept: Mutex::default() }
    }

    /// A worker for one thread. It takes a process with its first command, and gives that back when
    /// it is dropped.
    pub fn worker<'a>(&'a self, cancel: &'a Cancel) -> Worker<'a> {
        Worker { pool: self, cancel, sandbox: None, refilled: BTreeSet::new() }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Sandbox>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The plain executor: each command gets a new sandbox from one worker process.
pub struct Worker<'a> {
    pool: &'a WorkerPool,
    cancel: &'a Cancel,
    sandbox: Option<Sandbox>,
    /// The folders that it has compiled for its tests' [`CacheLayer`].
    refilled: BTreeSet<PathBuf>,
}

impl<'a> Worker<'a> {
    /// What its sandboxes hold.
    pub fn config(&self) -> &'a SandboxConfig {
        &self.pool.config
    }

    pub(crate) fn cancel(&self) -> &'a Cancel {
        self.cancel
    }

    pub(crate) fn kept(&self) -> MutexGuard<'a, Vec<Kept>> {
        self.pool.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A worker process that is not this one's.
    pub(crate) fn other_sandbox(&self) -> Result<Sandbox> {
        let config = self.config();
        let idle = self.pool.idle().pop();
        let start = || Sandbox::start(config.level, &config.layout).context("start a sandbox");
        idle.map_or_else(start, Ok)
    }

    /// Runs one command in a new sandbox. A cancelled run is an error.
    pub(crate) fn run(
        &mut self,
        command: &Command,
        settings: &RunSettings,
        stdio: Stdio,
    ) -> Result<Execution> {
        let fakes = self.fakes(settings);
        let exit = self.run_to_any_end(&self.spec(command, settings), stdio, &fakes)?;
        let findings = fakes.findings(&exit.traces);
        if exit.end == End::Cancelled {
            let error = anyhow::Error::new(Interrupted);
            return Err(if findings.leaks.is_empty() { error } else { error.context(AfterALeak) });
        }
        self.refill(settings)?;
        Ok(Execution { findings, exit })
    }

    /// What its sandbox is asked for.
    pub(crate) fn spec(&self, command: &Command, settings: &RunSettings) -> Spec {
        let config = self.config();
        let faked = settings.rules.programs().into_iter().map(|name| (name, Program::Shim));
        // What a mount covers has the host's times.
        let is_shown = |(path, _): &&(PathBuf, _)| {
            !config.layout.mounts.iter().any(|mount| {
                mount.at.strip_prefix(TREE).is_ok_and(|covered| path.starts_with(covered))
            })
        };
        let mut env = config.environment.of(command);
        self.cache_layer(settings).inspect(|layer| layer.apply(&mut env));
        Spec {
            argv: command.argv.clone(),
            env,
            cwd: command.cwd.clone(),
            timeout: settings.timeout,
            dumps_on_quit: command.dumps_on_quit,
            writes_proc: command.writes_proc && config.can_open_proc(),
            role: settings.role,
            tree: settings.tree,
            times: command.times.iter().filter(is_shown).cloned().collect(),
            programs: faked
                .chain(settings.absent.iter().map(|name| (name.clone(), Program::Absent)))
                .collect(),
            ports: settings.rules.ports(),
            own_ports: Vec::new(),
            terminal: settings.terminal,
            forking: settings.forking,
            watch_moves: settings.watch_moves,
            traces_reads: settings.traces_reads,
        }
    }

    /// What answers its calls.
    pub(crate) fn fakes(&self, settings: &RunSettings) -> Fakes {
        let ids: Vec<_> = settings.ids.iter().map(String::as_str).collect();
        let config = self.config();
        let session = Session::new(settings.rules.clone(), &ids, Arc::clone(&config.authority));
        Fakes::new(session.with(config.real_programs.for_session(config.level)))
    }

    /// Runs it in a new sandbox. A cancelled run is an error.
    pub(crate) fn run_spec(
        &mut self,
        spec: &Spec,
        stdio: Stdio,
        fakes: &dyn FakeServer,
    ) -> Result<Exit> {
        let exit = self.run_to_any_end(spec, stdio, fakes)?;
        if exit.end == End::Cancelled { Err(Interrupted.into()) } else { Ok(exit) }
    }

    fn run_to_any_end(
        &mut self,
        spec: &Spec,
        stdio: Stdio,
        fakes: &dyn FakeServer,
    ) -> Result<Exit> {
        let line = || command_line(&spec.argv);
        debug!("starting in a sandbox, in {:?}: {}", spec.cwd, line());
        let mut sandbox = self.sandbox.take().map_or_else(|| self.other_sandbox(), Ok)?;
        let Stdio { stdin, stdout, stderr } = stdio;
        let io = Io {
            stdin,
            stdout: &mut *stdout,
            stderr: stderr.map(|stderr| stderr as _),
            cancel: self.cancel.as_fd(),
        };
        // After an error the process is dropped, and the next command gets a new one.

        let exit = sandbox
            .run(spec, io, fakes)
            .inspect_err(|why| debug!("the sandbox failed ({why}): {}", line()))?;
        debug!("{} after {:.1?}: {}", exit.end, exit.elapsed, line());
        self.sandbox = Some(sandbox);
        Ok(exit)
    }

    /// The one that a command with these settings needs.
    fn cache_layer(&self, settings: &RunSettings) -> Option<&'a CacheLayer> {
        let SandboxConfig { cache_layer, level, .. } = self.config();
        cache_layer.as_ref().filter(|_| *level != Level::Full && settings.role != Role::Toolchain)
    }

    /// Compiles what a test had to, so that the next one need not.
    fn refill(&mut self, test: &RunSettings) -> Result<()> {
        let Some(layer) = self.cache_layer(test) else { return Ok(()) };
        let layout = &self.config().layout;
        if test.role != Role::Test
            || layer.refill.is_empty()
            || test.tree == TreeMode::Direct
            || layout.network == Network::Host
        {
            return Ok(());
        }
        let folders = layer.take_notes(layout, &mut self.refilled);
        let Some(first) = folders.first() else { return Ok(()) };
        let command = Command::new(&layer.refill, first).args(folders.iter().map(|it| in_tree(it)));
        let command = Command { env: layer.refill_env.clone(), ..command };
        let settings = RunSettings {
            role: Role::Toolchain,
            tree: TreeMode::OfTests,
            timeout: test.timeout,
            ..RunSettings::default()
        };
        // What doesn't compile is for the test that needs it to report.
        self.run(&command, &settings, Stdio::joined(&mut sink())).map(drop)
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        // A process that has died is not kept.
        let alive = self.sandbox.take_if(|sandbox| sandbox.rest().is_ok());
        self.pool.idle().extend(alive);
    }
}

/// Goes with [`Interrupted`] if the command had leaked by then.
#[derive(Debug)]
pub struct AfterALeak;

impl std::fmt::Display for AfterALeak {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a command had leaked")
    }
}
