//! Takes a workspace to a report: stage by stage, list, select, build, run, judge and triage.

mod advice;
mod attempt;
mod base;
mod builds;
mod execute;
mod frame;
mod hints;
mod judge;
mod lower;
mod needs;
pub mod past;
mod pool;
mod prepare;
mod rules;
mod selection;
mod shard;
mod single;
mod stages;
mod triage;
mod unit;
mod verdict;

use std::collections::HashMap;
use std::time::Duration;

use gate_config::{Glob, Level};

pub use single::{Single, SingleRun, Streams, run_single};
pub use stages::{list, run};

use crate::suites::Flavor;

/// What the command line asks of a run.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub filters: Vec<Glob>,
    /// Only these ids, and the tests of any that is a package's.
    pub only: Option<Vec<String>>,
    pub jobs: usize,
    pub timeout: Option<Duration>,
    pub level: Option<Level>,
    pub flavor: Flavor,
    pub stage: Option<String>,
    pub live: bool,
    /// The commit under test, if that is not the working tree.
    pub commit: Option<String>,
    /// The commit to compare failures with.
    pub base: Option<String>,
    /// One unless given.
    pub retries: Option<u32>,
    /// As (which, of how many), counted from 1.
    pub shard: Option<(u32, u32)>,
    /// Seconds by id, from an earlier report, for balancing shards.
    pub times: HashMap<String, f64>,
    /// The command line that runs this project the same way, to which a test's id is added.
    pub rerun: Vec<String>,
}
