//! pytest: one suite for each project, collected once, with each test in a fork of that collection.
//!
//! Discovery finds the [`roots`] and an [`interpreter`] for each, which [`inputs`] brings into the
//! sandbox. The [`driver`] runs pytest there, to [`list`] the tests or for the [`runner`] to run
//! them in forks, and reports in [`records`]. What does not run is explained by [`left_out`],
//! [`import_hints`], [`skips`] and [`uncovered`].

mod debugger;
mod driver;
mod import_hints;
mod inputs;
mod interpreter;
mod invocation;
mod left_out;
mod list;
mod records;
mod roots;
mod runner;
mod skips;
mod uncovered;
mod worktree;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_suite::uncovered::{Search, Uncovered};
use gate_suite::{
    BatchResult, Command, Context, Debugger, Language, Listing, Printed, Request, RunSettings,
    SandboxInputs, Snapshot, Suite, TestCase, Wanted, Workspace, real_program, unavailable, usage,
};
use interpreter::{Interpreter, environment_in};
use invocation::Pytest;
use records::Test;
use runner::Runner;
use skips::{Neighbours, Skip};
use tracing::debug;

const RUN_NO_TEST: &str =
    "--co --collect-only --setup-only --setup-plan --fixtures --fixtures-per-test --markers";

pub use roots::KIND;

/// Python, as pytest collects it.
pub struct PytestLanguage;

impl Language for PytestLanguage {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn suites(&self, request: &mut Request) -> Result<Vec<Box<dyn Suite>>> {
        let Request { workspace, declared, .. } = *request;
        let snapshot = &workspace.snapshot;
        let path = &request.path;
        let mut roots =
            roots::find(snapshot, path, &|folder| environment_in(workspace, folder).is_some())?;
        if roots.is_empty() && declared {
            // Arguments may name other files, such as doctests.
            let has_python = snapshot.has(path) || snapshot.ending(path, ".py").next().is_some();
            if !has_python && request.config.args.is_empty() {
                return Err(
                    request.error("there is no Python file at or below this suite's `path`")
                );
            }
            debug!("./{} is a pytest suite anyway, as the config lists it", path.display());
            roots.push(roots::at(snapshot, path)?);
        }
        let suites = roots.into_iter().map(|root| match Pytest::new(request, root) {
            Ok(pytest) => {
                Box::new(PytestSuite { runner: Runner::new(pytest), batches: Vec::new() })
            }
            Err(error) => unavailable(&error),
        });
        Ok(suites.collect())
    }

    fn is_found_by_files(&self) -> bool {
        true
    }

    /// A `python3` in `tools` that is a virtual environment's comes with its packages, as a suite's
    /// does.
    fn add_tools(&self, workspace: &Workspace, inputs: &mut SandboxInputs) -> Result<()> {
        for tool in &workspace.config.tools {
            let name = &tool.0;
            // One that is missing, or too old to be asked, is treated like any other tool.
            if inputs::LAUNCHERS.contains(&name.as_str())
                && let Some(program) = real_program(workspace, name)?
                && let Ok(python) = Interpreter::at(workspace, program)
                && python.environment.is_some()
            {
                inputs::add_python(&python, &workspace.project.folder, workspace, inputs)?;
                inputs.tools_shown.insert(name.clone());
            }
        }
        Ok(())
    }

    fn find_uncovered(&self, search: &Search, uncovered: &mut Uncovered) -> Result<()> {
        uncovered::find(search, &found_paths(search)?, uncovered);
        Ok(())
    }

    fn may_hold_tests(&self, name: &str) -> bool {
        roots::is_named_like_a_test(Path::new(name))
    }

    fn keep_missed_tests(&self, search: &Search, files: &mut Vec<PathBuf>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        // A suite names its own.
        let suites =
            if search.has_listed_suites() { search.paths(KIND) } else { found_paths(search)? };
        files.retain(|file| {
            !search.is_foreign_or_data(file)
                && roots::is_reached(search.snapshot, search.folder, file)
                && !suites.iter().any(|path| file.starts_with(path))
        });
        Ok(())
    }
}

struct PytestSuite {
    runner: Runner,
    batches: Vec<Neighbours>,
}

/// The folders where the search with no config makes a suite. It starts no program.
fn found_paths(search: &Search) -> Result<Vec<PathBuf>> {
    let roots = roots::find(search.snapshot, search.folder, &|_| false)?;
    Ok(roots.into_iter().map(|root| root.path).collect())
}

/// Whether the wanted places may have tests of this suite. A plugin can make tests of any file, so
/// they have none only if they are elsewhere, or are another language's.
fn may_have_tests(pytest: &Pytest, snapshot: &Snapshot) -> bool {
    let Pytest { wanted, root, .. } = pytest;
    let has = |ending| snapshot.ending(&root.folder, ending).any(|file| wanted.reaches(file));
    wanted.reaches(&root.folder) && (has(".py") || !(has(".go") || has(".rs")))
}

/// The file that stands for a test's target. A process gets the rule files of one folder, and must
/// lose none.
fn target_file<'a>(test: &'a Test, snapshot: &Snapshot) -> &'a Path {
    let folders = [&test.file, &test.first_file].map(|file| file.parent().unwrap_or(file));
    let has_rules =
        |folder| snapshot.ending(folder, ".fakes.toml").any(|file| file.parent() == Some(folder));
    if folders[0] != folders[1] && folders.into_iter().any(has_rules) {
        &test.file
    } else {
        &test.first_file
    }
}

impl PytestSuite {
    fn indexes_of(&self, cases: &[&TestCase]) -> Vec<usize> {
        cases.iter().map(|case| self.runner.indexes[&case.name]).collect()
    }
}

impl Suite for PytestSuite {
    fn narrow(&mut self, wanted: &Wanted) {
        self.runner.pytest.wanted = wanted.clone();
    }

    /// syrupy keeps a file's snapshots in one.
    fn must_share(&self) -> bool {
        self.runner.pytest.more_args.iter().any(|arg| arg == "--snapshot-update")
    }

    fn add_args(&mut self, args: &[String]) -> Result<bool> {
        if let Some(arg) = args.iter().find(|arg| RUN_NO_TEST.split(' ').any(|it| it == *arg)) {
            return Err(usage(format!("with {arg} pytest runs no test; `gate list` lists them")));
        }
        self.runner.pytest.more_args = args.into();
        Ok(true)
    }

    fn uncapture(&mut self) -> Printed {
        self.runner.pytest.is_uncaptured = true;
        records::printed
    }

    /// It goes by the file that it was collected from, wherever its function is defined.
    fn is_in(&self, case: &TestCase, place: &Path) -> bool {
        self.runner.tests[self.runner.indexes[&case.name]].file.starts_with(place)
    }

    fn list(&mut self, context: &mut Context) -> Result<Listing> {
        let Runner { pytest, tests, indexes, .. } = &mut self.runner;
        let snapshot = context.snapshot;
        if pytest.wanted.is_by_place() && !may_have_tests(pytest, snapshot) {
            return Ok(Listing::default());
        }
        pytest.prepare(context.work_dir)?;
        let (listed, mut listing) = list::list(pytest, context)?;
        *tests = listed;
        indexes.clear();
        let mut targets = HashMap::new();
        for (index, test) in tests.iter().enumerate() {
            let next = targets.len();
            indexes.insert(test.name.clone(), index);
            listing.cases.push(TestCase {
                id: pytest.id(&test.name),
                name: test.name.clone(),
                target: *targets.entry(target_file(test, snapshot)).or_insert(next),
                folder: test.file.parent().unwrap_or(&test.file).into(),
                location: test.lines.first_in(snapshot).or(Some(list::top_of(&test.file))),
                group: test.is_linked.then(|| "linked".into()),
                ..TestCase::default()
            });
        }
        self.batches = skips::batches(tests);
        Ok(listing)
    }

    fn keep_from_running(&mut self, cases: &[&TestCase]) -> bool {
        let skipped = BTreeSet::from_iter(self.indexes_of(cases));
        self.batches.iter_mut().for_each(|batch| batch.tests.retain(|it| !skipped.contains(it)));
        true
    }

    fn command(&self, cases: &[&TestCase]) -> Command {
        self.runner.command(&self.indexes_of(cases))
    }

    fn run(
        &self,
        cases: &[&TestCase],
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<BatchResult> {
        let own = &self.indexes_of(cases);
        let (mut result, details) = self.runner.run(own, context, settings)?;
        for ((&index, reported), details) in own.iter().zip(&mut result.reported).zip(details) {
            if details.may_need_others
                && let Some(batch) = self.batches.iter().find(|batch| batch.tests.contains(&index))
            {
                let skip = Skip { index, own, first: &result.execution, reported };
                batch.check_skip(skip, &self.runner, context, settings)?;
            }
        }
        Ok(result)
    }

    fn debugger(&self, case: &TestCase, port: Option<u16>, _: &mut Context) -> Result<Debugger> {
        let pytest = &self.runner.pytest;
        let command = debugger::command(pytest, self.command(&[case]), port)?;
        // To debugpy, that is the folder that the test starts in.
        Ok(Debugger { command, sources: (pytest.root.folder.clone(), ".".into()) })
    }

    fn is_test_file(&self, file: &Path) -> bool {
        let in_tests =
            file.iter().any(|part| part == "tests" || part == "test" || part == "testdata");
        let is_tests_own =
            in_tests || roots::is_named_like_a_test(file) || file.ends_with("conftest.py");
        file.starts_with(&self.runner.pytest.root.folder) && is_tests_own
    }
}
