//! What stays the same for every command that one worker runs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// The folder to show as the tree.
    pub tree: PathBuf,
    /// The gate's binary.
    pub gate: PathBuf,
    /// A folder that workers may use. Nothing else reads it.
    pub scratch: PathBuf,
    /// Outer paths come before those inside them.
    pub mounts: Vec<Mount>,
    /// Symbolic links to make, as (place, target).
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Folders of the host to hide even if they lie in a system folder.
    pub masks: Vec<PathBuf>,
    /// Files of the host that stay visible but must not run.
    pub covers: Vec<Cover>,
    pub programs: Programs,
    /// When set, the only system programs that exist.
    pub only_programs: Option<BTreeSet<String>>,
    /// What each fresh HOME starts with, as (relative path, text).
    pub home_files: Vec<(PathBuf, String)>,
    /// The certificates to trust, in PEM.
    pub trusted: String,
    pub network: Network,
    pub limits: Limits,
}

/// A path of the host, shown at `at`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub host: PathBuf,
    pub at: PathBuf,
    pub access: Access,
}

impl Mount {
    /// Read-only, under its own name.
    pub fn shown(path: impl Into<PathBuf>) -> Self {
        let host = path.into();
        Self { at: host.clone(), host, access: Access::ReadOnly }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    ReadOnly,
    /// Builds write it; tests read it.
    Output,
    /// Every command may write it.
    Shared,
    /// The operator's cache. Toolchains write it; anything else gets a private layer on it.
    /// `skeleton` lies between the two, and makes its folders the sandbox user's own.
    Cache {
        skeleton: PathBuf,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cover {
    pub path: PathBuf,
    /// What the file holds instead; the shim if none.
    pub text: Option<String>,
}

/// Programs that differ from the machine's, by name.
pub type Programs = BTreeMap<String, Program>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Program {
    /// Calls go to [`Services::call`](crate::Services::call).
    Shim,
    Absent,
    /// A real program at this path in the sandbox.
    Link(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    /// Loopback only. Ports 80 and 443 of `web` lead to [`Services::web`](crate::Services::web).
    Private { web: Ipv4Addr },
    /// The machine's own.
    Host,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Bytes that a test may write.
    pub scratch: u64,
    /// Bytes that a command may print.
    pub output: u64,
    /// Processes and threads at once.
    pub processes: u64,
}
