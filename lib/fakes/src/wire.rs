//! What clients and the runner say to each other. Both ends are one binary, so there is no version.
//! A message is a length of four bytes, then postcard.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::content::Content;
use crate::limits;

/// How a call that no rule answers ends.
pub const TRIPWIRE_EXIT: i32 = 97;
/// What errors call the rules in a [`Command::Add`].
pub const SOURCE_NAME: &str = "gate fake add";

/// A client's first message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Call {
        program: String,
        args: Vec<String>,
        has_stdin: bool,
        /// The caller's `AWS_DEFAULT_OUTPUT`.
        aws_output: Option<String>,
    },
    Control(Command),
}

/// What `gate fake` asks of the runner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// The rules' text, and the files that they name.
    Add {
        text: String,
        files: BTreeMap<String, Vec<u8>>,
    },
    /// The client could not get that far; the test must fail all the same.
    BadRule(String),
    Calls,
    Reset,
}

/// What the runner tells a shim.
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    /// Answered with [`Input`]. `needs_stdin` if a rule depends on stdin, and `keeps_stdin` if a
    /// [`Step::Run`] may follow.
    Collect {
        needs_stdin: bool,
        keeps_stdin: bool,
        files: Vec<PathArg>,
    },
    /// Answered with a `Result<(), String>`.
    Write {
        path: PathArg,
        bytes: Vec<u8>,
    },
    /// Runs the real program at this path. Answered with a `Result<Ran, String>`.
    Run {
        path: OsString,
        records: bool,
    },
    Exit(Output),
}

/// How the real program ended. The rest is empty unless it was recorded.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ran {
    pub output: Output,
    /// The place of an argument that names a file which it wrote, and that file's start.
    pub written: Option<(usize, Vec<u8>)>,
    /// Whether it wrote into a folder that an argument names.
    pub filled_a_folder: bool,
}

/// A path, as a place in the shim's own arguments: they need not be UTF-8, and the runner's copy
/// is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathArg {
    pub index: usize,
    /// The bytes before the path, such as `--out=file://`.
    pub skip: usize,
}

/// A call's stdin, and the files that it names.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Input {
    pub stdin: Content,
    /// One for each that was asked for; an error number if it can't be read.
    pub files: Vec<Result<Content, i32>>,
}

/// How a client ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub exit: i32,
}

impl Output {
    /// How a call ends when no rule answers it.
    pub fn refusal() -> Self {
        Self { stdout: Vec::new(), stderr: crate::text::REFUSAL.into(), exit: TRIPWIRE_EXIT }
    }

    /// A line on standard error, and an exit code.
    pub fn error(exit: i32, message: &str) -> Self {
        Self { stdout: Vec::new(), stderr: format!("{message}\n").into(), exit }
    }
}

/// In one write, so that a client killed right after it has still said everything.
pub fn send(peer: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = checked(frame.len() - 4)? as u32;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    peer.write_all(&frame)
}

/// Reads one message, and refuses one that is over the limit.
pub fn receive<Message: DeserializeOwned>(peer: &mut impl Read) -> io::Result<Message> {
    let mut length = [0; 4];
    peer.read_exact(&mut length)?;
    let length = checked(u32::from_le_bytes(length) as usize)?;
    let mut frame = Vec::with_capacity(length.min(64 << 10));
    if peer.take(length as u64).read_to_end(&mut frame)? < length {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&frame).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}

fn checked(length: usize) -> io::Result<usize> {
    if length > limits::MESSAGE {
        let message = format!("the message is over the limit of {} MiB", limits::MESSAGE >> 20);
        return Err(io::Error::new(ErrorKind::InvalidData, message));
    }
    Ok(length)
}
