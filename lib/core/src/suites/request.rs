//! What a language is given in order to make its suites, and what it answers when it can't.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use gate_config::Located;

use super::suite::{Case, Flavor, Listing, Ran, Suite};
use crate::world::{Command, Desk, Equipment, Setting, Workspace};

pub struct Request<'a> {
    pub workspace: &'a Workspace<'a>,
    pub config: &'a Located<gate_config::Suite>,
    /// The suite's `path`, relative to the top of the tree.
    pub path: PathBuf,
    /// The user wrote this suite, so finding nothing for it is an error.
    pub declared: bool,
    pub flavor: Flavor,
    pub equipment: &'a mut Equipment,
    /// The names that earlier suites have taken.
    pub labels: &'a mut BTreeSet<String>,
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
