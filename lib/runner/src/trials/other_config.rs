//! Trials that show hidden files and programs. Each is a run with another config.
//!
//! They have a work dir of their own, so that nothing which was built from a hidden file can reach
//! a later verdict.

use std::collections::BTreeSet;

use anyhow::Result;
use gate_config::{Located, Name};
use gate_report::{Fix, FixKind, Outcome, Status, TestResult};
use gate_trace::Seen;
use gate_workspace::tree::Version;
use gate_workspace::{Interrupted, Operator, Workspace};
use tracing::debug;

use super::budget::Budget;
use super::executor::{Executors, Start};
use super::same_config::REPEATS;
use super::wanted;
use crate::discover::Runner;
use crate::prepare::Tests;
use crate::selection::Options;

/// How many hidden things in a row one test may turn out to need.
const MOST_ROUNDS: usize = 5;

/// The second workspace, and what its runs have in common.
pub struct OtherConfig<'a> {
    runner: Runner<'a>,
    tests: &'a Tests<'a>,
    workspace: Workspace<'a>,
    /// The ids of what did not build in the real run.
    broken: &'a BTreeSet<String>,
}

/// What came of one run.
struct Tried {
    /// The entries of those that are still red, or of what stands in their way now.
    red: Vec<TestResult>,
    /// The ids of those that passed or built.
    fixed: BTreeSet<String>,
    seen: Seen,
}

impl<'a> OtherConfig<'a> {
    /// Copies the project once more.
    pub fn open(
        runner: Runner<'a>,
        tests: &'a Tests,
        broken: &'a BTreeSet<String>,
    ) -> Result<Self> {
        let Workspace { host, cancel, project, config, .. } = tests.context.workspace;
        let operator = Operator { host, cancel, observer: &|_| {} };
        let version = tests.options.commit.as_deref().map_or(Version::Working, Version::Commit);
        let workspace =
            Workspace::open(operator, project.clone(), config.clone(), version, "trial")?;
        Ok(Self { runner, tests, workspace, broken })
    }

    /// Adds to `fixes` until the entry passes, and then drops those that it can do without.
    pub fn search(
        &mut self,
        budget: &mut Budget,
        entry: &TestResult,
        mut fixes: BTreeSet<Fix>,
    ) -> Result<Option<BTreeSet<Fix>>> {
        let start = if entry.status == Status::Error { Start::Usual } else { Start::Watched };
        for _ in 0..MOST_ROUNDS {
            let tried = self.run(budget, &fixes, &[entry], start, 0)?;
            if !tried.fixed.is_empty() {
                return self.fewest(budget, entry, fixes).map(Some);
            }
            let before = fixes.len();
            for red in &tried.red {
                fixes.extend(wanted::by(self.tests.context, red, &tried.seen).fixes);
            }
            if fixes.len() == before || budget.is_spent() {
                break;
            }
        }
        Ok(None)
    }

    /// Leaves out halves, then quarters, and so on.
    fn fewest(
        &mut self,
        budget: &mut Budget,
        entry: &TestResult,
        mut fixes: BTreeSet<Fix>,
    ) -> Result<BTreeSet<Fix>> {
        let mut size = fixes.len();
        while size > 1 {
            size = size.div_ceil(2);
            for part in Vec::from_iter(fixes.clone()).chunks(size) {
                let rest: BTreeSet<_> =
                    fixes.iter().filter(|it| !part.contains(it)).cloned().collect();
                if !rest.is_empty()
                    && !budget.is_spent()
                    && !self.run(budget, &rest, &[entry], Start::Usual, 0)?.fixed.is_empty()
                {
                    fixes = rest;
                }
            }
        }
        Ok(fixes)
    }

    /// The ids of the entries that always pass with the fixes, and never without. They are all
    /// tests, or all builds.
    pub fn confirm(
        &mut self,
        budget: &mut Budget,
        fixes: &BTreeSet<Fix>,
        mut entries: Vec<&TestResult>,
    ) -> Result<BTreeSet<String>> {
        // A build is not flaky enough to be worth its cost again.
        let is_build = entries.iter().any(|entry| entry.status == Status::Error);
        for _ in 0..if is_build { 1 } else { REPEATS } {
            let fixed = self.run(budget, fixes, &entries, Start::Usual, 0)?.fixed;
            entries.retain(|entry| fixed.contains(&entry.id));
            if entries.is_empty() {
                return Ok(BTreeSet::new());
            }
        }
        // This copy may also have an edit that the real run lacked.
        let without = self.run(budget, &BTreeSet::new(), &entries, Start::Usual, REPEATS as u32)?;
        let is_steady = |red: &TestResult| red.retries.iter().all(|retry| retry.status.is_red());
        let steady = without.red.into_iter().filter(is_steady).map(|red| red.id);
        Ok(steady.filter(|id| entries.iter().any(|entry| entry.id == *id)).collect())
    }

    fn run(
        &mut self,
        budget: &mut Budget,
        fixes: &BTreeSet<Fix>,
        entries: &[&TestResult],
        start: Start,
        retries: u32,
    ) -> Result<Tried> {
        budget.count_run();
        let mut config = self.tests.context.workspace.config.clone();
        for Fix { kind, target } in fixes.iter().cloned() {
            match kind {
                FixKind::Tool => config.tools.push(Located::nowhere(Name(target))),
                _ => config.tree.include.push(Located::nowhere(target)),
            }
        }
        self.workspace.config = config;
        let ids: BTreeSet<_> = entries.iter().map(|entry| entry.id.clone()).collect();
        debug!("a trial of {ids:?} with {fixes:?}");
        let options = Options {
            stage: Some(entries[0].stage.clone()),
            level: Some(self.tests.context.sandbox.level),
            live: false,
            write_back: false,
            retries: Some(retries),
            ..self.tests.options.for_entries(entries)
        };
        let executors = Executors::new(start);
        let runner = Runner { executors: &executors, ..self.runner };
        let is_build = entries[0].status == Status::Error;
        let report = match is_build {
            true => runner.list(&self.workspace, &options)?,
            false => runner.run(&self.workspace, &options)?,
        };
        budget.start_clock();
        if self.workspace.cancel.is_set() {
            return Err(Interrupted.into());
        }
        let is_newly_broken =
            |it: &TestResult| it.status == Status::Error && !self.broken.contains(&it.id);
        let is_sound = report.error.is_none() && !report.tests.iter().any(is_newly_broken);
        let is_fixed = |id: &String| match report.tests.iter().find(|entry| entry.id == *id) {
            Some(entry) if !is_build => has_passed(entry),
            found => is_build && is_sound && found.is_none_or(|entry| !entry.status.is_red()),
        };
        let fixed: BTreeSet<_> = ids.iter().filter(|id| is_fixed(id)).cloned().collect();
        let is_open = |entry: &TestResult| {
            let is_asked = ids.contains(&entry.id) && !fixed.contains(&entry.id);
            (is_asked && entry.status.is_red()) || is_newly_broken(entry)
        };
        let red = report.tests.into_iter().filter(is_open).collect();
        Ok(Tried { red, fixed, seen: executors.into_seen() })
    }
}

/// A leak further on is another matter, which the test's next run names.
fn has_passed(entry: &TestResult) -> bool {
    let only_leaked = entry.status == Status::Leak && entry.broken.is_empty();
    entry.status == Status::Pass || (only_leaked && entry.outcome == Some(Outcome::Pass))
}
