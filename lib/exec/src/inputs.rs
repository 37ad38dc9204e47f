//! What toolchains and tools bring into the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gate_sandbox::{Mount, Programs};

use crate::cache_layer::CacheLayer;

/// Collects what the languages and the config need in a stage's sandboxes.
#[derive(Clone, Default)]
pub struct SandboxInputs {
    /// Files and folders of the host to show.
    pub mounts: Vec<Mount>,
    /// Those of them that hold the project's own files, and are not searched for the libraries that
    /// they load.
    pub unsearched: BTreeSet<PathBuf>,
    /// Folders in the sandbox whose files make no difference to a test's result: a cache that goes by
    /// contents, or a place for output. The result cache doesn't look at them.
    pub derived: BTreeSet<PathBuf>,
    /// Symbolic links to make, as (place, target).
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Programs to put on `PATH`, by name.
    pub programs: Programs,
    /// System programs that they can't do without.
    pub system_programs: BTreeSet<String>,
    /// Those of the config's `tools` that a language has brought in already.
    pub tools_shown: BTreeSet<String>,
    /// Variables for every command.
    pub env: BTreeMap<String, std::ffi::OsString>,
    /// What stands for a cache's private layer below `full`.
    pub cache_layer: Option<CacheLayer>,
    /// What the tests' random generators start from.
    pub seed: u32,
    /// What tests write to the tree comes back with their results.
    pub keeps_changes: bool,
    /// Files to write, as (path in HOME, text).
    pub home_files: Vec<(PathBuf, String)>,
    /// Each toolchain's version, for the report.
    pub versions: BTreeMap<String, String>,
    /// Each use of a toolchain: its name, its version, and the folder that it was chosen for if
    /// that is not the project's.
    pub toolchains: Vec<(String, String, Option<PathBuf>)>,
    /// The operator's state that they let in, for the report.
    pub holes: Vec<String>,
    /// Whether to keep what a draft of fakes needs of each call.
    pub records_calls: bool,
    /// Trouble that doesn't stop the run, for the report.
    pub warnings: Vec<String>,
}

impl SandboxInputs {
    /// Shows a path of the host read-only, under its own name.
    pub fn show(&mut self, path: impl Into<PathBuf>) {
        let mount = Mount::shown(path);
        if !gate_sandbox::paths::is_system(&mount.host) && !self.mounts.contains(&mount) {
            self.mounts.push(mount);
        }
    }

    /// Names a toolchain in the report. A project can use several versions of one.
    pub fn add_version(&mut self, name: &str, version: &str) {
        self.add_version_in(name, version, None);
    }

    /// The same for one that was chosen for a folder of the tree, whose version files then apply.
    pub fn add_version_in(&mut self, name: &str, version: &str, folder: Option<&Path>) {
        self.toolchains.push((name.into(), version.into(), folder.map(PathBuf::from)));
        let versions = self.versions.entry(name.into()).or_default();
        if versions.is_empty() {
            *versions = version.into();
        } else if !versions.split(", ").any(|known| known == version) {
            *versions += &format!(", {version}");
        }
    }
}
