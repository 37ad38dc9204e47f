//! A binary that was built in the checkout knows its sources and test data by their paths there, as
//! through `runtime.Caller` or `CARGO_MANIFEST_DIR`. This finds what it may read under those paths:
//! the files that the tree has too, and none that git ignores.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_workspace::Workspace;

/// The fewest files and folders of the checkout that hold all of those files, and no other.
pub fn readable_parts(workspace: &Workspace) -> Result<Vec<PathBuf>> {
    let Workspace { project, config, snapshot, .. } = workspace;
    if snapshot.checkout.is_none() {
        return Ok(Vec::new());
    }
    // The checkout has the operator's own file where the tree has a copy of another.
    let replaced = config.tree.copy.keys().map(|to| project.folder.join(&to.0)).collect();
    let mut walk = Walk { workspace, replaced, parts: Vec::new() };
    walk.add(Path::new(""))?;
    Ok(walk.parts.iter().map(|part| project.top.join(part)).collect())
}

struct Walk<'a> {
    workspace: &'a Workspace<'a>,
    replaced: BTreeSet<PathBuf>,
    parts: Vec<PathBuf>,
}

impl Walk<'_> {
    /// Adds a folder's parts, and returns whether they are all that it holds.
    fn add(&mut self, folder: &Path) -> Result<bool> {
        let Workspace { project, snapshot, .. } = self.workspace;
        let on_host = project.top.join(folder);
        let mut is_whole = true;
        for entry in
            fs::read_dir(&on_host).with_context(|| format!("list {}", on_host.display()))?
        {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            let kind = entry.file_type()?;
            if kind.is_dir() && snapshot.below(&path).next().is_some() {
                let earlier = self.parts.len();
                if self.add(&path)? {
                    self.parts.truncate(earlier);
                    self.parts.push(path);
                } else {
                    is_whole = false;
                }
            } else if kind.is_dir() || !snapshot.has(&path) || self.replaced.contains(&path) {
                is_whole = false;
            } else if kind.is_file() {
                // A link is shown only with its folder: by itself it would be followed on the host.
                self.parts.push(path);
            }
        }
        Ok(is_whole)
    }
}
