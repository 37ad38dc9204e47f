//! What runs inside a test: the shim that stands in for a program, and `gate fake`. Each function is
//! a process's whole life and gives its exit code.
//!
//! The shim starts once for every faked call, so it parses no rules and starts no threads.

mod stdin;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use gate_config::Source;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::compile::Compiler;
use crate::control::SOURCE_NAME;
use crate::limits;
use crate::question::Content;
use crate::wire::{self, Command, Input, Output, PathArg, Request, Step};

/// How a call that no rule answers ends.
pub const TRIPWIRE_EXIT: i32 = 97;
/// What a shell reports for a program that SIGPIPE ended.
const BROKEN_PIPE_EXIT: i32 = 141;

pub fn shim(socket: &Path, program: &str, args: &[OsString]) -> i32 {
    let answer = UnixStream::connect(socket).and_then(|runner| call(&runner, program, args, io::stdin().as_fd()));
    // The system's text for the error ("not found", "denied") is just what a caller would misread.
    finish(answer.unwrap_or_else(|_| Output::refusal()))
}

/// `gate fake add`. Files that the rules name are read from the current folder.
pub fn add(socket: &Path, input: impl Read) -> i32 {
    control(socket, addition(input))
}

/// `gate fake calls`.
pub fn calls(socket: &Path) -> i32 {
    control(socket, Command::Calls)
}

/// `gate fake reset`.
pub fn reset(socket: &Path) -> i32 {
    control(socket, Command::Reset)
}

pub(crate) fn call(mut runner: &UnixStream, program: &str, args: &[OsString], stdin: BorrowedFd) -> io::Result<Output> {
    let stdin = stdin::Stdin::of(stdin);
    let texts = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    wire::send(&mut runner, &Request::Call { program: program.into(), args: texts, has_stdin: stdin.is_some() })?;
    let path_at = |place: PathArg| {
        let bytes = args.get(place.index).and_then(|arg| arg.as_bytes().get(place.skip..));
        bytes.map(|bytes| Path::new(OsStr::from_bytes(bytes))).ok_or(ErrorKind::InvalidData)
    };
    let mut steps = BufReader::new(runner);
    loop {
        match wire::receive(&mut steps)? {
            Step::Exit(output) => return Ok(output),
            Step::Collect { patient, files } => {
                let stdin = stdin.as_ref().map(|stdin| stdin.collect(patient)).unwrap_or_default();
                let paths = files.into_iter().map(path_at).collect::<Result<Vec<_>, _>>()?;
                wire::send(&mut runner, &Input { stdin, files: read_named_files(&paths) })?;
            }
            Step::Write { path, bytes } => {
                let path = path_at(path)?;
                wire::send(
                    &mut runner,
                    &fs::write(path, bytes).map_err(|error| format!("{}: {error}", path.display())),
                )?;
            }
        }
    }
}

/// A file that can't be read matches nothing, and the report of the miss says how many were read.
fn read_named_files(paths: &[&Path]) -> Vec<Content> {
    let mut room = limits::CONTENT;
    // Opening a named pipe could block.
    let readable = paths.iter().filter(|path| path.is_file()).filter_map(|path| {
        let mut bytes = read_past(path, room).ok()?;
        let cut = bytes.len() > room;
        bytes.truncate(room);
        room -= bytes.len();
        Some(Content { bytes, cut })
    });
    readable.collect()
}

/// Up to one byte more than `most`, which shows that the file is too long.
fn read_past(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Compiles the rules to learn which files they name: only the test can see those.
pub(crate) fn addition(input: impl Read) -> Command {
    let files = RefCell::new(BTreeMap::<String, Vec<u8>>::new());
    let read = |path: &str| {
        let bytes = read_past(Path::new(path), limits::CONTENT)?;
        let mut files = files.borrow_mut();
        files.insert(path.into(), bytes.clone());
        let most = limits::MESSAGE / 2;
        if files.values().map(Vec::len).sum::<usize>() > most {
            return Err(io::Error::other(format!("the files together are over the limit of {} MiB", most >> 20)));
        }
        Ok(bytes)
    };
    let text = Source::from_reader(input, SOURCE_NAME).and_then(|source| {
        Compiler { source: &source, read: &read, named_elsewhere: &|_| true }.parse()?;
        Ok(source.text)
    });
    match text {
        Ok(text) => Command::Add { text, files: files.into_inner() },
        Err(error) => Command::BadRule(error.0),
    }
}

fn control(socket: &Path, command: Command) -> i32 {
    let answer = UnixStream::connect(socket).and_then(|mut runner| {
        wire::send(&mut runner, &Request::Control(command))?;
        wire::receive(&mut runner)
    });
    finish(answer.unwrap_or_else(|error| {
        let advice = "call it from a test that the gate runs";
        Output::error(2, &format!("gate fake: no answer at {}: {error}; {advice}", socket.display()))
    }))
}

fn finish(output: Output) -> i32 {
    let printed = print(io::stdout().as_fd(), &output.stdout).and(print(io::stderr().as_fd(), &output.stderr));
    match printed {
        _ if output.exit != 0 => output.exit,
        Ok(()) => 0,
        Err(Errno::EPIPE) => BROKEN_PIPE_EXIT,
        Err(_) => 1,
    }
}

/// Unlike `write_all`, this waits on a descriptor that the parent made non-blocking, as Node does.
fn print(to: BorrowedFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        let written = match nix::unistd::write(to, bytes) {
            Err(Errno::EAGAIN) => poll(&mut [PollFd::new(to, PollFlags::POLLOUT)], PollTimeout::NONE).map(|_| 0),
            result => result,
        };
        match written {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EINTR) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
