//! File operations that the standard library lacks.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use walkdir::WalkDir;

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// The time of all that a test finds in its tree: the start of 2000, UTC. A zip file can't hold one
/// before 1980.
pub fn fixed_time() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(946_684_800)
}

/// Sets when a file, a folder or a link itself was last read and written.
pub fn set_time(path: &Path, time: SystemTime) -> io::Result<()> {
    let time = TimeSpec::from(time.duration_since(UNIX_EPOCH).unwrap_or_default());
    Ok(utimensat(AT_FDCWD, path, &time, &time, UtimensatFlags::NoFollowSymlink)?)
}

/// Gives it the [`fixed_time`]. One that has it already is not touched, and so keeps its stamp.
pub fn fix_time(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.modified()? == fixed_time() {
        return Ok(());
    }
    set_time(path, fixed_time())
}

/// Copies what is in `from` into the folder `to`, with modes, times and links as they are.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let mut folders = Vec::new();
    for entry in WalkDir::new(from).min_depth(1) {
        let entry = entry?;
        let source = entry.path();
        let target = to.join(entry.relative_path());
        let mut copy = || -> io::Result<()> {
            let metadata = fs::symlink_metadata(source)?;
            if metadata.is_dir() {
                fs::create_dir_all(&target)?;
                folders.push((target.clone(), metadata.modified()?));
            } else if metadata.is_symlink() {
                symlink(fs::read_link(source)?, &target)?;
                set_time(&target, metadata.modified()?)?;
            } else if metadata.is_file() {
                fs::copy(source, &target)?;
                set_time(&target, metadata.modified()?)?;
            }
            Ok(())
        };
        copy().path_context("copy", source)?;
    }
    // Last, because a new entry moves its folder's time.
    folders.iter().try_for_each(|(path, time)| set_time(path, *time).path_context("date", path))
}

/// Removes whatever is at `path`, through read-only folders and without following links.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(())
        }
        Err(error) => Err(error),
        Ok(metadata) if !metadata.is_dir() => fs::remove_file(path),
        Ok(_) => fs::remove_dir_all(path)
            .or_else(|_| unlock(path).and_then(|()| fs::remove_dir_all(path))),
    }
}

/// A walk can't do this: it opens each folder before it yields it.
fn unlock(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_path_buf()];
    while let Some(folder) = folders.pop() {
        set_mode(&folder, 0o700)?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// A path, and each that its symbolic links lead through.
pub fn hops(path: impl Into<PathBuf>) -> impl Iterator<Item = PathBuf> {
    let follow = |path: &PathBuf| {
        let next = path.parent()?.join(path.read_link().ok()?);
        let goes_up = next.iter().any(|part| part == "..");
        Some(if goes_up {
            next.parent()?.canonicalize().ok()?.join(next.file_name()?)
        } else {
            next
        })
    };
    std::iter::successors(Some(path.into()), follow).take(MOST_LINKS)
}

/// Writes a file, and the folders that lead to it.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    with_parents(path, || fs::write(path, &contents))
}

/// Makes a symbolic link, and the folders that lead to it.
pub fn link(place: &Path, target: impl AsRef<Path>) -> Result<()> {
    with_parents(place, || symlink(&target, place))
}

fn with_parents(path: &Path, make: impl Fn() -> io::Result<()>) -> Result<()> {
    let made = make().or_else(|error| match path.parent() {
        Some(parent) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(parent).and_then(|()| make())
        }
        _ => Err(error),
    });
    made.path_context("make", path)
}

/// Sets the permission bits, following links.
pub(crate) fn set_mode(path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// The paths in `/etc` that have one of these names, there or not, or start with a prefix.
#[cfg(target_os = "linux")]
pub(crate) fn in_etc(names: &[&str], prefixes: &[&str]) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = names.iter().map(|name| Path::new("/etc").join(name)).collect();
    for entry in fs::read_dir("/etc").context("list /etc")? {
        let entry = entry?;
        if prefixes.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix)) {
            paths.push(entry.path());
        }
    }
    Ok(paths)
}

/// For file names and records that last between runs. If a new Rust changes it, things are only
/// made again.
pub(crate) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Adds the step that failed, and its path, to an error.
pub(crate) trait PathContext<T, E>: Context<T, E> + Sized {
    /// The context reads like "make /tmp/a".
    fn path_context(self, verb: &str, path: &Path) -> Result<T> {
        self.with_context(|| format!("{verb} {}", path.display()))
    }
}

impl<T, E, R: Context<T, E>> PathContext<T, E> for R {}

/// The names of the entries in a folder.
pub fn names_in(folder: impl AsRef<Path>) -> io::Result<BTreeSet<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

/// The device and inode, which tell a file whatever its name.
#[cfg(target_os = "linux")]
pub(crate) fn identity(path: impl AsRef<Path>) -> nix::Result<(u64, u64)> {
    nix::sys::stat::stat(path.as_ref()).map(|file| (file.st_dev, file.st_ino))
}
