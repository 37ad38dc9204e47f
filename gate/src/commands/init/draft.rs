//! The text of a first `gate.toml`.

use std::collections::{BTreeMap, BTreeSet};

use gate_report::{Fix, FixKind, Status, TestResult};
use gate_text::count;
use toml::Value;

use crate::excuse;

const HEADING: &str = "# Settings for `gate`. `gate schema config` prints every key.\n";
const TOOLS: &str = "\n# Programs that tests need. A machine that lacks one gives no verdict.\n";
const NO_SUITES: &str = "
# No Go, Cargo or pytest tests were found. Any command can be a test:
# [[suite]]
# kind = \"command\"
# files = \"tests/*.sh\"    # one test for each file; or run = [\"make\", \"check\"]
";
const INCLUDE: &str = "
# Tests need these, and git ignores them. Make them before the gate runs, in CI too.
[tree]
";
const SUITES: &str = "\n# Only the suites that are listed run.";
const SHARED: &str = "
# Some of these tests need what an earlier one leaves behind, so they share a process.
";
const KNOWN: &str = "
# Today's leaks. They are still blocked but no longer red, and any new one is red.
# Answer each with a [[fake]] or [[http]] rule, then delete its entry.
# An entry that ends in `$` is a whole call, and a `*` in it stays within one word.
";

/// What `gate init` has learned. It lists suites only if one needs a setting, so that one added
/// later runs too.
#[derive(Default)]
pub struct Draft {
    /// What the file has already.
    start: String,
    fixes: BTreeSet<Fix>,
    /// The kinds of the suites that were found.
    suites: BTreeSet<String>,
    pub has_tests: bool,
    /// The `known` entries of each test that leaked, in the order of its leaks.
    known: BTreeMap<String, Vec<String>>,
}

impl Draft {
    /// One that starts with this text, which has no table.
    pub fn after(text: &str) -> Self {
        Self { start: text.lines().map(|line| format!("{line}\n")).collect(), ..Self::default() }
    }

    /// Adds what the trials of one run found, and says whether any of it is new.
    pub fn add_fixes(&mut self, tests: &[TestResult]) -> bool {
        let before = self.fixes.len();
        self.fixes.extend(tests.iter().flat_map(|test| test.fixes.clone()));
        self.suites.extend(tests.iter().map(|test| test.suite.clone()));
        self.fixes.len() > before
    }

    fn targets(&self, kind: FixKind) -> Vec<&String> {
        self.fixes.iter().filter(|fix| fix.kind == kind).map(|fix| &fix.target).collect()
    }

    /// Adds the leaks of one run. One that differs from an earlier run's only in some arguments
    /// joins its entry.
    pub fn add_leaks(&mut self, tests: &[TestResult]) {
        // A leak in a build can't be excused.
        for test in
            tests.iter().filter(|test| test.status != Status::Error && !test.leaks.is_empty())
        {
            let entries = self.known.entry(test.id.clone()).or_default();
            let now: Vec<_> = test.leaks.iter().map(excuse::known).collect();
            let mut new: Vec<_> =
                now.iter().filter(|entry| !entries.contains(entry)).cloned().collect();
            for old in entries.iter_mut().filter(|old| !now.contains(old)) {
                let joined = new
                    .iter()
                    .enumerate()
                    .find_map(|(at, entry)| Some((at, excuse::joined(old, entry)?)));
                if let Some((at, joined)) = joined {
                    *old = joined;
                    new.remove(at);
                }
            }
            entries.append(&mut new);
        }
    }

    /// The ids of the tests that leaked.
    pub fn leaky(&self) -> Vec<String> {
        self.known.keys().cloned().collect()
    }

    /// The file. Tests with the same leaks share an override.
    pub fn text(&self) -> String {
        let mut text = format!("{HEADING}{}", self.start);
        let [tools, included, shared, unforked] =
            [FixKind::Tool, FixKind::Include, FixKind::Package, FixKind::NoFork]
                .map(|kind| self.targets(kind));
        if !tools.is_empty() {
            let names = Vec::from_iter(tools.into_iter().cloned());
            text += &format!("{TOOLS}tools = {}\n", Value::from(names));
        }
        if !included.is_empty() {
            text += &format!("{INCLUDE}include = {}\n", list(&included));
        }
        if !unforked.is_empty() {
            text += SUITES;
            for kind in &self.suites {
                text += &format!("\n[[suite]]\nkind = {}\n", Value::from(kind.as_str()));
                text += if unforked.contains(&kind) { "fork = false\n" } else { "" };
            }
        }
        if !shared.is_empty() {
            let tests = list(&shared);
            text += &format!("{SHARED}[[override]]\nmatch = {tests}\nsandbox = \"package\"\n");
        }
        if !self.has_tests {
            text += NO_SUITES;
        }
        let mut tests_of = BTreeMap::<BTreeSet<&String>, BTreeSet<String>>::new();
        for (id, entries) in &self.known {
            tests_of.entry(entries.iter().collect()).or_default().insert(excuse::matching(id));
        }
        let mut tables: Vec<_> =
            tests_of.iter().map(|(entries, tests)| override_table(tests, entries)).collect();
        tables.sort();
        if !tables.is_empty() {
            text += KNOWN;
            text += &tables.join("\n");
        }
        text
    }

    /// What it holds, for the summary.
    pub fn contents(&self) -> String {
        let leaks = self.known.values().map(|entries| BTreeSet::from_iter(entries).len()).sum();
        let tools = self.targets(FixKind::Tool).len();
        let mut parts = vec![count(tools, "tool"), count(leaks, "known leak")];
        let others = self.fixes.len() - tools;
        parts.extend((others > 0).then(|| count(others, "other setting")));
        parts.join(", ")
    }
}

fn override_table(tests: &BTreeSet<String>, entries: &BTreeSet<&String>) -> String {
    let tests = match Vec::from_iter(tests)[..] {
        [one] => Value::from(one.as_str()).to_string(),
        ref several => list(several),
    };
    format!(
        "[[override]]\nmatch = {tests}\nknown = {}\n",
        list(&Vec::from_iter(entries.iter().copied()))
    )
}

/// With several items, each has a line.
fn list(items: &[&String]) -> String {
    let quoted: Vec<_> = items.iter().map(|item| Value::from(item.as_str()).to_string()).collect();
    if let [one] = &quoted[..] {
        format!("[{one}]")
    } else {
        format!("[\n    {},\n]", quoted.join(",\n    "))
    }
}

#[cfg(test)]
mod tests {
    use gate_config::{Config, Source};
    use gate_report::{Leak, LeakKind};

    use super::*;

    #[test]
    fn each_entry_matches_only_the_tests_that_leaked() {
        let test = |id: &str, leaks: &[&str]| TestResult {
            leaks: leaks.iter().map(|target| Leak::new(LeakKind::Dns, *target)).collect(),
            ..TestResult::new(id, id, "go", "unit", Status::Leak)
        };
        let odd = "t.py::a[\"\\\n\x7f*]";
        let mut tests = vec![
            test("m::A", &["a.test"]),
            test("m::AB", &[]),
            test("x/m::A", &[]),
            test(odd, &["\".test"]),
        ];
        tests.extend([test("t.py::a[\"\\\n\x7fxy]", &[]), test("t.py::a[\"\\\n\x7fx]", &[])]);
        tests.extend((0..10).map(|index| test(&format!("all::T{index}"), &["start.test"])));
        let mut draft = Draft::default();
        draft.add_leaks(&tests);
        tests.push(test("all::AddedLater", &[]));
        let config =
            Config::parse(Source { name: "gate.toml".into(), text: draft.text() }).unwrap();
        let listed = tests.iter().map(|test| test.id.clone()).collect();
        assert_eq!(config.overrides.len(), 3);
        for test in &tests {
            let excusing =
                config.overrides.iter().filter(|entry| entry.tests.excuses(&test.id, &listed));
            assert_eq!(excusing.count(), test.leaks.len(), "{}", test.id);
        }
    }
}
