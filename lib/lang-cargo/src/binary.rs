//! Something that holds tests, and the commands that list and run them as Cargo would.

use std::path::PathBuf;

use cargo_metadata::Target;
use gate_suite::{Command, Location, TestCase};
use serde::{Deserialize, Serialize};

use crate::invocation::Cargo;
use crate::packages::{Package, relative};
use crate::variables::Variables;

/// A test binary, or `rustdoc` for one library.
#[derive(Serialize, Deserialize)]
pub struct Binary {
    pub label: String,
    pub harness: Harness,
    pub argv: Vec<String>,
    pub variables: Variables,
    /// Its package's.
    pub folder: PathBuf,
    /// Where its source starts.
    pub file: PathBuf,
    pub tests: Vec<Test>,
    /// Its source reads `CARGO_TARGET_TMPDIR`.
    pub knows_target_temp: bool,
}

/// What runs a binary's tests, which decides its flags and how its output is read.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Harness {
    Libtest,
    Rustdoc,
    /// `harness = false`: the binary is one test.
    Own,
}

/// It holds no [`Location`], whose optional field the cache's format can't leave out.
#[derive(Serialize, Deserialize)]
pub struct Test {
    name: String,
    file: String,
    line: Option<u32>,
}

impl Binary {
    /// One for a package's target, with libtest's harness and no tests yet.
    pub fn new(
        label: String,
        package: &Package,
        target: &Target,
        argv: Vec<String>,
        variables: Variables,
    ) -> Self {
        Self {
            label,
            harness: Harness::Libtest,
            argv,
            variables,
            folder: package.folder(),
            file: relative(&target.src_path),
            tests: Vec::new(),
            knows_target_temp: false,
        }
    }

    /// A test with no `location` is put at the top of the binary's source.
    pub fn add_test(&mut self, name: String, location: Option<Location>) {
        self.tests.push(match location {
            Some(Location { file, line }) => Test { name, file, line },
            None => Test { name, file: self.file.display().to_string(), line: None },
        });
    }

    /// Its tests, where `target` is its own index in the suite.
    pub fn cases(&self, target: usize) -> impl Iterator<Item = TestCase> {
        self.tests.iter().map(move |test| TestCase {
            id: format!("{}::{}", self.label, test.name),
            name: test.name.clone(),
            target,
            folder: self.folder.clone(),
            location: Some(Location { file: test.file.clone(), line: test.line }),
            // rustdoc splits a filter at its spaces, so it can't be asked for one doctest.
            group: (self.harness == Harness::Rustdoc).then(|| self.label.clone()),
            is_inseparable: self.harness == Harness::Rustdoc,
            ..TestCase::default()
        })
    }

    /// The command that prints the names of its tests.
    pub fn listing(&self, cargo: &Cargo) -> Command {
        self.choosing(cargo, "--list")
    }

    /// A command in which libtest chooses tests as the suite's `args` say.
    fn choosing(&self, cargo: &Cargo, flag: &str) -> Command {
        let prefix = if self.harness == Harness::Rustdoc { "--test-args=" } else { "" };
        let words = [flag].into_iter().chain(cargo.arguments.choosing.iter().map(String::as_str));
        self.start(cargo).args(words.map(|word| format!("{prefix}{word}")))
    }

    /// The command that runs these tests in one process.
    pub fn running(&self, cargo: &Cargo, cases: &[&TestCase]) -> Command {
        match self.harness {
            Harness::Own => self.start(cargo).args(&cargo.arguments.given),
            Harness::Rustdoc => self.choosing(cargo, "--show-output"),
            // Captured output is lost if a test hangs or aborts, so it is captured only to tell
            // several tests' apart.
            Harness::Libtest => self
                .start(cargo)
                .args(["--show-output", "--exact"])
                .args(&cargo.arguments.running)
                .args((cases.len() == 1 || cargo.is_uncaptured).then_some("--nocapture"))
                .args(cases.iter().map(|case| &case.name)),
        }
    }

    fn start(&self, cargo: &Cargo) -> Command {
        let folder =
            if self.harness == Harness::Rustdoc { &cargo.root.folder } else { &self.folder };
        let env = self.variables.iter().map(|(name, value)| (name.clone(), value.into())).collect();
        cargo.with_toolchain(Command { env, ..Command::new(&self.argv, folder) })
    }
}
