//! The state of each file in a room, which tells what a command has touched since.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::stat::{FileStat, lstat};
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// The extended attributes that the kernel sets by itself.
const KERNELS_OWN: [&[u8]; 2] = [b"user.overlay.", b"security."];

/// A reading of the coarse clock that files are stamped by, as seconds and nanoseconds.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tick(i64, i64);

impl Tick {
    pub fn now() -> Result<Self> {
        let now = clock_gettime(ClockId::CLOCK_REALTIME_COARSE)?;
        Ok(Self(now.tv_sec(), now.tv_nsec()))
    }
}

/// Flat lists, because one crosses between processes for every test.
#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    /// Each ends in a zero.
    paths: Vec<u8>,
    states: Vec<u64>,
    last_change: Tick,
}

impl Survey {
    /// Covers what is at and below each of `tops`, on its own file system, and that `is_wanted` leads to.
    pub fn take(tops: &[&str], is_wanted: impl Fn(&Path) -> bool) -> Result<Self> {
        let mut survey = Self::default();
        for top in tops {
            let device = lstat(*top)?.st_dev;
            for entry in WalkDir::new(top).same_file_system(true).into_iter().filter_entry(|it| is_wanted(it.path())) {
                let path = entry?.into_path();
                let stat = lstat(&path)?;
                if stat.st_dev == device {
                    survey.paths.extend(path.as_os_str().as_bytes());
                    survey.paths.push(0);
                    survey.states.push(state(&stat));
                    survey.last_change = survey.last_change.max(Tick(stat.st_ctime, stat.st_ctime_nsec));
                }
            }
        }
        Ok(survey)
    }

    fn files(&self) -> impl Iterator<Item = (&Path, u64)> {
        let paths = self.paths.split(|byte| *byte == 0).map(|path| Path::new(OsStr::from_bytes(path)));
        paths.zip(self.states.iter().copied())
    }

    /// The files that are new or changed.
    pub fn changed_since(&self, before: &Self) -> Vec<PathBuf> {
        let before: HashMap<_, _> = before.files().collect();
        self.files().filter(|(path, state)| before.get(path) != Some(state)).map(|(path, _)| path.into()).collect()
    }

    /// Whether a command that `began` then has left every file as it was, contents aside.
    pub fn still_holds(&self, began: Tick) -> bool {
        let times_tell = self.last_change < began;
        self.files().all(|(path, then)| {
            lstat(path).is_ok_and(|now| state(&now) == then) && (times_tell || has_no_attributes(path))
        })
    }
}

/// Any change moves a file's change time, unless it comes within the same tick. Then the rest shows it:
/// on tmpfs, a folder's size counts its entries.
fn state(stat: &FileStat) -> u64 {
    let times = [stat.st_ctime, stat.st_ctime_nsec, stat.st_mtime, stat.st_mtime_nsec];
    let rest = (stat.st_ino, stat.st_mode, stat.st_nlink, stat.st_size, stat.st_uid, stat.st_gid);
    BuildHasherDefault::<DefaultHasher>::default().hash_one((times, rest))
}

fn has_no_attributes(path: &Path) -> bool {
    let mut names = [0; 512];
    rustix::fs::llistxattr(path, &mut names[..]).is_ok_and(|length| {
        let mut names = names[..length].split_inclusive(|byte| *byte == 0);
        names.all(|name| KERNELS_OWN.iter().any(|own| name.starts_with(own)))
    })
}
