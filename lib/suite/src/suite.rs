//! What a language implements, and the values that pass between it and the runner.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_exec::{Command, Execution, Printed, RunSettings};
use gate_report::{Leak, LeftOut, Location, Outcome, Part};

use crate::context::Context;
use crate::subtests::Subtests;
use crate::wanted::Wanted;

/// How to build, as the command line asks.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct BuildFlags {
    /// `--race`: build with the race detector, if the language has one.
    pub race: bool,
    /// `--cover`: build so that tests record their coverage.
    pub cover: bool,
    /// `gate debug`: build with symbols and no optimisation, and bring in the debugger.
    pub debug: bool,
}

/// A set of tests that one toolchain lists, builds and runs, such as a Go module.
///
/// Its tests are grouped in *targets*: what is built as one, such as a package, a binary or a file.
/// The suite numbers its targets as it likes.
///
/// A failing test or a compile error is an `Ok` value. Return `Err` only when this machine can't
/// give a verdict, as when a download fails.
pub trait Suite: Send + Sync {
    /// Called before [`Suite::list`]. A suite that must build in order to list may then skip the
    /// targets that are not wanted, and what is broken in a place that is not.
    fn narrow(&mut self, _wanted: &Wanted) {}

    /// Takes what followed `--` on the command line, and returns whether its tests get that. It is
    /// listed afterwards, even if it was before.
    fn add_args(&mut self, _args: &[String]) -> Result<bool> {
        Ok(false)
    }

    /// Whether its arguments make the tests of a target write one file together, so that they need
    /// one process.
    fn must_share(&self) -> bool {
        false
    }

    /// Called before [`Suite::list`] for `--no-capture`: its runner must not hold output back.
    fn uncapture(&mut self) -> Printed {
        <[u8]>::to_vec
    }

    /// Whether this file or folder, as a filter, selects a test.
    fn is_in(&self, case: &TestCase, place: &Path) -> bool {
        case.is_in(place)
    }

    /// Fetches dependencies and names the tests, building only what that takes.
    fn list(&mut self, context: &mut Context) -> Result<Listing>;

    /// Takes the tests that `--skip` names, and says whether that can change another's result, as
    /// where the suite runs a test's neighbours of its own accord.
    fn keep_from_running(&mut self, _cases: &[&TestCase]) -> bool {
        false
    }

    /// Makes these targets ready to run, and returns those that did not build.
    fn build(
        &self,
        _context: &mut Context,
        _targets: &BTreeSet<usize>,
    ) -> Result<Vec<BuildFailure>> {
        Ok(Vec::new())
    }

    /// Which of these targets are not built yet. The runner builds them while it runs the tests of
    /// the others.
    fn stale(&self, _context: &Context, _targets: &BTreeSet<usize>) -> BTreeSet<usize> {
        BTreeSet::new()
    }

    /// A set-up and a tear-down step, which are run like tests before the first test and after the
    /// last. The id of each must be a prefix of the ids of the suite's tests.
    fn setup_and_teardown(&self) -> Option<[TestCase; 2]> {
        None
    }

    /// The command that runs these tests, all of one target, in one process. `gate shell` shows it.
    fn command(&self, cases: &[&TestCase]) -> Command;

    /// Runs these tests, all of one target, and reads their results from the output. Pass
    /// `settings` on to [`Context::test`]: they hold the timeout and the fakes.
    fn run(
        &self,
        cases: &[&TestCase],
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<BatchResult>;

    /// Runs one built test under the language's debugger. That reads commands on standard input or,
    /// given a `port` of the sandbox's loopback, waits there for one client.
    fn debugger(
        &self,
        _case: &TestCase,
        _port: Option<u16>,
        _context: &mut Context,
    ) -> Result<Debugger> {
        Err(gate_workspace::usage("the gate has no debugger for such a test; try `gate shell`"))
    }

    /// Leaves what a batch left when it ran, now that its stored result is used instead. See
    /// [`ReportedResult::products`].
    fn put_back(&self, _context: &Context, _products: &[String]) -> Result<()> {
        Ok(())
    }

    /// Whether a file holds tests or their data, and none of the code under test. Triage with
    /// `--base` uses this to run the old tests on the new code.
    fn is_test_file(&self, file: &Path) -> bool;
}

/// What [`Suite::debugger`] returns.
pub struct Debugger {
    /// It starts the debugger, which starts the test.
    pub command: Command,
    /// A folder of the tree, and the path that the debugger knows it by.
    pub sources: (PathBuf, PathBuf),
}

/// What [`Suite::list`] found.
#[derive(Default)]
pub struct Listing {
    /// The tests that can be run.
    pub cases: Vec<TestCase>,
    /// The targets whose tests could not be listed.
    pub broken: Vec<BuildFailure>,
    /// Tests in the source that won't run, as behind a build tag. The report names them.
    pub left_out: Vec<LeftOut>,
}

/// One test, as it is known before it runs.
#[derive(Clone, Debug, Default)]
pub struct TestCase {
    /// `TARGET::NAME`, unique and stable.
    pub id: String,
    /// What the language's own runner calls it.
    pub name: String,
    /// The suite's own number for the package, binary or file that holds it.
    pub target: usize,
    /// Relative to the top of the tree. Rule files in it apply to this test.
    pub folder: PathBuf,
    /// Where it is defined, if the listing says.
    pub location: Option<Location>,
    /// Tests of one target with the same group run in one process, in the order listed.
    pub group: Option<String>,
    /// Whether it must run while no other test does.
    pub serial: bool,
    /// Whether it is only a placeholder for a target that has no tests and must still build.
    pub build_only: bool,
    /// Whether its group can't run without it, even when `--skip` names it.
    pub is_inseparable: bool,
    /// Whether it may have subtests, which [`Suite::command`] then chooses as `part` says.
    pub has_subtests: bool,
    /// Set by the runner if only some of its subtests are to run.
    pub part: Option<Box<Part>>,
}

impl TestCase {
    /// Whether its folder is at or below `place`, or it is defined there within its folder.
    pub fn is_in(&self, place: &Path) -> bool {
        let is_defined_there = |location: &Location| Path::new(&location.file).starts_with(place);
        self.folder.starts_with(place)
            || (place.starts_with(&self.folder) && self.location.iter().any(is_defined_there))
    }
}

/// Something that did not build or list. It gets an entry of its own.
#[derive(Clone, Debug, Default)]
pub struct BuildFailure {
    /// The target whose tests can't run because of it, if there is one.
    pub target: Option<usize>,
    /// The id of its entry in the report.
    pub id: String,
    /// What the toolchain printed.
    pub output: String,
    /// What relative paths in the output start from.
    pub folder: PathBuf,
    /// The line at fault, if it is known.
    pub location: Option<Location>,
    /// What the build tried to reach.
    pub leaks: Vec<Leak>,
}

/// What [`Suite::run`] returns for the tests that it ran together.
pub struct BatchResult {
    /// How the process ended and what its sandbox saw, as [`Context::test`] returned it.
    pub execution: Execution,
    /// One for each case, in order.
    pub reported: Vec<ReportedResult>,
}

/// What a test reported about itself.
#[derive(Clone, Debug, Default)]
pub struct ReportedResult {
    /// None if it gave no result, as after a crash. That never counts as a pass.
    pub outcome: Option<Outcome>,
    /// What this test printed, without the output of the others.
    pub output: String,
    /// Its own time, if several tests shared the process.
    pub seconds: Option<f64>,
    /// One line on why it failed or skipped.
    pub reason: Option<String>,
    /// The failing line.
    pub location: Option<Location>,
    /// How its subtests ended, if its runner says.
    pub subtests: Subtests,
    /// Things that the sandbox hid from the test, each with the config that would show it.
    pub hints: Vec<String>,
    /// Whether the result can't be trusted, for `reason`. Unless the test is red anyway it is
    /// `not-run`, and the run has no verdict.
    pub unjudged: bool,
    /// What its process left for the rest of the run, such as its coverage. It is stored with the
    /// result, where equal texts are kept once.
    pub products: Vec<String>,
    /// Set if the suite gave this test its own sandbox. It then replaces the batch's execution.
    pub execution: Option<Execution>,
}

impl ReportedResult {
    /// Whether it failed, or gave no result.
    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, None | Some(Outcome::Fail))
    }
}
