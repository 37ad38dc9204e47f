//! Takes suites to the point where their tests can start: lists them all, and then selects, groups
//! and builds the tests of one stage at a time.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use gate_config::Scope;
use gate_report::LeftOut;
use gate_suite::{Context, Listing, Suite, TestCase};
use gate_workspace::cache::digest;
use gate_workspace::ends_the_run;
use tracing::debug;

use crate::builds::{self, Results, Targets};
use crate::choice::Choice;
use crate::discover::{NamedSuite, TestBatch};
use crate::rules::TestRules;
use crate::selection::Options;
use crate::shard::Splitter;

/// The tests of one run: their suites, what the config says of them, and which are asked for.
pub struct Tests<'a> {
    /// Where they are listed and built. It has no network, also for a live stage.
    pub context: &'a Context<'a>,
    pub options: &'a Options,
    pub suites: Vec<NamedSuite>,
    pub rules: TestRules<'a>,
}

/// One stage's tests, ready to start.
#[derive(Default)]
pub struct Prepared {
    pub batches: Vec<TestBatch>,
    /// What is still to be built, while the batches that don't need it run.
    pub deferred: Targets,
    /// Of what did not build or list.
    pub results: Results,
    pub left_out: Vec<LeftOut>,
    /// For the report.
    pub warnings: Vec<String>,
    /// Some selected tests fell to other shards.
    pub elsewhere: bool,
    /// A digest of the tests that were split between the shards.
    pub split: String,
}

/// How much of a stage to build.
#[derive(Clone, Copy, PartialEq)]
pub enum Building {
    Nothing,
    /// All that the first tests need. The rest is deferred.
    ToStart,
    Everything,
}

impl<'a> Tests<'a> {
    /// What the filters choose, going by the tests that have been listed.
    pub fn choice(&self) -> Choice<'a> {
        Choice::new(self.options, self.context.workspace, &self.rules.listed)
    }

    /// Lists the suites that `is_listed` picks, before any test runs: a filter or a `match` is
    /// judged against them all. Returns warnings for the report.
    pub fn list(&mut self, is_listed: impl Fn(&NamedSuite) -> bool) -> Result<Vec<String>> {
        let Options { args, filters, skips, only, .. } = self.options;
        let wanted = self.choice().wanted();
        self.suites.iter_mut().for_each(|named| named.suite.narrow(&wanted));
        let mut places: Vec<_> = (0..self.suites.len()).collect();
        places.retain(|place| is_listed(&self.suites[*place]));
        // One language's arguments would stop another's listing, so only the suites that have a
        // selected test get them. If none has, it may take the arguments to find one.
        let is_filtered = !filters.is_empty() || !skips.is_empty() || only.is_some();
        if !args.is_empty() && is_filtered && places.len() > 1 {
            self.list_each(&places)?;
            let choice = self.choice();
            let is_chosen = |place: &usize| {
                tests_of(&self.suites[*place]).any(|(suite, case)| choice.wants(suite, case))
            };
            if places.iter().any(is_chosen) {
                places.retain(is_chosen);
            }
        }
        let mut warnings = Vec::new();
        for place in places.iter().filter(|_| !args.is_empty()) {
            let NamedSuite { name, suite, .. } = &mut self.suites[*place];
            if !suite.add_args(args)? {
                warnings.push(format!("suite {name} takes no arguments, so it runs without them"));
            }
        }
        self.list_each(&places)?;
        let tests: Vec<_> = self.suites.iter().flat_map(tests_of).collect();
        warnings.extend(self.choice().idle_skips(&tests));
        Ok(warnings)
    }

    fn list_each(&mut self, places: &[usize]) -> Result<()> {
        let mut context = self.context.with_new_worker();
        for place in places {
            let named = &mut self.suites[*place];
            named.listing = match named.suite.list(&mut context) {
                Err(error) if ends_the_run(&error) => return Err(error),
                listed => Some(listed.map_err(|error| format!("{error:#}"))),
            };
        }
        let tests = self.suites.iter().flat_map(tests_of);
        self.rules.set_listed(tests.map(|(_, case)| case.id.clone()).collect());
        Ok(())
    }

    /// If a filter selects none of the tests that would run, drops them all and says so. What could
    /// not be listed may hold its tests, and is red or exit 3 by itself.
    pub fn drop_if_unmatched(&mut self, would_run: impl Fn(&NamedSuite) -> bool) -> Option<String> {
        let mut tests = Vec::new();
        for suite in self.suites.iter().filter(|suite| would_run(suite)) {
            suite.listing.as_ref()?.as_ref().ok().filter(|listing| listing.broken.is_empty())?;
            tests.extend(tests_of(suite));
        }
        let complaint = self.choice().unmatched(&tests)?;
        for listing in self.suites.iter_mut().flat_map(|suite| &mut suite.listing).flatten() {
            // A package with no tests stays, since it is red if it doesn't build.
            listing.cases.retain(|case| case.build_only);
        }
        Some(complaint)
    }

    /// Takes the listed tests of one stage.
    pub fn prepare(&mut self, stage: &str, building: Building) -> Result<Prepared> {
        let mut prepared = Prepared::default();
        let mut targets = Targets::default();
        let choice = self.choice();
        let mut shard =
            self.options.shard.map(|(own, of)| (own, Splitter::new(of, &self.options.times)));
        for (index, suite) in self.suites.iter_mut().enumerate() {
            let Listing { cases, broken, left_out } =
                match suite.listing.take_if(|_| suite.stage == stage) {
                    Some(Ok(listing)) => listing,
                    unlisted => {
                        prepared.results.errors.extend(unlisted.and_then(Result::err));
                        continue;
                    }
                };
            let skipped = Vec::from_iter(cases.iter().filter(|it| choice.skips(&*suite.suite, it)));
            if !skipped.is_empty() && suite.suite.keep_from_running(&skipped) {
                suite.skipped = Some(digest(&Vec::from_iter(skipped.iter().map(|it| &it.id))));
            }
            let cases = choose(cases, &*suite.suite, &choice, &mut prepared.warnings);
            let scope = if suite.suite.must_share() { Scope::Package } else { suite.scope };
            let groups = group(cases, scope, &self.rules).into_iter();
            let mut batches: Vec<_> =
                groups.map(|cases| TestBatch { suite: index, cases }).collect();
            if let Some((own, splitter)) = &mut shard {
                let ids: Vec<_> = batches.iter().map(TestBatch::ids).collect();
                prepared.split = digest(&(&prepared.split, &ids));
                let mut owners = splitter.split(&ids).into_iter();
                let others = batches.extract_if(.., |_| owners.next() != Some(*own));
                prepared.elsewhere |= others.filter(is_a_test).count() > 0;
            }
            targets.add(index, batches.iter().map(TestBatch::target));
            let is_sound =
                |batch: &TestBatch| broken.iter().all(|it| it.target != Some(batch.target()));
            prepared.batches.extend(batches.into_iter().filter(is_a_test).filter(is_sound));
            let entries =
                broken.into_iter().map(|failure| builds::entry(self.context, suite, failure));
            prepared.results.entries.extend(entries);
            prepared.left_out.extend(left_out);
        }
        debug!("stage {stage} has {} sandboxes to run", prepared.batches.len());
        for batch in &prepared.batches {
            self.rules.read_files_in(&batch.cases[0].folder)?;
        }
        if building == Building::ToStart {
            prepared.deferred = targets.defer(&prepared.batches, &self.suites, self.context);
        }
        if building != Building::Nothing {
            let built = targets.build(&self.suites, &mut self.context.with_new_worker())?;
            prepared.batches.retain(|batch| !built.failed.include(batch));
            prepared.results.append(built.results);
        }
        Ok(prepared)
    }
}

/// The tests that a suite has listed, each with that suite.
fn tests_of(named: &NamedSuite) -> impl Iterator<Item = (&dyn Suite, &TestCase)> {
    let cases = named.listing.iter().flatten().flat_map(|listing| &listing.cases);
    cases.filter(|case| !case.build_only).map(|case| (&*named.suite as &dyn Suite, case))
}

fn is_a_test(batch: &TestBatch) -> bool {
    !batch.cases[0].build_only
}

fn group_of(case: &TestCase) -> (usize, Option<String>) {
    (case.target, case.group.clone())
}

/// Keeps the selected tests. The tests of a group depend on each other, so if any is wanted all
/// are, but for those that `--skip` names.
fn choose(
    mut cases: Vec<TestCase>,
    suite: &dyn Suite,
    choice: &Choice,
    warnings: &mut Vec<String>,
) -> Vec<TestCase> {
    let grouped = cases.iter().filter(|case| case.group.is_some() && choice.wants(suite, case));
    let wanted_groups: BTreeSet<_> = grouped.map(group_of).collect();
    cases.retain_mut(|case| {
        case.part = choice.part(suite, case);
        if !wanted_groups.contains(&group_of(case)) {
            return choice.wants(suite, case);
        }
        let is_skipped = choice.skips(suite, case);
        if is_skipped && case.is_inseparable {
            let why = "its runner can't be asked for the others without it";
            warnings.push(format!("{} runs in spite of --skip: {why}", case.id));
        }
        !is_skipped || case.is_inseparable
    });
    cases
}

/// Sorts tests into sandboxes.
fn group(cases: Vec<TestCase>, scope: Scope, rules: &TestRules) -> Vec<Vec<TestCase>> {
    let mut batches: Vec<Vec<TestCase>> = Vec::new();
    let mut shared = HashMap::new();
    for case in cases {
        let key = match rules.scope(&case.id).unwrap_or(scope) {
            Scope::Package => Some((case.target, None)),
            Scope::Test => case.group.is_some().then(|| group_of(&case)),
        };
        let place = key.map_or(batches.len(), |key| *shared.entry(key).or_insert(batches.len()));
        match batches.get_mut(place) {
            Some(batch) => batch.push(case),
            None => batches.push(vec![case]),
        }
    }
    batches
}
