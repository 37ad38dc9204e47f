//! Looks results up, and stores them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use gate_sandbox::{Read, Reads};
use tracing::debug;

use crate::digest::Digest;
use crate::files::{Files, Sources};
use crate::key::Key;
pub use crate::shelf::Standing;
use crate::shelf::{Entry, Shelf};

/// Looks up results, from any thread.
pub struct Finder<'a> {
    folder: &'a Path,
    loaded: Mutex<(HashMap<Digest, Shelf>, Checker<'a>)>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(folder: &'a Path, sources: &'a Sources<'a>) -> Self {
        Self { folder, loaded: Mutex::new((HashMap::new(), Checker::new(sources))) }
    }

    /// The texts that were stored for this key, or else why the command must run.
    pub fn find(&self, key: &Key) -> Result<Vec<String>, String> {
        let (shelves, checker) = &mut *self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let shelf = shelves.entry(key.shelf).or_insert_with(|| Shelf::read(self.folder, key.shelf));
        let mut holding = Vec::new();
        let mut changes = Vec::new();
        for entry in shelf.entries.get(&key.name).into_iter().flatten() {
            match checker.change(key, entry, &shelf.inputs) {
                None => holding.push(entry),
                Some(change) => changes.push(change),
            }
        }
        let with = |standing| holding.iter().find(|entry| entry.standing == standing);
        if with(Standing::Bad).is_some() {
            Err("it was red when all was as it is now".into())
        } else if let Some(entry) = with(Standing::Good) {
            let texts = entry.texts.iter().map(|text| shelf.texts.get(text).cloned());
            texts.collect::<Option<_>>().ok_or_else(|| "its entry is damaged".into())
        } else if with(Standing::Unconfirmed).is_some() {
            Err("a signal disturbed its tracing, so it must pass once more".into())
        } else {
            Err(changes.into_iter().next().unwrap_or_else(|| "no result of it is stored".into()))
        }
    }
}

/// Holds entries against the present.
struct Checker<'a> {
    files: Files<'a>,
    /// What has changed in each list of inputs.
    changes: HashMap<Digest, Option<String>>,
}

impl<'a> Checker<'a> {
    fn new(sources: &'a Sources<'a>) -> Self {
        Self { files: Files::new(sources, None), changes: HashMap::new() }
    }

    /// None if the entry holds.
    fn change(
        &mut self,
        key: &Key,
        entry: &Entry,
        inputs: &HashMap<Digest, Vec<(Read, Digest)>>,
    ) -> Option<String> {
        if !entry.is_fresh() {
            return Some("its result is more than a day old".into());
        }
        let Self { files, changes } = self;
        let mut differs = |(read, then): &(Read, Digest)| match files.state(read) {
            Ok(now) => (now != *then).then(|| format!("{} changed", read.path.display())),
            Err(why) => Some(format!("{why:#}")),
        };
        key.change_from(&entry.conditions).or_else(|| {
            entry.inputs.iter().find_map(|list| {
                let Some(reads) = inputs.get(list) else {
                    return Some("its entry is damaged".into());
                };
                changes.entry(*list).or_insert_with(|| reads.iter().find_map(&mut differs)).clone()
            })
        })
    }
}

/// One run of one command, to be stored.
pub struct Record {
    /// The one that it was looked up by.
    pub key: Key,
    /// How it went.
    pub standing: Standing,
    /// All that it depended on, in parts that other records may share.
    pub reads: Vec<Arc<Reads>>,
    /// What it gave.
    pub texts: Vec<Arc<str>>,
}

/// Stores the results of commands that started after it was made.
pub struct Keeper<'a> {
    folder: &'a Path,
    sources: &'a Sources<'a>,
    since: SystemTime,
}

/// The states of the files of some reads, and their digest.
type Inputs = Arc<(Digest, Vec<(Read, Digest)>)>;

impl<'a> Keeper<'a> {
    pub(crate) fn new(folder: &'a Path, sources: &'a Sources<'a>) -> Self {
        Self { folder, sources, since: SystemTime::now() }
    }

    /// Call it once they have ended. One whose inputs can't be vouched for is left out, and the log
    /// says why.
    pub fn keep(self, mut records: Vec<Record>) -> Result<()> {
        let mut files = Files::new(self.sources, Some(self.since));
        let mut checker = Checker::new(self.sources);
        let mut known = HashMap::new();
        records.sort_by_key(|record| record.key.shelf.0);
        for group in records.chunk_by(|a, b| a.key.shelf == b.key.shelf) {
            let name = group[0].key.shelf;
            let _lock = Shelf::lock(self.folder).context("lock the stored results")?;
            let mut shelf = Shelf::read(self.folder, name);
            let mut has_changed = false;
            for record in group {
                let inputs = record.reads.iter().map(|reads| {
                    let made = || self.inputs(reads, &mut files).map_err(|why| format!("{why:#}"));
                    known.entry(Arc::as_ptr(reads)).or_insert_with(made).clone()
                });
                let inputs = inputs.collect::<Result<Vec<_>, _>>();
                let label = &record.key.label;
                let inputs = inputs.inspect_err(|why| debug!("{label} is not stored: {why}"));
                has_changed |= self.add(record, inputs.ok(), &mut shelf, &mut checker);
            }
            if has_changed {
                shelf.write(self.folder, name).context("store results")?;
            }
        }
        self.sources.hashes.save()
    }

    fn inputs(&self, reads: &Reads, files: &mut Files) -> Result<Inputs> {
        if let Some(why) = &reads.unseen {
            bail!("it {why}");
        }
        let used = reads.paths.iter().filter(|read| !self.sources.is_derived(read));
        let states = used.map(|read| Ok((read.clone(), files.state(read)?)));
        let states = states.collect::<Result<Vec<_>>>()?;
        Ok(Arc::new((Digest::of(&states), states)))
    }

    /// Says whether the shelf has changed.
    fn add(
        &self,
        record: &Record,
        inputs: Option<Vec<Inputs>>,
        shelf: &mut Shelf,
        checker: &mut Checker,
    ) -> bool {
        let key = &record.key;
        let entries = shelf.entries.entry(key.name).or_default();
        let mut standing = record.standing;
        let mut has_changed = false;
        for entry in entries.iter_mut() {
            if checker.change(key, entry, &shelf.inputs).is_some() {
                continue;
            } else if standing == Standing::Bad {
                has_changed |= std::mem::replace(&mut entry.standing, standing) != standing;
            } else if entry.standing == Standing::Bad {
                debug!("{} is not stored: it was red when all was as it is now", key.label);
                return false;
            } else {
                standing = Standing::Good;
            }
        }
        let Some(inputs) = inputs else { return has_changed };
        for (digest, states) in inputs.iter().map(|inputs| &**inputs) {
            shelf.inputs.entry(*digest).or_insert_with(|| states.clone());
        }
        let texts = record.texts.iter().map(|text| {
            let digest = Digest::of(text);
            shelf.texts.entry(digest).or_insert_with(|| text.to_string());
            digest
        });
        let entry = Entry {
            stored: self.since,
            standing,
            conditions: key.conditions(),
            inputs: inputs.iter().map(|inputs| inputs.0).collect(),
            texts: texts.collect(),
        };
        entries.retain(|old| (&old.conditions, &old.inputs) != (&entry.conditions, &entry.inputs));
        entries.insert(0, entry);
        true
    }
}
