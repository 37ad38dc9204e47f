//! The processes that descend from this one. With no pid namespace, that is what marks a command's own.

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use system::*;

/// A process that has just ended is no error.
pub fn signal(pid: Pid, signal: Signal) -> Result<()> {
    match kill(pid, signal) {
        Err(Errno::ESRCH) => Ok(()),
        sent => sent.with_context(|| format!("send {signal} to process {pid}")),
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::collections::HashMap;
    use std::fs;

    use super::*;
    use crate::channel::retry;
    use crate::sys;

    const MOST_NAMED: usize = 20;
    /// Ends a walk up through parents, should ids be used again while it goes.
    const DEEPEST: usize = 4096;

    /// Orphans become this process's children, so a daemon stays in the family.
    pub fn adopt_orphans() -> Result<()> {
        nix::sys::prctl::set_child_subreaper(true).context("become a subreaper")
    }

    pub struct Kin {
        pub parent: i32,
        pub group: i32,
    }

    /// Of a process or thread. None if it has gone.
    pub fn kin_of(pid: i32) -> Option<Kin> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name before them may hold anything, brackets too.
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut fields = after_name.split_whitespace().skip(1).map(str::parse);
        Some(Kin { parent: fields.next()?.ok()?, group: fields.next()?.ok()? })
    }

    pub fn is_member(pid: i32) -> bool {
        let parents = std::iter::successors(Some(pid), |pid| Some(kin_of(*pid)?.parent));
        parents.skip(1).take(DEEPEST).any(|parent| parent == Pid::this().as_raw())
    }

    /// Parents come before their children.
    pub fn members() -> Result<Vec<i32>> {
        let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
        for entry in fs::read_dir("/proc").context("list processes")? {
            if let Ok(pid) = entry?.file_name().to_string_lossy().parse()
                && let Some(kin) = kin_of(pid)
            {
                children.entry(kin.parent).or_default().push(pid);
            }
        }
        let mut members = children.remove(&Pid::this().as_raw()).unwrap_or_default();
        let mut next = 0;
        while let Some(parent) = members.get(next) {
            members.extend(children.remove(parent).unwrap_or_default());
            next += 1;
        }
        Ok(members)
    }

    pub fn command_lines() -> Result<Vec<String>> {
        if !has_children()? {
            return Ok(Vec::new());
        }
        // A process that has just ended has no command line, and is no leftover.
        let lines = members()?.into_iter().filter_map(|pid| fs::read(format!("/proc/{pid}/cmdline")).ok());
        let words =
            |line: Vec<u8>| String::from_utf8_lossy(&line).replace('\0', " ").trim().chars().take(200).collect();
        Ok(lines.filter(|line| !line.is_empty()).take(MOST_NAMED).map(words).collect())
    }

    /// Returns once every member has been reaped.
    pub fn end_all(_group: Pid) -> Result<()> {
        while has_children()? {
            let members = members()?;
            members.iter().try_for_each(|pid| signal(Pid::from_raw(*pid), Signal::SIGKILL))?;
            if !members.is_empty() {
                retry(|| sys::wait_for_child(None)).context("wait for leftover processes")?;
            }
        }
        Ok(())
    }

    /// Reaps those that have ended.
    fn has_children() -> Result<bool> {
        loop {
            match sys::reap_any() {
                Ok(Some(_)) | Err(Errno::EINTR) => {}
                Ok(None) => return Ok(true),
                Err(Errno::ECHILD) => return Ok(false),
                Err(error) => return Err(error).context("look for leftover processes"),
            }
        }
    }
}

/// Nothing here can adopt orphans, so the family is the keeper's process group.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::*;

    pub fn adopt_orphans() -> Result<()> {
        Ok(())
    }

    pub fn command_lines() -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    pub fn end_all(group: Pid) -> Result<()> {
        match nix::sys::signal::killpg(group, Signal::SIGKILL) {
            // macOS says EPERM of a group in which every process has ended.
            Err(Errno::ESRCH | Errno::EPERM) => Ok(()),
            sent => sent.context("end leftover processes"),
        }
    }
}
