//! Reads what a test binary prints under `-test.v=test2json`.
//!
//! That is not JSON: it is the usual verbose text, with a marker byte before each line that Go's
//! own runner wrote. The marker may follow a test's unfinished line.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use gate_suite::{
    BuildFailure, ClippedOutput, End, Location, Outcome, ReportedResult, Snapshot, Status, Subtest,
    TestCase, paths, resolve,
};
use regex::Regex;

use crate::ginkgo_probe;
use crate::package::{INIT, MAIN};
use crate::probes::START_TEST;
use crate::subtests::Rows;

const MARKER: u8 = 0x16;
/// Newer versions of Go put these around the text of an error.
const ERROR_MARKERS: [char; 2] = ['\x0e', '\x0f'];
const UNKNOWN_FLAG: &str = "flag provided but not defined";

/// A line as `go test -v` would show it, without what is there only for the gate.
pub fn printed(line: &[u8]) -> Vec<u8> {
    let marker = line.iter().rposition(|byte| *byte == MARKER);
    let (own, marked) = line.split_at(marker.unwrap_or(line.len()));
    let framed = String::from_utf8_lossy(marked.get(1..).unwrap_or_default());
    let is_probes = marked.starts_with(ginkgo_probe::MARKER);
    let is_hidden = is_probes
        || framed.starts_with("=== NAME")
        || framed.contains(START_TEST)
        || ["PASS", "FAIL"].contains(&framed.trim());
    let mut text = String::from_utf8_lossy(own).into_owned();
    if is_probes && ginkgo_probe::is_progress(own) {
        text.clear();
    } else if marker.is_some() && !is_hidden {
        text += if text.is_empty() { "" } else { "\n" };
        text += &framed;
    }
    text.replace(ERROR_MARKERS, "").into_bytes()
}

/// Splits one process's output among the tests that it runs.
#[derive(Default)]
pub struct Reader<'a> {
    cases: &'a [&'a TestCase],
    by_name: HashMap<&'a str, usize>,
    tests: Vec<Progress>,
    /// Whose output this is, where several share the process.
    current: Option<usize>,
    /// Output that is no one test's.
    shared: ClippedOutput,
}

#[derive(Clone, Default)]
struct Progress {
    started: bool,
    outcome: Option<Outcome>,
    seconds: Option<f64>,
    output: ClippedOutput,
    rows: Rows,
}

impl<'a> Reader<'a> {
    /// For a process that runs these tests.
    pub fn new(cases: &'a [&'a TestCase]) -> Self {
        let by_name =
            cases.iter().enumerate().map(|(index, case)| (case.name.as_str(), index)).collect();
        Self { cases, by_name, tests: vec![Progress::default(); cases.len()], ..Self::default() }
    }

    /// Reads one line, with its line break.
    pub fn take(&mut self, line: &[u8]) {
        let Some(marker) = line.iter().rposition(|byte| *byte == MARKER) else {
            return self.keep(line);
        };
        let unfinished = &line[..marker];
        let framed = String::from_utf8_lossy(&line[marker + 1..]);
        if !unfinished.trim_ascii().is_empty() {
            self.keep(&[unfinished, b"\n"].concat());
        }
        let words: Vec<_> = framed.split_whitespace().collect();
        let test = |name: &str| self.by_name.get(name.split('/').next().unwrap_or(name)).copied();
        match words[..] {
            ["===", verb, ref name @ ..] => {
                self.current = name.first().and_then(|name| test(name));
                if let Some(index) = self.current {
                    self.tests[index].rows.turn_to(verb, name[0]);
                }
                if let Some(progress) =
                    self.current.filter(|_| verb == "RUN" && !name[0].contains('/'))
                {
                    // A namesake may have finished already, and its result is not this one's.
                    let progress = &mut self.tests[progress];
                    progress.started = true;
                    progress.outcome.take_if(|outcome| *outcome != Outcome::Fail);
                }
            }
            ["---", "PASS:", START_TEST, _] => {}
            ["---", verb @ ("PASS:" | "FAIL:" | "SKIP:"), name, time] => {
                self.current = test(name);
                let own = self.by_name.get(name).copied();
                let seconds = time.trim_matches(['(', ')', 's']).parse().ok();
                let seconds = seconds.filter(|seconds: &f64| seconds.is_finite());
                if let Some(index) = self.current {
                    self.tests[index].rows.turn_to(verb, name);
                }
                if own.is_none() || verb != "PASS:" {
                    self.keep(framed.as_bytes());
                }
                if let Some(parent) = self.current.filter(|_| own.is_none()) {
                    let status = match verb {
                        "PASS:" => Status::Pass,
                        "SKIP:" => Status::Skip,
                        _ => Status::Fail,
                    };
                    let seconds = seconds.unwrap_or(0.0);
                    self.tests[parent].rows.end(Subtest { name: name.into(), status, seconds });
                }
                if let Some(progress) = own.map(|index| &mut self.tests[index]) {
                    progress.seconds = seconds;
                    progress.outcome = Some(match verb {
                        _ if progress.outcome == Some(Outcome::Fail) => Outcome::Fail,
                        "PASS:" => Outcome::Pass,
                        "SKIP:" => Outcome::Skip,
                        _ => Outcome::Fail,
                    });
                }
            }
            ["PASS" | "FAIL"] => self.current = None,
            _ => self.keep(&line[marker..]),
        }
    }

    fn keep(&mut self, text: &[u8]) {
        match self.current.or((self.cases.len() == 1).then_some(0)) {
            Some(index) => {
                self.tests[index].output.push(text);
                self.tests[index].rows.keep(text);
            }
            None => self.shared.push(text),
        }
    }

    /// One result for each test, in order, given how the process ended.
    pub fn finish(self, end: End, snapshot: &Snapshot) -> Vec<ReportedResult> {
        let shared = self.shared.into_text();
        let reported = |(progress, case): (Progress, &&TestCase)| {
            let main_alone =
                ([MAIN, INIT].contains(&&*case.name) && !progress.started && end == End::Code(0))
                    .then_some(Outcome::Pass);
            let outcome = progress.outcome.or(main_alone);
            let (subtests, sorted) = progress.rows.finish(end);
            let (output, of_others) =
                sorted.unwrap_or_else(|| (progress.output.into_text(), String::new()));
            let [mut output, of_others] =
                [output, of_others].map(|text| text.replace(ERROR_MARKERS, ""));
            let seconds = progress.seconds.filter(|_| self.cases.len() != 1);
            if outcome == Some(Outcome::Pass) && end == End::Code(0) {
                output += &of_others;
                return ReportedResult { outcome, output, seconds, subtests, ..Default::default() };
            }
            output += &shared;
            let (location, reason) = explain(&output, &case.folder, snapshot);
            let never_ran = match end {
                _ if outcome.is_some() || progress.started => None,
                End::Code(0) => Some(
                    "the program exited 0 before this test started; to skip it, call t.Skip".into(),
                ),
                _ if reason.is_some() => None,
                _ => {
                    let refusal = output.lines().find(|line| line.starts_with(UNKNOWN_FLAG));
                    Some(refusal.unwrap_or("the program ended before this test started").into())
                }
            };
            let reason = never_ran.or(reason);
            ReportedResult {
                outcome,
                seconds,
                reason,
                location,
                output: output + &of_others,
                subtests,
                ..ReportedResult::default()
            }
        };
        self.tests.into_iter().zip(self.cases).map(reported).collect()
    }
}

/// The line that failed, and what was said there.
pub fn explain(
    output: &str,
    folder: &Path,
    snapshot: &Snapshot,
) -> (Option<Location>, Option<String>) {
    let crash = ["panic: ", "fatal error: ", "WARNING: DATA RACE", "SIGQUIT: "];
    if let Some(line) =
        output.lines().find(|line| crash.iter().any(|start| line.starts_with(start)))
    {
        let stacks = output.split_once(line).map_or(output, |(_, after)| after);
        // A goroutine that only waits for the tests says nothing of where one of them was.
        let waits = |stack: &&str| {
            stack.contains("testing.(*M).Run(") || stack.contains("/ginkgo/v2.RunSpecs(")
        };
        let mut likeliest_first =
            stacks.split("\n\n").filter(|stack| !waits(stack)).chain([stacks]);
        return (
            likeliest_first.find_map(|stack| first_location(stack, folder, snapshot)),
            Some(line.into()),
        );
    }
    if output.contains(")\ngot:\n") && output.contains("\nwant") {
        return (None, Some("its output is not what its comment says".into()));
    }
    // Logs look like errors. The last one before the first failure is the likeliest cause.
    let lines: Vec<_> = output.lines().take_while(|line| !line.starts_with("--- FAIL")).collect();
    let logged = lines.iter().enumerate().rev().find_map(|(index, line)| {
        let (location, rest) =
            locations(line, folder, snapshot).next().filter(|_| line.starts_with("    "))?;
        let message = rest.strip_prefix(':')?.trim();
        // Assertion libraries start their message on a later line.
        let later = lines[index + 1..].iter().find_map(|line| line.trim().strip_prefix("Error:"));
        Some((
            location,
            if message.is_empty() { later.unwrap_or_default().trim() } else { message },
        ))
    });
    let (location, message) = logged.unzip();
    (location, message.filter(|message| !message.is_empty()).map(String::from))
}

/// A failure of a `go` command that ran in `folder`, at the first line that its output names.
pub fn build_failure(
    id: String,
    output: String,
    folder: &Path,
    snapshot: &Snapshot,
) -> BuildFailure {
    let location = first_location(&output, folder, snapshot);
    BuildFailure { id, output, folder: folder.into(), location, ..BuildFailure::default() }
}

/// The first `FILE:LINE` in the text that is in the tree.
fn first_location(text: &str, folder: &Path, snapshot: &Snapshot) -> Option<Location> {
    locations(text, folder, snapshot).next().map(|(location, _)| location)
}

/// Each comes with the text after it.
fn locations<'a>(
    text: &'a str,
    folder: &'a Path,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (Location, &'a str)> {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^[ \t]*(?:vet: )?([^:\n]+\.(?:go|mod|work)):([0-9]+)")
            .expect("it is valid")
    });
    PLACE.captures_iter(text).filter_map(move |found| {
        let location = locate(Path::new(&found[1]), found[2].parse().ok()?, folder, snapshot)?;
        Some((location, &text[found.get(0)?.end()..]))
    })
}

/// `named` is as a command that ran in `folder` gave it. None if it is no file of the tree.
pub fn locate(named: &Path, line: u32, folder: &Path, snapshot: &Snapshot) -> Option<Location> {
    let file = in_tree(named).map_or_else(|| resolve(folder, named), Path::to_path_buf);
    snapshot.has(&file).then(|| Location { file: file.display().to_string(), line: Some(line) })
}

/// A sandbox's absolute path, as one relative to the top of the tree.
pub fn in_tree(path: &Path) -> Option<&Path> {
    path.strip_prefix(paths::TREE).ok()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use gate_suite::Lines;

    fn outcome(stream: &str, piece: usize) -> Option<Outcome> {
        let case = TestCase { name: "TestA".into(), ..TestCase::default() };
        let cases = [&case];
        let mut reader = Reader::new(&cases);
        let mut lines = Lines::new(|line| reader.take(line));
        stream.as_bytes().chunks(piece).for_each(|bytes| lines.write_all(bytes).unwrap());
        lines.finish();
        reader.finish(End::Code(0), &Snapshot::default())[0].outcome
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn only_the_tests_own_marked_line_is_its_result(
            noise in "(--- PASS: TestA \\(0.00s\\)\n|\x16--- PASS: TestA/row \\(0.00s\\)\n|\
                \x16--- PASS: TestAB \\(0.00s\\)\n|PASS\n|[^\x16]{0,9})*",
            result in prop::option::of(0..3usize),
            piece in 1..50usize,
        ) {
            let results =
                [("PASS", Outcome::Pass), ("FAIL", Outcome::Fail), ("SKIP", Outcome::Skip)];
            let line = result.map_or(String::new(), |result| {
                format!("\x16--- {}: TestA (0.01s)\n", results[result].0)
            });
            let stream = format!("\x16=== RUN   TestA\n{noise}{line}{noise}\x16PASS\n");
            prop_assert_eq!(outcome(&stream, piece), result.map(|result| results[result].1));
        }
    }

    #[test]
    fn a_result_after_a_very_long_unfinished_line_is_found() {
        let stream =
            format!("\x16=== RUN   TestA\n{}\x16--- FAIL: TestA (0.00s)\n", "x".repeat(65_530));
        assert_eq!(outcome(&stream, 7), Some(Outcome::Fail));
    }
}
