//! Test binaries that the user's own tool has built, and hands to `gate exec`.
//!
//! The tool expects one process. The runner may start several, each in its own sandbox, so the
//! language also makes their output read as that of one.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};
use gate_exec::{ClippedOutput, Command, Executor, RunSettings, Stdio};
use gate_sandbox::End;
use gate_workspace::Workspace;
use gate_workspace::tree::Snapshot;

use crate::context::Context;
use crate::host_files::HostFiles;
use crate::suite::TestCase;

/// The argument of [`Language::prebuilt`](crate::Language::prebuilt).
pub struct Handover<'a> {
    /// The project, its config and the host, whose variables are those that the tool set.
    pub workspace: &'a Workspace<'a>,
    /// The real path of the program. It is a file of the host that the tree lacks.
    pub program: &'a Path,
    /// Its arguments.
    pub args: &'a [OsString],
    /// Where the tool started it, relative to the top of the tree.
    pub folder: &'a Path,
    /// What it must read on the host, and what it is asked to write there.
    pub files: &'a mut HostFiles,
}

impl Handover<'_> {
    /// The arguments as text.
    pub fn words(&self) -> Result<Vec<String>> {
        let text = |word: &OsString| {
            let refusal = || gate_workspace::usage(format!("the argument {word:?} is not UTF-8"));
            word.to_str().map(String::from).ok_or_else(refusal)
        };
        self.args.iter().map(text).collect()
    }
}

/// One such binary, with the arguments that it was given.
pub trait Prebuilt {
    /// The ids of the tests that its sources name, if it runs code of the project's as it starts.
    fn written_ids(&self, _snapshot: &Snapshot) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Asks the binary for its tests. `settings` are for the commands that ask.
    fn list(&mut self, context: &mut Context, settings: &RunSettings) -> Result<Chosen>;

    /// The command that runs some of the chosen tests in one process.
    fn command(&self, cases: &[&TestCase]) -> Command;

    /// Joins the output of those commands.
    fn transcript(&self) -> Box<dyn Transcript>;
}

/// What a binary holds, and what its arguments ask of it.
#[derive(Default)]
pub struct Chosen {
    /// The ids of all its tests, as the language's suite would give them.
    pub ids: Vec<String>,
    /// Those to run, and at least one. If the binary is to run no test, that one is `build_only`.
    pub cases: Vec<TestCase>,
    /// A flag that can be obeyed only if the tests share one process.
    pub needs_one_process: Option<String>,
    /// No test is to start after one has failed.
    pub stops_at_a_failure: bool,
}

impl Chosen {
    /// For a binary that is run just as it was given, as if it were one test.
    pub fn whole(label: &str, name: &str, folder: &Path, runs_tests: bool) -> Self {
        let case = TestCase {
            id: format!("{label}::{name}"),
            name: name.into(),
            folder: folder.into(),
            build_only: !runs_tests,
            ..TestCase::default()
        };
        Self { cases: vec![case], ..Self::default() }
    }
}

/// Rewrites what several processes print as the output of one, in which a test that the gate fails
/// has failed. Each method adds to `out` what may be printed now.
pub trait Transcript {
    /// Takes a line of standard output, with its newline if it has one.
    fn take(&mut self, line: &[u8], out: &mut Vec<u8>);

    /// The process of these tests has ended. `remarks` is what the gate has to say of it.
    fn end_process(&mut self, cases: &[&TestCase], is_red: bool, remarks: &str, out: &mut Vec<u8>);

    /// The last process has ended.
    fn finish(&mut self, out: &mut Vec<u8>);
}

/// What a command that lists tests prints. Its leaks are in start-up code, and fall on each test.
pub fn listed_by(
    command: &Command,
    context: &mut Context,
    settings: &RunSettings,
) -> Result<String> {
    let mut stdout = Vec::new();
    let mut stderr = ClippedOutput::default();
    let execution = context.execute(command, settings, Stdio::apart(&mut stdout, &mut stderr))?;
    let end = execution.exit.end;
    stderr.push(&stdout);
    for leak in &execution.findings.leaks {
        stderr.push(format!("leak: {} {}\n", leak.kind, leak.target).as_bytes());
    }
    let printed = stderr.into_text();
    ensure!(end == End::Code(0), "the binary {end} before it had listed its tests\n{printed}");
    Ok(String::from_utf8_lossy(&stdout).into_owned())
}
