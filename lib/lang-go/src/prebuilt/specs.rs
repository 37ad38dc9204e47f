//! Names the specs of a Ginkgo suite that was built without the gate's probe, from the report of a
//! dry run.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use gate_suite::{Command, Context, RunSettings, SharedFolder, digest, files, plain_files};
use serde::Deserialize;

use crate::ginkgo_probe::{Spec, Specs};

const REPORT: &str = "dry-run.json";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Report {
    suite_description: String,
    spec_reports: Option<Vec<SpecReport>>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "PascalCase")]
struct SpecReport {
    container_hierarchy_locations: Option<Vec<Place>>,
    leaf_node_location: Place,
    container_hierarchy_texts: Option<Vec<String>>,
    leaf_node_text: String,
    leaf_node_type: String,
    #[serde(default)]
    state: Option<String>,
}

#[derive(Deserialize, Hash, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "PascalCase")]
struct Place {
    #[serde(default)]
    file_name: PathBuf,
    #[serde(default)]
    line_number: usize,
}

/// All the specs, where those that the user's flags pass over are `pending`. None if the suite must
/// run as one test, as when its texts change from run to run. `command` runs only the suite's test.
pub fn list(
    command: Command,
    bootstrap: &str,
    folder: &SharedFolder,
    context: &mut Context,
    settings: &RunSettings,
) -> Result<Option<Specs>> {
    let mut command = command;
    let report = format!("-ginkgo.json-report={}", folder.inside.join(REPORT).display());
    command.argv.splice(1..1, ["-ginkgo.dry-run".into(), report.into()]);
    let mut dry_run = || {
        let file = folder.on_host.join(REPORT);
        files::remove(&file)?;
        context.test(&command, settings, &mut std::io::sink())?;
        if !plain_files(&folder.on_host)?.contains(&file) {
            return anyhow::Ok(None);
        }
        let mut reports: Vec<Report> = serde_json::from_slice(&std::fs::read(file)?)
            .context("read the report of Ginkgo's dry run")?;
        Ok(reports.pop().map(|report| {
            let mut specs = report.spec_reports.unwrap_or_default();
            specs.retain(|spec| spec.leaf_node_type == "It");
            specs.sort();
            (report.suite_description, specs)
        }))
    };
    let first = dry_run()?;
    let is_steady = first == dry_run()?;
    let Some((description, reports)) = first.filter(|_| is_steady) else { return Ok(None) };

    let mut repeats: HashMap<String, usize> = HashMap::new();
    let mut specs = Vec::new();
    for report in &reports {
        let texts =
            report.container_hierarchy_texts.iter().flatten().chain([&report.leaf_node_text]);
        let text = Vec::from_iter(texts.map(String::as_str).filter(|it| !it.is_empty())).join(" ");
        let plain = if text.is_empty() { bootstrap } else { &text };
        let repeat = *repeats.entry(text.clone()).and_modify(|count| *count += 1).or_insert(1);
        let mut containers = report.container_hierarchy_locations.iter().flatten();
        specs.push(Spec {
            name: if repeat == 1 { plain.into() } else { format!("{plain} #{repeat}") },
            group: containers.find(|place| may_be_ordered(place, context)).map(digest),
            pending: report.state.as_deref() != Some("passed"),
            text,
            key: String::new(),
            defined: None,
            serial: false,
        });
    }
    // A focus can't tell apart specs of one text, so they share a process with all their groups.
    let is_repeated = |spec: &Spec| repeats[&spec.text] > 1;
    let mixed: HashSet<_> = specs
        .iter()
        .filter(|spec| is_repeated(spec))
        .filter_map(|spec| spec.group.clone())
        .collect();
    let in_mixed = |spec: &Spec| spec.group.as_ref().is_some_and(|group| mixed.contains(group));
    for spec in specs.iter_mut().filter(|spec| is_repeated(spec) || in_mixed(spec)) {
        spec.group = Some(if mixed.is_empty() { spec.text.clone() } else { "repeated".into() });
    }
    Ok(Some(Specs { description, specs }).filter(|all| all.specs.iter().any(|spec| !spec.pending)))
}

/// The report doesn't say, so this reads what the source has before the container's body.
fn may_be_ordered(container: &Place, context: &Context) -> bool {
    let file = container.file_name.strip_prefix(&context.workspace.project.top).ok();
    file.and_then(|file| context.snapshot.text(file).ok()).is_none_or(|source| {
        let from_its_line = source.split_inclusive('\n').skip(container.line_number.max(1) - 1);
        String::from_iter(from_its_line)
            .split("func(")
            .next()
            .is_some_and(|it| it.contains("Ordered"))
    })
}
