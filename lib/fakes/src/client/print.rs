//! Prints an answer as a real program would, also to a pipe that is full or closed.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::wire::Output;

/// What a shell reports for a program that SIGPIPE ended.
const BROKEN_PIPE_EXIT: i32 = 141;

/// Gives the exit code.
pub fn finish(output: Output) -> i32 {
    let printed = print(io::stdout().as_fd(), &output.stdout)
        .and(print(io::stderr().as_fd(), &output.stderr));
    match printed {
        _ if output.exit != 0 => output.exit,
        Ok(()) => 0,
        Err(Errno::EPIPE) => BROKEN_PIPE_EXIT,
        Err(_) => 1,
    }
}

/// Unlike `write_all`, this waits on a descriptor that the parent made non-blocking, as Node does.
pub fn print(to: BorrowedFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        let written = match nix::unistd::write(to, bytes) {
            Err(Errno::EAGAIN) => {
                poll(&mut [PollFd::new(to, PollFlags::POLLOUT)], PollTimeout::NONE).map(|_| 0)
            }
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
