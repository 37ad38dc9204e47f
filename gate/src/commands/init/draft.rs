//! The text of a first `gate.toml`.

use std::collections::{BTreeMap, BTreeSet};

use gate_config::Glob;
use gate_report::{Leak, Status, TestResult};
use gate_text::count;
use toml::Value;

use crate::excuse::exactly;

/// A leak in every test of a package with this many is in its start-up code, and gets one entry.
const WHOLE_PACKAGE: usize = 10;

const HEADING: &str = "# Settings for `gate`. `gate schema config` prints every key.\n";
const TOOLS: &str = "\n# Programs that tests need. A machine that lacks one gives no verdict.\n";
const SUITES: &str = "\n# Only the suites listed here run.\n";
const NO_SUITES: &str = "
# No Go, Cargo or pytest tests were found. Any command can be a test:
# [[suite]]
# kind = \"command\"
# files = \"tests/*.sh\"    # one test for each file; or run = [\"make\", \"check\"]
";
const KNOWN: &str = "
# Today's leaks. They are still blocked but no longer red, and any new one is red.
# Answer each with a [[fake]] or [[http]] rule, then delete its entry.
# `:?` stands for `::`. It makes `match` a glob of the whole id, which a longer id doesn't fit.
";

pub struct Draft {
    tools: BTreeSet<String>,
    kinds: BTreeSet<String>,
    /// The entries of `known` for each `match`.
    known: BTreeMap<String, BTreeSet<String>>,
}

impl Draft {
    /// With no config, a test's suite is named after its kind.
    pub fn new(tests: &[TestResult], tools: BTreeSet<String>) -> Self {
        Self { tools, kinds: tests.iter().map(|test| test.suite.clone()).collect(), known: known_leaks(tests) }
    }

    pub fn text(&self) -> String {
        let mut text = HEADING.to_owned();
        if !self.tools.is_empty() {
            text += &format!("{TOOLS}tools = {}\n", list(&self.tools));
        }
        if self.kinds.is_empty() {
            text += NO_SUITES;
        } else {
            text += SUITES;
            text += &Vec::from_iter(self.kinds.iter().map(|kind| suite_table(kind))).join("\n");
        }
        if !self.known.is_empty() {
            text += KNOWN;
            text += &Vec::from_iter(self.known.iter().map(|(tests, leaks)| override_table(tests, leaks))).join("\n");
        }
        text
    }

    pub fn contents(&self) -> String {
        let leaks = self.known.values().map(BTreeSet::len).sum();
        [count(self.kinds.len(), "suite"), count(self.tools.len(), "tool"), count(leaks, "known leak")].join(", ")
    }

    /// Tests with no leak that an entry matches all the same, since a glob can't spell a literal `*` or `?`.
    pub fn also_excused<'a>(&self, tests: &'a [TestResult]) -> impl Iterator<Item = &'a str> {
        let globs: Vec<_> = self.known.keys().map(|tests| Glob::new(tests)).collect();
        let clean = tests.iter().filter(|test| test.leaks.is_empty()).map(|test| test.id.as_str());
        clean.filter(move |id| globs.iter().any(|glob| glob.selects(id)))
    }
}

fn known_leaks(tests: &[TestResult]) -> BTreeMap<String, BTreeSet<String>> {
    let leaks_of = |test: &TestResult| BTreeSet::from_iter(test.leaks.iter().map(Leak::as_known));
    let mut packages = BTreeMap::<_, Vec<_>>::new();
    // A leak in a build can't be excused.
    for test in tests.iter().filter(|test| test.status != Status::Error) {
        packages.entry(test.id.split("::").next().unwrap_or_default()).or_default().push(test);
    }
    let mut known = BTreeMap::<_, BTreeSet<_>>::new();
    for (package, tests) in packages {
        let mut common = if tests.len() >= WHOLE_PACKAGE { leaks_of(tests[0]) } else { BTreeSet::new() };
        common.retain(|leak| tests.iter().all(|test| leaks_of(test).contains(leak)));
        for test in tests {
            known.entry(exactly(&test.id)).or_default().extend(leaks_of(test).difference(&common).cloned());
        }
        known.insert(format!("{}::*", package.replace('*', "?")), common);
    }
    known.retain(|_, leaks| !leaks.is_empty());
    known
}

fn suite_table(kind: &str) -> String {
    format!("[[suite]]\nkind = {}\n", Value::from(kind))
}

fn override_table(tests: &str, leaks: &BTreeSet<String>) -> String {
    format!("[[override]]\nmatch = {}\nknown = {}\n", Value::from(tests), list(leaks))
}

fn list(items: &BTreeSet<String>) -> Value {
    Vec::from_iter(items.iter().cloned()).into()
}

#[cfg(test)]
mod tests {
    use gate_config::{Config, Source};
    use gate_report::LeakKind;

    use super::*;

    #[test]
    fn each_entry_matches_its_own_test_or_a_package_that_leaks_throughout() {
        let test = |id: &str, leaks: &[&str]| TestResult {
            leaks: leaks.iter().map(|target| Leak::new(LeakKind::Dns, *target)).collect(),
            ..TestResult::new(id, id, "go", "unit", Status::Leak)
        };
        let odd = "t.py::a[\"\\\n\x7f*]";
        let mut tests =
            vec![test("m::A", &["a.test"]), test("m::AB", &[]), test("x/m::A", &[]), test(odd, &["\".test"])];
        tests.extend([test("t.py::a[\"\\\n\x7fxy]", &[]), test("t.py::a[\"\\\n\x7fx]", &[])]);
        tests.extend((0..WHOLE_PACKAGE).map(|index| test(&format!("all::T{index}"), &["start.test"])));
        let draft = Draft::new(&tests, BTreeSet::new());
        let config = Config::parse(Source { name: "gate.toml".into(), text: draft.text() }).unwrap();
        let matched =
            |index: usize| tests.iter().filter(|test| config.overrides[index].tests.selects(&test.id)).count();
        assert_eq!((config.overrides.len(), [0, 1, 2].map(matched)), (3, [WHOLE_PACKAGE, 1, 2]));
        assert_eq!(exactly("r/doc::src/lib.rs - f (line 7)"), "r/doc:?src/lib.rs - f (line *)");
        assert_eq!(draft.also_excused(&tests).collect::<Vec<_>>(), [&tests[5].id]);
    }
}
