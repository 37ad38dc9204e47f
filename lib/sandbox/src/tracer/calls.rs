//! The system calls that tell a command something of a file, and the filter that holds them up.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libc::{c_long, sock_filter};

use super::view::Unseen;
use crate::reads::Use;
use crate::seccomp::bpf::{self, ALLOW, HOLD, give, only_for, when};
use crate::seccomp::caller::Caller;

/// On any other processor, no call is understood and so nothing counts as seen.
const ARCHITECTURE: u32 = if cfg!(target_arch = "aarch64") { 0xC000_00B7 } else { 0xC000_003E };
/// From this one on, calls are newer than the table and may do anything.
const OPEN_TREE_ATTR: u32 = 467;

/// What a held call means for the tracer.
pub enum Meaning {
    Nothing,
    Uses(&'static [Argument]),
    /// After it, the command can reach files in a way that the tracer doesn't see.
    Hides(Unseen),
    /// Its caller may get another root folder.
    JoinsNamespace,
    WantsListener,
}

/// How a call names one file, and what it does with it.
#[derive(Clone, Copy)]
pub struct Argument {
    name: Name,
    pub how: Use,
    pub runs: bool,
}

#[derive(Clone, Copy)]
enum Name {
    /// The argument with this index is a path.
    Path(usize),
    /// It is a folder's descriptor, and the next is a path.
    At(usize),
    Descriptor,
    /// The second and third arguments are a socket's address and its length.
    Address,
}

impl Argument {
    /// As the caller wrote it. Empty if it names the file by a descriptor alone, or names none.
    pub fn path(&self, caller: &Caller) -> nix::Result<PathBuf> {
        let text = |index| match caller.argument(index) {
            0 => Ok(PathBuf::new()),
            address => caller.text(address).map(PathBuf::from),
        };
        match self.name {
            Name::Path(index) => text(index),
            Name::At(index) => text(index + 1),
            Name::Descriptor => Ok(PathBuf::new()),
            Name::Address => {
                let length = (caller.integer(2) as usize).min(size_of::<libc::sockaddr_un>());
                let address = caller.read(caller.argument(1), length)?;
                let name = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes());
                let name = name.and_then(|name| name.split(|byte| *byte == 0).next());
                Ok(OsStr::from_bytes(name.unwrap_or_default()).into())
            }
        }
    }

    /// The descriptor that a relative path starts from, unless that is the current folder.
    pub fn folder(&self, caller: &Caller) -> Option<i32> {
        let index = match self.name {
            Name::At(index) => index,
            Name::Descriptor => 0,
            Name::Path(_) | Name::Address => return None,
        };
        Some(caller.integer(index)).filter(|folder| *folder != libc::AT_FDCWD)
    }
}

const fn uses(name: Name, how: Use) -> Argument {
    Argument { name, how, runs: false }
}

const EXAMINE: &[Argument] = &[uses(Name::Path(0), Use::Examine)];
const EXAMINE_SECOND: &[Argument] = &[uses(Name::Path(1), Use::Examine)];
const EXAMINE_AT: &[Argument] = &[uses(Name::At(0), Use::Examine)];
const OPEN: &[Argument] = &[uses(Name::Path(0), Use::Open)];
const OPEN_AT: &[Argument] = &[uses(Name::At(0), Use::Open)];
const LIST: &[Argument] = &[uses(Name::Descriptor, Use::List)];
const MOVE_AT: &[Argument] = &[uses(Name::At(0), Use::Move), uses(Name::At(2), Use::Move)];
const ADDRESS: &[Argument] = &[uses(Name::Address, Use::Examine)];

/// A call that writes counts too, as its result tells what was there. A bare number is the same on
/// every processor, and the libc crate has no name for it.
const PATHS: &[(c_long, &[Argument])] = &[
    (libc::SYS_openat, OPEN_AT),
    (libc::SYS_newfstatat, EXAMINE_AT),
    (libc::SYS_statx, EXAMINE_AT),
    (libc::SYS_getdents64, LIST),
    (libc::SYS_openat2, OPEN_AT),
    (libc::SYS_truncate, OPEN),
    (libc::SYS_execve, &[Argument { runs: true, ..OPEN[0] }]),
    (libc::SYS_execveat, &[Argument { runs: true, ..OPEN_AT[0] }]),
    (libc::SYS_faccessat, EXAMINE_AT),
    (libc::SYS_faccessat2, EXAMINE_AT),
    (libc::SYS_readlinkat, EXAMINE_AT),
    (libc::SYS_chdir, EXAMINE),
    (libc::SYS_statfs, EXAMINE),
    (libc::SYS_mkdirat, EXAMINE_AT),
    (libc::SYS_mknodat, EXAMINE_AT),
    (libc::SYS_symlinkat, &[uses(Name::At(1), Use::Examine)]),
    (libc::SYS_linkat, &[OPEN_AT[0], uses(Name::At(2), Use::Examine)]),
    // Only an empty folder can be removed.
    (libc::SYS_unlinkat, &[uses(Name::At(0), Use::List)]),
    (libc::SYS_renameat2, MOVE_AT),
    (libc::SYS_fchmodat, EXAMINE_AT),
    (libc::SYS_fchownat, EXAMINE_AT),
    (libc::SYS_utimensat, EXAMINE_AT),
    (libc::SYS_getxattr, EXAMINE),
    (libc::SYS_lgetxattr, EXAMINE),
    (libc::SYS_listxattr, EXAMINE),
    (libc::SYS_llistxattr, EXAMINE),
    (libc::SYS_setxattr, EXAMINE),
    (libc::SYS_lsetxattr, EXAMINE),
    (libc::SYS_removexattr, EXAMINE),
    (libc::SYS_lremovexattr, EXAMINE),
    (libc::SYS_name_to_handle_at, EXAMINE_AT),
    (libc::SYS_inotify_add_watch, EXAMINE_SECOND),
    (libc::SYS_fanotify_mark, &[uses(Name::At(3), Use::Examine)]),
    (libc::SYS_connect, ADDRESS),
    (libc::SYS_bind, ADDRESS),
    // `fchmodat2`, and the four calls for attributes that start from a folder.
    (452, EXAMINE_AT),
    (463, EXAMINE_AT),
    (464, EXAMINE_AT),
    (465, EXAMINE_AT),
    (466, EXAMINE_AT),
];
#[cfg(target_arch = "x86_64")]
const OLD_PATHS: &[(c_long, &[Argument])] = &[
    (libc::SYS_open, OPEN),
    (libc::SYS_creat, OPEN),
    (libc::SYS_stat, EXAMINE),
    (libc::SYS_lstat, EXAMINE),
    (libc::SYS_access, EXAMINE),
    (libc::SYS_readlink, EXAMINE),
    (libc::SYS_getdents, LIST),
    (libc::SYS_mkdir, EXAMINE),
    (libc::SYS_mknod, EXAMINE),
    (libc::SYS_unlink, EXAMINE),
    (libc::SYS_rmdir, &[uses(Name::Path(0), Use::List)]),
    (libc::SYS_symlink, EXAMINE_SECOND),
    (libc::SYS_link, &[OPEN[0], EXAMINE_SECOND[0]]),
    (libc::SYS_rename, &[uses(Name::Path(0), Use::Move), uses(Name::Path(1), Use::Move)]),
    (libc::SYS_renameat, MOVE_AT),
    (libc::SYS_chmod, EXAMINE),
    (libc::SYS_chown, EXAMINE),
    (libc::SYS_lchown, EXAMINE),
    (libc::SYS_utime, EXAMINE),
    (libc::SYS_utimes, EXAMINE),
    (libc::SYS_futimesat, EXAMINE_AT),
];
/// `renameat`.
#[cfg(not(target_arch = "x86_64"))]
const OLD_PATHS: &[(c_long, &[Argument])] = &[(38, MOVE_AT)];

const MOUNTS: Unseen = "changed its mounts or its root folder";
const HIDING: [(c_long, Unseen); 9] = [
    (libc::SYS_io_uring_setup, "used io_uring, whose calls no filter sees"),
    (libc::SYS_open_by_handle_at, "opened a file by a handle"),
    (libc::SYS_mount, MOUNTS),
    (libc::SYS_umount2, MOUNTS),
    (libc::SYS_chroot, MOUNTS),
    (libc::SYS_pivot_root, MOUNTS),
    (libc::SYS_open_tree, MOUNTS),
    (libc::SYS_move_mount, MOUNTS),
    (libc::SYS_fsopen, MOUNTS),
];
/// Where `struct open_how` has its `resolve`.
const RESOLVE_FIELD: u64 = 16;

/// Holds the calls that [`meaning`] knows, and allows the rest. It never holds a call that sends or
/// waits, since a signal can make a held call fail.
pub fn filter() -> Vec<sock_filter> {
    let mut program = bpf::only_on(ARCHITECTURE, HOLD);
    program.extend(bpf::from(OPEN_TREE_ATTR, HOLD));
    let paths = PATHS.iter().chain(OLD_PATHS).map(|(call, _)| *call);
    let held = paths.chain(HIDING.map(|(call, _)| call)).chain([libc::SYS_setns]);
    program.extend(bpf::when_any(&Vec::from_iter(held.map(|call| call as u32)), HOLD));
    let if_set = |argument, bits, value| {
        [bpf::bits_of(argument, bits), when(value, HOLD), vec![give(ALLOW)]].concat()
    };
    let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;
    program.extend(only_for(libc::SYS_seccomp as u32, &if_set(1, listener, listener)));
    let datagrams = only_for(libc::AF_UNIX as u32, &if_set(1, 0xF, libc::SOCK_DGRAM as u32));
    let steps = [bpf::bits_of(0, u32::MAX), datagrams, vec![give(ALLOW)]].concat();
    program.extend(only_for(libc::SYS_socket as u32, &steps));
    program.push(give(ALLOW));
    program
}

/// What a call does that [`filter`] has held, or one that is joined to it.
pub fn meaning(caller: &Caller) -> Meaning {
    let call = caller.number();
    if caller.architecture() != ARCHITECTURE || call as u32 >= OPEN_TREE_ATTR {
        return Meaning::Hides("made a system call that the gate doesn't know");
    }
    let has_own_root = || {
        let resolve = caller.word(caller.argument(2).wrapping_add(RESOLVE_FIELD));
        resolve.is_ok_and(|flags| flags & libc::RESOLVE_IN_ROOT != 0)
    };
    match call {
        libc::SYS_setns => Meaning::JoinsNamespace,
        libc::SYS_seccomp => Meaning::WantsListener,
        // Each message could name a socket's file.
        libc::SYS_socket => Meaning::Hides("made a unix socket for datagrams"),
        libc::SYS_openat2 if has_own_root() => Meaning::Hides(MOUNTS),
        _ => match PATHS.iter().chain(OLD_PATHS).find(|(known, _)| *known == call) {
            Some((_, arguments)) => Meaning::Uses(arguments),
            None => HIDING
                .iter()
                .find(|(known, _)| *known == call)
                .map_or(Meaning::Nothing, |(_, why)| Meaning::Hides(why)),
        },
    }
}
