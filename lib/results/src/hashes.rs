//! The hashes of files outside the snapshot, remembered by their stamps so that each is read once.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use gate_workspace::cache::{Key, Stamp, WorkDir};
use xxhash_rust::xxh3::Xxh3Default;

use crate::digest::Digest;

/// Past this, it starts afresh, and so forgets files that are long gone.
const MOST_FILES: usize = 100_000;
const NANOS_IN_A_SECOND: i64 = 1_000_000_000;
/// How far behind the clock a file's time can be: on most file systems, and on the coarsest.
const TICK: Duration = Duration::from_millis(10);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// One work dir's hashes.
pub struct Hashes {
    file: PathBuf,
    known: Mutex<Known>,
}

struct Known {
    by_path: HashMap<OsString, (Stamp, Digest)>,
    has_grown: bool,
}

impl Hashes {
    /// Starts from those of earlier runs.
    pub fn read(work_dir: &WorkDir) -> Self {
        let file = work_dir.path.join("hashes");
        let by_path = Key::ALWAYS.recall::<HashMap<_, _>>(&file);
        let by_path = by_path.filter(|all| all.len() < MOST_FILES).unwrap_or_default();
        Self { file, known: Mutex::new(Known { by_path, has_grown: false }) }
    }

    /// The hash of an ordinary file's bytes.
    pub fn of(&self, path: &Path) -> io::Result<Digest> {
        let now = SystemTime::now();
        let stamp = Stamp::from(nix::sys::stat::stat(path)?);
        let known = self.known().by_path.get(path.as_os_str()).copied();
        if let Some((_, hash)) = known.filter(|(then, _)| *then == stamp) {
            return Ok(hash);
        }
        let hash = hash_of(File::open(path)?)?;
        // Otherwise another edit could leave the stamp as it is.
        if is_before(stamp.changed, now) {
            let mut known = self.known();
            known.by_path.insert(path.into(), (stamp, hash));
            known.has_grown = true;
        }
        Ok(hash)
    }

    /// Keeps them for the next run.
    pub fn save(&self) -> Result<()> {
        let mut known = self.known();
        match std::mem::take(&mut known.has_grown) {
            true => Key::ALWAYS.remember(&self.file, &known.by_path),
            false => Ok(()),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether a file with this time of change, in nanoseconds, has surely not changed since `moment`.
pub fn is_before(changed: i64, moment: SystemTime) -> bool {
    let tick = if changed % NANOS_IN_A_SECOND == 0 { COARSE_TICK } else { TICK };
    u64::try_from(changed)
        .is_ok_and(|nanos| UNIX_EPOCH + Duration::from_nanos(nanos) + tick < moment)
}

fn hash_of(mut file: File) -> io::Result<Digest> {
    let mut hasher = Xxh3Default::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(Digest(hasher.digest128())),
            count => hasher.update(&buffer[..count]),
        }
    }
}
