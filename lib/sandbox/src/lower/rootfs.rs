//! A real folder laid out like the root that `full` gives: the tree, HOME, and the gate's programs.
//!
//! It lasts between runs. A worker keeps one for its tests. A build takes the first free one of
//! another set, so that the paths which compilers record are the same from run to run.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};

use super::changes::ChangeWatcher;
use super::dirs::WorkerDirs;
use super::guard::Writes;
use super::mirror::{Mirror, Planned, Restored};
use super::path_map::PathMap;
use crate::files::{self, PathContext, digest, fixed_time};
use crate::layout::{Layout, Program, Programs};
use crate::paths::{BIN, CA_BUNDLE, HOME, SHIM, SOCKET, TEMP, TREE, under};
use crate::spec::{Role, Spec, Traces};

const MOST_ROOTFS_DIRS: usize = 4096;
/// The extension of the file, beside a rootfs, that says what its files were made from.
const RECORD: &str = "made";
/// That of the file which says what version of the tree it holds. It is gone while that changes.
const VERSION: &str = "tree";

/// A root folder on the host, locked for as long as this lives.
pub struct Rootfs {
    mirror: Mirror,
    /// Of the tree, and of what is shown in it.
    version: String,
    path_map: PathMap,
    /// As [`Self::arrange`] last left them.
    pub programs: Programs,
    /// The paths that have another time than the fixed one, until the next restore.
    dated: Vec<PathBuf>,
    /// HOME, and the files and folders that it starts with.
    home: BTreeSet<PathBuf>,
    // Before `changes`, which is slow to close.
    _lock: File,
    changes: Option<ChangeWatcher>,
}

impl Rootfs {
    /// Locks the first free one for this role, and brings it up to date.
    pub fn take(layout: &Layout, dirs: &WorkerDirs, role: Role) -> Result<Self> {
        let (path, lock) = first_free(&if role == Role::Test {
            dirs.test_rootfs_dirs()
        } else {
            dirs.build_rootfs_dirs()
        })?;
        Self::fill(layout, dirs, role, path, lock)
    }

    /// A binary knows its sources by the paths that they had in its build, and may read its data
    /// there. So each build's rootfs gets this one's tree, even if nothing had to be built.
    pub fn update_those_of_builds(&self, layout: &Layout, dirs: &WorkerDirs) -> Result<()> {
        let is_current = |path: &Path| {
            fs::read_to_string(path.with_extension(VERSION)).is_ok_and(|it| it == self.version)
        };
        for path in dirs.existing_build_rootfs().filter(|path| !is_current(path)) {
            let lock = File::create(path.with_extension("lock")).path_context("lock", &path)?;
            lock.lock().path_context("lock", &path)?;
            if !is_current(&path) {
                Self::fill(layout, dirs, Role::Build, path, lock)?;
            }
        }
        Ok(())
    }

    fn fill(
        layout: &Layout,
        dirs: &WorkerDirs,
        role: Role,
        path: PathBuf,
        lock: File,
    ) -> Result<Self> {
        let version_file = path.with_extension(VERSION);
        // With no record, or a damaged one, files are copied again.
        let made = fs::read(path.with_extension(RECORD))
            .ok()
            .and_then(|bytes| postcard::from_bytes(&bytes).ok())
            .unwrap_or_default();
        let path_map = PathMap::new(layout, dirs, &path, &Spec { role, ..Spec::default() });
        let mut mirror = Mirror::new(path, made);
        let version = populate(&mut mirror, layout, dirs, &path_map, role)?;
        let is_another = !fs::read_to_string(&version_file).is_ok_and(|it| it == version);
        if is_another {
            files::remove(&version_file).path_context("remove", &version_file)?;
        }
        let mut rootfs = Self {
            mirror,
            version,
            path_map,
            programs: Programs::new(),
            dated: Vec::new(),
            home: home_paths(layout),
            _lock: lock,
            changes: None,
        };
        rootfs.plan_programs(&layout.programs);
        let mut restored = Restored::default();
        rootfs.mirror.restore(Path::new(""), &mut restored).path_context("fill", rootfs.path())?;
        rootfs.forget_reads()?;
        if !restored.differed.is_empty() {
            for gone in
                restored.differed.iter().filter(|path| !rootfs.mirror.top.join(path).exists())
            {
                rootfs.mirror.made.remove(gone.as_os_str());
            }
            rootfs.record()?;
        }
        if is_another {
            fs::write(&version_file, &rootfs.version).path_context("write", &version_file)?;
        }
        // A build uses its rootfs once.
        if role == Role::Test {
            rootfs.changes = ChangeWatcher::new()
                .and_then(|changes| changes.watch(rootfs.path(), restored.folders));
        }
        Ok(rootfs)
    }

    fn record(&self) -> Result<()> {
        fs::write(self.path().with_extension(RECORD), postcard::to_stdvec(&self.mirror.made)?)
            .context("record what the rootfs holds")
    }

    /// Gives these paths in the tree their times, until the next restore.
    pub fn date(&mut self, times: &[(PathBuf, SystemTime)]) -> Result<()> {
        for (path, time) in times {
            let path = inside(TREE).join(path);
            self.mirror.set_time(&path, *time).path_context("date", &path)?;
            self.dated.push(path);
        }
        Ok(())
    }

    /// Copying them again would take them, for a moment, from a test that reads its sources by the
    /// paths that they had in the build.
    fn undate(&mut self) -> Result<()> {
        if self.dated.is_empty() {
            return Ok(());
        }
        for path in std::mem::take(&mut self.dated) {
            // The command may have moved it or a folder above it, and the restore sees to that.
            let place = self.path().join(&path);
            if place.canonicalize().is_ok_and(|real| real == place) {
                self.mirror.set_time(&path, fixed_time()).path_context("date", &path)?;
            }
        }
        self.record()
    }

    /// Puts back the times at which HOME's files were last read. Says whether any had moved.
    fn forget_reads(&mut self) -> Result<bool> {
        let mut any = false;
        for path in &self.home {
            let read = self.mirror.top.join(path).symlink_metadata().and_then(|it| it.accessed());
            if read.path_context("look at", path)? != fixed_time() {
                self.mirror.set_time(path, fixed_time()).path_context("date", path)?;
                any = true;
            }
        }
        Ok(any)
    }

    /// Where it is on the host.
    pub fn path(&self) -> &Path {
        &self.mirror.top
    }

    /// A running command sees this at once.
    pub fn arrange(&mut self, programs: &Programs) -> Result<()> {
        if self.programs != *programs {
            self.plan_programs(programs);
            self.mirror.restore(&inside(BIN), &mut Restored::default())?;
        }
        Ok(())
    }

    fn plan_programs(&mut self, programs: &Programs) {
        let bin = inside(BIN);
        let shim = under(self.path(), SHIM);
        self.mirror.plan_folder(&bin);
        self.mirror.plan(&bin.join("gate"), Planned::Link(shim.clone()));
        for (name, program) in programs {
            match program {
                Program::Shim => self.mirror.plan(&bin.join(name), Planned::Link(shim.clone())),
                Program::Link(target) => self
                    .mirror
                    .plan(&bin.join(name), Planned::Link(self.path_map.real_path(target))),
                Program::Absent => {}
            }
        }
        self.programs = programs.clone();
    }

    /// Adds what differed in the tree to `traces`. Where it can't know which were touched, it
    /// looks at all.
    pub fn restore(&mut self, writes: Writes, traces: &mut Traces) -> Result<()> {
        self.undate()?;
        let touched = self
            .changes
            .as_mut()
            .and_then(ChangeWatcher::take)
            .filter(|_| writes == Writes::ByPath);
        let mut restored = Restored { changes: traces.changes.take(), ..Restored::default() };
        let mut last = None::<PathBuf>;
        for path in touched.unwrap_or_else(|| [PathBuf::new()].into()) {
            if last.as_ref().is_none_or(|last| !path.starts_with(last)) {
                self.mirror.restore(&path, &mut restored)?;
                last = Some(path);
            }
        }
        if !restored.differed.is_empty() {
            self.changes = self
                .changes
                .take()
                .and_then(|changes| changes.watch(&self.mirror.top, restored.folders));
        }
        if self.forget_reads()? || last.is_some() {
            // The restore's own doing.
            self.changes.as_mut().map(ChangeWatcher::take);
        }
        traces.written = in_the_tree(&restored.differed);
        traces.changes = restored.changes;
        Ok(())
    }
}

/// Without those that a mount replaces.
fn home_paths(layout: &Layout) -> BTreeSet<PathBuf> {
    let names = layout.home_files.iter().flat_map(|(name, _)| name.ancestors());
    let paths = names.map(|name| Path::new(HOME).join(name));
    let is_own = |path: &PathBuf| layout.mounts.iter().all(|mount| !path.starts_with(&mount.at));
    paths.filter(is_own).map(inside).collect()
}

fn in_the_tree(paths: &[PathBuf]) -> Vec<String> {
    let tree = inside(TREE);
    let in_tree =
        paths.iter().filter_map(|path| path.strip_prefix(&tree).ok()).map(Path::to_string_lossy);
    // Even `git status` rewrites the index.
    let named = in_tree
        .filter(|path| *path != ".git/index")
        .map(|path| if path.is_empty() { ".".into() } else { path });
    let mut written: Vec<_> = named.map(String::from).collect();
    written.sort();
    Traces::capped(written)
}

fn inside(fixed: impl AsRef<Path>) -> PathBuf {
    under("", fixed)
}

fn first_free(rootfs_dirs: &Path) -> Result<(PathBuf, File)> {
    fs::create_dir_all(rootfs_dirs).path_context("make", rootfs_dirs)?;
    for path in (0..MOST_ROOTFS_DIRS).map(|index| rootfs_dirs.join(index.to_string())) {
        let lock = File::create(path.with_extension("lock")).path_context("lock", &path)?;
        match lock.try_lock() {
            Ok(()) => return Ok((path, lock)),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => {
                return Err(error).path_context("lock", &path);
            }
        }
    }
    bail!("{MOST_ROOTFS_DIRS} commands are already running in {}", rootfs_dirs.display())
}

/// Returns the version of the tree.
fn populate(
    mirror: &mut Mirror,
    layout: &Layout,
    dirs: &WorkerDirs,
    path_map: &PathMap,
    role: Role,
) -> Result<String> {
    let copied = mirror.plan_copy(&inside(TREE), &layout.tree).context("list the tree")?;
    mirror.plan_folder(&inside(HOME));
    mirror.plan_folder(&inside(TEMP));
    for (name, text) in &layout.home_files {
        let text = String::from_utf8_lossy(&path_map.real(text.as_bytes())).into_owned();
        mirror.plan(&inside(HOME).join(name), Planned::Text(text));
    }
    mirror.plan(&inside(CA_BUNDLE), Planned::Text(layout.trusted.clone()));
    mirror.plan(&inside(SHIM), Planned::Link(layout.gate.clone()));
    mirror.plan(&inside(SOCKET), Planned::Link(dirs.short.socket()));
    for mount in layout.mounts.iter().filter(|mount| mount.at != mount.host) {
        mirror.plan(&inside(&mount.at), Planned::Link(dirs.host_path(mount, role)));
    }
    for (place, target) in
        layout.links.iter().filter(|(place, _)| path_map.real_path(place) != *place)
    {
        mirror.plan(&inside(place), Planned::Link(path_map.real_path(target)));
    }
    let mounts = layout.mounts.iter().map(|mount| (&mount.at, &mount.host));
    let shown = mounts.chain(layout.links.iter().map(|(place, target)| (place, target)));
    let shown = Vec::from_iter(shown.filter(|(place, _)| place.starts_with(TREE)));
    Ok(digest((copied, shown)).to_string())
}
