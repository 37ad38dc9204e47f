//! Small values kept between runs, each with a key and a checksum, so that a stale or damaged one
//! is a miss.

use std::fs;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use nix::sys::stat::{FileStat, stat};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tracing::debug;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

/// The values carry no field names, so this must grow whenever the type of one changes.
const FORMAT: u32 = 5;

/// A short name for a value, such as a file's or a folder's.
pub fn digest(value: &impl Hash) -> String {
    format!("{:016x}", hash(value))
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// All that a value in the cache was made from. The value is good for as long as its key is the
/// same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(Option<u64>);

impl Key {
    /// For a value that is always good, or that is checked after it is read.
    pub const ALWAYS: Self = Self(Some(0));
    /// For a value whose inputs can't be known. Nothing is kept or found under it.
    pub const UNKNOWN: Self = Self(None);

    /// The key of these inputs.
    pub fn of(inputs: &impl Hash) -> Self {
        Self::ALWAYS.and(inputs)
    }

    /// The key of this one's inputs and more. An unknown key stays unknown.
    pub fn and(self, inputs: &impl Hash) -> Self {
        Self(self.0.map(|earlier| hash(&(earlier, inputs))))
    }

    /// This key, or an unknown one if the condition fails.
    pub fn only_if(self, is_known: bool) -> Self {
        if is_known { self } else { Self::UNKNOWN }
    }

    /// Whether both are known, and the same.
    pub fn matches(self, other: Self) -> bool {
        self.0.is_some() && self == other
    }

    /// What [`Key::remember`] stored in this file under this key. Anything else, damaged files
    /// included, is a miss.
    pub fn recall<T: DeserializeOwned>(self, file: &Path) -> Option<T> {
        let read = || {
            let heading = self.heading().ok_or("its inputs can't be known")?;
            let bytes = fs::read(file).or(Err("none is kept"))?;
            let is_whole =
                |(body, checksum): &(&[u8], &[u8; 16])| xxh3_128(body).to_le_bytes() == **checksum;
            let (body, _) = bytes.split_last_chunk().filter(is_whole).ok_or("it is damaged")?;
            let body = body.strip_prefix(heading.as_bytes()).ok_or("its inputs have changed")?;
            postcard::from_bytes(body).or(Err("it is damaged"))
        };
        read().inspect_err(|why| debug!("{} is made again: {why}", file.display())).ok()
    }

    /// Stores a value in one step, in place of whatever the file held.
    pub fn remember(self, file: &Path, value: &impl Serialize) -> Result<()> {
        let Some(heading) = self.heading() else { return Ok(()) };
        let mut bytes = postcard::to_extend(value, heading.into_bytes())?;
        bytes.extend(xxh3_128(&bytes).to_le_bytes());
        let write = || {
            let folder = file.parent().context("it has no folder")?;
            fs::create_dir_all(folder)?;
            let mut draft = NamedTempFile::new_in(folder)?;
            draft.write_all(&bytes)?;
            anyhow::Ok(draft.persist(file).map(drop)?)
        };
        write().with_context(|| format!("write {}", file.display()))
    }

    fn heading(self) -> Option<String> {
        self.0.map(|key| format!("gate {} {FORMAT} {key}\n", env!("CARGO_PKG_VERSION")))
    }
}

/// What tells one version of a file from the next without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    /// In bytes.
    pub size: u64,
    inode: u64,
    #[serde(with = "postcard::fixint::le")]
    modified: i64,
    /// Of the inode, which no tool can set back. In nanoseconds, like `modified`.
    #[serde(with = "postcard::fixint::le")]
    pub changed: i64,
}

impl Stamp {
    /// The stamp of a file, following links. None if there is no such file.
    pub fn of(path: &Path) -> Option<Self> {
        stat(path).ok().map(Self::from)
    }
}

impl From<FileStat> for Stamp {
    fn from(stat: FileStat) -> Self {
        let nanos = |seconds: i64, nanos| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        Self {
            size: stat.st_size.unsigned_abs(),
            inode: stat.st_ino,
            modified: nanos(stat.st_mtime, stat.st_mtime_nsec),
            changed: nanos(stat.st_ctime, stat.st_ctime_nsec),
        }
    }
}
