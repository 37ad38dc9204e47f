//! Divides the tests that were asked to share a process, where one process can't serve them all.
//!
//! A sandbox has one set of fakes and sees one list of leaks, and a command line has a limit. Tests
//! of one group depend on each other, so they always stay together.

use std::collections::{BTreeSet, HashMap};

use gate_exec::Service;
use gate_fakes::Rules;
use gate_suite::{Suite, TestCase};

use crate::discover::TestBatch;
use crate::prepare::Tests;
use crate::rules::TestRules;

/// Linux takes 128 KiB in one argument, and macOS 1 MiB in all of them and the environment.
const LONGEST_ARGUMENT: usize = 127 << 10;
const LONGEST_COMMAND: usize = 900 << 10;

const FOR_FAKES: &str = "its package ran in several processes, so that each test kept its own \
    fakes, services, `absent` and `known`";
const FOR_LENGTH: &str =
    "its package ran in several processes, as the names of its tests did not fit in one command";

/// The batches to run.
#[derive(Default)]
pub struct Divided {
    pub batches: Vec<TestBatch>,
    /// Why a test has fewer neighbours than was asked for, by its id.
    pub reasons: HashMap<String, &'static str>,
}

/// A test or a group, as places in a batch.
type Unit = Vec<usize>;

/// What the config says of a unit's sandbox.
struct Conditions {
    rules: Rules,
    services: Vec<Service>,
    absent: BTreeSet<String>,
    /// Its number in [`KnownSets`].
    known: usize,
}

/// Numbers each set of `known` entries, so that one with thousands is put together only once.
#[derive(Default)]
struct KnownSets {
    by_overrides: HashMap<BTreeSet<usize>, usize>,
    by_entries: HashMap<BTreeSet<String>, usize>,
}

impl KnownSets {
    fn number(&mut self, ids: &[&str], rules: &TestRules) -> usize {
        let overrides = ids.iter().flat_map(|id| rules.excusing(id)).collect();
        *self.by_overrides.entry(overrides).or_insert_with_key(|overrides| {
            let known = overrides.iter().flat_map(|place| &rules.index.all[*place].known);
            let entries = known.filter(|known| !known.is_poison()).map(ToString::to_string);
            let next = self.by_entries.len();
            *self.by_entries.entry(entries.collect()).or_insert(next)
        })
    }
}

impl Conditions {
    fn of(unit: &Unit, cases: &[TestCase], rules: &TestRules, sets: &mut KnownSets) -> Self {
        let ids: Vec<_> = unit.iter().map(|place| cases[*place].id.as_str()).collect();
        let settings = rules.settings(&ids, &cases[0].folder);
        Self {
            rules: settings.rules,
            services: settings.services,
            absent: settings.absent.into_iter().collect(),
            known: sets.number(&ids, rules),
        }
    }

    fn can_share_with(&self, other: &Self) -> bool {
        (&self.absent, &self.known, &self.services)
            == (&other.absent, &other.known, &other.services)
            && self.rules.are_same_as(&other.rules)
            && !self.rules.remember_calls_of_some_tests()
    }
}

/// Divides each batch that needs it. Tests keep their order within a batch.
pub fn divide(tests: &Tests, batches: Vec<TestBatch>) -> Divided {
    let mut divided = Divided::default();
    for batch in batches {
        let units = units(&batch.cases);
        if units.len() == 1 {
            divided.batches.push(batch);
            continue;
        }
        let alike = by_conditions(units, &batch.cases, &tests.rules);
        let suite = &*tests.suites[batch.suite].suite;
        let parts: Vec<_> =
            alike.iter().flat_map(|units| by_length(units, &batch.cases, suite)).collect();
        if parts.len() > 1 {
            let reason = if alike.len() > 1 { FOR_FAKES } else { FOR_LENGTH };
            divided.reasons.extend(batch.cases.iter().map(|case| (case.id.clone(), reason)));
        }
        let part = |cases: Vec<&TestCase>| TestBatch {
            cases: cases.into_iter().cloned().collect(),
            suite: batch.suite,
        };
        divided.batches.extend(parts.into_iter().map(part));
    }
    divided
}

/// Each test by itself, or with its group.
pub fn units(cases: &[TestCase]) -> Vec<Unit> {
    let mut units: Vec<Unit> = Vec::new();
    let mut of_group = HashMap::new();
    for (place, case) in cases.iter().enumerate() {
        let group = case.group.as_ref();
        let index = group.map_or(units.len(), |it| *of_group.entry(it).or_insert(units.len()));
        match units.get_mut(index) {
            Some(unit) => unit.push(place),
            None => units.push(vec![place]),
        }
    }
    units
}

/// Sorts units into those that one sandbox can serve.
pub fn by_conditions(units: Vec<Unit>, cases: &[TestCase], rules: &TestRules) -> Vec<Vec<Unit>> {
    let mut parts: Vec<(Conditions, Vec<Unit>)> = Vec::new();
    let mut sets = KnownSets::default();
    // The places of the parts, by what overrides say of them.
    let mut places: HashMap<_, Vec<usize>> = HashMap::new();
    for unit in units {
        let own = Conditions::of(&unit, cases, rules, &mut sets);
        let alike = places.entry((own.absent.clone(), own.known)).or_default();
        match alike.iter().find(|place| parts[**place].0.can_share_with(&own)) {
            Some(place) => parts[*place].1.push(unit),
            None => {
                alike.push(parts.len());
                parts.push((own, vec![unit]));
            }
        }
    }
    parts.into_iter().map(|(_, units)| units).collect()
}

/// Halves the units until each part's command fits.
fn by_length<'a>(units: &[Unit], all: &'a [TestCase], suite: &dyn Suite) -> Vec<Vec<&'a TestCase>> {
    let places: BTreeSet<_> = units.iter().flatten().collect();
    let cases: Vec<_> = places.into_iter().map(|place| &all[*place]).collect();
    let fits = || {
        let argv = suite.command(&cases).argv;
        // Each argument also takes a pointer and a final zero.
        let sizes = argv.iter().map(|word| word.len() + size_of::<usize>() + 1);
        sizes.clone().all(|size| size <= LONGEST_ARGUMENT)
            && sizes.sum::<usize>() <= LONGEST_COMMAND
    };
    if units.len() == 1 || fits() {
        return vec![cases];
    }
    units.chunks(units.len().div_ceil(2)).flat_map(|half| by_length(half, all, suite)).collect()
}
