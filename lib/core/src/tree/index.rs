//! What git's index lists. That is kept for as long as the index file has the same bytes.

use std::path::Path;

use anyhow::Result;
use serde_bytes::ByteBuf;

use crate::cache;
use crate::git::Repository;

/// As `git ls-files -z --stage` prints it. `slot` is where to keep it.
pub fn read(repository: &Repository, slot: &Path) -> Result<Vec<u8>> {
    let record = slot.join(format!("index-{}", cache::digest(&repository.top)));
    let fingerprint = || std::fs::read(repository.git_dir.join("index")).ok().map(|bytes| cache::digest(&bytes));
    let key = fingerprint();
    if let Some(kept) = key.as_ref().and_then(|key| cache::recall::<ByteBuf>(&record, key)) {
        return Ok(kept.into_vec());
    }
    let listed = ByteBuf::from(repository.output(&["ls-files", "-z", "--stage"])?);
    // Another git may have written the index meanwhile.
    if let Some(key) = key.filter(|key| fingerprint().as_ref() == Some(key)) {
        cache::remember(&record, &key, &listed)?;
    }
    Ok(listed.into_vec())
}
