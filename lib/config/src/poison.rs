//! `[[poison]]`, which only `gate isolation` reads.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Name, RelativePath};

/// Operator state for `gate isolation` to try, besides its catalogue.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poison {
    pub name: String,
    #[serde(default)]
    pub env: BTreeMap<Name, String>,
    /// Files under HOME, with their contents.
    #[serde(default)]
    pub home: BTreeMap<RelativePath, String>,
    /// Files in the checkout, with their contents.
    #[serde(default)]
    pub tree: BTreeMap<RelativePath, String>,
}
