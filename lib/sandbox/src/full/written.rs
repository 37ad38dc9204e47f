//! Names what a command wrote to the tree, from the layer that took its writes.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;

use super::room::Room;
use crate::{Layout, paths};

const MOST_NAMED: usize = 20;

pub fn paths(room: &Room, layout: &Layout) -> Vec<String> {
    if !room.is_layered {
        return Vec::new();
    }
    if room.go_to_layer().is_err() {
        // The command changed the mode of the tree itself.
        return vec![".".into()];
    }
    let mut written = Vec::new();
    for entry in WalkDir::new(".").min_depth(1) {
        // A folder that can't be read was written to, like any other here.
        let path = match &entry {
            Ok(entry) if entry.file_type().is_dir() && has_entries(entry.path()) => continue,
            Ok(entry) => entry.path(),
            Err(error) => error.path().unwrap_or(Path::new(".")),
        };
        let path = path.strip_prefix(".").unwrap_or(path);
        let is_mount_point = layout.mounts.iter().any(|mount| mount.at == Path::new(paths::TREE).join(path));
        // Even `git status` rewrites the index.
        if !is_mount_point && path != Path::new(".git/index") && path != Path::new(".git") {
            written.push(path.to_string_lossy().into_owned());
        }
        if written.len() == MOST_NAMED {
            break;
        }
    }
    written.sort();
    written.dedup();
    written
}

fn has_entries(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}
