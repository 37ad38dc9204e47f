//! What a test sees, worked out from the config: files, programs and variables. Everything is an allowlist.

mod annex;
pub mod bare;
mod compiler;
mod covers;
mod desk;
mod environment;
mod fetch;
mod includes;
mod level;
mod output;
pub mod programs;
mod tools;
#[cfg(debug_assertions)]
mod unguard;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result};
use gate_config::{Config, Level, Stage};
use gate_fakes::{Authority, WEB_ADDRESS};
use gate_report::Report;
use gate_sandbox::{Layout, Limits, Mount, Network, Programs, Sandbox};

pub use annex::Annex;
pub use compiler::find_compiler;
pub use desk::{Command, Desk, Setting, ToolOutput, Trial, in_tree};
pub use environment::Environment;
pub use fetch::fetch;
pub use output::{Clipped, Lines};
pub use tools::{real_program, show_program};

use crate::cache::{Cache, PRIVATE_COPIES, Slot};
use crate::host::Host;
use crate::project::Project;
use crate::tree::{Snapshot, Version};
use crate::{Cancel, Event, Observer};

/// The machine and whoever is watching, for the whole life of the process.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub host: &'a Host,
    pub cancel: &'a Cancel,
    pub observer: Observer<'a>,
}

/// One version of a project, copied and locked.
pub struct Workspace<'a> {
    pub context: Context<'a>,
    pub project: Project,
    pub config: Config,
    pub cache: Cache,
    pub slot: Slot,
    pub snapshot: Snapshot,
    /// Set only by the isolation proof.
    pub bare: Option<Box<dyn bare::Bare>>,
}

impl<'a> Workspace<'a> {
    /// Each `purpose` has its own copy in the cache.
    pub fn open(
        context: Context<'a>,
        project: Project,
        config: Config,
        version: Version,
        purpose: &str,
    ) -> Result<Self> {
        let cache = Cache::open(context.host, &project.top)?;
        let slot = cache.slot(&project.top, purpose)?;
        let snapshot = Snapshot::take(&project, &config, &slot, version)?;
        Ok(Self { context, project, config, cache, slot, snapshot, bare: None })
    }

    /// Tells whoever is watching.
    pub fn tell(&self, event: Event) {
        (self.context.observer)(event);
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        for warning in self.slot.release() {
            self.tell(Event::Warning(&warning));
        }
    }
}

/// What toolchains and tools bring into the sandbox.
#[derive(Clone, Default)]
pub struct Equipment {
    pub mounts: Vec<Mount>,
    /// As (place, target).
    pub links: Vec<(PathBuf, PathBuf)>,
    pub programs: Programs,
    /// System programs that they can't do without.
    pub system_programs: BTreeSet<String>,
    pub env: BTreeMap<String, std::ffi::OsString>,
    pub home_files: Vec<(PathBuf, String)>,
    /// For the report.
    pub versions: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl Equipment {
    /// Shows a path of the host read-only, under its own name.
    pub fn show(&mut self, path: impl Into<PathBuf>) {
        let mount = Mount::shown(path);
        if !gate_sandbox::paths::is_system(&mount.host) && !self.mounts.contains(&mount) {
            self.mounts.push(mount);
        }
    }

    /// Names a toolchain in the report. A project can use several versions of one.
    pub fn add_version(&mut self, name: &str, version: &str) {
        let versions = self.versions.entry(name.into()).or_default();
        if versions.is_empty() {
            *versions = version.into();
        } else if !versions.split(", ").any(|known| known == version) {
            *versions += &format!(", {version}");
        }
    }
}

/// Everything that the sandboxes of one stage have in common.
pub struct World<'a> {
    pub workspace: &'a Workspace<'a>,
    pub level: Level,
    /// What this level doesn't enforce, and how to get it.
    pub lacks: Option<String>,
    pub layout: Layout,
    pub environment: Environment,
    /// What the config lets in from the operator.
    pub holes: Vec<String>,
    pub warnings: Vec<String>,
    versions: BTreeMap<String, String>,
    authority: Arc<Authority>,
    /// Workers that are warm and free.
    idle: Mutex<Vec<Sandbox>>,
}

impl<'a> World<'a> {
    /// `live` is the stage, if it may reach the real network. `level` is the one asked for by name.
    pub fn new(
        workspace: &'a Workspace,
        equipment: &Equipment,
        live: Option<&Stage>,
        level: Option<Level>,
    ) -> Result<Self> {
        let Workspace { context: Context { host, .. }, project, config, .. } = workspace;
        let mut equipment = equipment.clone();
        workspace.bare.iter().try_for_each(|bare| bare.equip(workspace, &mut equipment))?;
        let tripwires = programs::tripwires(config, live)?;
        let mut holes = includes::add(workspace, live, &mut equipment)?;
        let (programs, only_programs) = programs::arrange(workspace, &tripwires, live, &mut equipment)?;
        let environment = Environment::new(host, config, live, &equipment);
        holes.extend(config.env.pass.iter().map(|name| format!("env:{}", name.0)));
        equipment.mounts.sort_by(|a, b| a.at.cmp(&b.at));

        let authority = Arc::new(Authority::new().context("make a certificate authority")?);
        let limits = &config.limits;
        let layout = Layout {
            tree: workspace.snapshot.path.clone(),
            gate: host.gate.clone(),
            scratch: workspace.slot.folder("scratch")?,
            covers: covers::find(&tripwires, &equipment.mounts),
            mounts: equipment.mounts,
            links: equipment.links,
            masks: host
                .home
                .iter()
                .chain([&project.top])
                .filter(|mask| mask.components().count() > 3)
                .cloned()
                .collect(),
            programs,
            only_programs,
            home_files: [environment::home_files(config, live), equipment.home_files].concat(),
            trusted: if live.is_some() { environment::hosts_certificates(host)? } else { authority.pem().into() },
            network: if live.is_some() { Network::Host } else { Network::Private { web: WEB_ADDRESS } },
            limits: Limits {
                scratch: limits.scratch.map_or(2 << 30, |size| size.0),
                output: limits.output.map_or(256 << 20, |size| size.0),
                processes: limits.processes.map_or(4096, |count| count.get().into()),
            },
        };
        #[cfg(debug_assertions)]
        let (layout, environment) = unguard::apply(workspace, layout, environment)?;
        let chosen = level::choose(workspace, level, &layout)?;
        let (level, lacks, idle) = (chosen.level, chosen.lacks, Mutex::new(vec![chosen.sandbox]));
        let (warnings, versions) =
            ([&workspace.snapshot.warnings[..], &equipment.warnings].concat(), equipment.versions);
        Ok(Self { workspace, level, lacks, layout, environment, holes, warnings, versions, authority, idle })
    }

    /// A report that describes this world, with no tests yet.
    pub fn report(&self) -> Report {
        Report {
            lacks: self.lacks.clone(),
            tree: self.workspace.snapshot.identity.clone(),
            toolchains: self.versions.clone(),
            holes: self.holes.clone(),
            warnings: self.warnings.clone(),
            ..Report::new(self.level.as_str())
        }
    }

    /// A place for one thread to run commands, one after another.
    pub fn desk(&self) -> Desk<'_> {
        Desk::new(self, &self.layout, &self.idle)
    }
}
