//! Warnings that a finished run can give about the config: entries that do nothing, and a setting
//! that would save time.

use std::collections::{BTreeMap, HashSet};

use gate_config::{Config, OverrideIndex, Source, TestIds};
use gate_report::{NoteKind, TestResult};

use crate::discover::TestBatch;
use crate::schedule::Done;

/// Below this, a process's start-up is what any program costs.
const SLOW_START: f64 = 0.02;
/// Fewer tests than this can all be slow for reasons of their own.
const FEWEST_TESTS: usize = 5;
const WORTH_SAYING: f64 = 1.0;

/// A warning for each `known` entry that excused nothing. `tests` must be a whole run.
pub fn stale_entries(config: &Config, tests: &[TestResult], listed: &TestIds) -> Vec<String> {
    let index = OverrideIndex::new(&config.overrides);
    let mut used = HashSet::new();
    let mut not_all_ran = HashSet::new();
    for test in tests {
        let overrides = index.excusing(&test.id, listed);
        let notes = test.notes.iter().filter(|note| note.kind == NoteKind::Known);
        for (kind, target) in notes.filter_map(|note| note.target.split_once(':')) {
            used.extend(index.covering(&overrides, kind, target));
        }
        if test.outcome.is_none() {
            not_all_ran.extend(overrides);
        }
    }
    let Source { name, text } = &config.source;
    // Counting lines anew for each of thousands of entries would take quadratic time.
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut warnings = Vec::new();
    for (place, entry) in config.overrides.iter().enumerate() {
        let line = line_ends.partition_point(|end| *end < entry.span().start) + 1;
        for (number, known) in entry.known.iter().enumerate() {
            let is_used = used.contains(&(place, number));
            if !is_used && !not_all_ran.contains(&place) && !known.is_poison() {
                warnings.push(format!(
                    "{name}:{line}: the known leak \"{known}\" is stale, as no test made it; remove it"
                ));
            }
        }
    }
    warnings
}

/// Advice to share a process, if that would save much. What even a package's quickest test takes is
/// start-up, which a shared process would pay once.
pub fn slow_start(
    batches: &[TestBatch],
    done: &[Done],
    could_share: &dyn Fn(&TestBatch) -> bool,
) -> Option<String> {
    let mut packages: BTreeMap<_, Vec<&TestResult>> = BTreeMap::new();
    let is_alone = |batch: &TestBatch| batch.cases.len() == 1 && could_share(batch);
    for (batch, done) in batches.iter().zip(done).filter(|(batch, _)| is_alone(batch)) {
        let ran = done
            .attempts
            .iter()
            .map(|attempts| &attempts[0].result)
            .filter(|entry| entry.outcome.is_some() && !entry.cached);
        packages.entry((batch.suite, batch.target())).or_default().extend(ran);
    }
    let costs = packages.values().filter(|tests| tests.len() >= FEWEST_TESTS).filter_map(|tests| {
        let quickest = tests.iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
        let package = quickest.id.strip_suffix(&quickest.name)?;
        (quickest.seconds >= SLOW_START).then_some((
            quickest.seconds * (tests.len() - 1) as f64,
            quickest,
            package,
        ))
    });
    let costs: Vec<_> = costs.collect();
    let spent: f64 = costs.iter().map(|(cost, ..)| cost).sum();
    let total: f64 = done
        .iter()
        .flat_map(|done| &done.attempts)
        .filter(|attempts| !attempts[0].result.cached)
        .map(|attempts| attempts[0].result.seconds)
        .sum();
    let (_, quickest, package) = costs.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    (spent >= WORTH_SAYING && spent >= total / 4.0).then(|| {
        format!(
            "starting a process for each test took about {spent:.1}s of the tests' {total:.1}s, \
             at worst {:.0} ms each; to share one, add an [[override]] with \
             match = \"{package}*\" and sandbox = \"package\"",
            quickest.seconds * 1e3
        )
    })
}
