//! Where on the host a worker's folders go.
//!
//! Tools look upward for their settings, and with no mounts nothing hides what is above a folder.
//! So these go where nothing is.

use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::geteuid;
use tempfile::TempDir;

use super::path_folder::PathFolders;
use crate::paths::under;
use crate::{Access, Layout, Mount, Programs, Role, files, outposts};

/// What git, Go, Cargo, pytest and Node look for in the folders above.
const FOUND_FROM_BELOW: [&str; 17] = [
    ".git",
    "go.work",
    "go.mod",
    "Cargo.toml",
    ".cargo/config",
    ".cargo/config.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
    "conftest.py",
    "pytest.ini",
    "pytest.toml",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "tox.ini",
    "package.json",
    "node_modules",
];
/// The fixed paths below it are of the gate's making.
pub const GATES_OWN: &str = "/gate";
/// Leaves room for a socket's name in a short folder.
const LONGEST_PARENT: usize = 64;
const TEMP_FOLDERS: [&str; 2] = ["/tmp", "/var/tmp"];

pub struct Places {
    /// Lasts between runs.
    pub base: PathBuf,
    pub short: Short,
    path_folders: PathFolders,
}

/// A folder with a short path, because a unix socket's may have only 108 bytes. Removed when dropped.
pub struct Short {
    folder: TempDir,
    /// By which it is found if this process is killed.
    link: PathBuf,
}

impl Places {
    pub fn make(layout: &Layout) -> Result<(Self, UnixListener)> {
        let (base, short) = (base(&layout.scratch)?, Short::make(&layout.scratch)?);
        short.empty()?;
        let calls = UnixListener::bind(short.socket()).context("open the socket for calls")?;
        let places = Self { path_folders: PathFolders::new(base.join("path")), base, short };
        let behind = layout.mounts.iter().map(|mount| places.behind(mount, Role::Test));
        behind
            .filter(|path| path.starts_with(&places.base))
            .try_for_each(fs::create_dir_all)
            .context("make a cache")?;
        fs::create_dir_all(places.lasting_temp()).context("make a temp folder")?;
        Ok((places, calls))
    }

    pub fn test_rooms(&self) -> PathBuf {
        self.base.join("t")
    }

    pub fn build_rooms(&self) -> PathBuf {
        self.base.join("b")
    }

    /// What a command gets for a mount.
    ///
    /// A cache can't have a private layer here. One whose path means nothing to its tool is swapped for
    /// one of the gate's own, which all but toolchains share. Any other can only be read.
    pub fn behind(&self, mount: &Mount, role: Role) -> PathBuf {
        let is_swapped = matches!(mount.access, Access::Cache { .. }) && mount.at.starts_with(GATES_OWN);
        if is_swapped && role != Role::Toolchain { under(self.base.join("c"), &mount.at) } else { mount.host.clone() }
    }

    /// What a build gets for `/var/tmp`. Tests share it, because a build may record the path for them.
    pub fn lasting_temp(&self) -> PathBuf {
        self.base.join("v")
    }

    pub fn path_folders(&self) -> &Path {
        self.path_folders.top()
    }

    pub fn path_folder(&mut self, layout: &Layout, programs: &Programs) -> Result<PathBuf> {
        self.path_folders.get(layout, programs).context("list the system's programs")
    }
}

fn is_bare_above(folder: &Path) -> bool {
    folder.ancestors().all(|above| FOUND_FROM_BELOW.iter().all(|name| above.join(name).symlink_metadata().is_err()))
}

/// The scratch folder, unless something above it would be found, as `~/.cargo/config.toml` often is.
fn base(scratch: &Path) -> Result<PathBuf> {
    let claim = |folder: &Path| {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let found = folder.symlink_metadata()?;
        ensure!(found.is_dir() && found.uid() == geteuid().as_raw(), "it is someone else's");
        Ok(folder.canonicalize()?)
    };
    if !is_bare_above(scratch) {
        let mut hasher = DefaultHasher::new();
        scratch.hash(&mut hasher);
        let (own, name) = (format!("gate-cache-{}", geteuid()), format!("{:016x}", hasher.finish()));
        let elsewhere = TEMP_FOLDERS.iter().rev().map(Path::new).filter(|folder| is_bare_above(folder));
        let mut claimed = elsewhere.map(|folder| claim(&claim(&folder.join(&own))?.join("rooms").join(&name)));
        if let Some(base) = claimed.find_map(Result::ok) {
            return outposts::register(scratch, &base).map(|_| base);
        }
    }
    claim(&scratch.join("rooms")).with_context(|| format!("make a folder in {}", scratch.display()))
}

impl Short {
    /// Where the temp folders are closed, it goes as near to `scratch` as its length allows.
    pub fn make(scratch: &Path) -> Result<Self> {
        let mut parents: Vec<_> =
            TEMP_FOLDERS.iter().filter_map(|folder| Path::new(folder).canonicalize().ok()).collect();
        parents.sort_by_key(|folder| !is_bare_above(folder));
        let nearby = scratch.ancestors().filter(|folder| folder.as_os_str().len() <= LONGEST_PARENT);
        parents.extend(nearby.map(PathBuf::from));
        let make = |parent: &Path| {
            let private = Permissions::from_mode(0o700);
            tempfile::Builder::new().prefix("g").rand_bytes(4).permissions(private).tempdir_in(parent)
        };
        let made = parents.iter().find_map(|parent| make(parent).ok()).map_or_else(|| make(scratch), Ok);
        let folder = made.map_err(|error| anyhow!("make a temp folder: {error}"))?;
        Ok(Self { link: outposts::register(scratch, folder.path())?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn temp(&self) -> PathBuf {
        self.path().join("t")
    }

    pub fn runtime(&self) -> PathBuf {
        self.path().join("r")
    }

    pub fn socket(&self) -> PathBuf {
        self.path().join("s")
    }

    /// The two folders themselves stay, because a guard's rules are tied to them.
    pub fn empty(&self) -> Result<()> {
        for (folder, mode) in [(self.temp(), 0o1777), (self.runtime(), 0o700)] {
            let empty = || {
                let found = folder.symlink_metadata().ok().filter(fs::Metadata::is_dir);
                if found.is_none() {
                    files::remove(&folder).and_then(|()| fs::create_dir_all(&folder))?;
                }
                if found.is_none_or(|found| found.mode() & 0o7777 != mode) {
                    fs::set_permissions(&folder, Permissions::from_mode(mode))?;
                }
                fs::read_dir(&folder)?.try_for_each(|entry| files::remove(&entry?.path()))
            };
            empty().with_context(|| format!("empty {}", folder.display()))?;
        }
        Ok(())
    }
}

impl Drop for Short {
    fn drop(&mut self) {
        // Unlike `TempDir`, this gets through read-only folders. Nobody is left to hear of a failure.
        drop(files::remove(self.path()).and_then(|()| files::remove(&self.link)));
    }
}
