//! Runs one command in a sandbox: a [`Spec`] goes in and an [`Exit`] comes out. It knows nothing of
//! tests.
//!
//! A [`Sandbox`] is the runner's handle on one warm worker process. The worker builds what is
//! costly once, from a [`Layout`], and gives each command the rest as new.

mod channel;
mod descendants;
pub mod external_dirs;
pub mod files;
#[cfg(target_os = "linux")]
mod forks;
#[cfg(target_os = "linux")]
mod full;
mod handle;
mod layout;
#[cfg(target_os = "linux")]
mod locales;
mod lower;
mod monitor;
pub mod paths;
mod probe;
mod process;
mod protocol;
mod raw_paths;
mod reads;
#[cfg(target_os = "linux")]
mod seccomp;
mod spec;
mod stand_in;
#[cfg(target_os = "linux")]
mod startup_changes;
#[allow(unsafe_code)]
mod sys;
#[cfg(target_os = "linux")]
mod tracer;
mod tree_changes;
#[cfg(debug_assertions)]
pub mod unguard;
mod worker;

pub use channel::Channel;
pub use descendants::{adopt_orphans, end_all};
#[cfg(target_os = "linux")]
pub use full::mounts;
pub use handle::Sandbox;
pub use layout::{Access, Cover, Layout, Limits, Mount, Network, Program, Programs};
#[cfg(target_os = "linux")]
pub use lower::confined::landlock_abi;
pub use lower::{empty_shared_caches, shared_caches};
pub use probe::probe;
pub use process::{end_by_signal, pin_runner_state, run_in_place};
pub use protocol::WORKER_FLAG;
pub use reads::{Origin, Read, Reads, Use};
#[cfg(target_os = "linux")]
pub use seccomp::bpf;
pub use spec::{
    Blocked, BlockedKind, Changes, DeadEnd, End, Exit, FakeServer, Forking, Interference, Io, Role,
    Spec, Traces, TreeMode,
};
pub use stand_in::stand_in_owner;
pub use sys::is_signal_ignored;
#[cfg(target_os = "linux")]
pub use sys::ptrace;
pub use tree_changes::{Changed, TreeChanges};
pub use worker::serve;
