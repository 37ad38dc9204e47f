//! Pid 1 of a command's namespace: starts the command, and ends what it leaves behind.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::Resource;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use walkdir::WalkDir;

use super::Prepared;
use crate::{End, Layout, Spec, Traces, paths, process, sys};

/// How many leftover processes, and how many written paths, are named.
const MOST_NAMED: usize = 20;

/// Call it in a furnished room, once settled. `writes` is the tree's upper layer.
pub fn run(prepared: &Prepared, spec: &Spec, streams: [OwnedFd; 3], writes: Option<OwnedFd>) -> Result<(End, Traces)> {
    if spec.terminal {
        sys::take_terminal(streams[0].as_fd()).context("take the terminal")?;
    }
    let end =
        process::launch(spec, streams).and_then(|launched| launched.map_or_else(|code| Ok(End::Code(code)), wait_for));
    conclude(prepared, end, writes)
}

/// Takes on the state that the command inherits, with only these capabilities.
pub fn settle(prepared: &Prepared, capabilities: &[u8]) -> Result<()> {
    nix::unistd::setsid()?;
    let processes = prepared.layout.limits.processes;
    process::limit(Resource::RLIMIT_NPROC, processes, processes)?;
    prctl::set_no_new_privs()?;
    sys::keep_capabilities(capabilities).context("drop capabilities")?;
    // This process holds the worker's descriptors, which the command must not reach through /proc.
    Ok(prctl::set_dumpable(false)?)
}

pub fn conclude(prepared: &Prepared, end: Result<End>, writes: Option<OwnedFd>) -> Result<(End, Traces)> {
    let leftovers = end_the_rest()?;
    Ok((end?, Traces { leftovers, ..traces_in_files(prepared, writes)? }))
}

pub fn traces_in_files(prepared: &Prepared, writes: Option<OwnedFd>) -> Result<Traces> {
    let space = nix::sys::statvfs::statvfs("/")?;
    let scratch_full = space.blocks_available() == 0 || space.files_available() == 0;
    let written = writes.map_or(Ok(Vec::new()), |layer| written_paths(&layer, prepared.layout))?;
    Ok(Traces { written, scratch_full, ..Traces::default() })
}

/// Every process in the namespace but this one.
pub fn processes() -> Result<impl Iterator<Item = Pid>> {
    let pids = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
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

/// Returns the command lines of the processes that were still running.
fn end_the_rest() -> Result<Vec<String>> {
    if matches!(waitpid(None, Some(WaitPidFlag::WNOHANG)), Err(Errno::ECHILD)) {
        return Ok(Vec::new());
    }
    // A process that has just ended has no command line, and is no leftover.
    let lines = processes()?.filter_map(|pid| fs::read(format!("/proc/{pid}/cmdline")).ok());
    let words = |line: Vec<u8>| String::from_utf8_lossy(&line).replace('\0', " ").trim().chars().take(200).collect();
    let leftovers = lines.filter(|line| !line.is_empty()).take(MOST_NAMED).map(words).collect();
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

fn written_paths(layer: &OwnedFd, layout: &Layout) -> Result<Vec<String>> {
    if nix::unistd::fchdir(layer).is_err() {
        // The command changed the mode of the tree itself.
        return Ok(vec![".".into()]);
    }
    let mut written = Vec::new();
    for entry in WalkDir::new(".").min_depth(1) {
        // A folder that can't be read was written to, like any other here.
        let path = match &entry {
            Ok(entry) if entry.file_type().is_dir() && has_entries(entry.path()) => continue,
            Ok(entry) => entry.path(),
            Err(error) => error.path().unwrap_or(Path::new(".")),
        };
        let path = path.strip_prefix(".").unwrap_or(path);
        let is_mount_point = layout.mounts.iter().any(|mount| mount.at == Path::new(paths::TREE).join(path));
        // Even `git status` rewrites the index.
        if !is_mount_point && path != Path::new(".git/index") && path != Path::new(".git") {
            written.push(path.to_string_lossy().into_owned());
        }
        if written.len() == MOST_NAMED {
            break;
        }
    }
    written.sort();
    written.dedup();
    Ok(written)
}

fn has_entries(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}
