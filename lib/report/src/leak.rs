//! What tried to get out of a sandbox, and how a config would excuse it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{is_default, words};

words! {
    LeakKind {
        Exec = "exec",
        Network = "network",
        Dns = "dns",
        Http = "http",
        Socket = "socket",
        /// A leftover process, under `deny`.
        Process = "process",
        /// A write to the tree, under `deny`.
        Write = "write",
    }
}

/// Something that tried to get out. Repeats of one kind and target share an entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Leak {
    pub kind: LeakKind,
    pub target: String,
    #[serde(default = "once")]
    pub count: u64,
    /// The rule that came closest, and why it didn't match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nearest: Option<String>,
    /// A rule that would answer this call, ready to paste.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rule: Option<String>,
}

fn once() -> u64 {
    1
}

impl Leak {
    pub fn new(kind: LeakKind, target: impl Into<String>) -> Self {
        Self { kind, target: target.into(), count: 1, nearest: None, rule: None }
    }

    /// The `known` entry for this leak, without the arguments and paths that change from run to run.
    pub fn as_known(&self) -> String {
        let mut words = self.target.split(' ');
        let stable = match self.kind {
            LeakKind::Exec => {
                let mut command = vec![words.next().unwrap_or_default()];
                command.extend(words.take_while(|word| is_subcommand(word)).take(2));
                command.join(" ")
            }
            LeakKind::Http => words.nth(1).and_then(|address| address.split('/').next()).unwrap_or(&self.target).into(),
            LeakKind::Process => words.next().unwrap_or_default().into(),
            _ => self.target.clone(),
        };
        format!("{}:{stable}", self.kind)
    }
}

/// A word like `create-vpc`, `ec2` or `s3`, as against an id or a path.
fn is_subcommand(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
        && word.chars().all(|letter| letter.is_ascii_lowercase() || "-23".contains(letter))
}
