//! The seam for bare runs. The isolation proof uses the ordinary runner, and so every language, but
//! steps in between a desk and its sandbox to put each command on a made-up host instead.

use anyhow::Result;

use super::{Command, Equipment, Setting, Trial, Workspace, World};

/// Runs a command in the desk's sandbox, with the streams of the one that it replaces.
pub type Launch<'a> = Box<dyn FnOnce(&Command, &Setting) -> Result<Trial> + 'a>;

pub trait Bare: Send + Sync {
    /// Adds what the made-up host needs to a world that is being put together.
    fn equip(&self, workspace: &Workspace, equipment: &mut Equipment) -> Result<()>;

    /// Takes the place of a desk's own run.
    fn run(&self, world: &World, command: &Command, setting: &Setting, launch: Launch) -> Result<Trial>;
}
