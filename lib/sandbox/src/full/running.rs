//! The worker's side of a command: starts its init, signals it, and takes its report.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use nix::poll::PollTimeout;
use nix::sched::CloneFlags;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::file_states::CoarseTime;
use super::init::{self, NAMESPACES, Report};
use super::layers::{DiskLayers, Place};
use super::rootfs::{self, ReusableRootfs};
use super::server::{self, Server, Servers};
use super::setup::Setup;
use super::traced::{ToTracer, Tracing};
use crate::channel::{Channel, retry};
use crate::protocol::Ended;
use crate::spec::{self, End, Forking, Role, Spec, Traces, TreeMode};

/// How many milliseconds pass between two looks at how much a test has written to disk.
const DISK_CHECK_MS: u16 = 500;

/// What the worker keeps from one command to the next, to start that sooner.
#[derive(Default)]
pub struct KeptState {
    servers: Servers,
    /// The last test's rootfs, if the next may have it.
    pub untouched: Option<(ReusableRootfs, Option<DiskLayers>)>,
}

/// A command's init, and where it reports.
pub struct Running {
    init: Pid,
    pub report: Channel,
    killed: bool,
    kind: Kind,
    layers: Option<DiskLayers>,
    /// How many bytes a test's layers on disk may hold. No mount option can limit those.
    disk_limit: Option<u64>,
    disk_checked: Instant,
    tracing: Option<Tracing>,
}

enum Kind {
    Ordinary,
    /// Not ready yet.
    Server {
        number: u64,
        spec: Box<Spec>,
        socket: Channel,
    },
    /// Of the last server.
    Copy,
}

impl Running {
    /// None if the command was to be forked from a server that is not there.
    pub fn start(
        setup: &mut Setup,
        kept: &mut KeptState,
        spec: Spec,
        streams: Vec<OwnedFd>,
    ) -> Result<Option<Self>> {
        kept.servers.reap();
        let mut streams: [_; 3] =
            streams.try_into().map_err(|_| anyhow!("the runner sent no standard streams"))?;

        let untouched = kept.untouched.take();
        let rearranged = setup.bins.arrange(&spec.programs)?;
        let untouched = untouched.filter(|_| can_reuse(&spec) && !rearranged);
        let (untouched, layers) = match untouched {
            Some((reusable, layers)) => (Some(reusable), layers),
            None if setup.template.layers == Place::Disk => (None, Some(DiskLayers::new()?)),
            None => (None, None),
        };
        setup.disk_layers = layers.as_ref().map(|layers| layers.path().into());
        let disk_limit =
            (layers.is_some() && spec.role == Role::Test).then_some(setup.layout.limits.scratch);
        let starts_traced = spec.traces_reads && !matches!(spec.forking, Forking::From(_));
        let (mut tracing, tracer) =
            starts_traced.then(|| Tracing::awaiting(setup.layout)).transpose()?.flatten().unzip();
        let ((init, report), kind) = match spec.forking {
            Forking::No => {
                (start_ordinary(setup, &spec, streams, untouched, tracer)?, Kind::Ordinary)
            }
            Forking::Serve(number) => {
                let (socket, far_end) = Channel::pair()?;
                streams[0] = far_end.into();
                let serve =
                    |worker: &Channel| server::run(setup, &spec, streams, &socket, worker, tracer);
                (
                    init::start(NAMESPACES, serve)?,
                    Kind::Server { number, spec: Box::new(spec), socket },
                )
            }
            Forking::From(number) => {
                let Some(server) = kept.servers.pick(number, &spec) else { return Ok(None) };
                let listener = server.listener.as_ref();
                tracing = listener.map(|it| Tracing::of_copy(setup.layout, it)).transpose()?;
                match server.start_copy(setup, &spec, streams)? {
                    Some(started) => (started, Kind::Copy),
                    None => return kept.servers.end_last().map(|()| None),
                }
            }
        };
        let disk_checked = Instant::now();
        let killed = false;
        Ok(Some(Self { init, report, killed, kind, layers, disk_limit, disk_checked, tracing }))
    }

    /// What to wait on before [`Self::hear`], if the command is traced.
    pub fn calls(&self) -> Option<BorrowedFd<'_>> {
        self.tracing.as_ref().filter(|_| !self.killed).and_then(Tracing::descriptor)
    }

    /// Takes one traced call.
    pub fn hear(&mut self, kept: &mut KeptState) -> Result<()> {
        let goes_on = self.tracing.as_mut().map_or(Ok(true), Tracing::hear)?;
        if goes_on { Ok(()) } else { self.kill(kept) }
    }

    /// How long the worker may wait before it calls [`Self::limit_disk`].
    pub fn next_check(&self) -> PollTimeout {
        self.disk_limit.filter(|_| !self.killed).map(|_| DISK_CHECK_MS).into()
    }

    /// Kills a test that has written too much to disk.
    pub fn limit_disk(&mut self, kept: &mut KeptState) -> Result<()> {
        if self.killed || self.disk_checked.elapsed().as_millis() < DISK_CHECK_MS.into() {
            return Ok(());
        }
        let is_full = self.fills_disk();
        self.disk_checked = Instant::now();
        if is_full { self.kill(kept) } else { Ok(()) }
    }

    fn fills_disk(&self) -> bool {
        self.layers.as_ref().zip(self.disk_limit).is_some_and(|(layers, limit)| layers.fills(limit))
    }

    /// Sends SIGQUIT, which the init passes on to the command.
    pub fn quit(&self) -> Result<()> {
        Ok(kill(self.init, Signal::SIGQUIT)?)
    }

    /// Kills the init, and so every process in its namespace.
    pub fn kill(&mut self, kept: &mut KeptState) -> Result<()> {
        kill(self.init, Signal::SIGKILL)?;
        // The server may be what hangs, and its unreaped child would keep this init from ending.
        if !std::mem::replace(&mut self.killed, true) && matches!(self.kind, Kind::Copy) {
            kept.servers.end_last()?;
        }
        Ok(())
    }

    /// The init has hung up.
    pub fn finish_unreported(self) -> Result<Ended> {
        // An init can be reaped only after every process in its namespace has gone.
        let status = retry(|| waitpid(self.init, None))?;
        let scratch_full = self.fills_disk();
        let reads = self.tracing.and_then(Tracing::finish).map(|(reads, _)| reads);
        let traces = Traces { scratch_full, reads, ..Traces::default() };
        Ok(match self.killed {
            true => Ok((End::Signal(Signal::SIGKILL as i32), traces)),
            false => Err(format!("the sandbox's init process died: {status:?}")),
        })
    }

    /// Takes the init's last report, and keeps its rootfs or server for later commands.
    pub fn finish(
        mut self,
        report: Report,
        descriptors: Vec<OwnedFd>,
        kept: &mut KeptState,
    ) -> Result<Ended> {
        let Report { mut ended, untouched } = report;
        let (reads, listener) = self.tracing.take().and_then(Tracing::finish).unzip();
        if let Ok((_, traces)) = &mut ended {
            traces.reads = reads;
            traces.scratch_full |= self.fills_disk();
        }
        kept.untouched = untouched
            .map(|file_states| ReusableRootfs::received(file_states, descriptors))
            .transpose()?
            .map(|reusable| (reusable, self.layers.take()));
        let served = ended.as_ref().is_ok_and(|(_, traces)| !traces.no_server);
        match self.kind {
            Kind::Server { number, spec, socket } if served && !self.killed => {
                let (startup_changes, mut descriptors) = self.report.receive()?;
                let pids = descriptors.pop().context("a server's init sent no namespace")?;
                kept.servers.add(Server {
                    number,
                    spec: *spec,
                    init: self.init,
                    pids,
                    socket,
                    listener,
                    startup_changes,
                    _layers: self.layers,
                })?;
            }
            // Its processes must be gone before the next command, on which their packets would
            // fall.
            Kind::Server { .. } => {
                retry(|| waitpid(self.init, None))?;
                let (end, absent) = spec::absent();
                return Ok(ended.map(|(_, traces)| (end, Traces { reads: traces.reads, ..absent })));
            }
            Kind::Copy if !served && !self.killed => kept.servers.end_last()?,
            Kind::Copy | Kind::Ordinary => {}
        }
        Ok(ended)
    }
}

/// Whether the command may share a rootfs with the tests before and after it.
fn can_reuse(spec: &Spec) -> bool {
    (spec.forking, spec.role, spec.tree) == (Forking::No, Role::Test, TreeMode::Layered)
}

/// Starts the init of a command that is neither a server nor a copy of one: in a new rootfs, or in
/// one that the last test left untouched.
fn start_ordinary(
    setup: &Setup,
    spec: &Spec,
    streams: [OwnedFd; 3],
    untouched: Option<ReusableRootfs>,
    tracer: Option<ToTracer>,
) -> Result<(Pid, Channel)> {
    let namespaces =
        if untouched.is_some() { NAMESPACES - CloneFlags::CLONE_NEWNS } else { NAMESPACES };
    init::start(namespaces, |worker| {
        if spec.role == Role::Toolchain {
            setup.users.become_operator()?;
        }
        let reusable = match untouched {
            Some(reusable) => reusable.enter(setup).map(|()| reusable)?,
            None => match rootfs::enter(setup, spec)? {
                rootfs if rootfs.is_layered && can_reuse(spec) => {
                    ReusableRootfs::new(rootfs, setup)?
                }
                // A whole copy of the tree would take too long to look over.
                rootfs => return init::run(setup, spec, streams, &rootfs, worker, tracer),
            },
        };
        let began = CoarseTime::now()?;
        let (ran, _) = init::run(setup, spec, streams, &reusable.rootfs, worker, tracer)?;
        Ok((ran, reusable.is_untouched(setup, began).then_some(reusable)))
    })
}
