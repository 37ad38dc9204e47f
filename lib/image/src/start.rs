//! Starts the gate again, with the same arguments, where the image is the machine's system.
//!
//! That takes two steps, since only a process with one thread can make a user namespace: a fresh
//! gate makes the root folder, and then becomes the gate that runs the tests.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use gate_workspace::host::{Host, OUTSIDE_FLAG};
use gate_workspace::process;
use gate_workspace::project::Project;

use crate::plan::Plan;
use crate::store::Unpacked;

/// `gate --enter-image PLAN ARGS…` runs `gate ARGS…` on an image. With no more arguments it only
/// tries whether this machine would let it.
pub const ENTER_FLAG: &str = "--enter-image";

/// Fails, with the kernel's reason, where no image can be entered.
pub fn check_machine(host: &Host) -> Result<()> {
    let output = process::run(Command::new(&host.gate).arg0("gate").arg(ENTER_FLAG))?;
    let why = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", why.trim().trim_start_matches("gate: "));
    Ok(())
}

/// Returns only if the gate can't be started. `own` has further paths that it must still reach.
pub fn start_again(
    host: &Host,
    project: &Project,
    image: &Unpacked,
    own: Vec<PathBuf>,
) -> Result<Infallible> {
    let plan = Plan::new(host, project, image, own)?;
    let plan = serde_json::to_string(&plan).context("with `image`, paths must be UTF-8")?;
    let mut gate = Command::new(&host.gate);
    gate.arg0("gate").args([ENTER_FLAG, &plan]).args(std::env::args_os().skip(1));
    Err(gate.exec()).context("start the gate on the image")
}

/// Takes the arguments from [`ENTER_FLAG`] or [`OUTSIDE_FLAG`] on.
pub fn serve(args: &[OsString]) -> ExitCode {
    const NO_VERDICT: u8 = 3;
    perform(args).map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("gate: {error:#}");
        NO_VERDICT.into()
    })
}

#[cfg(target_os = "linux")]
fn perform(args: &[OsString]) -> Result<()> {
    let mut command = match args {
        [flag, program, ..] if flag == OUTSIDE_FLAG => {
            crate::root::leave()?;
            Command::new(program)
        }
        [_, plan, ..] => {
            let plan: Plan = serde_json::from_slice(plan.as_encoded_bytes())?;
            let mut gate = Command::new(crate::root::enter(&plan).context("enter the image")?);
            for (name, value) in plan.env {
                match value {
                    Some(value) => gate.env(name, value),
                    None => gate.env_remove(name),
                };
            }
            gate
        }
        _ => return crate::root::make_namespace(),
    };
    let error = command.args(&args[2..]).exec();
    Err(error).with_context(|| format!("start {}", command.get_program().display()))
}

#[cfg(not(target_os = "linux"))]
fn perform(_: &[OsString]) -> Result<()> {
    anyhow::bail!("{ENTER_FLAG} and {OUTSIDE_FLAG} need Linux")
}
