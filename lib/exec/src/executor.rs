//! The one seam between "run this command" and how it runs.
//!
//! A [`Worker`] runs it in a sandbox. Anything else, such as the isolation proof's made-up host, is
//! an executor that holds a worker and changes what goes in or comes out. Languages and the runner
//! can't tell which they have.

use anyhow::Result;

use crate::command::{Command, Execution, RunSettings, Stdio};
use crate::inputs::SandboxInputs;
use crate::pool::Worker;
use crate::with_services;

/// Runs commands, one after another.
pub trait Executor: Send + Sync {
    /// Runs a command to its end. One that fails is an [`Execution`]. An error is the gate's own
    /// trouble.
    fn execute(
        &mut self,
        command: &Command,
        settings: &RunSettings,
        stdio: Stdio,
    ) -> Result<Execution>;
}

/// Makes an executor for each thread of a run.
pub trait ExecutorFactory: Sync {
    /// An executor that runs its commands through this worker.
    fn executor<'a>(&'a self, worker: Worker<'a>) -> Box<dyn Executor + 'a>;

    /// Adds what its executors need to find in every sandbox.
    fn add_inputs(&self, _inputs: &mut SandboxInputs) -> Result<()> {
        Ok(())
    }

    /// Whether a command runs just as it is given. Only then can a test be forked from an earlier
    /// command, and a build write its toolchain's cache or go on beside the tests.
    fn is_direct(&self) -> bool;
}

/// Runs each command straight in its sandbox.
pub struct Direct;

impl ExecutorFactory for Direct {
    fn executor<'a>(&'a self, worker: Worker<'a>) -> Box<dyn Executor + 'a> {
        Box::new(worker)
    }

    fn is_direct(&self) -> bool {
        true
    }
}

impl Executor for Worker<'_> {
    fn execute(
        &mut self,
        command: &Command,
        settings: &RunSettings,
        stdio: Stdio,
    ) -> Result<Execution> {
        self.config().real_programs.check(&settings.rules, self.config().level)?;
        match settings.services.is_empty() {
            true => self.run(command, settings, stdio),
            false => with_services::run(self, command, settings, stdio),
        }
    }
}
