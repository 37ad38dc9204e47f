//! A folder in one file, which has no owner to change from one level to the next: a list of its
//! entries after that list's length, and then each file's bytes.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

#[derive(Serialize, Deserialize)]
struct Entry {
    path: OsString,
    mode: u32,
    contents: Contents,
}

#[derive(Serialize, Deserialize)]
enum Contents {
    Folder,
    Bytes(u64),
    Link(OsString),
}

/// Writes what is in `folder`, but for sockets and pipes.
pub fn pack(folder: &Path, archive: &mut File) -> Result<()> {
    let mut entries = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let metadata = entry.path().symlink_metadata()?;
        let contents = if metadata.is_dir() {
            Contents::Folder
        } else if metadata.is_file() {
            Contents::Bytes(metadata.len())
        } else if metadata.is_symlink() {
            Contents::Link(entry.path().read_link()?.into())
        } else {
            continue;
        };
        let path = entry.path().strip_prefix(folder)?.into();
        entries.push(Entry { path, mode: metadata.permissions().mode() & 0o777, contents });
    }
    let list = postcard::to_stdvec(&entries)?;
    archive.write_all(&[&(list.len() as u64).to_le_bytes()[..], &list].concat())?;
    for Entry { path, contents, .. } in entries {
        if let Contents::Bytes(size) = contents {
            let path = folder.join(path);
            let mut copy = || copy_exactly(&File::open(&path)?, archive, size);
            copy().with_context(|| format!("copy {}", path.display()))?;
        }
    }
    Ok(())
}

/// Fills an empty folder.
pub fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    let mut archive = File::open(archive)?;
    let mut length = [0; 8];
    archive.read_exact(&mut length)?;
    let mut list = Vec::new();
    (&archive).take(u64::from_le_bytes(length)).read_to_end(&mut list)?;
    let mut folders = Vec::new();
    for Entry { path, mode, contents } in postcard::from_bytes::<Vec<Entry>>(&list)? {
        let path = folder.join(path);
        match contents {
            Contents::Folder => {
                fs::create_dir(&path)?;
                folders.push((path, mode));
            }
            Contents::Bytes(size) => {
                let mut file =
                    File::options().write(true).create_new(true).mode(mode).open(path)?;
                copy_exactly(&archive, &mut file, size)?;
            }
            Contents::Link(target) => symlink(target, path)?,
        }
    }
    // Last, because a mode may close a folder to new entries.
    for (path, mode) in folders.into_iter().rev() {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(())
}

fn copy_exactly(from: &File, to: &mut File, size: u64) -> Result<()> {
    ensure!(io::copy(&mut from.take(size), to)? == size, "a file is shorter than it was");
    Ok(())
}
