//! Notices what Cargo doesn't: a change to something that a build script or a macro read unannounced.
//!
//! The answer is always the same: the crates of the tree are built again, and their dependencies stay.
//! Builds are traced, so that a change to what none of them read costs nothing.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_suite::paths::TREE;
use gate_suite::{Context, OUT, Origin, Reads, Use, digest, files};
use serde::{Deserialize, Serialize};

use crate::changes::Difference;
use crate::workspaces::MANIFEST;

/// Cargo follows these itself, and a change to one may bring new dependencies.
pub const SETTINGS: [&str; 2] = [MANIFEST, "Cargo.lock"];

/// What is known of the builds that filled a target folder.
#[derive(Default, Serialize, Deserialize)]
pub struct HiddenInputs {
    /// The first file of each crate of the tree. Cargo builds a crate again if that is new.
    pub roots: BTreeSet<OsString>,
    /// The `OUT_DIR` of each of their build scripts, relative to the work dir's `out`.
    pub script_outputs: BTreeSet<OsString>,
    /// By paths from the top of the tree. None unless every build of those crates was traced.
    reads: Option<BTreeSet<(OsString, Use)>>,
    /// A build script writes into the tree, and that lasts for only one command.
    pub writes_the_tree: bool,
    /// A digest of the config's variables.
    variables: String,
}

impl HiddenInputs {
    /// Gets ready for a build. Says whether the crates of the tree must be built again, and then
    /// removes what their last builds would leave behind.
    pub fn start(&mut self, since: &Difference, target: &Path, context: &Context) -> Result<bool> {
        let variables = digest(&context.sandbox.environment.configured);
        let has_others = std::mem::replace(&mut self.variables, variables) != self.variables;
        let is_stale = !self.roots.is_empty()
            && (has_others || self.writes_the_tree || self.may_have_read(since));
        if is_stale {
            let outputs = std::mem::take(&mut self.script_outputs);
            outputs.iter().try_for_each(|it| files::remove(&context.work_dir.in_out(it)))?;
            remove_programs(&context.work_dir.in_out(target))?;
            self.reads = Some(BTreeSet::new());
        }
        // A signal can fail a traced call, and the `configure` of a dependency would build on that.
        let mut changed = since.edited.iter().chain(&since.entries);
        if changed.any(|file| SETTINGS.iter().any(|name| file.ends_with(name))) {
            self.reads = None;
        }
        Ok(is_stale)
    }

    fn may_have_read(&self, Difference { edited, entries }: &Difference) -> bool {
        let is_followed = |file: &&PathBuf| {
            (file.extension().is_some_and(|it| it == "rs") && !file.ends_with("build.rs"))
                || SETTINGS.iter().any(|name| file.ends_with(name))
        };
        let edited: HashSet<_> = edited.iter().filter(|file| !is_followed(file)).collect();
        let Some(reads) = &self.reads else { return !edited.is_empty() || !entries.is_empty() };
        let listed: HashSet<_> = entries.iter().filter_map(|entry| entry.parent()).collect();
        reads.iter().any(|(path, how)| {
            let path = PathBuf::from(path);
            entries.contains(&path)
                || match how {
                    Use::Examine => false,
                    Use::Open => edited.contains(&path),
                    Use::List => listed.contains(&*path),
                    Use::Move => true,
                }
        })
    }

    /// Whether the next command is to be traced.
    pub fn wants_reads(&self) -> bool {
        self.reads.is_some()
    }

    /// Takes those of one command. None if they were not all seen.
    pub fn add_reads(&mut self, reads: Option<&Reads>) {
        let Some((known, new)) = self.reads.as_mut().zip(reads.filter(|it| it.unseen.is_none()))
        else {
            return self.reads = None;
        };
        for read in new.paths.iter().filter(|read| read.origin == Origin::Layout) {
            let inside = Path::new(&read.path).strip_prefix(TREE);
            known.extend(inside.map(|path| (path.into(), read.how)));
        }
    }

    /// Takes paths as the sandbox has them. Those of other crates are passed over.
    pub fn add_crates<'p>(
        &mut self,
        roots: impl Iterator<Item = &'p Path>,
        script_outputs: impl Iterator<Item = &'p Path>,
    ) {
        let below = |top| move |path: &Path| Some(path.strip_prefix(top).ok()?.into());
        self.roots.extend(roots.filter_map(below(TREE)));
        self.script_outputs.extend(script_outputs.filter_map(below(OUT)));
    }
}

/// A test may find a program there by its name. Cargo links again those that it still makes.
fn remove_programs(target: &Path) -> Result<()> {
    for folder in ["debug", "debug/examples"].map(|name| target.join(name)) {
        let names = if folder.is_dir() { files::names_in(&folder)? } else { BTreeSet::new() };
        for name in names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
            let file = folder.join(name);
            if file.is_file() {
                files::remove(&file)?;
            }
        }
    }
    Ok(())
}
