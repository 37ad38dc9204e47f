//! Builds a workspace's tests with one `cargo` command, and works out whose fault each failure is.
//!
//! The command goes on after an error, so that a member that doesn't build stops only those that need it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_sandbox::files;
use serde::Deserialize;

use super::CargoSuite;
use super::packages::{Package, Target};
use crate::cache;
use crate::suites::Broken;
use crate::world::{Desk, ToolOutput};

/// One line of `--message-format=json`. Which fields it has depends on its reason.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message {
    reason: String,
    package_id: String,
    pub target: Target,
    profile: Profile,
    features: Vec<String>,
    pub filenames: Vec<PathBuf>,
    pub executable: Option<PathBuf>,
    message: Diagnostic,
    pub linked_paths: Vec<String>,
    pub env: Vec<(String, String)>,
    pub out_dir: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Profile {
    test: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Diagnostic {
    level: String,
    rendered: Option<String>,
}

pub struct Build {
    pub messages: Vec<Message>,
    succeeded: bool,
    /// What Cargo itself said, such as a build script's failure.
    complaint: String,
}

/// Empties the target folder unless Cargo's own judgment of what is stale in it can be trusted.
pub fn prepare(suite: &CargoSuite, desk: &Desk) -> Result<()> {
    let (workspace, record) = (desk.world.workspace, suite.record(desk, "sound"));
    // Cargo doesn't notice that the tree has moved, as it does between levels, but its binaries know the old path.
    let level = desk.world.level.as_str();
    let key = cache::digest(&(&suite.toolchain.version, &suite.compiler, &suite.dependencies.commits, level));
    if cache::recall::<()>(&record, &key).is_none() {
        files::remove(&workspace.slot.folder("out")?.join(suite.out()))?;
        cache::remember(&record, &key, &())?;
    }
    Ok(())
}

/// An entry for a command that leaked. Cargo would not run the culprit again, so the next build starts afresh.
pub fn leaked(suite: &CargoSuite, desk: &Desk, answer: &ToolOutput) -> Result<Option<Broken>> {
    let Some(first) = answer.leaks.first() else { return Ok(None) };
    files::remove(&suite.record(desk, "sound"))?;
    let output = format!("a build script or macro tried to get out: {}: {}\n", first.kind, first.target);
    Ok(Some(Broken { leaks: answer.leaks.clone(), ..suite.broken(desk, suite.label(), output) }))
}

impl Build {
    pub fn read(answer: &ToolOutput) -> Self {
        // A procedural macro's own lines are among them.
        let messages = answer.stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Self { messages, succeeded: answer.succeeded, complaint: answer.stderr.clone() }
    }

    fn about<'a>(&'a self, package: &'a Package, reason: &'a str) -> impl Iterator<Item = &'a Message> {
        self.messages.iter().filter(move |message| message.package_id == package.id && message.reason == reason)
    }

    pub fn test_binary<'a>(&'a self, package: &'a Package, target: &Target) -> Option<&'a Path> {
        let mut built = self.about(package, "compiler-artifact");
        built.find(|built| built.profile.test && built.target.is(target))?.executable.as_deref()
    }

    /// The package's own programs, by name.
    pub fn programs<'a>(&'a self, package: &'a Package) -> impl Iterator<Item = (&'a str, &'a Path)> {
        let built = self.about(package, "compiler-artifact");
        let programs = built.filter(|built| !built.profile.test && built.target.kind() == "bin");
        programs.filter_map(|built| Some((built.target.name.as_str(), built.executable.as_deref()?)))
    }

    pub fn script<'a>(&'a self, package: &'a Package) -> Option<&'a Message> {
        self.about(package, "build-script-executed").last()
    }

    /// Whether Cargo passed over a target that was not built, because its `required-features` are off.
    pub fn lacks_features(&self, package: &Package, target: &Target) -> bool {
        let is_on = |name| self.about(package, "compiler-artifact").any(|built| built.features.contains(name));
        !target.required_features.is_empty()
            && errors(self.about(package, "compiler-message").filter(|said| said.target.is(target))).is_empty()
            && (self.succeeded || !target.required_features.iter().all(is_on))
    }

    /// An entry for each target with errors of its own, and one for a package whose `missing` tests have none.
    pub fn faults(&self, suite: &CargoSuite, desk: &Desk, package: &Package, missing: &[&Target]) -> Vec<Broken> {
        let (label, mut broken) = (suite.label_of(package), Vec::<Broken>::new());
        for target in package.targets.iter().filter(|_| !self.succeeded) {
            let output = errors(self.about(package, "compiler-message").filter(|said| said.target.is(target)));
            broken.extend((!output.is_empty()).then(|| suite.broken(desk, target.label(&label), output)));
        }
        let has_entry = |id: &str| broken.iter().any(|entry| entry.id == id);
        if !has_entry(&label) && missing.iter().any(|target| !has_entry(&target.label(&label))) {
            let of_libraries = errors(self.messages.iter().filter(|said| said.target.kind() == "lib"));
            broken.push(suite.broken(desk, label, of_libraries + &self.complaint));
        }
        broken
    }

    /// Why it failed, if it did.
    pub fn failure(&self) -> Option<String> {
        (!self.succeeded).then(|| errors(self.messages.iter()) + &self.complaint)
    }
}

/// A library is compiled twice, with and without its tests, and says the same each time.
fn errors<'a>(messages: impl Iterator<Item = &'a Message>) -> String {
    let mut seen = std::collections::HashSet::new();
    let errors = messages.map(|said| &said.message).filter(|said| said.level.starts_with("error"));
    errors.filter_map(|said| said.rendered.as_deref()).filter(|text| seen.insert(*text)).collect()
}
