//! A world's sandboxes around another tree, for tests that run somewhere other than the project.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gate_sandbox::{Layout, Program, Sandbox, paths};

use super::assembly::World;
use super::covers;
use super::desk::Desk;
use super::equipment::Equipment;

pub struct Annex {
    layout: Layout,
    /// Workers that are warm and free.
    idle: Mutex<Vec<Sandbox>>,
}

impl Annex {
    /// `more` can add to the world, but can't take a tripwire away. Its variables are the caller's to set.
    pub fn new(world: &World, tree: PathBuf, more: &Equipment) -> Self {
        let mut layout = Layout { tree, ..world.layout.clone() };
        let is_elsewhere = |path: &Path| !path.starts_with(paths::TREE);
        layout.mounts.retain(|mount| is_elsewhere(&mount.at) && more.mounts.iter().all(|new| new.at != mount.at));
        layout.mounts.extend(more.mounts.iter().cloned());
        layout.mounts.sort_by(|a, b| a.at.cmp(&b.at));
        layout.links.retain(|link| is_elsewhere(&link.0) && is_elsewhere(&link.1) && !more.links.contains(link));
        layout.links.extend(more.links.iter().cloned());
        layout.home_files.extend(more.home_files.iter().cloned());

        let mut tripwires = layout.programs.clone();
        tripwires.retain(|_, program| *program == Program::Shim);
        layout.covers = covers::find(&tripwires.keys().cloned().collect(), &layout.mounts);
        layout.programs.retain(|name, program| *program != Program::Absent || !more.system_programs.contains(name));
        layout.programs.extend(more.programs.clone().into_iter().chain(tripwires));
        if let Some(only) = &mut layout.only_programs {
            only.extend(more.system_programs.iter().flat_map(|name| super::programs::names_on_the_way(name)));
        }
        Self { layout, idle: Mutex::default() }
    }

    /// `world` is the one that this was made from.
    pub fn desk<'a>(&'a self, world: &'a World) -> Desk<'a> {
        Desk::new(world, &self.layout, &self.idle)
    }
}
