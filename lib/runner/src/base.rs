//! `--base`: tries each consistent failure at an earlier commit, and its old test on the new code.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use gate_config::Config;
use gate_report::Status::{self, Fail, Leak, Pass, Timeout};
use gate_report::{Report, TestResult, Triage};
use gate_workspace::project::Project;
use gate_workspace::tree::Version;
use gate_workspace::{Event, Interrupted, Operator, Workspace};

use crate::prepare::Tests;
use crate::selection::Options;

/// Adds to the triage of the report's failures. `defined_in` has the file of each red test, and
/// `run` runs the tests of another workspace.
pub fn compare(
    tests: &Tests,
    defined_in: &HashMap<String, String>,
    report: &mut Report,
    run: &dyn Fn(&Workspace, &Options) -> Result<Report>,
) -> Result<()> {
    let Tests { context, options, suites, rules } = tests;
    let Workspace { host, cancel, project, config, .. } = context.workspace;
    let Some(base) = &options.base else { return Ok(()) };
    let is_open = |entry: &&mut TestResult| {
        matches!(entry.status, Fail | Timeout)
            && matches!(entry.triage, None | Some(Triage::Consistent))
            // A live test would spend again.
            && report.stages.iter().any(|stage| stage.name == entry.stage && !stage.live)
    };
    let open: Vec<_> = report.tests.iter_mut().filter(is_open).collect();
    let Some(first) = open.first() else { return Ok(()) };
    context.workspace.notify(Event::Triaging(&format!("failures at {base:.10}")));
    let config = with_old_fakes(config, project, base);

    let statuses = |version, purpose, entries: &[&TestResult]| -> Result<HashMap<String, Status>> {
        if entries.is_empty() {
            return Ok(HashMap::new());
        }
        let options = Options {
            stage: Some(first.stage.clone()),
            retries: Some(0),
            write_back: false,
            jobs: 1,
            any_versions: true,
            ..options.for_entries(entries)
        };
        let operator = Operator { host, cancel, observer: &|_| {} };
        let other = Workspace::open(operator, project.clone(), config.clone(), version, purpose);
        let entries = match other.and_then(|other| run(&other, &options)) {
            Err(error) if error.is::<Interrupted>() => return Err(error),
            // Today's config may name a suite that was not there yet.
            ran => ran.map_or(Vec::new(), |report| report.tests),
        };
        Ok(entries.into_iter().map(|entry| (entry.id, entry.status)).collect())
    };
    let mut entries: Vec<_> = open.iter().map(|entry| &**entry).collect();
    let then = statuses(Version::Commit(base), "base", &entries)?;

    let is_test_file = |file: &Path| suites.iter().any(|named| named.suite.is_test_file(file));
    let has_own_file =
        |id: &str| defined_in.get(id).is_some_and(|file| is_test_file(Path::new(file)));
    let is_old = |file: &Path| is_test_file(file) || rules.is_part_of_a_fake(file);
    entries.retain(|entry| then.get(&entry.id) == Some(&Pass));
    let current = options.commit.as_deref().map_or(Version::Working, Version::Commit);
    let mixed = Version::Mixed { base: &current, commit: base, old: &is_old };
    let old_test = statuses(mixed, "mixed", &entries)?;

    for entry in open {
        let passes_there = |rest: &str| format!("it passes there, {rest} on the new code");
        let (triage, evidence) = match (then.get(&entry.id), old_test.get(&entry.id)) {
            (Some(Fail | Timeout), _) => {
                (Some(Triage::AlreadyFailing), "it fails there too".into())
            }
            (Some(Pass), Some(Pass)) => {
                (Some(Triage::TestChanged), passes_there("and that version of it passes"))
            }
            // A test that shares a file with the code was run as it is now.
            (Some(Pass), Some(Fail | Timeout | Leak)) if has_own_file(&entry.id) => {
                (Some(Triage::ProductChanged), passes_there("and that version of it fails"))
            }
            (Some(Pass), _) => (None, passes_there("but that version of it can't be run")),
            (Some(status), _) => (None, format!("its status there is {status}")),
            (None, _) => (None, "it does not exist or build there".into()),
        };
        let earlier = entry.evidence.take().map(|earlier| earlier + "; ").unwrap_or_default();
        entry.triage = triage.or(entry.triage);
        entry.evidence = Some(format!("{earlier}at {base:.10}: {evidence}"));
    }
    Ok(())
}

/// Today's config, with the fakes that it had at the commit, since those are part of the tests. It
/// keeps today's if there was no such config, or none that can be read.
fn with_old_fakes(today: &Config, project: &Project, commit: &str) -> Config {
    match project.config(None, Some(commit)) {
        Ok(Config { source, fake, http, .. })
            if source.name == today.source.name && !source.text.is_empty() =>
        {
            Config { source, fake, http, ..today.clone() }
        }
        _ => today.clone(),
    }
}
