//! What stops a command from going beyond its allowed paths. Each level, on each system, has its
//! own guard.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::BorrowedFd;
#[cfg(target_os = "linux")]
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::dirs::WorkerDirs;
use crate::channel::Channel;
use crate::layout::{Access, Layout, Program, Programs, named};
use crate::paths::{HOME, SYSTEM_BINS, TEMP, TREE, under};
use crate::spec::{DeadEnd, Role, Spec, Traces, TreeMode};

/// How a command may have written to its rootfs.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    /// Through paths in the rootfs, where a watch on its folders sees them.
    ByPath,
    /// Perhaps through a hard link elsewhere.
    Unseen,
}

/// Enforces a level on one command at a time.
pub trait Guard {
    /// Gets ready for a command, which already has its real paths.
    fn begin(&mut self, spec: &mut Spec, allowed: AllowedPaths, programs: &Programs) -> Result<()>;
    /// Has it find the next command's reads, if it can.
    #[cfg(target_os = "linux")]
    fn trace(&mut self, _places: crate::tracer::places::Places) {}
    /// Runs in the process that will start the command.
    fn enter(&self, _worker: &Channel) -> Result<()> {
        Ok(())
    }
    /// The worker's half of [`Self::enter`].
    fn entered(&mut self, _supervisor: &Channel) -> Result<()> {
        Ok(())
    }
    /// What to wait on while the command runs.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }
    /// `ready` is in the order of [`Self::descriptors`].
    fn handle_ready(&mut self, _ready: &[bool]) -> Result<()> {
        Ok(())
    }
    /// What a server's copy enters, so that it can't reach the server. None if there can be none.
    #[cfg(target_os = "linux")]
    fn rules_for_copies(&self) -> Result<Option<OwnedFd>> {
        Ok(None)
    }
    /// Gives up where the command's calls are heard, which a server's copies inherit.
    #[cfg(target_os = "linux")]
    fn set_aside(&mut self) -> Option<OwnedFd> {
        None
    }
    /// For a copy, in place of [`Self::entered`].
    #[cfg(target_os = "linux")]
    fn take_up(&mut self, _listener: Option<OwnedFd>) {}
    fn add_shim(&mut self, _name: &str) {}
    /// Only a guard that judges addresses can use them.
    fn set_dead_ends(&mut self, _dead_ends: Vec<DeadEnd>) {}
    /// None if clients reach this address some other way.
    fn open_port(&mut self, address: SocketAddr) -> Result<Option<TcpListener>>;
    /// Moves what it has blocked so far to `traces`.
    fn take_blocked(&mut self, _traces: &mut Traces) {}
    /// Returns what the guard saw. Call it once every process has ended.
    fn finish(&mut self) -> (Traces, Writes);
}

/// The real paths that a command may read and write, besides the system's folders.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllowedPaths {
    pub rootfs: PathBuf,
    /// The temp folder that lies outside the rootfs.
    pub temp: PathBuf,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Those of `writable` that are put back after the command.
    pub restored: Vec<PathBuf>,
    pub writes_proc: bool,
}

impl AllowedPaths {
    /// What is writable depends on the command's role and tree mode.
    pub fn new(layout: &Layout, dirs: &WorkerDirs, rootfs: &Path, spec: &Spec) -> Self {
        let short = &dirs.short;
        // A test may look for its sources where the build had them.
        let mut readable = vec![rootfs.into(), dirs.build_rootfs_dirs(), dirs.path_folders()];
        readable.extend([layout.gate.clone(), short.socket()]);
        let tree =
            if spec.tree == TreeMode::Direct { layout.tree.clone() } else { under(rootfs, TREE) };
        let mut writable =
            vec![tree, under(rootfs, HOME), under(rootfs, TEMP), short.temp(), short.runtime()];
        let restored = writable.clone();
        writable.push(dirs.lasting_temp());
        for mount in &layout.mounts {
            let host_path = dirs.host_path(mount, spec.role);
            let writes = match mount.access {
                Access::ReadOnly => false,
                Access::Shared => true,
                Access::Output => spec.role != Role::Test,
                Access::Cache { .. } => spec.role == Role::Toolchain || host_path != mount.host,
            };
            if host_path != mount.host {
                readable.push(mount.host.clone());
            }
            // Guards compare real paths. One that is missing gets no rule.
            let host_path = host_path.canonicalize().unwrap_or(host_path);
            if writes {
                writable.push(host_path);
            } else {
                readable.push(host_path);
            }
        }
        let (temp, writes_proc) = (short.temp(), spec.writes_proc);
        Self { rootfs: rootfs.into(), temp, readable, writable, restored, writes_proc }
    }

    /// Whether the command may at least read this real path.
    #[cfg(target_os = "linux")]
    pub fn shows(&self, path: &Path) -> bool {
        self.writable.iter().chain(&self.readable).any(|shown| path.starts_with(shown))
    }
}

/// The files of the real CLIs that lie among what a command may read.
pub fn real_programs(layout: &Layout) -> Vec<PathBuf> {
    let installed = named(&layout.programs, &Program::Shim)
        .flat_map(|name| SYSTEM_BINS.map(|bin| Path::new(bin).join(name)));
    let candidates = installed.chain(layout.covers.iter().map(|cover| cover.path.clone()));
    // A link's target is a cover of its own, unless it has other jobs.
    let files = candidates.filter(|path| path.symlink_metadata().is_ok_and(|file| file.is_file()));
    files.filter_map(|path| path.canonicalize().ok()).collect()
}
