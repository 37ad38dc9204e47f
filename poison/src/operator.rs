//! The made-up operator, who runs commands on a made-up host: the real gate among them.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use gate_config::Level;
use gate_core::world::{Clipped, Command, Equipment, Setting, Workspace, World};
use gate_report::Leak;
use gate_sandbox::{Access, Mount};

use crate::host::{self, MadeUp};
use crate::mirror;

/// The made-up operator's caches, which last from one proof to the next.
const CACHES: &str = "/gate/caches";
/// Not where a sandbox has its tree, so that the two can't be mistaken for each other.
pub const CHECKOUT: &str = "/home/gate/clones/project";

/// A world in which the gate can be started.
pub fn world<'a>(workspace: &'a Workspace, mut equipment: Equipment) -> Result<World<'a>> {
    host::equip(workspace, &mut equipment)?;
    mirror::add(workspace, &mut equipment)?;
    equipment.mounts.push(Mount { host: workspace.slot.folder("caches")?, at: CACHES.into(), access: Access::Shared });
    World::new(workspace, &equipment, None, Some(Level::Full))
}

pub struct Said {
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub reached: Vec<Leak>,
}

/// Runs a command on a made-up host.
pub fn run_on(world: &World, host: &MadeUp, command: &Command) -> Result<Said> {
    let mut desk = world.desk();
    let mut stdout = Vec::new();
    let mut stderr = Clipped::default();
    let launch =
        |command: &Command, setting: &Setting| desk.run(command, setting, None, &mut stdout, Some(&mut stderr));
    let trial = host.run(world.workspace, &world.environment, command, &Setting::default(), Box::new(launch))?;
    Ok(Said { stdout, stderr: stderr.into_text(), reached: trial.findings.leaks })
}

/// The gate on a made-up host.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub world: &'a World<'a>,
    pub level: Level,
}

impl Gate<'_> {
    /// Each `cache` is its own, so that what a clean run built can't stand in for what a hostile one would.
    pub fn run(self, mut host: MadeUp, cache: &str, config: &str, folder: &Path, args: Vec<OsString>) -> Result<Said> {
        let (_config, config) = host::share(self.world.workspace, config.as_bytes())?;
        let command = Command::new(["gate", "--level", self.level.as_str(), "--config"], folder).arg(config).args(args);
        host.state.env.insert("XDG_CACHE_HOME".into(), format!("{CACHES}/{cache}"));
        #[cfg(debug_assertions)]
        if let Some(guard) = self.world.workspace.context.host.var("GATE_UNGUARD") {
            host.state.files.insert(gate_sandbox::unguard::SWITCH.into(), guard.to_string_lossy().into());
        }
        run_on(self.world, &host, &command)
    }
}
