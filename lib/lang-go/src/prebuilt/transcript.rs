//! Makes the output of a test binary's processes read as that of one, to `go test` and `test2json`.

use std::collections::HashSet;

use gate_suite::{TestCase, Transcript};

/// Under `-test.v=test2json`, it starts each line of the framework's own.
const MARKER: u8 = 0x16;

/// Holds back what says that a test has passed, until its sandbox has been judged.
#[derive(Default)]
pub struct GoTranscript {
    /// The marker, or nothing.
    mark: &'static str,
    /// The test that runs the Ginkgo specs, which each of their processes reports on again.
    bootstrap: Option<String>,
    specs: HashSet<String>,
    has_a_spec_failed: bool,
    /// The last test that did not fail, with its time and the lines of its result.
    held: Option<Held>,
    /// This process has reported a failure by itself.
    has_failure: bool,
    /// Its `PASS` or `FAIL`.
    closing: Vec<u8>,
    /// The last line ended in one of those.
    follows_last: bool,
    /// The last process's line on coverage.
    coverage: Vec<u8>,
    has_closed: bool,
    is_red: bool,
}

struct Held {
    name: String,
    time: String,
    first_line: Vec<u8>,
    subtests: Vec<u8>,
}

impl GoTranscript {
    /// `specs` are the names of the cases that `bootstrap` runs.
    pub fn new(is_marked: bool, bootstrap: Option<String>, specs: HashSet<String>) -> Self {
        Self { mark: if is_marked { "\x16" } else { "" }, bootstrap, specs, ..Self::default() }
    }

    fn release(&mut self, has_failed: bool, out: &mut Vec<u8>) {
        let Some(Held { name, time, first_line, subtests }) = self.held.take() else { return };
        // An editor shows a test's last result.
        if has_failed || (self.has_a_spec_failed && self.bootstrap.as_ref() == Some(&name)) {
            out.extend(format!("{}--- FAIL: {name} {time}\n", self.mark).bytes());
        } else {
            out.extend(first_line);
        }
        out.extend(subtests);
    }

    fn test_of<'c>(&'c self, case: &'c TestCase) -> &'c str {
        self.bootstrap.as_deref().filter(|_| self.specs.contains(&case.name)).unwrap_or(&case.name)
    }
}

impl Transcript for GoTranscript {
    fn take(&mut self, line: &[u8], out: &mut Vec<u8>) {
        // The framework's line may follow an unfinished one of the test's.
        let start = line.iter().rposition(|byte| *byte == MARKER).filter(|_| !self.mark.is_empty());
        let (before, line) = line.split_at(start.unwrap_or(0));
        out.extend(before);
        let whole = String::from_utf8_lossy(line);
        let own = whole.trim_end_matches('\n').strip_prefix(self.mark).unwrap_or_default();
        // With no marker, that word too may follow an unfinished line, and is then passed on.
        let is_last = ["PASS\n", "FAIL\n"].iter().any(|word| whole.ends_with(word));
        let follows_last = std::mem::replace(&mut self.follows_last, is_last);
        if matches!(own, "PASS" | "FAIL") {
            out.append(&mut self.closing);
            self.closing.extend(line);
            return;
        } else if follows_last && whole.starts_with("coverage: ") {
            self.coverage = line.into();
            return;
        }
        let result = own.strip_prefix("--- PASS: ").or(own.strip_prefix("--- SKIP: "));
        let result = result.and_then(|rest| rest.split_once(' ')).filter(|it| !it.0.contains('/'));
        if ["=== RUN ", "=== CONT ", "--- "].iter().any(|start| own.starts_with(start)) {
            // A test printed that word.
            out.append(&mut self.closing);
            self.release(false, out);
        }
        self.has_failure |= own.starts_with("--- FAIL: ");
        if let Some((name, time)) = result {
            let first_line = line.into();
            self.held = Some(Held {
                name: name.into(),
                time: time.into(),
                first_line,
                subtests: Vec::new(),
            });
        } else if let Some(held) = self.held.as_mut().filter(|_| own.starts_with("    ")) {
            held.subtests.extend(line);
        } else {
            out.extend(line);
        }
    }

    fn end_process(&mut self, cases: &[&TestCase], is_red: bool, remarks: &str, out: &mut Vec<u8>) {
        let mark = self.mark;
        let mut names: Vec<_> = cases.iter().map(|case| self.test_of(case).to_owned()).collect();
        names.dedup();
        let is_overruled = is_red && !std::mem::take(&mut self.has_failure);
        let held = self.held.as_ref().map(|held| held.name.clone());
        let remarks: String = remarks.lines().map(|line| format!("    {line}\n")).collect();
        let say = |name: &str, out: &mut Vec<u8>| {
            if !mark.is_empty() && !remarks.is_empty() {
                out.extend(format!("{mark}=== NAME  {name}\n").bytes());
            }
            out.extend(remarks.bytes());
        };
        held.iter().for_each(|name| say(name, out));
        self.release(is_overruled, out);
        if held.is_none() && !mark.is_empty() {
            say(&names[0], out);
        }
        for name in names.iter().filter(|name| is_overruled && Some(*name) != held.as_ref()) {
            out.extend(format!("{mark}--- FAIL: {name} (0.00s)\n").bytes());
        }
        if held.is_none() && mark.is_empty() {
            say(&names[0], out);
        }
        self.has_a_spec_failed |= is_red && self.bootstrap.iter().any(|name| names.contains(name));
        self.has_closed |= !std::mem::take(&mut self.closing).is_empty();
        self.has_failure = false;
        self.is_red |= is_red;
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        if self.has_closed || self.is_red {
            let word = if self.is_red { "FAIL" } else { "PASS" };
            out.extend(format!("{}{word}\n", self.mark).bytes());
        }
        out.append(&mut self.coverage);
    }
}
