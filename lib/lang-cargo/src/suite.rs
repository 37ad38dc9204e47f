//! One workspace's suite: lists its tests, and runs each with its binary's harness.

use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_suite::{
    BatchResult, ClippedOutput, Command, Context, Debugger, End, Lines, Listing, Outcome, Printed,
    ReportedResult, RunSettings, Suite, TestCase, Wanted, built_tree, usage,
};

use crate::arguments::Arguments;
use crate::binary::{Binary, Harness};
use crate::catalog::Catalog;
use crate::diagnostics::Locate;
use crate::invocation::Cargo;
use crate::workspaces::MANIFEST;
use crate::{catalog, debugger, dependencies, diagnostics, libtest, sources, target_temp};

/// A file with one of these in its path holds tests or their data.
const FOR_TESTS: [&str; 4] = ["tests", "tests.rs", "benches", "testdata"];

/// The tests of one workspace. It has no binaries until it is listed.
pub struct CargoSuite {
    cargo: Cargo,
    wanted: Wanted,
    /// A case's target is its place here.
    binaries: Vec<Binary>,
}

impl CargoSuite {
    /// A suite that wants all of its tests.
    pub fn new(cargo: Cargo) -> Self {
        Self { cargo, wanted: Wanted::default(), binaries: Vec::new() }
    }
}

impl Suite for CargoSuite {
    fn narrow(&mut self, wanted: &Wanted) {
        self.wanted = wanted.clone();
    }

    fn add_args(&mut self, args: &[String]) -> Result<bool> {
        let all = [&self.cargo.arguments.given, args].concat();
        self.cargo.arguments =
            Arguments::parse(&all).map_err(|why| usage(format!("after `--`: {why}")))?;
        Ok(true)
    }

    fn uncapture(&mut self) -> Printed {
        self.cargo.is_uncaptured = true;
        <[u8]>::to_vec
    }

    /// A file stands for its module, which also has the tests that macros make there, and the file
    /// where an integration test starts for all of that.
    fn is_in(&self, case: &TestCase, place: &Path) -> bool {
        let Binary { label, file, .. } = &self.binaries[case.target];
        let is_in_module = || {
            let path: PathBuf =
                case.name.split("::").map(|it| it.trim_start_matches("r#")).collect();
            let module = sources::module_of(place, file);
            module != Path::new("") && path.parent().is_some_and(|own| own.starts_with(module))
        };
        case.is_in(place)
            || (label.contains("/test/") && file.starts_with(place))
            || (file.parent().is_some_and(|folder| place.starts_with(folder)) && is_in_module())
    }

    fn list(&mut self, context: &mut Context) -> Result<Listing> {
        let cargo = &mut self.cargo;
        let mut folders = cargo.root.packages.iter().map(|one| &one.folder);
        let is_reached = |folder: &PathBuf| {
            context.snapshot.ending(folder, ".rs").any(|file| self.wanted.reaches(file))
        };
        if self.wanted.is_by_place() && !is_reached(&cargo.root.folder) && !folders.any(is_reached)
        {
            return Ok(Listing::default());
        }
        match dependencies::fetch(
            &cargo.root.folder,
            &cargo.toolchain,
            &cargo.labels.workspace,
            context,
        )? {
            Ok(dependencies) => cargo.dependencies = dependencies,
            Err(stderr) => {
                let broken = cargo.broken_workspace(context.snapshot, stderr);
                return Ok(Listing { broken: vec![broken], ..Listing::default() });
            }
        }
        let Catalog { binaries, broken, mut left_out, .. } =
            catalog::load(cargo, &self.wanted, context)?;
        left_out.retain(|left| !context.snapshot.excluded.has(Path::new(&left.file)));
        let cases =
            binaries.iter().enumerate().flat_map(|(target, binary)| binary.cases(target)).collect();
        self.binaries = binaries;
        Ok(Listing { cases, broken, left_out })
    }

    fn command(&self, cases: &[&TestCase]) -> Command {
        self.binaries[cases[0].target].running(&self.cargo, cases)
    }

    fn run(
        &self,
        cases: &[&TestCase],
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<BatchResult> {
        let command = self.command(cases);
        let snapshot = context.snapshot;
        let locate = |place: &str| diagnostics::location(place, &self.cargo.root.folder, snapshot);
        let Binary { harness, knows_target_temp, .. } = self.binaries[cases[0].target];
        let _turn = if knows_target_temp { target_temp::take(&self.cargo, context)? } else { None };
        if harness == Harness::Own {
            return run_as_one_test(&command, context, settings, &locate);
        }
        let mut reader = libtest::Reader::new(cases);
        let mut lines = Lines::new(|line| reader.take(line));
        let execution = context.test(&command, settings, &mut lines)?;
        lines.finish();
        // A doctest's panic gives a line of the program that rustdoc made.
        let reported =
            reader.finish(&|place| locate(place).filter(|_| harness == Harness::Libtest));
        Ok(BatchResult { execution, reported })
    }

    fn debugger(
        &self,
        case: &TestCase,
        port: Option<u16>,
        context: &mut Context,
    ) -> Result<Debugger> {
        let command =
            debugger::command(&self.cargo, &self.binaries[case.target], case, port, context)?;
        Ok(Debugger { command, sources: built_tree(context)? })
    }

    fn is_test_file(&self, file: &Path) -> bool {
        file.strip_prefix(&self.cargo.root.folder).is_ok_and(|inside| {
            inside.iter().any(|part| FOR_TESTS.iter().any(|name| part == *name))
        }) && !file.ends_with(MANIFEST)
    }
}

fn run_as_one_test(
    command: &Command,
    context: &mut Context,
    settings: &RunSettings,
    locate: Locate,
) -> Result<BatchResult> {
    let mut printed = ClippedOutput::default();
    let execution = context.test(command, settings, &mut printed)?;
    let mut reported = ReportedResult { output: printed.into_text(), ..ReportedResult::default() };
    if let End::Code(code) = execution.exit.end {
        diagnostics::explain(&mut reported, locate);
        reported.outcome = Some(if code == 0 { Outcome::Pass } else { Outcome::Fail });
        reported.reason.get_or_insert(format!("exit {code}"));
    }
    Ok(BatchResult { execution, reported: vec![reported] })
}
