//! What the check found, as data. These types are the JSON report, so a field is never renamed or
//! removed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Health {
    /// The version of this format.
    pub schema: u32,
    /// In order of path.
    pub problems: Vec<Problem>,
    /// How many more problems of each kind were counted but not listed.
    pub omitted: BTreeMap<Kind, u64>,
    /// The rules that were applied.
    pub records: Vec<RuleSummary>,
    pub machine: Machine,
    pub exposure: Exposure,
    pub state: State,
}

impl Health {
    pub fn has_problems(&self) -> bool {
        !self.problems.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Problem {
    /// Bytes that are not UTF-8 are written `\xNN`.
    pub path: String,
    pub kind: Kind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A broken `gate.toml`, or a rule that can't be applied.
    Config,
    /// Can't be opened, or is not a regular file.
    Unreadable,
    /// Too large or too deeply nested to check.
    Limit,
    /// A file name that is not UTF-8.
    Name,
    /// Empty, cut short, or not in its format.
    Malformed,
    /// Fails `require` or `schema`.
    Shape,
    Stale,
    Permissions,
    Secret,
    /// A half-written file beside the records.
    Leftover,
    /// Has other keys than its example.
    Example,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Unreadable => "unreadable",
            Self::Limit => "limit",
            Self::Name => "name",
            Self::Malformed => "malformed",
            Self::Shape => "shape",
            Self::Stale => "stale",
            Self::Permissions => "permissions",
            Self::Secret => "secret",
            Self::Leftover => "leftover",
            Self::Example => "example",
        }
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RuleSummary {
    /// The rule's pattern, as written.
    pub files: String,
    pub builtin: bool,
    /// How many files it matched.
    pub checked: u64,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Machine {
    /// The best sandbox level that works here.
    pub level: Option<String>,
    /// What that level lacks, and how to get it.
    pub lacks: Option<String>,
    /// The version of each toolchain.
    pub toolchains: BTreeMap<String, String>,
}

/// What an ungated test could reach from this shell. It is information, and never a problem.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Exposure {
    /// Names of variables that hold credentials or lead to them.
    pub variables: Vec<String>,
    /// Readable files and folders where tools keep credentials.
    pub files: Vec<String>,
    pub aws_profiles: Vec<String>,
    /// Where each program was found.
    pub programs: BTreeMap<String, String>,
    /// Sockets that this user may connect to.
    pub sockets: Vec<String>,
    /// What couldn't be looked into, and why.
    pub unknown: Vec<String>,
}

/// The gate's own files.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct State {
    pub cache: String,
    pub cache_bytes: u64,
    /// Sandboxes of runs that died.
    pub abandoned: Vec<String>,
    pub runs: Vec<Run>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Run {
    /// RFC 3339, in UTC.
    pub finished: String,
    pub verdict: String,
    pub tests: usize,
    pub leaks: Vec<String>,
    pub flaky: Vec<String>,
}
