//! Finds the config that a red test needs, by trying it. No trial changes a status.
//!
//! Each failure gets two cheap looks: a run under the tracer, and a run of its package in one
//! process. Only what those or its output point to is tried further.

mod budget;
mod executor;
mod other_config;
mod private;
mod same_config;
mod wanted;
mod words;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, ensure};
use gate_report::{Fix, FixKind, Outcome, Status, TestResult, Triage};
use gate_trace::Seen;
use gate_workspace::{Event, Interrupted};

pub use budget::Budget;
use executor::{LONGEST_TEST, Start};
use other_config::OtherConfig;
use wanted::Wanted;

use crate::discover::{Runner, TestBatch};
use crate::prepare::Tests;
use crate::sharing::divide;

/// Of the files that one test asked for and no trial may show.
const MOST_WITHHELD: usize = 3;
/// The same fixes are tried in vain for at most so many tests.
const MOST_FAILURES: usize = 2;

/// One stage's trials.
struct Trials<'a> {
    tests: &'a Tests<'a>,
    budget: &'a mut Budget,
    batches: &'a [TestBatch],
    entries: HashMap<&'a str, &'a TestResult>,
    /// The red ones that are worth a trial.
    open: Vec<&'a TestResult>,
    fixed: HashMap<String, BTreeSet<Fix>>,
    wanted: HashMap<String, Wanted>,
}

/// Adds to the red entries of a stage that is not live. An error leaves what was found until then.
pub fn try_fixes(
    runner: Runner,
    tests: &Tests,
    budget: &mut Budget,
    batches: &[TestBatch],
    entries: &mut [TestResult],
) -> Result<()> {
    let open = in_turn(entries.iter().filter(|entry| is_open(entry)));
    if open.is_empty() {
        return Ok(());
    }
    let workspace = tests.context.workspace;
    workspace.notify(Event::Triaging("failures with likely fixes"));
    let mut trials = Trials {
        tests,
        budget,
        batches,
        entries: entries.iter().map(|entry| (entry.id.as_str(), entry)).collect(),
        open,
        fixed: HashMap::new(),
        wanted: HashMap::new(),
    };
    let tried = trials.look().and_then(|()| trials.show_what_was_wanted(runner));
    let Trials { fixed, wanted, .. } = trials;
    for entry in entries {
        if let Some(fixes) = fixed.get(&entry.id) {
            words::add_fixes(workspace, entry, fixes);
        } else if let Some(wanted) = wanted.get(&entry.id) {
            for (path, why) in wanted.withheld.iter().take(MOST_WITHHELD) {
                words::add_withheld(entry, path, why);
            }
            entry.hints.extend(wanted.refused.as_deref().map(words::for_a_refused_write));
        }
    }
    tried
}

/// A hang would cost its timeout again, and a flaky test may pass with anything.
fn is_open(entry: &TestResult) -> bool {
    let has_failed = match entry.status {
        Status::Fail => true,
        Status::Error => entry.leaks.is_empty(),
        Status::Leak => entry.outcome == Some(Outcome::Fail),
        _ => false,
    };
    has_failed && entry.triage != Some(Triage::Flaky) && entry.seconds < LONGEST_TEST.as_secs_f64()
}

/// The first of each package, then the second of each, so that one fault can't use up the budget.
fn in_turn<'a>(entries: impl Iterator<Item = &'a TestResult>) -> Vec<&'a TestResult> {
    let mut counts = HashMap::new();
    let mut turns: Vec<_> = entries
        .map(|entry| (*counts.entry(package_of(entry)).and_modify(|n| *n += 1).or_insert(0), entry))
        .collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, entry)| entry).collect()
}

/// The start that its id shares with its neighbours', up to and with a `::`.
fn package_of(entry: &TestResult) -> Option<&str> {
    let before_name = entry.id.strip_suffix(&entry.name).filter(|start| start.ends_with("::"));
    before_name.or_else(|| Some(&entry.id[..entry.id.find("::")? + 2]))
}

impl<'a> Trials<'a> {
    /// Takes the cheap looks, and follows up those in which a test passed.
    fn look(&mut self) -> Result<()> {
        let can_run_again = |batch: &&TestBatch| {
            self.tests.suites[batch.suite].suite.setup_and_teardown().is_none()
        };
        let batches = self.batches.iter().filter(can_run_again);
        let batch_of: HashMap<_, _> =
            batches.flat_map(|batch| batch.ids().into_iter().map(move |id| (id, batch))).collect();
        let mut shared = BTreeSet::new();
        for entry in self.open.clone() {
            // A leak speaks for itself.
            let batch = batch_of.get(entry.id.as_str()).filter(|_| entry.status == Status::Fail);
            let mut seen = Seen::default();
            if let Some(batch) = batch {
                if shared.insert((batch.suite, batch.target())) {
                    self.share(entry, batch)?;
                }
                if !self.fixed.contains_key(&entry.id) && self.budget.take_look(self.seconds(batch))
                {
                    seen = self.watch(entry, batch)?;
                }
            }
            let has_evidence = entry.status == Status::Error || !entry.hints.is_empty();
            if has_evidence || seen != Seen::default() {
                self.wanted.insert(entry.id.clone(), wanted::by(self.tests.context, entry, &seen));
            }
        }
        Ok(())
    }

    /// How long these tests should take in one process. The quickest's time is mostly start-up.
    fn seconds(&self, batch: &TestBatch) -> f64 {
        let entries = batch.cases.iter().filter_map(|case| self.entries.get(case.id.as_str()));
        let times: Vec<_> = entries.map(|entry| entry.seconds).collect();
        let quickest = times.iter().copied().reduce(f64::min).unwrap_or(0.0);
        quickest + times.iter().map(|time| time - quickest).sum::<f64>()
    }

    fn watch(&mut self, entry: &TestResult, batch: &TestBatch) -> Result<Seen> {
        let (entries, seen) =
            same_config::run(self.tests, std::slice::from_ref(batch), Start::Watched)?;
        if same_config::has_passed(&entries, &entry.id)
            && let Some(fix) = same_config::try_no_fork(self.tests, self.budget, batch, &entry.id)?
        {
            self.fixed.insert(entry.id.clone(), [fix].into());
        }
        Ok(seen)
    }

    /// Tries one process for the package that this entry and its batch belong to.
    fn share(&mut self, entry: &TestResult, own: &TestBatch) -> Result<()> {
        let is_neighbour = |it: &&TestBatch| (it.suite, it.target()) == (own.suite, own.target());
        let batches: Vec<_> = self.batches.iter().filter(is_neighbour).collect();
        let is_failure =
            |id: &&str| self.open.iter().any(|it| it.id == *id && it.status == Status::Fail);
        // Nothing runs before the first.
        let later = batches.iter().skip(1);
        let red = later
            .flat_map(|batch| batch.ids().into_iter().filter(is_failure).map(|id| (id, *batch)));
        let red: Vec<_> = red.collect();
        let cases = batches.iter().flat_map(|batch| batch.cases.clone()).collect();
        let package = TestBatch { suite: own.suite, cases };
        let Some(start) = package_of(entry) else { return Ok(()) };
        let seconds = self.seconds(&package);
        let parts = divide(self.tests, vec![package]).batches;
        // Coverage adds up every process, and this one would reach what the real run did not.
        let is_useless = parts.len() == batches.len() || self.tests.options.build_flags.cover;
        if red.is_empty() || is_useless || !self.budget.take_look(seconds) {
            return Ok(());
        }
        let mut green: Vec<_> = parts.iter().flat_map(TestBatch::ids).collect();
        green.retain(|id| self.entries.get(id).is_some_and(|it| it.status == Status::Pass));
        let fix = Fix { kind: FixKind::Package, target: format!("{start}*") };
        for id in same_config::try_sharing(self.tests, self.budget, &parts, red, &green)? {
            self.fixed.insert(id.into(), [fix.clone()].into());
        }
        Ok(())
    }

    fn show_what_was_wanted(&mut self, runner: Runner) -> Result<()> {
        let broken = self.entries.values().filter(|entry| entry.status == Status::Error);
        let broken = broken.map(|entry| entry.id.clone()).collect();
        let mut other = None;
        let mut outcome = Ok(());
        // How often each set of fixes has helped no one.
        let mut failures = BTreeMap::new();
        for entry in self.open.clone() {
            let fixes = self.wanted.get(&entry.id).map(|it| it.fixes.clone()).unwrap_or_default();
            let failed = failures.entry(fixes.clone()).or_insert(0);
            if fixes.is_empty() || self.fixed.contains_key(&entry.id) || *failed == MOST_FAILURES {
                continue;
            }
            ensure!(!self.budget.is_spent(), "their time or their runs were used up");
            let other = match &mut other {
                Some(other) => other,
                none => none.insert(OtherConfig::open(runner, self.tests, &broken)?),
            };
            match self.show(other, entry, fixes) {
                Ok(true) => {}
                Ok(false) => *failed += 1,
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) => {
                    *failed += 1;
                    outcome = Err(error);
                }
            }
        }
        outcome
    }

    /// Starts from these fixes, and says whether any were found to work.
    fn show(
        &mut self,
        other: &mut OtherConfig,
        entry: &'a TestResult,
        fixes: BTreeSet<Fix>,
    ) -> Result<bool> {
        let Some(fixes) = other.search(self.budget, entry, fixes)? else { return Ok(false) };
        let alike = self.alike(entry, &fixes);
        let ids = other.confirm(self.budget, &fixes, alike)?;
        self.fixed.extend(ids.iter().map(|id| (id.clone(), fixes.clone())));
        Ok(!ids.is_empty())
    }

    /// The entry, and the other open ones that its fixes may suit too.
    fn alike(&self, entry: &'a TestResult, fixes: &BTreeSet<Fix>) -> Vec<&'a TestResult> {
        let mut seconds = 0.0;
        let others = self.open.iter().copied().filter(|other| {
            let wanted = self.wanted.get(&other.id);
            other.id != entry.id
                && (other.status == Status::Error) == (entry.status == Status::Error)
                && !self.fixed.contains_key(&other.id)
                && wanted.is_none_or(|wanted| fixes.is_subset(&wanted.fixes))
        });
        let cheap = others.take_while(|other| {
            seconds += other.seconds;
            self.budget.is_cheap(seconds)
        });
        [entry].into_iter().chain(cheap).collect()
    }
}
