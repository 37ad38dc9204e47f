//! Reads a call's stdin and the files that a call or a rule names, which the runner can't see.
//!
//! The real program might never have read its stdin. So the shim must not wait long on a pipe that
//! nobody writes to, and where it can it looks without taking, which keeps `while read` loops
//! whole. An error ends the input, as it would for the real program.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::{SFlag, fstat};
use nix::sys::uio::pread;
use nix::unistd::{Whence, lseek, read};

use crate::content::Content;
use crate::limits;

const BUFFER: usize = 64 << 10;

/// A standard input that may hold something to log.
pub enum Stdin<'a> {
    File(BorrowedFd<'a>),
    /// A pipe or a socket.
    Stream(BorrowedFd<'a>),
}

/// How long to wait for a writer.
struct Timeouts {
    silence: Duration,
    deadline: Instant,
}

impl<'a> Stdin<'a> {
    /// None for `/dev/null`, a terminal and whatever else has nothing to log.
    pub fn of(fd: BorrowedFd<'a>) -> Option<Self> {
        let kind = SFlag::from_bits_truncate(fstat(fd).ok()?.st_mode) & SFlag::S_IFMT;
        match kind {
            SFlag::S_IFREG => Some(Self::File(fd)),
            SFlag::S_IFIFO | SFlag::S_IFSOCK => Some(Self::Stream(fd)),
            _ => None,
        }
    }

    /// `needs_stdin` when the answer depends on it, and not only the log. With `taken`, all that it
    /// can't leave unread is added there.
    pub fn collect(&self, needs_stdin: bool, taken: Option<&mut Vec<u8>>) -> Content {
        let silence = Duration::from_millis(if needs_stdin { 2000 } else { 200 });
        let timeouts = Timeouts { silence, deadline: Instant::now() + silence * 10 };
        match *self {
            Self::File(fd) => look_at_file(fd),
            Self::Stream(fd) => {
                look_at_pipe(fd, &timeouts).unwrap_or_else(|| drain(fd, &timeouts, taken))
            }
        }
    }
}

fn look_at_file(fd: BorrowedFd) -> Content {
    let mut content = Content::default();
    let mut buffer = vec![0; BUFFER];
    let Ok(mut offset) = lseek(fd, 0, Whence::SeekCur) else { return content };
    while !content.cut
        && let Ok(count @ 1..) = pread(fd, &mut buffer, offset)
    {
        content.push(&buffer[..count]);
        offset += count as nix::libc::off_t;
    }
    content
}

/// Copies what a pipe holds once its writer is done or silent. None if it must be drained instead:
/// it is no pipe, or so full that the writer may be stuck.
#[cfg(target_os = "linux")]
fn look_at_pipe(fd: BorrowedFd, timeouts: &Timeouts) -> Option<Content> {
    use nix::fcntl::{SpliceFFlags, tee};

    let (copy, into_copy) = nix::unistd::pipe().ok()?;
    let mut buffer = vec![0; BUFFER];
    let mut held = 0;
    let mut grew = Instant::now();
    loop {
        // With no events asked for, only a hang-up ends the wait.
        let done = wait(fd, PollFlags::empty(), Duration::from_millis(5));
        let count = match tee(fd, &into_copy, BUFFER, SpliceFFlags::SPLICE_F_NONBLOCK) {
            Ok(0) | Err(Errno::EAGAIN) => 0,
            Ok(_) => read(&copy, &mut buffer).ok()?,
            Err(_) => return None,
        };
        if count == BUFFER || (count >= BUFFER / 2 && !done) {
            return None;
        }
        if count != held {
            held = count;
            grew = Instant::now();
        }
        if done || grew.elapsed() >= timeouts.silence || Instant::now() >= timeouts.deadline {
            return Some(Content { bytes: buffer[..count].to_vec(), cut: false, open: !done });
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn look_at_pipe(_: BorrowedFd, _: &Timeouts) -> Option<Content> {
    None
}

/// Reads on past the limit, so that a large upload's writer is not ended by SIGPIPE. With `taken`,
/// it leaves the rest for the real program.
fn drain(fd: BorrowedFd, timeouts: &Timeouts, mut taken: Option<&mut Vec<u8>>) -> Content {
    let mut content = Content { open: true, ..Content::default() };
    let mut buffer = vec![0; BUFFER];
    while wait(fd, PollFlags::POLLIN, timeouts.silence) {
        match read(fd, &mut buffer) {
            Ok(count @ 1..) => {
                content.push(&buffer[..count]);
                taken.iter_mut().for_each(|taken| taken.extend(&buffer[..count]));
            }
            Err(Errno::EINTR | Errno::EAGAIN) => {}
            _ => return Content { open: false, ..content },
        }
        if Instant::now() >= timeouts.deadline || (content.cut && taken.is_some()) {
            break;
        }
    }
    content
}

fn wait(fd: BorrowedFd, events: PollFlags, time: Duration) -> bool {
    let timeout = PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX);
    poll(&mut [PollFd::new(fd, events)], timeout).is_ok_and(|ready| ready > 0)
}

/// A file that can't be read matches nothing, and the report of the miss says how many were read.
pub fn read_named_files(paths: &[&Path]) -> Vec<Result<Content, i32>> {
    let mut space = limits::CONTENT;
    let mut read = |path: &Path| -> io::Result<Content> {
        let kind = path.metadata()?.file_type();
        // Opening a named pipe could block, and the real program would read it.
        if !kind.is_file() && !kind.is_dir() {
            return Ok(Content { open: path != Path::new("/dev/null"), ..Content::default() });
        }
        let mut bytes = read_past(path, space)?;
        let cut = bytes.len() > space;
        bytes.truncate(space);
        space -= bytes.len();
        Ok(Content { bytes, cut, open: false })
    };
    let number = |error: io::Error| error.raw_os_error().unwrap_or(nix::libc::EIO);
    paths.iter().map(|path| read(path).map_err(number)).collect()
}

/// Up to one byte more than `most`, which shows that the file is too long.
pub fn read_past(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
