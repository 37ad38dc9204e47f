//! One red test: where it failed, what it printed, what it tried to reach, and what to do about it.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use gate_formats::{one_line, printable};
use gate_report::{Call, Leak, LeakKind, Note, NoteKind, PASSED_SUBTESTS, Status, TestResult};
use gate_text::count;
use toml::Value;

use super::style::Style;
use crate::excuse;

/// From each end of a test's output. The reports have more.
const LINES_SHOWN: usize = 60;
const LEAKS_SHOWN: usize = 10;
const WIDEST_LINE: usize = 1000;

/// One line: status, id and time.
pub fn heading(style: Style, test: &TestResult) -> String {
    let mut facts = vec![format!("{:.2}s", test.seconds)];
    facts.extend(test.part.iter().map(|part| one_line(&part.to_string(), WIDEST_LINE)));
    facts.extend(test.repeats.iter().map(ToString::to_string));
    let time = style.faint(&format!("({})", facts.join("; ")));
    format!("{} {} {time}", style.status(test.status), one_line(&test.id, WIDEST_LINE))
}

/// Where it failed, and why.
pub fn cause(test: &TestResult) -> String {
    let reason = test.reason.as_deref().unwrap_or_default();
    test.location.as_ref().map_or(reason.into(), |location| format!("{location}: {reason}"))
}

/// The heading, and all that explains the failure.
pub fn details(style: Style, test: &TestResult, verbose: bool) -> String {
    let mut lines = vec![style.strong(&one_line(&cause(test), WIDEST_LINE))];
    lines.extend(output(style, test));
    if verbose {
        lines.extend(test.calls.iter().flat_map(|made| call(style, made)));
    } else if test.calls.iter().any(|call| call.rule.is_some()) {
        let calls = count(test.calls.len(), "call");
        lines.push(style.faint(&format!("[{calls} to fakes; --verbose lists each]")));
    }
    lines.extend(findings(style, test).join("\n").lines().map(String::from));
    let known: BTreeSet<_> = test.leaks.iter().take(LEAKS_SHOWN).map(excuse::known).collect();
    // A leak in a build can't be excused.
    if !known.is_empty() && test.status != Status::Error {
        let excuse = format!(
            "match = {} and known = {}",
            Value::from(excuse::matching(&test.id)),
            Value::from(Vec::from_iter(known))
        );
        lines.push(format!(
            "To accept that for now, add an [[override]] with {}",
            printable(&excuse)
        ));
    }
    if let (Some(triage), Some(evidence)) = (test.triage, &test.evidence) {
        lines.push(format!(
            "{} {triage}: {}",
            style.faint("triage:"),
            one_line(evidence, WIDEST_LINE)
        ));
    }
    format!("\n{}\n  {}", heading(style, test), lines.join("\n  "))
}

/// A call to a fake, what answered it, and what it was sent.
fn call(style: Style, call: &Call) -> Vec<String> {
    let query = call.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
    let exit = call.exit.map(|code| format!("exit {code}, "));
    let reply = exit.or(call.status.map(|status| format!("status {status}, "))).unwrap_or_default();
    let answer = format!("({reply}{})", call.rule.as_deref().unwrap_or("no rule"));
    let made = one_line(&format!("{call}{query}"), WIDEST_LINE);
    let mut lines = vec![format!("{} {made} {}", style.caution("call:"), style.faint(&answer))];
    let input = call.stdin.iter().chain(&call.body).filter(|input| !input.is_empty());
    lines.extend(
        input.map(|input| format!("  {} {}", style.faint("<"), one_line(input, WIDEST_LINE))),
    );
    lines
}

fn output(style: Style, test: &TestResult) -> Vec<String> {
    let parted = test.output.split_once(&format!("\n{PASSED_SUBTESTS}\n"));
    let parted = parted.filter(|_| test.subtests.iter().any(|subtest| subtest.status.is_red()));
    let output = printable(parted.map_or(&test.output, |(of_failures, _)| of_failures));
    let hidden = LINES_SHOWN..output.lines().count().saturating_sub(LINES_SHOWN);
    let mut lines = Vec::new();
    for (index, line) in output.lines().enumerate() {
        if !hidden.contains(&index) {
            lines.push(format!(
                "{} {}",
                style.faint("|"),
                line.chars().take(WIDEST_LINE).collect::<String>()
            ));
        } else if index == hidden.start {
            lines.push(
                style.faint(&format!(
                    "[{} lines left out; --json and --html keep them]",
                    hidden.len()
                )),
            );
        }
    }
    let others = "[the output of its other subtests is left out; --json and --html keep it]";
    lines.extend(parted.map(|_| style.faint(others)));
    lines
}

/// What the sandbox saw, and the hints.
pub fn findings(style: Style, test: &TestResult) -> Vec<String> {
    let mut lines: Vec<_> =
        test.leaks.iter().take(LEAKS_SHOWN).map(|leak| describe(style, test, leak)).collect();
    let unshown = test.leaks.len().saturating_sub(LEAKS_SHOWN) as u64 + test.more_leaks;
    if unshown > 0 {
        lines.push(format!("{} and {unshown} more", style.alarm("leak:")));
    }
    lines.extend(test.broken.iter().map(|broken| match broken.strip_prefix("service ") {
        Some(rest) => format!("{} {}", style.alarm("service"), printable(rest)),
        None => format!("{} {}", style.alarm("fake:"), printable(broken)),
    }));
    lines.extend(test.notes.iter().map(|note| style.labelled("note:", &self::note(note))));
    lines.extend(
        test.hints.iter().map(|hint| style.labelled("hint:", &one_line(hint, WIDEST_LINE))),
    );
    lines
}

/// A note, as one line.
pub fn note(note: &Note) -> String {
    let start = match note.kind {
        NoteKind::Process => "left a process running: ",
        NoteKind::Write => "wrote to the tree: ",
        NoteKind::Known => "known leak, blocked: ",
        NoteKind::Sandbox => "",
    };
    format!("{start}{}", one_line(&note.target, 200))
}

fn describe(style: Style, test: &TestResult, leak: &Leak) -> String {
    let times = if leak.count > 1 { format!(" ({} times)", leak.count) } else { String::new() };
    let mut text = format!(
        "{} {} {}{times}",
        style.alarm("leak:"),
        leak.kind,
        one_line(&leak.target, WIDEST_LINE)
    );
    text.extend(
        leak.nearest
            .iter()
            .map(|nearest| format!("\n  Nearest rule: {}", one_line(nearest, WIDEST_LINE))),
    );
    // One remedy for each kind is enough to read.
    if test.leaks.iter().find(|first| first.kind == leak.kind) != Some(leak)
        && leak.nearest.is_none()
    {
        return text;
    }
    let address = leak.target.parse::<SocketAddr>().ok().filter(|_| leak.kind == LeakKind::Network);
    text += match leak.kind {
        _ if address.is_some() && leak.rule.is_none() => {
            "\n  That is a faked name, on a port that no rule opens. Add :PORT to the `host` of an \
             [[http]] rule."
        }
        _ if address.is_some_and(|address| address.ip().is_loopback()) => {
            "\n  It was blocked: that port is held by a program which the test did not start. Have \
             the test start its own server, on port 0.\n  If it expects the port to be closed, add \
             to gate.toml:"
        }
        _ if address.is_some() => {
            "\n  It was blocked. Point the code at a server on loopback, or at a name that an \
             [[http]] rule answers.\n  If the test expects this address to fail, add to gate.toml:"
        }
        LeakKind::Socket => {
            "\n  It was blocked: that socket is not the test's own. Have the test start its own \
             server, with the socket in TMPDIR."
        }
        _ if leak.rule.is_some() => "\n  It was blocked. To answer it, add to gate.toml:",
        LeakKind::Process => {
            "\n  It was ended. Have the test wait for it, or take \"process\" out of `deny`."
        }
        LeakKind::Write => {
            "\n  The write was thrown away. Use a temp folder, or take \"write\" out of `deny`."
        }
        _ => {
            "\n  It was blocked. Point the code at a server on loopback, or at a name that an \
                [[http]] rule answers."
        }
    };
    text.extend(
        leak.rule
            .iter()
            .flat_map(|rule| rule.lines())
            .map(|line| format!("\n    {}", printable(line))),
    );
    text
}
