//! What a command made of the paths that it touched in the tree, for `--write-back`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::files;

/// Of one command's files.
const MOST_BYTES: u64 = 256 << 20;

/// By path from the top of the tree. A path may be as it was.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TreeChanges {
    /// What is at each.
    pub paths: BTreeMap<OsString, Changed>,
    bytes: u64,
}

/// What is at a path when the command has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Changed {
    /// A plain file.
    File {
        /// All that it holds.
        bytes: Vec<u8>,
        /// Its owner may run it.
        is_program: bool,
    },
    /// A folder, with the names in it.
    Folder(BTreeSet<OsString>),
    /// Nothing.
    Gone,
    /// Something that can't be kept, for this reason.
    Other(String),
}

impl TreeChanges {
    /// Keeps what is at `place`, which the tree has at `path`. No link is followed.
    pub(crate) fn add(&mut self, path: &Path, place: &Path) {
        if !path.starts_with(".git") && !self.paths.contains_key(path.as_os_str()) {
            let found = self.read(place).unwrap_or_else(|error| match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => Changed::Gone,
                _ => Changed::Other(format!("it can't be read: {error}")),
            });
            self.paths.insert(path.into(), found);
        }
    }

    /// The same for all that is below it too.
    pub(crate) fn add_all(&mut self, path: &Path, place: &Path) {
        self.add(path, place);
        // A folder that can't be read is kept as that.
        for entry in WalkDir::new(place).follow_root_links(false).min_depth(1).into_iter().flatten()
        {
            self.add(&path.join(entry.relative_path()), entry.path());
        }
    }

    fn read(&mut self, place: &Path) -> io::Result<Changed> {
        let found = place.symlink_metadata()?;
        Ok(if found.is_dir() {
            Changed::Folder(files::names_in(place)?)
        } else if !found.is_file() {
            Changed::Other("the test made it a link, a pipe or a socket".into())
        } else if self.bytes.saturating_add(found.len()) > MOST_BYTES {
            Changed::Other(format!("the test wrote over {} MiB", MOST_BYTES >> 20))
        } else {
            self.bytes += found.len();
            Changed::File { bytes: fs::read(place)?, is_program: found.mode() & 0o100 != 0 }
        })
    }
}
