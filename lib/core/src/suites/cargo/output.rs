//! Reads what libtest and the compiler print.
//!
//! A test binary exits 0 when nothing matched, and when a test calls `exit(0)` half-way. So a test has passed only
//! if it is named in the list of successes that `--show-output` puts before the closing summary.

use std::collections::HashMap;
use std::path::Path;

use gate_report::{Location, Outcome};

use crate::common::resolve;
use crate::suites::{Case, Said};
use crate::tree::Snapshot;
use crate::world::Clipped;

/// What libtest adds to a name as it reports on it.
const MODES: [&str; 3] = [" - should panic", " - compile fail", " - compile"];

/// The names that `--list` printed, or None if it did not finish. Start-up code may print too, so only as many lines
/// count as each closing tally says.
pub fn listed(printed: &str) -> Option<Vec<String>> {
    let (mut names, mut pending) = (None::<Vec<String>>, Vec::new());
    for line in printed.lines() {
        if let Some(name) = line.strip_suffix(": test").or(line.strip_suffix(": benchmark")) {
            pending.push(name.to_owned());
        } else if let [tests, "test," | "tests,", benchmarks, "benchmark" | "benchmarks"] =
            line.split(' ').collect::<Vec<_>>()[..]
        {
            let count = tests.parse::<usize>().ok()?.checked_add(benchmarks.parse().ok()?)?;
            names.get_or_insert_default().extend(pending.split_off(pending.len().checked_sub(count)?));
            pending.clear();
        }
    }
    let mut seen = std::collections::HashSet::new();
    // Doctests that a macro makes can share a name. They run as one.
    names.map(|names| names.into_iter().filter(|name| seen.insert(name.clone())).collect())
}

#[derive(Clone, Default)]
struct Progress {
    /// From its own `test NAME ... ok` line.
    reported: Option<Outcome>,
    /// From the lists that a summary closed.
    confirmed: Option<Outcome>,
    skipped_because: Option<String>,
    output: Clipped,
}

pub struct Reader<'a> {
    places: HashMap<&'a str, usize>,
    tests: Vec<Progress>,
    /// Output that is no one test's. Where there is only one test, all of it.
    common: Clipped,
    /// Whose captured output is being printed.
    speaker: Option<usize>,
    /// The list being printed, and the names since the last summary.
    heading: Option<Outcome>,
    successes: Vec<usize>,
    failures: Vec<usize>,
}

impl<'a> Reader<'a> {
    pub fn new(cases: &[&'a Case]) -> Self {
        Self {
            places: cases.iter().enumerate().map(|(place, case)| (case.name.as_str(), place)).collect(),
            tests: vec![Progress::default(); cases.len()],
            common: Clipped::default(),
            speaker: None,
            heading: None,
            successes: Vec::new(),
            failures: Vec::new(),
        }
    }

    pub fn take(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let kept = self.read(&text).as_bytes();
        self.speaker.map_or(&mut self.common, |speaker| &mut self.tests[speaker].output).push(kept);
    }

    /// Returns the part of a line that is not libtest's own. Another thread's text may come before libtest's.
    fn read<'t>(&mut self, text: &'t str) -> &'t str {
        let line = text.trim_end();
        let section = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"));
        if let Some((before, summary)) = line.split_once("test result: ") {
            self.close(summary);
            before
        } else if let Some(before) = line.strip_suffix("successes:") {
            (self.heading, self.speaker, self.successes) = (Some(Outcome::Pass), None, Vec::new());
            before
        } else if let Some(before) = line.strip_suffix("failures:") {
            (self.heading, self.speaker, self.failures) = (Some(Outcome::Fail), None, Vec::new());
            before
        } else if let Some(place) = section.and_then(|name| self.place(name)) {
            self.speaker = Some(place).filter(|_| self.tests.len() > 1);
            ""
        } else if let Some((heading, place)) =
            self.heading.zip(line.rsplit_once("    ").and_then(|(_, name)| self.place(name)))
        {
            if heading == Outcome::Pass { &mut self.successes } else { &mut self.failures }.push(place);
            ""
        } else if let Some((name, rest)) = text.split_once("test ").and_then(|(_, rest)| rest.split_once(" ... "))
            && let Some(place) = self.place(name)
        {
            self.progress(place, rest)
        } else if line.starts_with("running ") && (line.ends_with(" test") || line.ends_with(" tests")) {
            ""
        } else {
            text
        }
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.places.get(MODES.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name)).copied()
    }

    fn progress<'t>(&mut self, place: usize, rest: &'t str) -> &'t str {
        let (test, word) = (&mut self.tests[place], rest.trim_end());
        test.reported = match word.split_once(", ") {
            None if word == "ok" => Some(Outcome::Pass),
            None if word == "FAILED" => Some(Outcome::Fail),
            None if word == "ignored" => Some(Outcome::Skip),
            Some(("ignored", why)) => {
                test.skipped_because = Some(why.into());
                Some(Outcome::Skip)
            }
            _ => return rest,
        };
        ""
    }

    /// `summary` is like `ok. 1 passed; 0 failed; 0 ignored; ...`.
    fn close(&mut self, summary: &str) {
        let some = |what: &str| summary.contains(&format!(" {what};")) && !summary.contains(&format!(" 0 {what};"));
        for test in self.tests.iter_mut().filter(|test| some("ignored") && test.reported == Some(Outcome::Skip)) {
            test.confirmed.get_or_insert(Outcome::Skip);
        }
        let lists = [(&mut self.successes, "passed", Outcome::Pass), (&mut self.failures, "failed", Outcome::Fail)];
        for (list, what, outcome) in lists {
            list.drain(..).filter(|_| some(what)).for_each(|place| self.tests[place].confirmed = Some(outcome));
        }
        (self.heading, self.speaker) = (None, None);
    }

    /// `locate` finds a file that the output names.
    pub fn finish(self, locate: &dyn Fn(&str) -> Option<Location>) -> Vec<Said> {
        let (common, is_alone) = (self.common.into_text(), self.tests.len() == 1);
        // When one test ends a shared process, those before it keep their results. If none is left to blame, none do.
        let has_a_culprit = self.tests.iter().any(|test| test.confirmed.or(test.reported).is_none());
        let said = |test: Progress| {
            let outcome = test.confirmed.or(test.reported.filter(|_| has_a_culprit));
            let mut output = test.output.into_text();
            if is_alone || matches!(outcome, None | Some(Outcome::Fail)) {
                output += &common;
            }
            let output = tidy(&output, is_alone && outcome.is_some());
            let (reason, location) = match outcome {
                Some(Outcome::Skip) => (test.skipped_because.or(Some("ignored".into())), None),
                Some(Outcome::Fail) => why_it_failed(&output, locate),
                _ => (None, None),
            };
            Said { outcome, output, reason, location, ..Said::default() }
        };
        self.tests.into_iter().map(said).collect()
    }
}

/// After a test that printed, libtest's one word for it stands on a line of its own.
fn tidy(output: &str, has_a_word: bool) -> String {
    let mut lines: Vec<_> = output.trim_matches('\n').lines().collect();
    if let Some(word) = lines.iter().rposition(|line| has_a_word && matches!(*line, "ok" | "FAILED")) {
        lines.remove(word);
    }
    let text = lines.join("\n");
    if text.trim().is_empty() { String::new() } else { format!("{}\n", text.trim_matches('\n')) }
}

pub fn why_it_failed(output: &str, locate: &dyn Fn(&str) -> Option<Location>) -> (Option<String>, Option<Location>) {
    let lines: Vec<_> = output.lines().map(str::trim).collect();
    let starting = |starts: &[&str]| lines.iter().find(|line| starts.iter().any(|start| line.starts_with(start)));
    let note =
        starting(&["note: test did not panic", "note: panic did not", "Test executable succeeded", "Test compiled"]);
    let panic = lines.iter().rposition(|line| line.starts_with("thread '") && line.contains(" panicked at "));
    let message = panic.and_then(|at| lines.get(at + 1));
    let reason =
        note.or(message).or(starting(&["Error: ", "error"])).map(|line| line.trim_start_matches("note: ").into());
    let place = panic.and_then(|at| lines[at].split_once(" panicked at ")).and_then(|(_, place)| locate(place));
    (reason, place)
}

/// The line that the compiler's first error points at.
pub fn first_error(output: &str, root: &Path, snapshot: &Snapshot) -> Option<Location> {
    let mut places = output.lines().filter_map(|line| line.trim_start().strip_prefix("--> "));
    places.find_map(|place| location(place, root, snapshot))
}

/// `place` starts with `FILE:LINE`, where the file is absolute or relative to the workspace.
pub fn location(place: &str, root: &Path, snapshot: &Snapshot) -> Option<Location> {
    let mut parts = place.split(':');
    let file = super::packages::relative(&resolve(root, parts.next()?));
    let line = parts.next()?.parse().ok();
    snapshot.has(&file).then(|| Location { file: file.display().to_string(), line })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::world::Lines;

    const NOISE: &str = "(ok\n|test a \\.\\.\\. ok\n|running 1 test\n|test result: ok\\. 1 passed; 0 failed; 0 ignored;\n|\
        successes:\n    ab\n|[a-z\n]{0,9})*";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_the_closing_lists_give_a_result(noise in NOISE, ending in 0..4usize, piece in 1..50usize) {
            let endings = [
                ("ok\n\nsuccesses:\n\nsuccesses:\n    a\n\ntest result: ok. 1 passed; 0 failed;\n", Some(Outcome::Pass)),
                ("FAILED\n\nsuccesses:\n\nfailures:\n    a\n\ntest result: FAILED. 0 passed; 1 failed;\n", Some(Outcome::Fail)),
                ("\nsuccesses:\n\ntest result: ok. 0 passed; 0 failed; 0 ignored;\n", None),
                ("", None),
            ];
            let stream = format!("\nrunning 1 test\ntest a ... {noise}{}", endings[ending].0);
            let case = Case { name: "a".into(), ..Case::default() };
            let mut reader = Reader::new(&[&case]);
            let mut lines = Lines::new(|line| reader.take(line));
            stream.as_bytes().chunks(piece).for_each(|bytes| lines.write_all(bytes).unwrap());
            lines.finish();
            prop_assert_eq!(reader.finish(&|_| None)[0].outcome, endings[ending].1);
        }
    }

    #[test]
    fn a_listing_has_only_what_its_tallies_count() {
        let printed =
            "noise: test\na: test\nb: benchmark\n\n1 test, 1 benchmark\nc (line 1): test\n\n1 test, 0 benchmarks\n";
        assert_eq!(listed(printed).unwrap(), ["a", "b", "c (line 1)"]);
        assert_eq!(listed("a: test\n"), None);
        assert_eq!(listed("a: test\n\n2 tests, 0 benchmarks\n"), None);
    }
}
