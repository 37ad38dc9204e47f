//! Runs commands in a world's sandboxes, with fakes answering their calls.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use gate_fakes::{Findings, Provider, Rules, Session};
use gate_report::{Leak, LeakKind};
use gate_sandbox::{
    BlockedKind, Changes, End, Exit, Forking, Io, Layout, Program, Role, Sandbox, Services, Spec, TreeMode, paths,
};

use super::{Clipped, World};
use crate::Interrupted;

/// What to run, in the paths that a sandbox has.
#[derive(Clone, Debug, Default)]
pub struct Command {
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
    /// What the language's own runner would set.
    pub env: Vec<(String, OsString)>,
    /// A folder to put first on `PATH`.
    pub path: Option<PathBuf>,
    /// It prints its stacks on SIGQUIT.
    pub dumps_on_quit: bool,
}

impl Command {
    /// `folder` is relative to the top of the tree.
    pub fn new<S: Into<OsString>>(argv: impl IntoIterator<Item = S>, folder: &Path) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), cwd: in_tree(folder), ..Self::default() }
    }

    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.argv.push(arg.into());
        self
    }

    pub fn args<S: Into<OsString>>(self, args: impl IntoIterator<Item = S>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }
}

/// Where a path that is relative to the top of the tree is in a sandbox.
pub fn in_tree(path: &Path) -> PathBuf {
    Path::new(paths::TREE).join(path).components().collect()
}

/// How one sandbox differs from the rest.
#[derive(Clone, Default)]
pub struct Setting {
    /// Of the tests that share it.
    pub ids: Vec<String>,
    pub rules: Rules,
    pub absent: Vec<String>,
    pub timeout: Option<Duration>,
    pub role: Role,
    pub tree: TreeMode,
    pub terminal: bool,
    pub forking: Forking,
}

/// One run of one command.
#[derive(Clone, Debug)]
pub struct Trial {
    pub exit: Exit,
    /// Its leaks include the packets and sockets that the sandbox blocked.
    pub findings: Findings,
}

pub struct ToolOutput {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
    pub leaks: Vec<Leak>,
}

pub struct Desk<'a> {
    pub world: &'a World<'a>,
    layout: &'a Layout,
    /// Where its worker comes from, and goes back to.
    idle: &'a Mutex<Vec<Sandbox>>,
    sandbox: Option<Sandbox>,
}

impl<'a> Desk<'a> {
    pub(super) fn new(world: &'a World, layout: &'a Layout, idle: &'a Mutex<Vec<Sandbox>>) -> Self {
        Self { world, layout, idle, sandbox: idle.lock().unwrap_or_else(PoisonError::into_inner).pop() }
    }

    /// Runs a test, with both of its streams going to `output`.
    pub fn test(&mut self, command: &Command, setting: &Setting, output: &mut dyn Write) -> Result<Trial> {
        self.run(command, setting, None, output, None)
    }

    /// Runs a toolchain's command, and keeps all of its standard output.
    pub fn tool(&mut self, command: &Command, role: Role) -> Result<ToolOutput> {
        let (mut stdout, mut stderr) = (Vec::new(), Clipped::default());
        let trial = self.run(command, &Setting { role, ..Setting::default() }, None, &mut stdout, Some(&mut stderr))?;
        let (stdout, stderr) = (String::from_utf8_lossy(&stdout).into_owned(), stderr.into_text());
        let full = trial.exit.traces.scratch_full || stderr.to_lowercase().contains("no space left on device");
        let succeeded = trial.exit.end == End::Code(0);
        anyhow::ensure!(
            succeeded || !full,
            "the disk is full; free some space, or run `gate clean`\n{}",
            stderr.trim_end()
        );
        Ok(ToolOutput { succeeded, stdout, stderr, leaks: trial.findings.leaks })
    }

    pub fn run<'o>(
        &mut self,
        command: &Command,
        setting: &Setting,
        stdin: Option<OwnedFd>,
        stdout: &'o mut dyn Write,
        stderr: Option<&'o mut dyn Write>,
    ) -> Result<Trial> {
        let world = self.world;
        let launch = |command: &Command, setting: &Setting| self.launch(command, setting, stdin, stdout, stderr);
        match &world.workspace.bare {
            Some(bare) => bare.run(world, command, setting, Box::new(launch)),
            None => launch(command, setting),
        }
    }

    fn launch<'o>(
        &mut self,
        command: &Command,
        setting: &Setting,
        stdin: Option<OwnedFd>,
        stdout: &'o mut dyn Write,
        stderr: Option<&'o mut dyn Write>,
    ) -> Result<Trial> {
        let world = self.world;
        let faked = setting.rules.programs().into_iter().map(|name| (name, Program::Shim));
        let spec = Spec {
            argv: command.argv.clone(),
            env: world.environment.of(command),
            cwd: command.cwd.clone(),
            timeout: setting.timeout,
            dumps_on_quit: command.dumps_on_quit,
            role: setting.role,
            tree: setting.tree,
            programs: faked.chain(setting.absent.iter().map(|name| (name.clone(), Program::Absent))).collect(),
            ports: setting.rules.ports(),
            terminal: setting.terminal,
            forking: setting.forking,
        };
        let ids: Vec<_> = setting.ids.iter().map(String::as_str).collect();
        let fakes = Fakes(Session::new(setting.rules.clone(), &ids, Arc::clone(&world.authority)), false.into());
        let mut sandbox = match self.sandbox.take() {
            Some(sandbox) => sandbox,
            None => Sandbox::start(world.level, self.layout).context("start a sandbox")?,
        };
        let cancel = world.workspace.context.cancel.as_fd();
        // After an error the worker is dropped, and the next command gets a new one.
        let mut exit = sandbox.run(
            &spec,
            Io { stdin, stdout: &mut *stdout, stderr: stderr.map(|stderr| stderr as _), cancel },
            &fakes,
        )?;
        self.sandbox = Some(sandbox);
        if exit.end == End::Cancelled {
            return Err(Interrupted.into());
        }
        // What a server did to its fakes, its copies would not have done to theirs.
        exit.traces.no_server |= matches!(spec.forking, Forking::Serve(_)) && fakes.1.into_inner();
        let mut findings = fakes.0.finish();
        findings.more_leaks += exit.traces.more_blocked;
        findings.leaks.extend(exit.traces.blocked.iter().map(|blocked| {
            let kind = match blocked.kind {
                BlockedKind::Network => LeakKind::Network,
                BlockedKind::Socket => LeakKind::Socket,
                BlockedKind::Exec => LeakKind::Exec,
            };
            Leak { count: blocked.count, ..Leak::new(kind, &blocked.target) }
        }));
        Ok(Trial { exit, findings })
    }
}

impl Drop for Desk<'_> {
    fn drop(&mut self) {
        // A worker that has died is not kept, and the next command gets a new one.
        let alive = self.sandbox.take_if(|sandbox| sandbox.rest().is_ok());
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).extend(alive);
    }
}

/// Joins the sandbox to the fakes, which know nothing of each other. The flag says that they were used.
struct Fakes(Session, AtomicBool);

impl Services for Fakes {
    fn call(&self, stream: UnixStream, changes: &dyn Changes) {
        self.1.store(true, Ordering::Relaxed);
        self.0.serve_call(stream, &Provided(changes));
    }

    fn web(&self, stream: TcpStream, dialled: SocketAddr) {
        self.1.store(true, Ordering::Relaxed);
        self.0.serve_web_as(stream, dialled);
    }

    fn dns(&self, query: &[u8]) -> Option<Vec<u8>> {
        self.0.answer_dns(query)
    }

    fn close(&self) {
        self.0.close();
    }
}

struct Provided<'a>(&'a dyn Changes);

impl Provider for Provided<'_> {
    fn add_program(&self, name: &str) -> io::Result<()> {
        self.0.add_shim(name)
    }

    fn open_port(&self, address: SocketAddr) -> io::Result<()> {
        self.0.open_port(address)
    }
}
