//! Commands that stay and are forked, for programs that are slow to start. See
//! [`Forking`](crate::Forking). This is what the levels share.
//!
//! A server has a sandbox like any command's, but its standard input is a socket. The protocol:
//! 1. When it is ready, the server writes one byte to the socket.
//! 2. For each copy, its future parent sends four bytes with descriptors: a socket of its own, what
//!    the copy must enter, and the three standard streams. At `full` it enters pid, mount and IPC
//!    namespaces, and at `confined` a Landlock ruleset.
//! 3. The server forks. That child forks the copy and exits, which leaves the copy to its parent.
//!    The server reaps the child, and writes four zero bytes to the parent's socket. The copy enters
//!    what it must, drops every capability, and writes its pid to the same socket.
//! 4. The parent checks the copy, writes its arguments to that socket, each ended by a zero, and
//!    hangs up. Only then may the copy run.

use std::ffi::OsString;
use std::fs;
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use crate::channel::{Channel, readable};
use crate::spec::Spec;

/// For each worker. Each holds its memory, and two of the processes that the limit allows.
pub const MOST_SERVERS: usize = 4;
/// How many milliseconds a fork may take before the server counts as hung.
const FORK_TIMEOUT_MS: u16 = 30_000;

/// Whether a command may be a copy of this server, which may have looked at any of these while it
/// started.
pub fn starts_alike(server: &Spec, command: &Spec) -> bool {
    (&server.env, &server.cwd, &server.programs) == (&command.env, &command.cwd, &command.programs)
        && (server.role, server.tree, server.terminal, server.traces_reads)
            == (command.role, command.tree, command.terminal, command.traces_reads)
}

/// Waits for the server's first byte. False if it hung up instead.
pub fn gets_ready(socket: &Channel) -> Result<bool> {
    let mut socket = UnixStream::from(socket.as_fd().try_clone_to_owned()?);
    Ok(socket.read_exact(&mut [0]).is_ok())
}

/// A child of this process, which has yet to be told what to do.
pub struct WaitingCopy {
    pub pid: Pid,
    stream: UnixStream,
}

impl WaitingCopy {
    /// Asks the server for one. If this fails, nothing of the command has run.
    pub fn fork(server: &Channel, to_enter: &[BorrowedFd], streams: [OwnedFd; 3]) -> Result<Self> {
        let (mut stream, far_end) = UnixStream::pair()?;
        let mut descriptors = vec![far_end.as_fd()];
        descriptors.extend(to_enter);
        descriptors.extend(streams.iter().map(AsFd::as_fd));
        server.send(&(), &descriptors)?;
        drop((far_end, streams));
        // In either order: the pid of the copy, and the zeros that say that its parent was reaped.
        let mut words = [[0; 4]; 2];
        for word in &mut words {
            let ready = readable(&[stream.as_fd(), server.as_fd()], FORK_TIMEOUT_MS.into())?;
            ensure!(ready[0], "the server has died or hangs");
            stream.read_exact(word)?;
        }
        let pid = Pid::from_raw(i32::from_ne_bytes(words[0]) | i32::from_ne_bytes(words[1]));
        check(pid)?;
        Ok(Self { pid, stream })
    }

    /// Lets it do what this command line would.
    pub fn start(mut self, argv: &[OsString]) -> Result<Pid> {
        let words: Vec<u8> =
            argv.iter().flat_map(|word| word.as_bytes().iter().copied().chain([0])).collect();
        self.stream.write_all(&words).context("give a forked command its arguments")?;
        Ok(self.pid)
    }
}

/// The server has run the project's code, so the kernel is asked what the copy is.
fn check(copy: Pid) -> Result<()> {
    let status = fs::read_to_string(format!("/proc/{copy}/status"))?;
    let parent = &*Pid::this().to_string();
    let none = "0000000000000000";
    for (name, value) in [("PPid", parent), ("CapPrm", none), ("CapInh", none), ("NoNewPrivs", "1")]
    {
        ensure!(
            status.contains(&format!("\n{name}:\t{value}\n")),
            "the copy's {name} is not {value}"
        );
    }
    Ok(())
}
