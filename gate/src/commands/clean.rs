//! `gate clean`.

use anyhow::{Context, Result, ensure};
use gate_core::cache::Cache;
use gate_core::project::Project;
use gate_formats::printable;

use super::Invocation;
use crate::exit;

pub fn run(invocation: &Invocation) -> Result<u8> {
    let host = invocation.context.host;
    // A broken checkout must not stand in the way of freeing space.
    let repository = Project::find(host).ok().and_then(|project| project.repository);
    let cache = Cache::find(host, repository.as_ref().map(|repository| repository.top.as_path()));
    let cache = cache.context("no place for the cache; set XDG_CACHE_HOME to a folder you can write")?;
    let cleaned = cache.clean().with_context(|| format!("read {}", cache.root.display()))?;
    let mut text = format!("Freed {} in {}.", size(cleaned.freed_bytes), cache.root.display());
    if cleaned.kept_bytes > 0 {
        text += &format!(" Running gates are using {}.", size(cleaned.kept_bytes));
    }
    invocation.terminal.say(&printable(&text));
    ensure!(cleaned.troubles.is_empty(), "{}", cleaned.troubles.join("\n"));
    Ok(exit::GREEN)
}

fn size(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
