//! Runs the real program for a shim, with the shim's own arguments, variables and streams.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::SystemTime;

use super::input::read_past;
use super::print::print;
use crate::limits;
use crate::wire::{Output, Ran};

/// `gate --real PATH NAME ARGS…` becomes the program at that path, and ends when its parent does.
pub const REAL_FLAG: &str = "--real";

/// Takes the arguments after [`REAL_FLAG`]. Returns only if the program can't start, with a shell's
/// exit code for that.
pub fn become_real(args: &[OsString]) -> i32 {
    let [path, name, args @ ..] = args else { return 2 };
    // A caller that kills the shim means to kill the program.
    #[cfg(target_os = "linux")]
    if let Err(error) = nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL) {
        eprintln!("gate: {}: {error}", name.display());
        return 126;
    }
    let error = Command::new(path).arg0(name).args(args).exec();
    eprintln!("gate: the real {} did not start: {error}", name.display());
    126
}

/// Runs it to its end. `taken` is what the shim has already read from `stdin`. With `records`, the
/// result also has what it printed and wrote.
pub fn run(
    path: &OsStr,
    program: &str,
    args: &[OsString],
    (taken, stdin): (Vec<u8>, BorrowedFd),
    records: bool,
) -> io::Result<Ran> {
    let stamps = || Vec::from_iter(args.iter().filter(|_| records).map(|arg| stamp(arg.as_ref())));
    let before = stamps();
    let stream = || if records { Stdio::piped() } else { Stdio::inherit() };
    let mut child = Command::new(std::env::current_exe()?)
        .arg0("gate")
        .args([REAL_FLAG.as_ref(), path, program.as_ref()])
        .args(args)
        .stdin(if taken.is_empty() { stdin.try_clone_to_owned()?.into() } else { Stdio::piped() })
        .stdout(stream())
        .stderr(stream())
        .spawn()?;
    if let Some(mut input) = child.stdin.take() {
        let rest = File::from(stdin.try_clone_to_owned()?);
        // It may never read its input, so nobody waits for this thread.
        thread::Builder::new()
            .spawn(move || io::copy(&mut (&taken[..]).chain(rest), &mut input))?;
    }
    let errors = child
        .stderr
        .take()
        .map(|pipe| thread::Builder::new().spawn(move || pass_on(pipe, io::stderr().as_fd())));
    let stdout = child.stdout.take().map(|pipe| pass_on(pipe, io::stdout().as_fd())).transpose()?;
    let stderr = errors.transpose()?.and_then(|thread| thread.join().ok()).transpose()?;
    let status = child.wait()?;

    let changes = stamps().into_iter().zip(before).enumerate();
    let changes = changes.filter(|(_, (now, before))| now.is_some() && now != before);
    let (folders, mut files): (Vec<_>, Vec<_>) =
        changes.map(|(index, _)| index).partition(|index| Path::new(&args[*index]).is_dir());
    let read = |index: usize| Ok((index, read_past(args[index].as_ref(), limits::DRAFTED)?));
    Ok(Ran {
        output: Output {
            stdout: stdout.unwrap_or_default(),
            stderr: stderr.unwrap_or_default(),
            exit: status.code().unwrap_or(128 + status.signal().unwrap_or(0)),
        },
        written: files.pop().map(|index| -> io::Result<_> { read(index) }).transpose()?,
        filled_a_folder: !folders.is_empty(),
    })
}

/// None unless it is a regular file or a folder.
fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let file = path.symlink_metadata().ok().filter(|file| file.is_file() || file.is_dir())?;
    Some((file.len(), file.modified().ok()?))
}

/// Copies until either end closes. Returns the start: one byte more than a draft takes.
fn pass_on(mut from: impl Read, to: BorrowedFd) -> io::Result<Vec<u8>> {
    let mut kept = Vec::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = from.read(&mut buffer)?;
        kept.write_all(&buffer[..count.min(limits::DRAFTED + 1 - kept.len())])?;
        if count == 0 || print(to, &buffer[..count]).is_err() {
            return Ok(kept);
        }
    }
}
