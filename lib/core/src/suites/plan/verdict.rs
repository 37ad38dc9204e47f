//! From a transcript to what a case, the scaffold or the cleanup says about itself.

use std::time::Duration;

use gate_plan::{Case, Check, Step};
use gate_report::{Location, Outcome};
use gate_sandbox::{End, Exit};

use super::script::Transcript;
use crate::suites::Said;
use crate::world::{Clipped, Trial};

/// What a shell exits with when it can't find a command.
pub const NOT_FOUND: i32 = 127;

/// Where no sandbox was needed.
pub fn no_trial() -> Trial {
    let exit = Exit { end: End::Code(0), elapsed: Duration::ZERO, traces: Default::default() };
    Trial { exit, findings: Default::default() }
}

pub fn passed() -> Said {
    Said { outcome: Some(Outcome::Pass), trial: Some(no_trial()), ..Said::default() }
}

pub fn skipped(reason: String) -> Said {
    Said { outcome: Some(Outcome::Skip), reason: Some(reason), ..passed() }
}

pub fn not_run(reason: String) -> Said {
    unjudged(passed(), reason)
}

fn unjudged(said: Said, reason: String) -> Said {
    Said { outcome: Some(Outcome::Skip), unjudged: true, reason: Some(reason), ..said }
}

/// Whether the runner may find it red. It knows of excuses that this doesn't.
pub fn looks_red(said: &Said) -> bool {
    let has_findings = |trial: &Trial| !trial.findings.leaks.is_empty() || !trial.findings.broken.is_empty();
    matches!(said.outcome, None | Some(Outcome::Fail)) || said.trial.as_ref().is_some_and(has_findings)
}

/// `what` the steps are, such as "set-up". `file` is the plan's.
pub fn of_steps(what: &str, transcript: &Transcript, file: &str) -> Said {
    let Transcript { trial, log, stopped_at, finished, observed } = transcript;
    let mut said = Said {
        output: clipped(log),
        seconds: Some(trial.exit.elapsed.as_secs_f64()),
        location: stopped_at.map(|step| location(file, step.line)),
        trial: Some(trial.clone()),
        ..passed()
    };
    match (stopped_at, finished) {
        (None, true) => {}
        (Some(step), true) => {
            let ending = match observed.command.code {
                0 => "ended the shell".into(),
                code => format!("exited {code}"),
            };
            said.outcome = Some(Outcome::Fail);
            said.reason = Some(format!("{what} failed: {} {ending}", quoted(step)));
        }
        (_, false) => {
            said.outcome = None;
            said.output.extend(stopped_at.map(|step| format!("{what} got no further than {}\n", quoted(step))));
        }
    }
    said
}

pub fn of_case(case: &Case, transcript: &Transcript, file: &str) -> Said {
    let mut said = of_steps("set-up", transcript, file);
    let observed = &transcript.observed;
    if let Some(step) = transcript.stopped_at {
        if transcript.finished && observed.command.code == NOT_FOUND && step.reads_as_prose() {
            let reason = format!("its set-up has prose, not a command, on line {}: {}", step.line, quoted(step));
            return unjudged(said, reason);
        }
        return said;
    }
    said.output += &format!("$ {}\n{}", case.command.text, clipped(&observed.command.stdout));
    if !observed.command.stderr.is_empty() {
        said.output += &format!("[stderr]\n{}", clipped(&observed.command.stderr));
    }
    if !transcript.finished {
        return said;
    }
    let mut placeholders = case.checks.iter().flat_map(Check::placeholders);
    if let Some(name) = placeholders.find(|name| !observed.names.contains_key(*name)) {
        let reason = format!("nothing stands for <{name}>; set {} in its set-up", name.to_uppercase());
        return unjudged(said, reason);
    }
    let unmet: Vec<_> = case.checks.iter().filter_map(|check| Some((check, check.judge(observed)?))).collect();
    for (check, unmet) in &unmet {
        said.output += &format!("\n{file}:{}: {} (- expected, + found)\n{}", unmet.line, check.label, unmet.diff);
    }
    if let [(_, first), rest @ ..] = &unmet[..] {
        let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
        said.outcome = Some(Outcome::Fail);
        said.reason = Some(first.summary.clone() + &more);
        said.location = Some(location(file, first.line));
    }
    said
}

pub fn location(file: &str, line: usize) -> Location {
    Location { file: file.into(), line: line.try_into().ok() }
}

fn quoted(step: &Step) -> String {
    let first = step.text.lines().next().unwrap_or_default();
    format!("`{first:.100}{}`", if first == step.text { "" } else { " ..." })
}

/// Its two ends, with a newline after them.
fn clipped(text: &str) -> String {
    let mut ends = Clipped::default();
    ends.push(text.as_bytes());
    ends.into_text() + if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }
}
