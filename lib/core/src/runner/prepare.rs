//! Takes a stage's suites to the point where their tests can start: lists, selects, groups and builds.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use gate_config::Scope;
use gate_report::{LeftOut, TestResult};

use super::builds::{self, Builds};
use super::options::Options;
use super::rules::Rulebook;
use super::selection::Selection;
use super::shard::Splitter;
use super::unit::Unit;
use crate::cache::digest;
use crate::error::ends_the_run;
use crate::suites::{Case, Found, Listing};
use crate::world::World;

#[derive(Default)]
pub struct Prepared {
    pub units: Vec<Unit>,
    /// What is still to be built, while the units that don't need it run.
    pub deferred: Builds,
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

#[derive(Clone, Copy, PartialEq)]
pub enum Building {
    /// Only what naming the tests takes.
    ToList,
    /// All that the first tests need. The rest is deferred.
    ToStart,
    Everything,
}

pub struct Preparation<'a, 'w> {
    pub world: &'a World<'w>,
    pub options: &'a Options,
    pub stage: &'a str,
    pub building: Building,
}

impl Preparation<'_, '_> {
    pub fn prepare(&self, suites: &mut [Found], rulebook: &mut Rulebook) -> Result<Prepared> {
        let mut prepared = Prepared::default();
        let mut builds = Builds::default();
        let mut desk = self.world.desk();
        let mut splitter = self.options.shard.map(|(_, of)| Splitter::new(of, &self.options.times));
        for (index, found) in suites.iter_mut().enumerate().filter(|(_, found)| found.stage == self.stage) {
            if let Some(ids) = &self.options.only {
                found.suite.narrow(ids);
            }
            let Listing { cases, broken, left_out } = match found.suite.list(&mut desk) {
                Ok(listing) => listing,
                Err(error) if ends_the_run(&error) => return Err(error),
                Err(error) => {
                    prepared.errors.push(format!("{error:#}"));
                    continue;
                }
            };
            let groups = group(cases, found.scope, rulebook, &Selection::new(self.options));
            let mut units = groups.into_iter().map(|cases| Unit { suite: index, cases }).collect();
            if let Some((splitter, (own, _))) = splitter.as_mut().zip(self.options.shard) {
                prepared.keep_own_shard(&mut units, splitter, own);
            }
            builds.add(index, units.iter().map(Unit::target));
            units.retain(|unit| is_a_test(unit) && broken.iter().all(|broken| broken.target != Some(unit.target())));
            prepared.units.append(&mut units);
            prepared.broken.extend(broken.into_iter().map(|broken| builds::entry(self.world, found, broken)));
            prepared.left_out.extend(left_out);
        }
        prepared.units.iter().try_for_each(|unit| rulebook.learn(&unit.cases[0]))?;
        if self.building == Building::ToStart {
            prepared.deferred = builds.defer(&prepared.units, suites, self.world);
        }
        if self.building != Building::ToList {
            let built = builds.run(suites, &mut desk)?;
            prepared.units.retain(|unit| !built.lacks(unit));
            prepared.broken.extend(built.broken);
            prepared.errors.extend(built.errors);
        }
        Ok(prepared)
    }
}

impl Prepared {
    fn keep_own_shard(&mut self, units: &mut Vec<Unit>, splitter: &mut Splitter, own: u32) {
        let ids: Vec<_> = units.iter().map(Unit::ids).collect();
        self.split = digest(&(&self.split, &ids));
        let mut owners = splitter.split(&ids).into_iter();
        self.elsewhere |= units.extract_if(.., |_| owners.next() != Some(own)).filter(is_a_test).count() > 0;
    }
}

fn is_a_test(unit: &Unit) -> bool {
    !unit.cases[0].build_only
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
