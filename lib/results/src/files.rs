//! The state of a file that a command used: a digest of all that this use could have told it.
//!
//! Inode numbers, times of access, and a folder's size and count of links are left out. They differ
//! between two fresh runs too.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use gate_sandbox::{Access, Layout, Origin, Read, Use, paths};
use gate_workspace::Workspace;
use gate_workspace::tree::Snapshot;

use crate::digest::Digest;
use crate::hashes::{Hashes, is_before};

/// Whose a file is, which decides what counts of it.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// Its time is fixed. Tools take that and its size to stand for its bytes, so those always count.
    Tree,
    /// A build made it, at a time that means nothing.
    Built,
    /// The config or a toolchain shows it. Even a folder's time counts.
    Shown,
    /// The system's, or in a toolchain's cache of downloads.
    Installed,
    /// A command can only examine it, and the level promises nothing about it.
    Closed,
    /// Any command may write it at any time.
    Shared,
}

/// Where on the host the files of a sandbox are.
pub struct Sources<'a> {
    snapshot: &'a Snapshot,
    /// As (in the sandbox, on the host, whose). Of two that hold a path, the later decides.
    places: Vec<(PathBuf, PathBuf, Source)>,
    derived: BTreeSet<PathBuf>,
    pub hashes: Hashes,
}

impl<'a> Sources<'a> {
    /// Fails if the sandboxes have another tree than the snapshot.
    pub fn new(
        workspace: &'a Workspace,
        layout: &Layout,
        derived: &BTreeSet<PathBuf>,
    ) -> Result<Self> {
        let snapshot = &workspace.snapshot;
        ensure!(layout.tree == snapshot.path, "the tree is not the snapshot");
        let mut places = vec![(paths::TREE.into(), snapshot.path.clone(), Source::Tree)];
        for mount in layout.mounts.iter().filter(|mount| !derived.contains(&mount.at)) {
            let source = match mount.access {
                Access::ReadOnly => Source::Shown,
                Access::Output => Source::Built,
                Access::Cache { .. } => Source::Installed,
                Access::Shared => Source::Shared,
            };
            let host = mount.host.canonicalize().unwrap_or_else(|_| mount.host.clone());
            places.push((mount.at.clone(), host, source));
        }
        let hashes = Hashes::read(&workspace.work_dir);
        Ok(Self { snapshot, places, derived: derived.clone(), hashes })
    }

    /// Whether a read makes no difference to a result.
    pub fn is_derived(&self, read: &Read) -> bool {
        let is_below = |folder: &PathBuf| Path::new(&read.path).starts_with(folder);
        read.origin == Origin::Layout && self.derived.iter().any(is_below)
    }

    /// Its source, the folder on the host that is the top of that, and its path from there.
    fn find<'r>(&self, read: &'r Read) -> Option<(Source, &Path, &'r Path)> {
        let path = Path::new(&read.path);
        let root = Path::new("/");
        match read.origin {
            Origin::Host => Some((Source::Installed, root, path.strip_prefix(root).ok()?)),
            Origin::Closed => Some((Source::Closed, root, path.strip_prefix(root).ok()?)),
            Origin::Layout => self.places.iter().rev().find_map(|(at, host, source)| {
                Some((*source, host.as_path(), path.strip_prefix(at).ok()?))
            }),
        }
    }
}

/// The files as they are now. Each is looked at once.
pub struct Files<'a> {
    sources: &'a Sources<'a>,
    /// When the commands that read them started, if states are wanted as those saw them.
    since: Option<SystemTime>,
    states: HashMap<Read, Digest>,
    /// By the path on the host.
    ways: HashMap<OsString, Way>,
}

/// The folders that lead to a file.
#[derive(Clone, Copy)]
struct Way {
    digest: Digest,
    /// Each is a folder, and none a link.
    is_plain: bool,
}

impl<'a> Files<'a> {
    /// With `since`, the state of a file that may have changed after that moment is an error.
    pub fn new(sources: &'a Sources<'a>, since: Option<SystemTime>) -> Self {
        Self { sources, since, states: HashMap::new(), ways: HashMap::new() }
    }

    /// An error says why the file can't be vouched for.
    pub fn state(&mut self, read: &Read) -> Result<Digest> {
        if let Some(known) = self.states.get(read) {
            return Ok(*known);
        }
        let mut look = || {
            let (source, top, inside) = self.sources.find(read).context("no mount holds it")?;
            ensure!(source != Source::Shared, "other tests can write it");
            let way = inside.parent().map(|folder| self.way(top, folder)).transpose()?;
            // In the sandbox, a link there would lead elsewhere than it does here.
            if let Some(way) = way.filter(|way| !way.is_plain && is_the_gates(source)) {
                return Ok(way.digest);
            }
            let own = self.describe(source, top, inside, read.how)?;
            anyhow::Ok(Digest::of(&(way.map(|way| way.digest), own)))
        };
        let state = look().with_context(|| read.path.display().to_string())?;
        self.states.insert(read.clone(), state);
        Ok(state)
    }

    fn way(&mut self, top: &Path, folder: &Path) -> Result<Way> {
        let path = joined(top, folder);
        if let Some(known) = self.ways.get(path.as_os_str()) {
            return Ok(*known);
        }
        let above = folder.parent().map(|above| self.way(top, above)).transpose()?;
        let found = as_a_command_finds(path.symlink_metadata())?;
        let is_link = found.as_ref().is_ok_and(Metadata::is_symlink);
        let target = is_link.then(|| fs::read_link(&path)).transpose()?;
        let mode = found.as_ref().map(Metadata::mode);
        let way = Way {
            digest: Digest::of(&(above.map(|above| above.digest), mode, target)),
            is_plain: above.is_none_or(|it| it.is_plain) && found.is_ok_and(|it| it.is_dir()),
        };
        self.ways.insert(path.into(), way);
        Ok(way)
    }

    fn describe(&self, source: Source, top: &Path, inside: &Path, how: Use) -> Result<Digest> {
        if let Some(contents) = self.sources.snapshot.contents_of(inside)
            && source == Source::Tree
        {
            return Ok(Digest::of(&contents));
        }
        let path = &joined(top, inside);
        let mut found = as_a_command_finds(path.symlink_metadata())?;
        let mut target = None;
        if let Some(link) = found.as_ref().ok().filter(|found| found.is_symlink()) {
            self.check_settled(source, link)?;
            target = Some(fs::read_link(path)?);
            // The file behind a link has a read of its own, unless the sandbox had a copy of it.
            if is_the_gates(source) || matches!(how, Use::Examine | Use::Move) {
                return Ok(Digest::of(&target));
            }
            found = as_a_command_finds(path.metadata())?;
        }
        let details = match &found {
            Ok(folder) if folder.is_dir() => self.folder(source, top, inside, how, folder)?,
            Ok(file) if file.is_file() => self.file(source, path, how, file)?,
            Ok(_) if source == Source::Closed => Digest::default(),
            Ok(_) => bail!("it is a socket, a pipe or a device"),
            Err(_) => {
                // It may have been there, and that shows in its folder.
                let above = path.ancestors().find_map(|above| above.metadata().ok());
                above.map_or(Ok(()), |folder| self.check_settled(source, &folder))?;
                Digest::default()
            }
        };
        Ok(Digest::of(&(target, found.as_ref().map(Metadata::mode), details)))
    }

    fn file(&self, source: Source, path: &Path, how: Use, file: &Metadata) -> Result<Digest> {
        self.check_settled(source, file)?;
        let has_bytes = match source {
            // All that is not in the snapshot is in a `.git`, which names objects by their bytes.
            Source::Tree => !is_a_git_object(path),
            _ => matches!(how, Use::Open | Use::Move),
        };
        let bytes = has_bytes.then(|| as_a_command_finds(self.sources.hashes.of(path)));
        let time = (!is_the_gates(source)).then(|| (file.mtime(), file.mtime_nsec()));
        Ok(Digest::of(&(file.size(), time, bytes.transpose()?)))
    }

    fn folder(
        &self,
        source: Source,
        top: &Path,
        inside: &Path,
        how: Use,
        folder: &Metadata,
    ) -> Result<Digest> {
        let time = (source == Source::Shown).then(|| (folder.mtime(), folder.mtime_nsec()));
        let is_listed = matches!(how, Use::List | Use::Move);
        if is_listed || time.is_some() {
            self.check_settled(source, folder)?;
        }
        let mut entries = Vec::new();
        if is_listed {
            for entry in fs::read_dir(top.join(inside))? {
                let entry = entry?;
                let name = entry.file_name();
                let kind = entry.file_type()?;
                let below = (how == Use::Move)
                    .then(|| self.describe(source, top, &inside.join(&name), how))
                    .transpose()?;
                entries.push((name, [kind.is_dir(), kind.is_file(), kind.is_symlink()], below));
            }
            entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        }
        Ok(Digest::of(&(time, entries)))
    }

    /// Only this run changes its snapshot and its builds.
    fn check_settled(&self, source: Source, found: &Metadata) -> Result<()> {
        let changed =
            found.ctime().saturating_mul(1_000_000_000).saturating_add(found.ctime_nsec());
        let is_settled = self.since.is_none_or(|since| is_before(changed, since));
        ensure!(
            is_settled || !matches!(source, Source::Shown | Source::Installed),
            "it changed while the tests ran"
        );
        Ok(())
    }
}

fn is_the_gates(source: Source) -> bool {
    matches!(source, Source::Tree | Source::Built)
}

/// A mount may be one file, whose path must not end in a slash.
fn joined(top: &Path, inside: &Path) -> PathBuf {
    if inside == Path::new("") { top.into() } else { top.join(inside) }
}

/// A loose object or a pack, which has its hash in its name.
fn is_a_git_object(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let hash = stem.strip_prefix("pack-").unwrap_or(&stem);
    path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("objects"))
        && hash.len() >= 38
        && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Tells an error that is a file's state from one that is this run's trouble.
fn as_a_command_finds<T>(result: io::Result<T>) -> io::Result<Result<T, ErrorKind>> {
    use ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};

    match result {
        Err(error) => match error.kind() {
            kind @ (NotFound | NotADirectory | PermissionDenied | InvalidFilename) => Ok(Err(kind)),
            _ => Err(error),
        },
        Ok(found) => Ok(Ok(found)),
    }
}
