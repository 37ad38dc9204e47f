//! How a process that runs services reaches the runner: by the socket that shims call.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use gate_sandbox::paths::service_socket;
use nix::sys::socket::{MsgFlags, recv};

/// Starts a report. A shim starts with the length of its message, and none is this long.
const MARK: [u8; 4] = [0xFF; 4];
const LONGEST: u64 = 1 << 20;

/// Says what has failed, or with no text that nothing has. Returns once the runner has taken it.
pub fn send(failure: &str) -> Result<()> {
    let socket = service_socket().context("this is no sandbox")?;
    let mut runner = UnixStream::connect(socket).context("reach the runner")?;
    runner.write_all(&[&MARK, failure.as_bytes()].concat())?;
    runner.shutdown(Shutdown::Write)?;
    io::copy(&mut runner, &mut io::sink())?;
    Ok(())
}

/// None if the caller is a shim, whose message is left unread. The sender waits until the stream
/// is closed.
pub fn receive(stream: &UnixStream) -> Option<String> {
    let mut start = [0; MARK.len()];
    recv(stream.as_raw_fd(), &mut start, MsgFlags::MSG_PEEK).ok().filter(|_| start == MARK)?;
    let mut bytes = Vec::new();
    Some(match stream.take(LONGEST).read_to_end(&mut bytes) {
        Ok(_) => String::from_utf8_lossy(&bytes[MARK.len()..]).into(),
        Err(error) => format!("a service's report could not be read: {error}"),
    })
}
