//! How a run reports its progress, and how it is cancelled.

use std::io;
use std::io::{PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};

use gate_report::TestResult;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// A step in a run's progress.
pub enum Event<'a> {
    /// These dependencies are being downloaded.
    Fetching(&'a str),
    /// More has come of a download whose size is known.
    Downloaded {
        /// As [`Event::Fetching`] named it.
        what: &'a str,
        /// How many bytes have come.
        done: u64,
        /// How many there are.
        total: u64,
    },
    /// This is being built.
    Building(&'a str),
    /// This many tests of a stage are about to start.
    Running {
        /// The stage's name.
        stage: &'a str,
        /// Whether it may reach the real network.
        live: bool,
        /// How many tests it runs.
        tests: usize,
    },
    /// A test printed this line, in which secrets are hidden. Only `--no-capture` asks for these.
    Printed {
        /// The test's name, or that of its package if several share a process.
        by: &'a str,
        /// Without its line break.
        line: &'a str,
    },
    /// A test is still running after a long time.
    Slow {
        /// Its id, and how many others share its process.
        what: &'a str,
        /// How long it has run.
        time: std::time::Duration,
    },
    /// A test has its first result, which triage may still change.
    Finished(&'a TestResult),
    /// This failed test is being run again to find the cause.
    Triaging(&'a str),
    /// Trouble that came too late for the report.
    Warning(&'a str),
}

/// Receives each [`Event`], from any thread.
pub type Observer<'a> = &'a (dyn Fn(Event) + Sync);

/// The flag that cancels a run. It is a pipe, so that a signal handler can set it and every sandbox
/// can wait on it. It is never read.
pub struct Cancel(PipeReader, PipeWriter);

impl Cancel {
    /// A flag that is not set.
    pub fn new() -> io::Result<Self> {
        io::pipe().map(|(reader, writer)| Self(reader, writer))
    }

    /// Writing a byte to this cancels the run.
    pub fn trigger(&self) -> io::Result<PipeWriter> {
        self.1.try_clone()
    }

    /// Whether the run has been cancelled. It does not block.
    pub fn is_set(&self) -> bool {
        poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(0)
    }
}

impl AsFd for Cancel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
