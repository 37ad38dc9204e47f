//! Joins the reports of shards. Each shard sees only its share, so this is the one place that can
//! notice that tests were lost, and it passes only when the shards provably make one whole run.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use gate_config::Level;
use gate_report::{Report, StageResult, StageStatus, Status, TestResult, Verdict};

use crate::describe;

/// Joins `(file name, report)` pairs. If they don't fit together the result is red, and `error`
/// says why, a line for each reason.
pub fn merge(mut parts: Vec<(String, Report)>) -> Report {
    parts.sort_by_key(|(_, report)| report.shard.as_ref().map(|shard| shard.index));
    // A level that this gate doesn't know promises nothing, so it is the weakest.
    let weakest = parts
        .iter()
        .map(|(_, report)| report)
        .min_by_key(|report| report.level.parse::<Level>().ok());
    let mut merged = Report::new(weakest.map_or("none", |report| &report.level));
    merged.lacks = weakest.and_then(|report| report.lacks.clone());

    let mut mismatches = mismatches(&parts);
    merged.tests = take_tests(&mut parts, &mut mismatches);
    for (_, report) in &parts {
        join_metadata(&mut merged, report);
        join_stages(&mut merged, &report.stages);
    }
    merged
        .tests
        .sort_by_key(|test| merged.stages.iter().position(|stage| stage.name == test.stage));

    let red =
        merged.tests.iter().any(|test| test.status.is_red() && !describe::is_live(&merged, test));
    merged.verdict = match worst(parts.iter().map(|(_, report)| report.verdict)) {
        Some(verdict) if mismatches.is_empty() && !red => verdict,
        _ => Verdict::Fail,
    };
    merged.live_verdict = worst(parts.iter().filter_map(|(_, report)| report.live_verdict));
    // Only the shard that runs a test finds out that it has no such subtest.
    if parts.iter().any(|(_, report)| report.verdict == Verdict::Empty && report.error.is_some()) {
        let verdicts = [&mut merged.verdict].into_iter().chain(&mut merged.live_verdict);
        verdicts.filter(|it| **it == Verdict::Pass).for_each(|it| *it = Verdict::Empty);
    }
    let errors: Vec<String> =
        mismatches.into_iter().chain(parts.iter().filter_map(own_error)).collect();
    merged.error = (!errors.is_empty()).then(|| errors.join("\n"));
    merged
}

fn worst(verdicts: impl Iterator<Item = Verdict>) -> Option<Verdict> {
    verdicts.max_by_key(|verdict| match verdict {
        Verdict::Empty => 0,
        Verdict::Pass => 1,
        Verdict::Unavailable => 2,
        Verdict::Interrupted => 3,
        Verdict::Fail => 4,
    })
}

fn own_error((file, report): &ShardReport) -> Option<String> {
    match &report.error {
        Some(error) => Some(format!("{file}: {error}")),
        None => is_unfinished(report)
            .then(|| format!("{file}: {}", describe::verdict(report.verdict).to_lowercase())),
    }
}

/// How many shards or tests a message lists.
const MOST_LISTED: usize = 10;

/// A report, after the name of its file.
type ShardReport = (String, Report);

fn is_unfinished(report: &Report) -> bool {
    matches!(report.verdict, Verdict::Unavailable | Verdict::Interrupted)
}

/// The reasons why these reports are not each shard of one run, once.
fn mismatches(parts: &[ShardReport]) -> Vec<String> {
    if parts.is_empty() {
        return vec!["there is no report to merge".into()];
    }
    let mut mismatches = Vec::new();
    mismatches.extend(disagreement(parts, "come from different trees", |report| {
        Some(report.tree.clone())
    }));
    mismatches.extend(disagreement(parts, "were made with different seeds", |report| {
        report.seed.map(|seed| seed.to_string())
    }));
    mismatches.extend(disagreement(parts, "gave the tests different arguments", |report| {
        Some(report.args.join(" "))
    }));
    mismatches.extend(other_versions(parts));
    let count = |report: &Report| Some(report.shard.as_ref()?.of.to_string());
    if let Some(mismatch) = disagreement(parts, "disagree on how many shards there are", count) {
        mismatches.push(mismatch);
        return mismatches;
    }
    // A run that stopped has not listed all of its tests.
    let split = |report: &Report| {
        Some(report.shard.as_ref().filter(|_| !is_unfinished(report))?.split.clone())
    };
    mismatches.extend(disagreement(parts, "split the tests differently", split));
    if let Some(shard) = parts.iter().find_map(|(_, report)| report.shard.as_ref()) {
        mismatches.extend(misnumbered(parts, shard.of));
    }
    mismatches
}

/// Each toolchain or tool whose version differs. The C compiler is listed even where nothing uses
/// it, so that is only a warning.
fn other_versions(parts: &[ShardReport]) -> Vec<String> {
    let reports = parts.iter().map(|(_, report)| report);
    let toolchains = reports.clone().flat_map(|report| report.toolchains.keys());
    let tools = reports.flat_map(|report| report.tools.keys());
    let names: BTreeSet<_> = toolchains.filter(|name| *name != "cc").chain(tools).collect();
    let differing = |name: &String| {
        disagreement(parts, &format!("were made with different versions of {name}"), |report| {
            let version = report.toolchains.get(name).or(report.tools.get(name));
            version.filter(|version| *version != Report::UNKNOWN_VERSION).cloned()
        })
    };
    names.into_iter().filter_map(differing).collect()
}

/// Each way in which the reports are not shards 1 to `of`.
fn misnumbered(parts: &[ShardReport], of: u32) -> Vec<String> {
    let mut mismatches = Vec::new();
    let mut files = BTreeMap::new();
    for (file, report) in parts {
        match report.shard.as_ref().map(|shard| shard.index) {
            None => {
                mismatches.push(format!("{file} is not the report of a shard, and the others are"))
            }
            Some(index) if !(1..=of).contains(&index) => {
                mismatches
                    .push(format!("{file} claims to be shard {index}/{of}, which can't exist"));
            }
            Some(index) => {
                let first = files.insert(index, file);
                mismatches.extend(
                    first.map(|first| format!("shard {index}/{of} is doubled: {first} and {file}")),
                );
            }
        }
    }
    let missing =
        (1..=of).filter(|index| !files.contains_key(index)).map(|index| format!("{index}/{of}"));
    match of as usize - files.len() {
        0 => {}
        1 => mismatches.push(format!("shard {} is missing", list(missing, 1))),
        count => mismatches.push(format!("shards {} are missing", list(missing, count))),
    }
    mismatches
}

fn disagreement(
    parts: &[ShardReport],
    fault: &str,
    field: impl Fn(&Report) -> Option<String>,
) -> Option<String> {
    let mut values = parts.iter().filter_map(|(file, report)| {
        // A run can stop before it has a tree.
        field(report)
            .filter(|value| !(value.is_empty() && is_unfinished(report)))
            .map(|value| (file, value))
    });
    let (first_file, first) = values.next()?;
    let (other_file, other) = values.find(|(_, value)| *value != first)?;
    Some(format!("the reports {fault}: {first_file} has `{first}`, and {other_file} has `{other}`"))
}

fn list(items: impl Iterator<Item = String>, count: usize) -> String {
    let listed = items.take(count.min(MOST_LISTED)).collect::<Vec<_>>().join(", ");
    if count > MOST_LISTED { format!("{listed} and {} more", count - MOST_LISTED) } else { listed }
}

/// Each test once, by id. Of a doubled test, a red entry is the one kept.
fn take_tests(parts: &mut [ShardReport], mismatches: &mut Vec<String>) -> Vec<TestResult> {
    let mut tests = BTreeMap::new();
    let mut doubled = BTreeSet::new();
    for (file, report) in parts {
        for test in report.tests.drain(..) {
            match tests.entry(test.id.clone()) {
                Entry::Vacant(entry) => {
                    entry.insert((&*file, test));
                }
                Entry::Occupied(mut entry) => {
                    let (first_file, first) = entry.get_mut();
                    // Each shard that needs a package finds out for itself that it doesn't build.
                    if (first.status, test.status) != (Status::Error, Status::Error) {
                        doubled.insert(format!("{} ({first_file} and {file})", test.id));
                    }
                    if test.status.is_red() && !first.status.is_red() {
                        *first = test;
                    }
                }
            }
        }
    }
    if !doubled.is_empty() {
        let count = doubled.len();
        mismatches.push(format!("tests are doubled: {}", list(doubled.into_iter(), count)));
    }
    tests.into_values().map(|(_, test)| test).collect()
}

/// Joins what a shard says of the run besides its tests, stages and verdict.
fn join_metadata(merged: &mut Report, report: &Report) {
    // Shards run side by side.
    merged.seconds = merged.seconds.max(report.seconds);
    if merged.tree.is_empty() {
        merged.tree.clone_from(&report.tree);
    }
    merged.seed = merged.seed.or(report.seed);
    if merged.args.is_empty() {
        merged.args.clone_from(&report.args);
    }
    add_new(&mut merged.filters, &report.filters);
    add_new(&mut merged.skips, &report.skips);
    merged.write_back.extend(report.write_back.iter().cloned());
    add_new(&mut merged.holes, &report.holes);
    add_new(&mut merged.warnings, &report.warnings);
    for (name, version) in &report.tools {
        merged.tools.entry(name.clone()).or_insert_with(|| version.clone());
    }
    for (name, version) in &report.toolchains {
        let first = merged.toolchains.entry(name.clone()).or_insert_with(|| version.clone());
        if first != version && name == "cc" {
            let warning =
                format!("the shards ran different versions of {name}: {first}, {version}");
            add_new(&mut merged.warnings, &[warning]);
        }
    }
    for left in &report.left_out {
        match merged
            .left_out
            .iter_mut()
            .find(|known| known.file == left.file && known.reason == left.reason)
        {
            Some(known) => add_new(&mut known.tests, &left.tests),
            None => merged.left_out.push(left.clone()),
        }
    }
}

fn add_new(known: &mut Vec<String>, more: &[String]) {
    for item in more {
        if !known.contains(item) {
            known.push(item.clone());
        }
    }
}

fn join_stages(merged: &mut Report, stages: &[StageResult]) {
    for (index, stage) in stages.iter().enumerate() {
        let place =
            |wanted: &StageResult| merged.stages.iter().position(|known| known.name == wanted.name);
        let Some(known) = place(stage) else {
            // A shard may list only the stages that it has tests in.
            let before = stages[index..].iter().find_map(place).unwrap_or(merged.stages.len());
            merged.stages.insert(before, stage.clone());
            continue;
        };
        let cut_short = merged
            .tests
            .iter()
            .any(|test| test.stage == stage.name && test.status == Status::NotRun);
        let weight = |status| match status {
            StageStatus::Skipped if !cut_short => 0,
            StageStatus::Green => 1,
            StageStatus::Skipped => 2,
            StageStatus::Unmet => 3,
            StageStatus::Red => 4,
        };
        if weight(stage.status) > weight(merged.stages[known].status) {
            merged.stages[known] = stage.clone();
        }
    }
}
