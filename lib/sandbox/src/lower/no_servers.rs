//! What stands for `servers` on systems where no command is forked from another.

use std::os::fd::OwnedFd;

use anyhow::{Result, ensure};

use super::guard::{AllowedPaths, Guard};
use super::supervisor::Supervisor;
use crate::spec::{Forking, Spec};

/// There are never any.
#[derive(Default)]
pub struct Servers {}

/// No command has one.
pub struct Part;

/// No server gets ready.
pub enum Ready {}

/// What is left once every process of a command has ended.
pub struct Settled {
    pub leftovers: Vec<String>,
    pub no_server: bool,
    pub ready: Option<Ready>,
}

impl Servers {
    /// Starts a command under a guard that has begun for it.
    pub fn start(
        &mut self,
        spec: &Spec,
        streams: [OwnedFd; 3],
        guard: &mut dyn Guard,
        _: &AllowedPaths,
    ) -> Result<Option<(Supervisor, Part)>> {
        ensure!(spec.forking == Forking::No, "only Linux can fork a command from a server");
        Ok(Some((Supervisor::start(spec, streams, guard)?, Part)))
    }

    /// Can't be called.
    pub fn keep(&mut self, ready: Ready) -> Result<()> {
        match ready {}
    }

    /// Does nothing.
    pub fn end_all(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Part {
    /// Ends what the command left.
    pub fn settle(self, supervisor: Supervisor, _: &mut dyn Guard) -> Result<Settled> {
        Ok(Settled { leftovers: supervisor.end_leftovers()?, no_server: false, ready: None })
    }
}
