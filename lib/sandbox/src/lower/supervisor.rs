//! The process between the worker and a command. It takes on the guard, starts the command in a
//! session of its own, and reports how it ended.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Error, Result};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::guard::Guard;
use super::root;
use crate::channel::{Channel, retry};
use crate::protocol::{Answer, Progress, answer};
use crate::spec::{End, Spec};
use crate::{descendants, process, sys};

/// The worker's handle on a supervisor. It is readable when there is a report.
pub struct Supervisor {
    pid: Pid,
    report: Channel,
    command: Option<Pid>,
    /// How the command ended, while what it left behind still runs.
    end: Option<End>,
    /// The server that it stays with.
    server: Option<Pid>,
    /// What the last command left and it has ended, if it stays for another.
    pub stayed: Option<Vec<String>>,
    /// It owes a copy of its server.
    is_forking: bool,
}

/// What a supervisor tells the worker.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Started(i32),
    /// Its last.
    Ended(End),
    /// The command is a server, and is ready.
    Serving(i32),
    /// With the processes that the copy left.
    CopyEnded(End, Vec<String>),
}

impl Supervisor {
    /// Forks it, and returns once it is under the guard.
    pub fn start(spec: &Spec, streams: [OwnedFd; 3], guard: &mut dyn Guard) -> Result<Self> {
        Self::fork(spec, streams, guard, |streams, worker| {
            let end = match process::launch(spec, streams)? {
                Ok(command) => follow(command, worker)?,
                Err(code) => End::Code(code),
            };
            Ok(Report::Ended(end))
        })
    }

    /// Like [`Self::start`], for one that does `work` under the guard.
    pub fn fork(
        spec: &Spec,
        streams: [OwnedFd; 3],
        guard: &mut dyn Guard,
        work: impl FnOnce([OwnedFd; 3], &Channel) -> Result<Report>,
    ) -> Result<Self> {
        let (report, to_worker) = Channel::pair()?;
        let Some(pid) = sys::fork().context("start a process")? else {
            let ended =
                shut_in(spec, &streams, guard, &to_worker).and_then(|()| work(streams, &to_worker));
            sys::exit_now(i32::from(to_worker.send(&Progress::Other(answer(ended)), &[]).is_err()));
        };
        drop(to_worker);
        let mut supervisor = Self {
            pid,
            report,
            command: None,
            end: None,
            server: None,
            stayed: None,
            is_forking: false,
        };
        match guard.entered(&supervisor.report) {
            Ok(()) => Ok(supervisor),
            Err(error) => supervisor.kill().and(Err(error)),
        }
    }

    /// Takes one report. None while the command still runs.
    pub fn receive_report(&mut self) -> Result<Option<Progress<End>>> {
        // Only SIGKILL ends a supervisor: the worker's, or one that the command sent to its whole
        // group.
        let Some((report, _)) = self.report.try_receive::<Progress<Answer<Report>>>()? else {
            return Ok(Some(Progress::Other(
                self.end.unwrap_or(End::Signal(Signal::SIGKILL as i32)),
            )));
        };
        let report = match report {
            Progress::Waiting(end) => {
                self.command = None;
                self.end = Some(end);
                return Ok(Some(Progress::Waiting(end)));
            }
            Progress::Other(report) => report,
        };
        match report.map_err(Error::msg)? {
            Report::Started(pid) => {
                self.command = Some(Pid::from_raw(pid));
                self.is_forking = false;
                Ok(None)
            }
            Report::Ended(end) => Ok(Some(Progress::Other(end))),
            Report::Serving(server) => {
                self.server = Some(Pid::from_raw(server));
                self.staying().for_each(descendants::set_apart);
                Ok(Some(self.stay(End::Code(0), Vec::new())))
            }
            Report::CopyEnded(end, leftovers) => Ok(Some(self.stay(end, leftovers))),
        }
    }

    fn stay(&mut self, end: End, leftovers: Vec<String>) -> Progress<End> {
        self.command = None;
        self.end = None;
        self.stayed = Some(leftovers);
        Progress::Other(end)
    }

    /// It and its server, if it has one.
    fn staying(&self) -> impl Iterator<Item = Pid> {
        self.server.into_iter().flat_map(|server| [self.pid, server])
    }

    /// The server that it stays with.
    #[cfg(target_os = "linux")]
    pub fn server(&self) -> Option<Pid> {
        self.server
    }

    /// Has it fork its server, and supervise the copy.
    #[cfg(target_os = "linux")]
    pub fn order_copy(&mut self, argv: &[std::ffi::OsString], streams: [OwnedFd; 3]) -> Result<()> {
        self.is_forking = true;
        self.report.send(&argv, &streams.each_ref().map(AsFd::as_fd))
    }

    /// Whether it ended by itself, and the copy that was ordered never ran.
    #[cfg(target_os = "linux")]
    pub fn has_failed_to_fork(&self) -> bool {
        self.is_forking
    }

    /// Answers [`Progress::Waiting`].
    pub fn send_serving(&self, is_serving: bool) -> Result<()> {
        self.report.send_unless_closed(&is_serving)
    }

    /// Sends SIGQUIT to the command, if that still runs.
    pub fn quit(&self) -> Result<()> {
        self.command.map_or(Ok(()), |command| descendants::signal(command, Signal::SIGQUIT))
    }

    /// Kills the supervisor, the command and all that they started.
    pub fn kill(&mut self) -> Result<()> {
        self.is_forking = false;
        self.staying().for_each(descendants::take_back);
        descendants::end_all(self.pid)
    }

    /// Returns the command lines of the processes that were still running.
    pub fn end_leftovers(self) -> Result<Vec<String>> {
        self.staying().for_each(descendants::take_back);
        match retry(|| sys::wait_for_child(Some(self.pid))) {
            // `kill` has reaped it, and all the others.
            Err(nix::Error::ECHILD) => return Ok(Vec::new()),
            reaped => reaped.context("wait for the command's supervisor")?,
        };
        let leftovers = descendants::command_lines()?;
        descendants::end_all(self.pid).map(|()| leftovers)
    }
}

impl AsFd for Supervisor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.report.as_fd()
    }
}

fn shut_in(spec: &Spec, streams: &[OwnedFd; 3], guard: &dyn Guard, worker: &Channel) -> Result<()> {
    SigSet::all().thread_block()?;
    nix::unistd::setsid()?;
    if spec.terminal {
        sys::take_terminal(streams[0].as_fd()).context("take the terminal")?;
    }
    root::drop_capabilities(spec)?;
    descendants::adopt_orphans()?;
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    guard.enter(worker)
}

/// Call it in the supervisor.
pub fn report(worker: &Channel, report: Report) -> Result<()> {
    worker.send(&Progress::Other(Answer::Ok(report)), &[])
}

/// Waits until a child of the supervisor has ended, and what it left is idle.
pub fn follow(command: Pid, worker: &Channel) -> Result<End> {
    report(worker, Report::Started(command.as_raw()))?;
    loop {
        let (pid, end) = retry(|| sys::wait_for_child(None))?;
        if pid == command {
            if end != End::Code(0) {
                // By the number of this call, a tracer sees whether the command's last was cut short.
                std::fs::exists("/")?;
            }
            return descendants::wait_until_idle(end, worker).map(|()| end);
        }
    }
}
