//! Brings the copy in line with a listing, touching only what changed.
//!
//! Unchanged files keep their times and changed ones get the present, because Cargo judges
//! freshness by time. The manifest stamps both sides, so a damaged copy is noticed too.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use gate_sandbox::files::remove;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::listing::{Listing, Origin};
use super::objects::Blobs;
use crate::cache::{self, Stamp, give_to_sandbox, make_folders};

/// The coarsest clock that file systems stamp with.
const TICK: Duration = Duration::from_secs(2);
/// Untracked files like these are what runs leave in a checkout.
const REPORTS: [&str; 5] = ["json", "xml", "html", "out", "log"];
const FILES_FOR_A_THREAD: usize = 2000;

pub struct Synced {
    pub files: Vec<PathBuf>,
    pub digest: String,
    pub identity: String,
    pub changed: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    files: Vec<(Vec<u8>, Copied)>,
    /// A changed folder tells that a file was slipped in.
    folders: Vec<(Vec<u8>, Stamp)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Copied {
    source: Source,
    copy: Stamp,
    kind: Kind,
    contents: u128,
}

/// What vouches for a copy being current.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Source {
    File(Stamp),
    Blob(u128),
    /// Nothing: the file was so new that another edit could have left its stamp as it is.
    TooNew,
}

#[derive(Clone, Copy, PartialEq, Hash, Serialize, Deserialize)]
enum Kind {
    File,
    Program,
    Link,
    EmptyFolder,
}

/// A listed file that exists.
struct Wanted<'a> {
    path: &'a Path,
    origin: &'a Origin,
    kind: Kind,
    source: Source,
    /// Its entry in the manifest, if the copy is still as that says.
    intact: Option<Copied>,
}

pub fn sync(listing: &Listing, checkout: &Path, tree: &Path, manifest_file: &Path) -> Result<Synced> {
    let key = format!("{:?}", gate_sandbox::stand_in_owner());
    let settled = i64::try_from((SystemTime::now() - TICK).duration_since(UNIX_EPOCH)?.as_nanos())?;
    let sound =
        |manifest: &Manifest| manifest.folders.iter().all(|(name, stamp)| folder_stamp(tree, name) == Some(*stamp));
    let old = match cache::recall::<Manifest>(manifest_file, &key).filter(sound) {
        Some(manifest) => manifest,
        None => remove(tree).and_then(|()| make_folders(tree)).map(|()| Manifest::default())?,
    };
    let known: HashMap<&[u8], Copied> = old.files.iter().map(|(name, copied)| (name.as_slice(), *copied)).collect();
    let wanted = survey(listing, checkout, tree, &known)?;
    let current = |file: &Wanted| file.intact.filter(|copied| copied.source == file.source && copied.kind == file.kind);
    if !old.folders.is_empty() && wanted.len() == known.len() && wanted.iter().all(|file| current(file).is_some()) {
        return Ok(Synced::new(&wanted, &old, false));
    }

    // If this is cut short, the next run finds no manifest and starts afresh.
    remove(manifest_file)?;
    let names: HashSet<&[u8]> = wanted.iter().map(|file| bytes(file.path)).collect();
    let folders: BTreeSet<&[u8]> =
        wanted.iter().flat_map(|file| file.path.ancestors().skip(1)).map(bytes).chain([&[][..]]).collect();
    let gone_files = known.keys().copied().filter(|name| !names.contains(name));
    let gone_folders = old.folders.iter().map(|(name, _)| name.as_slice()).filter(|name| !folders.contains(name));
    gone_files.chain(gone_folders).try_for_each(|name| remove(&tree.join(OsStr::from_bytes(name))))?;

    let mut copier = Copier { checkout, tree, settled, blobs: Blobs::default(), changed: wanted.len() != known.len() };
    let mut new = Manifest::default();
    for file in &wanted {
        let copied =
            current(file).map_or_else(|| copier.copy(file), Ok).with_context(|| file.path.display().to_string())?;
        new.files.push((bytes(file.path).into(), copied));
    }
    // Each repository's `.git` is made now, so that its arrival doesn't change a stamped folder.
    listing.histories.iter().try_for_each(|history| make_folders(&history.git_dir(tree)))?;
    for name in folders {
        new.folders.push((name.into(), folder_stamp(tree, name).context("a folder vanished")?));
    }
    cache::remember(manifest_file, &key, &new)?;
    Ok(Synced::new(&wanted, &new, copier.changed))
}

impl Synced {
    /// The manifest lists the wanted files, in the same order.
    fn new(wanted: &[Wanted], manifest: &Manifest, changed: bool) -> Self {
        let (mut sources, mut reports) = (Vec::new(), Vec::new());
        for (file, (name, copied)) in wanted.iter().zip(&manifest.files) {
            let is_report = matches!(file.origin, Origin::Untracked)
                && file.path.extension().is_some_and(|extension| REPORTS.iter().any(|known| extension == *known));
            if is_report { &mut reports } else { &mut sources }.push((name, copied.kind, copied.contents));
        }
        let (files, identity) = (wanted.iter().map(|file| file.path.into()).collect(), cache::digest(&sources));
        Self { files, digest: cache::digest(&(&identity, reports)), identity, changed }
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn folder_stamp(tree: &Path, name: &[u8]) -> Option<Stamp> {
    Stamp::of(&tree.join(OsStr::from_bytes(name)))
}

/// Looks at every file on both sides, which is most of the start-up time in a large repository.
fn survey<'a>(
    listing: &'a Listing,
    checkout: &Path,
    tree: &Path,
    known: &HashMap<&[u8], Copied>,
) -> Result<Vec<Wanted<'a>>> {
    let look = |(path, origin): &'a (PathBuf, Origin)| -> Result<Option<Wanted<'a>>> {
        let Some((kind, source)) = inspect(path, origin, checkout)? else { return Ok(None) };
        let copy = || fs::symlink_metadata(tree.join(path)).ok().map(|metadata| Stamp::new(&metadata));
        let intact = known.get(bytes(path)).copied().filter(|copied| copy() == Some(copied.copy));
        Ok(Some(Wanted { path, origin, kind, source, intact }))
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let share = listing.files.len().div_ceil(threads).max(FILES_FOR_A_THREAD);
    let mut wanted = Vec::with_capacity(listing.files.len());
    std::thread::scope(|scope| {
        let look_at =
            |files: &'a [_]| files.iter().filter_map(|file| look(file).transpose()).collect::<Result<Vec<_>>>();
        let shares: Vec<_> = listing.files.chunks(share).map(|files| scope.spawn(move || look_at(files))).collect();
        shares.into_iter().try_for_each(|share| {
            share.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|found| wanted.extend(found))
        })
    })?;
    // Where a tracked folder has become a link, writing its files would follow the link out of the copy.
    let links: HashSet<&Path> = wanted.iter().filter(|file| file.kind == Kind::Link).map(|file| file.path).collect();
    if !links.is_empty() {
        wanted.retain(|file| !file.path.ancestors().skip(1).any(|folder| links.contains(folder)));
    }
    Ok(wanted)
}

/// None for a file that has been deleted, or is neither a regular file nor a link.
fn inspect(path: &Path, origin: &Origin, checkout: &Path) -> Result<Option<(Kind, Source)>> {
    let source = match origin {
        Origin::Tracked | Origin::Untracked => path,
        Origin::Elsewhere(source) => source,
        Origin::EmptyFolder => return Ok(Some((Kind::EmptyFolder, Source::Blob(0)))),
        Origin::Blob(blob) => {
            let kind = match blob.mode.as_str() {
                "120000" => Kind::Link,
                "100755" => Kind::Program,
                _ => Kind::File,
            };
            return Ok(Some((kind, Source::Blob(xxh3_128(blob.id.as_bytes())))));
        }
    };
    let metadata = match fs::symlink_metadata(checkout.join(source)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        found => found.with_context(|| source.display().to_string())?,
    };
    let kind = match metadata.file_type() {
        kind if kind.is_symlink() => Kind::Link,
        kind if !kind.is_file() => return Ok(None),
        _ if metadata.mode() & 0o100 != 0 => Kind::Program,
        _ => Kind::File,
    };
    Ok(Some((kind, Source::File(Stamp::new(&metadata)))))
}

struct Copier<'a> {
    checkout: &'a Path,
    tree: &'a Path,
    /// A stamp from before this time can be trusted.
    settled: i64,
    blobs: Blobs,
    changed: bool,
}

impl Copier<'_> {
    fn copy(&mut self, file: &Wanted) -> Result<Copied> {
        let source = match file.source {
            Source::File(stamp) if stamp.changed >= self.settled => Source::TooNew,
            source => source,
        };
        if let Some(copied) = file.intact.filter(|copied| copied.kind == file.kind)
            && self.read(file, &mut io::sink())? == copied.contents
        {
            return Ok(Copied { source, ..copied });
        }
        self.changed = true;
        let target = self.tree.join(file.path);
        remove(&target)?;
        make_folders(target.parent().unwrap_or(self.tree))?;
        let contents = match file.kind {
            Kind::EmptyFolder => fs::create_dir(&target).map(|()| 0)?,
            Kind::Link => {
                let mut leads_to = Vec::new();
                let contents = self.read(file, &mut leads_to)?;
                symlink(OsStr::from_bytes(&leads_to), &target).map(|()| contents)?
            }
            Kind::File | Kind::Program => {
                let mode = if file.kind == Kind::Program { 0o755 } else { 0o644 };
                self.read(file, &mut OpenOptions::new().write(true).create_new(true).mode(mode).open(&target)?)?
            }
        };
        give_to_sandbox(&target)?;
        Ok(Copied { source, copy: Stamp::new(&fs::symlink_metadata(&target)?), kind: file.kind, contents })
    }

    /// Passes the file's contents on, and returns their hash.
    fn read(&mut self, file: &Wanted, to: &mut dyn io::Write) -> Result<u128> {
        let path = match file.origin {
            Origin::Tracked | Origin::Untracked => self.checkout.join(file.path),
            Origin::Elsewhere(source) => self.checkout.join(source),
            Origin::Blob(blob) => return self.blobs.read(blob, |contents| pass_on(contents, to)),
            Origin::EmptyFolder => return Ok(0),
        };
        match file.kind {
            Kind::Link => pass_on(&mut bytes(&fs::read_link(path)?), to),
            _ => pass_on(&mut File::open(path)?, to),
        }
    }
}

fn pass_on(from: &mut dyn Read, to: &mut dyn io::Write) -> Result<u128> {
    let (mut hasher, mut buffer) = (Xxh3::new(), [0; 32 << 10]);
    loop {
        let read = from.read(&mut buffer)?;
        if read == 0 {
            return Ok(hasher.digest128());
        }
        hasher.update(&buffer[..read]);
        to.write_all(&buffer[..read])?;
    }
}
