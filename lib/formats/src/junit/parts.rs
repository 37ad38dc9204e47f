//! The cases, suites and bounded text that both JUnit reports are built from.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::time::Duration;

use gate_text::one_line;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::text::clip;

/// The most for one text node.
pub const MOST_TEXT: usize = 64 << 10;
const MOST_NAME_CHARS: usize = 500;
pub const MOST_MESSAGE_CHARS: usize = 300;

/// Makes test cases with names of their own: GitLab drops a case whose name it has already seen.
#[derive(Default)]
pub struct Cases {
    taken: HashSet<String>,
    repeats: HashMap<String, usize>,
}

impl Cases {
    pub fn make(&mut self, class: &str, name: &str, status: TestCaseStatus) -> TestCase {
        let wanted = label(name);
        let mut name = wanted.clone();
        while !self.taken.insert(name.clone()) {
            let repeats = self.repeats.entry(wanted.clone()).or_insert(1);
            *repeats += 1;
            name = format!("{wanted} ({repeats})");
        }
        let mut case = TestCase::new(name, status);
        case.set_classname(label(class)).set_time(Duration::ZERO);
        case
    }

    /// JUnit has no verdict but its cases', so trouble with the run as a whole becomes a case.
    pub fn verdict_suite(&mut self, kind: &str, trouble: &str) -> TestSuite {
        let mut status = status(TestCaseStatus::non_success(NonSuccessKind::Error), kind, trouble);
        status.set_description(text(trouble, MOST_TEXT));
        let mut suite = suite("gate");
        suite.add_test_case(self.make("gate", "verdict", status));
        suite
    }
}

pub fn suite(name: &str) -> TestSuite {
    let mut suite = TestSuite::new(label(name));
    suite.set_time(Duration::ZERO);
    suite
}

pub fn status(mut status: TestCaseStatus, kind: &str, message: &str) -> TestCaseStatus {
    status.set_type(kind).set_message(one_line(message, MOST_MESSAGE_CHARS));
    status
}

pub fn label(name: &str) -> String {
    let name = one_line(name, MOST_NAME_CHARS);
    if name.is_empty() { "(unnamed)".into() } else { name }
}

pub fn text(text: &str, most: usize) -> String {
    // quick-junit would drop tabs, and join the words on either side.
    clip(text, most).replace('\t', "    ")
}

/// A report that was read from a file can hold any number, and JUnit has only times.
pub fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::ZERO)
}

/// Writes the suites, each of which says under what conditions it ran.
pub fn write(
    suites: Vec<TestSuite>,
    level: &str,
    holes: &[String],
    seconds: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut report = quick_junit::Report::new("gate");
    report.set_time(duration(seconds));
    for mut suite in suites {
        suite.add_property(("gate.level", label(level).as_str()));
        if !holes.is_empty() {
            suite.add_property(("gate.holes", one_line(&holes.join(", "), 4096).as_str()));
        }
        report.add_test_suite(suite);
    }
    // Through a string, because the serializer's error would hide that a pipe was closed.
    out.write_all(report.to_string().map_err(io::Error::other)?.as_bytes())
}
