//! One test's entry in a report.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{is_default, words};

words! {
    /// The gate's judgement of a test.
    Status {
        Pass = "pass",
        Fail = "fail",
        Leak = "leak",
        Timeout = "timeout",
        Skip = "skip",
        /// A package that did not build or list.
        Error = "error",
        NotRun = "not-run",
    }
}

impl Status {
    pub fn is_red(self) -> bool {
        matches!(self, Self::Fail | Self::Leak | Self::Timeout | Self::Error)
    }
}

words! {
    /// What the test itself said.
    Outcome {
        Pass = "pass",
        Fail = "fail",
        Skip = "skip",
    }
}

words! {
    /// What re-runs showed about a red test.
    Triage {
        Flaky = "flaky",
        Environment = "environment",
        Consistent = "consistent",
        ProductChanged = "product-changed",
        TestChanged = "test-changed",
        AlreadyFailing = "already-failing",
    }
}

words! {
    LeakKind {
        Exec = "exec",
        Network = "network",
        Dns = "dns",
        Http = "http",
        Socket = "socket",
        /// A leftover process, under `deny`.
        Process = "process",
        /// A write to the tree, under `deny`.
        Write = "write",
    }
}

words! {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    /// Unique and stable.
    pub id: String,
    /// What the language's own runner calls the test.
    pub name: String,
    pub suite: String,
    pub stage: String,
    pub status: Status,
    /// Null when the test did not run.
    pub outcome: Option<Outcome>,
    pub seconds: f64,
    pub output: String,
    pub leaks: Vec<Leak>,
    pub notes: Vec<Note>,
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
    /// Calls to fakes and tripwires, in order.
    #[serde(default)]
    pub calls: Vec<Call>,
    /// Counts and orders of calls that the fakes' rules asked for and did not get.
    #[serde(default, skip_serializing_if = "is_default")]
    pub broken: Vec<String>,
    /// Leaks past the limit on how many are stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_leaks: u64,
    /// Re-runs for triage. They never change `status`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: Vec<Attempt>,
    /// The command that runs this test alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerun: Option<String>,
}

impl TestResult {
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
            output: String::new(),
            leaks: Vec::new(),
            notes: Vec::new(),
            triage: None,
            evidence: None,
            reason: None,
            location: None,
            hints: Vec::new(),
            calls: Vec::new(),
            broken: Vec::new(),
            more_leaks: 0,
            retries: Vec::new(),
            rerun: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub status: Status,
    pub seconds: f64,
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    /// Relative to the top of the repository.
    pub file: String,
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

/// Something that tried to get out. Repeats of one kind and target share an entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Leak {
    pub kind: LeakKind,
    pub target: String,
    #[serde(default = "once")]
    pub count: u64,
    /// The rule that came closest, and why it didn't match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nearest: Option<String>,
    /// A rule that would answer this call, ready to paste.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rule: Option<String>,
}

fn once() -> u64 {
    1
}

impl Leak {
    pub fn new(kind: LeakKind, target: impl Into<String>) -> Self {
        Self { kind, target: target.into(), count: 1, nearest: None, rule: None }
    }

    /// The `known` entry for this leak, without the arguments and paths that change from run to run.
    pub fn as_known(&self) -> String {
        let mut words = self.target.split(' ');
        let stable = match self.kind {
            LeakKind::Exec => {
                let is_verb = |word: &&str| {
                    word.starts_with(char::is_alphabetic)
                        && word.chars().all(|letter| letter.is_ascii_lowercase() || "-23".contains(letter))
                };
                words.next().into_iter().chain(words.take_while(is_verb).take(2)).collect::<Vec<_>>().join(" ")
            }
            LeakKind::Http => words.nth(1).and_then(|address| address.split('/').next()).unwrap_or(&self.target).into(),
            LeakKind::Process => words.next().unwrap_or_default().into(),
            _ => self.target.clone(),
        };
        format!("{}:{stable}", self.kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub kind: NoteKind,
    pub target: String,
}

/// A CLI call (`program`, `args`) or an HTTP request (`method`, `host`, `path`).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Call {
    #[serde(skip_serializing_if = "is_default")]
    pub program: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub stdin: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub exit: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub query: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    /// Where the rule that answered was written; null for a miss.
    pub rule: Option<String>,
}

impl std::fmt::Display for Call {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        match &self.program {
            Some(program) => {
                formatter.write_str(program)?;
                self.args.iter().flatten().try_for_each(|arg| write!(formatter, " {arg}"))
            }
            None => write!(formatter, "{} {}{}", text(&self.method), text(&self.host), text(&self.path)),
        }
    }
}
