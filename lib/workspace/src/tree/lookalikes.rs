//! Notices when a file gets new bytes, and a size that it has had before.
//!
//! With its fixed time it then looks unchanged to a tool that keeps results by size and time, as Go
//! does for its module index and its tests. Below the `full` level, the caches that tests share last
//! between runs, so they must go.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::manifest::Manifest;
use crate::cache::{Key, WorkDir};

/// The record starts again at this many entries.
const MOST_VERSIONS: usize = 100_000;

/// Empties those caches if need be. `old` is None if nothing is known of earlier files.
pub fn guard(work_dir: &WorkDir, old: Option<&Manifest>, new: &Manifest) -> Result<()> {
    let record = work_dir.path.join("earlier-files");
    let current: HashMap<_, _> = versions(new).collect();
    let earlier = old.and_then(|old| {
        let mut earlier: HashMap<u64, u128> = Key::ALWAYS.recall(&record)?;
        earlier.extend(versions(old).filter(|(look, hash)| current.get(look) != Some(hash)));
        let is_true = |(look, hash)| current.get(look).is_none_or(|now| now == hash);
        (earlier.len() < MOST_VERSIONS && earlier.iter().all(is_true)).then_some(earlier)
    });
    if earlier.is_none() {
        empty_caches(&work_dir.scratch())?;
    }
    Key::ALWAYS.remember(&record, &earlier.unwrap_or_default())
}

/// For each file, a hash of its name and size, and one of its bytes.
fn versions(manifest: &Manifest) -> impl Iterator<Item = (u64, u128)> {
    let files = manifest.files.iter();
    files.map(|(name, copied)| {
        let size = if is_c_header(name) { 0 } else { copied.copy.size };
        (xxh3_64_with_seed(name, size), copied.contents.hash)
    })
}

/// Go's build cache misses any edit to one that lies outside its package.
pub fn is_c_header(name: &[u8]) -> bool {
    [".h", ".hh", ".hpp", ".hxx"].iter().any(|ending| name.ends_with(ending.as_bytes()))
}

fn empty_caches(scratch: &Path) -> Result<()> {
    gate_sandbox::empty_shared_caches(scratch).context("empty the caches that tests share")
}
