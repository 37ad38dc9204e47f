//! Tells Cargo which files have changed, though every file in the tree has the same time.
//!
//! Cargo builds again whatever is older than one of its sources. So for its commands alone, each
//! file that has changed since the target folder was made has the time when the gate saw that. It
//! keeps that time for good: a build may stop early, or leave out a target that needs the file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gate_suite::Context;
use gate_suite::paths::TREE;
use serde::{Deserialize, Serialize};

use crate::workspaces::MANIFEST;

/// At the `full` level a file is copied into memory to get its time. Past these, it is cheaper to
/// start a new target folder.
const MOST_FILES: usize = 10_000;
const MOST_BYTES: u64 = 512 << 20;
/// Marks the folder of a vendored crate, whose files Cargo takes never to change.
const VENDORED: &str = ".cargo-checksum.json";

/// How one version of the tree differs from the next.
#[derive(Default)]
pub struct Difference {
    /// The files that both have, with other contents.
    pub edited: HashSet<PathBuf>,
    /// The files and folders that only one has.
    pub entries: HashSet<PathBuf>,
}

/// How the tree has changed since a target folder was made.
#[derive(Serialize, Deserialize)]
pub struct Changes {
    /// Of each file, at the last build.
    versions: HashMap<OsString, u64>,
    /// Of files and folders.
    times: BTreeMap<OsString, SystemTime>,
}

impl Changes {
    /// For an empty target folder.
    pub fn none(context: &Context) -> Self {
        let versions = context.snapshot.versions().map(|(file, version)| (file.into(), version));
        // What `[tree] include` shows has times of its own, but it too may come and go.
        let places = context.sandbox.layout.mounts.iter().map(|mount| &mount.at);
        let included = places.filter_map(|at| Some((at.strip_prefix(TREE).ok()?.into(), 0)));
        let git = context.snapshot.refs().map(|(file, version)| (file.into(), version));
        Self { versions: included.chain(versions).chain(git).collect(), times: BTreeMap::new() }
    }

    /// These and those since the last build, and the latter alone. None if they have grown too many,
    /// or Cargo can't be told of one.
    pub fn up_to(self, context: &Context) -> Option<(Self, Difference)> {
        let snapshot = context.snapshot;
        let Self { versions: before, mut times } = self;
        let Self { versions, .. } = Self::none(context);
        let now = SystemTime::now();
        let mut since = Difference::default();
        let mut is_reshaped = false;
        for file in before.keys().chain(versions.keys()) {
            let (old, new) = (before.get(file), versions.get(file));
            if old == new {
                continue;
            } else if Path::new(file).ancestors().any(|it| snapshot.has(&it.join(VENDORED))) {
                return None;
            }
            match (old, new) {
                (Some(_), Some(_)) => {
                    times.insert(file.clone(), now);
                    since.edited.insert(file.into());
                }
                // A build script may watch a folder, or else all of its package's files.
                _ => {
                    is_reshaped = true;
                    for path in Path::new(file).ancestors() {
                        times.extend([path, &path.join(MANIFEST)].map(|it| (it.into(), now)));
                    }
                }
            }
        }
        if is_reshaped {
            let [old, new] = [&before, &versions].map(|files| -> HashSet<_> {
                files.keys().flat_map(|file| Path::new(file).ancestors()).collect()
            });
            since.entries = old.symmetric_difference(&new).map(PathBuf::from).collect();
        }
        let mut bytes = 0;
        times.retain(|path, _| {
            let path = Path::new(path);
            if !snapshot.has(path) {
                return snapshot.below(path).next().is_some();
            }
            bytes += snapshot.path.join(path).symlink_metadata().map_or(0, |file| file.len());
            !snapshot.is_link(path)
        });
        (times.len() <= MOST_FILES && bytes <= MOST_BYTES)
            .then_some((Self { versions, times }, since))
    }

    /// The times that Cargo must see, by paths from the top of the tree.
    pub fn times(&self) -> Vec<(PathBuf, SystemTime)> {
        self.times.iter().map(|(path, time)| (path.into(), *time)).collect()
    }
}
