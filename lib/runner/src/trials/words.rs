//! Puts what the trials found in a test's entry.

use std::collections::BTreeSet;

use gate_report::{Fix, FixKind, Status, TestResult, Triage};
use gate_workspace::Workspace;
use toml::Value;

/// Gives the entry its fixes, in place of the guesses that its output led to.
pub fn add_fixes(workspace: &Workspace, entry: &mut TestResult, fixes: &BTreeSet<Fix>) {
    let of = |kind| fixes.iter().filter(move |fix| fix.kind == kind).map(|fix| fix.target.as_str());
    let list = |kind| Some(Vec::from_iter(of(kind))).filter(|it| !it.is_empty()).map(Value::from);
    let mut lines = Vec::new();
    lines.extend(list(FixKind::Tool).map(|names| format!("tools = {names}")));
    lines.extend(list(FixKind::Include).map(|paths| format!("[tree] include = {paths}")));
    lines.extend(of(FixKind::Package).map(|tests| {
        format!("[[override]] with match = {} and sandbox = \"package\"", Value::from(tests))
    }));
    lines.extend(of(FixKind::NoFork).map(|name| match workspace.config.suite.is_empty() {
        true => format!(
            "[[suite]] with kind = {} and fork = false (only listed suites run, so list any others)",
            Value::from(name)
        ),
        false => format!("fork = false in the [[suite]] named {name}"),
    }));
    let causes: BTreeSet<_> = fixes.iter().map(|fix| cause(fix.kind)).collect();
    let verb = if entry.status == Status::Error { "built" } else { "passed" };
    entry.hints.retain(|hint| !hint.contains("To show it: "));
    entry.hints.insert(0, format!("It {verb} in a trial with: {}", lines.join(", and ")));
    entry.fixes = fixes.iter().cloned().collect();
    if entry.leaks.is_empty() {
        entry.triage = Some(Triage::Environment);
        entry.evidence = Some(format!("it needs {}", Vec::from_iter(causes).join(", and ")));
    }
}

fn cause(kind: FixKind) -> &'static str {
    match kind {
        FixKind::Include => "something in the checkout that is not in the commit",
        FixKind::Tool => "a program that tests don't see unless it is declared",
        FixKind::Package => "what another test leaves behind",
        FixKind::NoFork => "a process of its own, not a fork of the collection",
    }
}

/// Names a file that no trial may show. That the test looked for it doesn't make it the cause.
pub fn add_withheld(entry: &mut TestResult, path: &str, why: &str) {
    let line = format!("[tree] include = {}", Value::from(vec![path]));
    entry.hints.retain(|hint| !hint.ends_with(&line));
    entry.hints.push(format!(
        "It looked for {path}, which is not in the commit. That {why}, so it was not tried. \
         To show it: {line}"
    ));
}

/// No setting helps here: what one test wrote there, the next would find.
pub fn for_a_refused_write(path: &str) -> String {
    format!(
        "It tried to write {path}. What a build made, such as Cargo's OUT_DIR, is read-only to \
         tests. Write below TMPDIR or CARGO_TARGET_TMPDIR."
    )
}
