//! Pid 1 of a command's namespace: starts the command, and ends what it leaves behind.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::resource::Resource;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

use super::file_states::{self, FileStates};
use super::moves;
use super::rootfs::{self, ReusableRootfs, Rootfs};
use super::setup::Setup;
use super::traced::{Launcher, TO_CHOOSE_PIDS, ToTracer};
use crate::channel::Channel;
use crate::protocol::{Ended, Progress, answer};
use crate::spec::{End, Spec, Traces};
use crate::sys::{self, linux};
use crate::{descendants, process};

/// What each command has to itself.
pub const NAMESPACES: CloneFlags =
    CloneFlags::CLONE_NEWNS.union(CloneFlags::CLONE_NEWPID).union(CloneFlags::CLONE_NEWIPC);

/// How the command ended, and its rootfs if another test may have that.
pub type Finished = ((End, Traces), Option<ReusableRootfs>);

/// [`Finished`] as it crosses. A rootfs's descriptors come with its file states.
#[derive(Serialize, Deserialize)]
pub struct Report<S = FileStates> {
    pub ended: Ended,
    pub untouched: Option<S>,
}

/// Forks an init that does `work`, reports and exits. Returns it, and the worker's end of the
/// channel between them.
pub fn start(
    namespaces: CloneFlags,
    work: impl FnOnce(&Channel) -> Result<Finished>,
) -> Result<(Pid, Channel)> {
    let (channel, to_worker) = Channel::pair()?;
    let Some(init) = linux::fork_into(namespaces).context("make the command's namespaces")? else {
        drop(channel);
        sys::exit_now(i32::from(report(&to_worker, work(&to_worker)).is_err()));
    };
    Ok((init, channel))
}

/// Sends the worker a [`Report`], with the rootfs if it can be used again.
pub fn report(to_worker: &Channel, finished: Result<Finished>) -> Result<()> {
    let (ended, untouched) = match answer(finished) {
        Ok((ran, untouched)) => (Ok(ran), untouched),
        Err(error) => (Err(error), None),
    };
    let descriptors: Vec<_> = untouched.iter().flat_map(ReusableRootfs::descriptors).collect();
    let untouched = untouched.as_ref().map(|reusable| &reusable.file_states);
    to_worker.send(&Progress::Other(Report { ended, untouched }), &descriptors)
}

/// Runs the command to its end, with no capabilities. Call it in a populated rootfs. `tracer` is
/// the way to the worker's, if its reads are traced.
pub fn run(
    setup: &Setup,
    spec: &Spec,
    streams: [OwnedFd; 3],
    rootfs: &Rootfs,
    worker: &Channel,
    tracer: Option<ToTracer>,
) -> Result<Finished> {
    drop_privileges(setup, if tracer.is_some() { TO_CHOOSE_PIDS } else { CapabilitySet::empty() })?;
    if spec.terminal {
        sys::take_terminal(streams[0].as_fd()).context("take the terminal")?;
    }
    let moves = if spec.watch_moves { moves::watch()? } else { None };
    let end = launch(setup, spec, streams, tracer).and_then(|(launched, launcher)| {
        let end = launched.map_or_else(|code| Ok(End::Code(code)), wait_for)?;
        launcher.filter(|_| end != End::Code(0)).map_or(Ok(()), Launcher::close_the_count)?;
        Ok(end)
    });
    let ((end, mut traces), _) = finish(setup, end, rootfs, worker)?;
    traces.interference = moves.and_then(|seen| seen.try_iter().last()).transpose()?;
    Ok(((end, traces), None))
}

/// Like [`process::launch`], and traced if there is a way to the worker's tracer.
fn launch(
    setup: &Setup,
    spec: &Spec,
    streams: [OwnedFd; 3],
    tracer: Option<ToTracer>,
) -> Result<(Result<Pid, i32>, Option<Launcher>)> {
    let Some(tracer) = tracer else { return Ok((process::launch(spec, streams)?, None)) };
    let as_untraced = (2, CapabilitySet::empty());
    let (launched, launcher) = Launcher::launch(setup.layout, spec, streams, tracer, as_untraced)?;
    Ok((launched, Some(launcher)))
}

/// Takes on the state that the command inherits, with only these capabilities.
pub fn drop_privileges(setup: &Setup, capabilities: CapabilitySet) -> Result<()> {
    file_states::fix_times(setup.layout)?;
    nix::unistd::setsid()?;
    let processes = setup.layout.limits.processes;
    process::limit(Resource::RLIMIT_NPROC, processes, processes)?;
    prctl::set_no_new_privs()?;
    linux::keep_capabilities(capabilities).context("drop capabilities")?;
    // This process holds the worker's descriptors, which the command must not reach through /proc.
    Ok(prctl::set_dumpable(false)?)
}

/// Lets what the command left behind become idle, and ends it.
pub fn finish(
    setup: &Setup,
    end: Result<End>,
    rootfs: &Rootfs,
    worker: &Channel,
) -> Result<Finished> {
    let end = end.and_then(|end| descendants::wait_until_idle(end, worker).map(|()| end));
    let leftovers = end_leftovers()?;
    Ok(((end?, Traces { leftovers, ..traces_in_files(setup, rootfs)? }), None))
}

/// What was written to the tree, and whether the scratch space is full.
pub fn traces_in_files(setup: &Setup, rootfs: &Rootfs) -> Result<Traces> {
    let space = nix::sys::statvfs::statvfs("/")?;
    let scratch_full = space.blocks_available() == 0 || space.files_available() == 0;
    Ok(Traces {
        written: rootfs::written_paths(rootfs, setup.layout),
        changes: setup.layout.keeps_changes.then(|| rootfs::changes(rootfs, setup.layout).into()),
        scratch_full,
        ..Traces::default()
    })
}

/// Every process in the namespace but this one.
pub fn processes() -> Result<impl Iterator<Item = Pid>> {
    let pids = fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(pids.filter(|pid| *pid != 1).map(Pid::from_raw))
}

/// Reaps orphans as they end, and passes the worker's SIGQUIT on.
pub fn wait_for(command: Pid) -> Result<End> {
    let signals = SigSet::from(Signal::SIGCHLD) | Signal::SIGQUIT;
    signals.thread_block()?;
    loop {
        match sys::reap_any()? {
            Some((pid, end)) if pid == command => return Ok(end),
            Some(_) => {}
            None if signals.wait()? == Signal::SIGQUIT => kill(command, Signal::SIGQUIT)?,
            None => {}
        }
    }
}

/// Returns the command channels of the processes that were still running.
fn end_leftovers() -> Result<Vec<String>> {
    if matches!(waitpid(None, Some(WaitPidFlag::WNOHANG)), Err(Errno::ECHILD)) {
        return Ok(Vec::new());
    }
    let leftovers = descendants::command_lines()?;
    loop {
        match kill(Pid::from_raw(-1), Signal::SIGKILL) {
            Ok(()) | Err(Errno::ESRCH) => {}
            Err(error) => bail!("end leftover processes: {error}"),
        }
        match waitpid(None, Some(WaitPidFlag::__WALL)) {
            Err(Errno::ECHILD) => return Ok(leftovers),
            // nix has no name for a real-time signal, but the process is reaped all the same.
            Ok(_) | Err(Errno::EINTR | Errno::EINVAL) => {}
            Err(error) => bail!("wait for leftover processes: {error}"),
        }
    }
}
