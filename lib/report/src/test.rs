//! One test's entry in a report.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::leak::Leak;
use crate::schema::{is_default, words};
pub use crate::status::Status;
use crate::subtest::{Part, Subtest};

words! {
    /// What the test itself said.
    Outcome {
        /// It reported success.
        Pass = "pass",
        /// It reported a failure.
        Fail = "fail",
        /// It skipped itself.
        Skip = "skip",
    }
}

words! {
    /// What re-runs showed about a red test.
    Triage {
        /// A re-run was not red.
        Flaky = "flaky",
        /// It leaked, a trial found its fix, or its output names something that the sandbox hid.
        Environment = "environment",
        /// Every re-run was red too.
        Consistent = "consistent",
        /// It passes at the base, and the old test fails on the new code.
        ProductChanged = "product-changed",
        /// It passes at the base, and the old test passes on the new code.
        TestChanged = "test-changed",
        /// It fails at the base too.
        AlreadyFailing = "already-failing",
    }
}

words! {
    /// What a note is about.
    NoteKind {
        /// A process that outlived the test.
        Process = "process",
        /// A write to the tree.
        Write = "write",
        /// A leak that `known` excuses, as `KIND:TARGET`.
        Known = "known",
        /// Something about how the test was run.
        Sandbox = "sandbox",
    }
}

words! {
    /// What a fix changes in the config.
    FixKind {
        /// The target goes in `[tree] include`.
        Include = "include",
        /// The target goes in `tools`.
        Tool = "tool",
        /// An override that matches the target gets `sandbox = "package"`.
        Package = "package",
        /// The suite that the target names gets `fork = false`.
        NoFork = "no-fork",
    }
}

/// One change to the config.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Fix {
    /// Which key it sets.
    pub kind: FixKind,
    /// What it names.
    pub target: String,
}

/// Everything that is known of one test in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    /// Unique and stable.
    pub id: String,
    /// What the language's own runner calls the test.
    pub name: String,
    /// The name of its suite.
    pub suite: String,
    /// The name of its stage.
    pub stage: String,
    /// The gate's judgement, which may differ from `outcome`.
    pub status: Status,
    /// Null when the test did not run.
    pub outcome: Option<Outcome>,
    /// How long it ran.
    pub seconds: f64,
    /// It did not run again, since nothing that it depends on has changed. The rest of the entry is
    /// from its last run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cached: bool,
    /// What it printed, cut if it is long.
    pub output: String,
    /// What it tried to reach.
    pub leaks: Vec<Leak>,
    /// What the sandbox saw that does not make it red.
    pub notes: Vec<Note>,
    /// Its subtests, in the order in which they ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subtests: Vec<Subtest>,
    /// Subtests past the limit on how many are stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_subtests: u64,
    /// Set if only some of its subtests were asked for. The status is then theirs alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub part: Option<Box<Part>>,
    /// How its runs went, with `--repeat`. The rest of the entry is of the first red one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeats: Option<Repeats>,
    /// What re-runs showed, if it is red.
    #[serde(default)]
    pub triage: Option<Triage>,
    /// What `triage` rests on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Option<String>,
    /// One line on why the test is red, skipped or not run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    /// The failing line, or else where the test is defined.
    #[serde(default, skip_serializing_if = "is_default")]
    pub location: Option<Location>,
    /// What the sandbox hid that the output names, each with the config that shows it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hints: Vec<String>,
    /// The changes to the config that together made it pass in a trial. It is red all the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fixes: Vec<Fix>,
    /// Calls to fakes and tripwires, in order.
    #[serde(default)]
    pub calls: Vec<Call>,
    /// Counts and orders of calls that the fakes' rules asked for and did not get.
    #[serde(default, skip_serializing_if = "is_default")]
    pub broken: Vec<String>,
    /// Leaks past the limit on how many are stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_leaks: u64,
    /// Every run but those for triage, in order, if the sandbox may have caused a failure and there
    /// were several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: Vec<Attempt>,
    /// Re-runs for triage. They never turn red into green.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: Vec<Attempt>,
    /// The command that runs this test alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerun: Option<String>,
}

impl TestResult {
    /// Each red subtest once, without any that only holds a red one.
    pub fn red_subtests(&self) -> Vec<&Subtest> {
        let red = || self.subtests.iter().filter(|subtest| subtest.status.is_red());
        let mut settled: HashSet<&str> = red()
            .flat_map(|Subtest { name, .. }| name.match_indices('/').map(|(at, _)| &name[..at]))
            .collect();
        red().filter(|subtest| settled.insert(&subtest.name)).collect()
    }

    /// An entry with nothing recorded yet.
    pub fn new(id: &str, name: &str, suite: &str, stage: &str, status: Status) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            suite: suite.into(),
            stage: stage.into(),
            status,
            outcome: None,
            seconds: 0.0,
            cached: false,
            output: String::new(),
            leaks: Vec::new(),
            notes: Vec::new(),
            subtests: Vec::new(),
            more_subtests: 0,
            part: None,
            repeats: None,
            triage: None,
            evidence: None,
            reason: None,
            location: None,
            hints: Vec::new(),
            fixes: Vec::new(),
            calls: Vec::new(),
            broken: Vec::new(),
            more_leaks: 0,
            attempts: Vec::new(),
            retries: Vec::new(),
            rerun: None,
        }
    }
}

/// The count of a test's runs under `--repeat`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Repeats {
    /// How often it ran, which is less than was asked if the run was cut short.
    pub runs: u32,
    /// How many of those were red.
    pub failures: u32,
}

impl std::fmt::Display for Repeats {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} of {} runs failed", self.failures, self.runs)
    }
}

/// One run of a test. Its leaks and notes are among the test's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    /// The judgement of this run alone.
    pub status: Status,
    /// How long this run took.
    pub seconds: f64,
    /// What it printed in this run.
    pub output: String,
}

/// A place in the project's source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    /// Relative to the top of the repository.
    pub file: String,
    /// Counted from 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub line: Option<u32>,
}

impl std::fmt::Display for Location {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}:{line}", self.file),
            None => formatter.write_str(&self.file),
        }
    }
}

/// Something that the sandbox saw, and that does not make a test red.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    /// What it is about.
    pub kind: NoteKind,
    /// The process, path or leak, or else a sentence.
    pub target: String,
}
