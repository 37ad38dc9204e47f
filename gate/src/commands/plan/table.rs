//! A plan's cases as a numbered table: with their results, or with what the gate can't check.

use std::collections::BTreeMap;

use gate_core::suites::plan::Outline;
use gate_formats::one_line;
use gate_plan::Plan;
use gate_report::{Report, Status, TestResult};

use super::Loaded;
use crate::terminal::Style;

const WIDEST: usize = 300;
/// A longer name pushes its own notes along, and no others.
const NAME_COLUMN: usize = 50;

/// None if no case was selected for this target.
pub fn results(style: Style, loaded: &Loaded, outline: &Outline, report: &Report) -> Option<String> {
    let by_id: BTreeMap<_, _> = report.tests.iter().map(|test| (&test.id, test)).collect();
    let rows: Vec<(usize, &TestResult)> =
        (1..).zip(&outline.ids).filter_map(|(number, id)| Some((number, *by_id.get(id)?))).collect();
    let width = rows.iter().map(|(_, test)| test.name.chars().count()).max()?.clamp("Case".len(), NAME_COLUMN);
    let target = report.toolchains.get(&format!("target of {}", outline.label)).cloned();
    let mut lines = vec![format!("\n{}", style.strong(&title(loaded)))];
    lines.push(format!("Target: {}\n", one_line(&target.unwrap_or(outline.target.to_string()), WIDEST)));
    lines.push(style.faint(&format!("  #  Result   {:width$}  Notes", "Case")));
    for (number, test) in &rows {
        let (name, notes) =
            (one_line(&test.name, WIDEST), one_line(test.reason.as_deref().unwrap_or_default(), WIDEST));
        lines.push(format!("{number:>3}  {}  {name:width$}  {notes}", style.status(test.status)).trim_end().into());
    }
    let count = |wanted: fn(Status) -> bool| rows.iter().filter(|(_, test)| wanted(test.status)).count();
    let (passed, failed) = (count(|status| status == Status::Pass), count(Status::is_red));
    let (skipped, not_run) = (count(|status| status == Status::Skip), count(|status| status == Status::NotRun));
    lines.push(format!(
        "\n{} run, {passed} passed, {failed} failed, {skipped} skipped, {not_run} not run",
        passed + failed
    ));
    Some(lines.join("\n"))
}

/// `ids` are those of the selected cases.
pub fn listing(loaded: &Loaded, ids: &[&String]) -> String {
    let Plan { cases, unchecked, preconditions, .. } = &loaded.plan;
    let is_selected = |index: usize| loaded.outlines.iter().any(|outline| ids.contains(&&outline.ids[index]));
    let mut lines = vec![title(loaded)];
    lines.extend(loaded.outlines.iter().map(|outline| format!("Target: {}", outline.target)));
    lines.push(String::new());
    let (mut keys, mut prose, mut count) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), 0);
    for (number, case) in (1..).zip(cases).filter(|(number, _)| is_selected(number - 1)) {
        let marks = [(case.continues, " [continues the last]"), (case.skip.is_some(), " [skipped]")];
        let marks: String = marks.iter().filter(|(applies, _)| *applies).map(|(_, mark)| *mark).collect();
        lines.push(format!("{number:>3}  {}{marks}", case.name));
        count += 1;
        case.undefined.iter().for_each(|key| keys.entry(key).or_default().push(number.to_string()));
        let steps = case.setup.iter().filter(|step| step.reads_as_prose());
        prose.extend(steps.map(|step| format!("case {number}, line {}: {}", step.line, step.text)));
    }
    lines.extend([String::new(), format!("{count} of {} cases", cases.len())]);

    let key = |((key, meant), numbers): (&(String, Option<String>), Vec<String>)| {
        let fix = meant.as_ref().map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
        format!("{key} (case{} {}){fix}", if numbers.len() == 1 { "" } else { "s" }, numbers.join(", "))
    };
    let checked = preconditions.iter().map(|needed| format!("line {}: {}", needed.check.line, needed.check.label));
    let sections: [(&str, Vec<String>); 4] = [
        ("Preconditions that are checked:", checked.collect()),
        (
            "Preconditions that stay unchecked, as they are prose:",
            unchecked.iter().map(|prose| format!("line {}: {}", prose.line, prose.text)).collect(),
        ),
        (
            "State keys with no definition, whose cases are not run; define each under `state`, in the plan or in gate.toml:",
            keys.into_iter().map(key).collect(),
        ),
        ("Set-up that reads as prose, whose case is not run unless it is a command:", prose),
    ];
    for (heading, entries) in sections.into_iter().filter(|(_, entries)| !entries.is_empty()) {
        lines.extend([String::new(), heading.into()]);
        lines.extend(entries.iter().map(|entry| format!("  {entry}")));
    }
    let safe = |line: &String| {
        let text = line.trim_start_matches(' ');
        format!("{}{}\n", &line[..line.len() - text.len()], one_line(text, usize::MAX))
    };
    lines.iter().map(safe).collect()
}

fn title(loaded: &Loaded) -> String {
    let parts: Vec<_> = [&loaded.plan.id, &loaded.plan.title].into_iter().flatten().map(String::as_str).collect();
    format!("Plan: {}", one_line(&if parts.is_empty() { loaded.source.name.clone() } else { parts.join(": ") }, WIDEST))
}
