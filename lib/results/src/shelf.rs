//! One file of the cache, which holds the entries of one group of commands.
//!
//! It is replaced whole and has a checksum, so it is read with no lock.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use gate_sandbox::Read;
use gate_workspace::cache::{Key, RESULTS_LAST};
use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// For one command: enough for a few checkouts, branches or seeds in turn.
const MOST_ENTRIES: usize = 8;

/// What an entry says of its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// Its result may be used.
    Good,
    /// Tracing may have disturbed it. It takes a second such run to be believed.
    Unconfirmed,
    /// It went wrong, so a good result from the same inputs is a matter of chance.
    Bad,
}

/// One run of one command.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub stored: SystemTime,
    pub standing: Standing,
    /// Those of its key.
    pub conditions: Vec<Digest>,
    /// Each is in [`Shelf::inputs`].
    pub inputs: Vec<Digest>,
    /// Each is in [`Shelf::texts`].
    pub texts: Vec<Digest>,
}

/// Many commands read the same files and give the same text, so each of those is here once.
#[derive(Default, Serialize, Deserialize)]
pub struct Shelf {
    /// By the command's name, newest first.
    pub entries: HashMap<Digest, Vec<Entry>>,
    /// Files, each with its state.
    pub inputs: HashMap<Digest, Vec<(Read, Digest)>>,
    pub texts: HashMap<Digest, String>,
}

impl Entry {
    /// One from the future is not, since the clock has been set.
    pub fn is_fresh(&self) -> bool {
        self.stored.elapsed().is_ok_and(|age| age < RESULTS_LAST)
    }
}

impl Shelf {
    /// Hold this from reading one to writing it. Else a gate could put back a pass that another has
    /// just withdrawn.
    pub fn lock(folder: &Path) -> io::Result<File> {
        fs::create_dir_all(folder)?;
        let lock = File::create(folder.join(".lock"))?;
        lock.lock().map(|()| lock)
    }

    /// Empty if it is missing or damaged.
    pub fn read(folder: &Path, name: Digest) -> Self {
        Key::of(&name).recall(&file(folder, name)).unwrap_or_default()
    }

    /// Drops what is too old or too many, and writes the rest.
    pub fn write(mut self, folder: &Path, name: Digest) -> Result<()> {
        self.entries.retain(|_, entries| {
            entries.retain(Entry::is_fresh);
            entries.truncate(MOST_ENTRIES);
            !entries.is_empty()
        });
        let all = self.entries.values().flatten();
        let used: HashSet<_> = all.flat_map(|it| it.inputs.iter().chain(&it.texts)).collect();
        self.inputs.retain(|digest, _| used.contains(digest));
        self.texts.retain(|digest, _| used.contains(digest));
        Key::of(&name).remember(&file(folder, name), &self)
    }
}

fn file(folder: &Path, name: Digest) -> PathBuf {
    folder.join(format!("{:032x}", name.0))
}
