//! Where a plan runs: the scaffolded target, and copies of it for what must outlast one sandbox.
//!
//! Most cases get a private layer on the scaffolded target, so that there is nothing to reset.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_plan::{Plan, Target};
use gate_sandbox::{Access, Mount, Program, Role, TreeMode, files, paths};

use super::copying::{self, Kind};
use super::script::{SHELL, Script, Transcript};
use super::target;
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
    writes: Writes,
}

/// What becomes of a sandbox's writes to a place when it ends.
#[derive(Clone, Copy, PartialEq)]
enum Writes {
    Dropped,
    Kept,
}

/// The tool's Go module, or the target's.
struct GoModule {
    on_host: PathBuf,
    inside: PathBuf,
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
        let workspace = world.workspace;
        let folder = Folder(workspace.slot.path.join(format!("plan-{}", digest(&label))));
        let base = folder.0.join("base");
        files::remove(&folder.0).and_then(|()| make_folders(&base.join("carry"))).context("make a workspace")?;
        target::check_out(workspace, target, &base.join("target"))?;
        copying::hand_over(&base, world.level)?;

        let modules = go_modules(workspace, &base.join("target"));
        let equipment = equipment(world, plan, &modules)?;
        equipment.warnings.iter().for_each(|warning| workspace.tell(Event::Warning(warning)));
        let mut shell = Command::new(SHELL, Path::new(""))
            .env("GATE_TOOL", in_tool(&workspace.project.folder))
            .env("GATE_TARGET", paths::TREE)
            .env("GATE_SCRATCH", paths::RUNTIME)
            .env("GATE_CARRY", CARRY);
        shell.env.extend(equipment.env.clone());
        if !modules.is_empty() {
            shell = shell.env("GOPROXY", "off").env("GOSUMDB", "off");
        }
        let site = Self { fresh: Place::new(world, base, &equipment, Writes::Dropped), folder, equipment, shell };
        for module in modules {
            site.warm_go(world, module.inside)?;
        }
        Ok(site)
    }

    /// A plan's commands can't write the operator's build cache, so each would otherwise compile from nothing.
    fn warm_go(&self, world: &World, module: PathBuf) -> Result<()> {
        world.workspace.tell(Event::Building("the tool and the target"));
        let argv = ["go", "list", "-buildvcs=false", "-e", "-export", "-deps", "-f=", "./..."].map(Into::into).into();
        let command = Command { argv, cwd: module, ..self.shell.clone() };
        // What doesn't compile is for the command that needs it to report.
        self.fresh.annex.desk(world).tool(&command, Role::Toolchain).map(drop)
    }

    /// What runs here changes the state that every case starts from.
    pub fn scaffolding(&self, world: &World) -> Place {
        Place::new(world, self.fresh.path.clone(), &self.equipment, Writes::Kept)
    }

    /// A copy of the scaffolded state, in which writes last.
    pub fn lasting(&self, world: &World, number: usize) -> Result<Place> {
        let path = self.folder.0.join(number.to_string());
        files::remove(&path)?;
        copying::copy(&self.fresh.path, &path, Kind::Everything)?;
        copying::hand_over(&path, world.level)?;
        Ok(Place::new(world, path, &self.equipment, Writes::Kept))
    }

    pub fn run<'a>(
        &self,
        world: &World,
        place: &Place,
        script: Script<'a>,
        setting: &Setting,
    ) -> Result<Transcript<'a>> {
        let tree = if place.writes == Writes::Kept { TreeMode::Direct } else { setting.tree };
        let setting = Setting { tree, ..setting.clone() };
        script.run(&mut place.annex.desk(world), &self.shell, &setting)
    }
}

impl Place {
    fn new(world: &World, path: PathBuf, equipment: &Equipment, writes: Writes) -> Self {
        let access = if writes == Writes::Kept { Access::Shared } else { Access::ReadOnly };
        let mut equipment = equipment.clone();
        equipment.mounts.push(Mount { host: path.join("carry"), at: CARRY.into(), access });
        Self { annex: Annex::new(world, path.join("target"), &equipment), path, writes }
    }

    /// Copies the workspace to where it outlives the run, as the operator's own.
    pub fn keep(&self, workspace: &Workspace, name: &str) -> Result<PathBuf> {
        let kept = workspace.cache.checkout(&workspace.project.top).join("kept").join(name);
        files::remove(&kept)?;
        copying::copy(&self.path.join("target"), &kept, Kind::Everything)?;
        Ok(kept)
    }

    pub fn remove(self) -> Result<()> {
        files::remove(&self.path).with_context(|| format!("remove {}", self.path.display()))
    }
}

/// What a plan's commands get besides what every test does.
fn equipment(world: &World, plan: &Plan, modules: &[GoModule]) -> Result<Equipment> {
    let workspace = world.workspace;
    let mut equipment = Equipment::default();
    equipment.system_programs.insert("tar".into());
    equipment.mounts.push(Mount { host: workspace.snapshot.path.clone(), at: TOOL.into(), access: Access::ReadOnly });
    for name in plan.preconditions.iter().filter_map(|precondition| precondition.program.as_ref()) {
        let is_real = world.layout.programs.get(name) != Some(&Program::Shim) && name != "gate";
        // One that is missing is reported with the other preconditions.
        if is_real && let Some(program) = real_program(workspace, name)? {
            show_program(name, &program, workspace, &mut equipment)?;
        }
    }
    let on_host: Vec<_> = modules.iter().map(|module| module.on_host.clone()).collect();
    go::lend::equip(workspace, &on_host, &mut equipment)?;
    Ok(equipment)
}

fn go_modules(workspace: &Workspace, target: &Path) -> Vec<GoModule> {
    let snapshot = &workspace.snapshot;
    let mut modules = Vec::new();
    if let Some(folder) = workspace.project.folder.ancestors().find(|folder| snapshot.has(&folder.join("go.mod"))) {
        modules.push(GoModule { on_host: snapshot.path.join(folder), inside: in_tool(folder) });
    }
    if target.join("go.mod").is_file() {
        modules.push(GoModule { on_host: target.into(), inside: paths::TREE.into() });
    }
    modules
}

/// Where a folder of the tool's tree is in a sandbox.
fn in_tool(folder: &Path) -> PathBuf {
    Path::new(TOOL).join(folder).components().collect()
}
