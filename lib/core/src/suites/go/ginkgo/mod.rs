//! Ginkgo v2: a suite is one Go test, and the gate makes a test of each of its specs.
//!
//! `probe.go` is compiled into the suite and reports from inside it. A suite whose specs can't be
//! listed stays one Go test, which runs them all as `go test` would.

mod listing;
pub mod reader;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use gate_config::Level;
use serde::{Deserialize, Serialize};

pub use listing::{Listed, list};

use super::GoSuite;
use super::packages::Package;
use crate::suites::OUT;
use crate::world::World;

pub const MODULE: &str = "github.com/onsi/ginkgo/v2";
pub const PROBE: &str = include_str!("probe.go");
/// Last in its package, so that its hooks come after the suite's own.
const PROBE_NAME: &str = "zz_gate_probe_test.go";
const MARKER: &[u8] = b"\x16gate-ginkgo ";

/// The specs of one package.
#[derive(Serialize, Deserialize)]
pub struct Specs {
    pub description: String,
    pub specs: Vec<Spec>,
}

#[derive(Serialize, Deserialize)]
pub struct Spec {
    /// Unique in its package.
    pub name: String,
    /// As Ginkgo's focus sees it.
    text: String,
    /// What the probe knows it by. Specs that a loop made alike share one.
    key: String,
    pub defined: Option<(String, u32)>,
    pub group: Option<String>,
    pub serial: bool,
    pending: bool,
}

/// A line from the probe.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    kind: Kind,
    key: String,
    state: String,
    /// From the outermost container to the spec.
    nodes: Vec<Node>,
    fault: Node,
    seconds: f64,
    ordered: bool,
    serial: bool,
    focused: bool,
    dry_run: bool,
    description: String,
    total: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Start,
    Spec,
    Suite,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Node {
    file: PathBuf,
    line: u32,
    text: String,
}

impl Event {
    /// Comes with the unfinished line that was before it.
    fn read(line: &[u8]) -> Option<(&[u8], Self)> {
        let start = line.iter().rposition(|byte| *byte == MARKER[0])?;
        Some((&line[..start], serde_json::from_slice(line[start..].strip_prefix(MARKER)?).ok()?))
    }
}

/// The flag that adds the probe to each Ginkgo suite among these packages, if there is one.
pub fn overlay(suite: &GoSuite, world: &World, packages: &[&Package]) -> Result<Option<String>> {
    let on_host = world.workspace.slot.folder("out")?.join(suite.out());
    let seen = if world.level == Level::Full { Path::new(OUT).join(suite.out()) } else { on_host.clone() };
    let write = |name: &str, text: String| {
        std::fs::write(on_host.join(name), text).map(|()| seen.join(name)).context("write the probe for Ginkgo")
    };
    let mut added = BTreeMap::new();
    for package in packages.iter().filter(|package| package.bootstrap.is_some()) {
        let source = PROBE.replacen("package probe_test", &format!("package {}_test", package.name), 1);
        let place = package.folder.strip_prefix(&suite.module.folder)?.join(PROBE_NAME);
        added.insert(place, write(&format!("probe-{}.go", package.name), source)?);
    }
    if added.is_empty() {
        return Ok(None);
    }
    let overlay = write("overlay.json", serde_json::json!({ "Replace": added }).to_string())?;
    Ok(Some(format!("-overlay={}", overlay.display())))
}

/// For every run of a suite's binary. Left alone, Ginkgo would shuffle by the clock.
pub fn flags(labels: Option<&str>) -> Vec<String> {
    let usual = ["-ginkgo.no-color", "-ginkgo.seed=1"].map(String::from);
    usual.into_iter().chain(labels.map(|labels| format!("-ginkgo.label-filter={labels}"))).collect()
}

pub fn timeout_flag(timeout: Duration) -> String {
    format!("-ginkgo.timeout={}ms", timeout.as_millis())
}

impl Specs {
    pub fn selecting(&self, wanted: &[&Spec]) -> Vec<String> {
        let keys = wanted.iter().map(|spec| format!("-gate.spec={}", spec.key));
        // Go reads `\x{HEX}` as that character, whatever it is.
        let literal = |letter: char| match letter {
            ' ' | '0'..='9' | 'A'..='Z' | 'a'..='z' => letter.to_string(),
            _ => format!("\\x{{{:x}}}", u32::from(letter)),
        };
        let focus = wanted.iter().filter(|_| wanted.len() < self.specs.len()).map(|spec| {
            let text: String = format!("{} {}", self.description, spec.text).chars().map(literal).collect();
            format!("-ginkgo.focus=^{text}$")
        });
        keys.chain(focus).collect()
    }
}
