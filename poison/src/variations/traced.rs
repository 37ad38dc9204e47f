//! The executor that puts each test under the tracer, inside its usual sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use gate_exec::{
    Command, Execution, Executor, ExecutorFactory, RunSettings, SandboxInputs, Stdio, Worker,
};
use gate_sandbox::{Layout, Role};
use gate_trace::{Request, Seen};
use gate_workspace::Workspace;

use crate::host;
use crate::poison::Poison;

/// Makes the executors of one traced run.
pub struct Traced<'a> {
    workspace: &'a Workspace<'a>,
    request: Request,
    watched: Mutex<Watched>,
}

/// What the tracer saw of a whole run.
#[derive(Default)]
pub struct Watched {
    /// The system's programs that tests started or found.
    pub used: BTreeSet<String>,
    /// Those that they looked for in vain, and that another machine could have.
    pub sought: BTreeSet<String>,
    /// For each test, why a change may not have reached it.
    pub unreached: BTreeMap<String, BTreeSet<String>>,
}

struct TracedExecutor<'a> {
    traced: &'a Traced<'a>,
    worker: Worker<'a>,
}

impl<'a> Traced<'a> {
    /// Its tests get all these variations at once.
    pub fn new(workspace: &'a Workspace<'a>, variations: &[&Poison]) -> Self {
        let mut request = Request::default();
        for vary in variations.iter().map(|variation| &variation.vary) {
            request.one_cpu |= vary.one_cpu;
            request.clock_ahead += vary.clock_ahead;
            request.reorder_folders |= vary.reorder_folders;
            request.hidden.extend(vary.hidden.clone());
            request.programs.extend(vary.programs.clone());
        }
        Self { workspace, request, watched: Mutex::default() }
    }

    /// What its executors saw.
    pub fn into_watched(self) -> Watched {
        self.watched.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ExecutorFactory for Traced<'_> {
    fn executor<'a>(&'a self, worker: Worker<'a>) -> Box<dyn Executor + 'a> {
        Box::new(TracedExecutor { traced: self, worker })
    }

    fn add_inputs(&self, inputs: &mut SandboxInputs) -> Result<()> {
        host::add_exchange(self.workspace, inputs)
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
        if settings.role != Role::Test || settings.ids.is_empty() {
            return self.worker.execute(command, settings, stdio);
        }
        let layout = &self.worker.config().layout;
        let faked = settings.rules.programs();
        let is_open = |name: &String| {
            !is_pinned(layout, name) && !settings.absent.contains(name) && !faked.contains(name)
        };
        let mut request = self.traced.request.clone();
        request.programs.retain(|name, _| is_open(name));
        let (log, log_inside) = host::share_file(self.traced.workspace, b"")?;
        let tracer = request.command_line(&log_inside)?;
        let traced = Command { argv: [&tracer[..], &command.argv].concat(), ..command.clone() };
        let execution = self.worker.execute(&traced, settings, stdio)?;

        let seen = serde_json::from_slice(&std::fs::read(log.path())?).unwrap_or_else(|_| Seen {
            unreached: ["the tracer did not run to its end".into()].into(),
            ..Seen::default()
        });
        let mut watched = self.traced.watched.lock().unwrap_or_else(PoisonError::into_inner);
        watched.used.extend(seen.used.into_iter().filter(is_open));
        watched.sought.extend(seen.sought.into_iter().filter(is_open));
        for id in settings.ids.iter().filter(|_| !seen.unreached.is_empty()) {
            watched.unreached.entry(id.clone()).or_default().extend(seen.unreached.clone());
        }
        Ok(execution)
    }
}

/// Whether the sandbox decides by itself what this name leads to, whatever the machine has.
pub fn is_pinned(layout: &Layout, name: &str) -> bool {
    layout.programs.contains_key(name)
        || layout.only_programs.as_ref().is_some_and(|only| !only.contains(name))
}
