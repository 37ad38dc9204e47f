//! Finds a place for the cache, and names its parts.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Result, bail, ensure};
use gate_config::Size;
use nix::unistd::{AccessFlags, access, geteuid};
use tracing::debug;

use super::folders::{entries, is_own, open_lock};
use super::memo::digest;
use crate::error::usage;
use crate::host::{Host, real_path};

/// The file behind [`Cache::lock`]. It also marks a folder as the gate's cache.
pub const LOCK: &str = "gate.lock";
/// The folder that has a folder of work dirs for each checkout.
pub const CHECKOUTS: &str = "checkouts";
/// The folder that has a marker file for each work dir in use.
pub const RUNNING: &str = "running";
/// Starts the name of an image's folder, whose time is that of its last use.
pub const IMAGE_PREFIX: &str = "image-";
/// In that folder, the file that is locked while the image is fetched.
pub const IMAGE_LOCK: &str = "lock";
/// The folder of stored results, which all checkouts share. A CI job may bring it along.
pub const RESULTS: &str = "results";
/// How long a stored result holds. The clock is an input too.
pub const RESULTS_LAST: Duration = Duration::from_secs(24 * 3600);
/// The cache is shared by all of a user's projects, so its size is no matter for `gate.toml`.
const SIZE_VARIABLE: &str = "GATE_CACHE_SIZE";
const USUAL_SIZE: Size = Size(10 << 30);

/// One user's cache folder, which all their checkouts share.
#[derive(Clone, Debug)]
pub struct Cache {
    /// Where it is, with no links in the path.
    pub root: PathBuf,
    pub(super) temp: PathBuf,
    pub(super) most_bytes: u64,
    /// The folder of the image that this gate runs on.
    pub(super) own_image: Option<PathBuf>,
}

impl Cache {
    /// Takes the first of the possible places that is usable, and makes it if need be.
    pub fn open(host: &Host, checkout: &Path) -> Result<Self> {
        let size =
            host.var(SIZE_VARIABLE).map_or(Ok(USUAL_SIZE), |size| size.to_string_lossy().parse());
        let size = size.map_err(|why| usage(format!("{SIZE_VARIABLE}: {why}")))?;
        let mut refusals = Vec::new();
        for place in places(host, Some(checkout)) {
            let claim = || {
                DirBuilder::new().recursive(true).mode(0o700).create(&place)?;
                check(&place)?;
                open_lock(&place.join(LOCK))?;
                anyhow::Ok(place.canonicalize()?)
            };
            match claim().inspect_err(|why| debug!("{place:?} can't hold the cache: {why}")) {
                Ok(root) => return Ok(Self::at(root, host, size)),
                Err(error) => refusals.push(format!("{}: {error}", place.display())),
            }
        }
        bail!(
            "no place for the cache ({}); set XDG_CACHE_HOME to a folder you can write",
            refusals.join("; ")
        )
    }

    /// The cache that [`Cache::open`] would choose. This makes nothing, so its root may not exist.
    pub fn find(host: &Host, checkout: Option<&Path>) -> Option<Self> {
        let serves = |place: &PathBuf| match place.ancestors().find(|folder| folder.exists()) {
            Some(nearest) if nearest != place => {
                nearest.is_dir() && access(nearest, AccessFlags::W_OK).is_ok()
            }
            _ => check(place).is_ok(),
        };
        let place = places(host, checkout).find(serves)?;
        Some(Self::at(real_path(place), host, USUAL_SIZE))
    }

    fn at(root: PathBuf, host: &Host, Size(most_bytes): Size) -> Self {
        let own_image = host.image.as_ref().map(|image| image.folder.clone());
        Self { root, temp: temp(host), most_bytes, own_image }
    }

    /// The folder for everything about one checkout.
    pub fn checkout(&self, checkout: &Path) -> PathBuf {
        self.root.join(CHECKOUTS).join(digest(&checkout))
    }

    /// The folder of stored results, whether it has been made or not.
    pub fn results(&self) -> PathBuf {
        self.root.join(RESULTS)
    }

    /// While this is held, no other gate takes, frees or evicts a work dir.
    pub(super) fn lock(&self) -> io::Result<File> {
        let lock = open_lock(&self.root.join(LOCK))?;
        lock.lock().map(|()| lock)
    }
}

/// Where the cache may be, best first. None of them is in the checkout.
fn places(host: &Host, checkout: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let own = format!("gate-cache-{}", geteuid());
    let places = [
        host.var("XDG_CACHE_HOME").map(|folder| Path::new(folder).join("gate")),
        host.home.as_ref().map(|home| home.join(".cache/gate")),
        host.var("TMPDIR").map(|folder| Path::new(folder).join(&own)),
        Some(Path::new("/tmp").join(&own)),
        Some(Path::new("/var/tmp").join(&own)),
    ];
    places.into_iter().flatten().filter(move |place| {
        place.is_absolute() && checkout.is_none_or(|top| !place.starts_with(top)) && is_plain(place)
    })
}

/// Below `full`, tools get the cache's real path: in lists such as `PATH`, which can't hold a colon,
/// and in lines of UTF-8.
fn is_plain(place: &Path) -> bool {
    let real = place.ancestors().find_map(|folder| {
        Some(folder.canonicalize().ok()?.join(place.strip_prefix(folder).ok()?))
    });
    let is_plain =
        real.as_deref().and_then(Path::to_str).is_some_and(|it| !it.contains([':', '\n']));
    if !is_plain {
        debug!("{place:?} can't hold the cache: it has a colon or a newline, or is not UTF-8");
    }
    is_plain
}

/// Where throwaway folders are made.
pub fn temp(host: &Host) -> PathBuf {
    let named = host.var("TMPDIR").map(PathBuf::from);
    let usable =
        named.filter(|folder| folder.is_absolute() && access(folder, AccessFlags::W_OK).is_ok());
    real_path(usable.unwrap_or("/tmp".into()))
}

/// Whatever is in the cache may be evicted, so a folder that only shares its name must not be taken
/// for it.
fn check(place: &Path) -> Result<()> {
    ensure!(is_own(&fs::metadata(place)?), "it is someone else's");
    access(place, AccessFlags::W_OK)?;
    let is_marked = || place.join(LOCK).exists() || place.join(CHECKOUTS).is_dir();
    let is_unused = || {
        let is_results = |path: &PathBuf| path.ends_with(RESULTS) && holds_only_results(path);
        io::Result::Ok(entries(&place.canonicalize()?)?.iter().all(is_results))
    };
    // Asked again, because another gate may be setting it up.
    ensure!(is_marked() || is_unused()? || is_marked(), "it holds other files");
    Ok(())
}

/// Each file of results is named by a digest, or is a draft of one, or their lock.
fn holds_only_results(folder: &Path) -> bool {
    let is_named_so = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b".tmp")
            || name == b".lock"
            || (name.len() == 32 && name.iter().all(u8::is_ascii_hexdigit))
    };
    folder.is_dir() && entries(folder).is_ok_and(|files| files.iter().all(is_named_so))
}
