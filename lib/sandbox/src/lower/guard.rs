//! What stops a command from going beyond its reach. Each level, on each system, has its own.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::{BorrowedFd, OwnedFd};

use anyhow::Result;

use super::reach::Reach;
use crate::channel::Channel;
use crate::protocol::Door;
use crate::{Programs, Spec, Traces};

/// The sockets that the runner serves for a guard.
pub type Doors = Vec<(Door, OwnedFd)>;

/// How a command may have written to its room.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    /// Through paths in the room, where a watch on its folders sees them.
    ByPath,
    /// Perhaps through a hard link elsewhere.
    Unseen,
}

pub trait Guard {
    /// Gets ready for a command, which already has its real paths.
    fn begin(&mut self, spec: &mut Spec, reach: Reach, programs: &Programs) -> Result<()>;
    /// Runs in the process that will start the command.
    fn enter(&self, _worker: &Channel) -> Result<()> {
        Ok(())
    }
    /// The worker's half of [`Self::enter`].
    fn entered(&mut self, _keeper: &Channel) -> Result<()> {
        Ok(())
    }
    /// What to wait on while the command runs.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }
    /// `ready` is in the order of [`Self::descriptors`].
    fn attend(&mut self, _ready: &[bool]) -> Result<()> {
        Ok(())
    }
    fn add_shim(&mut self, _name: &str) {}
    /// None if clients reach this address some other way.
    fn open_port(&mut self, address: SocketAddr) -> Result<Option<TcpListener>>;
    /// Every process has ended.
    fn finish(&mut self, traces: &mut Traces) -> Result<Writes>;
}
