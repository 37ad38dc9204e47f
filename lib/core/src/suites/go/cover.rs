//! Coverage: each test process writes a profile of its own, and they are added up at the end.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use gate_sandbox::{Access, Mount, files};

use crate::world::{Command, Equipment, Workspace};

const IN_SLOT: &str = "cover";
const IN_SANDBOX: &str = "/gate/cover";

pub(super) fn prepare(workspace: &Workspace, equipment: &mut Equipment) -> Result<()> {
    if equipment.mounts.iter().all(|mount| mount.at != Path::new(IN_SANDBOX)) {
        files::remove(&workspace.slot.path.join(IN_SLOT))?;
        equipment.mounts.push(Mount {
            host: workspace.slot.folder(IN_SLOT)?,
            at: IN_SANDBOX.into(),
            access: Access::Shared,
        });
    }
    Ok(())
}

/// Programs that the test starts write to `GOCOVERDIR`, and the test adds their counts to its own.
pub(super) fn record(workspace: &Workspace, command: Command) -> Result<Command> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    workspace.slot.folder(&format!("{IN_SLOT}/{number}"))?;
    let folder = format!("{IN_SANDBOX}/{number}");
    Ok(command
        .arg(format!("-test.gocoverdir={folder}"))
        .arg(format!("-test.coverprofile={folder}/profile"))
        .env("GOCOVERDIR", folder))
}

/// The whole run's profile, as `go tool cover` reads it.
pub fn merged(workspace: &Workspace) -> Result<String> {
    let folder = workspace.slot.folder(IN_SLOT)?;
    let (mut mode, mut blocks) = ("set".to_owned(), BTreeMap::<String, u64>::new());
    for entry in folder.read_dir()? {
        let profile = entry?.path().join("profile");
        // A test that crashed wrote none, and is red already.
        let text = if profile.exists() { std::fs::read_to_string(&profile)? } else { continue };
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            if let Some(named) = line.strip_prefix("mode: ") {
                named.clone_into(&mut mode);
                continue;
            }
            let counted = line.rsplit_once(' ').and_then(|(block, count)| Some((block, count.parse::<u64>().ok()?)));
            let (block, count) = counted.with_context(|| format!("a coverage profile has the odd line {line:?}"))?;
            *blocks.entry(block.into()).or_default() += count;
        }
    }
    files::remove(&folder)?;
    let most = if mode == "set" { 1 } else { u64::MAX };
    let lines = blocks.iter().map(|(block, count)| format!("{block} {}\n", count.min(&most)));
    Ok(std::iter::once(format!("mode: {mode}\n")).chain(lines).collect())
}
