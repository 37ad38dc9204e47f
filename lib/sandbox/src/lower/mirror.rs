//! A folder that is kept to a plan: whatever differs from the plan is put back, and nothing else is
//! touched. A copy has its original's time, and all else has the fixed one.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use walkdir::WalkDir;

use crate::files::{self, PathContext, digest};
use crate::paths::{TREE, under};
use crate::tree_changes::TreeChanges;

/// What must be at a path.
pub enum Planned {
    Folder(BTreeSet<OsString>),
    Copy { original: PathBuf, stamp: u64 },
    Text(String),
    Link(PathBuf),
}

/// For each file, a digest of what it was made from and of its own stamp then.
pub type Made = HashMap<OsString, u64>;

/// Paths are relative to `top`.
pub struct Mirror {
    pub top: PathBuf,
    plan: HashMap<PathBuf, Planned>,
    pub made: Made,
}

/// What a restore did.
#[derive(Default)]
pub struct Restored {
    pub differed: Vec<PathBuf>,
    /// Each folder of the plan that it went through.
    pub folders: Vec<PathBuf>,
    /// If there is one, it gets what differed in the tree, before that is put back.
    pub changes: Option<Box<TreeChanges>>,
}

impl Restored {
    fn keep(&mut self, path: &Path, place: &Path) {
        if let Some(changes) = &mut self.changes
            && let Ok(path) = path.strip_prefix(under("", TREE))
        {
            changes.add_all(path, place);
        }
    }
}

impl Mirror {
    /// Starts with a plan for an empty folder. `made` is the record from an earlier run.
    pub fn new(top: PathBuf, made: Made) -> Self {
        Self {
            top,
            plan: HashMap::from([(PathBuf::new(), Planned::Folder(BTreeSet::new()))]),
            made,
        }
    }

    /// Plans the folders that lead there too. A path below a planned link or file is left out.
    pub fn plan(&mut self, path: &Path, planned: Planned) {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else { return };
        if !self.plan.contains_key(parent) {
            self.plan(parent, Planned::Folder(BTreeSet::new()));
        }
        if let Some(Planned::Folder(names)) = self.plan.get_mut(parent) {
            names.insert(name.into());
            self.forget_below(path);
            self.plan.insert(path.into(), planned);
        }
    }

    /// Plans an empty folder, in place of whatever was planned there.
    pub fn plan_folder(&mut self, path: &Path) {
        self.plan(path, Planned::Folder(BTreeSet::new()));
    }

    /// Plans a copy of the folder `original`, with all that is in it. Returns a digest that changes
    /// with any of that.
    pub fn plan_copy(&mut self, path: &Path, original: &Path) -> Result<u64> {
        self.plan_folder(path);
        let mut version = 0;
        for entry in WalkDir::new(original).min_depth(1) {
            let entry = entry?;
            let place = path.join(entry.relative_path());
            let kind = entry.file_type();
            version = digest((version, &place));
            if kind.is_dir() {
                self.plan_folder(&place);
            } else if kind.is_symlink() {
                let target = fs::read_link(entry.path())?;
                version = digest((version, &target));
                self.plan(&place, Planned::Link(target));
            } else if kind.is_file() {
                let stamp = stamp(&entry.path().symlink_metadata()?);
                version = digest((version, stamp));
                self.plan(&place, Planned::Copy { original: entry.path().into(), stamp });
            }
        }
        Ok(version)
    }

    fn forget_below(&mut self, path: &Path) {
        if let Some(Planned::Folder(names)) = self.plan.remove(path) {
            names.iter().for_each(|name| self.forget_below(&path.join(name)));
        }
    }

    /// Makes `path`, and all below it, as planned. The folders above it must be so already.
    pub fn restore(&mut self, path: &Path, restored: &mut Restored) -> Result<()> {
        let earlier = restored.folders.len();
        let above = path.parent().filter(|above| self.plan.contains_key(*above));
        let mut waiting = vec![(path.to_path_buf(), false)];
        while let Some((path, in_new_folder)) = waiting.pop() {
            let named = restored.differed.len();
            let is_new = self.restore_one(&path, restored).path_context("restore", &path)?;
            if in_new_folder {
                restored.differed.truncate(named);
            }
            if let Some(Planned::Folder(names)) = self.plan.get(&path) {
                waiting.extend(names.iter().map(|name| (path.join(name), is_new)));
                restored.folders.push(path);
            }
        }
        // Last, because an entry that comes or goes moves its folder's time.
        let mut folders = restored.folders[earlier..].iter().map(PathBuf::as_path).chain(above);
        folders.try_for_each(|it| files::fix_time(&self.top.join(it)).path_context("date", it))
    }

    /// Gives a planned path another time. A copy that was as planned stays so.
    pub fn set_time(&mut self, path: &Path, time: SystemTime) -> io::Result<()> {
        let place = self.top.join(path);
        let planned = self.plan.get(path).ok_or(io::ErrorKind::NotFound)?;
        let before = fingerprint(planned, &place.symlink_metadata()?);
        files::set_time(&place, time)?;
        if let Some(made) = self.made.get_mut(path.as_os_str()).filter(|made| **made == before) {
            *made = fingerprint(planned, &place.symlink_metadata()?);
        }
        Ok(())
    }

    /// Returns whether it had to be made anew.
    fn restore_one(&mut self, path: &Path, restored: &mut Restored) -> io::Result<bool> {
        // Joining an empty path would add a slash, and so follow a link.
        let place =
            if path.as_os_str().is_empty() { self.top.clone() } else { self.top.join(path) };
        let found = place.symlink_metadata().ok();
        let Some(planned) = self.plan.get(path) else {
            return found.map_or(Ok(()), |_| self.remove_stray(path, restored)).map(|()| false);
        };
        let is_as_planned = match (planned, &found) {
            (Planned::Folder(names), Some(found)) if found.is_dir() => {
                if found.mode() & 0o7777 != 0o755 {
                    files::set_mode(&place, 0o755)?;
                    restored.differed.push(path.into());
                }
                for entry in fs::read_dir(&place)? {
                    let name = entry?.file_name();
                    if !names.contains(&name) {
                        self.remove_stray(&path.join(name), restored)?;
                    }
                }
                true
            }
            (Planned::Folder(_), _) | (_, None) => false,
            (Planned::Link(target), Some(_)) => {
                fs::read_link(&place).is_ok_and(|found| found == *target)
            }
            (Planned::Copy { .. } | Planned::Text(_), Some(found)) => {
                self.made.get(path.as_os_str()) == Some(&fingerprint(planned, found))
            }
        };
        if is_as_planned {
            if matches!(planned, Planned::Link(_)) {
                files::fix_time(&place)?;
            }
            return Ok(false);
        }
        restored.differed.push(path.into());
        restored.keep(path, &place);
        if found.is_some() {
            files::remove(&place)?;
        }
        match planned {
            Planned::Folder(_) => {
                // The folder above may pass on set-group-id.
                fs::create_dir(&place)?;
                return files::set_mode(&place, 0o755).map(|()| true);
            }
            Planned::Link(target) => {
                symlink(target, &place)?;
                return files::fix_time(&place).map(|()| true);
            }
            Planned::Text(text) => {
                fs::write(&place, text).and_then(|()| files::fix_time(&place))?
            }
            Planned::Copy { original, .. } => {
                fs::copy(original, &place)?;
                files::set_time(&place, original.metadata()?.modified()?)?;
            }
        }
        self.made.insert(path.into(), fingerprint(planned, &place.symlink_metadata()?));
        Ok(true)
    }

    fn remove_stray(&self, path: &Path, restored: &mut Restored) -> io::Result<()> {
        let place = self.top.join(path);
        let named = restored.differed.len();
        restored.keep(path, &place);
        if place.symlink_metadata()?.is_dir() {
            // What can't be read is named by its folder.
            let inside = WalkDir::new(&place)
                .into_iter()
                .flatten()
                .filter(|entry| !entry.file_type().is_dir());
            restored.differed.extend(inside.map(|entry| path.join(entry.relative_path())));
        }
        if restored.differed.len() == named {
            restored.differed.push(path.into());
        }
        files::remove(&place)
    }
}

/// No program can set the time of the last change back.
pub fn stamp(file: &Metadata) -> u64 {
    digest((
        file.ino(),
        file.size(),
        file.mode(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    ))
}

fn fingerprint(planned: &Planned, file: &Metadata) -> u64 {
    match planned {
        Planned::Copy { stamp: original, .. } => digest((stamp(file), original)),
        Planned::Text(text) => digest((stamp(file), text)),
        Planned::Folder(_) | Planned::Link(_) => digest(stamp(file)),
    }
}
