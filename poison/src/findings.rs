//! Turns what a search found into the report's findings, each with the command that shows it again.

use std::collections::BTreeSet;

use gate_config::{Config, Known, OverrideIndex, TestIds};
use gate_report::{Finding, Mode};
use gate_runner::Options;

use crate::observation::{ABSENT, BROKEN, Observation, Observations, selection};
use crate::poison::{Origin, Poison};
use crate::search::Cause;

/// A suite of this many tests that all change in the same way has one fault, not many.
const A_WHOLE_SUITE: usize = 10;

/// Collects the findings of one mode, bare or gated.
pub struct Findings<'a> {
    mode: Mode,
    options: &'a Options,
    overrides: OverrideIndex<'a>,
    /// In the order in which they were added.
    pub found: Vec<Finding>,
    /// Those that a `known` entry accepts.
    pub accepted: Vec<Finding>,
}

impl<'a> Findings<'a> {
    /// `options` are the proof's, which each finding's command repeats.
    pub fn new(mode: Mode, options: &'a Options, config: &'a Config) -> Self {
        let overrides = OverrideIndex::new(&config.overrides);
        Self { mode, options, overrides, found: Vec::new(), accepted: Vec::new() }
    }

    /// Adds a test that reached something, unless a finding says so already.
    pub fn add_reach(&mut self, id: &str, observation: &Observation) {
        if self.found.iter().all(|finding| finding.test != id || finding.reached.is_empty()) {
            self.found.push(self.of_test(id, &[], observation, observation));
        }
    }

    /// Adds a finding for each test that the cause changes, or one for a whole suite.
    pub fn add_cause(&mut self, Cause { poisons, mut tests }: Cause, clean: &Observations) {
        let listed = TestIds::from_iter(clean.tests.keys().cloned());
        for (id, now) in std::mem::take(&mut tests) {
            if now.reached.is_empty() && self.is_accepted(&id, &poisons, &listed) {
                let finding = self.of_test(&id, &poisons, &clean.of(&id, clean), &now);
                self.accepted.push(Finding { fix: None, ..finding });
            } else {
                tests.insert(id, now);
            }
        }
        for suite in BTreeSet::from_iter(clean.tests.values().map(|test| &test.suite)) {
            let members = || clean.tests.iter().filter(|(_, test)| test.suite == *suite);
            let Some(now) = members().map(|(id, _)| tests.get(id)).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            if is_one_fault(&now) {
                let statuses: BTreeSet<_> =
                    members().map(|(_, test)| test.status.as_str()).collect();
                let before = Observation::new(suite, &Vec::from_iter(statuses).join(", "));
                let ids: Vec<_> = members().map(|(id, _)| id.as_str()).collect();
                let is_a_setting =
                    |poison: &&Poison| poison.origin == Origin::Catalogue && poison.builds;
                self.found.push(Finding {
                    reproduce: self.command(&poisons, None),
                    fix: self.fix(&ids, &poisons, now[0]),
                    any_project: self.mode == Mode::Bare && poisons.iter().all(is_a_setting),
                    ..self.of_test(suite, &poisons, &before, now[0])
                });
                tests.retain(|id, _| ids.binary_search(&id.as_str()).is_err());
            }
        }
        for (id, now) in &tests {
            self.found.push(self.of_test(id, &poisons, &clean.of(id, clean), now));
        }
    }

    /// The set is a smallest one, so to accept any of it accepts the change.
    fn is_accepted(&self, id: &str, poisons: &[&Poison], listed: &TestIds) -> bool {
        let own = self.overrides.excusing(id, listed);
        poisons.iter().any(|it| self.overrides.covering(&own, Known::POISON, &it.name).count() > 0)
    }

    fn of_test(
        &self,
        id: &str,
        poisons: &[&Poison],
        clean: &Observation,
        now: &Observation,
    ) -> Finding {
        // A test that only some poison brings about can't be selected by its id.
        let selected = (!clean.suite.is_empty()).then_some(id);
        Finding {
            test: id.into(),
            mode: self.mode,
            poisons: poisons.iter().map(|poison| poison.name.clone()).collect(),
            clean: clean.describe_against(now),
            hostile: now.describe_against(clean),
            reached: now.reached.iter().cloned().collect(),
            reproduce: self.command(poisons, selected),
            fix: self.fix(&[id], poisons, now),
            any_project: false,
        }
    }

    /// The config that pins a gated difference, or else accepts it. Nothing accepts a reach.
    fn fix(&self, ids: &[&str], poisons: &[&Poison], now: &Observation) -> Option<String> {
        let first =
            poisons.first().filter(|_| self.mode == Mode::Gated && now.reached.is_empty())?;
        poisons.iter().find_map(|poison| poison.fix.clone()).or_else(|| {
            let quoted = |text: &str| toml::Value::from(text).to_string();
            let tests = match ids {
                [id] => quoted(id),
                _ => {
                    let lines: Vec<_> = ids.iter().map(|id| quoted(id)).collect();
                    format!("[\n  {},\n]", lines.join(",\n  "))
                }
            };
            let known = quoted(&format!("{}:{}", Known::POISON, first.name));
            Some(format!("[[override]]\nmatch = {tests}\nknown = [{known}]"))
        })
    }

    /// With no `id`, it selects what this proof did.
    fn command(&self, poisons: &[&Poison], id: Option<&str>) -> String {
        let mut words = self.options.rerun.clone();
        words.push("isolation".into());
        words.extend(poisons.iter().flat_map(|poison| ["--poison".into(), poison.name.clone()]));
        let (is_exact, filters) = selection(self.options, id.map(|id| vec![id.into()]));
        words.extend(is_exact.then(|| "--exact".into()).into_iter().chain(filters));
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }
}

/// Whether a suite whose tests all changed, to these, has one fault.
fn is_one_fault(now: &[&Observation]) -> bool {
    let is_gone = now.iter().all(|test| [BROKEN, ABSENT].contains(&test.status.as_str()));
    is_gone
        || (now.len() >= A_WHOLE_SUITE && now.iter().all(|test| !test.differs_in_outline(now[0])))
}
