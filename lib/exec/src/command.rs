//! One command for a sandbox, and what came of it.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gate_fakes::{Findings, Rules};
use gate_sandbox::{Exit, Forking, Role, TreeMode, paths};

use crate::service::Service;

/// What to run, in the paths that a sandbox has.
#[derive(Clone, Debug, Default)]
pub struct Command {
    /// The program and its arguments.
    pub argv: Vec<OsString>,
    /// The folder that it starts in.
    pub cwd: PathBuf,
    /// What the language's own runner would set.
    pub env: Vec<(String, OsString)>,
    /// A folder to put first on `PATH`.
    pub path: Option<PathBuf>,
    /// It prints its stacks on SIGQUIT.
    pub dumps_on_quit: bool,
    /// It writes to its children's memory through `/proc`, which `confined` otherwise keeps closed.
    pub writes_proc: bool,
    /// For a build tool that judges by file times: paths from the top of the tree, each with the
    /// time that it has for this command in place of the fixed one.
    pub times: Vec<(PathBuf, SystemTime)>,
}

impl Command {
    /// A command that starts in `folder`, which is relative to the top of the tree.
    pub fn new<S: Into<OsString>>(argv: impl IntoIterator<Item = S>, folder: &Path) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            cwd: in_tree(folder),
            ..Self::default()
        }
    }

    /// Adds one argument.
    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.argv.push(arg.into());
        self
    }

    /// Adds several arguments.
    pub fn args<S: Into<OsString>>(self, args: impl IntoIterator<Item = S>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    /// Sets a variable, unless the config's `[env]` names it too.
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
pub struct RunSettings {
    /// The ids of the tests that share it.
    pub ids: Vec<String>,
    /// The fakes that answer its calls.
    pub rules: Rules,
    /// The servers that run beside it. No one sees what they read.
    pub services: Vec<Service>,
    /// Programs that it must not find.
    pub absent: Vec<String>,
    /// How long it may run. None is no limit.
    pub timeout: Option<Duration>,
    /// What it runs, such as a test or a build, which decides what it may write.
    pub role: Role,
    /// How the command sees the snapshot, and whether its writes last.
    pub tree: TreeMode,
    /// Whether the command gets a terminal.
    pub terminal: bool,
    /// Whether it starts a fork server, or is forked from one.
    pub forking: Forking,
    /// At `full`, look for renames and links that fail between the sandbox's mounts.
    pub watch_moves: bool,
    /// Find the files that it uses, for the result cache.
    pub traces_reads: bool,
    /// Set if what its tests print is to be shown as they run.
    pub echo: Option<Printed>,
}

/// Takes a line of a test process's output to what is left of it without its runner's own marks.
pub type Printed = fn(&[u8]) -> Vec<u8>;

/// Where a command's input comes from, and where its output goes.
pub struct Stdio<'a> {
    /// Its input, which is empty if none.
    pub stdin: Option<OwnedFd>,
    /// Takes its output as it comes.
    pub stdout: &'a mut dyn Write,
    /// Takes its error output, which joins `stdout` if none.
    pub stderr: Option<&'a mut dyn Write>,
}

impl<'a> Stdio<'a> {
    /// No input, and both streams to one place.
    pub fn joined(output: &'a mut dyn Write) -> Self {
        Self { stdin: None, stdout: output, stderr: None }
    }

    /// No input, and each stream to its own place.
    pub fn apart(stdout: &'a mut dyn Write, stderr: &'a mut dyn Write) -> Self {
        Self { stdin: None, stdout, stderr: Some(stderr) }
    }
}

/// One run of one command.
#[derive(Clone, Debug)]
pub struct Execution {
    /// How it ended, how long it took and what it left behind.
    pub exit: Exit,
    /// The calls that it made. Its leaks include the packets and sockets that the sandbox blocked.
    pub findings: Findings,
}
