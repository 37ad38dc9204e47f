//! Reads what the driver's `records.py` writes: lines of JSON among the output.

use std::path::{Path, PathBuf};

use gate_suite::{ClippedOutput, End, Location, Outcome, ReportedResult, Snapshot, Subtest};
use serde::Deserialize;

use crate::import_hints::MissingModule;
use crate::left_out::Collection;

const MARK: &[u8] = b"\x16gate:";

/// Files and lines, the likeliest first. Some may be outside the tree.
#[derive(Default, Deserialize)]
pub struct SourceLines(Vec<(String, u32)>);

/// One message from the driver.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    /// This interpreter can't run the suite.
    Unusable {
        why: String,
    },
    /// The listing starts to import a file. None once the import is over.
    Importing {
        file: Option<PathBuf>,
    },
    Test(Test),
    /// Its output follows.
    Error(CollectionError),
    /// The collection got to its end.
    Listed(Collection),
    /// A test starts. `number` is its place on the command line.
    Start {
        number: usize,
    },
    /// A subtest of the test that last started is over.
    Subtest(Subtest),
    /// The test that last started is over.
    End {
        outcome: Option<Outcome>,
        reason: Option<String>,
        lines: SourceLines,
        seconds: f64,
        #[serde(flatten)]
        details: Details,
    },
}

/// A test, as the listing found it.
#[derive(Deserialize)]
pub struct Test {
    /// pytest's node id.
    pub name: String,
    /// The driver's second way to find it, for when its id changes between collections.
    pub place: String,
    /// Relative to the top of the tree.
    pub file: PathBuf,
    /// Where it is defined.
    pub lines: SourceLines,
    /// The same for all files whose tests rely on each other.
    pub first_file: PathBuf,
    /// By a mark, it relies on another test, or another on it.
    pub is_linked: bool,
    /// How many tests its file has, with those that are deselected.
    pub file_size: usize,
}

/// A file or class that could not be collected.
#[derive(Deserialize)]
pub struct CollectionError {
    /// pytest's node id.
    pub name: String,
    /// Relative to the top of the tree.
    pub file: PathBuf,
    /// Where it failed.
    pub lines: SourceLines,
    /// The modules whose absence may be why.
    pub missing: Vec<MissingModule>,
    /// What was printed after the record.
    #[serde(skip)]
    pub output: ClippedOutput,
}

/// What the driver knows of a test besides its result.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Details {
    /// Its name in this collection.
    pub name: Option<String>,
    /// How many tests its file had in this collection.
    pub file_size: usize,
    /// The modules whose absence may be why it failed or skipped.
    pub missing: Vec<MissingModule>,
    /// It skipped for something that an earlier test could have changed.
    pub may_need_others: bool,
}

impl SourceLines {
    /// The likeliest of them that is in the tree.
    pub fn first_in(&self, snapshot: &Snapshot) -> Option<Location> {
        let (file, line) = self.0.iter().find(|(file, _)| snapshot.has(Path::new(file)))?;
        Some(Location { file: file.clone(), line: Some(*line) })
    }
}

/// A line's plain text, and the record that ends it.
pub fn split(line: &[u8]) -> (&[u8], Option<Record>) {
    let parse = |at: usize| {
        Some((&line[..at], Some(serde_json::from_slice(&line[at + MARK.len()..]).ok()?)))
    };
    line.windows(MARK.len())
        .rposition(|window| window == MARK)
        .and_then(parse)
        .unwrap_or((line, None))
}

/// A line without the record that ends it.
pub fn printed(line: &[u8]) -> Vec<u8> {
    split(line).0.into()
}

#[derive(Clone, Default)]
struct Progress {
    reported: ReportedResult,
    details: Details,
    output: ClippedOutput,
}

/// Gathers the result and the output of each test of one process.
pub struct Reader<'a> {
    snapshot: &'a Snapshot,
    tests: Vec<Progress>,
    current: Option<usize>,
    /// What was printed while no test was running.
    between: ClippedOutput,
}

impl<'a> Reader<'a> {
    /// For a process that was given `count` tests.
    pub fn new(count: usize, snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            tests: vec![Progress::default(); count],
            current: None,
            between: ClippedOutput::default(),
        }
    }

    /// Reads one line of its output.
    pub fn take(&mut self, line: &[u8]) {
        let (text, record) = split(line);
        self.current.map_or(&mut self.between, |number| &mut self.tests[number].output).push(text);
        match record {
            Some(Record::Start { number }) if number < self.tests.len() => {
                // A plugin may run a test again.
                self.tests[number].reported = ReportedResult::default();
                self.current = Some(number);
            }
            Some(Record::Subtest(subtest)) => {
                let Some(number) = self.current else { return };
                self.tests[number].reported.subtests.add(subtest);
            }
            Some(Record::End { outcome, reason, lines, seconds, details }) => {
                let Some(number) = self.current.take() else { return };
                let location = lines.first_in(self.snapshot);
                let seconds = (self.tests.len() > 1).then_some(seconds);
                self.tests[number].reported = ReportedResult {
                    outcome,
                    reason,
                    location,
                    seconds,
                    subtests: std::mem::take(&mut self.tests[number].reported.subtests),
                    ..ReportedResult::default()
                };
                self.tests[number].details = details;
            }
            _ => {}
        }
    }

    /// One result for each test. Output from between tests goes to those without a result, or to
    /// all if no result explains how the process ended.
    pub fn finish(self, end: End) -> (Vec<ReportedResult>, Vec<Details>) {
        let between = self.between.into_text();
        let has_failure =
            self.tests.iter().any(|test| test.reported.outcome == Some(Outcome::Fail));
        let is_explained = end == End::Code(0) || (end == End::Code(1) && has_failure);
        let finish = |Progress { reported, details, output }| {
            let rest =
                if reported.outcome.is_none() || !is_explained { between.as_str() } else { "" };
            (ReportedResult { output: output.into_text() + rest, ..reported }, details)
        };
        self.tests.into_iter().map(finish).collect()
    }
}
