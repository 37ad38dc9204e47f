//! JUnit XML, as GitLab and Jenkins read it. It has no schema, so this keeps to what both accept:
//! flat suites, names that are never repeated, and text of a bounded size.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::time::Duration;

use gate_report::{
    Finding, IsolationReport, Mode, PoisonResult, Report, Status, TestResult, Verdict,
};
use gate_text::one_line;
use quick_junit::{FlakyOrRerun, NonSuccessKind, TestCase, TestCaseStatus, TestRerun, TestSuite};

use crate::describe;
use crate::text::{clip, fair_share, size};

// GitLab refuses a file of 30 MB. These leave room for the names of some 50,000 tests.
const RED_TEXT: usize = 12 << 20;
const OTHER_TEXT: usize = 4 << 20;

/// Writes a run: a `testsuite` for each suite in each stage, and a `testcase` for each test.
pub fn write_junit(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut cases = CaseNames::default();
    let mut suites = Vec::new();
    suites.extend(
        describe::trouble(report)
            .map(|trouble| cases.verdict_suite(report.verdict.as_str(), &trouble)),
    );

    let red_share = share(report.tests.iter().filter(|test| test.status.is_red()), RED_TEXT);
    let other_share = share(report.tests.iter().filter(|test| !test.status.is_red()), OTHER_TEXT);
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for test in &report.tests {
        *uses.entry(&test.name).or_default() += 1;
    }
    let mut places = HashMap::new();
    for test in &report.tests {
        let place = *places.entry((&test.stage, &test.suite)).or_insert_with(|| {
            let live = describe::live_mark(describe::is_live(report, test));
            suites.push(suite(&format!("{}/{}{live}", test.stage, test.suite)));
            suites.len() - 1
        });
        let name = if uses[test.name.as_str()] == 1 { &test.name } else { &test.id };
        let case = case(
            &mut cases,
            test,
            name,
            if test.status.is_red() { red_share } else { other_share },
        );
        let suite = &mut suites[place];
        suite.set_time(suite.time.unwrap_or_default().saturating_add(duration(test.seconds)));
        suite.add_test_case(case);
    }
    for (label, words) in describe::asked(report) {
        for suite in &mut suites {
            suite.add_property((format!("gate.{label}").as_str(), one_line(&words, 4096).as_str()));
        }
    }
    write(suites, &report.level, &report.holes, report.seconds, out)
}

/// How much each text of these tests may take.
fn share<'a>(tests: impl Iterator<Item = &'a TestResult>, total: usize) -> usize {
    let mut sizes = Vec::new();
    for test in tests {
        sizes.push(size(&describe::details(test)));
        sizes.extend(test.retries.iter().map(|retry| size(&retry.output)));
    }
    fair_share(sizes, total, MOST_TEXT)
}

fn case(cases: &mut CaseNames, test: &TestResult, name: &str, share: usize) -> TestCase {
    let bare = match test.status {
        Status::Pass => TestCaseStatus::success(),
        Status::Skip | Status::NotRun => TestCaseStatus::skipped(),
        red => TestCaseStatus::non_success(kind(red)),
    };
    let class = test
        .id
        .strip_suffix(&test.name)
        .and_then(|rest| rest.strip_suffix("::"))
        .unwrap_or(&test.suite);
    let mut case =
        cases.make(class, name, status(bare, test.status.as_str(), &describe::headline(test)));
    case.set_time(duration(test.seconds));
    if let Some(location) = &test.location {
        case.extra.insert("file".into(), label(&location.file).into());
        case.extra.extend(location.line.map(|line| ("line".into(), line.to_string().into())));
    }
    case.add_properties(test.triage.map(|triage| ("gate.triage", triage.as_str())));

    let details = text(&describe::details(test), share);
    if test.status.is_red() {
        // The body of the failure is the one place that every reader shows.
        case.status.set_description(details);
    } else if !details.is_empty() {
        case.set_system_out(details);
    }
    add_retries(&mut case.status, test, share);
    case
}

/// Surefire's elements for re-runs. They stand beside the failure, since a flaky test is still red.
fn add_retries(status: &mut TestCaseStatus, test: &TestResult, share: usize) {
    let attempt = |status: Status, seconds, message: &str| {
        let mut rerun = TestRerun::new(kind(status));
        rerun
            .set_type(status.as_str())
            .set_time(duration(seconds))
            .set_message(one_line(message, MOST_MESSAGE_CHARS));
        rerun
    };
    if test.status.is_red() && test.retries.iter().any(|retry| retry.status == Status::Pass) {
        status.set_rerun_kind(FlakyOrRerun::Flaky);
        status.add_rerun(attempt(test.status, test.seconds, &describe::headline(test)));
    }
    for (number, retry) in (1..).zip(&test.retries).filter(|(_, retry)| retry.status.is_red()) {
        let mut rerun = attempt(retry.status, retry.seconds, &format!("re-run {number}"));
        rerun.set_stack_trace(text(&retry.output, share));
        status.add_rerun(rerun);
    }
}

fn kind(red: Status) -> NonSuccessKind {
    if red == Status::Error { NonSuccessKind::Error } else { NonSuccessKind::Failure }
}

const ALL_TEXT: usize = 12 << 20;

/// Writes the isolation proof: a case for each poison and for each finding.
pub fn write_isolation_junit(report: &IsolationReport, out: &mut dyn Write) -> io::Result<()> {
    let mut cases = CaseNames::default();
    let mut poisons = suite("poisons");
    for poison in report.poisons.iter().chain(&report.variations) {
        poisons.add_test_case(cases.make(
            "poisons",
            &poison.name,
            poison_status(poison, report.verdict),
        ));
    }
    let mut findings = suite("findings");
    let share = fair_share(
        report.findings.iter().map(|finding| size(&details(finding))),
        ALL_TEXT,
        MOST_TEXT,
    );
    for finding in &report.findings {
        findings.add_test_case(finding_case(&mut cases, finding, share));
    }
    for test in &report.flaky {
        let status =
            status(TestCaseStatus::skipped(), "flaky", "its result changed with no poison at all");
        findings.add_test_case(cases.make("findings.flaky", test, status));
    }
    for finding in &report.accepted {
        let status = status(TestCaseStatus::skipped(), "accepted", &headline(finding));
        findings.add_test_case(cases.make("findings.accepted", &finding.test, status));
    }
    for unreached in &report.unreached {
        let status = status(TestCaseStatus::skipped(), "not-varied", &unreached.reason);
        findings.add_test_case(cases.make("findings.unreached", &unreached.test, status));
    }

    let mut suites = vec![poisons, findings];
    suites.retain(|suite| suite.tests > 0);
    let shown = report.verdict == Verdict::Fail && suites.iter().any(|suite| suite.failures > 0);
    if report.verdict != Verdict::Pass && !shown {
        let trouble = format!(
            "Isolation proof: {}\n{}",
            describe::verdict(report.verdict),
            report.warnings.join("\n")
        );
        suites.insert(0, cases.verdict_suite(report.verdict.as_str(), &trouble));
    }
    write(suites, &report.level, &report.holes, report.seconds, out)
}

fn failure() -> TestCaseStatus {
    TestCaseStatus::non_success(NonSuccessKind::Failure)
}

fn poison_status(poison: &PoisonResult, verdict: Verdict) -> TestCaseStatus {
    // A proof can pass with a poison that its level never promised to stop.
    let fault = if verdict == Verdict::Pass { TestCaseStatus::skipped() } else { failure() };
    let reason = poison.reason.as_deref();
    match (poison.potent, poison.stopped) {
        (_, Some(false)) => {
            status(fault, "not-stopped", "the poison reached its canary through the gate")
        }
        (Some(false), _) => {
            status(fault, "not-potent", reason.unwrap_or("the poison did not flip its canary"))
        }
        (None, _) => status(
            TestCaseStatus::skipped(),
            "not-applicable",
            reason.unwrap_or("it can't apply here"),
        ),
        (Some(true), _) => TestCaseStatus::success(),
    }
}

fn finding_case(cases: &mut CaseNames, finding: &Finding, share: usize) -> TestCase {
    let name = format!("{} [{}]", finding.test, finding.mode);
    let mut case =
        cases.make(&format!("findings.{}", finding.mode), &name, TestCaseStatus::success());
    let details = text(&details(finding), share);
    match finding.mode {
        // What changes without the gate is what the gate is there to stop.
        Mode::Bare => {
            case.set_system_out(details);
        }
        Mode::Gated => {
            case.status = status(failure(), "gated", &headline(finding));
            case.status.set_description(details);
        }
    }
    case
}

fn headline(finding: &Finding) -> String {
    format!(
        "{} when clean, {} with {}",
        finding.clean,
        finding.hostile,
        finding.poisons.join(" + ")
    )
}

fn details(finding: &Finding) -> String {
    let mut lines = vec![headline(finding)];
    lines.extend(finding.reached.iter().map(|reached| format!("reached: {reached}")));
    if !finding.reproduce.is_empty() {
        lines.push(format!("reproduce: {}", finding.reproduce));
    }
    lines.extend(finding.fix.iter().map(|fix| format!("to settle it, in gate.toml:\n{fix}")));
    lines.join("\n")
}

/// The most for one text node.
const MOST_TEXT: usize = 64 << 10;
const MOST_NAME_CHARS: usize = 500;
const MOST_MESSAGE_CHARS: usize = 300;

/// Makes test cases with names of their own: GitLab drops a case whose name it has already seen.
#[derive(Default)]
struct CaseNames {
    taken: HashSet<String>,
    repeats: HashMap<String, usize>,
}

impl CaseNames {
    fn make(&mut self, class: &str, name: &str, status: TestCaseStatus) -> TestCase {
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
    fn verdict_suite(&mut self, kind: &str, trouble: &str) -> TestSuite {
        let mut status = status(TestCaseStatus::non_success(NonSuccessKind::Error), kind, trouble);
        status.set_description(text(trouble, MOST_TEXT));
        let mut suite = suite("gate");
        suite.add_test_case(self.make("gate", "verdict", status));
        suite
    }
}

fn suite(name: &str) -> TestSuite {
    let mut suite = TestSuite::new(label(name));
    suite.set_time(Duration::ZERO);
    suite
}

fn status(mut status: TestCaseStatus, kind: &str, message: &str) -> TestCaseStatus {
    status.set_type(kind).set_message(one_line(message, MOST_MESSAGE_CHARS));
    status
}

fn label(name: &str) -> String {
    let name = one_line(name, MOST_NAME_CHARS);
    if name.is_empty() { "(unnamed)".into() } else { name }
}

fn text(text: &str, most: usize) -> String {
    // quick-junit would drop tabs, and join the words on either side.
    clip(text, most).replace('\t', "    ")
}

/// A report that was read from a file can hold any number, and JUnit has only times.
fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::ZERO)
}

/// Writes the suites, each of which says under what conditions it ran.
fn write(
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
