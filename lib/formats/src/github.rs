//! GitHub Actions doesn't read JUnit. It reads commands in a step's log and a Markdown summary,
//! and it would obey a command that a test printed just as well as one of the gate's.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};

use gate_report::{Counts, Location, Report, TestResult, Verdict};
use gate_text::one_line;

use crate::describe;
use crate::text::{clip, escape_html};

/// The two lines between which the runner takes nothing in the log for a command. Neither ends in
/// a newline, and each must be printed on a line of its own.
#[derive(Debug)]
pub struct StopCommands {
    token: String,
}

impl StopCommands {
    /// A pair with a token of its own.
    pub fn new() -> Self {
        // The standard library keys this hasher from the system's randomness, so no test can guess
        // the token.
        let keys = RandomState::new();
        Self { token: format!("gate-{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1)) }
    }

    /// The line that turns commands off.
    pub fn start(&self) -> String {
        format!("::stop-commands::{}", self.token)
    }

    /// The line that turns them on again.
    pub fn end(&self) -> String {
        format!("::{}::", self.token)
    }
}

impl Default for StopCommands {
    fn default() -> Self {
        Self::new()
    }
}

/// GitHub silently drops a step's annotations of one level after the tenth.
const MOST_OF_A_LEVEL: usize = 10;
/// GitHub cuts a message at 4,096 characters.
const MOST_MESSAGE: usize = 4000;

struct Annotation<'a> {
    title: String,
    location: Option<&'a Location>,
    message: String,
}

/// Writes an `::error` for each red test and a `::warning` for each warning, as many as GitHub
/// shows.
pub fn write_annotations(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let red = describe::red_tests(report);
    let trouble = describe::trouble(report).map(general);
    let count = red.len() + usize::from(trouble.is_some());
    let tests = red.into_iter().map(|test| {
        let live = describe::live_mark(describe::is_live(report, test));
        let details = describe::details(test);
        Annotation {
            title: format!("{}{live}: {}", test.status, test.id),
            location: test.location.as_ref(),
            message: if details.trim().is_empty() { describe::headline(test) } else { details },
        }
    });
    write_level("error", trouble.into_iter().chain(tests), count, out)?;
    write_level("warning", report.warnings.iter().cloned().map(general), report.warnings.len(), out)
}

fn general<'a>(message: String) -> Annotation<'a> {
    Annotation { title: "gate".into(), location: None, message }
}

fn write_level<'a>(
    level: &str,
    annotations: impl Iterator<Item = Annotation<'a>>,
    count: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let shown = if count > MOST_OF_A_LEVEL { MOST_OF_A_LEVEL - 1 } else { count };
    let rest = (shown < count)
        .then(|| general(format!("{} more {level}s are in the log.", count - shown)));
    for Annotation { title, location, message } in annotations.take(shown).chain(rest) {
        write!(out, "::{level} ")?;
        if let Some(location) = location {
            write!(out, "file={},", property(&clip(&location.file, 1024)))?;
            if let Some(line) = location.line {
                write!(out, "line={line},")?;
            }
        }
        writeln!(
            out,
            "title={}::{}",
            property(&one_line(&title, 200)),
            data(clip(&message, MOST_MESSAGE).trim_end())
        )?;
    }
    Ok(())
}

/// Escapes printable text. The runner's older syntax, `##[command]`, has no escape and counts
/// anywhere in a line, so it is broken up.
fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A").replace("##[", "## [")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

/// For each of the five lists. GitHub drops a summary over 1 MiB whole, and a step may run the gate
/// more than once.
const MOST_LIST: usize = 16 << 10;
const MOST_TESTS: usize = 200 << 10;
const MOST_DETAILS: usize = 6 << 10;

/// Writes Markdown of under 300 KiB, to be appended to `GITHUB_STEP_SUMMARY`.
pub fn write_summary(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let trouble = describe::trouble(report);
    let mark = match report.verdict {
        Verdict::Pass => "✅",
        Verdict::Fail => "❌",
        Verdict::Unavailable | Verdict::Empty | Verdict::Interrupted => "⚠️",
    };
    writeln!(out, "\n## {mark} gate: {}\n", describe::verdict(report.verdict))?;
    write!(
        out,
        "{} in {:.1} s, at level {}",
        Counts::of(&report.tests),
        report.seconds,
        code(&report.level)
    )?;
    if let Some(shard) = &report.shard {
        write!(out, ", shard {}/{}", shard.index, shard.of)?;
    }
    for (label, words) in describe::asked(report) {
        write!(out, ", {label} {}", code(&words))?;
    }
    writeln!(out, ".\n")?;
    if let Some(live) = report.live_verdict {
        writeln!(
            out,
            "Live stages, which don't count toward the verdict: **{}**.\n",
            describe::verdict(live)
        )?;
    }
    if let Some(trouble) = trouble {
        writeln!(out, "{}\n", block(&trouble))?;
    }

    let stages = report.stages.iter().map(|stage| {
        let live = describe::live_mark(stage.live);
        let reason =
            stage.reason.as_ref().map(|reason| format!(": {}", code(reason))).unwrap_or_default();
        let counts = Counts::of(report.tests.iter().filter(|test| test.stage == stage.name));
        format!("| {}{live} | {}{reason} | {counts} |\n", code(&stage.name), stage.status)
    });
    write_list("| Stage | Status | Tests |\n|---|---|---|", stages, MOST_LIST, out)?;

    write_list(
        "### Red tests\n",
        describe::red_tests(report).into_iter().map(red_test),
        MOST_TESTS,
        out,
    )?;

    let item = |text: &String| format!("- {}\n", code(text));
    write_list("### What this level lacks\n", report.lacks.iter().map(item), MOST_LIST, out)?;
    write_list("### Warnings\n", report.warnings.iter().map(item), MOST_LIST, out)?;
    write_list("### Holes\n", report.holes.iter().map(item), MOST_LIST, out)?;
    let left_out = report
        .left_out
        .iter()
        .map(|left| format!("- {}: {}\n", code(&left.file), code(&left.reason)));
    write_list("### Left out\n", left_out, MOST_LIST, out)
}

/// Writes the items that fit in `space` bytes and counts the rest.
fn write_list(
    heading: &str,
    items: impl ExactSizeIterator<Item = String>,
    mut space: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let count = items.len();
    if count == 0 {
        return Ok(());
    }
    writeln!(out, "{heading}")?;
    for (index, item) in items.enumerate() {
        if item.len() > space {
            writeln!(out, "\nAnd {} more, which the JSON report lists.", count - index)?;
            break;
        }
        space -= item.len();
        out.write_all(item.as_bytes())?;
    }
    writeln!(out)
}

fn red_test(test: &TestResult) -> String {
    let place =
        test.location.as_ref().map(|location| format!("at {location}\n")).unwrap_or_default();
    format!(
        "<details><summary><b>{}</b> {}: {}</summary>\n\n{}\n\n</details>\n\n",
        test.status,
        code(&test.id),
        code(&describe::headline(test)),
        block(&(place + &describe::details(test))),
    )
}

/// Inline text. Character references mean the same in Markdown, in a table and in HTML, and inside
/// `<code>` GitHub makes no mentions or emoji of them.
fn code(text: &str) -> String {
    let mut html = String::from("<code>");
    for character in one_line(text, 400).chars() {
        if character.is_ascii_punctuation() && !"/,".contains(character) {
            html.push_str(&format!("&#{};", u32::from(character)));
        } else {
            html.push(character);
        }
    }
    html + "</code>"
}

/// Text of several lines. Output could close a code fence, but only `</pre>` ends this.
fn block(text: &str) -> String {
    format!("<pre>{}</pre>", escape_html(clip(text, MOST_DETAILS).trim_end()))
}
