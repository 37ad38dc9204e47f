//! Where a plan runs: the scaffolded target, and copies of it for what must outlast one sandbox.
//!
//! Most cases get a private layer on the scaffolded target, so that there is nothing to reset.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_plan::{Plan, Target};
use gate_sandbox::{Access, Mount, Program, Role, TreeMode, files, paths};

use super::script::{SHELL, Script, Transcript};
use super::target::{self, Kind};
use crate::Event;
use crate::cache::{digest, make_folders};
use crate::suites::go;
use crate::world::{Annex, Command, Equipment, Setting, Workspace, World, real_program, show_program};

/// The tool's own tree, read-only.
const TOOL: &str = "/gate/tool";
/// HOME and the exported variables, on their way from one sandbox to the next.
const CARRY: &str = "/gate/carry";

pub struct Site {
    folder: Folder,
    equipment: Equipment,
    shell: Command,
    /// Throws away every write.
    pub fresh: Place,
}

/// A workspace, and the sandboxes around it.
pub struct Place {
    /// Holds `target` and `carry`.
    path: PathBuf,
    annex: Annex,
    lasts: bool,
}

/// Removed when the run ends, however it ends.
struct Folder(PathBuf);

impl Drop for Folder {
    fn drop(&mut self) {
        // There is nobody to tell by now. The next run starts by removing it, and reports any trouble.
        drop(files::remove(&self.0));
    }
}

impl Site {
    /// Copies the target, and gathers what the plan's commands need.
    pub fn new(world: &World, label: &str, plan: &Plan, target: &Target) -> Result<Self> {
        let (workspace, project) = (world.workspace, &world.workspace.project);
        let folder = Folder(workspace.slot.path.join(format!("plan-{}", digest(&label))));
        let base = folder.0.join("base");
        files::remove(&folder.0).and_then(|()| make_folders(&base.join("carry"))).context("make a workspace")?;
        target::check_out(workspace, target, &base.join("target"))?;
        target::hand_over(&base, world.level)?;

        let mut equipment = Equipment::default();
        equipment.system_programs.insert("tar".into());
        equipment.mounts.push(Mount {
            host: workspace.snapshot.path.clone(),
            at: TOOL.into(),
            access: Access::ReadOnly,
        });
        // One that is missing is reported with the other preconditions.
        for name in plan.preconditions.iter().filter_map(|precondition| precondition.program.as_ref()) {
            let is_real = world.layout.programs.get(name) != Some(&Program::Shim) && name != "gate";
            if let Some(program) = real_program(workspace, name)?.filter(|_| is_real) {
                show_program(name, &program, workspace, &mut equipment)?;
            }
        }
        let modules = go_modules(workspace, &base.join("target"));
        let (on_host, inside): (Vec<_>, Vec<_>) = modules.into_iter().unzip();
        go::lend::equip(workspace, &on_host, &mut equipment)?;
        equipment.warnings.iter().for_each(|warning| (workspace.context.observer)(Event::Warning(warning)));

        let tool: PathBuf = Path::new(TOOL).join(&project.folder).components().collect();
        let mut shell = Command::new(SHELL, Path::new("")).env("GATE_TOOL", tool).env("GATE_TARGET", paths::TREE);
        shell = shell.env("GATE_SCRATCH", paths::RUNTIME).env("GATE_CARRY", CARRY);
        shell.env.extend(equipment.env.clone());
        if !inside.is_empty() {
            shell = shell.env("GOPROXY", "off").env("GOSUMDB", "off");
        }
        let site = Self { fresh: Place::new(world, base, &equipment, false), folder, equipment, shell };
        inside.into_iter().try_for_each(|module| site.warm_go(world, module)).map(|()| site)
    }

    /// A plan's commands can't write the operator's build cache, so each would otherwise compile from nothing.
    fn warm_go(&self, world: &World, module: PathBuf) -> Result<()> {
        (world.workspace.context.observer)(Event::Building("the tool and the target"));
        let argv = ["go", "list", "-buildvcs=false", "-e", "-export", "-deps", "-f=", "./..."].map(Into::into).into();
        // What doesn't compile is for the command that needs it to report.
        self.fresh
            .annex
            .desk(world)
            .tool(&Command { argv, cwd: module, ..self.shell.clone() }, Role::Toolchain)
            .map(drop)
    }

    /// What runs here changes the state that every case starts from.
    pub fn scaffolding(&self, world: &World) -> Place {
        Place::new(world, self.fresh.path.clone(), &self.equipment, true)
    }

    /// A copy of the scaffolded state, in which writes last.
    pub fn lasting(&self, world: &World, number: usize) -> Result<Place> {
        let path = self.folder.0.join(number.to_string());
        files::remove(&path)?;
        target::copy(&self.fresh.path, &path, Kind::Everything).and_then(|()| target::hand_over(&path, world.level))?;
        Ok(Place::new(world, path, &self.equipment, true))
    }

    pub fn run<'a>(
        &self,
        world: &World,
        place: &Place,
        script: Script<'a>,
        setting: &Setting,
    ) -> Result<Transcript<'a>> {
        let setting = Setting { tree: if place.lasts { TreeMode::Direct } else { setting.tree }, ..setting.clone() };
        script.run(&mut place.annex.desk(world), &self.shell, &setting)
    }
}

impl Place {
    fn new(world: &World, path: PathBuf, equipment: &Equipment, lasts: bool) -> Self {
        let (mut equipment, access) = (equipment.clone(), if lasts { Access::Shared } else { Access::ReadOnly });
        equipment.mounts.push(Mount { host: path.join("carry"), at: CARRY.into(), access });
        Self { annex: Annex::new(world, path.join("target"), &equipment), path, lasts }
    }

    /// Copies the workspace to where it outlives the run, as the operator's own.
    pub fn keep(&self, workspace: &Workspace, name: &str) -> Result<PathBuf> {
        let kept = workspace.cache.checkout(&workspace.project.top).join("kept").join(name);
        files::remove(&kept)?;
        target::copy(&self.path.join("target"), &kept, Kind::Everything).map(|()| kept)
    }

    pub fn remove(self) -> Result<()> {
        files::remove(&self.path).with_context(|| format!("remove {}", self.path.display()))
    }
}

/// The tool's module and the target's, each as (on the host, in a sandbox).
fn go_modules(workspace: &Workspace, target: &Path) -> Vec<(PathBuf, PathBuf)> {
    let snapshot = &workspace.snapshot;
    let tool = workspace.project.folder.ancestors().find(|folder| snapshot.has(&folder.join("go.mod")));
    let tool = tool.map(|folder| (snapshot.path.join(folder), Path::new(TOOL).join(folder).components().collect()));
    tool.into_iter().chain(target.join("go.mod").is_file().then(|| (target.into(), paths::TREE.into()))).collect()
}
