//! Servers and their copies at `full`. [`forks`] has the protocol.
//!
//! A server inherits the capabilities that joining another sandbox takes. Each copy has a new init,
//! and joins its namespaces.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::thread::CapabilitySet;
use walkdir::WalkDir;

use super::file_states::FileStates;
use super::init::{self, Finished, NAMESPACES};
use super::layers::DiskLayers;
use super::rootfs::{self, ROOTS_HOME, Rootfs};
use super::setup::Setup;
use super::traced::{Launcher, ToTracer};
use crate::channel::Channel;
use crate::forks::{self, MOST_SERVERS, WaitingCopy};
use crate::layout::Layout;
use crate::protocol::{Answer, answer};
use crate::spec::{End, Spec, absent};
use crate::startup_changes::StartupChanges;
use crate::sys::{self, linux};
use crate::{files, paths, process};

/// What a server needs in order to fork into the namespaces of a copy.
const TO_JOIN_A_SANDBOX: CapabilitySet = CapabilitySet::SYS_CHROOT.union(CapabilitySet::SYS_ADMIN);

/// The one that was used longest ago comes first.
#[derive(Default)]
pub struct Servers(Vec<Server>);

impl Servers {
    /// Earlier inits have reported, and take their mounts apart while the next command runs.
    pub fn reap(&mut self) {
        while let Some(pid) =
            waitpid(None, Some(WaitPidFlag::WNOHANG)).ok().as_ref().and_then(WaitStatus::pid)
        {
            self.0.retain(|server| server.init != pid);
        }
    }

    /// Makes it the last.
    pub fn pick(&mut self, number: u64, spec: &Spec) -> Option<&Server> {
        let index = self.0.iter().rposition(|server| server.matches(number, spec))?;
        self.0[index..].rotate_left(1);
        self.0.last()
    }

    /// Past the limit, this ends the one that was used longest ago.
    pub fn add(&mut self, server: Server) -> Result<()> {
        self.0.push(server);
        if self.0.len() > MOST_SERVERS { self.0.remove(0).end() } else { Ok(()) }
    }

    /// Ends the one that was picked or added last.
    pub fn end_last(&mut self) -> Result<()> {
        self.0.pop().map_or(Ok(()), Server::end)
    }
}

/// The worker's hold on a server.
pub struct Server {
    pub number: u64,
    /// How it was started.
    pub spec: Spec,
    pub init: Pid,
    /// Its pid namespace, which holds those of its copies.
    pub pids: OwnedFd,
    pub socket: Channel,
    /// Where its calls and those of its copies are heard, if they are traced.
    pub listener: Option<OwnedFd>,
    pub startup_changes: StartupChanges,
    /// They last as long as its rootfs.
    pub _layers: Option<DiskLayers>,
}

impl Server {
    fn matches(&self, number: u64, spec: &Spec) -> bool {
        self.number == number && forks::starts_alike(&self.spec, spec)
    }

    /// Kills its init, and so the server and any running copy.
    pub fn end(self) -> Result<()> {
        kill(self.init, Signal::SIGKILL).context("end a server")
    }

    /// Starts the init of a copy, and returns it with the channel that it reports on. None if the
    /// server has gone.
    pub fn start_copy(
        &self,
        setup: &Setup,
        spec: &Spec,
        streams: [OwnedFd; 3],
    ) -> Result<Option<(Pid, Channel)>> {
        let (report, to_worker) = Channel::pair()?;
        let own = File::open("/proc/self/ns/pid")?;
        // A process can fork only into a pid namespace below its own, so a go-between makes one
        // there.
        setns(&self.pids, CloneFlags::CLONE_NEWPID).context("enter a server's pid namespace")?;
        let intermediate = linux::fork_into(CloneFlags::empty());
        if intermediate == Ok(None) {
            if linux::fork_into(NAMESPACES | CloneFlags::CLONE_PARENT) != Ok(None) {
                sys::exit_now(0);
            }
            // This /proc is still the worker's, and has the number that the worker knows.
            let pid = || anyhow::Ok(fs::read_link("/proc/self")?.to_string_lossy().parse::<i32>()?);
            let sent = to_worker.send(&answer(pid()), &[]).and_then(|()| {
                init::report(&to_worker, self.run_copy(setup, spec, streams, &to_worker))
            });
            sys::exit_now(i32::from(sent.is_err()));
        }
        setns(own, CloneFlags::CLONE_NEWPID).context("leave a server's pid namespace")?;
        drop(to_worker);
        let Some((pid, _)) = report.try_receive::<Answer<i32>>()? else { return Ok(None) };
        Ok(Some((Pid::from_raw(pid.map_err(anyhow::Error::msg)?), report)))
    }

    fn run_copy(
        &self,
        setup: &Setup,
        spec: &Spec,
        streams: [OwnedFd; 3],
        worker: &Channel,
    ) -> Result<Finished> {
        let rootfs = rootfs::enter(setup, spec)?;
        self.startup_changes.repeat()?;
        let [pids, mounts, ipc] =
            ["pid", "mnt", "ipc"].map(|kind| File::open(format!("/proc/self/ns/{kind}")));
        let namespaces = [pids?, mounts?, ipc?];
        init::drop_privileges(setup, CapabilitySet::empty())?;
        // Nothing has run if this fails, and the runner starts the command in another way.
        let forked =
            WaitingCopy::fork(&self.socket, &namespaces.each_ref().map(AsFd::as_fd), streams);
        let Some(copy) = forked.ok().filter(|copy| check(copy.pid).is_ok()) else {
            return Ok((absent(), None));
        };
        init::finish(setup, init::wait_for(copy.start(&spec.argv)?), &rootfs, worker)
    }
}

/// The server has run the project's code, so the kernel is asked whether the copy is really shut
/// in.
fn check(copy: Pid) -> Result<()> {
    for part in ["root", "ns/mnt", "ns/ipc"] {
        let theirs = files::identity(format!("/proc/{copy}/{part}"))?;
        let own = files::identity(format!("/proc/self/{part}"))?;
        ensure!(theirs == own, "the copy has another {part}");
    }
    Ok(())
}

/// The init of a server. Once that is ready, it reports a good end, then what copies need, and
/// stays.
pub fn run(
    setup: &Setup,
    spec: &Spec,
    streams: [OwnedFd; 3],
    socket: &Channel,
    to_worker: &Channel,
    tracer: Option<ToTracer>,
) -> Result<Finished> {
    let rootfs = rootfs::enter(setup, spec)?;
    init::drop_privileges(setup, TO_JOIN_A_SANDBOX)?;
    let Ok(before) = file_states() else { return Ok((absent(), None)) };
    // A copy's pid comes after its parent's. With one pid used up here the server's is the same, so
    // a pid that it has saved is right in each copy.
    match linux::fork_into(CloneFlags::empty())? {
        Some(child) => drop(waitpid(child, None)?),
        None => sys::exit_now(0),
    }
    let launched = match tracer {
        Some(it) => Launcher::launch(setup.layout, spec, streams, it, (3, TO_JOIN_A_SANDBOX))?.0,
        None => process::launch(spec, streams)?,
    };
    linux::keep_capabilities(CapabilitySet::empty()).context("drop capabilities")?;
    let Ok(server) = launched else { return Ok((absent(), None)) };
    if !forks::gets_ready(socket)? {
        return Ok((absent(), None));
    }
    // A process that the server started would be in none of its copies' sandboxes.
    let is_alone = init::processes()?.all(|pid| pid == server);
    let startup_changes = changes_since(&before, &rootfs, setup.layout);
    let Some(startup_changes) = startup_changes.ok().filter(|_| is_alone) else {
        return Ok((absent(), None));
    };
    let traces = init::traces_in_files(setup, &rootfs)?;
    let pids = File::open("/proc/self/ns/pid")?;
    init::report(to_worker, Ok(((End::Code(0), traces), None)))?;
    to_worker.send(&startup_changes, &[pids.as_fd()])?;
    // Its end would take a running copy with it, so only the worker ends it.
    loop {
        nix::unistd::pause();
    }
}

/// Call it in the rootfs.
fn file_states() -> Result<FileStates> {
    FileStates::take(&["/"], |path| path != Path::new(ROOTS_HOME))
}

/// An error means that the changes can't be repeated.
fn changes_since(before: &FileStates, rootfs: &Rootfs, layout: &Layout) -> Result<StartupChanges> {
    let mut changed: BTreeSet<_> = file_states()?.changed_since(before).into_iter().collect();
    if rootfs.is_layered {
        rootfs.go_to_layer()?;
        for entry in WalkDir::new(".").min_depth(1) {
            let path = Path::new(paths::TREE).join(entry?.relative_path());
            if layout.mounts.iter().all(|mount| mount.at != path) {
                changed.extend(path.parent().map(PathBuf::from));
                changed.extend(path.symlink_metadata().is_ok().then_some(path));
            }
        }
    }
    StartupChanges::read(changed)
}
