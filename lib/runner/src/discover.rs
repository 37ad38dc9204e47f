//! Asks the languages for suites: those of each `[[suite]]` table or, with none, those that they
//! find by their files.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use gate_config::{Located, Scope};
use gate_exec::{ExecutorFactory, SandboxInputs, find_compiler};
use gate_report::{Status, TestResult};
use gate_sandbox::{Access, Mount};
use gate_suite::{Language, Listing, OUT, Printed, Request, Suite, TestCase, unavailable};
use gate_workspace::{Workspace, ends_the_run};
use tracing::debug;

use crate::selection::Options;

/// The languages that a run knows, and how it runs their commands.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    /// In the order in which their suites are looked for.
    pub languages: &'a [&'a dyn Language],
    /// Makes the executor of each thread.
    pub executors: &'a dyn ExecutorFactory,
}

/// A suite with what its table says of it. One table can give several, such as one for each Go
/// module.
pub struct NamedSuite {
    pub name: String,
    pub stage: String,
    pub scope: Scope,
    pub suite: Box<dyn Suite>,
    /// Its tests, or why this machine can't list them. None until it is listed, and once its stage
    /// has taken them.
    pub listing: Option<Result<Listing, String>>,
    /// Set for `--no-capture`.
    pub echo: Option<Printed>,
    /// A digest of the tests that `--skip` names, if the others' results depend on that.
    pub skipped: Option<String>,
}

/// The tests that share one sandbox.
pub struct TestBatch {
    /// Its suite's place among all the suites.
    pub suite: usize,
    /// At least one, all of one target.
    pub cases: Vec<TestCase>,
}

impl Runner<'_> {
    /// The toolchains and files that the project's suites need in a sandbox.
    pub fn inputs(self, workspace: &Workspace, options: &Options) -> Result<SandboxInputs> {
        Ok(self.discover(workspace, options)?.1)
    }

    /// The suites to run, and what they need in a sandbox.
    pub(crate) fn discover(
        self,
        workspace: &Workspace,
        options: &Options,
    ) -> Result<(Vec<NamedSuite>, SandboxInputs)> {
        let Options { build_flags, seed, .. } = *options;
        let mut inputs = SandboxInputs { seed, ..SandboxInputs::default() };
        let out = workspace.work_dir.out()?;
        inputs.mounts.push(Mount { host: out, at: OUT.into(), access: Access::Output });
        let image = workspace.host.image.as_ref();
        inputs.versions.extend(image.map(|image| ("image".into(), image.description.clone())));
        if options.write_back {
            crate::write_back::add_inputs(workspace, &mut inputs);
        }
        find_compiler(workspace, &mut inputs)?;

        // A language's toolchain is there for every test of a project that uses it, whatever the
        // tables say. So each language with no table is asked too.
        let written = &workspace.config.suite;
        let mut tables = written.clone();
        for language in self.languages.iter().filter(|language| language.is_found_by_files()) {
            if written.iter().all(|table| *table.kind != language.kind()) {
                tables.push(Located::nowhere(gate_config::Suite::new(language.kind())));
            }
        }
        let mut suites = Vec::new();
        let labels = &mut BTreeSet::new();
        for (index, config) in tables.iter().enumerate() {
            let path = workspace.project.folder.join(&config.path.0).components().collect();
            let declared = index < written.len();
            let inputs = &mut inputs;
            let mut request =
                Request { workspace, config, path, declared, build_flags, inputs, labels };
            let made = match self.make(&mut request) {
                Err(error) if ends_the_run(&error) => return Err(error),
                made => made.unwrap_or_else(|error| vec![unavailable(&error)]),
            };
            if !declared && !written.is_empty() {
                debug!("no {} suite runs, as the config lists its suites", config.name());
                continue;
            }
            debug!("{} makes {} suites", config.name(), made.len());
            suites.extend(made.into_iter().map(|mut suite| NamedSuite {
                echo: options.no_capture.then(|| suite.uncapture()),
                name: config.name().into(),
                stage: config.stage().into(),
                scope: config.sandbox.unwrap_or_default(),
                suite,
                listing: None,
                skipped: None,
            }));
        }
        for language in self.languages {
            language.add_tools(workspace, &mut inputs)?;
        }
        self.executors.add_inputs(&mut inputs)?;
        Ok((suites, inputs))
    }

    fn make(self, request: &mut Request) -> Result<Vec<Box<dyn Suite>>> {
        let Request { workspace: Workspace { snapshot, .. }, config, path, .. } = &*request;
        let is_missing = !snapshot.has(path) && snapshot.below(path).next().is_none();
        if request.declared && config.asked.is_none() && is_missing {
            let path = &config.path.0;
            return Err(request.error(format!("the tree has nothing at {path:?}; check `path`")));
        }
        let language = self.languages.iter().find(|language| language.kind() == *config.kind);
        language.context("there is no language of this suite's kind")?.suites(request)
    }
}

impl NamedSuite {
    /// The entry of one of its tests, not yet run.
    pub fn entry(&self, case: &TestCase) -> TestResult {
        let entry = TestResult::new(&case.id, &case.name, &self.name, &self.stage, Status::NotRun);
        TestResult { location: case.location.clone(), part: case.part.clone(), ..entry }
    }
}

impl TestBatch {
    /// The package, binary or file that holds its tests.
    pub fn target(&self) -> usize {
        self.cases[0].target
    }

    /// The ids of its tests, in order.
    pub fn ids(&self) -> Vec<&str> {
        self.cases.iter().map(|case| case.id.as_str()).collect()
    }

    /// An entry for each of its tests, saying why it did not run.
    pub fn not_run(&self, suites: &[NamedSuite], why: &str) -> Vec<TestResult> {
        let entry =
            |case| TestResult { reason: Some(why.into()), ..suites[self.suite].entry(case) };
        self.cases.iter().map(entry).collect()
    }
}
