//! A throwaway repository with a throwaway operator, and what a run of the gate gave.

// Each feature uses its own few of these.
#![allow(dead_code, unused_imports)]

mod interrupt;
pub mod levels;
pub mod manual;
mod plugins;
mod repo;
mod run;
pub mod services;

pub use repo::{GATE, Repo, project_root};
pub use run::Run;
