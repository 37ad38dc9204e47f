//! When each file in a room last changed, which tells what a command has touched since.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// The kernel sets it on any change to a file's contents, entries or attributes, and no call sets it back.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
struct ChangeTime {
    seconds: i64,
    nanoseconds: i64,
}

impl From<&Metadata> for ChangeTime {
    fn from(metadata: &Metadata) -> Self {
        Self { seconds: metadata.ctime(), nanoseconds: metadata.ctime_nsec() }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Survey(BTreeMap<PathBuf, ChangeTime>);

impl Survey {
    /// Covers what is at and below each of `tops`, on its own file system, and that `is_wanted` leads to.
    pub fn take(tops: &[&str], is_wanted: impl Fn(&Path) -> bool) -> Result<Self> {
        let mut times = BTreeMap::new();
        for top in tops {
            let device = fs::metadata(top)?.dev();
            for entry in WalkDir::new(top).same_file_system(true).into_iter().filter_entry(|it| is_wanted(it.path())) {
                let path = entry?.into_path();
                let metadata = fs::symlink_metadata(&path)?;
                if metadata.dev() == device {
                    times.insert(path, ChangeTime::from(&metadata));
                }
            }
        }
        Ok(Self(times))
    }

    /// The files that are new or changed.
    pub fn changed_since(self, before: &Self) -> impl Iterator<Item = PathBuf> {
        self.0.into_iter().filter(|(path, time)| before.0.get(path) != Some(time)).map(|(path, _)| path)
    }

    /// Whether every change from now on will show. One within the same tick of the clock might not.
    pub fn is_settled(&self) -> bool {
        clock_gettime(ClockId::CLOCK_REALTIME_COARSE).is_ok_and(|now| {
            let now = ChangeTime { seconds: now.tv_sec(), nanoseconds: now.tv_nsec() };
            self.0.values().all(|time| *time < now)
        })
    }

    /// Whether every file is as it was. A new one would have changed its folder.
    pub fn still_holds(&self) -> bool {
        self.0.iter().all(|(path, time)| fs::symlink_metadata(path).is_ok_and(|now| ChangeTime::from(&now) == *time))
    }
}
