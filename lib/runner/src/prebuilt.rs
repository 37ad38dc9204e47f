//! `gate exec` as the program that `go test -exec` or Cargo's `runner` hands a test binary to.
//!
//! Its tests are sorted into sandboxes as in a run, and those run one after another.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_config::{DEFAULT_STAGE, Scope};
use gate_exec::{ClippedOutput, Executor, RunSettings, SandboxInputs, Stdio, WorkerPool};
use gate_report::{Outcome, Status, TestResult, Verdict};
use gate_sandbox::paths::{HOME, TREE, is_system};
use gate_sandbox::{End, Mount};
use gate_suite::{
    Chosen, Context, Handover, HostFiles, Prebuilt, ReportedResult, TestCase, Transcript,
};
use gate_workspace::cache::digest;
use gate_workspace::common::resolve;
use gate_workspace::host::real_path;
use gate_workspace::{Workspace, usage};

use crate::discover::Runner;
use crate::judge::Judge;
use crate::rules::TestRules;
use crate::selection::Options;
use crate::single::SingleRun;
use crate::{checkout, sharing, versions};

/// The id under which a binary is asked for its tests.
const LISTING: &str = "exec::list";

/// A test binary that a language has recognised.
pub struct Adopted {
    kind: &'static str,
    binary: Box<dyn Prebuilt>,
    files: HostFiles,
    folder: PathBuf,
}

/// Where such a binary's output goes.
pub struct Listener<'a> {
    /// Gets its standard output, a line at a time.
    pub stdout: &'a mut dyn Write,
    /// Gets its standard error, which joins `stdout` if none.
    pub stderr: Option<&'a mut dyn Write>,
    /// Words what a sandbox saw, to be printed with its test's output.
    pub remarks: &'a dyn Fn(&TestResult) -> String,
}

impl Runner<'_> {
    /// None unless this is the command line of a test binary that was built outside the gate.
    pub fn adopt(self, workspace: &Workspace, argv: &[OsString]) -> Result<Option<Adopted>> {
        let Workspace { host, project, snapshot, .. } = workspace;
        let Some((name, args)) = argv.split_first() else { return Ok(None) };
        let program = &real_path(host.cwd.join(name));
        let is_in_tree = program.strip_prefix(&project.top).is_ok_and(|file| snapshot.has(file));
        if !name.as_encoded_bytes().contains(&b'/') || !program.is_file() || is_in_tree {
            return Ok(None);
        }
        let folder = host.cwd.strip_prefix(&project.top)?;
        let mut files = HostFiles::new(&workspace.work_dir)?;
        for language in self.languages {
            let mut handover = Handover { workspace, program, args, folder, files: &mut files };
            let Some(binary) = language.prebuilt(&mut handover)? else { continue };
            if !snapshot.path.join(folder).is_dir() {
                let folder = folder.display();
                return Err(usage(format!(
                    "the tree has no file in {folder}; does git ignore it?"
                )));
            }
            return Ok(Some(Adopted {
                kind: language.kind(),
                binary,
                files,
                folder: folder.into(),
            }));
        }
        Ok(None)
    }

    /// Runs the tests that its arguments choose. The report has an entry for each sandbox, and the
    /// end is that of the first red one.
    pub fn run_adopted(
        self,
        workspace: &Workspace,
        options: &Options,
        Adopted { kind, mut binary, files, folder }: Adopted,
        mut listener: Listener,
    ) -> Result<SingleRun> {
        let mut rules = TestRules::new(workspace, options.timeout)?;
        let (_, mut inputs) = self.discover(workspace, options)?;
        show(workspace, &files, &mut inputs)?;
        let pool = WorkerPool::start(workspace, inputs.clone(), None, options.level)?;
        let mut report = versions::checked_report(workspace, &pool, &inputs, options)?;
        let context = &mut Context::new(workspace, &pool, self.executors);

        let mut for_listing = TestRules::new(workspace, options.timeout)?;
        for_listing.read_files_in(&folder)?;
        let chosen = list(&mut *binary, context, &for_listing, &folder)?;
        rules.set_listed(chosen.ids.iter().cloned().collect());
        rules.read_files_in(&folder)?;

        let mut run =
            Run { kind, binary: &*binary, transcript: binary.transcript(), rules: &rules };
        let mut first_red = None;
        for cases in batches(&chosen, scope(workspace, kind, &folder), &rules)? {
            let (entry, end) = run.one_process(&cases, context, &mut listener)?;
            first_red = first_red.or(entry.status.is_red().then_some(end));
            report.tests.push(entry);
            if first_red.is_some() && chosen.stops_at_a_failure {
                break;
            }
        }
        let mut closing = Vec::new();
        run.transcript.finish(&mut closing);
        print(listener.stdout, &closing)?;
        files.bring_back()?;
        report.verdict = if first_red.is_some() { Verdict::Fail } else { Verdict::Pass };
        Ok(SingleRun { report, end: first_red.or(Some(End::Code(0))) })
    }
}

/// Start-up code may need a test's fakes or services, and list nothing without them. Services are
/// slow and may clash, so each test's are tried only then.
fn list(
    binary: &mut dyn Prebuilt,
    context: &mut Context,
    rules: &TestRules,
    folder: &Path,
) -> Result<Chosen> {
    let written = binary.written_ids(context.snapshot)?;
    let mut ids = Vec::from_iter(written.iter().map(String::as_str));
    ids.push(LISTING);
    let fakes = rules.settings(&ids, folder).rules.only_answers();
    let mut settings = RunSettings { rules: fakes, ..rules.settings(&[LISTING], folder) };
    let mut tried = HashSet::from([digest(&settings.services)]);
    let mut listed = binary.list(context, &settings);
    for id in &written {
        if listed.as_ref().is_ok_and(|chosen| !chosen.ids.is_empty()) {
            break;
        }
        settings.services = rules.settings(&[id], folder).services;
        if tried.insert(digest(&settings.services)) {
            listed = binary.list(context, &settings);
        }
    }
    listed
}

/// Adds what the binary needs of the host, apart from what is there already or is the sandbox's own.
fn show(workspace: &Workspace, files: &HostFiles, inputs: &mut SandboxInputs) -> Result<()> {
    inputs.mounts.push(files.mount());
    let mut parts = checkout::readable_parts(workspace)?;
    parts.retain(|part| !part.starts_with(TREE) && !part.starts_with(HOME));
    for paths in [&parts, &files.shown] {
        let is_needed = |path: &&PathBuf| {
            let is_mounted = inputs.mounts.iter().any(|mount| path.starts_with(&mount.at));
            let mut links = inputs.links.iter().map(|(place, _)| place);
            let is_linked = links.any(|place| place.starts_with(path) || path.starts_with(place));
            // A checkout is hidden even in a system folder.
            let is_hidden = path.starts_with(&workspace.project.top) || !is_system(path);
            is_hidden && !is_mounted && !is_linked
        };
        let needed: Vec<_> = paths.iter().filter(is_needed).cloned().collect();
        inputs.mounts.extend(needed.iter().map(Mount::shown));
        inputs.unsearched.extend(needed);
    }
    Ok(())
}

/// What the first `[[suite]]` that covers the folder says shares a process.
fn scope(workspace: &Workspace, kind: &str, folder: &Path) -> Scope {
    let mut tables = workspace.config.suite.iter().filter(|table| *table.kind == kind);
    let top = &workspace.project.folder;
    let own = tables.find(|table| folder.starts_with(resolve(top, &table.path.0)));
    own.and_then(|table| table.sandbox).unwrap_or_default()
}

/// Sorts the tests into sandboxes, in their own order.
fn batches<'c>(
    chosen: &'c Chosen,
    scope: Scope,
    rules: &TestRules,
) -> Result<Vec<Vec<&'c TestCase>>> {
    let cases = &chosen.cases;
    let may_share = |unit: &Vec<usize>| {
        let asked = rules.scope(&cases[unit[0]].id).unwrap_or(scope);
        chosen.needs_one_process.is_some() || asked == Scope::Package
    };
    let (sharing, mut batches): (Vec<_>, Vec<_>) =
        sharing::units(cases).into_iter().partition(may_share);
    batches
        .extend(sharing::by_conditions(sharing, cases, rules).iter().map(|units| units.concat()));
    batches.iter_mut().for_each(|places| places.sort_unstable());
    batches.sort();
    if let (Some(flag), [first, second, ..]) = (&chosen.needs_one_process, &batches[..]) {
        return Err(usage(format!(
            "with {flag} the tests must share one process, but {} and {} have different fakes or \
             overrides; choose fewer tests",
            cases[first[0]].name, cases[second[0]].name
        )));
    }
    Ok(batches.iter().map(|places| places.iter().map(|place| &cases[*place]).collect()).collect())
}

struct Run<'a> {
    kind: &'static str,
    binary: &'a dyn Prebuilt,
    transcript: Box<dyn Transcript>,
    rules: &'a TestRules<'a>,
}

impl Run<'_> {
    /// Returns the entry of the first of these tests that is red, or else of the first.
    fn one_process(
        &mut self,
        cases: &[&TestCase],
        context: &mut Context,
        listener: &mut Listener,
    ) -> Result<(TestResult, End)> {
        let ids: Vec<_> = cases.iter().map(|case| case.id.as_str()).collect();
        let mut settings = self.rules.settings(&ids, &cases[0].folder);
        if cases[0].build_only {
            settings.rules = settings.rules.without_assertions();
        } else if cases.iter().any(|case| case.part.is_some()) {
            settings.rules = settings.rules.for_a_part();
        }
        let command = self.binary.command(cases);
        let mut stdout = Rewriter {
            transcript: &mut *self.transcript,
            sink: &mut *listener.stdout,
            pending: Vec::new(),
            copy: ClippedOutput::default(),
        };
        let stderr = listener.stderr.as_mut().map(|stderr| &mut **stderr as &mut dyn Write);
        let stdio = Stdio { stdin: None, stdout: &mut stdout, stderr };
        let execution = &context.execute(&command, &settings, stdio)?;
        let Rewriter { pending, copy, .. } = stdout;

        let end = execution.exit.end;
        let outcome = Some(if end == End::Code(0) { Outcome::Pass } else { Outcome::Fail });
        let reported = ReportedResult { outcome, output: copy.into_text(), ..Default::default() };
        let judge = Judge {
            context,
            rules: self.rules,
            settings: &settings,
            execution,
            neighbour_failed: false,
            sharers: 1,
        };
        let judged = |case: &&TestCase| {
            let blank =
                TestResult::new(&case.id, &case.name, self.kind, DEFAULT_STAGE, Status::NotRun);
            judge.entry(blank, reported.clone(), &|| command.cwd.clone())
        };
        let red = cases.iter().map(judged).find(|entry| entry.status.is_red());
        let entry = red.unwrap_or_else(|| judged(&cases[0]));

        let mut out = Vec::new();
        if !pending.is_empty() {
            self.transcript.take(&[&pending[..], b"\n"].concat(), &mut out);
        }
        let remarks = (listener.remarks)(&entry);
        self.transcript.end_process(cases, entry.status.is_red(), &remarks, &mut out);
        print(listener.stdout, &out)?;
        Ok((entry, end))
    }
}

/// Passes whole lines through a transcript. The limit on a command's output bounds a line.
struct Rewriter<'a> {
    transcript: &'a mut dyn Transcript,
    sink: &'a mut dyn Write,
    pending: Vec<u8>,
    /// For hints and the report.
    copy: ClippedOutput,
}

impl Write for Rewriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.copy.push(bytes);
        let mut out = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.pending.extend(piece);
            if piece.ends_with(b"\n") {
                self.transcript.take(&std::mem::take(&mut self.pending), &mut out);
            }
        }
        self.sink.write_all(&out).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

fn print(sink: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    sink.write_all(bytes).and_then(|()| sink.flush())
}
