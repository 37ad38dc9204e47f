//! Servers and their copies at `confined`. [`forks`] has the protocol.
//!
//! A server stays under the guard that it started with, and its supervisor stays with it. A copy
//! inherits that guard, so the worker judges its calls as it does any command's. It also enters
//! rules of its own, from which it can't signal or trace the server. All use the worker's one rootfs,
//! which is restored after each command.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use nix::poll::PollTimeout;
use nix::unistd::Pid;
use procfs::process::{MMapPath, Process};
use walkdir::WalkDir;

use super::guard::{AllowedPaths, Guard};
use super::mirror::stamp;
use super::supervisor::{self, Report, Supervisor};
use crate::channel::{Channel, readable};
use crate::forks::{self, MOST_SERVERS, WaitingCopy};
use crate::spec::{self, Forking, Role, Spec, TreeMode};
use crate::startup_changes::StartupChanges;
use crate::{descendants, process};

/// Those that wait to be forked. The one that was used longest ago comes first.
#[derive(Default)]
pub struct Servers(Vec<(Server, Supervisor)>);

/// What the worker knows of a server that is ready.
struct Server {
    number: u64,
    /// How it was started.
    spec: Spec,
    /// From [`Guard::set_aside`].
    listener: Option<OwnedFd>,
    startup_changes: StartupChanges,
    /// The files in the rootfs that it has mapped. A write to one would reach its later copies.
    mapped: Vec<(PathBuf, Option<u64>)>,
}

/// What a running command has to do with servers.
pub struct Part(Stage);

enum Stage {
    None,
    /// It is to become one.
    Starting {
        number: u64,
        spec: Box<Spec>,
        before: Stamps,
    },
    /// It is one that is ready, or a copy of that.
    Ready(Box<Server>),
}

impl Servers {
    /// Starts a command under a guard that has begun for it. None if it was to be a server or a
    /// copy, and can't be.
    pub fn start(
        &mut self,
        spec: &Spec,
        streams: [OwnedFd; 3],
        guard: &mut dyn Guard,
        allowed: &AllowedPaths,
    ) -> Result<Option<(Supervisor, Part)>> {
        self.end_spoiled()?;
        match spec.forking {
            Forking::No => Ok(Some((Supervisor::start(spec, streams, guard)?, Part(Stage::None)))),
            Forking::Serve(number) => {
                let is_test = (spec.role, spec.tree) == (Role::Test, TreeMode::Layered);
                let rules = guard.rules_for_copies()?;
                let Some(rules) = rules.filter(|_| is_test && descendants::can_set_apart()) else {
                    return Ok(None);
                };
                let before = Stamps::take(allowed.restored.clone())?;
                let supervisor = Supervisor::fork(spec, streams, guard, |streams, worker| {
                    serve(spec, streams, &rules, worker)
                })?;
                let spec = Box::new(spec.clone());
                Ok(Some((supervisor, Part(Stage::Starting { number, spec, before }))))
            }
            Forking::From(number) => {
                let fits = |(server, _): &(Server, _)| {
                    server.number == number && forks::starts_alike(&server.spec, spec)
                };
                let Some(index) = self.0.iter().rposition(fits) else { return Ok(None) };
                let (mut server, mut supervisor) = self.0.remove(index);
                server.startup_changes.repeat()?;
                guard.take_up(server.listener.take());
                supervisor.order_copy(&spec.argv, streams)?;
                Ok(Some((supervisor, Part(Stage::Ready(Box::new(server))))))
            }
        }
    }

    /// Keeps a server for later commands. Call it once the rootfs is restored.
    pub fn keep(&mut self, Ready { mut server, supervisor, is_new }: Ready) -> Result<()> {
        if is_new {
            server.mapped.iter_mut().for_each(|(path, then)| *then = stamp_at(path));
        }
        self.0.push((*server, supervisor));
        if self.0.len() > MOST_SERVERS { self.0.remove(0).1.kill() } else { Ok(()) }
    }

    /// Call it while no command runs.
    pub fn end_all(&mut self) -> Result<()> {
        self.0.drain(..).try_for_each(|(_, mut supervisor)| supervisor.kill())
    }

    /// Ends those that have died, or whose mapped files an earlier command has changed.
    fn end_spoiled(&mut self) -> Result<()> {
        for index in (0..self.0.len()).rev() {
            let (server, supervisor) = &self.0[index];
            if readable(&[supervisor.as_fd()], PollTimeout::ZERO)?[0]
                || server.mapped.iter().any(|(path, then)| stamp_at(path) != *then)
            {
                self.0.remove(index).1.kill()?;
            }
        }
        Ok(())
    }
}

/// A server that can be forked, or forked again.
pub struct Ready {
    server: Box<Server>,
    supervisor: Supervisor,
    is_new: bool,
}

/// What is left once every process of a command has ended.
pub struct Settled {
    pub leftovers: Vec<String>,
    /// It was to be a server or a copy, and was not.
    pub no_server: bool,
    pub ready: Option<Ready>,
}

impl Part {
    /// Ends what the command left. Call it before the guard finishes, and the rootfs is restored.
    pub fn settle(self, mut supervisor: Supervisor, guard: &mut dyn Guard) -> Result<Settled> {
        let stayed = supervisor.stayed.take();
        let is_new = matches!(self.0, Stage::Starting { .. });
        let (server, no_server) = match self.0 {
            Stage::None => (None, false),
            Stage::Starting { number, spec, before } => {
                let pid = supervisor.server().filter(|_| stayed.is_some());
                // An error means that its start can't be repeated.
                (pid.and_then(|pid| Server::new(number, *spec, pid, &before).ok()), true)
            }
            Stage::Ready(server) => (Some(server), supervisor.has_failed_to_fork()),
        };
        match (server, stayed) {
            (Some(mut server), Some(leftovers)) => {
                server.listener = guard.set_aside();
                let ready = Some(Ready { server, supervisor, is_new });
                Ok(Settled { leftovers, no_server: false, ready })
            }
            (_, stayed) => {
                if stayed.is_some() {
                    supervisor.kill()?;
                }
                Ok(Settled { leftovers: supervisor.end_leftovers()?, no_server, ready: None })
            }
        }
    }
}

impl Server {
    fn new(number: u64, spec: Spec, pid: Pid, before: &Stamps) -> Result<Box<Self>> {
        let now = Stamps::take(before.tops.clone())?.files;
        let changed = now.iter().filter(|(path, stamp)| before.files.get(*path) != Some(stamp));
        let startup_changes =
            StartupChanges::read(changed.map(|(path, _)| path.clone()).collect())?;
        let maps = Process::new(pid.as_raw())?.maps()?;
        let mapped = maps.into_iter().filter_map(|map| match map.pathname {
            MMapPath::Path(path) if now.contains_key(&path) => Some((path, None)),
            _ => None,
        });
        let mut mapped: Vec<_> = mapped.collect();
        mapped.dedup();
        Ok(Box::new(Self { number, spec, listener: None, startup_changes, mapped }))
    }
}

/// The stamp of each file at or below some folders.
struct Stamps {
    tops: Vec<PathBuf>,
    files: HashMap<PathBuf, u64>,
}

impl Stamps {
    fn take(tops: Vec<PathBuf>) -> Result<Self> {
        let mut files = HashMap::new();
        for entry in tops.iter().flat_map(WalkDir::new) {
            let path = entry?.into_path();
            let stamp = stamp(&path.symlink_metadata()?);
            files.insert(path, stamp);
        }
        Ok(Self { tops, files })
    }
}

fn stamp_at(path: &std::path::Path) -> Option<u64> {
    path.symlink_metadata().ok().as_ref().map(stamp)
}

/// The supervisor of a server, and of each of its copies in turn. Returns when the server is of no
/// more use.
fn serve(
    spec: &Spec,
    mut streams: [OwnedFd; 3],
    rules: &OwnedFd,
    worker: &Channel,
) -> Result<Report> {
    let gave_up = Report::Ended(spec::absent().0);
    let (socket, far_end) = Channel::pair()?;
    streams[0] = far_end.into();
    let Ok(server) = process::launch(spec, streams)? else { return Ok(gave_up) };
    supervisor::report(worker, Report::Started(server.as_raw()))?;
    // A process that the server started would be shared by its copies.
    if !forks::gets_ready(&socket)? || descendants::members()? != [server.as_raw()] {
        return Ok(gave_up);
    }
    descendants::set_apart(server);
    supervisor::report(worker, Report::Serving(server.as_raw()))?;
    // The server writes nothing more, so its socket is readable only if it has died.
    while !readable(&[worker.as_fd(), socket.as_fd()], PollTimeout::NONE)?[1] {
        let (argv, streams) = worker.receive::<Vec<OsString>>()?;
        let streams = streams.try_into().map_err(|_| anyhow!("a copy has no standard streams"))?;
        let Ok(copy) = WaitingCopy::fork(&socket, &[rules.as_fd()], streams) else { break };
        let end = supervisor::follow(copy.start(&argv)?, worker)?;
        let leftovers = descendants::command_lines()?;
        descendants::end_all(Pid::this()).context("end what a forked command left")?;
        supervisor::report(worker, Report::CopyEnded(end, leftovers))?;
    }
    Ok(gave_up)
}
