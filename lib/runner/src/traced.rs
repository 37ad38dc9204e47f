//! Runs tests under the tracer, inside their usual sandboxes.

use std::io::{Read, Seek};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use gate_exec::{
    Command, Execution, Executor, ExecutorFactory, RunSettings, SandboxConfig, Stdio, Worker,
};
use gate_sandbox::Role;
use gate_trace::{Request, Seen};
use tracing::debug;

/// Makes executors that trace each test, and gathers what they saw.
pub struct Traced {
    request: Request,
    seen: Mutex<Seen>,
}

struct TracedExecutor<'a> {
    traced: &'a Traced,
    worker: Worker<'a>,
}

impl Traced {
    /// Changes nothing, and logs what tests look for.
    pub fn watching() -> Self {
        Self { request: Request { watch_tree: true, ..Request::default() }, seen: Mutex::default() }
    }

    /// Gives tests at `confined` the paths of `full`.
    pub fn redirecting(sandbox: &SandboxConfig) -> Self {
        let layout = &sandbox.layout;
        let shown = layout.mounts.iter().map(|mount| &mount.host);
        let own = shown.chain([&layout.gate, &layout.scratch, &layout.tree]);
        let kept = own.filter_map(|path| Some(path.to_str()?.strip_prefix('/')?.into())).collect();
        let request = Request { redirect: Some(kept), ..Request::default() };
        Self { request, seen: Mutex::default() }
    }

    /// What the tracer saw of all its tests.
    pub fn into_seen(self) -> Seen {
        self.seen.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ExecutorFactory for Traced {
    fn executor<'a>(&'a self, worker: Worker<'a>) -> Box<dyn Executor + 'a> {
        Box::new(TracedExecutor { traced: self, worker })
    }

    fn is_direct(&self) -> bool {
        false
    }
}

impl Executor for TracedExecutor<'_> {
    fn execute(
        &mut self,
        command: &Command,
        settings: &RunSettings,
        stdio: Stdio,
    ) -> Result<Execution> {
        // The log takes the place of standard input.
        if settings.role != Role::Test || stdio.stdin.is_some() || !gate_trace::EXISTS {
            return self.worker.execute(command, settings, stdio);
        }
        let tracer = self.traced.request.command_line(Path::new("-"))?;
        let command = Command { argv: [&tracer[..], &command.argv].concat(), ..command.clone() };
        let mut log = tempfile::tempfile_in(&self.worker.config().layout.scratch)?;
        let stdio = Stdio { stdin: Some(log.try_clone()?.into()), ..stdio };
        let execution = self.worker.execute(&command, settings, stdio)?;

        let mut text = Vec::new();
        log.rewind().and_then(|()| log.read_to_end(&mut text))?;
        match serde_json::from_slice(&text) {
            Ok(seen) => self.traced.seen.lock().unwrap_or_else(PoisonError::into_inner).add(seen),
            Err(_) => debug!("{:?} could not be traced", settings.ids),
        }
        Ok(execution)
    }
}
