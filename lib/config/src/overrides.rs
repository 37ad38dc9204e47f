//! `[[override]]`: what differs for some tests, and the leaks that they are excused.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::values::from_text;
use crate::{Glob, Located, Name, Scope, Time};

/// Settings for the tests whose id matches. A later override wins, and lists add up.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Override {
    #[serde(rename = "match")]
    pub tests: Glob,
    pub timeout: Option<Located<Time>>,
    /// Leaks that are still blocked but no longer red.
    #[serde(default)]
    pub known: Vec<Known>,
    /// Programs that these tests don't see.
    #[serde(default)]
    pub absent: Vec<Name>,
    pub sandbox: Option<Scope>,
}

/// An excused leak, written `KIND:TARGET`.
#[derive(Clone, Debug)]
pub struct Known {
    pub kind: String,
    pub target: Glob,
}

from_text!(Known);

impl FromStr for Known {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const KINDS: [&str; 7] = ["exec", "network", "dns", "http", "socket", "process", "write"];
        match text.split_once(':').map(|(kind, target)| (kind.trim(), target.trim())) {
            Some((kind, target)) if KINDS.contains(&kind) && !target.is_empty() => {
                Ok(Self { kind: kind.into(), target: Glob::new(target) })
            }
            _ => {
                Err(format!("write {text:?} as KIND:TARGET, like \"exec:gcloud\"; the kinds are {}", KINDS.join(", ")))
            }
        }
    }
}

impl fmt::Display for Known {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.kind, self.target)
    }
}
