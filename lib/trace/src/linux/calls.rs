//! The system calls that the tracer cares about, and what their arguments mean.

use std::mem::offset_of;

use libc::c_long;

/// Which arguments name a file.
#[derive(Clone, Copy)]
pub struct Named {
    pub folder: Option<usize>,
    pub path: usize,
}

/// Where a call writes a file's times: the argument, and each time's offset from it.
pub type Times = (usize, &'static [usize]);

/// What a call does. A number is that of an argument.
#[derive(Clone, Copy)]
pub enum Kind {
    Exec(Named),
    Open(Named),
    /// It asks about a file.
    Look(Named, Option<Times>),
    /// It asks about an open file.
    LookAtOpen(Times),
    /// It does something else with the paths in these arguments.
    Use(&'static [usize]),
    /// It takes a socket's address, and then that address's length.
    Address,
    List,
    /// It asks which user it is.
    ReadUser,
    ReadClock,
    ReadTimeOfDay,
    #[cfg(target_arch = "x86_64")]
    ReadSeconds,
    /// A lock's wait, whose fourth argument may be a time on the wall clock.
    Futex,
    /// It takes a time to wait until, if `flags` is absent or has its first bit set.
    Deadline {
        time: usize,
        flags: Option<usize>,
    },
    /// It takes an interval and then a time to wait until, if the first bit of its flags is set.
    Timer,
    /// It takes two times. Each has seconds and then, unless `unit` is zero, so many nanoseconds.
    SetTimes {
        times: usize,
        unit: u64,
    },
    /// It makes a thread or process that asks not to be traced.
    Untraced,
    /// It gets around the tracer, for this reason.
    Unreached(&'static str),
}

const PATH: Named = Named { folder: None, path: 0 };
const AT: Named = Named { folder: Some(0), path: 1 };
const STAT: &[usize] = &[
    offset_of!(libc::stat, st_atime),
    offset_of!(libc::stat, st_mtime),
    offset_of!(libc::stat, st_ctime),
];
const STATX: &[usize] = &[64, 80, 96, 112];
/// The same on every architecture.
const FUTEX_WAITV: c_long = 449;
const FCHMODAT2: c_long = 452;
const FUTEX_WAIT: c_long = 455;
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// Calls of every architecture.
const COMMON: &[(c_long, Kind)] = &[
    (libc::SYS_futex, Kind::Futex),
    (libc::SYS_clock_gettime, Kind::ReadClock),
    (libc::SYS_gettimeofday, Kind::ReadTimeOfDay),
    (libc::SYS_execve, Kind::Exec(PATH)),
    (libc::SYS_execveat, Kind::Exec(AT)),
    (libc::SYS_openat, Kind::Open(AT)),
    (libc::SYS_openat2, Kind::Open(AT)),
    (libc::SYS_newfstatat, Kind::Look(AT, Some((2, STAT)))),
    (libc::SYS_statx, Kind::Look(AT, Some((4, STATX)))),
    (libc::SYS_fstat, Kind::LookAtOpen((1, STAT))),
    (libc::SYS_faccessat, Kind::Look(AT, None)),
    (libc::SYS_faccessat2, Kind::Look(AT, None)),
    (libc::SYS_readlinkat, Kind::Look(AT, None)),
    (libc::SYS_chdir, Kind::Use(&[0])),
    (libc::SYS_statfs, Kind::Use(&[0])),
    (libc::SYS_truncate, Kind::Use(&[0])),
    (libc::SYS_getxattr, Kind::Use(&[0])),
    (libc::SYS_lgetxattr, Kind::Use(&[0])),
    (libc::SYS_listxattr, Kind::Use(&[0])),
    (libc::SYS_llistxattr, Kind::Use(&[0])),
    (libc::SYS_setxattr, Kind::Use(&[0])),
    (libc::SYS_lsetxattr, Kind::Use(&[0])),
    (libc::SYS_inotify_add_watch, Kind::Use(&[1])),
    (libc::SYS_mkdirat, Kind::Use(&[1])),
    (libc::SYS_mknodat, Kind::Use(&[1])),
    (libc::SYS_unlinkat, Kind::Use(&[1])),
    (libc::SYS_fchmodat, Kind::Use(&[1])),
    (FCHMODAT2, Kind::Use(&[1])),
    (libc::SYS_fchownat, Kind::Use(&[1])),
    (libc::SYS_symlinkat, Kind::Use(&[0, 2])),
    (libc::SYS_linkat, Kind::Use(&[1, 3])),
    (RENAMEAT, Kind::Use(&[1, 3])),
    (libc::SYS_renameat2, Kind::Use(&[1, 3])),
    (libc::SYS_bind, Kind::Address),
    (libc::SYS_connect, Kind::Address),
    (libc::SYS_getuid, Kind::ReadUser),
    (libc::SYS_geteuid, Kind::ReadUser),
    (libc::SYS_getdents64, Kind::List),
    (libc::SYS_clock_nanosleep, Kind::Deadline { time: 2, flags: Some(1) }),
    (libc::SYS_mq_timedsend, Kind::Deadline { time: 4, flags: None }),
    (libc::SYS_mq_timedreceive, Kind::Deadline { time: 4, flags: None }),
    (FUTEX_WAITV, Kind::Deadline { time: 3, flags: None }),
    (FUTEX_WAIT, Kind::Deadline { time: 4, flags: None }),
    (libc::SYS_timer_settime, Kind::Timer),
    (libc::SYS_timerfd_settime, Kind::Timer),
    (libc::SYS_utimensat, Kind::SetTimes { times: 2, unit: 1 }),
    (libc::SYS_clone, Kind::Untraced),
    (libc::SYS_ptrace, Kind::Unreached("a process uses ptrace itself")),
    (libc::SYS_io_uring_setup, Kind::Unreached("a process uses io_uring")),
];

#[cfg(target_arch = "x86_64")]
const OLDER: &[(c_long, Kind)] = &[
    (libc::SYS_open, Kind::Open(PATH)),
    (libc::SYS_stat, Kind::Look(PATH, Some((1, STAT)))),
    (libc::SYS_lstat, Kind::Look(PATH, Some((1, STAT)))),
    (libc::SYS_access, Kind::Look(PATH, None)),
    (libc::SYS_readlink, Kind::Look(PATH, None)),
    (libc::SYS_creat, Kind::Use(&[0])),
    (libc::SYS_mkdir, Kind::Use(&[0])),
    (libc::SYS_mknod, Kind::Use(&[0])),
    (libc::SYS_rmdir, Kind::Use(&[0])),
    (libc::SYS_unlink, Kind::Use(&[0])),
    (libc::SYS_chmod, Kind::Use(&[0])),
    (libc::SYS_chown, Kind::Use(&[0])),
    (libc::SYS_lchown, Kind::Use(&[0])),
    (libc::SYS_symlink, Kind::Use(&[0, 1])),
    (libc::SYS_link, Kind::Use(&[0, 1])),
    (libc::SYS_rename, Kind::Use(&[0, 1])),
    (libc::SYS_time, Kind::ReadSeconds),
    (libc::SYS_utime, Kind::SetTimes { times: 1, unit: 0 }),
    (libc::SYS_utimes, Kind::SetTimes { times: 1, unit: 1000 }),
    (libc::SYS_futimesat, Kind::SetTimes { times: 2, unit: 1000 }),
    (libc::SYS_getdents, Kind::Unreached("a process lists folders with an obsolete call")),
];
#[cfg(target_arch = "aarch64")]
const OLDER: &[(c_long, Kind)] = &[];

/// The calls that make a folder.
pub const MAKE_A_FOLDER: &[c_long] = &[
    libc::SYS_mkdirat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
];

/// Each call's number and kind.
pub fn all() -> impl Iterator<Item = (c_long, Kind)> {
    COMMON.iter().chain(OLDER).copied()
}

/// None for a call that the tracer leaves alone.
pub fn kind_of(number: c_long) -> Option<Kind> {
    all().find_map(|(known, kind)| (known == number).then_some(kind))
}
