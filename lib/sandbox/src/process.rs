//! The state that a process inherits, made the same whatever started the gate; and the launch of a
//! command.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{AccessFlags, Pid, access};

use crate::channel::retry;
use crate::spec::{End, Spec};
use crate::sys;

/// A hard limit can't be raised, so where the operator's is lower, theirs holds.
const LIMITS: [(Resource, u64, u64); 7] = [
    (Resource::RLIMIT_NOFILE, 16384, 16384),
    (Resource::RLIMIT_STACK, 8 << 20, RLIM_INFINITY),
    (Resource::RLIMIT_CORE, 0, 0),
    (Resource::RLIMIT_FSIZE, RLIM_INFINITY, RLIM_INFINITY),
    (Resource::RLIMIT_DATA, RLIM_INFINITY, RLIM_INFINITY),
    (Resource::RLIMIT_AS, RLIM_INFINITY, RLIM_INFINITY),
    (Resource::RLIMIT_CPU, RLIM_INFINITY, RLIM_INFINITY),
];
/// The kernel's defaults, but for pending signals, whose default follows the machine's memory.
#[cfg(target_os = "linux")]
const LINUX_LIMITS: [(Resource, u64); 8] = [
    (Resource::RLIMIT_MEMLOCK, 8 << 20),
    (Resource::RLIMIT_MSGQUEUE, 819_200),
    (Resource::RLIMIT_SIGPENDING, 4096),
    (Resource::RLIMIT_NICE, 0),
    (Resource::RLIMIT_RTPRIO, 0),
    (Resource::RLIMIT_RTTIME, RLIM_INFINITY),
    (Resource::RLIMIT_LOCKS, RLIM_INFINITY),
    (Resource::RLIMIT_RSS, RLIM_INFINITY),
];
/// The kernel's default for how late a timer may fire.
#[cfg(target_os = "linux")]
const TIMER_SLACK_NS: libc::c_ulong = 50_000;

/// What the runner itself needs: files that the sandbox can read, children it can wait for, and
/// descriptors.
pub fn pin_runner_state() -> Result<()> {
    if is_unguarded() {
        return Ok(());
    }
    umask(Mode::from_bits_truncate(0o022));
    sys::restore_default_signal(libc::SIGCHLD);
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    limit(Resource::RLIMIT_NOFILE, soft.max(10240), hard)
}

/// Sets the umask, signal mask, personality and limits that a worker's commands inherit.
pub fn pin_state() -> Result<()> {
    if is_unguarded() {
        return Ok(());
    }
    umask(Mode::from_bits_truncate(0o022));
    SigSet::empty().thread_set_mask()?;
    #[cfg(target_os = "linux")]
    {
        use nix::sys::personality::{self, Persona};

        // `setarch` changes what `uname` says, and turns off random addresses.
        personality::set(Persona::empty()).context("reset the personality")?;
        nix::sys::prctl::set_timerslack(TIMER_SLACK_NS).context("set the timer slack")?;
        LINUX_LIMITS.into_iter().try_for_each(|(resource, most)| limit(resource, most, most))?;
    }
    LIMITS.into_iter().try_for_each(|(resource, soft, hard)| limit(resource, soft, hard))
}

/// Never in a release build.
fn is_unguarded() -> bool {
    #[cfg(debug_assertions)]
    return crate::unguard::switched_off().is_some_and(|guard| guard == "process");
    #[cfg(not(debug_assertions))]
    false
}

/// Sets a limit, but no higher than the present hard one.
pub fn limit(resource: Resource, soft: u64, hard: u64) -> Result<()> {
    let (_, most) = getrlimit(resource)?;
    setrlimit(resource, soft.min(most), hard.min(most)).with_context(|| format!("set {resource:?}"))
}

/// Starts the command. If it can't start, this says why on its standard error and gives a shell's
/// exit code.
pub fn launch(spec: &Spec, [stdin, stdout, stderr]: [OwnedFd; 3]) -> Result<Result<Pid, i32>> {
    let (stdout, stderr) =
        if spec.terminal { (stdin.try_clone()?, stdin.try_clone()?) } else { (stdout, stderr) };
    let mut errors = File::from(stderr.try_clone()?);
    let name = spec.argv.first().context("the command is empty")?;
    if let Err(error) = std::env::set_current_dir(&spec.cwd) {
        writeln!(errors, "gate: {}: {error}", spec.cwd.display())?;
        return Ok(Err(126));
    }
    match find(name, spec).and_then(|program| spawn(&program, spec, [&stdin, &stdout, &stderr])) {
        Ok(child) => Ok(Ok(child)),
        Err(error) => {
            writeln!(errors, "gate: {}: {error}", name.display())?;
            Ok(Err(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }))
        }
    }
}

/// For a process in a sandbox that stands in for the command: runs that to its end, as the sandbox
/// would have. From then on this process takes no signal, and it passes SIGQUIT on.
pub fn run_in_place(spec: &Spec, streams: [OwnedFd; 3]) -> Result<End> {
    SigSet::all().thread_block()?;
    let command = match launch(spec, streams)? {
        Ok(command) => command,
        Err(code) => return Ok(End::Code(code)),
    };
    let quit = SigSet::from(Signal::SIGQUIT);
    let pass_on = move || while quit.wait().and_then(|signal| kill(command, signal)).is_ok() {};
    std::thread::Builder::new().spawn(pass_on).context("start a thread")?;
    Ok(retry(|| sys::wait_for_child(Some(command)))?.1)
}

/// Ends this process by the signal that ended a command, or else with a shell's code for that.
pub fn end_by_signal(number: i32) -> ! {
    sys::restore_default_signal(number);
    if let Ok(signal) = Signal::try_from(number) {
        // If it works, it doesn't return.
        let _ = raise(signal).and_then(|()| SigSet::from(signal).thread_unblock());
    }
    sys::exit_now(128 + number)
}

/// The standard library's spawn would leave glibc's two private signals ignored in the child.
fn spawn(program: &Path, spec: &Spec, streams: [&OwnedFd; 3]) -> io::Result<Pid> {
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_sigdefault(&sys::every_signal())?;
    attributes.set_sigmask(&SigSet::empty())?;
    attributes.set_flags(
        PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK,
    )?;
    let mut actions = PosixSpawnFileActions::init()?;
    streams
        .iter()
        .zip(0..)
        .try_for_each(|(stream, number)| actions.add_dup2(stream.as_raw_fd(), number))?;
    let argv = spec
        .argv
        .iter()
        .map(|word| CString::new(word.as_bytes()))
        .collect::<Result<Vec<_>, _>>()?;
    let pairs = spec
        .env
        .iter()
        .map(|(name, value)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'=')));
    Ok(posix_spawn(program, &actions, &attributes, &argv, &pairs.collect::<Result<Vec<_>, _>>()?)?)
}

fn find(name: &OsStr, spec: &Spec) -> io::Result<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let folders = spec.env.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
    let mut candidates = folders.map(|folder| Path::new(".").join(folder).join(name));
    let found = candidates.find(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok());
    found.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "command not found"))
}
