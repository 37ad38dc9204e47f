//! What the gate remembers of a checkout's last runs. It orders tests and serves `--failed`; it
//! never moves a verdict.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use gate_report::{Report, Status, TestResult, Triage, Verdict};
use gate_workspace::cache::{Cache, Key};
use serde::{Deserialize, Serialize};

use crate::selection::{Options, with_packages};

const RUNS_KEPT: usize = 5;
const NAMES_KEPT: usize = 50;
/// Quicker tests gain nothing from starting first.
const SLOW_SECONDS: f64 = 0.05;
const TIMES_KEPT: usize = 10_000;

/// What is kept of the runs of one project or plan.
#[derive(Default, Serialize, Deserialize)]
pub struct Past {
    /// Newest first.
    pub runs: Vec<Run>,
    /// The ids that were red when they last ran.
    pub red: Vec<String>,
    /// The seconds that each slow test took.
    pub slow: HashMap<String, f64>,
}

/// One run, as the health check shows it.
#[derive(Serialize, Deserialize)]
pub struct Run {
    /// When it ended.
    pub finished: SystemTime,
    /// As the report words it.
    pub verdict: String,
    /// How many entries its report had.
    pub tests: usize,
    /// The first ids of those that leaked.
    pub leaks: Vec<String>,
    /// The first ids of those that triage found flaky.
    pub flaky: Vec<String>,
}

fn file(cache: &Cache, project: &Path) -> PathBuf {
    cache.checkout(project).join("past")
}

impl Past {
    /// Empty if nothing is kept. `project` is a folder or a plan on the host.
    pub fn read(cache: &Cache, project: &Path) -> Self {
        Key::ALWAYS.recall(&file(cache, project)).unwrap_or_default()
    }

    /// Takes in a finished run.
    pub fn add(cache: &Cache, project: &Path, report: &Report, options: &Options) -> Result<()> {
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
        let mut red: BTreeSet<_> = past.red.drain(..).collect();
        // A pass at another commit says nothing of the working tree, nor one with `-short` of the
        // test without it.
        if options.commit.is_none() && options.args.is_empty() {
            forget_settled(&mut red, report, options);
        }
        red.extend(ids(|test| test.status.is_red()));
        past.red = red.into_iter().collect();
        for test in report.tests.iter().filter(|test| test.outcome.is_some() && test.part.is_none())
        {
            past.slow.remove(&test.id);
            if test.seconds >= SLOW_SECONDS && past.slow.len() < TIMES_KEPT {
                past.slow.insert(test.id.clone(), test.seconds);
            }
        }
        Key::ALWAYS.remember(&file(cache, project), &past)
    }
}

/// Takes out the tests that this run judged whole, and those that it shows to be gone. The rest are still
/// red.
fn forget_settled(red: &mut BTreeSet<String>, report: &Report, options: &Options) {
    if red.is_empty() {
        return;
    }
    let (judged, not_run): (Vec<_>, Vec<_>) =
        report.tests.iter().partition(|test| test.status != Status::NotRun && test.part.is_none());
    let is_complete = report.error.is_none()
        && report.verdict != Verdict::Interrupted
        && judged.iter().all(|test| test.status != Status::Error);
    let judged: HashSet<_> = judged.iter().map(|test| test.id.as_str()).collect();
    let not_run: HashSet<_> = not_run.iter().flat_map(|test| with_packages(&test.id)).collect();
    let only: Option<HashSet<_>> =
        options.only.as_ref().map(|ids| ids.iter().map(String::as_str).collect());
    let was_wanted = |id: &str| {
        options.is_unfiltered()
            && only.iter().all(|ids| with_packages(id).any(|name| ids.contains(name)))
    };
    let is_gone = |id: &str| is_complete && was_wanted(id) && !not_run.contains(id);
    red.retain(|id| !judged.contains(id.as_str()) && !is_gone(id));
}
