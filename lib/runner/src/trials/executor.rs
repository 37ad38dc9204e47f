//! How a trial's tests are run: with a short timeout, and under the tracer if they are watched.

use std::time::Duration;

use anyhow::Result;
use gate_exec::{Command, Execution, Executor, ExecutorFactory, RunSettings, Stdio, Worker};
use gate_sandbox::Role;
use gate_trace::Seen;

use crate::traced::Traced;

/// A fix may let a test go on to a hang.
pub const LONGEST_TEST: Duration = Duration::from_secs(30);

/// How a test's process starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Usual,
    /// As with `fork = false`.
    Afresh,
    /// Afresh, under the tracer.
    Watched,
}

/// Makes the executors of one trial.
pub struct Executors {
    start: Start,
    traced: Traced,
}

struct Trial<'a>(Box<dyn Executor + 'a>);

impl Executors {
    /// Its tests start in this way.
    pub fn new(start: Start) -> Self {
        Self { start, traced: Traced::watching() }
    }

    /// What the watched tests looked for.
    pub fn into_seen(self) -> Seen {
        self.traced.into_seen()
    }
}

impl ExecutorFactory for Executors {
    fn executor<'a>(&'a self, worker: Worker<'a>) -> Box<dyn Executor + 'a> {
        Box::new(Trial(match self.start {
            Start::Watched => self.traced.executor(worker),
            Start::Usual | Start::Afresh => Box::new(worker),
        }))
    }

    fn is_direct(&self) -> bool {
        self.start == Start::Usual
    }
}

impl Executor for Trial<'_> {
    fn execute(
        &mut self,
        command: &Command,
        settings: &RunSettings,
        stdio: Stdio,
    ) -> Result<Execution> {
        let longest = if settings.role == Role::Test { LONGEST_TEST } else { Duration::MAX };
        let timeout = settings.timeout.map(|own| own.min(longest));
        self.0.execute(command, &RunSettings { timeout, ..settings.clone() }, stdio)
    }
}
