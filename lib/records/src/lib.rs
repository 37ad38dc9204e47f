//! `gate --records`: the health check of the operator's live state.
//!
//! Live state must never move a verdict, so nothing on the run path imports this crate. It only
//! looks: it writes nothing, connects to nothing, runs no program, and reports names, never values.

mod age;
mod example;
mod exposure;
mod find;
mod health;
mod parse;
mod problems;
mod read;
mod record;
mod rules;
mod schema;
mod secrets;
mod shape;
mod show;
mod table;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gate_config::{Config, ConfigError};

pub use health::{Exposure, Health, Kind, Machine, Problem, RuleSummary, Run, State};
use problems::Problems;

/// TOML's dotted keys can nest thousands deep, and its parser recurses before our limit applies.
const STACK_BYTES: usize = 64 << 20;

/// What to check.
pub struct Subject<'a> {
    /// What `~/` stands for.
    pub home: Option<&'a Path>,
    /// What relative patterns start from.
    pub project: &'a Path,
    /// The operator's environment. The process's own is never read.
    pub env: &'a BTreeMap<OsString, OsString>,
    /// A broken config is a problem, and the check goes on with the built-in rules.
    pub config: Result<&'a Config, &'a ConfigError>,
    /// Tracked files, relative to `project`, among which examples are found.
    pub tracked: &'a [PathBuf],
    /// Programs to look for.
    pub programs: &'a [&'a str],
    pub machine: Machine,
    pub state: GateState,
}

/// The gate's own files, as the caller found them.
#[derive(Clone, Debug, Default)]
pub struct GateState {
    pub cache: PathBuf,
    pub cache_bytes: u64,
    pub abandoned: Vec<PathBuf>,
    pub runs: Vec<PastRun>,
    /// Files that couldn't be read, and why. Each is a problem.
    pub unreadable: Vec<(PathBuf, String)>,
}

#[derive(Clone, Debug)]
pub struct PastRun {
    pub finished: SystemTime,
    pub verdict: String,
    pub tests: usize,
    pub leaks: Vec<String>,
    pub flaky: Vec<String>,
}

/// Checks everything. Whatever goes wrong on the way is a problem in the result.
pub fn check(subject: Subject) -> Health {
    let mut problems = Problems::default();
    for (path, why) in &subject.state.unreadable {
        problems.add(path, Kind::Unreadable, show::text(why));
    }
    let check_files = || {
        example::check_tracked(&subject, &mut problems);
        let rules = rules::gather(&subject, &mut problems);
        rules.iter().map(|rule| record::check_all(rule, &subject, &mut problems)).collect()
    };
    let records = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, check_files);
        thread.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let records = records.unwrap_or_else(|error| {
        problems.add(subject.project, Kind::Limit, format!("no record was checked: a thread can't start: {error}"));
        Vec::new()
    });
    let (problems, omitted) = problems.finish();
    let exposure = exposure::survey(&subject);
    Health { schema: 1, problems, omitted, records, machine: subject.machine, exposure, state: subject.state.into() }
}
