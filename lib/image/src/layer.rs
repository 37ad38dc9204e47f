//! Applies layers to a folder, as the OCI image spec has it. Nothing is written outside that folder.
//!
//! Owners, devices and attributes are dropped, and modes become 644 or 755, so that the result is
//! the same whoever unpacks it.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use gate_sandbox::files;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use tar::{Archive, Entry, EntryType};
use walkdir::WalkDir;

/// Raises the limit on an image's size.
pub const SIZE_VARIABLE: &str = "GATE_IMAGE_SIZE";
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";
/// As many as the kernel follows.
const MOST_LINKS: usize = 40;
const DEEPEST: usize = 256;
const MOST_ENTRIES: u64 = 2_000_000;
/// Of an entry's headers, which are held in memory.
const LONGEST_HEADERS: u64 = 1 << 20;

/// The folder that an image is being unpacked into.
pub struct Unpacker<'a> {
    root: &'a Path,
    most_bytes: u64,
    bytes: u64,
    entries: u64,
    /// What the present layer has made, and the folders above. Its whiteouts spare these.
    made: HashSet<PathBuf>,
}

impl<'a> Unpacker<'a> {
    /// `root` is an empty folder. The files of all layers together may hold `most_bytes`.
    pub fn new(root: &'a Path, most_bytes: u64) -> Self {
        Self { root, most_bytes, bytes: 0, entries: 0, made: HashSet::new() }
    }

    /// `on_entry` is called for each entry.
    pub fn apply(&mut self, blob: File, media_type: &str, on_entry: &dyn Fn()) -> Result<()> {
        let allowed = Cell::new(LONGEST_HEADERS);
        let mut archive = Archive::new(Limited(decompressed(blob, media_type)?, &allowed));
        self.made.clear();
        for entry in archive.entries()? {
            let mut entry = entry?;
            self.entries += 1;
            self.bytes = self.bytes.saturating_add(entry.size());
            ensure!(self.entries <= MOST_ENTRIES, "it has over {MOST_ENTRIES} entries");
            ensure!(
                self.bytes <= self.most_bytes,
                "it unpacks to over {} MiB; to allow more, set {SIZE_VARIABLE}",
                self.most_bytes >> 20
            );
            allowed.set(entry.size().saturating_add(LONGEST_HEADERS));
            let name = entry.path()?.into_owned();
            self.add(&name, &mut entry).with_context(|| format!("unpack {name:?}"))?;
            on_entry();
        }
        Ok(())
    }

    /// Adds the folders that every sandbox needs, and gives all folders one mode and time.
    pub fn finish(self) -> Result<()> {
        for needed in ["usr/bin", "etc"] {
            fs::create_dir_all(resolve(self.root, Path::new(needed), &mut |_| {})?)?;
        }
        for entry in WalkDir::new(self.root) {
            let entry = entry?;
            if entry.file_type().is_dir() {
                fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o755))?;
                files::fix_time(entry.path())?;
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &Path, entry: &mut Entry<impl Read>) -> Result<()> {
        let kind = entry.header().entry_type();
        let place = self.place(name)?.filter(|_| kind != EntryType::XGlobalHeader);
        let Some(place) = place else { return Ok(()) };
        let folder = place.parent().unwrap_or(self.root);
        let last = place.file_name().unwrap_or_default().as_bytes();
        if last == OPAQUE {
            self.made.extend(folder.ancestors().map(PathBuf::from));
            return self.remove_older(folder);
        } else if let Some(hidden) = last.strip_prefix(WHITEOUT) {
            ensure!(!matches!(hidden, b"" | b"." | b".."), "it is a whiteout of no file");
            return self.remove_older(&folder.join(std::ffi::OsStr::from_bytes(hidden)));
        }
        fs::create_dir_all(folder)?;
        self.made.extend(place.ancestors().map(PathBuf::from));
        if kind.is_dir() && is_folder(&place) {
            return Ok(());
        }
        // So nothing is ever written through a link, hard or symbolic.
        files::remove(&place)?;
        let time = UNIX_EPOCH + Duration::from_secs(entry.header().mtime()?.min(u32::MAX.into()));
        let target = entry.link_name()?.map(|target| target.into_owned()).unwrap_or_default();
        match kind {
            EntryType::Directory => return Ok(fs::create_dir(&place)?),
            EntryType::Link => {
                let original = self.place(&target)?.context("it is a hard link to a folder")?;
                return fs::hard_link(original, &place).context("it is a hard link to no file");
            }
            EntryType::Symlink => symlink(target, &place)?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mode = if entry.header().mode()? & 0o111 == 0 { 0o644 } else { 0o755 };
                let mut file = File::create_new(&place)?;
                ensure!(io::copy(entry, &mut file)? == entry.size(), "the layer ends in it");
                file.set_permissions(fs::Permissions::from_mode(mode))?;
            }
            _ => return Ok(()),
        }
        // Python's bytecode holds the times of its sources.
        Ok(files::set_time(&place, time)?)
    }

    /// Removes what earlier layers have at and below a path.
    fn remove_older(&self, path: &Path) -> Result<()> {
        if !self.made.contains(path) {
            files::remove(path)?;
        } else if is_folder(path) {
            fs::read_dir(path)?.try_for_each(|entry| self.remove_older(&entry?.path()))?;
        }
        Ok(())
    }

    /// Where an entry goes. Only its last part can be a link. None for the root itself.
    fn place(&self, name: &Path) -> Result<Option<PathBuf>> {
        ensure!(name.iter().all(|part| part != ".."), "it leads outside the image");
        let Some((folder, last)) = name.parent().zip(name.file_name()) else { return Ok(None) };
        Ok(Some(resolve(self.root, folder, &mut |_| {})?.join(last)))
    }
}

/// Follows links as they would lead if the image's folder, `root`, were `/`. `passed` gets each place
/// on the way, from the top of the image.
pub fn resolve(root: &Path, path: &Path, passed: &mut dyn FnMut(&Path)) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    let mut rest = path.to_owned();
    let mut links = 0;
    while let Some(first) = rest.components().next() {
        let mut after: PathBuf = rest.components().skip(1).collect();
        match first {
            Component::RootDir => real.clear(),
            Component::ParentDir => drop(real.pop()),
            Component::Normal(name) => match root.join(&real).join(name).read_link() {
                Ok(target) => {
                    links += 1;
                    after = target.join(after);
                }
                Err(_) => real.push(name),
            },
            Component::CurDir | Component::Prefix(_) => {}
        }
        ensure!(links <= MOST_LINKS, "it leads through over {MOST_LINKS} links");
        ensure!(real.iter().count() <= DEEPEST, "it is over {DEEPEST} folders deep");
        ensure!(after.as_os_str().len() <= 4096, "its path is too long");
        passed(&real);
        rest = after;
    }
    Ok(root.iter().chain(&real).collect())
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn decompressed(blob: File, media_type: &str) -> Result<Box<dyn Read>> {
    let blob = BufReader::new(blob);
    Ok(match media_type.rsplit_once(".tar").map(|(_, ending)| ending) {
        Some("") => Box::new(blob),
        Some("+gzip" | ".gzip") => Box::new(MultiGzDecoder::new(blob)),
        Some("+zstd" | ".zstd") => Box::new(Zstd(blob, FrameDecoder::new())),
        _ => bail!("a layer is of the type {media_type:?}, and not tar, gzip or zstd"),
    })
}

/// Reads every frame of a zstd stream. The library's own reader stops after the first.
struct Zstd(BufReader<File>, FrameDecoder);

impl Read for Zstd {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(blob, frame) = self;
        while frame.can_collect() == 0 {
            let step = match frame.is_finished() {
                true if blob.fill_buf()?.is_empty() => return Ok(0),
                true => frame.reset(&mut *blob),
                false => {
                    frame.decode_blocks(&mut *blob, BlockDecodingStrategy::UptoBlocks(1)).map(drop)
                }
            };
            match step {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => blob.seek_relative(length.into())?,
                step => step.map_err(io::Error::other)?,
            }
        }
        frame.read(buffer)
    }
}

/// Fails once it has given more bytes than the cell allowed.
struct Limited<'a>(Box<dyn Read>, &'a Cell<u64>);

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(read as u64);
        self.1.set(left.ok_or_else(|| io::Error::other("an entry's headers are over 1 MiB"))?);
        Ok(read)
    }
}
