//! Runs commands on a made-up host as its user would, the real gate among them.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use gate_config::Level;
use gate_exec::{ClippedOutput, Command, RunSettings, SandboxInputs, Service, Stdio, WorkerPool};
use gate_sandbox::{Access, Mount};
use gate_suite::Context;
use gate_workspace::Workspace;

use crate::host::{HostOutput, MadeUpHost};
use crate::{host, mirror, real_host};

/// The made-up operator's caches, which last from one proof to the next.
const CACHES: &str = "/gate/caches";
/// Not where a sandbox has its tree, so that the two can't be mistaken for each other.
pub const CHECKOUT: &str = "/home/gate/clones/project";

/// Sandboxes in which the gate can be started, or without `has_namespaces` only canaries.
pub fn pool(
    workspace: &Workspace,
    mut inputs: SandboxInputs,
    has_namespaces: bool,
) -> Result<WorkerPool> {
    if !has_namespaces {
        return WorkerPool::start(workspace, inputs, None, Some(Level::Confined));
    }
    host::add_inputs(workspace, &mut inputs)?;
    mirror::add(workspace, &mut inputs)?;
    inputs.mounts.push(Mount {
        host: workspace.work_dir.folder("caches")?,
        at: CACHES.into(),
        access: Access::Shared,
    });
    WorkerPool::start(workspace, inputs, None, Some(Level::Full))
}

/// The gate on a made-up host.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    /// The sandboxes that become made-up hosts.
    pub context: &'a Context<'a>,
    /// The level to prove.
    pub level: Level,
    /// Without them there is no made-up host, and the real one stands in for it.
    pub has_namespaces: bool,
}

impl Gate<'_> {
    /// Runs a command on this host with no gate around it.
    pub fn run_bare(self, host: &MadeUpHost, command: &Command) -> Result<HostOutput> {
        self.run_with(host, command, &RunSettings::default())
    }

    fn run_with(
        self,
        host: &MadeUpHost,
        command: &Command,
        settings: &RunSettings,
    ) -> Result<HostOutput> {
        let context = self.context;
        if !self.has_namespaces {
            return real_host::run_inside(context, &host.state, command);
        }
        let mut stdout = Vec::new();
        let mut stderr = ClippedOutput::default();
        let execution = host.run(
            context.workspace,
            &context.sandbox.environment,
            command,
            settings,
            Stdio::apart(&mut stdout, &mut stderr),
            &mut context.with_new_worker(),
        )?;
        Ok(HostOutput { stdout, stderr: stderr.into_text(), reached: execution.findings.leaks })
    }

    /// Starts the gate in `folder` with this config. Each `cache` is a separate one, so that a
    /// hostile run never reuses what a clean one built.
    pub fn run(
        self,
        mut host: MadeUpHost,
        cache: &str,
        config: &str,
        folder: &Path,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<HostOutput> {
        let workspace = self.context.workspace;
        let (file, inside) = host::share_file(workspace, config.as_bytes())?;
        let command = Command::new(["gate", "--level", self.level.as_str(), "--config"], folder)
            .arg(if self.has_namespaces { &inside } else { file.path() })
            .args(args);
        if !self.has_namespaces {
            return real_host::run_gate(workspace, &host, folder, &command.argv[1..]);
        }
        host.state.env.insert("XDG_CACHE_HOME".into(), format!("{CACHES}/{cache}"));
        #[cfg(debug_assertions)]
        if let Some(guard) = workspace.host.var("GATE_UNGUARD") {
            host.state
                .files
                .insert(gate_sandbox::unguard::SWITCH.into(), guard.to_string_lossy().into());
        }
        // The ports that the config opens must lead somewhere on the made-up host too.
        let services = Service::of_the_host(&workspace.config);
        let services = services.into_iter().filter(|_| config == workspace.config.source.text);
        let settings = RunSettings { services: services.collect(), ..RunSettings::default() };
        self.run_with(&host, &command, &settings)
    }
}
