//! Makes the output of libtest's processes read as that of one, as text or as JSON.

use gate_suite::{TestCase, Transcript};
use serde_json::{Value, json};

const SUMMARY: &str = "test result: ";
const PASSED: usize = 0;
const FAILED: usize = 1;
/// As the summary names them.
const COUNTS: [&str; 4] = ["passed", "failed", "ignored", "measured"];

/// Holds back what says that a test has passed, until its sandbox has been judged.
#[derive(Default)]
pub struct LibtestTranscript {
    is_json: bool,
    /// How many tests the processes run in all, and how many more the binary has.
    chosen: usize,
    filtered_out: usize,
    has_started: bool,
    /// The lines of this process that report a pass.
    passes: Vec<u8>,
    /// Its summary, and the sums of those before it.
    counts: Option<[u64; 4]>,
    totals: [u64; 4],
    seconds: f64,
    is_red: bool,
    /// Blank lines, which are dropped around a process's first and last line.
    blanks: usize,
}

impl LibtestTranscript {
    /// For a run of `chosen` of the binary's tests.
    pub fn new(is_json: bool, chosen: usize, all: usize) -> Self {
        Self { is_json, chosen, filtered_out: all.saturating_sub(chosen), ..Self::default() }
    }

    fn start(&mut self, out: &mut Vec<u8>) {
        let count = self.chosen;
        let line = match self.is_json {
            true => json!({ "type": "suite", "event": "started", "test_count": count }).to_string(),
            false => format!("\nrunning {count} test{}", if count == 1 { "" } else { "s" }),
        };
        if !std::mem::replace(&mut self.has_started, true) {
            out.extend(line.bytes().chain([b'\n']));
        }
    }

    fn read(&self, line: &str) -> Line {
        if self.is_json {
            let event: Value = serde_json::from_str(line).unwrap_or_default();
            return match (event["type"].as_str(), event["event"].as_str()) {
                (Some("suite"), Some("started")) => Line::Start,
                (Some("suite"), Some(_)) => Line::Summary(
                    COUNTS.map(|name| event[name].as_u64().unwrap_or(0)),
                    event["exec_time"].as_f64().unwrap_or(0.0),
                ),
                (Some("test"), Some("ok")) => Line::Pass,
                _ => Line::Other,
            };
        }
        let words: Vec<_> = line.split([' ', ';']).collect();
        let before = |name: &str| words.windows(2).find(|pair| pair[1] == name)?[0].parse().ok();
        match words[..] {
            ["running", count, "test" | "tests"] if count.parse::<u64>().is_ok() => Line::Start,
            ["test", .., "...", "ok"] => Line::Pass,
            [.., time] if line.starts_with(SUMMARY) => Line::Summary(
                COUNTS.map(|name| before(name).unwrap_or(0)),
                time.trim_end_matches('s').parse().unwrap_or(0.0),
            ),
            _ => Line::Other,
        }
    }
}

enum Line {
    Start,
    Pass,
    Summary([u64; 4], f64),
    Other,
}

impl Transcript for LibtestTranscript {
    fn take(&mut self, line: &[u8], out: &mut Vec<u8>) {
        let text = String::from_utf8_lossy(line);
        let blanks = std::mem::take(&mut self.blanks);
        match self.read(text.trim_end()) {
            Line::Start => self.start(out),
            Line::Pass => self.passes.extend(line),
            Line::Summary(counts, seconds) => {
                self.counts = Some(counts);
                self.seconds += seconds;
            }
            Line::Other if line == b"\n" => self.blanks = blanks + 1,
            Line::Other => out.extend(std::iter::repeat_n(&b'\n', blanks).chain(line)),
        }
    }

    fn end_process(&mut self, cases: &[&TestCase], is_red: bool, remarks: &str, out: &mut Vec<u8>) {
        self.start(out);
        let mut counts = self.counts.take().unwrap_or_default();
        let mut passes = std::mem::take(&mut self.passes);
        let is_overruled = is_red && counts[FAILED] == 0;
        if is_overruled {
            counts = [0; 4];
            counts[FAILED] = cases.len() as u64;
            passes.clear();
        }
        out.extend(passes);
        for name in cases.iter().filter(|_| is_overruled).map(|case| &case.name) {
            let failure =
                json!({ "type": "test", "name": name, "event": "failed", "stdout": remarks });
            let line =
                if self.is_json { failure.to_string() } else { format!("test {name} ... FAILED") };
            out.extend(line.bytes().chain([b'\n']));
        }
        if !self.is_json {
            out.extend(remarks.lines().flat_map(|line| format!("    {line}\n").into_bytes()));
        }
        self.totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        self.is_red |= is_red;
        self.blanks = 0;
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        let Self { totals, filtered_out, seconds, .. } = *self;
        let text = if self.is_json {
            let mut summary = json!({
                "type": "suite",
                "event": if self.is_red { "failed" } else { "ok" },
                "filtered_out": filtered_out,
                "exec_time": seconds,
            });
            COUNTS.iter().zip(totals).for_each(|(name, total)| summary[name] = total.into());
            format!("{summary}\n")
        } else {
            let word = if self.is_red { "FAILED" } else { "ok" };
            let counts = String::from_iter(
                (PASSED..COUNTS.len()).map(|kind| format!("{} {}; ", totals[kind], COUNTS[kind])),
            );
            format!(
                "\n{SUMMARY}{word}. {counts}{filtered_out} filtered out; finished in {seconds:.2}s\n\n"
            )
        };
        out.extend(text.bytes());
    }
}

/// For a binary that is run as it was given: its output is passed on as it is.
pub struct Unchanged;

impl Transcript for Unchanged {
    fn take(&mut self, line: &[u8], out: &mut Vec<u8>) {
        out.extend(line);
    }

    fn end_process(&mut self, _: &[&TestCase], _: bool, remarks: &str, out: &mut Vec<u8>) {
        out.extend(remarks.lines().flat_map(|line| format!("{line}\n").into_bytes()));
    }

    fn finish(&mut self, _: &mut Vec<u8>) {}
}
