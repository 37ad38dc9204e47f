//! What stays the same for every command that one worker runs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The files, programs, network and limits of a worker's sandboxes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// The folder to show as the tree.
    pub tree: PathBuf,
    /// The gate's binary.
    #[serde(with = "crate::raw_paths")]
    pub gate: PathBuf,
    /// A folder that workers may use. Nothing else reads it.
    pub scratch: PathBuf,
    /// Outer paths come before those inside them.
    pub mounts: Vec<Mount>,
    /// Symbolic links to make, as (place, target).
    #[serde(with = "crate::raw_paths")]
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Folders of the host to hide even if they lie in a system folder, and absent programs' files.
    #[serde(with = "crate::raw_paths")]
    pub masks: Vec<PathBuf>,
    /// Files of the host that stay visible but must not run.
    pub covers: Vec<Cover>,
    /// Tripwires, fakes and tools for every command.
    pub programs: Programs,
    /// When set, the only system programs that exist.
    pub only_programs: Option<BTreeSet<String>>,
    /// What each fresh HOME starts with, as (relative path, text).
    pub home_files: Vec<(PathBuf, String)>,
    /// The certificates to trust, in PEM.
    pub trusted: String,
    /// Private, except in a live stage.
    pub network: Network,
    /// They apply to each command by itself.
    pub limits: Limits,
    /// What each command writes to the tree comes back with its result.
    pub keeps_changes: bool,
}

/// A path of the host, shown at `at`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    /// The file or folder on the host.
    #[serde(with = "crate::raw_paths")]
    pub host: PathBuf,
    /// Its path in the sandbox.
    #[serde(with = "crate::raw_paths")]
    pub at: PathBuf,
    /// Who may write it.
    pub access: Access,
}

impl Mount {
    /// Read-only, under its own name.
    pub fn shown(path: impl Into<PathBuf>) -> Self {
        let host = path.into();
        Self { at: host.clone(), host, access: Access::ReadOnly }
    }
}

/// Who may write a mount.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// No command may write it.
    ReadOnly,
    /// Builds write it; tests read it.
    Output,
    /// Every command may write it.
    Shared,
    /// The operator's cache. Toolchains write it; anything else gets a private layer on it.
    /// `skeleton` lies between the two, and makes its folders the sandbox user's own.
    Cache {
        /// The cache's folders, with no files in them.
        skeleton: PathBuf,
    },
}

/// A file of the host that is replaced where it lies, such as a real cloud CLI.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cover {
    /// Its path on the host.
    #[serde(with = "crate::raw_paths")]
    pub path: PathBuf,
    /// What the file holds instead; the shim if none.
    pub text: Option<String>,
}

/// Programs that differ from the machine's, by name.
pub type Programs = BTreeMap<String, Program>;

/// The names of the programs of one kind.
pub(crate) fn named<'a>(
    programs: &'a Programs,
    kind: &Program,
) -> impl Iterator<Item = &'a String> {
    programs.iter().filter(move |(_, program)| *program == kind).map(|(name, _)| name)
}

/// What a command finds under a program's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Program {
    /// Calls go to [`FakeServer::call`](crate::FakeServer::call).
    Shim,
    /// The command finds no such program.
    Absent,
    /// A real program at this path in the sandbox.
    Link(#[serde(with = "crate::raw_paths")] PathBuf),
}

/// What a command can connect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    /// Loopback only. Ports 80 and 443 of `web` lead to
    /// [`FakeServer::web`](crate::FakeServer::web).
    Private {
        /// The address on loopback that faked names resolve to.
        web: Ipv4Addr,
    },
    /// The machine's own.
    Host,
}

/// How much one command may use.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Bytes that a test may write.
    pub scratch: u64,
    /// Bytes that a command may print.
    pub output: u64,
    /// Processes and threads at once.
    pub processes: u64,
}
