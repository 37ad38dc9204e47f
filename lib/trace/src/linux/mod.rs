//! Starts the tracer, and becomes the command.
//!
//! The command keeps this process, so its id, parent, signals and exit status need no passing on.
//! The tracer is no child of it, and stays for as long as anything that it started does.
//!
//! `filter` says which calls stop, `tracer` follows the threads, and `machine` decides each call.

mod call;
mod calls;
mod clock;
mod filter;
mod folders;
mod kernel_files;
mod log;
mod machine;
mod programs;
mod redirect;
mod registers;
mod tracer;
mod tree;
mod user;

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use gate_sandbox::ptrace;
use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, execv, setsid};

use crate::request::Request;

/// Returns only if the command can't start, with a shell's exit code for that.
pub fn run(request: &Request, log: File, command: &[OsString]) -> Result<ExitCode> {
    for (name, path) in &request.programs {
        ensure!(!name.is_empty() && !name.contains('/'), "`{name}` is not a program's name");
        if let Some(path) = path {
            let is_usable = path.is_absolute() && path.is_file();
            ensure!(is_usable, "{}, for `{name}`, is not a file's full path", path.display());
        }
    }
    if request.one_cpu {
        // The present one, so that commands which run side by side don't all share the first.
        let mut one = CpuSet::new();
        one.set(sched_getcpu()?)?;
        sched_setaffinity(Pid::from_raw(0), &one).context("keep to one processor")?;
    }
    start_tracer(request, log)?;
    nix::sys::prctl::set_no_new_privs()?;
    ptrace::install_filter(&filter::program(request)).context("install the seccomp filter")?;
    // Rust's runtime ignores it.
    ptrace::restore_default_signal(libc::SIGPIPE);
    let error = exec(command)?;
    eprintln!("gate: {}: {}", command[0].display(), std::io::Error::from(error));
    Ok(if error == Errno::ENOENT { 127 } else { 126 }.into())
}

/// Returns once this process is traced.
fn start_tracer(request: &Request, log: File) -> Result<()> {
    let command = Pid::this();
    let (mut ours, theirs) = UnixStream::pair()?;
    let Some(middle) = ptrace::fork().context("start the tracer")? else {
        drop(ours);
        let failed = match ptrace::fork() {
            Ok(None) => trace(request, log, command, theirs).is_err(),
            forked => forked.is_err(),
        };
        ptrace::exit_now(failed.into());
    };
    drop(theirs);
    match waitpid(middle, None) {
        // With SIGCHLD ignored, the kernel reaps it.
        Ok(_) | Err(Errno::ECHILD) => {}
        Err(error) => return Err(error).context("start the tracer"),
    }
    ptrace::allow_tracer(Pid::from_raw(receive(&mut ours)?))?;
    ours.write_all(&0i32.to_ne_bytes())?;
    match receive(&mut ours)? {
        0 => Ok(()),
        errno => Err(Errno::from_raw(errno)).context("ptrace is refused"),
    }
}

fn receive(channel: &mut UnixStream) -> Result<i32> {
    let mut bytes = [0; 4];
    channel.read_exact(&mut bytes).context("the tracer did not start")?;
    Ok(i32::from_ne_bytes(bytes))
}

/// The tracer's whole life. If it fails, the log is emptied and the command is killed.
fn trace(request: &Request, log: File, command: Pid, mut channel: UnixStream) -> Result<()> {
    // A signal to the command's group must not reach it.
    setsid()?;
    channel.write_all(&Pid::this().as_raw().to_ne_bytes())?;
    receive(&mut channel)?;
    let seized = ptrace::seize(command);
    channel.write_all(&seized.err().map_or(0, |errno| errno as i32).to_ne_bytes())?;
    seized?;
    drop(channel);
    // A pipe must close when the command closes it.
    ptrace::close_all_but(log.as_raw_fd())?;
    let machine = machine::Machine::new(request, log::Log::new(&log))?;
    tracer::follow(command, machine).or_else(|error| {
        log.set_len(0)?;
        Err(error)
    })
}

/// Unlike `execvp`, it gives no file to a shell, as the sandbox itself doesn't.
fn exec(command: &[OsString]) -> Result<Errno> {
    let words = command.iter().map(|word| CString::new(word.as_bytes()));
    let words = words.collect::<Result<Vec<_>, _>>()?;
    let name = Path::new(&command[0]);
    let places: Vec<PathBuf> = if command[0].as_bytes().contains(&b'/') {
        vec![name.into()]
    } else {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&folders).map(|folder| folder.join(name)).collect()
    };
    let mut failure = Errno::ENOENT;
    for place in places {
        let Err(error) = execv(&CString::new(place.as_os_str().as_bytes())?, &words);
        match error {
            Errno::ENOENT | Errno::ENOTDIR => {}
            Errno::EACCES => failure = error,
            _ => return Ok(error),
        }
    }
    Ok(failure)
}
