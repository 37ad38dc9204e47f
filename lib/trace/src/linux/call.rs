//! One system call at which a thread has stopped, and the ways to change it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nix::Result;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use rustix::fs::{MemfdFlags, memfd_create};

/// Memory is mapped in multiples of this.
pub const PAGE: usize = 4096;

/// A thread's memory. EPERM means that its process is closed to tracers.
#[derive(Clone, Copy)]
pub struct Memory(pub Pid);

impl Memory {
    /// Exactly `length` bytes.
    pub fn read(self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let remote = RemoteIoVec { base: address as usize, len: length };
        let read = process_vm_readv(self.0, &mut [IoSliceMut::new(&mut bytes)], &[remote])?;
        if read == length { Ok(bytes) } else { Err(Errno::EFAULT) }
    }

    /// Eight bytes, such as a pointer.
    pub fn word(self, address: u64) -> Result<u64> {
        self.read(address, 8).map(|bytes| word_at(&bytes, 0))
    }

    /// Writes all of the bytes.
    pub fn write(self, address: u64, bytes: &[u8]) -> Result<()> {
        let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
        let written = process_vm_writev(self.0, &[IoSlice::new(bytes)], &[remote])?;
        if written == bytes.len() { Ok(()) } else { Err(Errno::EFAULT) }
    }

    /// The text at an address, up to its zero.
    pub fn path(self, mut address: u64) -> Result<PathBuf> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let part = self.read(address, PAGE - address as usize % PAGE)?;
            if let Some(end) = part.iter().position(|byte| *byte == 0) {
                text.extend(&part[..end]);
                return Ok(OsString::from_vec(text).into());
            }
            address += part.len() as u64;
            text.extend(part);
        }
        Err(Errno::ENAMETOOLONG)
    }

    /// The pointers of a list that ends in a null one.
    pub fn list(self, address: u64) -> Result<Vec<u64>> {
        let words = (address..).step_by(8).map(|at| self.word(at));
        words.take_while(|word| *word != Ok(0)).collect()
    }
}

/// The eight bytes at an offset, as a number.
pub fn word_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_ne_bytes(std::array::from_fn(|index| bytes[offset + index]))
}

/// What is done when a call returns.
#[derive(Default)]
pub enum After {
    #[default]
    Nothing,
    /// It gives this result, unless it failed.
    Give(i64),
    /// The file times at these offsets from an address are moved to the command's clock.
    MoveTimes(u64, &'static [usize]),
    /// The file's owner at this address is changed, if it is root.
    ChangeOwner(u64),
}

/// A call that is about to be made. The kernel gets it as its fields are left.
pub struct Call {
    pub memory: Memory,
    pub number: i64,
    pub arguments: [u64; 6],
    /// If there is one, it is the result and no call is made.
    pub answer: Option<i64>,
    pub after: After,
    /// A file of the tracer's that stays open until the call returns.
    held: Option<File>,
    /// What the process is to be called if this exec succeeds.
    pub name: Option<OsString>,
    /// The bytes that go to the thread's spare memory, at `spare`.
    pub placed: Vec<u8>,
    spare: u64,
}

impl Call {
    /// `spare` is the address of memory that only this thread's calls use.
    pub fn new(thread: Pid, number: i64, arguments: [u64; 6], spare: u64) -> Self {
        Self {
            memory: Memory(thread),
            number,
            arguments,
            answer: None,
            after: After::Nothing,
            held: None,
            name: None,
            placed: Vec::new(),
            spare,
        }
    }

    /// Makes it fail.
    pub fn fail(&mut self, errno: Errno) {
        self.answer = Some(-(errno as i64));
    }

    /// Gives the address at which the kernel will find these bytes. What the thread passed is never
    /// overwritten, because other threads may be reading it.
    pub fn place(&mut self, bytes: &[u8]) -> u64 {
        let address = self.spare + self.placed.len() as u64;
        self.placed.extend(bytes);
        self.placed.resize(self.placed.len().next_multiple_of(8), 0);
        address
    }

    /// The same for a text, which gets its zero.
    pub fn place_path(&mut self, path: &Path) -> u64 {
        self.place(&[path.as_os_str().as_bytes(), &[0]].concat())
    }

    /// Makes the path in this argument lead to a file with this text.
    pub fn open_text(&mut self, argument: usize, text: &str) -> io::Result<()> {
        let file = self.held.insert(memfd_create("gate", MemfdFlags::CLOEXEC)?.into());
        file.write_all(text.as_bytes())?;
        let link = format!("/proc/{}/fd/{}", Pid::this(), file.as_raw_fd());
        self.arguments[argument] = self.place_path(link.as_ref());
        Ok(())
    }

    /// A path in the thread's folder in `/proc`.
    pub fn proc(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.memory.0.to_string()).join(name)
    }

    /// How the tracer reaches what the thread calls `path`, from its descriptor `folder`.
    pub fn reach(&self, folder: i32, path: &Path) -> PathBuf {
        for (prefix, own) in [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")] {
            if let Ok(rest) = path.strip_prefix(prefix) {
                return self.proc(Path::new(own).join(rest));
            }
        }
        if path.is_absolute() {
            return path.into();
        }
        let from = if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") };
        // Collecting drops the slash that an empty path would leave at the end.
        self.proc(from).join(path).components().collect()
    }
}
