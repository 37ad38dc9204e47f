//! What a test sent, up to the limit on what rules search.

use gate_config::Pattern;
use serde::{Deserialize, Serialize};

use crate::limits;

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
