//! Works out what a stage's sandboxes hold, from `gate.toml`, the snapshot and what the languages
//! need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use gate_config::{Level, Stage};
use gate_fakes::{Authority, WEB_ADDRESS};
use gate_report::Report;
use gate_sandbox::{Layout, Limits, Network, Program, Sandbox, paths};
use gate_workspace::Workspace;
use gate_workspace::host::Host;
use nix::unistd::{AccessFlags, access};

use crate::cache_layer::CacheLayer;
use crate::environment::{self, Environment};
use crate::inputs::SandboxInputs;
use crate::passthrough::RealPrograms;
use crate::service::setup::ServiceSetup;
use crate::{covers, includes, level, libraries, programs, zones};

/// Everything that the sandboxes of one stage have in common.
#[derive(Clone)]
pub struct SandboxConfig {
    /// How strongly they are isolated.
    pub level: Level,
    /// What this level doesn't enforce, and how to get it.
    pub lacks: Option<String>,
    /// Their files, programs, network and limits.
    pub layout: Layout,
    /// Their variables.
    pub environment: Environment,
    /// What the tests' random generators start from.
    pub seed: u32,
    /// What the config lets in from the operator.
    pub holes: Vec<String>,
    /// Trouble with the snapshot or the inputs, for the report.
    pub warnings: Vec<String>,
    /// The programs that the config's `absent` hides.
    pub absent: BTreeSet<String>,
    /// The system programs that the config or a toolchain asks for.
    pub declared_programs: BTreeSet<String>,
    /// The programs that `passthrough` rules run.
    pub real_programs: RealPrograms,
    /// See [`SandboxInputs::derived`].
    pub derived: BTreeSet<PathBuf>,
    versions: BTreeMap<String, String>,
    pub(crate) services: ServiceSetup,
    pub(crate) cache_layer: Option<CacheLayer>,
    pub(crate) authority: Arc<Authority>,
}

impl SandboxConfig {
    /// Also returns the sandbox that showed the level to hold.
    pub(crate) fn new(
        workspace: &Workspace,
        mut inputs: SandboxInputs,
        live: Option<&Stage>,
        level: Option<Level>,
    ) -> Result<(Self, Sandbox)> {
        let Workspace { host, project, config, .. } = workspace;
        let tripwires = programs::tripwires(config, live)?;
        let mut holes: Vec<_> =
            config.tree.include.iter().map(|path| format!("tree:{}", **path)).collect();
        let real_programs = RealPrograms::add(workspace, live, &tripwires, &mut inputs)?;
        let (programs, only_programs) =
            programs::arrange(workspace, &tripwires, live, &mut inputs)?;
        // Before the includes, which bring nothing with them.
        libraries::add(workspace, &mut inputs)?;
        includes::add(workspace, live, &mut inputs)?;
        let services = ServiceSetup::new(workspace, &mut inputs)?;
        let environment = Environment::new(host, config, live, &inputs);
        holes.extend(config.env.pass.iter().map(|name| format!("env:{}", name.0)));
        holes.extend(inputs.holes);
        inputs.mounts.push(zones::mount(workspace)?);
        inputs.mounts.sort_by(|a, b| a.at.cmp(&b.at));

        let authority = Arc::new(Authority::new().context("make a certificate authority")?);
        let (network, trusted) = match live {
            Some(_) => (Network::Host, host.certificates()?),
            None => (Network::Private { web: WEB_ADDRESS }, authority.pem().into()),
        };
        let limits = &config.limits;
        let layout = Layout {
            tree: workspace.snapshot.path.clone(),
            gate: host.gate.clone(),
            scratch: workspace.work_dir.folder("scratch")?,
            covers: covers::find(&tripwires, &inputs.mounts),
            mounts: inputs.mounts,
            links: inputs.links,
            masks: masks(host, &project.top)
                .into_iter()
                .chain(programs::absent_files(config))
                .collect(),
            programs,
            only_programs,
            home_files: [environment::home_files(config, live), inputs.home_files].concat(),
            trusted,
            network,
            keeps_changes: inputs.keeps_changes,
            limits: Limits {
                scratch: limits.scratch.map_or(2 << 30, |size| size.0),
                output: limits.output.map_or(256 << 20, |size| size.0),
                processes: limits.processes.map_or(4096, |count| count.get().into()),
            },
        };
        #[cfg(debug_assertions)]
        let (layout, environment) = crate::unguard::apply(workspace, layout, environment)?;
        let (level, lacks, sandbox) = level::choose(workspace, level, &layout)?;
        let config = Self {
            level,
            lacks,
            layout,
            environment,
            seed: inputs.seed,
            holes,
            warnings: [&workspace.snapshot.warnings[..], &inputs.warnings].concat(),
            declared_programs: inputs.system_programs,
            absent: config.absent.iter().map(|name| name.0.clone()).collect(),
            derived: inputs.derived,
            versions: inputs.versions,
            real_programs,
            services,
            cache_layer: inputs.cache_layer,
            authority,
        };
        Ok((config, sandbox))
    }

    /// The same for another tree. `extra` adds mounts and programs, and the tripwires always stay.
    pub(crate) fn for_tree(&self, tree: PathBuf, extra: &SandboxInputs) -> Self {
        let mut layout = Layout { tree, ..self.layout.clone() };
        let is_elsewhere = |path: &Path| !path.starts_with(paths::TREE);
        layout.mounts.retain(|mount| {
            is_elsewhere(&mount.at) && extra.mounts.iter().all(|new| new.at != mount.at)
        });
        layout.mounts.extend(extra.mounts.clone());
        layout.mounts.sort_by(|a, b| a.at.cmp(&b.at));
        layout.links.retain(|link| {
            is_elsewhere(&link.0) && is_elsewhere(&link.1) && !extra.links.contains(link)
        });
        layout.links.extend(extra.links.clone());
        layout.home_files.extend(extra.home_files.clone());

        let mut tripwires = layout.programs.clone();
        tripwires.retain(|_, program| *program == Program::Shim);
        layout.covers = covers::find(&tripwires.keys().cloned().collect(), &layout.mounts);
        layout.programs.retain(|name, program| {
            *program != Program::Absent || !extra.system_programs.contains(name)
        });
        layout.programs.extend(extra.programs.clone().into_iter().chain(tripwires));
        layout.programs.extend(self.absent.iter().map(|name| (name.clone(), Program::Absent)));
        if let Some(only) = &mut layout.only_programs {
            only.extend(
                extra.system_programs.iter().flat_map(|name| programs::link_chain_names(name)),
            );
        }
        let services = match extra.mounts.iter().find(|mount| mount.host == self.layout.tree) {
            Some(project) => self.services.with_project_at(&project.at),
            None => self.services.clone(),
        };
        let cache_layer = extra.cache_layer.clone().or(self.cache_layer.clone());
        Self { layout, services, cache_layer, ..self.clone() }
    }

    /// Whether tests have uid 0, as they do for a root operator below `full`.
    pub fn runs_as_root(&self) -> bool {
        self.level != Level::Full && nix::unistd::geteuid().is_root()
    }

    /// Whether a command can be [forked](gate_sandbox::Forking) from another.
    pub fn can_fork(&self) -> bool {
        cfg!(target_os = "linux") && self.level != Level::Env
    }

    /// Whether a command that [asks to](crate::Command::writes_proc) may write in `/proc`.
    pub fn can_open_proc(&self) -> bool {
        self.level != Level::Confined || !can_change_the_kernel()
    }

    /// A report that describes these sandboxes, with no tests yet.
    pub fn report(&self, workspace: &Workspace) -> Report {
        Report {
            lacks: self.lacks.clone(),
            tree: workspace.snapshot.identity.clone(),
            seed: Some(self.seed),
            toolchains: self.versions.clone(),
            holes: self.holes.clone(),
            warnings: self.warnings.clone(),
            ..Report::new(self.level.as_str())
        }
    }
}

/// Root can, with no capability, unless a container has made these read-only. Landlock can't close
/// them and open the rest of `/proc`.
fn can_change_the_kernel() -> bool {
    ["/proc/sys/kernel/core_pattern", "/proc/irq/default_smp_affinity", "/proc/sysrq-trigger"]
        .into_iter()
        .any(|setting| access(setting, AccessFlags::W_OK).is_ok())
}

/// The operator's folders and the checkout, which stay hidden even if they lie in a system folder.
fn masks(host: &Host, checkout: &Path) -> Vec<PathBuf> {
    /// An account of the system can have one of these as its HOME.
    const IN_USR: [&str; 10] =
        ["bin", "sbin", "lib", "lib32", "lib64", "libx32", "libexec", "share", "include", "games"];
    let is_the_systems = |folder: &Path| {
        folder.components().count() < 3
            || IN_USR.iter().any(|name| folder == Path::new("/usr").join(name))
    };
    let mut masks = host.data_folders();
    masks.retain(|folder| !is_the_systems(folder));
    // Right below /usr it stays, as a toolchain inside it could not be shown.
    masks.extend((checkout.components().count() > 3).then(|| checkout.into()));
    masks.sort();
    masks.dedup_by(|inner, outer| inner.starts_with(outer));
    masks
}
