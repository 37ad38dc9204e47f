//! When each file in a room last changed, which tells what a command has touched since.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::stat::{FileStat, lstat};
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// The kernel sets it on any change to a file's contents, entries or attributes, and no call sets it back.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
struct ChangeTime {
    seconds: i64,
    nanoseconds: i64,
}

impl From<FileStat> for ChangeTime {
    fn from(stat: FileStat) -> Self {
        Self { seconds: stat.st_ctime, nanoseconds: stat.st_ctime_nsec }
    }
}

/// Two flat lists, because one crosses between processes for every test.
#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    /// Each ends in a zero.
    paths: Vec<u8>,
    times: Vec<ChangeTime>,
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
                    survey.times.push(stat.into());
                }
            }
        }
        Ok(survey)
    }

    fn files(&self) -> impl Iterator<Item = (&Path, ChangeTime)> {
        let paths = self.paths.split(|byte| *byte == 0).map(|path| Path::new(OsStr::from_bytes(path)));
        paths.zip(self.times.iter().copied())
    }

    /// The files that are new or changed.
    pub fn changed_since(&self, before: &Self) -> Vec<PathBuf> {
        let before: HashMap<_, _> = before.files().collect();
        self.files().filter(|(path, time)| before.get(path) != Some(time)).map(|(path, _)| path.into()).collect()
    }

    /// Whether every change from now on will show. One within the same tick of the clock might not.
    pub fn is_settled(&self) -> bool {
        clock_gettime(ClockId::CLOCK_REALTIME_COARSE).is_ok_and(|now| {
            let now = ChangeTime { seconds: now.tv_sec(), nanoseconds: now.tv_nsec() };
            self.times.iter().all(|time| *time < now)
        })
    }

    /// Whether every file is as it was. A new one would have changed its folder.
    pub fn still_holds(&self) -> bool {
        self.files().all(|(path, time)| lstat(path).is_ok_and(|now| ChangeTime::from(now) == time))
    }
}
