//! Where on the host a worker's folders go.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::geteuid;
use tempfile::TempDir;

use crate::external_dirs;
use crate::files::{self, PathContext, digest};
use crate::layout::{Access, Layout, Mount, Program, Programs, named};
use crate::paths::{SYSTEM_BINS, under};
use crate::spec::Role;

/// The fixed paths below it are of the gate's making.
pub const GATES_OWN: &str = "/gate";

/// In the scratch folder, the usual place of [`WorkerDirs::base`].
const BASE: &str = "rooms";
/// In that, the caches that tests share.
const CACHES: &str = "c";

/// Empties the caches that tests share below `full`, which last between runs. Call it while no
/// worker has this scratch folder.
pub fn empty_shared_caches(scratch: &Path) -> io::Result<()> {
    bases(scratch).try_for_each(|base| files::remove(&base.join(CACHES)))
}

/// The folders that tests have been given below `full` for the cache that is mounted `at` this path.
pub fn shared_caches(scratch: &Path, at: &Path) -> impl Iterator<Item = PathBuf> {
    bases(scratch).map(move |base| under(base.join(CACHES), at)).filter(|cache| cache.is_dir())
}

/// Where [`WorkerDirs::base`] may be.
fn bases(scratch: &Path) -> impl Iterator<Item = PathBuf> {
    external_dirs::of(scratch).into_iter().chain([scratch.join(BASE)])
}

/// The real folders that stand for the fixed paths.
pub struct WorkerDirs {
    /// Lasts between runs.
    pub base: PathBuf,
    pub short: ShortDir,
    /// The folders for `PATH` that were made, by the names that each leaves out.
    path_folders: HashMap<Vec<String>, PathBuf>,
}

impl WorkerDirs {
    /// Creates the folders. Also returns the socket that shims call.
    pub fn make(layout: &Layout) -> Result<(Self, UnixListener)> {
        let base = base(&layout.scratch)?;
        let short = ShortDir::make(&layout.scratch)?;
        short.empty()?;
        let calls = UnixListener::bind(short.socket()).context("open the socket for calls")?;
        let dirs = Self { path_folders: HashMap::new(), base, short };
        let host_path = layout.mounts.iter().map(|mount| dirs.host_path(mount, Role::Test));
        for cache in host_path.filter(|path| path.starts_with(&dirs.base)) {
            fs::create_dir_all(cache).context("make a cache")?;
        }
        fs::create_dir_all(dirs.lasting_temp()).context("make a temp folder")?;
        Ok((dirs, calls))
    }

    /// Holds a numbered rootfs for each worker that runs tests.
    pub fn test_rootfs_dirs(&self) -> PathBuf {
        self.base.join("t")
    }

    /// Holds a numbered rootfs for each build that runs at once.
    pub fn build_rootfs_dirs(&self) -> PathBuf {
        self.base.join("b")
    }

    /// Each of those that has been made.
    pub fn existing_build_rootfs(&self) -> impl Iterator<Item = PathBuf> {
        let folder = self.build_rootfs_dirs();
        let numbered = (0..).map(move |index: usize| folder.join(index.to_string()));
        // They are locked in order, but one may be filled before another with a lower number.
        numbered
            .take_while(|path| path.with_extension("lock").exists())
            .filter(|path| path.exists())
    }

    /// What a command gets for a mount.
    ///
    /// A cache can't have a private layer here. One whose path means nothing to its tool is swapped
    /// for one of the gate's own, which all but toolchains share. The operator's can only be read.
    pub fn host_path(&self, mount: &Mount, role: Role) -> PathBuf {
        let is_swapped =
            matches!(mount.access, Access::Cache { .. }) && mount.at.starts_with(GATES_OWN);
        if is_swapped && role != Role::Toolchain {
            under(self.base.join(CACHES), &mount.at)
        } else {
            mount.host.clone()
        }
    }

    /// What a build gets for `/var/tmp`. Tests share it, because a build may record the path for
    /// them.
    pub fn lasting_temp(&self) -> PathBuf {
        self.base.join("v")
    }

    /// Holds every [`Self::path_folder`].
    pub fn path_folders(&self) -> PathBuf {
        self.base.join("path")
    }

    /// A folder of links to the system's programs, less those that a command must not find. It
    /// replaces the system's folders on `PATH`.
    pub fn path_folder(&mut self, layout: &Layout, programs: &Programs) -> Result<PathBuf> {
        let absent: Vec<_> = named(programs, &Program::Absent).cloned().collect();
        if !self.path_folders.contains_key(&absent) {
            let made = make_path_folder(&self.path_folders(), layout, &absent);
            self.path_folders.insert(absent.clone(), made.context("list the system's programs")?);
        }
        Ok(self.path_folders[&absent].clone())
    }
}

/// The scratch folder, unless something above it would be found, as `~/.cargo/config.toml` often
/// is.
fn base(scratch: &Path) -> Result<PathBuf> {
    let claim = |folder: &Path| {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let found = folder.symlink_metadata()?;
        ensure!(found.is_dir() && found.uid() == geteuid().as_raw(), "it is someone else's");
        Ok(folder.canonicalize()?)
    };
    if !has_no_ancestor_configs(scratch) {
        let own = format!("gate-cache-{}", geteuid());
        let name = format!("{:016x}", digest(scratch));
        let elsewhere = TEMP_FOLDERS
            .iter()
            .rev()
            .map(Path::new)
            .filter(|folder| has_no_ancestor_configs(folder));
        let mut claimed =
            elsewhere.map(|folder| claim(&claim(&folder.join(&own))?.join("rooms").join(&name)));
        if let Some(base) = claimed.find_map(Result::ok) {
            return external_dirs::register(scratch, &base).map(|_| base);
        }
    }
    claim(&scratch.join(BASE)).path_context("make a folder in", scratch)
}

const TEMP_FOLDERS: [&str; 2] = ["/tmp", "/var/tmp"];
/// What git, Go, Cargo, pytest and Node look for in the folders above.
const ANCESTOR_CONFIGS: [&str; 17] = [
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

/// Whether no tool would find settings in or above this folder. Tools look upward for them, and
/// with no mounts nothing hides what is there.
fn has_no_ancestor_configs(folder: &Path) -> bool {
    folder.ancestors().all(|above| {
        ANCESTOR_CONFIGS.iter().all(|name| above.join(name).symlink_metadata().is_err())
    })
}

/// Leaves space for a socket's name in it.
const LONGEST_PARENT: usize = 64;

/// A folder with a short path, because a unix socket's may have only 108 bytes. It is removed when
/// dropped.
pub struct ShortDir {
    folder: TempDir,
    /// By which it is found if this process is killed.
    link: PathBuf,
}

impl ShortDir {
    /// Where the temp folders are closed, it goes as near to `scratch` as its length allows.
    pub fn make(scratch: &Path) -> Result<Self> {
        let mut parents: Vec<_> = TEMP_FOLDERS
            .iter()
            .filter_map(|folder| Path::new(folder).canonicalize().ok())
            .collect();
        parents.sort_by_key(|folder| !has_no_ancestor_configs(folder));
        let nearby =
            scratch.ancestors().filter(|folder| folder.as_os_str().len() <= LONGEST_PARENT);
        parents.extend(nearby.map(PathBuf::from));
        let make = |parent: &Path| {
            let private = Permissions::from_mode(0o700);
            tempfile::Builder::new()
                .prefix("g")
                .rand_bytes(4)
                .permissions(private)
                .tempdir_in(parent)
        };
        let made =
            parents.iter().find_map(|parent| make(parent).ok()).map_or_else(|| make(scratch), Ok);
        let folder = made.map_err(|error| anyhow!("make a temp folder: {error}"))?;
        Ok(Self { link: external_dirs::register(scratch, folder.path())?, folder })
    }

    /// Only the operator can enter it.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// What stands for `/tmp`.
    pub fn temp(&self) -> PathBuf {
        self.path().join("t")
    }

    /// What stands for `XDG_RUNTIME_DIR`.
    pub fn runtime(&self) -> PathBuf {
        self.path().join("r")
    }

    /// Where shims call the runner.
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
                    files::set_mode(&folder, mode)?;
                }
                fs::read_dir(&folder)?.try_for_each(|entry| files::remove(&entry?.path()))?;
                files::set_time(&folder, files::fixed_time())
            };
            empty().path_context("empty", &folder)?;
        }
        Ok(())
    }
}

impl Drop for ShortDir {
    fn drop(&mut self) {
        // Unlike `TempDir`, this gets through read-only folders. Nobody is left to hear of a
        // failure.
        drop(files::remove(self.path()).and_then(|()| files::remove(&self.link)));
    }
}

/// Every worker shares it, and it lasts until the system's folders change.
fn make_path_folder(top: &Path, layout: &Layout, absent: &[String]) -> io::Result<PathBuf> {
    let is_installed =
        |name: &&String| SYSTEM_BINS.iter().any(|bin| Path::new(bin).join(name).exists());
    let tripwires = named(&layout.programs, &Program::Shim);
    let hidden: BTreeSet<_> = absent.iter().chain(tripwires).filter(is_installed).collect();
    let times = SYSTEM_BINS.map(|bin| fs::metadata(bin).and_then(|folder| folder.modified()).ok());
    let system = format!("{:016x}", digest(times));
    let folder = top.join(format!("{system}-{:016x}", digest((&hidden, &layout.only_programs))));
    if folder.exists() {
        return Ok(folder);
    }
    fs::create_dir_all(top)?;
    let lock = File::create(top.with_extension("lock"))?;
    lock.lock()?;
    if folder.exists() {
        return Ok(folder);
    }
    for entry in fs::read_dir(top)? {
        let entry = entry?;
        if !entry.file_name().to_string_lossy().starts_with(&system) {
            files::remove(&entry.path())?;
        }
    }
    let draft = top.join("draft");
    fill(&draft, |name| {
        !hidden.contains(name)
            && layout.only_programs.as_ref().is_none_or(|only| only.contains(name))
    })?;
    fs::rename(draft, &folder).map(|()| folder)
}

/// Of two programs with one name, the first on the usual `PATH` is linked.
fn fill(folder: &Path, is_shown: impl Fn(&String) -> bool) -> io::Result<()> {
    fs::create_dir(folder)?;
    let mut seen = BTreeSet::new();
    for bin in SYSTEM_BINS.iter().map(Path::new).filter(|bin| bin.is_dir()) {
        for entry in fs::read_dir(bin)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if is_shown(&name) && seen.insert(name) {
                std::os::unix::fs::symlink(entry.path(), folder.join(entry.file_name()))?;
            }
        }
    }
    Ok(())
}
