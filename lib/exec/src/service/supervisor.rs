//! The first process of a test that has services in its sandbox. It starts their keeper and then
//! the test, and ends as the test did.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use gate_sandbox::{Channel, End, Spec, end_by_signal, run_in_place};

use super::job::{self, Order, Outcome};
use super::report;

/// The role [`job::SUPERVISE`].
pub fn run(command: &[OsString]) -> Result<ExitCode> {
    let (control, far_end) = Channel::pair()?;
    let gate = std::env::args_os().next().context("this program has no name")?;
    // In a group of its own, it gets none of the signals that are meant for the test's.
    let mut keeper = Command::new(gate)
        .args([job::SERVICES_FLAG, job::KEEP])
        .stdin(OwnedFd::from(far_end))
        .process_group(0)
        .spawn()
        .context("start the services")?;
    let outcome = || match control.try_receive::<Outcome>() {
        Ok(Some((outcome, _))) => outcome,
        _ => Err("the process that watches the services was ended".into()),
    };

    let mut end = End::Code(1);
    let mut watched = outcome();
    if watched.is_ok() {
        // The test's time starts here.
        report::send("")?;
        end = run_test(command)?;
        control.send_unless_closed(&Order::Check)?;
        watched = outcome();
    }
    drop(control);
    watched.or_else(|failure| report::send(&failure))?;
    keeper.wait().context("stop the services")?;
    Ok(match end {
        End::Code(code) => (code as u8).into(),
        End::Signal(signal) => end_by_signal(signal),
        _ => ExitCode::FAILURE,
    })
}

fn run_test(command: &[OsString]) -> Result<End> {
    let spec = Spec {
        argv: command.into(),
        env: std::env::vars_os().filter(|(name, _)| name != job::VARIABLE).collect(),
        cwd: ".".into(),
        ..Spec::default()
    };
    let streams = [
        io::stdin().as_fd().try_clone_to_owned()?,
        io::stdout().as_fd().try_clone_to_owned()?,
        io::stderr().as_fd().try_clone_to_owned()?,
    ];
    run_in_place(&spec, streams)
}
