//! Takes the snapshot, and answers questions about its files.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gate_config::Config;

use super::contents::{Contents, Kind};
use super::excluded::Excluded;
use super::listing::{Listing, Version};
use super::manifest::Manifest;
use super::sync::{Synced, sync};
use crate::cache::WorkDir;
use crate::common::result_of;
use crate::project::{CONFIG_FILE, Project};

/// A copy of one version of the project's tree.
#[derive(Default)]
pub struct Snapshot {
    /// The top of the copy, on the host.
    pub path: PathBuf,
    /// Its files, relative to the top and sorted by their bytes.
    pub files: Vec<PathBuf>,
    /// What each of those holds, in the same order.
    pub contents: Vec<Contents>,
    /// A digest of every file's name, mode and contents.
    pub digest: String,
    /// The same without untracked reports, so that shards which save theirs in the checkout still
    /// agree.
    pub identity: String,
    /// A digest of every file's name and mode, and where each link leads. An edit leaves it as it
    /// is.
    pub shape: String,
    /// What is missing from it, such as a submodule that is not checked out.
    pub warnings: Vec<String>,
    /// What the config's `exclude` names.
    pub excluded: Excluded,
    /// The top of the checkout, if this is a copy of its present state.
    pub checkout: Option<PathBuf>,
}

impl Snapshot {
    /// Brings the copy in `work_dir` up to date, writing only what changed.
    pub fn take(
        project: &Project,
        config: &Config,
        work_dir: &WorkDir,
        version: Version,
    ) -> Result<Self> {
        let path = work_dir.path.join("tree");
        let record = work_dir.path.join("manifest");
        let (listing, old) = std::thread::scope(|scope| {
            let old = scope.spawn(|| Manifest::read(&record, &path));
            (Listing::of(project, &work_dir.path, version), result_of(old))
        });
        let mut listing = listing?;
        let excluded = Excluded::new(config, &project.folder)?;
        listing.check_sparse(&project.folder, &excluded)?;
        for (to, from) in &config.tree.copy {
            let fault = |message| config.source.error(from.span(), message);
            let source = project.folder.join(&from.0);
            let origin = listing.origin(&source).ok_or_else(|| {
                fault(format!(
                    "{} is not a file in the tree; copy from a tracked one",
                    source.display()
                ))
            })?;
            if to.0.as_os_str().is_empty()
                || to.0.components().any(|part| part.as_os_str() == ".git")
            {
                return Err(
                    fault(format!("nothing can be copied to {:?}; name a file", to.0)).into()
                );
            }
            listing.put(project.folder.join(&to.0), origin);
        }
        let copy = || {
            let synced = sync(&listing, &project.top, work_dir, &path, &record, old)?;
            for history in &listing.histories {
                history.install(
                    &path,
                    &work_dir.path,
                    synced.changed,
                    &synced.manifest.attributes,
                )?;
            }
            anyhow::Ok(synced)
        };
        let synced = copy().with_context(|| format!("copy the tree to {}", path.display()))?;
        listing.warnings.extend(shortfalls(&synced, &project.folder, &excluded)?);
        let Manifest { files, digest, identity, shape, .. } = synced.manifest;
        let (files, contents) = files
            .into_iter()
            .map(|(name, copied)| (OsString::from_vec(name.into_vec()).into(), copied.contents))
            .unzip();
        let checkout = matches!(version, Version::Working).then(|| project.top.clone());
        Ok(Self {
            path,
            files,
            contents,
            digest,
            identity,
            shape,
            warnings: listing.warnings,
            excluded,
            checkout,
        })
    }

    /// Whether it has this file, which is relative to the top.
    pub fn has(&self, file: &Path) -> bool {
        self.position(file).is_some()
    }

    /// Whether it has this file, as a symbolic link.
    pub fn is_link(&self, file: &Path) -> bool {
        let contents = self.position(file).and_then(|position| self.contents.get(position));
        contents.is_some_and(|contents| contents.kind == Kind::Link)
    }

    /// The type and the bytes of a file or link, as a value to hash.
    pub fn contents_of(&self, file: &Path) -> Option<Contents> {
        let contents = self.position(file).and_then(|position| self.contents.get(position));
        contents.copied().filter(|contents| contents.kind != Kind::EmptyFolder)
    }

    fn position(&self, file: &Path) -> Option<usize> {
        self.files.binary_search_by(|known| known.as_os_str().cmp(file.as_os_str())).ok()
    }

    /// Each file, with a number that changes when its bytes or its mode do. Its time never does.
    pub fn versions(&self) -> impl Iterator<Item = (&Path, u64)> {
        let versions = self.contents.iter().map(|it| it.hash as u64 ^ it.kind as u64);
        self.files.iter().map(PathBuf::as_path).zip(versions)
    }

    /// The same for the files of its `.git` that name its commit, branches and tags.
    pub fn refs(&self) -> impl Iterator<Item = (&'static Path, u64)> {
        let files = [".git/HEAD", ".git/packed-refs"].map(Path::new).into_iter();
        files.filter_map(|file| {
            Some((file, xxhash_rust::xxh3::xxh3_64(&std::fs::read(self.path.join(file)).ok()?)))
        })
    }

    /// The files below a folder.
    pub fn below<'a>(&'a self, folder: &Path) -> impl Iterator<Item = &'a Path> + use<'a> {
        let prefix = folder.join("").into_os_string();
        let start = self.files.partition_point(|file| file.as_os_str() < prefix.as_os_str());
        let inside = move |file: &&PathBuf| {
            file.as_os_str().as_encoded_bytes().starts_with(prefix.as_encoded_bytes())
        };
        self.files[start..].iter().take_while(inside).map(PathBuf::as_path)
    }

    /// The files below a folder whose paths end in `suffix`.
    pub fn ending<'a>(
        &'a self,
        folder: &Path,
        suffix: &'a str,
    ) -> impl Iterator<Item = &'a Path> + use<'a> {
        self.below(folder)
            .filter(move |file| file.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes()))
    }

    /// The folders, at or below `folder`, that have a file of this name.
    pub fn folders_with<'a>(
        &'a self,
        folder: &Path,
        name: &'a str,
    ) -> impl Iterator<Item = &'a Path> + use<'a> {
        self.ending(folder, name).filter(move |file| file.ends_with(name)).filter_map(Path::parent)
    }

    /// A file's bytes. A link that leads out of the tree is not followed.
    pub fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        let real = self.path.join(file).canonicalize()?;
        if !real.starts_with(&self.path) {
            return Err(io::Error::new(io::ErrorKind::NotFound, "it is outside the tree"));
        }
        std::fs::read(real)
    }

    /// A file as UTF-8, with bad bytes replaced and no BOM.
    pub fn text(&self, file: &Path) -> Result<String> {
        let bytes = self.read(file).with_context(|| format!("read {}", file.display()))?;
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }
}

/// Warnings of where the copy is not what a commit would give. The project in `folder` gets no
/// verdict without its own LFS files.
fn shortfalls(synced: &Synced, folder: &Path, excluded: &Excluded) -> Result<Vec<String>> {
    let is_own = |file: &&PathBuf| file.starts_with(folder) && !excluded.has(file);
    if let Some(file) = synced.unfetched.iter().find(is_own) {
        bail!(
            "{} is in Git LFS, and this clone has not fetched it; run `git lfs pull` \
             (for another commit, `git lfs fetch origin COMMIT`), or add it to `exclude` in \
             {CONFIG_FILE}",
            file.display()
        );
    }
    let unfetched = synced.unfetched.first().map(|file| {
        format!("tests can't see the LFS files that are not fetched, such as {}", file.display())
    });
    let unfiltered = synced.unfiltered.first().map(|file| {
        format!(
            "the gate runs no git filter, so tests see {} as it is in the checkout; \
             `git add` it to test what a commit would hold",
            file.display()
        )
    });
    Ok(unfetched.into_iter().chain(unfiltered).collect())
}
