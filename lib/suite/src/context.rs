//! What a suite is handed for each step: the project, the sandboxes' config, and a way to run
//! commands.

use std::io::Write;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use anyhow::{Result, ensure};
use gate_exec::{
    ClippedOutput, Command, Execution, Executor, ExecutorFactory, RunSettings, SandboxConfig,
    SandboxInputs, Stdio, WorkerPool,
};
use gate_report::Leak;
use gate_results::ResultCache;
use gate_sandbox::{End, Reads, Role};
use gate_workspace::Workspace;
use gate_workspace::cache::{Key, WorkDir};
use gate_workspace::tree::Snapshot;

use crate::echo::Echo;

/// Runs a suite's commands in sandboxes, one at a time. Each thread needs its own.
pub struct Context<'a> {
    /// The project, its config and the host.
    pub workspace: &'a Workspace<'a>,
    /// The files under test; short for `workspace.snapshot`.
    pub snapshot: &'a Snapshot,
    /// Where builds are kept between runs; short for `workspace.work_dir`.
    pub work_dir: &'a WorkDir,
    /// What every command's sandbox holds.
    pub sandbox: &'a SandboxConfig,
    /// The result cache, if the run uses it for these sandboxes.
    pub results: Option<&'a ResultCache<'a>>,
    /// Those of each command so far, while they are traced.
    reads: Option<Vec<Reads>>,
    pool: &'a WorkerPool,
    factory: &'a dyn ExecutorFactory,
    executor: Box<dyn Executor + 'a>,
}

/// The result of [`Context::tool`].
pub struct ToolOutput {
    /// Whether it exited with 0.
    pub succeeded: bool,
    /// All of its standard output.
    pub stdout: String,
    /// Its standard error, cut if it is long.
    pub stderr: String,
    /// What it tried to reach. Pass these on in a [`BuildFailure`](crate::BuildFailure).
    pub leaks: Vec<Leak>,
    /// What it wrote in its layer on the tree, from the top of that.
    pub written: Vec<String>,
}

impl<'a> Context<'a> {
    /// Makes a context for this pool. No process starts until it runs a command.
    pub fn new(
        workspace: &'a Workspace<'a>,
        pool: &'a WorkerPool,
        factory: &'a dyn ExecutorFactory,
    ) -> Self {
        Self {
            workspace,
            snapshot: &workspace.snapshot,
            work_dir: &workspace.work_dir,
            sandbox: &pool.config,
            results: None,
            reads: None,
            pool,
            factory,
            executor: factory.executor(pool.worker(workspace.cancel)),
        }
    }

    /// A context for the same pool with its own worker, as another thread needs.
    pub fn with_new_worker(&self) -> Context<'a> {
        Context { results: self.results, ..Context::new(self.workspace, self.pool, self.factory) }
    }

    /// The same context, with the result cache for its sandboxes.
    pub fn with_results(self, results: Option<&'a ResultCache<'a>>) -> Self {
        Self { results, ..self }
    }

    /// Traces each command that `work` runs, and also returns their reads.
    pub fn with_reads<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (T, Vec<Reads>) {
        self.reads = Some(Vec::new());
        let done = work(self);
        (done, self.reads.take().unwrap_or_default())
    }

    /// Whether the result of what runs now may be stored, with its
    /// [`products`](crate::ReportedResult::products).
    pub fn is_storing(&self) -> bool {
        self.reads.is_some()
    }

    /// A context for the same pool whose commands go through other executors.
    pub fn with_executors<'e>(&'e self, factory: &'e dyn ExecutorFactory) -> Context<'e> {
        Context::new(self.workspace, self.pool, factory)
    }

    /// A pool whose sandboxes have another tree, and `extra` added to their inputs.
    pub fn pool_for(&self, tree: PathBuf, extra: &SandboxInputs) -> WorkerPool {
        self.pool.for_tree(tree, extra)
    }

    /// A context that runs its commands in another pool.
    pub fn in_pool<'p>(&'p self, pool: &'p WorkerPool) -> Context<'p> {
        Context::new(self.workspace, pool, self.factory)
    }

    /// See [`ExecutorFactory::is_direct`].
    pub fn is_direct(&self) -> bool {
        self.factory.is_direct()
    }

    /// What the tests' random generators start from: `--seed`, or 0.
    pub fn seed(&self) -> u32 {
        self.sandbox.seed
    }

    /// A cache key for everything in the sandbox that can change a build, apart from the tree.
    pub fn sandbox_key(&self) -> Key {
        let SandboxConfig { environment, layout, level, .. } = self.sandbox;
        Key::of(&(environment, &layout.only_programs, level.as_str()))
    }

    /// The number of the day in UTC, for a listing whose names may have the date.
    pub fn day(&self) -> u64 {
        UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / (24 * 3600)
    }

    /// Whether the snapshot is all that a build can read of the project. What `[tree] include`
    /// shows is not in the snapshot, so a cached build may then be out of date.
    pub fn is_tree_known(&self) -> bool {
        self.workspace.config.tree.include.is_empty()
    }

    /// Runs a test, with both of its streams going to `output`.
    pub fn test(
        &mut self,
        command: &Command,
        settings: &RunSettings,
        output: &mut dyn Write,
    ) -> Result<Execution> {
        let Some(printed) = settings.echo else {
            return self.execute(command, settings, Stdio::joined(output));
        };
        let mut echo = Echo::new(self.workspace, &settings.ids, printed, output);
        let execution = self.execute(command, settings, Stdio::joined(&mut echo));
        echo.finish();
        execution
    }

    /// Runs a toolchain's command, such as a compiler, and collects its output. A command that
    /// fails is an `Ok` value, unless the disk is full.
    pub fn tool(&mut self, command: &Command, role: Role) -> Result<ToolOutput> {
        let mut stdout = Vec::new();
        let mut stderr = ClippedOutput::default();
        let settings = RunSettings { role, ..RunSettings::default() };
        let Execution { exit, findings } =
            self.execute(command, &settings, Stdio::apart(&mut stdout, &mut stderr))?;
        let stderr = stderr.into_text();
        let is_full =
            exit.traces.scratch_full || stderr.to_lowercase().contains("no space left on device");
        let succeeded = exit.end == End::Code(0);
        ensure!(
            succeeded || !is_full,
            "the disk is full; free some space, or run `gate clean`\n{}",
            stderr.trim_end()
        );
        Ok(ToolOutput {
            succeeded,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr,
            leaks: findings.leaks,
            written: exit.traces.written,
        })
    }
}

impl Executor for Context<'_> {
    fn execute(
        &mut self,
        command: &Command,
        settings: &RunSettings,
        stdio: Stdio,
    ) -> Result<Execution> {
        let Some(all) = &mut self.reads else {
            return self.executor.execute(command, settings, stdio);
        };
        let settings = RunSettings { traces_reads: true, ..settings.clone() };
        let execution = self.executor.execute(command, &settings, stdio)?;
        let traces = &execution.exit.traces;
        // With no server to fork, nothing ran.
        all.extend(traces.reads.clone().or_else(|| (!traces.no_server).then(Reads::unknown)));
        Ok(execution)
    }
}
