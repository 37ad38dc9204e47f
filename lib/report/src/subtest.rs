//! The subtests of a test, and which of them a run asked for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;
use crate::status::Status;

/// In the output of a test with a red subtest, this line comes before what the others printed.
pub const PASSED_SUBTESTS: &str = "[gate: what the other subtests printed]";

/// How one subtest ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subtest {
    /// What the language's own runner calls it, such as `TestCreate/no_region`.
    pub name: String,
    /// What it said of itself. A leak is its test's.
    pub status: Status,
    /// How long it ran.
    pub seconds: f64,
}

/// Some of a test's subtests. Each is named below its test, with a glob for each level.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Part {
    /// Only these run. With none, all do.
    #[serde(skip_serializing_if = "is_default")]
    pub only: Vec<String>,
    /// These don't run.
    #[serde(skip_serializing_if = "is_default")]
    pub skip: Vec<String>,
    /// Only a wildcard led to this test, which may have none of those subtests.
    #[serde(skip)]
    pub may_be_whole: bool,
}

impl std::fmt::Display for Part {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let lists = [("only", &self.only), ("without", &self.skip)];
        let given = lists.iter().filter(|(_, names)| !names.is_empty());
        let said: Vec<_> = given.map(|(word, all)| format!("{word} {}", all.join(", "))).collect();
        formatter.write_str(&said.join("; "))
    }
}
