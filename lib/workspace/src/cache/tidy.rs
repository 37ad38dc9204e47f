//! Keeps the cache within its size, by evicting what was used longest ago.
//!
//! Measuring takes a walk, so it is done only at the end of a run that made a new work dir, or once
//! an hour, and only for work dirs that were used since. Any other run pays one `stat`.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use gate_sandbox::files::remove;
use tracing::debug;
use walkdir::WalkDir;

use super::folders::{
    entries, if_found, is_own, name_starts, not_cleaned, remove_all, remove_each,
};
use super::memo::{Key, digest};
use super::root::{CHECKOUTS, Cache, IMAGE_LOCK, IMAGE_PREFIX, LOCK, RESULTS_LAST, RUNNING};
use super::work_dir::external_dirs;

/// Starts the name of a folder in the temp folder that is needed for seconds. One that is left is
/// swept.
pub const THROWAWAY_PREFIX: &str = "gate-throwaway-";
/// What is evicted is first moved aside, so that nobody finds half of it.
const TRASH_PREFIX: &str = "trash-";
const SIZES: &str = "sizes";
const HOUR: Duration = Duration::from_secs(3600);
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

/// How much the cache holds, and what killed runs left in it.
#[derive(Debug, Default)]
pub struct CacheUsage {
    /// Space on disk. Items unused since the last trim count as they were measured then.
    pub bytes: u64,
    /// The work dirs of runs that were killed, until the next run sweeps them.
    pub abandoned: Vec<PathBuf>,
}

/// What [`Cache::clean`] did.
#[derive(Debug, Default)]
pub struct Cleaned {
    /// Space on disk that it freed.
    pub freed_bytes: u64,
    /// What running gates are using.
    pub kept_bytes: u64,
    /// A warning for each removal that failed.
    pub warnings: Vec<String>,
}

/// What is evicted as a whole: a work dir, an image, a small file, or a toolchain's cache that all work dirs
/// share.
struct Item {
    path: PathBuf,
    used: SystemTime,
    bytes: u64,
}

/// Bytes, by a digest of the item's path and of when it was used.
type Sizes = HashMap<String, u64>;

impl Cache {
    /// Measures the cache, and changes nothing.
    pub fn usage(&self) -> io::Result<CacheUsage> {
        let bytes = self.items(&self.last_sizes())?.iter().map(|item| item.bytes).sum();
        Ok(CacheUsage { bytes, abandoned: self.claimed(false)? })
    }

    /// Removes all that no running gate is using.
    pub fn clean(&self) -> io::Result<Cleaned> {
        let mut cleaned = Cleaned { warnings: self.sweep_temp(), ..Cleaned::default() };
        if !self.root.exists() {
            return Ok(cleaned);
        }
        for item in self.items(&Sizes::new())? {
            match self.evict(&item.path, None) {
                Ok(true) => cleaned.freed_bytes += item.bytes,
                Ok(false) => cleaned.kept_bytes += item.bytes,
                Err(trouble) => cleaned.warnings.push(trouble),
            }
        }
        cleaned.warnings.extend(self.sweep());
        Ok(cleaned)
    }

    /// Whether the last trim was an hour ago or more.
    pub(super) fn is_due_a_trim(&self) -> bool {
        let trimmed = fs::metadata(self.root.join(SIZES)).and_then(|sizes| sizes.modified());
        !trimmed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < HOUR))
    }

    /// Evicts until the cache fits, and returns warnings. `own` is the work dir of the run that is
    /// ending. It stays, even if it alone is over the limit.
    pub(super) fn trim(&self, own: &Path) -> Vec<String> {
        let mut warnings = self.sweep_results();
        let mut items = match self.items(&self.last_sizes()) {
            Ok(items) => items,
            Err(error) => return vec![not_cleaned(&self.root, &error)],
        };
        items.sort_by_key(|item| item.used);
        warnings.extend(self.sweep_temp());
        let mut sizes = Sizes::new();
        let mut total: u64 = items.iter().map(|item| item.bytes).sum();
        for Item { path, used, bytes } in items {
            let goes = total > self.most_bytes
                || is_older(used, LONGEST_UNUSED)
                || name_starts(&path, TRASH_PREFIX);
            match if goes { self.evict(&path, Some(own)) } else { Ok(false) } {
                Ok(true) => total -= bytes,
                Ok(false) => sizes.extend([(digest(&(path, used)), bytes)]),
                Err(trouble) => warnings.push(trouble),
            }
        }
        let saved = Key::ALWAYS.remember(&self.root.join(SIZES), &sizes);
        warnings.extend(saved.err().map(|error| format!("{error:#}")));
        warnings
    }

    fn last_sizes(&self) -> Sizes {
        Key::ALWAYS.recall(&self.root.join(SIZES)).unwrap_or_default()
    }

    fn items(&self, known: &Sizes) -> io::Result<Vec<Item>> {
        let mut paths = entries(&self.root)?;
        paths.retain(|path| [LOCK, CHECKOUTS, RUNNING].iter().all(|name| !path.ends_with(name)));
        for checkout in entries(&self.root.join(CHECKOUTS))? {
            paths.extend(entries(&checkout)?);
        }
        let mut items = Vec::new();
        for path in paths {
            let Some(metadata) = if_found(path.symlink_metadata())? else { continue };
            // Nothing dates the use of a shared folder, so it goes last.
            let is_dated = [TRASH_PREFIX, IMAGE_PREFIX].iter().any(|it| name_starts(&path, it));
            let is_undated = metadata.is_dir() && self.is_shared(&path) && !is_dated;
            let used = if is_undated { SystemTime::now() } else { metadata.modified()? };
            let measured =
                || external_dirs(&path).iter().chain([&path]).map(|part| measure(part)).sum();
            let bytes = known.get(&digest(&(&path, used))).copied().unwrap_or_else(measured);
            items.push(Item { path, used, bytes });
        }
        Ok(items)
    }

    fn is_shared(&self, item: &Path) -> bool {
        item.parent() == Some(&self.root)
    }

    /// False if a running gate may be using it. `own` is this run's work dir: it is done with what
    /// is shared.
    fn evict(&self, item: &Path, own: Option<&Path>) -> Result<bool, String> {
        let move_aside = || {
            let _lock = self.lock()?;
            let mut live = self.claimed(true)?.into_iter();
            let is_in_use = match (self.is_shared(item), item.is_dir()) {
                (true, _) => live.any(|work_dir| Some(work_dir.as_path()) != own),
                (false, true) => live.any(|work_dir| work_dir == item),
                (false, false) => live.any(|work_dir| work_dir.parent() == item.parent()),
            };
            let fetching = fs::File::open(item.join(IMAGE_LOCK)).ok();
            let is_fetched = fetching.as_ref().is_some_and(|lock| lock.try_lock().is_err());
            if is_in_use || is_fetched || self.own_image.as_deref() == Some(item) {
                return Ok(None);
            }
            // Under the lock, because the work dir's next run would use the same names.
            remove_all(&external_dirs(item)).map_err(io::Error::other)?;
            let trash =
                self.root.join(format!("{TRASH_PREFIX}{}", digest(&(item, SystemTime::now()))));
            debug!("evicting {item:?} from the cache");
            if if_found(fs::rename(item, &trash))?.is_none() {
                return Ok(Some(trash));
            }
            if let Some(checkout) = item.parent().filter(|_| !self.is_shared(item))
                && entries(checkout)?.is_empty()
            {
                fs::remove_dir(checkout)?;
            }
            Ok(Some(trash))
        };
        let trash = match name_starts(item, TRASH_PREFIX) {
            true => Some(item.into()),
            false => move_aside().map_err(|error: io::Error| not_cleaned(item, &error))?,
        };
        trash.map_or(Ok(false), |trash| {
            remove(&trash).map(|()| true).map_err(|error| not_cleaned(&trash, &error))
        })
    }

    /// A file of results holds nothing newer than itself.
    fn sweep_results(&self) -> Vec<String> {
        let has_expired = |path: &PathBuf| {
            let written = path.symlink_metadata().and_then(|metadata| metadata.modified());
            written.is_ok_and(|time| is_older(time, RESULTS_LAST))
        };
        match entries(&self.results()) {
            Ok(paths) => remove_each(&Vec::from_iter(paths.into_iter().filter(has_expired))),
            Err(error) => vec![not_cleaned(&self.results(), &error)],
        }
    }

    /// The temp folder is everybody's, so only what is this user's and too old to be in use goes.
    fn sweep_temp(&self) -> Vec<String> {
        let is_left = |path: &PathBuf| {
            name_starts(path, THROWAWAY_PREFIX)
                && path.symlink_metadata().is_ok_and(|metadata| {
                    is_own(&metadata) && metadata.modified().is_ok_and(|time| is_older(time, HOUR))
                })
        };
        match entries(&self.temp) {
            Ok(paths) => remove_each(&Vec::from_iter(paths.into_iter().filter(is_left))),
            Err(error) => vec![not_cleaned(&self.temp, &error)],
        }
    }
}

fn is_older(time: SystemTime, limit: Duration) -> bool {
    time.elapsed().is_ok_and(|age| age > limit)
}

/// Space on disk. What vanishes meanwhile, or is in a folder that can't be read, counts as nothing.
fn measure(item: &Path) -> u64 {
    let bytes = |path: &Path| path.symlink_metadata().map_or(0, |metadata| metadata.blocks() * 512);
    match item.is_symlink() {
        true => bytes(item),
        false => WalkDir::new(item).into_iter().flatten().map(|entry| bytes(entry.path())).sum(),
    }
}
