//! What a language implements in order to make its suites, and what it is given for that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use gate_config::Located;
use gate_exec::{Command, RunSettings, SandboxInputs};
use gate_workspace::Workspace;
use gate_workspace::tree::Snapshot;

use crate::context::Context;
use crate::prebuilt::{Handover, Prebuilt};
use crate::suite::{BatchResult, BuildFlags, Listing, Suite, TestCase};
use crate::uncovered::{Search, Uncovered};

/// A kind of suite. Only [`Language::kind`] and [`Language::suites`] are needed.
pub trait Language: Sync {
    /// The value of `kind` that selects it in a `[[suite]]`, such as `"go"`.
    fn kind(&self) -> &'static str;

    /// Makes the suites of one `[[suite]]` table, and adds their toolchain to the request's inputs.
    /// No sandbox exists yet, so leave listing and building to the [`Suite`]. If the toolchain is
    /// not installed, return an [`unavailable`] suite.
    fn suites(&self, request: &mut Request) -> Result<Vec<Box<dyn Suite>>>;

    /// Whether it finds its suites with no `[[suite]]`. It is then asked about every project, so
    /// that its toolchain is there for other languages' tests too.
    fn is_found_by_files(&self) -> bool {
        false
    }

    /// Adds what a program in the config's `tools` needs besides its own file, such as an
    /// interpreter's libraries.
    fn add_tools(&self, _workspace: &Workspace, _inputs: &mut SandboxInputs) -> Result<()> {
        Ok(())
    }

    /// Takes on a program that `gate exec` was given, if it is one of this language's test binaries.
    fn prebuilt(&self, _handover: &mut Handover) -> Result<Option<Box<dyn Prebuilt>>> {
        Ok(None)
    }

    /// Adds the tests of its kind that are in the tree and that no suite runs, so that the summary
    /// can name them.
    fn find_uncovered(&self, _search: &Search, _uncovered: &mut Uncovered) -> Result<()> {
        Ok(())
    }

    /// Whether a file of this name may hold its tests.
    fn may_hold_tests(&self, _name: &str) -> bool {
        false
    }

    /// `files` passed [`Language::may_hold_tests`], and are in the checkout but not in the tree
    /// under test. Keep only those that the language's own runner would run.
    fn keep_missed_tests(&self, _search: &Search, _files: &mut Vec<PathBuf>) -> Result<()> {
        Ok(())
    }
}

/// A toolchain that one language offers to another's commands, as Go does to a plan's.
pub trait ModuleToolchain: Sync {
    /// The file that makes a folder one of its modules.
    fn manifest(&self) -> &'static str;

    /// Fetches `NAME@VERSION`, and returns its folder on the host.
    fn download(&self, workspace: &Workspace, module: &str) -> Result<PathBuf>;

    /// Adds the toolchain and the dependencies that these modules need.
    fn add_inputs(
        &self,
        workspace: &Workspace,
        modules: &[Module],
        inputs: &mut SandboxInputs,
    ) -> Result<()>;

    /// A command that fills the build cache for the module in its folder, and runs none of that
    /// module's code.
    fn warm_up_command(&self) -> &'static [&'static str];
}

/// A folder with a [`ModuleToolchain::manifest`].
pub struct Module {
    /// Its path outside the sandbox.
    pub on_host: PathBuf,
    /// Its path inside the sandbox.
    pub inside: PathBuf,
}

/// The argument of [`Language::suites`]: one `[[suite]]` table, written or implied.
pub struct Request<'a> {
    /// The project, its config and the host.
    pub workspace: &'a Workspace<'a>,
    /// The table's keys; all defaults if it is implied.
    pub config: &'a Located<gate_config::Suite>,
    /// The suite's `path`, relative to the top of the tree.
    pub path: PathBuf,
    /// Whether the user wrote this table. Finding nothing for it is then an error.
    pub declared: bool,
    /// What the command line asks of builds.
    pub build_flags: BuildFlags,
    /// The programs, mounts and variables that every sandbox will get. Add the toolchain here.
    pub inputs: &'a mut SandboxInputs,
    /// The names that earlier suites have taken; see [`Request::suffix`].
    pub labels: &'a mut BTreeSet<String>,
}

impl Request<'_> {
    /// A config error (exit 2) that shows this table's line.
    pub fn error(&self, message: impl std::fmt::Display) -> anyhow::Error {
        self.workspace.config.source.error(self.config.span(), message).into()
    }

    /// Whether `exclude` rules out the module or workspace that has this manifest.
    pub fn excludes(&self, manifest: &Path) -> bool {
        // Where suites are listed, the search only brings in toolchains for them.
        (self.declared || self.workspace.config.suite.is_empty())
            && is_excluded(&self.workspace.snapshot, manifest, self.declared.then_some(&self.path))
    }

    /// What to add to a module's or package's name to keep ids unique: nothing, the first time it
    /// is met.
    pub fn suffix(&mut self, name: &str, folder: &Path) -> String {
        let suite = self.config.name();
        let in_suite = format!("@{suite}");
        let seen_in_suite = !self.labels.insert(format!("{name}\0{suite}"));
        match (self.labels.insert(name.into()), seen_in_suite) {
            (true, _) => String::new(),
            (false, false) => in_suite,
            (false, true) => format!("{in_suite}/{}", folder.display()),
        }
    }
}

/// Whether `exclude` rules out this manifest. `listed` is the `path` of a written suite: what that
/// names outright is never excluded.
pub fn is_excluded(snapshot: &Snapshot, manifest: &Path, listed: Option<&Path>) -> bool {
    let is_named = |path: &Path| {
        snapshot.excluded.has(path)
            || manifest.parent().is_some_and(|folder| path.starts_with(folder))
    };
    snapshot.excluded.has(manifest) && !listed.is_some_and(is_named)
}

/// A suite that fails with `error` when it is listed. Return it for a missing toolchain, so that a
/// run that never reaches its stage is not stopped.
pub fn unavailable(error: &anyhow::Error) -> Box<dyn Suite> {
    Box::new(Unavailable(format!("{error:#}")))
}

struct Unavailable(String);

impl Suite for Unavailable {
    fn add_args(&mut self, _: &[String]) -> Result<bool> {
        Ok(true)
    }

    fn list(&mut self, _: &mut Context) -> Result<Listing> {
        Err(anyhow!("{}", self.0))
    }

    fn command(&self, _: &[&TestCase]) -> Command {
        Command::default()
    }

    fn run(&self, _: &[&TestCase], _: &mut Context, _: &RunSettings) -> Result<BatchResult> {
        Err(anyhow!("{}", self.0))
    }

    fn is_test_file(&self, _: &Path) -> bool {
        false
    }
}
