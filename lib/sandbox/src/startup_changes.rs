//! The files that a server made, changed or removed while it started.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::files::{self, PathContext};

/// Past these, a fresh start is no slower than the copying.
const MOST_BYTES: u64 = 16 << 20;
const MOST_ENTRIES: usize = 2000;

/// What a server changed in its rootfs while it started, to be repeated in that of each copy. A
/// folder comes before what is in it.
#[derive(Default, Serialize, Deserialize)]
pub struct StartupChanges(Vec<(PathBuf, Entry)>);

#[derive(Serialize, Deserialize)]
enum Entry {
    /// Any name that it doesn't list was removed.
    Folder {
        mode: u32,
        names: BTreeSet<OsString>,
    },
    File {
        mode: u32,
        modified: SystemTime,
        bytes: Vec<u8>,
    },
    Link(PathBuf),
}

impl StartupChanges {
    /// Reads these paths as they are now. An error means that they can't be made again.
    pub fn read(changed: BTreeSet<PathBuf>) -> Result<Self> {
        ensure!(changed.len() <= MOST_ENTRIES, "too many files");
        let mut bytes_left = MOST_BYTES;
        let read = |path: PathBuf| Entry::read(&path, &mut bytes_left).map(|entry| (path, entry));
        changed.into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    /// Makes the same changes in a rootfs that is as new.
    pub fn repeat(&self) -> Result<()> {
        self.0.iter().try_for_each(|(path, entry)| entry.write(path).path_context("make", path))?;
        // Last, because a folder may be closed to its owner.
        self.0.iter().rev().try_for_each(|(path, entry)| match entry {
            Entry::Folder { mode, .. } => files::set_mode(path, *mode).path_context("make", path),
            Entry::File { .. } | Entry::Link(_) => Ok(()),
        })
    }
}

impl Entry {
    fn read(path: &Path, bytes_left: &mut u64) -> Result<Self> {
        let metadata = fs::symlink_metadata(path)?;
        let mode = metadata.mode() & 0o7777;
        Ok(if metadata.is_dir() {
            Self::Folder { mode, names: files::names_in(path)? }
        } else if metadata.is_symlink() {
            Self::Link(fs::read_link(path)?)
        } else if metadata.is_file() && metadata.nlink() == 1 {
            *bytes_left = bytes_left.checked_sub(metadata.len()).context("too many bytes")?;
            Self::File { mode, modified: metadata.modified()?, bytes: fs::read(path)? }
        } else {
            bail!("{} is a socket, a pipe or a hard link", path.display())
        })
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        match self {
            Self::Folder { names, .. } => {
                if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                    files::remove(path).and_then(|()| fs::create_dir(path))?;
                }
                files::names_in(path)?
                    .difference(names)
                    .try_for_each(|name| files::remove(&path.join(name)))
            }
            Self::File { mode, modified, bytes } => {
                files::remove(path).and_then(|()| fs::write(path, bytes))?;
                File::open(path)?.set_modified(*modified)?;
                files::set_mode(path, *mode)
            }
            Self::Link(target) => {
                files::remove(path).and_then(|()| std::os::unix::fs::symlink(target, path))
            }
        }
    }
}
