//! What the gate remembers of a checkout's last runs. It orders tests and serves `--failed`; it never moves a verdict.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use gate_report::{Report, Status, TestResult, Triage};
use serde::{Deserialize, Serialize};

use crate::cache::{self, Cache};

const RUNS_KEPT: usize = 5;
const NAMES_KEPT: usize = 50;
/// Quicker tests gain nothing from starting first.
const SLOW_SECONDS: f64 = 0.05;
const TIMES_KEPT: usize = 10_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Past {
    /// Newest first.
    pub runs: Vec<Run>,
    /// The ids that were red in the last run.
    pub red: Vec<String>,
    pub slow: HashMap<String, f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub finished: SystemTime,
    pub verdict: String,
    pub tests: usize,
    pub leaks: Vec<String>,
    pub flaky: Vec<String>,
}

/// `project` is its folder on the host.
fn file(cache: &Cache, project: &Path) -> PathBuf {
    cache.checkout(project).join("past")
}

impl Past {
    pub fn read(cache: &Cache, project: &Path) -> Self {
        cache::recall(&file(cache, project), "").unwrap_or_default()
    }

    pub fn add(cache: &Cache, project: &Path, report: &Report) -> Result<()> {
        let mut past = Self::read(cache, project);
        let ids = |keep: fn(&TestResult) -> bool| {
            report.tests.iter().filter(move |test| keep(test)).map(|test| test.id.clone())
        };
        let run = Run {
            finished: SystemTime::now(),
            verdict: report.verdict.to_string(),
            tests: report.tests.len(),
            leaks: ids(|test| !test.leaks.is_empty()).take(NAMES_KEPT).collect(),
            flaky: ids(|test| test.triage == Some(Triage::Flaky)).take(NAMES_KEPT).collect(),
        };
        past.runs.insert(0, run);
        past.runs.truncate(RUNS_KEPT);
        // A test that was not run, or a run that ran nothing, says nothing about what is red.
        if report.tests.iter().any(|test| test.status != Status::NotRun) {
            let not_run: HashSet<_> = ids(|test| test.status == Status::NotRun).collect();
            past.red.retain(|id| not_run.contains(id));
            past.red.extend(ids(|test| test.status.is_red()));
        }
        for test in report.tests.iter().filter(|test| test.outcome.is_some()) {
            past.slow.remove(&test.id);
            if test.seconds >= SLOW_SECONDS && past.slow.len() < TIMES_KEPT {
                past.slow.insert(test.id.clone(), test.seconds);
            }
        }
        cache::remember(&file(cache, project), "", &past)
    }
}
