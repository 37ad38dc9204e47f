//! What a CLI call and an HTTP request have in common, so that one ledger counts and orders both.

mod cli;
mod web;

use std::sync::Arc;
use std::time::Duration;

use gate_config::Pattern;
use gate_report::{Call, LeakKind};

use crate::content::Content;
use crate::limits;
use crate::mismatch::Mismatch;
use crate::rules::Rule;

/// A mismatch in words.
pub struct Explanation {
    /// How alike its two sides are, from 0 to 1.
    likeness: f64,
    why: String,
}

impl Explanation {
    /// For a regex under `key` that found nothing in `place`.
    fn not_found(key: &str, pattern: &Option<Pattern>, place: String) -> Option<Self> {
        Some(Self::plain(format!("`{key}` finds no `{}` in {place}", pattern.as_ref()?)))
    }

    /// For a mismatch that has no two sides to compare.
    fn plain(why: String) -> Self {
        Self { likeness: 0.0, why }
    }
}

/// Many callers leave a pipe open that they never write to, so that matters only to a rule that
/// counts.
fn unsearched(content: &Content, is_counted: bool) -> Option<String> {
    if content.cut {
        return Some(format!("sent more than the {} MiB that rules search", limits::CONTENT >> 20));
    }
    (content.open && is_counted)
        .then(|| "has input from a pipe that was not read to its end".into())
}

/// A CLI call or an HTTP request, as the ledger sees it.
pub trait Question {
    type Reply;
    const LEAK: LeakKind;

    /// The rule's replies, if it matches.
    fn check<'r>(&self, rule: &'r Rule) -> Result<&'r [Arc<Self::Reply>], Mismatch>;
    /// Why this mismatch may be wrong, if a pattern did not see all that was sent.
    fn unsearched(&self, mismatch: Mismatch, is_counted: bool) -> Option<String>;
    /// Whether the caller takes this reply to mean that the call worked, and its delay.
    fn outcome(&self, reply: &Self::Reply) -> (bool, Duration);
    /// Whether that is known only later, when the ledger is asked to settle it.
    fn is_pending(&self, _: &Self::Reply) -> bool {
        false
    }
    /// Why the rule can't give this reply to this question, which fails the test.
    fn fault(&self, _: &Self::Reply) -> Option<String> {
        None
    }
    /// What is wrong with the question itself, whatever the rules are.
    fn flaw(&self) -> Option<String> {
        None
    }
    /// The log's entry; no reply is a refusal.
    fn record(&self, reply: Option<&Self::Reply>) -> Call;
    /// One bounded line.
    fn target(&self) -> String;
    /// None if the rule is unrelated.
    fn explain(&self, rule: &Rule, mismatch: Mismatch) -> Option<Explanation>;
    /// A rule that would match this, and no other command or endpoint.
    fn suggestion(&self) -> Option<String>;

    fn nearest<'r>(&self, rules: impl DoubleEndedIterator<Item = &'r Rule>) -> Option<String> {
        // Reversed because `max_by` keeps the last of equals, and the highest rank should win.
        // A ban is never the rule that the author meant to answer.
        let explained = rules.rev().filter(|rule| !rule.is_ban()).filter_map(|rule| {
            let mismatch = self.check(rule).err()?;
            Some((rule, mismatch, self.explain(rule, mismatch)?))
        });
        let nearest = explained
            .max_by(|a, b| a.1.cmp(&b.1).then(a.2.likeness.total_cmp(&b.2.likeness)))
            .map(|(rule, _, nearest)| format!("{rule}: {}", crate::text::short(&nearest.why)));
        match self.flaw() {
            Some(flaw) => Some(format!("{}; {flaw}", nearest.as_deref().unwrap_or("none"))),
            None => nearest,
        }
    }
}
