//! The parts of the checkout in which an edit would change the next snapshot.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::listing::{Listing, Version};
use crate::cache::WorkDir;
use crate::git;
use crate::project::Project;

/// Paths on the host.
pub struct Watched {
    /// Those that a snapshot would copy.
    pub files: Vec<PathBuf>,
    /// Those that hold them, and those where a new file would be copied too.
    pub folders: BTreeSet<PathBuf>,
}

impl Watched {
    /// Asks git about the checkout as it is now.
    pub fn find(project: &Project, work_dir: &WorkDir) -> Result<Self> {
        let listing = Listing::of(project, &work_dir.path, Version::Working)?;
        let files: Vec<_> = listing.files.into_iter().map(|(file, _)| file).collect();
        let above = files.iter().flat_map(|file| file.ancestors().skip(1));
        let mut folders: BTreeSet<PathBuf> = above.chain([Path::new("")]).map(Into::into).collect();
        let mut unsearched = Vec::from_iter(folders.clone());
        while !unsearched.is_empty() {
            let inner = unsearched.iter().flat_map(|folder| subfolders(&project.top, folder));
            let unknown = inner.filter(|folder| !folders.contains(folder)).collect();
            unsearched = without_ignored(unknown, project, work_dir)?;
            folders.extend(unsearched.clone());
        }
        let on_host = |path: &PathBuf| project.top.join(path);
        Ok(Self {
            files: files.iter().map(on_host).collect(),
            folders: folders.iter().map(on_host).filter(|folder| folder.is_dir()).collect(),
        })
    }
}

/// None, if the folder has just gone or can't be read: git then sees no file in it either.
fn subfolders(top: &Path, folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(top.join(folder)).into_iter().flatten().flatten();
    let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let names = inner.map(|entry| entry.file_name()).filter(|name| name != ".git");
    names.map(|name| folder.join(name)).collect()
}

fn without_ignored(
    mut folders: Vec<PathBuf>,
    project: &Project,
    work_dir: &WorkDir,
) -> Result<Vec<PathBuf>> {
    if folders.is_empty() {
        return Ok(folders);
    }
    let repository = match &project.repository {
        Some(repository) => repository.clone(),
        None => project.git.empty_repository(&work_dir.path.join("empty.git"), &project.top)?,
    };
    // With the dot, a name that starts with a colon is no pathspec.
    let asked = |folder: &PathBuf| Path::new(".").join(folder);
    let names =
        folders.iter().flat_map(|folder| [asked(folder).as_os_str().as_bytes(), b"\0"].concat());
    let mut command = repository.command();
    command.args(["check-ignore", "--no-index", "-z", "--stdin"]);
    command.stdin(git::input(&work_dir.path, &Vec::from_iter(names))?);
    let printed = git::ask(&mut command)?.unwrap_or_default();
    let ignored: BTreeSet<_> = printed.split('\0').collect();
    folders.retain(|folder| !ignored.contains(&*asked(folder).to_string_lossy()));
    Ok(folders)
}
