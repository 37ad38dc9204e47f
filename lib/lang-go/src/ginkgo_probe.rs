//! The gate's side of `ginkgo_probe.go`: the flags that steer it, and what it prints.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Ginkgo's import path.
pub const MODULE: &str = "github.com/onsi/ginkgo/v2";
/// The probe, which is compiled into each suite.
pub const SOURCE: &str = include_str!("ginkgo_probe.go");
/// How each of the probe's lines starts.
pub const MARKER: &[u8] = b"\x16gate-ginkgo ";

/// A line from the probe.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Event {
    pub kind: Kind,
    pub key: String,
    pub state: String,
    /// From the outermost container to the spec.
    pub nodes: Vec<Node>,
    pub fault: Node,
    pub seconds: f64,
    pub ordered: bool,
    pub serial: bool,
    pub focused: bool,
    pub dry_run: bool,
    pub description: String,
    pub total: usize,
}

/// What an event reports: that a spec starts, that it has ended, or that the suite has.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Start,
    Spec,
    Suite,
}

/// A place in the source, with the text of the container, spec or failure there.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Node {
    pub file: PathBuf,
    pub line: u32,
    pub text: String,
}

impl Event {
    /// Comes with the unfinished line that was before it.
    pub fn read(line: &[u8]) -> Option<(&[u8], Self)> {
        let start = line.iter().rposition(|byte| *byte == MARKER[0])?;
        Some((&line[..start], serde_json::from_slice(line[start..].strip_prefix(MARKER)?).ok()?))
    }
}

/// Whether the text before one of the probe's lines is only Ginkgo's mark for a spec.
pub fn is_progress(text: &[u8]) -> bool {
    ["", "S", "P", "•"].iter().any(|mark| text == mark.as_bytes())
}

/// For every run of a suite's binary. Left alone, Ginkgo would shuffle by the clock.
pub fn flags(labels: Option<&str>, seed: u32) -> Vec<String> {
    let usual = ["-ginkgo.no-color".into(), format!("-ginkgo.seed={}", u64::from(seed) + 1)];
    usual.into_iter().chain(labels.map(|labels| format!("-ginkgo.label-filter={labels}"))).collect()
}

/// Replaces Ginkgo's own limit of an hour for the suite.
pub fn timeout_flag(timeout: Duration) -> String {
    format!("-ginkgo.timeout={}ms", timeout.as_millis())
}

/// The specs of one package.
#[derive(Default, Serialize, Deserialize)]
pub struct Specs {
    pub description: String,
    pub specs: Vec<Spec>,
}

/// One `It` or `Entry`.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    /// Unique in its package.
    pub name: String,
    /// As Ginkgo's focus sees it.
    pub text: String,
    /// What the probe knows it by. Specs that a loop made alike share one.
    pub key: String,
    pub defined: Option<(String, u32)>,
    pub group: Option<String>,
    pub serial: bool,
    pub pending: bool,
}

impl Specs {
    /// The flags that run only these specs.
    pub fn selecting(&self, wanted: &[&Spec]) -> Vec<String> {
        let keys = wanted.iter().map(|spec| format!("-gate.spec={}", spec.key));
        // Go reads `\x{HEX}` as that character, whatever it is.
        let literal = |letter: char| match letter {
            ' ' | '0'..='9' | 'A'..='Z' | 'a'..='z' => letter.to_string(),
            _ => format!("\\x{{{:x}}}", u32::from(letter)),
        };
        let focus = wanted.iter().filter(|_| wanted.len() < self.specs.len()).map(|spec| {
            let text: String =
                format!("{} {}", self.description, spec.text).chars().map(literal).collect();
            format!("-ginkgo.focus=^{text}$")
        });
        keys.chain(focus).collect()
    }
}
