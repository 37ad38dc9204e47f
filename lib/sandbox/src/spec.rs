//! One command: what to run, who answers its calls, and how it ended.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::layout::Programs;
use crate::reads::Reads;
use crate::tree_changes::TreeChanges;

/// Paths here are the ones in [`paths`](crate::paths) and each mount's `at`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    /// The program is looked up on the `PATH` in `env`.
    pub argv: Vec<OsString>,
    /// The whole environment.
    pub env: BTreeMap<OsString, OsString>,
    /// The folder that it starts in.
    #[serde(with = "crate::raw_paths")]
    pub cwd: PathBuf,
    /// With none, it may run for ever.
    pub timeout: Option<Duration>,
    /// At the timeout, send SIGQUIT first, so that the command can say where it was.
    pub dumps_on_quit: bool,
    /// At `confined`, it may write what its user may in `/proc`, as it can at `full`.
    pub writes_proc: bool,
    /// Decides which mounts it may write.
    pub role: Role,
    /// Decides where its writes to the tree go.
    pub tree: TreeMode,
    /// Paths from the top of the tree that have these times for this command alone, in place of the
    /// fixed one. For a build tool that judges by them.
    #[serde(with = "crate::raw_paths")]
    pub times: Vec<(PathBuf, SystemTime)>,
    /// On top of the layout's.
    pub programs: Programs,
    /// Listeners that lead to [`FakeServer::web`], besides the usual two.
    pub ports: Vec<SocketAddr>,
    /// TCP ports that it may bind and dial whoever else has them. At `confined` on Linux a free
    /// one stands in for each.
    pub own_ports: Vec<u16>,
    /// Standard input is a terminal, and output goes there too.
    pub terminal: bool,
    /// Whether it is a server, a copy of one, or neither.
    pub forking: Forking,
    /// At `full`, see renames and links that fail between the sandbox's mounts. That takes the one
    /// seccomp listener that a process tree can have, so no `confined` gate can run inside.
    /// `confined` always sees them.
    pub watch_moves: bool,
    /// On Linux, at `full` and `confined`, find its [`Traces::reads`]. At `full` that too takes the
    /// listener, and a command that asks for it is ended.
    pub traces_reads: bool,
}

/// Saves a slow start: one command starts once and stays, and later ones are copies of it, each in
/// a fresh sandbox. Only Linux offers it, at `full` and `confined`. A server is known by its number,
/// `env`, `cwd` and `programs`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Forking {
    /// The command starts afresh.
    #[default]
    No,
    /// The command ends with 0 as soon as it is ready to be forked, and stays in this worker.
    Serve(u64),
    /// That server forks, and its copy does what `argv` would.
    From(u64),
}

/// What a command is for, which decides what it may write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Writes nothing that lasts.
    #[default]
    Test,
    /// Writes the output mounts.
    Build,
    /// Runs none of the project's code, so it may also write the operator's caches.
    Toolchain,
}

/// How a command gets the tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TreeMode {
    /// A private layer on the tree.
    #[default]
    Layered,
    /// A private copy, on one mount with the temp folder and HOME.
    Copied,
    /// The layout's folder itself: writes last.
    Direct,
    /// Like `Layered`. Below `full` it has the real path at which this worker's tests get it.
    OfTests,
}

/// A command's standard streams, and the means to cancel it.
pub struct Io<'a> {
    /// Empty if none.
    pub stdin: Option<OwnedFd>,
    /// Gets the output as it comes.
    pub stdout: &'a mut dyn Write,
    /// Joins `stdout` if none.
    pub stderr: Option<&'a mut dyn Write>,
    /// The command is ended when this becomes readable.
    pub cancel: BorrowedFd<'a>,
}

/// Answers what a command asks of fake programs, web servers and DNS. Each connection is served on
/// its own thread.
pub trait FakeServer: Sync {
    /// Serves one connection from a shim or from `gate fake`.
    fn call(&self, stream: UnixStream, changes: &dyn Changes);
    /// `dialled` is the address that the command asked for, which below `full` is not the stream's
    /// own.
    fn web(&self, stream: TcpStream, dialled: SocketAddr);
    /// Answers one DNS message. With None, nothing is sent.
    fn dns(&self, query: &[u8]) -> Option<Vec<u8>>;
    /// The addresses that fail and are not recorded as blocked.
    fn dead_ends(&self) -> Vec<DeadEnd>;
    /// Every process has ended, so nothing should keep a connection waiting.
    fn close(&self);
    /// How much of the command's start doesn't count toward its timeout. None while that goes on.
    fn untimed(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }
}

/// What a service may add to the sandbox of a running command.
pub trait Changes {
    /// Makes a program of this name lead to [`FakeServer::call`].
    fn add_shim(&self, name: &str) -> io::Result<()>;
    /// Makes this address lead to [`FakeServer::web`].
    fn open_port(&self, address: SocketAddr) -> io::Result<()>;
    /// Takes up [`FakeServer::dead_ends`], which have changed.
    fn renew_dead_ends(&self) -> io::Result<()>;
    /// What has been blocked so far, which the command's [`Exit`] then lacks.
    fn take_blocked(&self) -> io::Result<Traces>;
}

/// An address that would be blocked, and that a command is meant to find dead.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DeadEnd {
    /// An IPv4 address is never in its IPv6 form.
    pub ip: IpAddr,
    /// With none, every port.
    pub port: Option<u16>,
    /// What is sent there is dropped, and not refused.
    pub is_silent: bool,
}

impl DeadEnd {
    /// The first that has this address.
    pub(crate) fn find(all: &[Self], to: SocketAddr) -> Option<Self> {
        let has = |end: &Self| end.ip == to.ip() && end.port.is_none_or(|port| port == to.port());
        all.iter().copied().find(has)
    }
}

/// The result of one command.
#[derive(Clone, Debug)]
pub struct Exit {
    /// Its exit status, or why the gate ended it.
    pub end: End,
    /// Without the wait for leftover processes.
    pub elapsed: Duration,
    /// What it tried, and left behind.
    pub traces: Traces,
}

/// Why a command stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    /// It exited by itself.
    Code(i32),
    /// The signal with this number ended it.
    Signal(i32),
    /// It ran past [`Spec::timeout`].
    TimedOut,
    /// It printed more than the limit.
    Flooded,
    /// [`Io::cancel`] became readable.
    Cancelled,
}

/// Follows "it", as in "it exited 2".
impl fmt::Display for End {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(formatter, "exited {code}"),
            Self::Signal(signal) => {
                write!(
                    formatter,
                    "was ended by {}",
                    Signal::try_from(signal).map_or("a signal", Signal::as_str)
                )
            }
            Self::TimedOut => formatter.write_str("timed out"),
            Self::Flooded => formatter.write_str("printed too much"),
            Self::Cancelled => formatter.write_str("was interrupted"),
        }
    }
}

/// How a command ends that had no server to be forked from. It is never a success.
pub(crate) fn absent() -> (End, Traces) {
    (End::Code(126), Traces { no_server: true, ..Traces::default() })
}

/// What a command tried, and left behind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traces {
    /// One entry for each target.
    pub blocked: Vec<Blocked>,
    /// Attempts past the limit on how many are stored.
    pub more_blocked: u64,
    /// The command lines of processes that had not ended by themselves once all were idle.
    pub leftovers: Vec<String>,
    /// Paths in the tree that it wrote or removed.
    pub written: Vec<String>,
    /// What became of them, with [`Layout::keeps_changes`](crate::Layout::keeps_changes).
    pub changes: Option<Box<TreeChanges>>,
    /// No space or no inode was left when it ended.
    pub scratch_full: bool,
    /// The server can't be forked; or there was none to fork, and nothing ran.
    pub no_server: bool,
    /// What the sandbox itself was seen to do to the command. Only this can excuse a failure. Of
    /// several, the last.
    pub interference: Option<Interference>,
    /// The files that it used, if it was traced. A copy's are without its server's.
    pub reads: Option<Reads>,
}

/// A call that failed because of how the sandbox is built, and would have worked on a plain
/// machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interference {
    /// A rename or link gave EXDEV. With [`TreeMode::Copied`] it would not.
    CrossMount,
    /// A port was held by another of this run's sandboxes. With no other running it would be free.
    PortTaken,
    /// Its reads were traced, and that [disturbed](Reads::was_disturbed) or slowed it.
    Tracing,
}

impl Traces {
    /// The limit on `leftovers` and on `written`.
    const MOST_NAMED: usize = 1000;
    const MOST_BLOCKED: usize = 100;

    /// Cuts a list of names to the limit. A last entry stands for the rest, so that excusing each
    /// name in the list doesn't excuse those left out.
    pub(crate) fn capped(names: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut names: Vec<_> = names.into_iter().take(Self::MOST_NAMED + 1).collect();
        if let Some(rest) = names.get_mut(Self::MOST_NAMED) {
            *rest = "(and more)".into();
        }
        names
    }

    /// Moves the refused attempts of `other` here.
    pub fn take_blocked_from(&mut self, other: &mut Self) {
        self.blocked.append(&mut other.blocked);
        self.more_blocked += std::mem::take(&mut other.more_blocked);
    }

    /// Counts one refused attempt.
    pub(crate) fn block(&mut self, kind: BlockedKind, target: String) {
        if let Some(seen) =
            self.blocked.iter_mut().find(|seen| seen.kind == kind && seen.target == target)
        {
            seen.count += 1;
        } else if self.blocked.len() < Self::MOST_BLOCKED {
            self.blocked.push(Blocked { kind, target, count: 1 });
        } else {
            self.more_blocked += 1;
        }
    }
}

/// Something that a command tried to reach, and was refused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blocked {
    /// How to read `target`.
    pub kind: BlockedKind,
    /// The address, socket or command line.
    pub target: String,
    /// How often it was tried.
    pub count: u64,
}

/// What a [`Blocked`] target is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlockedKind {
    /// `ADDRESS:PORT`.
    Network,
    /// One of the host's unix sockets.
    Socket,
    /// The command line of a real CLI that it tried to run by its path.
    Exec,
}
