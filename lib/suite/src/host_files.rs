//! The files of the host that a prebuilt test binary reads, and those that it is asked to write.
//!
//! It writes those to a folder of the gate's. Once it has ended, the gate copies out the ones that
//! were asked for, and no other.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_sandbox::{Access, Mount, files};
use gate_workspace::cache::{WorkDir, make_folders};

const IN_WORK_DIR: &str = "returned";
const IN_SANDBOX: &str = "/gate/returned";

/// What crosses between the host and the sandboxes of one binary.
pub struct HostFiles {
    /// Files and folders to show read-only, under their own names.
    pub shown: Vec<PathBuf>,
    /// On the host. It holds a numbered folder for each of `wanted`.
    top: PathBuf,
    wanted: Vec<Wanted>,
}

/// A folder that tests can write.
pub struct SharedFolder {
    /// Its path in the sandbox.
    pub inside: PathBuf,
    /// Its path outside.
    pub on_host: PathBuf,
}

enum Wanted {
    Nothing,
    File(PathBuf),
    Files { folder: PathBuf, prefix: String, suffix: String },
}

impl HostFiles {
    /// Starts with none, whatever an earlier run left.
    pub fn new(work_dir: &WorkDir) -> Result<Self> {
        files::remove(&work_dir.path.join(IN_WORK_DIR))?;
        Ok(Self { shown: Vec::new(), top: work_dir.folder(IN_WORK_DIR)?, wanted: Vec::new() })
    }

    /// The mount that holds every [`SharedFolder`].
    pub fn mount(&self) -> Mount {
        Mount { host: self.top.clone(), at: IN_SANDBOX.into(), access: Access::Shared }
    }

    /// A folder from which nothing is copied out.
    pub fn scratch(&mut self) -> Result<SharedFolder> {
        self.add(Wanted::Nothing)
    }

    /// Where in the sandbox to write what should end up as this file of the host.
    pub fn file(&mut self, on_host: PathBuf) -> Result<PathBuf> {
        let name = on_host.file_name().unwrap_or_default().to_owned();
        Ok(self.add(Wanted::File(on_host))?.inside.join(name))
    }

    /// The same for those files in a folder whose names start and end so.
    pub fn files(&mut self, folder: PathBuf, prefix: &str, suffix: &str) -> Result<SharedFolder> {
        self.add(Wanted::Files { folder, prefix: prefix.into(), suffix: suffix.into() })
    }

    fn add(&mut self, wanted: Wanted) -> Result<SharedFolder> {
        let number = self.wanted.len().to_string();
        let on_host = self.top.join(&number);
        make_folders(&on_host).with_context(|| format!("make {}", on_host.display()))?;
        self.wanted.push(wanted);
        Ok(SharedFolder { inside: Path::new(IN_SANDBOX).join(number), on_host })
    }

    /// Copies out what was asked for. Call it once every sandbox has ended.
    pub fn bring_back(self) -> Result<()> {
        for (number, wanted) in self.wanted.iter().enumerate() {
            for written in plain_files(&self.top.join(number.to_string()))? {
                let name = written.file_name().unwrap_or_default();
                let text = name.to_string_lossy();
                let to = match wanted {
                    Wanted::File(file) if file.file_name() == Some(name) => file.clone(),
                    Wanted::Files { folder, prefix, suffix }
                        if text.starts_with(prefix) && text.ends_with(suffix) =>
                    {
                        folder.join(name)
                    }
                    _ => continue,
                };
                copy(&written, &to).with_context(|| format!("write {}", to.display()))?;
            }
        }
        Ok(files::remove(&self.top)?)
    }
}

/// The files in a folder that tests could write. A link in place of either is passed over, since it
/// would be followed on the host.
pub fn plain_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if folder.is_dir() && !folder.is_symlink() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            found.extend(entry.file_type()?.is_file().then(|| entry.path()));
        }
    }
    Ok(found)
}

/// The copy gets the usual mode, and not one that the test chose.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    io::copy(&mut File::open(from)?, &mut File::create(to)?).map(drop)
}
