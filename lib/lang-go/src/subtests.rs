//! Subtests: the flags that choose them, and their results and output as a test runs.

use std::collections::BTreeMap;

use gate_suite::{ClippedOutput, End, PASSED_SUBTESTS, Part, Status, Subtest, Subtests, TestCase};

/// The alternatives for `-test.run` or `-test.skip` that `names` gives for these tests. Go takes
/// the first that fits, so the shallowest come first.
pub fn patterns(tests: &[&TestCase], names: fn(&Part) -> &[String]) -> Vec<String> {
    let mut patterns = Vec::new();
    for case in tests {
        for name in case.part.as_deref().map(names).unwrap_or_default() {
            let levels = name.split('/').map(|level| {
                let letters = level.chars().map(|letter| match letter {
                    '*' => ".*".into(),
                    '?' => ".".into(),
                    _ => regex::escape(&letter.to_string()),
                });
                format!("/^{}$", letters.collect::<String>())
            });
            patterns.push(format!("^{}${}", case.name, levels.collect::<String>()));
        }
    }
    patterns.sort_by_key(|pattern| pattern.matches('/').count());
    patterns
}

/// One test's subtests, with its output sorted by whose it is.
#[derive(Clone, Default)]
pub struct Rows {
    ended: Subtests,
    running: BTreeMap<String, Row>,
    /// Whose output this is. None is the test's own.
    current: Option<String>,
    /// The test's own, and that of its red subtests.
    of_failures: ClippedOutput,
    of_others: ClippedOutput,
}

#[derive(Clone, Default)]
struct Row {
    output: ClippedOutput,
    /// It waits for its turn among the parallel ones.
    is_paused: bool,
}

impl Rows {
    /// Follows a line `=== VERB NAME`, whose name may be the test's own.
    pub fn turn_to(&mut self, verb: &str, name: &str) {
        self.current = name.contains('/').then(|| name.into());
        if verb == "RUN" && self.current.is_some() {
            self.running.entry(name.into()).or_default();
        }
        if let Some(row) = self.running.get_mut(name) {
            row.is_paused = verb == "PAUSE";
        }
    }

    /// Takes in some output.
    pub fn keep(&mut self, text: &[u8]) {
        let row = self.current.as_ref().and_then(|name| self.running.get_mut(name));
        row.map_or(&mut self.of_failures, |row| &mut row.output).push(text);
    }

    /// Takes in a subtest's result.
    pub fn end(&mut self, subtest: Subtest) {
        let output = self.running.remove(&subtest.name).unwrap_or_default().output.into_text();
        let is_red = subtest.status.is_red();
        if is_red { &mut self.of_failures } else { &mut self.of_others }.push(output.as_bytes());
        self.ended.add(subtest);
    }

    /// The results and, if any is red, the output: that of the failures, and what follows it.
    pub fn finish(mut self, end: End) -> (Subtests, Option<(String, String)>) {
        // A panic names its own subtest, and ends the others through no fault of theirs.
        let cut_short = match end {
            End::TimedOut => Status::Timeout,
            _ if self.ended.has_red() => Status::NotRun,
            _ => Status::Fail,
        };
        for (name, Row { output, is_paused }) in std::mem::take(&mut self.running) {
            // The last words of the process are here.
            self.of_failures.push(output.into_text().as_bytes());
            let status = if is_paused { Status::NotRun } else { cut_short };
            self.ended.add(Subtest { name, status, seconds: 0.0 });
        }
        let sorted = self.ended.has_red().then(|| {
            let mut others = self.of_others.into_text();
            if !others.is_empty() {
                others = format!("\n{PASSED_SUBTESTS}\n{others}");
            }
            (self.of_failures.into_text(), others)
        });
        (self.ended, sorted)
    }
}
