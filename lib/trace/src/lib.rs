//! Runs a command under `ptrace`, so that the isolation proof can vary what no sandbox can pin,
//! a trial can see what a test looked for, and a test at `confined` can have the paths of `full`.
//!
//! Start at `linux/mod.rs`.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
mod request;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

pub use request::{Request, Seen};

/// `gate --traced REQUEST LOG COMMAND…` runs the command as the JSON of a [`Request`] asks, and
/// writes the JSON of what was [`Seen`] to the file `LOG`. With `-` for that, standard input is the
/// file, and the command's is empty.
pub const TRACE_FLAG: &str = gate_sandbox::paths::TRACE_FLAG;

/// Whether this system has the tracer.
pub const EXISTS: bool =
    cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));

/// The exit code when tracing can't start. The log is empty then, and the command has not run.
const NOT_TRACED: u8 = 125;

/// Takes the arguments after [`TRACE_FLAG`]. This process becomes the command, so it returns only
/// if that can't start.
pub fn serve(args: &[OsString]) -> ExitCode {
    start(args).unwrap_or_else(|error| {
        eprintln!("gate: can't trace the command: {error:#}");
        NOT_TRACED.into()
    })
}

fn start(args: &[OsString]) -> Result<ExitCode> {
    let [request, log, _, ..] = args else {
        bail!("{TRACE_FLAG} takes a request, a log file and a command");
    };
    let log = open_log(log).with_context(|| format!("open {}", log.display()))?;
    let request = serde_json::from_slice(request.as_encoded_bytes()).context("read the request")?;
    run(&request, log, &args[2..])
}

fn open_log(name: &OsStr) -> std::io::Result<File> {
    if name != "-" {
        return File::options().write(true).truncate(true).open(name);
    }
    let log = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    log.set_len(0).map(|()| log)
}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
use linux::run;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn run(_: &Request, _: File, _: &[OsString]) -> Result<ExitCode> {
    bail!("that needs Linux on x86_64 or aarch64")
}
