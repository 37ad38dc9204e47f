//! The processes that descend from this one. With no pid namespace, that is what marks a command's
//! own.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::channel::Channel;
use crate::protocol::Progress;
use crate::spec::End;

pub use system::*;

/// What the descendants were doing at one moment. Two are equal if none has run in between.
#[derive(Default, PartialEq)]
pub struct Activity {
    /// Some thread runs, or waits only for a processor or the disk.
    pub is_runnable: bool,
    /// Of the members, and of the children that they have reaped.
    pub cpu_time: Duration,
    /// For each thread, its id and how often it has left a processor.
    switches: Vec<String>,
}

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
    use std::sync::{Mutex, MutexGuard, PoisonError};

    use procfs::FromRead;
    use procfs::process::Stat;

    use super::*;
    use crate::channel::retry;
    use crate::paths::TRACE_FLAG;
    use crate::spec::Traces;
    use crate::sys;

    /// Ends a walk up through parents, should ids be used again while it goes.
    const DEEPEST: usize = 4096;

    /// Orphans become this process's children, so a daemon stays a descendant.
    pub fn adopt_orphans() -> Result<()> {
        nix::sys::prctl::set_child_subreaper(true).context("become a subreaper")
    }

    /// Descendants that outlast a command, and so are no members.
    static APART: Mutex<Vec<i32>> = Mutex::new(Vec::new());

    fn apart() -> MutexGuard<'static, Vec<i32>> {
        APART.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the kernel lists a process's children, which [`set_apart`] relies on.
    pub fn can_set_apart() -> bool {
        children().is_ok()
    }

    /// Makes a descendant no member. What it starts still is one.
    pub fn set_apart(pid: Pid) {
        apart().push(pid.as_raw());
    }

    /// Undoes [`set_apart`].
    pub fn take_back(pid: Pid) {
        apart().retain(|other| *other != pid.as_raw());
    }

    /// Of this thread, which is the only one.
    fn children() -> Result<Vec<i32>> {
        let listed = fs::read_to_string("/proc/thread-self/children").context("list children")?;
        listed.split_whitespace().map(|pid| Ok(pid.parse()?)).collect()
    }

    /// What the kernel says of a process or thread. None if it has gone.
    pub fn stat_of(pid: i32) -> Option<Stat> {
        Stat::from_file(format!("/proc/{pid}/stat")).ok()
    }

    /// Whether the process descends from this one, and is not set apart.
    pub fn is_member(pid: i32) -> bool {
        let parents = std::iter::successors(Some(pid), |pid| Some(stat_of(*pid)?.ppid));
        !apart().contains(&pid)
            && parents.skip(1).take(DEEPEST).any(|parent| parent == Pid::this().as_raw())
    }

    /// Parents come before their children.
    pub fn members() -> Result<Vec<i32>> {
        let mut members = below(Pid::this(), |_| true)?;
        members.retain(|pid| !apart().contains(pid));
        Ok(members)
    }

    /// The run's other workers, and all that descends from them. Call it in a worker.
    pub fn neighbours() -> Result<Vec<i32>> {
        let is_worker = |line: Vec<u8>| has_flag(&line, crate::protocol::WORKER_FLAG);
        below(Pid::parent(), |pid| {
            *pid != Pid::this().as_raw()
                && fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(is_worker)
        })
    }

    /// Whether this is the first argument in a command line.
    fn has_flag(line: &[u8], flag: &str) -> bool {
        line.split(|byte| *byte == 0).nth(1) == Some(flag.as_bytes())
    }

    /// The wanted children of `top`, and all that descends from them.
    fn below(top: Pid, is_wanted: impl Fn(&i32) -> bool) -> Result<Vec<i32>> {
        let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
        for entry in fs::read_dir("/proc").context("list processes")? {
            if let Ok(pid) = entry?.file_name().to_string_lossy().parse()
                && let Some(stat) = stat_of(pid)
            {
                children.entry(stat.ppid).or_default().push(pid);
            }
        }
        let mut members = children.remove(&top.as_raw()).unwrap_or_default();
        members.retain(is_wanted);
        let mut next = 0;
        while let Some(parent) = members.get(next) {
            members.extend(children.remove(parent).unwrap_or_default());
            next += 1;
        }
        Ok(members)
    }

    /// None if no member is left.
    pub fn activity() -> Result<Option<Activity>> {
        if !has_children()? {
            return Ok(None);
        }
        let mut activity = Activity::default();
        // What can't be read here has just ended, which the next look shows as a change.
        for pid in members()? {
            if let Some(stat) = stat_of(pid) {
                let hundredths = stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
                activity.cpu_time += Duration::from_millis(10 * hundredths);
            }
            for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten()
            {
                let Ok(status) = fs::read(thread.path().join("status")) else { continue };
                for line in String::from_utf8_lossy(&status).lines() {
                    match line.split_once(":\t") {
                        Some(("State", state)) => {
                            activity.is_runnable |= state.starts_with(['R', 'D'])
                        }
                        Some((
                            "Pid" | "voluntary_ctxt_switches" | "nonvoluntary_ctxt_switches",
                            number,
                        )) => {
                            activity.switches.push(number.into());
                        }
                        _ => {}
                    }
                }
            }
        }
        // There are children, so they forked and ended faster than they could be listed.
        activity.is_runnable |= activity.switches.is_empty();
        Ok(Some(activity))
    }

    /// Of the members, up to the limit on names.
    pub fn command_lines() -> Result<Vec<String>> {
        if !has_children()? {
            return Ok(Vec::new());
        }
        // A process that has just ended has no command line, and is no leftover.
        let lines =
            members()?.into_iter().filter_map(|pid| fs::read(format!("/proc/{pid}/cmdline")).ok());
        let words = |line: Vec<u8>| {
            String::from_utf8_lossy(&line).replace('\0', " ").trim().chars().take(200).collect()
        };
        // The tracer stays only to serve the others.
        let is_leftover = |line: &Vec<u8>| !line.is_empty() && !has_flag(line, TRACE_FLAG);
        Ok(Traces::capped(lines.filter(is_leftover).map(words)))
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

    /// Reaps those that have ended, and leaves out those that are set apart.
    fn has_children() -> Result<bool> {
        loop {
            match sys::reap_any() {
                Ok(Some((pid, _))) => take_back(pid),
                Err(Errno::EINTR) => {}
                Ok(None) if apart().is_empty() => return Ok(true),
                Ok(None) => return Ok(children()?.iter().any(|pid| !apart().contains(pid))),
                Err(Errno::ECHILD) => return Ok(false),
                Err(error) => return Err(error).context("look for leftover processes"),
            }
        }
    }
}

/// Nothing here can adopt orphans, so the descendants are taken to be the supervisor's process
/// group.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::*;

    /// Does nothing: this system has no subreapers.
    pub fn adopt_orphans() -> Result<()> {
        Ok(())
    }

    /// Does nothing: no server is kept on this system.
    pub fn set_apart(_: Pid) {}

    /// Undoes [`set_apart`].
    pub fn take_back(_: Pid) {}

    /// Call it in the supervisor. Nothing here shows that a process is idle, so each look differs
    /// from the last.
    pub fn activity() -> Result<Option<Activity>> {
        let has_others =
            crate::sys::has_others_in_group().context("look for leftover processes")?;
        let switches = vec![format!("{:?}", std::time::Instant::now())];
        Ok(has_others.then(|| Activity { switches, ..Activity::default() }))
    }

    /// Always empty: they aren't listed on this system.
    pub fn command_lines() -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Kills the whole process group.
    pub fn end_all(group: Pid) -> Result<()> {
        match nix::sys::signal::killpg(group, Signal::SIGKILL) {
            // macOS says EPERM of a group in which every process has ended.
            Err(Errno::ESRCH | Errno::EPERM) => Ok(()),
            sent => sent.context("end leftover processes"),
        }
    }
}

const PAUSE: Duration = Duration::from_millis(20);
/// They are idle once so many looks in a row find that nothing has run.
const QUIET_LOOKS: u32 = 5;
/// How long busy ones get. Time spent waiting for a processor doesn't count.
const ALLOWANCE: Duration = Duration::from_secs(2);
/// The bound that holds however loaded the machine is.
const LONGEST: Duration = Duration::from_secs(20);

/// Lets the processes that a command left behind run until they are idle, so that the calls which
/// they were about to make are judged.
///
/// Call it in the command's parent, once the command has ended in `end`. With nothing left it
/// returns at once.
pub fn wait_until_idle(end: End, worker: &Channel) -> Result<()> {
    let started = Instant::now();
    let mut spent = Duration::ZERO;
    let mut quiet_looks = 0;
    let mut last = None::<(Instant, Activity)>;
    while let Some(now) = activity()? {
        let looked = Instant::now();
        worker.send(&Progress::<()>::Waiting(end), &[])?;
        let (is_being_served, _) = worker.receive::<bool>()?;
        if let Some((then, before)) = &last {
            let is_quiet = now == *before && !now.is_runnable && !is_being_served;
            quiet_looks = if is_quiet { quiet_looks + 1 } else { 0 };
            let passed = looked - *then;
            spent += if now.is_runnable {
                now.cpu_time.saturating_sub(before.cpu_time).min(passed)
            } else {
                passed
            };
        }
        if quiet_looks == QUIET_LOOKS || spent >= ALLOWANCE || started.elapsed() >= LONGEST {
            break;
        }
        last = Some((looked, now));
        std::thread::sleep(PAUSE);
    }
    Ok(())
}
