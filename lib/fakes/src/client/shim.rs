//! Stands in for a program. It starts once for every faked call, so it parses no rules, and starts
//! threads only for a real program.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, BufReader, ErrorKind};
use std::mem::take;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use super::input::{Stdin, read_named_files};
use super::print::finish;
use super::real;
use crate::wire::{self, Input, Output, PathArg, Request, Step};

/// Sends this process's call to the runner, and prints the reply.
pub fn shim(socket: &Path, program: &str, args: &[OsString]) -> i32 {
    let answer = UnixStream::connect(socket)
        .and_then(|runner| call(&runner, program, args, io::stdin().as_fd()));
    // The system's text for the error ("not found", "denied") is just what a caller would misread.
    finish(answer.unwrap_or_else(|_| Output::refusal()))
}

/// Follows the runner's steps until it gives the output.
pub(crate) fn call(
    mut runner: &UnixStream,
    program: &str,
    args: &[OsString],
    input: BorrowedFd,
) -> io::Result<Output> {
    let stdin = Stdin::of(input);
    let mut taken = Vec::new();
    let texts = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let request = Request::Call {
        program: program.into(),
        args: texts,
        has_stdin: stdin.is_some(),
        aws_output: std::env::var("AWS_DEFAULT_OUTPUT").ok(),
    };
    wire::send(&mut runner, &request)?;
    let path_at = |place: PathArg| {
        let bytes = args.get(place.index).and_then(|arg| arg.as_bytes().get(place.skip..));
        bytes.map(|bytes| Path::new(OsStr::from_bytes(bytes))).ok_or(ErrorKind::InvalidData)
    };
    let mut steps = BufReader::new(runner);
    loop {
        match wire::receive(&mut steps)? {
            Step::Exit(output) => return Ok(output),
            Step::Run { path, records } => {
                let ran = real::run(&path, program, args, (take(&mut taken), input), records);
                wire::send(&mut runner, &ran.map_err(|error| error.to_string()))?;
            }
            Step::Collect { needs_stdin, keeps_stdin, files } => {
                let taken = keeps_stdin.then_some(&mut taken);
                let stdin = stdin.as_ref().map(|stdin| stdin.collect(needs_stdin, taken));
                let stdin = stdin.unwrap_or_default();
                let paths = files.into_iter().map(path_at).collect::<Result<Vec<_>, _>>()?;
                wire::send(&mut runner, &Input { stdin, files: read_named_files(&paths) })?;
            }
            Step::Write { path, bytes } => {
                let path = path_at(path)?;
                let written =
                    fs::write(path, bytes).map_err(|error| format!("{}: {error}", path.display()));
                wire::send(&mut runner, &written)?;
            }
        }
    }
}
