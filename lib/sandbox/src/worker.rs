//! The worker process: the gate's binary, run again with one thread so that it can fork safely.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, anyhow};
use gate_config::Level;

use crate::channel::Channel;
use crate::protocol::{Door, Ready, Start, answer};
use crate::{lower, probe, sys};

/// The argument that makes the binary a worker.
pub const WORKER_FLAG: &str = "--sandbox-worker";

/// Serves the runner on standard input until it hangs up.
pub fn serve() -> Result<()> {
    if std::env::args_os().nth(2).is_some_and(|argument| argument == probe::ARGUMENT) {
        return probe::try_guards();
    }
    sys::close_inherited_descriptors()?;
    // Signals from the operator's terminal are for the runner, which ends the commands in order.
    nix::unistd::setsid()?;
    let main = Channel::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    nix::unistd::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let (Start { level, layout }, mut descriptors) = main.receive()?;
    let side = Channel::from(descriptors.pop().context("the runner sent no side channel")?);
    match level {
        #[cfg(target_os = "linux")]
        Level::Full => crate::full::serve(&layout, &main, &side),
        #[cfg(not(target_os = "linux"))]
        Level::Full => announce::<()>(&main, Err(anyhow!("only Linux has namespaces"))).map(drop),
        Level::Confined | Level::Env => lower::serve(level, &layout, &main, &side),
    }
}

/// Tells the runner how the set-up went. The doors come back, because they must stay open here too.
pub fn announce<T>(main: &Channel, made: Result<(T, Vec<(Door, OwnedFd)>)>) -> Result<(T, Vec<OwnedFd>)> {
    match answer(made) {
        Ok((state, doors)) => {
            let (kinds, sockets): (Vec<_>, Vec<_>) = doors.into_iter().unzip();
            main.send(&Ready::Ok(kinds), &sockets.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
            Ok((state, sockets))
        }
        Err(error) => main.send(&Ready::Err(error.clone()), &[]).and(Err(anyhow!(error))),
    }
}
