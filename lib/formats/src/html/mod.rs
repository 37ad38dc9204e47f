//! The HTML report: one file that needs nothing else and may fetch nothing. The report goes in as
//! JSON, and a script builds only the rows in view, so names and output never pass through markup.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use gate_report::{Counts, IsolationReport, Report, Verdict};
use gate_text::count;
use ring::digest::{SHA256, digest};

use crate::describe;
use crate::text::{clip, escape_html, fair_share, size};

const STYLE: &str = include_str!("style.css");
const RUN_SCRIPT: &str =
    concat!(include_str!("page.js"), include_str!("test.js"), include_str!("run.js"));
const ISOLATION_SCRIPT: &str = concat!(include_str!("page.js"), include_str!("isolation.js"));

const ALL_TEXT: usize = 32 << 20;
const MOST_TEXT: usize = 256 << 10;
/// However large the report, names and statuses stay whole.
const LEAST_TEXT: usize = 1 << 10;

/// Writes the page for a run.
pub fn write_html(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let summary = Counts::of(&report.tests).to_string();
    let data = embedded(&serde_json::to_string(report)?)?;
    write_page("gate", report.verdict, &summary, &report.level, RUN_SCRIPT, data, out)
}

/// Writes the page for an isolation proof.
pub fn write_isolation_html(report: &IsolationReport, out: &mut dyn Write) -> io::Result<()> {
    let summary = format!(
        "{} from {} and {}",
        count(report.findings.len(), "finding"),
        count(report.compared, "test"),
        count(report.poisons.len(), "poison")
    );
    let data = embedded(&serde_json::to_string(report)?)?;
    write_page(
        "gate isolation",
        report.verdict,
        &summary,
        &report.level,
        ISOLATION_SCRIPT,
        data,
        out,
    )
}

/// The verdict is in the markup, so it shows even where a CI server forbids scripts.
fn write_page(
    title: &str,
    verdict: Verdict,
    summary: &str,
    level: &str,
    script: &str,
    data: String,
    out: &mut dyn Write,
) -> io::Result<()> {
    // Browsers hash a script after they have normalised its line ends, which a checkout may
    // have changed.
    let style = STYLE.replace('\r', "");
    let script = script.replace('\r', "");
    write!(
        out,
        include_str!("page.html"),
        title = title,
        verdict = verdict,
        summary = summary,
        style = style,
        script = script,
        headline = describe::verdict(verdict),
        level = escape_html(level),
        style_hash = hash(&style),
        script_hash = hash(&script),
        data = data,
    )
}

/// A report's JSON with each text cut to its share, and safe in a script element. It works on the
/// JSON as written, since a tree of values would take several times the report's memory.
fn embedded(json: &str) -> io::Result<String> {
    let mut sizes = Vec::new();
    each_text(json, |_, text| {
        sizes.push(size(text));
        Ok(())
    })?;
    let share = fair_share(sizes, ALL_TEXT, MOST_TEXT).max(LEAST_TEXT);
    let mut data = String::new();
    // Only `<` can end a script element or open a comment in it.
    let mut add = |json: &str| data += &json.replace('<', "\\u003c");
    let rest = each_text(json, |before, text| {
        add(before);
        add(&serde_json::to_string(&clip(text, share))?);
        Ok(())
    })?;
    add(rest);
    Ok(data)
}

/// Visits each string that is no key, with the JSON since the last one. Returns what is left.
fn each_text(json: &str, mut visit: impl FnMut(&str, &str) -> io::Result<()>) -> io::Result<&str> {
    let mut visited = 0;
    let mut read = 0;
    while let Some(start) = json[read..].find('"').map(|at| read + at) {
        let mut strings = serde_json::Deserializer::from_str(&json[start..]).into_iter::<String>();
        let text = strings.next().transpose()?.unwrap_or_default();
        read = start + strings.byte_offset();
        if !json[read..].starts_with(':') {
            visit(&json[visited..start], &text)?;
            visited = read;
        }
    }
    Ok(&json[visited..])
}

fn hash(source: &str) -> String {
    BASE64_STANDARD.encode(digest(&SHA256, source.as_bytes()))
}
