//! What a CLI call and an HTTP request have in common, so that one ledger counts and orders both.

mod cli;
mod web;

use std::sync::Arc;

use gate_report::{Call, LeakKind};

use crate::mismatch::Mismatch;
use crate::rules::Rule;

/// A mismatch in words.
pub struct Explanation {
    /// How alike its two sides are, from 0 to 1.
    likeness: f64,
    why: String,
}

impl Explanation {
    /// For a mismatch that has no two sides to compare.
    fn plain(why: String) -> Self {
        Self { likeness: 0.0, why }
    }
}

pub trait Question {
    type Reply;
    const LEAK: LeakKind;

    /// The rule's replies, if it matches.
    fn check<'r>(&self, rule: &'r Rule) -> Result<&'r [Arc<Self::Reply>], Mismatch>;
    /// Whether some content was past the limit, so that patterns did not see it.
    fn is_cut(&self) -> bool;
    /// The log's entry; no reply is a refusal.
    fn record(&self, reply: Option<&Self::Reply>) -> Call;
    /// One bounded line.
    fn target(&self) -> String;
    /// None if the rule is unrelated.
    fn explain(&self, rule: &Rule, mismatch: Mismatch) -> Option<Explanation>;
    /// A rule that would match.
    fn suggestion(&self) -> Option<String>;

    fn nearest<'r>(&self, rules: impl DoubleEndedIterator<Item = &'r Rule>) -> Option<String> {
        // Reversed because `max_by` keeps the last of equals, and the highest rank should win.
        let explained = rules.rev().filter_map(|rule| {
            let mismatch = self.check(rule).err()?;
            Some((rule, mismatch, self.explain(rule, mismatch)?))
        });
        let (rule, _, nearest) = explained.max_by(|(_, mismatch, explanation), (_, other_mismatch, other)| {
            mismatch.cmp(other_mismatch).then(explanation.likeness.total_cmp(&other.likeness))
        })?;
        Some(format!("{rule}: {}", crate::text::short(&nearest.why)))
    }
}
