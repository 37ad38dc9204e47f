//! Takes a stage's suites to the point where their tests can start: lists, selects, groups and builds.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use gate_config::{ConfigError, Scope};
use gate_report::{LeftOut, Status, TestResult, Triage};

use super::rules::Rulebook;
use super::selection::Selection;
use super::shard::Splitter;
use super::{Options, hints};
use crate::Interrupted;
use crate::cache::digest;
use crate::suites::{Broken, Case, Found};
use crate::world::{Desk, World};

/// The tests that share one sandbox.
pub struct Unit {
    /// Its place among the suites.
    pub suite: usize,
    pub cases: Vec<Case>,
}

#[derive(Default)]
pub struct Prepared {
    pub units: Vec<Unit>,
    /// An entry for each thing that did not build or list.
    pub broken: Vec<TestResult>,
    pub left_out: Vec<LeftOut>,
    /// Why this machine can't give some suite a verdict.
    pub errors: Vec<String>,
    /// Some selected tests fell to other shards.
    pub elsewhere: bool,
    /// A digest of the tests that were split between the shards.
    pub split: String,
}

pub struct Preparation<'a, 'w> {
    pub world: &'a World<'w>,
    pub options: &'a Options,
    pub stage: &'a str,
    /// Without it, only what naming the tests takes is built.
    pub build: bool,
}

impl Preparation<'_, '_> {
    pub fn prepare(&self, suites: &mut [Found], rulebook: &mut Rulebook) -> Result<Prepared> {
        let (mut prepared, mut desk) = (Prepared::default(), self.world.desk());
        let mut splitter = self.options.shard.map(|(_, of)| Splitter::new(of, &self.options.times));
        for (index, found) in suites.iter_mut().enumerate().filter(|(_, found)| found.stage == self.stage) {
            match self.add(index, found, &mut desk, rulebook, splitter.as_mut(), &mut prepared) {
                Err(error) if error.is::<ConfigError>() || error.is::<Interrupted>() => return Err(error),
                added => prepared.errors.extend(added.err().map(|error| format!("{error:#}"))),
            }
        }
        Ok(prepared)
    }

    fn add(
        &self,
        index: usize,
        found: &mut Found,
        desk: &mut Desk,
        rulebook: &mut Rulebook,
        splitter: Option<&mut Splitter>,
        prepared: &mut Prepared,
    ) -> Result<()> {
        let selection = Selection::new(self.options);
        self.options.only.iter().for_each(|ids| found.suite.narrow(ids));
        let mut listing = found.suite.list(desk)?;
        let mut units = group(listing.cases, found.scope, rulebook, &selection);
        if let Some((splitter, (own, _))) = splitter.zip(self.options.shard) {
            let ids: Vec<Vec<_>> =
                units.iter().map(|cases| cases.iter().map(|case| case.id.as_str()).collect()).collect();
            prepared.split = digest(&(&prepared.split, &ids));
            let mut owners = splitter.split(&ids).into_iter();
            prepared.elsewhere |=
                units.extract_if(.., |_| owners.next() != Some(own)).filter(|cases| !cases[0].build_only).count() > 0;
        }
        if self.build {
            let targets: BTreeSet<_> = units.iter().map(|cases| cases[0].target).collect();
            listing.broken.extend(found.suite.build(desk, &targets)?);
        }
        units.retain(|cases| {
            !cases[0].build_only && listing.broken.iter().all(|broken| broken.target != Some(cases[0].target))
        });
        units.iter().try_for_each(|cases| rulebook.learn(&cases[0]))?;
        prepared.units.extend(units.into_iter().map(|cases| Unit { suite: index, cases }));
        prepared.broken.extend(listing.broken.into_iter().map(|broken| self.entry(found, broken)));
        prepared.left_out.extend(listing.left_out);
        Ok(())
    }

    fn entry(&self, found: &Found, broken: Broken) -> TestResult {
        let hints = hints::find(self.world, &broken.output, &broken.folder);
        let complaint = broken.output.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        let evidence =
            broken.leaks.first().map(|leak| format!("its build leaked: {}", leak.target)).or(hints.first().cloned());
        TestResult {
            reason: Some(complaint.unwrap_or("it did not build, and gave no reason").into()),
            triage: Some(if evidence.is_some() { Triage::Environment } else { Triage::Consistent }),
            evidence: evidence.or(Some("a build is not tried again".into())),
            location: broken.location,
            leaks: broken.leaks,
            hints,
            output: broken.output,
            ..TestResult::new(&broken.id, &broken.id, &found.name, self.stage, Status::Error)
        }
    }
}

/// A group runs whole if any of it is wanted, because its tests depend on each other.
fn group(cases: Vec<Case>, scope: Scope, rulebook: &Rulebook, selection: &Selection) -> Vec<Vec<Case>> {
    let wanted_groups: BTreeSet<_> = cases
        .iter()
        .filter(|case| case.group.is_some() && selection.wants(&case.id))
        .map(|case| (case.target, case.group.clone()))
        .collect();
    let (mut units, mut shared) = (Vec::<Vec<Case>>::new(), HashMap::new());
    for case in cases {
        if !selection.wants(&case.id) && !wanted_groups.contains(&(case.target, case.group.clone())) {
            continue;
        }
        let by_package = rulebook.scope(&case.id).unwrap_or(scope) == Scope::Package;
        let key = if by_package {
            Some((case.target, None))
        } else {
            case.group.clone().map(|group| (case.target, Some(group)))
        };
        let place = key.map_or(units.len(), |key| *shared.entry(key).or_insert(units.len()));
        match units.get_mut(place) {
            Some(unit) => unit.push(case),
            None => units.push(vec![case]),
        }
    }
    units
}
