//! The files that Cargo has made in a target folder, in its older layout and its newer one.

use std::collections::{BTreeSet, HashSet};
use std::env::consts::DLL_EXTENSION;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_suite::{files, resolve};
use walkdir::WalkDir;

/// Of the hash that follows a name.
const HASH_DIGITS: usize = 16;
/// The newer layout has a dep-info file at `build/PACKAGE/HASH/out/NAME.d`.
const DEEPEST: usize = 5;

/// The folder of the profile, for this machine and for any other target.
pub struct Built(Vec<PathBuf>);

impl Built {
    pub fn in_folder(target: &Path) -> Self {
        let tops = [target.into()].into_iter().chain(inside(target));
        Self(tops.map(|top: PathBuf| top.join("debug")).filter(|it| it.is_dir()).collect())
    }

    /// The files that the compiler says it has read, from the top of the tree. It names those of the
    /// workspace from that one's `root`.
    pub fn sources(&self, root: &Path) -> Result<HashSet<PathBuf>> {
        let mut sources = HashSet::new();
        for profile in &self.0 {
            let entries = WalkDir::new(profile).min_depth(2).max_depth(DEEPEST).into_iter();
            for entry in entries.filter_entry(|it| it.file_name() != "incremental") {
                let entry = entry?;
                if entry.file_type().is_file() && entry.path().extension() == Some("d".as_ref()) {
                    let text = std::fs::read(entry.path())?;
                    let text = String::from_utf8_lossy(&text);
                    let named = text.lines().filter_map(|line| line.strip_suffix(".rs:"));
                    sources.extend(named.map(|it| resolve(root, it.replace("\\ ", " ") + ".rs")));
                }
            }
        }
        Ok(sources)
    }

    /// Removes the records of these packages, and what their build scripts made. What a script
    /// printed stays: without it, Cargo would read git and list the whole package.
    pub fn forget(&self, packages: &BTreeSet<String>) -> Result<()> {
        let is_theirs = |path: &PathBuf| packages.contains(without_hash(path));
        let builds = self.entries(&["build"]).into_iter().filter(is_theirs);
        let units = builds.flat_map(|folder| [inside(&folder), vec![folder]].concat());
        let parts = units.flat_map(|unit| ["out", "fingerprint"].map(|name| unit.join(name)));
        let mut all = self.entries(&[".fingerprint"]).into_iter().filter(is_theirs).chain(parts);
        Ok(all.try_for_each(|path| files::remove(&path))?)
    }

    /// A test may find a program or a library by its name. Cargo brings back those that it still makes.
    pub fn remove_programs(&self) -> Result<()> {
        let mut all = self.entries(&["deps"]);
        all.retain(|path| path.extension() == Some(DLL_EXTENSION.as_ref()));
        all.extend(self.entries(&["", "examples"]));
        // No test knows a name with a hash, and one that starts with a dot is a lock's.
        all.retain(|path| {
            let stem = path.with_extension("");
            let name = without_hash(&stem);
            path.is_file() && stem.ends_with(name) && !name.starts_with('.')
        });
        Ok(all.iter().try_for_each(|path| files::remove(path))?)
    }

    fn entries(&self, folders: &[&str]) -> Vec<PathBuf> {
        let all = self.0.iter().flat_map(|profile| folders.iter().map(|it| profile.join(it)));
        all.flat_map(|folder| inside(&folder)).collect()
    }
}

/// Nothing, if there is no such folder.
fn inside(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn without_hash(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_hash =
        |end: &str| end.len() == HASH_DIGITS && end.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, end)| is_hash(end)).map_or(name, |(start, _)| start)
}
