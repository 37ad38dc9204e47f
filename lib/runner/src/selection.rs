//! What the command line asks of a run.

use std::collections::HashMap;
use std::time::Duration;

use gate_config::{Glob, Level};
use gate_report::TestResult;
use gate_suite::BuildFlags;

/// How a run uses the result cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CacheUse {
    /// Not at all.
    #[default]
    Off,
    /// Every test runs, untraced. One that is red withdraws its stored result.
    Bypass,
    /// A test runs only if it has no result that still holds.
    On,
}

/// What the command line asks of a run.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Each selects some tests. With none, all are selected.
    pub filters: Vec<Glob>,
    /// The filters are whole ids, or those of packages.
    pub exact: bool,
    /// Each leaves out what it would select as a filter.
    pub skips: Vec<Glob>,
    /// For the test binary, or for pytest.
    pub args: Vec<String>,
    /// How often each test runs, if its failures are to be counted.
    pub repeat: Option<u32>,
    /// No test starts once one is red.
    pub fail_fast: bool,
    /// What tests print is shown as they run.
    pub no_capture: bool,
    /// What it does with the result cache.
    pub cache: CacheUse,
    /// What passing tests changed in the tree is copied to the checkout.
    pub write_back: bool,
    /// A filter may select nothing, as in one part of a selection that was checked as a whole.
    pub allow_unmatched: bool,
    /// Only these ids, and the tests of any that is a package's. Each may be gone.
    pub only: Option<Vec<String>>,
    /// How many tests run at once.
    pub jobs: usize,
    /// In place of the config's.
    pub timeout: Option<Duration>,
    /// The one level to try.
    pub level: Option<Level>,
    /// What the tests' random generators start from.
    pub seed: u32,
    /// `--race` and `--cover`.
    pub build_flags: BuildFlags,
    /// The one stage to run.
    pub stage: Option<String>,
    /// Live stages run too.
    pub live: bool,
    /// The commit under test, if that is not the working tree.
    pub commit: Option<String>,
    /// The commit to compare failures with.
    pub base: Option<String>,
    /// Versions are not checked, as at a commit that failures are only compared with.
    pub any_versions: bool,
    /// How often triage runs a failure again; once unless given.
    pub retries: Option<u32>,
    /// As (which, of how many), counted from 1.
    pub shard: Option<(u32, u32)>,
    /// Seconds by id, from an earlier report, for balancing shards.
    pub times: HashMap<String, f64>,
    /// The command line that runs this project the same way, to which a test's id is added.
    pub rerun: Vec<String>,
}

impl Options {
    /// Whether the run is of every test in the project, as it is written.
    pub fn is_everything(&self) -> bool {
        self.is_unfiltered() && self.only.is_none()
    }

    /// Whether the run has every test of the project, or else of the ids in `only`.
    pub fn is_unfiltered(&self) -> bool {
        self.filters.is_empty()
            && self.skips.is_empty()
            && self.args.is_empty()
            && self.shard.is_none()
            && self.stage.is_none()
    }

    /// The same options for one more run of just these tests, each with the subtests that it had.
    /// Any may be gone.
    pub fn for_entries(&self, entries: &[&TestResult]) -> Self {
        let (filters, skips): (Vec<_>, Vec<_>) = entries.iter().map(|it| exact_filters(it)).unzip();
        let globs =
            |texts: Vec<Vec<String>>| texts.concat().iter().map(|it| Glob::new(it)).collect();
        Self {
            filters: globs(filters),
            skips: globs(skips),
            exact: true,
            allow_unmatched: true,
            only: None,
            repeat: None,
            fail_fast: false,
            no_capture: false,
            cache: CacheUse::Off,
            shard: None,
            base: None,
            ..self.clone()
        }
    }

    /// What follows `rerun` in the command that runs this test alone, as it was run here.
    pub fn words_for(&self, entry: &TestResult) -> Vec<String> {
        let (filters, skips) = exact_filters(entry);
        let mut words = vec!["--exact".into()];
        words.extend(filters);
        words.extend(skips.into_iter().flat_map(|skip| ["--skip".into(), skip]));
        words.extend((!self.args.is_empty()).then(|| "--".into()));
        words.extend(self.args.iter().cloned());
        words
    }
}

/// The filters, and those for `--skip`, that select with `--exact` what ran of this test.
fn exact_filters(entry: &TestResult) -> (Vec<String>, Vec<String>) {
    let part = entry.part.as_deref().cloned().unwrap_or_default();
    let below = |names: Vec<String>| names.iter().map(|it| format!("{}/{it}", entry.id)).collect();
    let filters = if part.only.is_empty() { vec![entry.id.clone()] } else { below(part.only) };
    (filters, below(part.skip))
}

/// An id, and each start of it that ends before a `::`.
pub fn with_packages(id: &str) -> impl Iterator<Item = &str> {
    id.match_indices("::").map(|(at, _)| &id[..at]).chain([id])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_can_leave_a_test_out_makes_a_run_less_than_everything() {
        let all = Options::default();
        let table = [
            (all.clone(), true, true),
            (Options { only: Some(vec!["m".into()]), ..all.clone() }, false, true),
            (Options { filters: vec![Glob::new("m")], ..all.clone() }, false, false),
            (Options { skips: vec![Glob::new("m")], ..all.clone() }, false, false),
            (Options { args: vec!["-short".into()], ..all.clone() }, false, false),
            (Options { shard: Some((1, 2)), ..all.clone() }, false, false),
            (Options { stage: Some("unit".into()), ..all }, false, false),
        ];
        for (options, is_everything, is_unfiltered) in table {
            let found = (options.is_everything(), options.is_unfiltered());
            assert_eq!(found, (is_everything, is_unfiltered), "{options:?}");
        }
    }
}
