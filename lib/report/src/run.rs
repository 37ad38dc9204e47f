//! The report of `gate run` and `gate plan`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{SCHEMA, is_default, words};
use crate::test::{Status, TestResult};
use crate::written::WrittenBack;

words! {
    /// The result of a whole run.
    Verdict {
        /// No test was red.
        Pass = "pass",
        /// At least one test was red.
        Fail = "fail",
        /// This machine could not give a verdict.
        Unavailable = "unavailable",
        /// No test matched.
        Empty = "empty",
        /// A signal stopped the run.
        Interrupted = "interrupted",
    }
}

words! {
    /// The result of one stage.
    StageStatus {
        /// None of its tests was red.
        Green = "green",
        /// At least one of its tests was red.
        Red = "red",
        /// It was not run; `reason` says why.
        Skipped = "skipped",
        /// Something in its `needs` is missing.
        Unmet = "unmet",
    }
}

/// Everything that one run found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The version of this format.
    pub schema: u32,
    /// The hermetic verdict: live stages never count toward it.
    pub verdict: Verdict,
    /// The verdict of the live stages, when any ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub live_verdict: Option<Verdict>,
    /// The sandbox level that was used, or `none`.
    pub level: String,
    /// What this level doesn't enforce, and how to get it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks: Option<String>,
    /// Why there is no verdict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// How long the run took.
    #[serde(default)]
    pub seconds: f64,
    /// A digest of the files that were tested.
    #[serde(default)]
    pub tree: String,
    /// What the tests' random generators started from, as `--seed` takes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seed: Option<u32>,
    /// The filters on the command line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filters: Vec<String>,
    /// Each `--skip`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skips: Vec<String>,
    /// What followed `--`, for the test binary or for pytest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// The version of each toolchain.
    #[serde(default)]
    pub toolchains: BTreeMap<String, String>,
    /// The version of each program in `tools`, or `unknown` for one that did not say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: BTreeMap<String, String>,
    /// What the config lets in from the operator, such as `env:RUST_LOG` or `tree:node_modules`.
    #[serde(default)]
    pub holes: Vec<String>,
    /// Problems that don't change the verdict.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Tests in the source that were not run.
    #[serde(default)]
    pub left_out: Vec<LeftOut>,
    /// With `--write-back`, each file that passing tests changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub write_back: Vec<WrittenBack>,
    /// Each stage, in order.
    #[serde(default)]
    pub stages: Vec<StageResult>,
    /// Which part of the tests this is, with `--shard`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shard: Option<Shard>,
    /// An entry for each selected test, and for each thing that did not build.
    pub tests: Vec<TestResult>,
}

impl Report {
    /// Stands in `tools` for the version of a program that did not say.
    pub const UNKNOWN_VERSION: &str = "unknown";

    /// A report with nothing run yet.
    pub fn new(level: &str) -> Self {
        Self {
            schema: SCHEMA,
            verdict: Verdict::Empty,
            live_verdict: None,
            level: level.into(),
            lacks: None,
            error: None,
            seconds: 0.0,
            tree: String::new(),
            seed: None,
            filters: Vec::new(),
            skips: Vec::new(),
            args: Vec::new(),
            toolchains: BTreeMap::new(),
            tools: BTreeMap::new(),
            holes: Vec::new(),
            warnings: Vec::new(),
            left_out: Vec::new(),
            write_back: Vec::new(),
            stages: Vec::new(),
            shard: None,
            tests: Vec::new(),
        }
    }
}

/// Tests that exist in the source and that the run left out, with the reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    /// The file that holds them.
    pub file: String,
    /// Why they were left out.
    pub reason: String,
    /// Their names.
    pub tests: Vec<String>,
}

/// How one stage ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StageResult {
    /// As in `gate.toml`.
    pub name: String,
    /// Whether it ran, and was green.
    pub status: StageStatus,
    /// Whether it has the real network and credentials.
    #[serde(default)]
    pub live: bool,
    /// Why it was skipped, or what it needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
}

/// One part of a run that `--shard` split.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// Counted from 1.
    pub index: u32,
    /// How many parts there are.
    pub of: u32,
    /// A digest of what decided the split. Shards fit together only if they agree on it.
    #[serde(default)]
    pub split: String,
}

/// How many tests have each status, and how many of them did not have to run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    by_status: BTreeMap<Status, usize>,
    cached: usize,
}

impl Counts {
    /// Counts these tests by status.
    pub fn of<'a>(tests: impl IntoIterator<Item = &'a TestResult>) -> Self {
        let mut counts = Self::default();
        for test in tests {
            *counts.by_status.entry(test.status).or_default() += 1;
            counts.cached += usize::from(test.cached);
        }
        counts
    }

    /// How many have this status.
    pub fn get(&self, status: Status) -> usize {
        self.by_status.get(&status).copied().unwrap_or(0)
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} passed, {} failed", self.get(Status::Pass), self.get(Status::Fail))?;
        let rarer = [
            (Status::Leak, "leaked"),
            (Status::Timeout, "timed out"),
            (Status::Error, "did not build"),
            (Status::Skip, "skipped"),
            (Status::NotRun, "not run"),
        ];
        for (status, word) in rarer.into_iter().filter(|(status, _)| self.get(*status) > 0) {
            write!(formatter, ", {} {word}", self.get(status))?;
        }
        if self.cached > 0 { write!(formatter, ", {} cached", self.cached) } else { Ok(()) }
    }
}
