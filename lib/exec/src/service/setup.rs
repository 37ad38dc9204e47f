//! What the services of a stage's sandboxes have in common.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use gate_fakes::Findings;
use gate_sandbox::{Access, Mount, Program, paths};
use gate_workspace::Workspace;
use gate_workspace::cache::{Key, Stamp};
use gate_workspace::host::Host;
use walkdir::{DirEntry, WalkDir};

use crate::inputs::SandboxInputs;

/// Where sandboxes see the archives of what `prepare` made.
pub const ARCHIVES: &str = "/gate/services";

/// The part of a stage's config that is for services.
#[derive(Clone)]
pub struct ServiceSetup {
    /// Where their commands start: the config's folder.
    pub cwd: PathBuf,
    /// Where the archives are on the host.
    pub archives: PathBuf,
    /// Of the files and programs that `prepare` may read.
    pub inputs: Key,
    /// How long `prepare` may take.
    pub timeout: Duration,
    /// By name, what came of each `prepare` in this run. An error is what makes its tests red.
    pub prepared: Arc<Mutex<HashMap<String, Result<(), Findings>>>>,
    /// Where loopback is shared, the tests whose services have a fixed port take turns by this.
    pub fixed_ports: Arc<Mutex<()>>,
}

impl ServiceSetup {
    /// Call it once `inputs` has the programs.
    pub fn new(workspace: &Workspace, inputs: &mut SandboxInputs) -> Result<Self> {
        let Workspace { config, project, snapshot, work_dir, .. } = workspace;
        let ports = config.service.iter().filter_map(|service| service.host_port);
        inputs.holes.extend(ports.map(|port| format!("port:{port}")));
        let mut setup = Self {
            cwd: Path::new(paths::TREE).join(&project.folder).components().collect(),
            archives: PathBuf::new(),
            inputs: Key::UNKNOWN,
            timeout: config.timeout(),
            prepared: Arc::default(),
            fixed_ports: Arc::default(),
        };
        if config.service.iter().all(|service| service.prepare.is_none()) {
            return Ok(setup);
        }
        let linked = inputs.programs.values().filter_map(|program| match program {
            Program::Link(path) => Some(path.clone()),
            _ => None,
        });
        let of_the_system = inputs.system_programs.iter().flat_map(|it| Host::system_program(it));
        let by_path = config.service.iter().flat_map(|service| service.commands());
        let by_path = by_path.flat_map(|command| command.first()).map(PathBuf::from);
        let shown = inputs.mounts.iter().filter(|mount| mount.access == Access::ReadOnly);
        let files = linked
            .chain(of_the_system)
            .chain(by_path.filter(|path| path.is_absolute()))
            .chain(shown.flat_map(|mount| with_package_folders(&mount.host)));
        let stamps: Vec<_> = files.map(|path| Stamp::of(&path)).collect();
        setup.inputs = Key::of(&(&snapshot.identity, stamps, &config.source.text))
            .and(&Vec::from_iter(snapshot.refs()))
            .only_if(config.tree.include.is_empty());
        setup.archives = work_dir.folder("services")?;
        inputs.mounts.push(Mount {
            host: setup.archives.clone(),
            at: ARCHIVES.into(),
            access: Access::ReadOnly,
        });
        Ok(setup)
    }

    /// The same for sandboxes that have another tree, and the project's at `place`.
    pub fn with_project_at(&self, place: &Path) -> Self {
        let folder = self.cwd.strip_prefix(paths::TREE).unwrap_or(&self.cwd);
        Self { cwd: place.join(folder), ..self.clone() }
    }
}

/// Installing a package changes the stamp of a folder such as `lib/python3/site-packages`.
fn with_package_folders(shown: &Path) -> impl Iterator<Item = PathBuf> {
    let below = WalkDir::new(shown).min_depth(1).max_depth(3).into_iter();
    let folders = below.filter_entry(|entry| entry.file_type().is_dir()).flatten();
    let folders = folders.map(DirEntry::into_path).filter(|it| it.ends_with("site-packages"));
    [shown.into()].into_iter().chain(folders)
}
