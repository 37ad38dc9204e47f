//! `--draft-fakes`: records the calls of a run's tests, and writes the rules that would answer them.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context as _, Result};
use gate_config::Source;
use gate_exec::{
    Command, Execution, Executor, ExecutorFactory, RunSettings, SandboxInputs, Stdio, Worker,
};
use gate_fakes::{Draft, DraftContext, Recorded, Rules};
use gate_formats::Destination;
use gate_report::{LeakKind, Outcome, Report, Verdict};
use gate_workspace::cache::digest;
use gate_workspace::host::{Host, real_path};
use gate_workspace::project::Project;
use gate_workspace::{Workspace, usage};

use crate::excuse;

/// Starts a draft, and is followed by a digest of the rest.
const HEADING: &str =
    "# Drafted by `gate --draft-fakes`, which replaces this file until it is edited: ";

/// Where a draft goes, and the calls so far.
pub struct Drafts {
    pub path: PathBuf,
    /// What the file held before the run.
    earlier: String,
    /// What rules call the file, if it is in the tree.
    in_tree: String,
    pub destination: Destination,
    /// By the ids of a sandbox's tests, its last run.
    recorded: Mutex<BTreeMap<Vec<String>, Recorded>>,
}

struct Recorder<'a> {
    drafts: &'a Drafts,
    worker: Worker<'a>,
}

impl Drafts {
    /// Refuses a path that can't be written, or that holds anything but an unedited draft.
    pub fn open(path: PathBuf, host: &Host) -> Result<Self> {
        let destination = Destination::open(&path).map_err(usage)?;
        let is_there = path.is_file() && !destination.is_stdout();
        let earlier = if is_there { Source::read(&path, "").ok().map(|it| it.text) } else { None };
        let is_replaceable = |text: &String| {
            text.is_empty() || text.split_once('\n').is_some_and(|(_, rest)| headed(rest) == *text)
        };
        if is_there && !earlier.as_ref().is_some_and(is_replaceable) {
            return Err(usage(format!(
                "{} is no draft, or has been edited; remove it, or name another file",
                path.display()
            )));
        }
        let top = Project::find(host)?.top;
        let in_tree = real_path(&path).strip_prefix(top).map(|file| file.display().to_string());
        Ok(Self {
            path,
            earlier: earlier.unwrap_or_default(),
            in_tree: in_tree.unwrap_or_default(),
            destination,
            recorded: Mutex::default(),
        })
    }

    /// Writes the draft, and warns in the report of what it lacks. A run with no verdict leaves an
    /// earlier draft as it is.
    pub fn write(&self, workspace: &Workspace, report: &mut Report) -> Result<()> {
        let name = self.path.display();
        if !matches!(report.verdict, Verdict::Pass | Verdict::Fail) && report.live_verdict.is_none()
        {
            report.warnings.push(format!("{name} is not written, as the run has no verdict"));
            return Ok(());
        }
        let mut recorded = self.recorded.lock().unwrap_or_else(PoisonError::into_inner);
        let parts = report.tests.iter().filter(|test| {
            test.outcome == Some(Outcome::Skip)
                || test.part.as_ref().is_some_and(|it| !it.may_be_whole)
        });
        let parts: HashSet<_> = parts.map(|test| &test.id).collect();
        let recorded = std::mem::take(&mut *recorded).into_iter().map(|(ids, recorded)| Recorded {
            is_partial: ids.iter().any(|id| parts.contains(id)),
            ..recorded
        });
        let recorded = Vec::from_iter(recorded);
        let hide = |text: &mut String| workspace.secrets.hide(text);
        let context = DraftContext { earlier: &self.earlier, hide: &hide, steady: &excuse::steady };
        let draft = Draft::new(&recorded, &context);
        report.warnings.extend(draft.kept.first().map(|first| {
            let count = draft.kept.len();
            format!(
                "{name} keeps the rules of tests that did not run whole ({count}), such as {first}"
            )
        }));
        let text = headed(&draft.text);
        report
            .warnings
            .extend(draft.left_out.iter().map(|why| format!("{name} lacks a rule: {why}")));
        let rules = Source::from_reader(text.as_bytes(), &name.to_string()).and_then(|source| {
            Rules::parse(&source, &|_| Err(std::io::ErrorKind::NotFound.into()))
        });
        report
            .warnings
            .extend(rules.err().map(|error| format!("the draft needs an edit: {error}")));
        let written = self.destination.write(|out| out.write_all(text.as_bytes()));
        written.with_context(|| format!("write {name}"))
    }
}

fn headed(rules: &str) -> String {
    format!("{HEADING}{}\n{rules}", digest(&rules))
}

impl ExecutorFactory for Drafts {
    fn executor<'a>(&'a self, worker: Worker<'a>) -> Box<dyn Executor + 'a> {
        Box::new(Recorder { drafts: self, worker })
    }

    fn add_inputs(&self, inputs: &mut SandboxInputs) -> Result<()> {
        inputs.records_calls = true;
        Ok(())
    }

    /// Its tests get other rules, and must all run: no stored result may stand in for one.
    fn is_direct(&self) -> bool {
        false
    }
}

impl Executor for Recorder<'_> {
    fn execute(
        &mut self,
        command: &Command,
        settings: &RunSettings,
        stdio: Stdio,
    ) -> Result<Execution> {
        if settings.ids.is_empty() {
            return self.worker.execute(command, settings, stdio);
        }
        // The earlier draft would answer in place of the real programs.
        let live_tools = self.worker.config().real_programs.recorded();
        let rules =
            settings.rules.without_file(&self.drafts.in_tree).or_passed_through(live_tools)?;
        let settings = RunSettings { rules, ..settings.clone() };
        let mut execution = self.worker.execute(command, &settings, stdio)?;

        let findings = &mut execution.findings;
        let requests = findings.leaks.iter().filter(|leak| leak.kind == LeakKind::Http);
        let tests = settings.ids.iter().filter(|id| !id.starts_with("exec::"));
        let mut recorded = Recorded {
            is_partial: false,
            tests: tests.map(|id| excuse::matching(id)).collect(),
            http_rules: requests.filter_map(|leak| leak.rule.clone()).collect(),
            exchanges: std::mem::take(&mut findings.exchanges),
        };
        let mut all = self.drafts.recorded.lock().unwrap_or_else(PoisonError::into_inner);
        // The steps before and after a plan's cases have one id, which is no test's.
        let is_a_step = settings.ids.iter().all(|id| !id.contains("::"));
        if let Some(before) = all.remove(&settings.ids).filter(|_| is_a_step) {
            recorded.exchanges.splice(0..0, before.exchanges);
            recorded.http_rules.splice(0..0, before.http_rules);
        }
        all.insert(settings.ids, recorded);
        Ok(execution)
    }
}
