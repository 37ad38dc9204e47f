//! Real servers beside a test: `[[service]]`.
//!
//! A `keeper` is a process in a sandbox that starts services, watches them and stops them. For most
//! services it runs in the test's own sandbox, where a `supervisor` starts it and then the test.
//! One with `reset` is `kept` in a sandbox of its own, and a `relay` leads the test's port there, as
//! it does to a `host_port`. What `prepare` makes is stored as an `archive`.

mod archive;
mod definition;
pub(crate) mod job;
mod keeper;
pub(crate) mod kept;
pub(crate) mod relay;
pub(crate) mod report;
pub(crate) mod setup;
mod supervisor;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::anyhow;

pub(crate) use definition::Kind;
pub use definition::Service;
pub use job::SERVICES_FLAG;
pub(crate) use keeper::connect;

/// Runs the role that follows [`SERVICES_FLAG`] on the command line.
pub fn serve_services(args: &[OsString]) -> ExitCode {
    let served = job::Job::from_environment().and_then(|job| match args {
        [role, command @ ..] if role == job::SUPERVISE => supervisor::run(command),
        [role] if role == job::KEEP => keeper::keep(&job).map(|()| ExitCode::SUCCESS),
        [role] if role == job::PREPARE => keeper::prepare(&job).map(|()| ExitCode::SUCCESS),
        _ => Err(anyhow!("{SERVICES_FLAG} is for the gate's own use")),
    });
    served.unwrap_or_else(|error| {
        eprintln!("gate: {error:#}");
        ExitCode::FAILURE
    })
}
