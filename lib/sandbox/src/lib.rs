//! Runs one command in a sandbox: a [`Spec`] goes in and an [`Exit`] comes out. It knows nothing of tests.
//!
//! A [`Sandbox`] is the runner's handle on one warm worker process. The worker builds what is costly
//! once, from a [`Layout`], and makes the rest afresh for each command.

mod channel;
pub mod files;
mod full;
mod handle;
mod layout;
pub mod paths;
mod process;
mod protocol;
mod spec;
#[allow(unsafe_code)]
mod sys;
#[cfg(debug_assertions)]
pub mod unguard;
mod watch;
mod worker;

pub use full::stand_in_owner;
pub use handle::Sandbox;
pub use layout::{Access, Cover, Layout, Limits, Mount, Network, Program, Programs};
pub use process::pin_runner_state;
pub use spec::{Blocked, BlockedKind, Changes, End, Exit, Forking, Io, Role, Services, Spec, Traces, TreeMode};
pub use worker::{WORKER_FLAG, serve};
