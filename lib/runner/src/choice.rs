//! Which tests a run's filters choose, and which filters choose none.

use std::collections::HashSet;

use gate_config::{Glob, TestIds, did_you_mean};
use gate_report::Part;
use gate_suite::{Suite, TestCase, Wanted};
use gate_workspace::Workspace;

use crate::filter::{Filter, Row};
use crate::selection::{Options, with_packages};

/// The filters and ids of a run's options, read against its project.
pub struct Choice<'a> {
    options: &'a Options,
    filters: Filters<'a>,
    skips: Filters<'a>,
    only: Option<HashSet<&'a str>>,
}

/// Some filters, any of which may select a test.
struct Filters<'a> {
    /// With `--exact`. There can be thousands.
    ids: HashSet<&'a str>,
    /// Without it, each with its text as given.
    loose: Vec<(&'a Glob, Filter)>,
    rows: Vec<Row>,
}

impl<'a> Filters<'a> {
    /// A filter names a subtest only if it is no place, and selects none of the `listed` tests.
    fn new(
        given: &'a [Glob],
        is_exact: bool,
        read: &dyn Fn(&Glob) -> Filter,
        listed: &TestIds,
    ) -> Self {
        let mut filters = Self { ids: HashSet::new(), loose: Vec::new(), rows: Vec::new() };
        for glob in given {
            let may_be_a_row = if is_exact {
                filters.ids.insert(glob.as_str());
                !listed.contains(glob.as_str())
            } else {
                let filter = read(glob);
                let is_text = filter.place.is_none() && glob.as_str().contains('/');
                filters.loose.push((glob, filter));
                is_text && !listed.iter().any(|id| glob.selects(id))
            };
            filters.rows.extend(Row::readings(glob, is_exact).filter(|_| may_be_a_row));
        }
        filters
    }

    fn select_whole(&self, suite: &dyn Suite, case: &TestCase) -> bool {
        is_among(&self.ids, &case.id) || self.loose.iter().any(|(_, it)| it.selects(suite, case))
    }

    fn rows_of(&self, case: &TestCase) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| case.has_subtests && row.is_of(&case.id, &case.name))
    }
}

fn is_among(ids: &HashSet<&str>, id: &str) -> bool {
    !ids.is_empty() && with_packages(id).any(|name| ids.contains(name))
}

impl<'a> Choice<'a> {
    /// `listed` has the ids of the tests that are known so far.
    pub fn new(options: &'a Options, workspace: &Workspace, listed: &TestIds) -> Self {
        Self::with(options, &|given| Filter::read(given, workspace), listed)
    }

    fn with(options: &'a Options, read: &dyn Fn(&Glob) -> Filter, listed: &TestIds) -> Self {
        Self {
            options,
            filters: Filters::new(&options.filters, options.exact, read, listed),
            skips: Filters::new(&options.skips, options.exact, read, listed),
            only: options.only.as_ref().map(|ids| ids.iter().map(String::as_str).collect()),
        }
    }

    /// What can be said without a listing.
    pub fn wanted(&self) -> Wanted {
        let ids = Some(&self.filters.ids).filter(|ids| !ids.is_empty()).or(self.only.as_ref());
        let mut ids = ids.map(|ids| Vec::from_iter(ids.iter().map(|id| id.to_string())));
        ids.iter_mut().for_each(|ids| ids.sort());
        let places: Option<Vec<_>> =
            self.filters.loose.iter().map(|(_, it)| it.within.clone()).collect();
        Wanted {
            ids,
            places: places.filter(|places| !places.is_empty()),
            skipped: self.skips.loose.iter().filter_map(|(_, it)| it.place.clone()).collect(),
        }
    }

    /// Whether a test or some part of it is selected, before any sharding.
    pub fn wants(&self, suite: &dyn Suite, case: &TestCase) -> bool {
        let passes = self.options.filters.is_empty()
            || self.filters.select_whole(suite, case)
            || self.filters.rows_of(case).next().is_some();
        passes && self.is_in_only(case) && !self.skips(suite, case)
    }

    fn is_in_only(&self, case: &TestCase) -> bool {
        self.only.as_ref().is_none_or(|ids| is_among(ids, &case.id))
    }

    /// Whether `--skip` names the whole of a test.
    pub fn skips(&self, suite: &dyn Suite, case: &TestCase) -> bool {
        self.skips.select_whole(suite, case)
    }

    /// The subtests that run of a test, unless all do.
    pub fn part(&self, suite: &dyn Suite, case: &TestCase) -> Option<Box<Part>> {
        let names = |filters: &Filters| filters.rows_of(case).map(|row| row.name.clone()).collect();
        let mut part =
            Part { only: names(&self.filters), skip: names(&self.skips), ..Part::default() };
        if !part.only.is_empty() && self.filters.select_whole(suite, case) {
            part.only.clear();
        }
        part.may_be_whole = part.only.is_empty()
            && !part.skip.is_empty()
            && self.skips.rows_of(case).all(Row::has_a_wildcard_in_its_test);
        (part != Part::default()).then(|| Box::new(part))
    }

    /// The filters that may name subtests. Only a run shows whether those exist.
    pub fn rows(&self) -> &[Row] {
        &self.filters.rows
    }

    /// What to say if some filter selects none of these tests.
    pub fn unmatched(&self, tests: &[(&dyn Suite, &TestCase)]) -> Option<String> {
        if self.options.allow_unmatched || self.options.filters.is_empty() {
            return None;
        }
        let open = Vec::from_iter(tests.iter().copied().filter(|(_, case)| self.is_in_only(case)));
        let unmatched = idle(&self.options.filters, &self.filters, &open);
        let first = unmatched.first()?.as_str();
        let ids = tests.iter().map(|(_, case)| case.id.as_str());
        let names = ids
            .map(|id| if first.contains("::") { id } else { id.rsplit("::").next().unwrap_or(id) });
        let meant = did_you_mean(first, names).filter(|meant| *meant != first);
        let fix = match meant {
            Some(meant) => format!("did you mean {meant}?"),
            None if self.options.args.is_empty() => "`gate list` shows the tests there are".into(),
            None => "what follows `--` may have left them out".into(),
        };
        let quoted: Vec<_> = unmatched.iter().map(|filter| format!("`{filter}`")).collect();
        Some(format!("no test matched {}, so none was run; {fix}", quoted.join(" or ")))
    }

    /// A warning for each `--skip` that names none of these tests, where they are all there are.
    pub fn idle_skips(&self, tests: &[(&dyn Suite, &TestCase)]) -> Vec<String> {
        let Wanted { ids, places, skipped } = self.wanted();
        if self.options.skips.is_empty() || ids.is_some() || places.is_some() || !skipped.is_empty()
        {
            return Vec::new();
        }
        let idle = idle(&self.options.skips, &self.skips, tests).into_iter();
        idle.map(|skip| format!("--skip {skip} matched no test")).collect()
    }
}

/// Those of the `given` filters that select nothing of these tests.
fn idle<'g>(given: &'g [Glob], read: &Filters, tests: &[(&dyn Suite, &TestCase)]) -> Vec<&'g Glob> {
    let mut used = HashSet::new();
    for (_, case) in tests {
        used.extend(with_packages(&case.id).filter(|id| read.ids.contains(id)));
        used.extend(read.rows_of(case).map(|row| row.filter.as_str()));
    }
    for (glob, filter) in &read.loose {
        let selects = tests.iter().any(|(suite, case)| filter.selects(*suite, case));
        used.extend(selects.then_some(glob.as_str()));
    }
    given.iter().filter(|glob| !used.contains(glob.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: [&str; 3] = ["x/m::TestList", "x/m::TestListAll", "n::TestGet"];

    /// Each chosen test's name and part, and what is said of the filters. A filter that starts with
    /// `-` is for `--skip`.
    fn choose(words: &[&str], exact: bool, only: &[&str]) -> (String, Option<String>) {
        let skips = words.iter().filter_map(|word| word.strip_prefix('-'));
        let filters = words.iter().filter(|word| !word.starts_with('-'));
        let mut options = Options {
            filters: filters.map(|word| Glob::new(word)).collect(),
            skips: skips.map(Glob::new).collect(),
            exact,
            only: (!only.is_empty()).then(|| only.iter().map(|id| id.to_string()).collect()),
            ..Options::default()
        };
        let suite = &*gate_suite::unavailable(&anyhow::anyhow!("it is never listed"));
        let cases = IDS.map(|id| TestCase {
            id: id.into(),
            name: id.split_once("::").unwrap().1.into(),
            has_subtests: true,
            ..TestCase::default()
        });
        let tests = Vec::from_iter(cases.iter().map(|case| (suite, case)));
        let listed = TestIds::from(IDS.map(String::from));
        let read = |given: &Glob| Filter { text: Some(given.clone()), place: None, within: None };
        let choice = Choice::with(&options, &read, &listed);
        let chosen = cases.iter().filter(|case| choice.wants(suite, case)).map(|case| {
            let part = choice.part(suite, case).map(|part| format!("({part})"));
            case.name.clone() + &part.unwrap_or_default()
        });
        let found = (chosen.collect::<Vec<_>>().join(" "), choice.unmatched(&tests));
        options.allow_unmatched = true;
        assert_eq!(Choice::with(&options, &read, &listed).unmatched(&tests), None);
        found
    }

    #[test]
    fn each_filter_must_select_a_test() {
        let all = "TestList TestListAll TestGet";
        let lists = "TestList TestListAll";
        type Case<'a> = (&'a [&'a str], bool, &'a [&'a str], &'a str, Option<&'a str>);
        let table: [Case; 9] = [
            (&[], false, &[], all, None),
            (&[], true, &[], all, None),
            (&["List", "n::*"], false, &[], all, None),
            (&["Get", "Zzz"], false, &[], "TestGet", Some("`Zzz`, so none was run; `gate list`")),
            (&["TestGte"], false, &[], "", Some("did you mean TestGet?")),
            (&[IDS[0], "n"], true, &[], "TestList TestGet", None),
            (&[IDS[0], "n::TestGe"], true, &[], "TestList", Some("did you mean n::TestGet?")),
            (&[], false, &["x/m", "gone"], lists, None),
            (
                &["List", "TestGet"],
                false,
                &["x/m"],
                lists,
                Some("`TestGet`, so none was run; `gate"),
            ),
        ];
        for (words, exact, only, expected, complaint) in table {
            let (chosen, said) = choose(words, exact, only);
            assert_eq!(
                (chosen.as_str(), said.is_some()),
                (expected, complaint.is_some()),
                "{words:?}"
            );
            assert!(said.iter().all(|said| said.contains(complaint.unwrap())), "{said:?}");
        }
    }

    #[test]
    fn a_filter_or_a_skip_may_name_a_subtest() {
        let table: [(&[&str], bool, &str); 12] = [
            (&["TestList/a b"], false, "TestList(only a_b)"),
            (&["m::TestList/a/b::c", "TestGet/"], false, "TestList(only a/b::c) TestGet(only *)"),
            (&["TestGet/a::b/c"], false, "TestGet(only a::b/c)"),
            (&["TestL*/a"], false, "TestList(only a) TestListAll(only a)"),
            (&["TestGet/a", "Get"], false, "TestGet"),
            (&["x/m::TestList/a", "-x/m::TestList/a/b"], true, "TestList(only a; without a/b)"),
            (&["-List", "-TestGet/a"], false, "TestGet(without a)"),
            (&["List", "-All"], false, "TestList"),
            (&["x/m"], false, "TestList TestListAll"),
            (&["*/a"], false, ""),
            (&["List/a"], false, ""),
            (&["TestGet/a"], true, ""),
        ];
        for (words, exact, expected) in table {
            let (chosen, said) = choose(words, exact, &[]);
            assert_eq!(
                (chosen.as_str(), said.is_some()),
                (expected, expected.is_empty()),
                "{words:?}"
            );
        }
    }
}
