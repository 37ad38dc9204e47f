//! The gate's cache: for each checkout, a few slots that each hold a snapshot and what was built from it.
//!
//! A run holds the lock of one slot, so several gates can run at once in one checkout. Nothing in
//! here is trusted unchecked, and all of it may be deleted between runs.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{AccessFlags, access, geteuid};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::host::Host;

const MOST_SLOTS: usize = 256;

#[derive(Clone, Debug)]
pub struct Cache {
    pub root: PathBuf,
}

/// Locked until it is dropped.
pub struct Slot {
    pub path: PathBuf,
    _lock: File,
}

impl Cache {
    /// Where the cache may be, best first. None of them is in the checkout.
    pub fn places(host: &Host, checkout: &Path) -> Vec<PathBuf> {
        let own = format!("gate-cache-{}", geteuid());
        let places = [
            host.var("XDG_CACHE_HOME").map(|folder| Path::new(folder).join("gate")),
            host.home.as_ref().map(|home| home.join(".cache/gate")),
            host.var("TMPDIR").map(|folder| Path::new(folder).join(&own)),
            Some(Path::new("/tmp").join(&own)),
            Some(Path::new("/var/tmp").join(&own)),
        ];
        places.into_iter().flatten().filter(|place| place.is_absolute() && !place.starts_with(checkout)).collect()
    }

    pub fn open(host: &Host, checkout: &Path) -> Result<Self> {
        let mut refusals = Vec::new();
        for place in Self::places(host, checkout) {
            let claim = || {
                DirBuilder::new().recursive(true).mode(0o700).create(&place)?;
                ensure!(fs::metadata(&place)?.uid() == geteuid().as_raw(), "it is someone else's");
                access(&place, AccessFlags::W_OK)?;
                Ok(place.canonicalize()?)
            };
            match claim() {
                Ok(root) => return Ok(Self { root }),
                Err(error) => refusals.push(format!("{}: {error}", place.display())),
            }
        }
        bail!("no place for the cache ({}); set XDG_CACHE_HOME to a folder you can write", refusals.join("; "))
    }

    /// The folder for everything about one checkout.
    pub fn checkout(&self, checkout: &Path) -> PathBuf {
        self.root.join("checkouts").join(digest(&checkout))
    }

    /// Takes the first free slot. Trees for different purposes have their own, so that each stays warm.
    pub fn slot(&self, checkout: &Path, purpose: &str) -> Result<Slot> {
        let folder = self.checkout(checkout);
        for index in 0..MOST_SLOTS {
            let path = folder.join(format!("{purpose}-{index}"));
            let take = || {
                fs::create_dir_all(&folder)?;
                let lock = File::create(path.with_extension("lock"))?;
                match lock.try_lock() {
                    Ok(()) => fs::create_dir_all(&path).map(|()| Some(lock)),
                    Err(TryLockError::WouldBlock) => Ok(None),
                    Err(TryLockError::Error(error)) => Err(error),
                }
            };
            if let Some(lock) = take().with_context(|| format!("lock {}", path.display()))? {
                return Ok(Slot { path, _lock: lock });
            }
        }
        bail!("{MOST_SLOTS} gates are already running in this checkout")
    }
}

impl Slot {
    /// A folder in the slot that commands in a sandbox may write.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        make_folders(&path).with_context(|| format!("make {}", path.display()))?;
        Ok(path)
    }
}

/// Makes a file the sandbox user's own, where that is not the operator.
pub fn give_to_sandbox(path: &Path) -> std::io::Result<()> {
    gate_sandbox::stand_in_owner().map_or(Ok(()), |id| std::os::unix::fs::lchown(path, Some(id), Some(id)))
}

/// Like `create_dir_all`, and gives each new folder to the sandbox's user.
pub fn make_folders(path: &Path) -> std::io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), make_folders)?;
    fs::create_dir_all(path).and_then(|()| give_to_sandbox(path))
}

pub fn digest(value: &impl Hash) -> String {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// What tells one version of a file from the next without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
pub struct Stamp {
    size: u64,
    inode: u64,
    modified: i64,
    /// Of the inode, which no tool can set back. In nanoseconds, like `modified`.
    pub changed: i64,
}

impl Stamp {
    pub fn new(metadata: &fs::Metadata) -> Self {
        let nanos = |seconds: i64, nanos| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        Self {
            size: metadata.len(),
            inode: metadata.ino(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// None if there is no such file.
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|metadata| Self::new(&metadata))
    }
}

/// What [`remember`] stored under this key. Anything else, damaged files included, is a miss.
pub fn recall<T: DeserializeOwned>(file: &Path, key: &str) -> Option<T> {
    let bytes = fs::read(file).ok()?;
    let (body, checksum) = bytes.split_last_chunk()?;
    let body = body.strip_prefix(heading(key).as_bytes()).filter(|_| xxh3_128(body).to_le_bytes() == *checksum)?;
    postcard::from_bytes(body).ok()
}

pub fn remember(file: &Path, key: &str, value: &impl Serialize) -> Result<()> {
    let mut bytes = postcard::to_extend(value, heading(key).into_bytes())?;
    bytes.extend(xxh3_128(&bytes).to_le_bytes());
    let write = || {
        let folder = file.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&bytes)?;
        anyhow::Ok(draft.persist(file).map(drop)?)
    };
    write().with_context(|| format!("write {}", file.display()))
}

fn heading(key: &str) -> String {
    format!("gate {} {key}\n", env!("CARGO_PKG_VERSION"))
}
