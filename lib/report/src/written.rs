//! What `--write-back` did with each file that tests changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{is_default, words};

words! {
    /// What happened to a file in the checkout.
    WriteAction {
        /// It was made or replaced.
        Written = "written",
        /// It was removed.
        Removed = "removed",
        /// It was left as it is; `reason` says why.
        Left = "left",
    }
}

/// One file that tests changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WrittenBack {
    /// From the top of the checkout.
    pub path: String,
    /// What happened to it.
    pub action: WriteAction,
    /// Why it was left.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
}
