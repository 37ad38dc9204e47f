//! What a CLI call and an HTTP request have in common, so that one ledger counts and orders both.

use std::sync::Arc;

use gate_config::Pattern;
use gate_report::{Call, LeakKind};
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::rules::Rule;

/// The first thing that a rule asks for and doesn't get. A greater one got further, so it is nearer.
/// It holds no text, because calls that some later rule answers must not pay for explanations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mismatch {
    /// Another program or host, or a rule of the other kind.
    Target,
    Port,
    Word(usize),
    Path,
    Method,
    /// A flag or header.
    Field(usize),
    Query,
    /// The stdin or body.
    Content,
    Files,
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
    /// How alike the two sides of the mismatch are, and the mismatch in words. None if the rule is unrelated.
    fn explain(&self, rule: &Rule, mismatch: Mismatch) -> Option<(f64, String)>;
    /// A rule that would match.
    fn suggestion(&self) -> Option<String>;

    fn nearest<'r>(&self, rules: impl DoubleEndedIterator<Item = &'r Rule>) -> Option<String> {
        // Reversed because `max_by` keeps the last of equals, and the highest rank should win.
        let explained = rules.rev().filter_map(|rule| {
            let mismatch = self.check(rule).err()?;
            let (likeness, why) = self.explain(rule, mismatch)?;
            Some((mismatch, likeness, rule, why))
        });
        let (.., rule, why) = explained.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
        Some(format!("{rule}: {}", crate::text::short(&why)))
    }
}

/// The start of a body, stdin or file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub bytes: Vec<u8>,
    /// Whether there was more.
    pub cut: bool,
}

impl Content {
    pub fn push(&mut self, more: &[u8]) {
        let room = limits::CONTENT.saturating_sub(self.bytes.len());
        self.bytes.extend_from_slice(&more[..more.len().min(room)]);
        self.cut |= more.len() > room;
    }

    pub fn holds(&self, pattern: &Pattern) -> bool {
        pattern.0.is_match(&String::from_utf8_lossy(&self.bytes))
    }

    pub fn stored(&self) -> Option<String> {
        (!self.bytes.is_empty()).then(|| crate::text::stored(&self.bytes))
    }
}
