//! A thread whose system call is waiting: its arguments, its memory, and the files that it names.
//!
//! An error here becomes the call's own, so a call that can't be understood fails.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;

use crate::channel::retry;
use crate::sys::seccomp;

const LONGEST_TEXT: usize = libc::PATH_MAX as usize;

/// How a call that is not refused goes on.
pub enum Reply {
    /// The kernel makes the call.
    Continue,
    /// The listener has done it.
    Done,
}

/// Which of a call's arguments name a file.
#[derive(Clone, Copy)]
pub struct FileArgument {
    pub folder: Option<usize>,
    pub path: Option<usize>,
    pub flags: Option<usize>,
    pub follows: bool,
}

/// One waiting call. Its thread stays stopped until [`Self::answer`].
pub struct Caller<'a> {
    listener: BorrowedFd<'a>,
    call: libc::seccomp_notif,
    memory: OnceCell<Result<File>>,
}

/// An error with no number of its own becomes EFAULT.
pub fn errno(error: io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EFAULT, Errno::from_raw)
}

impl<'a> Caller<'a> {
    /// Waits for a call. None if its caller was ended first, or a signal came.
    pub fn next(listener: BorrowedFd<'a>) -> Result<Option<Self>> {
        match seccomp::next_call(listener) {
            Err(Errno::ENOENT | Errno::EINTR) => Ok(None),
            call => Ok(Some(Self { listener, call: call?, memory: OnceCell::new() })),
        }
    }

    /// Like [`Self::next`], and None if no call waits. A caller may have been ended since the
    /// listener was ready, and then older kernels would wait for the next.
    pub fn waiting(listener: BorrowedFd<'a>) -> Result<Option<Self>> {
        let mut polled = [PollFd::new(listener, PollFlags::POLLIN)];
        retry(|| poll(&mut polled, PollTimeout::ZERO))?;
        let waits = polled[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN));
        if waits { Self::next(listener) } else { Ok(None) }
    }

    /// One more than that of the filter's last call.
    pub fn id(&self) -> u64 {
        self.call.id
    }

    /// The kernel's number for the processor whose call it is.
    pub fn architecture(&self) -> u32 {
        self.call.data.arch
    }

    /// Which system call it is.
    pub fn number(&self) -> libc::c_long {
        self.call.data.nr.into()
    }

    /// As it is in its register, counting from zero.
    pub fn argument(&self, index: usize) -> u64 {
        self.call.data.args[index]
    }

    /// The kernel reads only the low half of one that is an `int`.
    pub fn integer(&self, index: usize) -> i32 {
        self.argument(index) as i32
    }

    /// False once the caller has been killed.
    pub fn is_waiting(&self) -> bool {
        seccomp::is_waiting(self.listener, self.call.id)
    }

    /// A path in its folder in `/proc`.
    pub fn proc(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.call.pid.to_string()).join(name)
    }

    /// One line of what the kernel says of a descriptor.
    pub fn descriptor_detail(&self, number: i32, name: &str) -> Result<String> {
        let details =
            fs::read_to_string(self.proc(format!("fdinfo/{number}"))).map_err(|_| Errno::EBADF)?;
        details
            .lines()
            .find_map(|line| Some(line.strip_prefix(name)?.trim().into()))
            .ok_or(Errno::EBADF)
    }

    /// An undumpable process is closed to all but root.
    pub fn is_unreadable(&self) -> bool {
        matches!(self.memory(), Err(Errno::EACCES)) && self.is_waiting()
    }

    fn memory(&self) -> Result<&File> {
        let open = || {
            let memory = File::options()
                .read(true)
                .write(true)
                .open(self.proc("mem"))
                .map_err(|_| Errno::EACCES)?;
            if self.is_waiting() { Ok(memory) } else { Err(Errno::ESRCH) }
        };
        self.memory.get_or_init(open).as_ref().map_err(|error| *error)
    }

    /// Exactly `length` bytes of the caller's memory.
    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory()?.read_exact_at(&mut bytes, address).map(|()| bytes).map_err(|_| Errno::EFAULT)
    }

    /// Eight bytes of the caller's memory, such as a pointer.
    pub fn word(&self, address: u64) -> Result<u64> {
        Ok(u64::from_ne_bytes(self.read(address, 8)?.try_into().map_err(|_| Errno::EFAULT)?))
    }

    /// Overwrites the caller's memory.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.memory()?.write_all_at(bytes, address).map_err(|_| Errno::EFAULT)
    }

    /// Up to its zero, or the longest that a path can be.
    pub fn text(&self, address: u64) -> Result<OsString> {
        let mut bytes = vec![0; LONGEST_TEXT];
        let read = self.memory()?.read_at(&mut bytes, address).map_err(|_| Errno::EFAULT)?;
        bytes.truncate(bytes[..read].iter().position(|byte| *byte == 0).unwrap_or(read));
        Ok(OsString::from_vec(bytes))
    }

    /// As the caller wrote it. Empty if it names the file by a descriptor alone.
    pub fn written_path(&self, file: FileArgument) -> Result<PathBuf> {
        let address = file.path.map(|index| self.argument(index)).filter(|address| *address != 0);
        address.map_or(Ok(PathBuf::new()), |address| self.text(address).map(Into::into))
    }

    /// The real path of the file that the call names.
    pub fn file(&self, file: FileArgument) -> Result<PathBuf> {
        let path = self.written_path(file)?;
        let flags = file.flags.map_or(0, |index| self.integer(index));
        let folder =
            file.folder.map(|index| self.integer(index)).filter(|folder| *folder != libc::AT_FDCWD);
        match (path.as_os_str().is_empty(), folder) {
            (true, Some(folder)) => {
                fs::read_link(self.proc(format!("fd/{folder}"))).map_err(|error| {
                    if error.kind() == io::ErrorKind::NotFound {
                        Errno::EBADF
                    } else {
                        Errno::EACCES
                    }
                })
            }
            (true, None) if flags & libc::AT_EMPTY_PATH == 0 => Err(Errno::ENOENT),
            _ => {
                self.resolve(folder, &path, file.follows && flags & libc::AT_SYMLINK_NOFOLLOW == 0)
            }
        }
    }

    /// The real path of `path`, from the caller's descriptor `folder` or its current folder.
    pub fn resolve(&self, folder: Option<i32>, path: &Path, follows: bool) -> Result<PathBuf> {
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
        let own = own
            .iter()
            .find_map(|(prefix, name)| Some(self.proc(name).join(path.strip_prefix(prefix).ok()?)));
        let from = || self.proc(folder.map_or("cwd".into(), |folder| format!("fd/{folder}")));
        let flags = OFlag::O_PATH
            | OFlag::O_CLOEXEC
            | if follows { OFlag::empty() } else { OFlag::O_NOFOLLOW };
        let opened = open(&own.unwrap_or_else(|| from().join(path)), flags, Mode::empty())?;
        fs::read_link(format!("/proc/self/fd/{}", opened.as_raw_fd())).map_err(errno)
    }

    /// Makes the caller's descriptor `number` a copy of `with`.
    pub fn replace_descriptor(&self, number: i32, with: BorrowedFd, flags: i32) -> Result<()> {
        seccomp::replace_descriptor(self.listener, self.call.id, number as u32, with, flags as u32)
    }

    /// Lets the caller go on. An error becomes its `errno`.
    pub fn answer(self, judged: Result<Reply>) -> Result<()> {
        let (error, flags) = match judged {
            Ok(Reply::Continue) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Reply::Done) => (0, 0),
            Err(error) => (-(error as i32), 0),
        };
        match seccomp::answer_call(
            self.listener,
            libc::seccomp_notif_resp { id: self.call.id, val: 0, error, flags },
        ) {
            // It was ended while it waited.
            Err(Errno::ENOENT) => Ok(()),
            answered => answered,
        }
    }
}
