//! Notices what Cargo doesn't: a change to something that a build script or a macro read unannounced.
//!
//! The answer is always the same: the packages of the tree are built again, and their dependencies stay.
//! Builds are traced, so that a change to what none of them read costs nothing.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_suite::paths::TREE;
use gate_suite::{Context, Origin, Reads, Use, digest};
use serde::{Deserialize, Serialize};

use crate::built::Built;
use crate::changes::Difference;
use crate::invocation::Cargo;
use crate::workspaces::MANIFEST;

/// Cargo follows these itself, and a change to one may bring new dependencies.
pub const SETTINGS: [&str; 2] = [MANIFEST, "Cargo.lock"];

/// What is known of the builds that filled a target folder.
#[derive(Default, Serialize, Deserialize)]
pub struct HiddenInputs {
    /// The names of the packages that are found by a path, and come from no registry.
    pub packages: BTreeSet<String>,
    /// By paths from the top of the tree. None unless every build of those was traced.
    reads: Option<BTreeSet<(OsString, Use)>>,
    /// A build script writes into the tree, and that lasts for only one command.
    pub writes_the_tree: bool,
    /// A digest of the config's variables.
    variables: String,
}

impl HiddenInputs {
    /// Gets the target folder ready for a build. Says whether the tree's packages are built again.
    pub fn start(&mut self, since: &Difference, cargo: &Cargo, context: &Context) -> Result<bool> {
        let built = Built::in_folder(&context.work_dir.in_out(cargo.target_folder()));
        let variables = digest(&context.sandbox.environment.configured);
        let has_others = std::mem::replace(&mut self.variables, variables) != self.variables;
        let is_setting = |file: &PathBuf| SETTINGS.iter().any(|name| file.ends_with(name));
        let is_source = |file: &PathBuf| {
            file.extension().is_some_and(|it| it == "rs") && !file.ends_with("build.rs")
        };
        let has_source = since.edited.iter().any(is_source);
        let compiled = if has_source { built.sources(&cargo.root.folder)? } else { HashSet::new() };
        let is_followed = |file| is_setting(file) || is_source(file) && compiled.contains(file);
        let edited = since.edited.iter().filter(|file| !is_followed(file)).collect();
        let is_stale = !self.packages.is_empty()
            && (has_others || self.writes_the_tree || self.may_have_read(&edited, &since.entries));
        let has_new_settings = since.edited.iter().chain(&since.entries).any(is_setting);
        if is_stale || has_new_settings {
            built.remove_programs()?;
        }
        if is_stale {
            built.forget(&self.packages)?;
            self.reads = Some(BTreeSet::new());
        }
        // A signal can fail a traced call, and the `configure` of a dependency would build on that.
        if has_new_settings {
            self.reads = None;
        }
        Ok(is_stale)
    }

    fn may_have_read(&self, edited: &HashSet<&PathBuf>, entries: &HashSet<PathBuf>) -> bool {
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
}
