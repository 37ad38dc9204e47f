//! Turns `[[suite]]` tables, or with none the files in the tree, into suites and the toolchains they need.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use gate_config::{Located, Scope, SuiteKind};
use gate_sandbox::{Access, Mount};

use super::{Case, Flavor, Listing, OUT, Ran, Suite, cargo, command, go, plan, pytest};
use crate::error::ends_the_run;
use crate::world::{Command, Desk, Equipment, Setting, Workspace, find_compiler};

/// The kinds that are found with no configuration.
const FOUND_BY_FILES: [SuiteKind; 3] = [SuiteKind::Go, SuiteKind::Cargo, SuiteKind::Pytest];

pub struct Discovered {
    pub suites: Vec<Found>,
    pub equipment: Equipment,
}

/// One table can give several, such as one for each Go module.
pub struct Found {
    pub name: String,
    pub stage: String,
    pub scope: Scope,
    pub suite: Box<dyn Suite>,
}

/// What a language is given in order to make its suites.
pub struct Request<'a> {
    pub workspace: &'a Workspace<'a>,
    pub config: &'a Located<gate_config::Suite>,
    /// The suite's `path`, relative to the top of the tree.
    pub path: PathBuf,
    /// The user wrote this suite, so finding nothing for it is an error.
    pub declared: bool,
    pub flavor: Flavor,
    pub equipment: &'a mut Equipment,
    labels: &'a mut BTreeSet<String>,
}

impl Request<'_> {
    pub fn error(&self, message: impl std::fmt::Display) -> anyhow::Error {
        self.workspace.config.source.error(self.config.span(), message).into()
    }

    /// What to add to a module's or package's name to keep ids unique: nothing, the first time it is met.
    pub fn suffix(&mut self, name: &str, folder: &Path) -> String {
        let (suite, folder) = (self.config.name(), folder.display());
        let in_suite = format!("@{suite}");
        let seen_in_suite = !self.labels.insert(format!("{name}\0{suite}"));
        match (self.labels.insert(name.into()), seen_in_suite) {
            (true, _) => String::new(),
            (false, false) => in_suite,
            (false, true) => format!("{in_suite}/{folder}"),
        }
    }
}

pub fn discover(workspace: &Workspace, flavor: Flavor) -> Result<Discovered> {
    let mut equipment = Equipment::default();
    equipment.mounts.push(Mount { host: workspace.slot.folder("out")?, at: OUT.into(), access: Access::Output });
    find_compiler(workspace, &mut equipment)?;
    let declared = &workspace.config.suite;
    // A language's toolchain is there for every test of a project that uses it, whatever the suites.
    let implied = FOUND_BY_FILES.into_iter().filter(|kind| declared.iter().all(|suite| suite.kind != *kind));
    let implied: Vec<_> = implied.map(|kind| Located::nowhere(gate_config::Suite::new(kind))).collect();
    let (mut suites, mut labels) = (Vec::new(), BTreeSet::new());
    for (index, config) in declared.iter().chain(&implied).enumerate() {
        let path: PathBuf = workspace.project.folder.join(&config.path.0).components().collect();
        let is_declared = index < declared.len();
        let (equipment, labels) = (&mut equipment, &mut labels);
        let mut request = Request { workspace, config, path, declared: is_declared, flavor, equipment, labels };
        let made = match make(&mut request) {
            Err(error) if ends_the_run(&error) => return Err(error),
            made => made.unwrap_or_else(|error| vec![unavailable(&error)]),
        };
        if is_declared || declared.is_empty() {
            let (name, stage, scope) = (config.name(), config.stage(), config.sandbox.unwrap_or_default());
            suites.extend(made.into_iter().map(|suite| Found { name: name.into(), stage: stage.into(), scope, suite }));
        }
    }
    Ok(Discovered { suites, equipment })
}

fn make(request: &mut Request) -> Result<Vec<Box<dyn Suite>>> {
    let snapshot = &request.workspace.snapshot;
    let is_in_the_tree = request.declared && request.config.asked.is_none();
    if is_in_the_tree && !snapshot.has(&request.path) && snapshot.below(&request.path).next().is_none() {
        return Err(request.error(format!("the tree has nothing at {:?}; check `path`", request.config.path.0)));
    }
    match request.config.kind {
        SuiteKind::Go => go::suites(request),
        SuiteKind::Command => command::suites(request),
        SuiteKind::Cargo => cargo::suites(request),
        SuiteKind::Pytest => pytest::suites(request),
        SuiteKind::Plan => plan::suites(request),
    }
}

/// A suite whose toolchain is missing. That matters only once its stage is reached.
pub fn unavailable(error: &anyhow::Error) -> Box<dyn Suite> {
    Box::new(Unavailable(format!("{error:#}")))
}

struct Unavailable(String);

impl Suite for Unavailable {
    fn list(&mut self, _: &mut Desk) -> Result<Listing> {
        Err(anyhow!("{}", self.0))
    }

    fn command(&self, _: &[&Case]) -> Command {
        Command::default()
    }

    fn run(&self, _: &[&Case], _: &mut Desk, _: &Setting) -> Result<Ran> {
        Err(anyhow!("{}", self.0))
    }

    fn is_test_file(&self, _: &Path) -> bool {
        false
    }
}
