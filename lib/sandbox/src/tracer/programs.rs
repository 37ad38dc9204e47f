//! Finds the interpreter that the kernel opens for a program: a script's, or a binary's loader.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::view::{Unseen, View};

/// It holds a script's first line, and most often a binary's program headers.
const START: usize = 1024;
/// The magic number, 64 bits and the least byte first.
const ELF: &[u8] = b"\x7fELF\x02\x01";
const HEADER_SIZE: usize = 56;
const UNREADABLE: Unseen = "ran a program whose file can't be read";

/// None if it has none, or is no program. `real` has no link in it.
pub fn interpreter(view: &View, real: &Path) -> Result<Option<PathBuf>, Unseen> {
    let is_deleted = real.as_os_str().as_bytes().ends_with(b" (deleted)");
    let file = match view.open(real) {
        Ok(file) => file,
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) if !is_deleted => return Ok(None),
        Err(_) => return Err(UNREADABLE),
    };
    if !file.metadata().or(Err(UNREADABLE))?.is_file() {
        return Ok(None);
    }
    let start = read(&file, 0, START)?;
    let name = match start.strip_prefix(b"#!") {
        Some(line) => line.trim_ascii_start().to_vec(),
        None if start.starts_with(ELF) => loader(&file, &start).ok_or(UNREADABLE)?,
        None => Vec::new(),
    };
    // A carriage return is part of the name.
    let name = name.split(|byte| b" \t\n\0".contains(byte)).next().filter(|name| !name.is_empty());
    Ok(name.map(|name| OsStr::from_bytes(name).into()))
}

/// Empty for a static binary, and None for a damaged one.
fn loader(file: &File, start: &[u8]) -> Option<Vec<u8>> {
    let headers =
        read(file, number::<8>(start, 32)?, number::<2>(start, 56)? * HEADER_SIZE).ok()?;
    let mut headers = headers.chunks_exact(HEADER_SIZE);
    let Some(header) = headers.find(|it| number::<4>(it, 0) == Some(libc::PT_INTERP as usize))
    else {
        return Some(Vec::new());
    };
    let name = read(file, number::<8>(header, 8)?, libc::PATH_MAX as usize).ok()?;
    // A name with a space would be cut short as a script's is.
    let name = name.split(|byte| *byte == 0).next()?;
    (!name.iter().any(u8::is_ascii_whitespace)).then(|| name.to_vec())
}

fn number<const BYTES: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    let mut whole = [0; 8];
    whole[..BYTES].copy_from_slice(bytes.get(at..at + BYTES)?);
    u64::from_le_bytes(whole).try_into().ok()
}

/// Fewer bytes at the end of the file.
fn read(file: &File, at: usize, most: usize) -> Result<Vec<u8>, Unseen> {
    let mut bytes = vec![0; most];
    let count = file.read_at(&mut bytes, at as u64).or(Err(UNREADABLE))?;
    bytes.truncate(count);
    Ok(bytes)
}
