//! What an expectation asks of its subject, and how a plan's words become that.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use gate_config::{Glob, Pattern};

use crate::node::{Node, Result};
use crate::shape::Shape;

/// Longer signs come first.
const COMPARISONS: [(&str, &[Ordering]); 6] = [
    (">=", &[Greater, Equal]),
    ("<=", &[Less, Equal]),
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    (">", &[Greater]),
    ("<", &[Less]),
];
#[derive(Clone, Debug)]
pub enum Rule {
    /// Newlines at the end don't count.
    Equals(String),
    Contains(String),
    Lacks(String),
    Matches {
        written: String,
        pattern: Pattern,
    },
    InOrder(Vec<String>),
    Json(Shape),
    Like(Glob),
    /// Whether some line matches.
    Listed {
        glob: Glob,
        wanted: bool,
    },
    Is(&'static [&'static str]),
    Exists(bool),
    Clean(bool),
    Truth(bool),
    Number {
        sign: &'static str,
        allowed: &'static [Ordering],
        bound: f64,
    },
    Nothing,
    Unchanged,
    Succeeds,
    Started,
}

impl Rule {
    /// From text such as `>= 1`.
    pub fn number(text: &str) -> Option<Self> {
        let (sign, allowed) = COMPARISONS.into_iter().find(|(sign, _)| text.trim_start().starts_with(sign))?;
        let bound = text.trim_start()[sign.len()..].trim().parse().ok().filter(|bound: &f64| bound.is_finite())?;
        Some(Self::Number { sign, allowed, bound })
    }
}

/// `how` is the end of a key such as `stdout_not_contains`.
pub fn text_rules(how: &str, node: Node) -> Result<Vec<Rule>> {
    if how == "equals" {
        return Ok(vec![Rule::Equals(node.text()?)]);
    }
    let rule = |item: Node| {
        let text = item.filled()?;
        Ok(match how {
            "contains" => Rule::Contains(text),
            "not_contains" => Rule::Lacks(text),
            _ => {
                // Parsed as written first, so that an error quotes what the plan has.
                let parsed = text.parse::<Pattern>().and_then(|_| format!("(?m){text}").parse::<Pattern>());
                Rule::Matches { pattern: parsed.map_err(|why| item.error(why))?, written: text }
            }
        })
    };
    node.some_items()?.into_iter().map(rule).collect()
}
