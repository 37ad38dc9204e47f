//! What stands for the private layer on a toolchain's cache below `full`, where none can be mounted.
//!
//! The toolchain's own settings lead its writes to the command's HOME. But it knows the project's
//! packages by their real paths, which differ from those of the gate's build, so each test would
//! compile them again. So it notes their folders, and the gate then compiles those for that worker.
//! A note is only a wish: nothing that a test has made is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Component, PathBuf};

use gate_sandbox::Layout;

/// How one toolchain is given a private layer.
#[derive(Clone, Debug)]
pub struct CacheLayer {
    /// Names the cache.
    pub variable: &'static str,
    /// The cache's mount. Notes are symbolic links there, each to a folder from the top of the tree.
    pub at: PathBuf,
    /// What the variable names instead.
    pub own: PathBuf,
    /// The variable that makes the toolchain read both, and its value.
    pub setting: (&'static str, OsString),
    /// Compiles the folders that are added to it. It runs none of the project's code.
    pub refill: Vec<OsString>,
    /// The variables of that command.
    pub refill_env: Vec<(String, OsString)>,
}

impl CacheLayer {
    /// Changes a command's variables, unless they name another cache.
    pub(crate) fn apply(&self, env: &mut BTreeMap<OsString, OsString>) {
        let name = OsString::from(self.variable);
        if env.get(&name).is_some_and(|cache| *cache == self.at) {
            env.insert(name, self.own.clone().into());
            env.entry(self.setting.0.into()).or_insert_with(|| self.setting.1.clone());
        }
    }

    /// Takes the notes. Returns those of their folders that are not yet among the `done`.
    pub(crate) fn take_notes(
        &self,
        layout: &Layout,
        done: &mut BTreeSet<PathBuf>,
    ) -> BTreeSet<PathBuf> {
        let mut wanted = BTreeSet::new();
        // Tests and other workers change these folders at any time. A lost note only costs time.
        let caches = gate_sandbox::shared_caches(&layout.scratch, &self.at);
        for note in caches.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path()) {
            if let Ok(folder) = note.read_link()
                && fs::remove_file(&note).is_ok()
                && folder
                    .components()
                    .all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
                && layout.tree.join(&folder).is_dir()
                && done.insert(folder.clone())
            {
                wanted.insert(folder);
            }
        }
        wanted
    }
}
