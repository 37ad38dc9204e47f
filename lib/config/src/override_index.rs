//! Looks up a test's overrides and `known` entries, in a time that doesn't grow with the others.

use crate::glob_index::GlobIndex;
use crate::located::Located;
use crate::matching::{self, TestIds};
use crate::overrides::Override;
use crate::values::Glob;

/// A config's overrides, which it names by their places.
pub struct OverrideIndex<'a> {
    /// In the order in which they are written.
    pub all: &'a [Located<Override>],
    /// Each filter of each `match`, after the place of its override.
    filters: Vec<(usize, &'a Glob)>,
    by_filter: GlobIndex,
    /// For each override.
    by_known: Vec<GlobIndex>,
}

impl<'a> OverrideIndex<'a> {
    /// Takes time in proportion to their text.
    pub fn new(all: &'a [Located<Override>]) -> Self {
        let filters: Vec<_> = (all.iter().enumerate())
            .flat_map(|(place, entry)| entry.tests.filters().iter().map(move |it| (place, it)))
            .collect();
        let texts: Vec<_> = filters.iter().map(|(_, filter)| filter.as_str()).collect();
        let by_filter = GlobIndex::new(&texts, |letter| "*?".contains(letter));
        let of_entry = |entry: &Located<Override>| {
            let targets: Vec<_> = entry.known.iter().map(|known| known.target()).collect();
            // One that ends in `$` is compared word by word.
            GlobIndex::new(&targets, |letter| "*?$".contains(letter) || letter.is_whitespace())
        };
        Self { all, filters, by_filter, by_known: all.iter().map(of_entry).collect() }
    }

    /// In order, those whose `match` [selects](crate::Match::selects) this test.
    pub fn selecting(&self, id: &str, listed: &TestIds) -> Vec<usize> {
        self.with_a_filter(id, |filter| matching::selects(filter, id, listed))
    }

    /// In order, those whose `match` [excuses](crate::Match::excuses) this test.
    pub fn excusing(&self, id: &str, listed: &TestIds) -> Vec<usize> {
        self.with_a_filter(id, |filter| matching::excuses(filter, id, listed))
    }

    fn with_a_filter(&self, id: &str, fits: impl Fn(&Glob) -> bool) -> Vec<usize> {
        let filters = self.by_filter.candidates(id).into_iter().map(|place| self.filters[place]);
        let mut places: Vec<_> =
            filters.filter(|(_, filter)| fits(filter)).map(|(place, _)| place).collect();
        places.dedup();
        places
    }

    /// The `known` entries of these overrides that cover a leak, each as the place of its override
    /// and its place in that.
    pub fn covering(
        &self,
        overrides: &[usize],
        kind: &str,
        target: &str,
    ) -> impl Iterator<Item = (usize, usize)> {
        overrides.iter().flat_map(move |&place| {
            let candidates = self.by_known[place].candidates(target).into_iter();
            let covers = move |known: &usize| self.all[place].known[*known].excuses(kind, target);
            candidates.filter(covers).map(move |known| (place, known))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(serde::Deserialize)]
    struct File {
        all: Vec<Located<Override>>,
    }

    /// Every text of one to four of these parts.
    fn texts(parts: &[&str]) -> Vec<String> {
        let longer = |texts: &Vec<String>| {
            let each = texts.iter().flat_map(|text| parts.iter().map(move |it| text.clone() + it));
            Some(each.collect())
        };
        std::iter::successors(Some(vec![String::new()]), longer).skip(1).take(4).flatten().collect()
    }

    #[test]
    fn it_finds_the_overrides_that_trying_each_would() {
        let filters = texts(&["a", "é", "::", "*", "?"]);
        let written = filters.chunks(2).map(|two| format!("[[all]]\nmatch = {two:?}\n"));
        let File { all } =
            toml::from_str(&format!("{}[[all]]\nmatch = ''", String::from_iter(written))).unwrap();
        let index = OverrideIndex::new(&all);
        let ids = texts(&["a", "é", "::", "*"]);
        let listed = TestIds::from_iter(ids.iter().step_by(3).cloned());
        for id in &ids {
            let selecting = (0..all.len()).filter(|at| all[*at].tests.selects(id, &listed));
            assert_eq!(index.selecting(id, &listed), Vec::from_iter(selecting), "{id}");
            let excusing = (0..all.len()).filter(|at| all[*at].tests.excuses(id, &listed));
            assert_eq!(index.excusing(id, &listed), Vec::from_iter(excusing), "{id}");
        }
    }

    #[test]
    fn it_finds_the_known_entries_that_trying_each_would() {
        let targets = texts(&["a", "b", " ", "*", "$"]);
        let entries = targets.iter().filter(|it| !it.trim().is_empty());
        let entries: Vec<_> = entries.map(|target| format!("exec:{target}")).collect();
        let File { all } =
            toml::from_str(&format!("[[all]]\nmatch = '*'\nknown = {entries:?}")).unwrap();
        let index = OverrideIndex::new(&all);
        for target in texts(&["a", "b", " ", "$"]) {
            let each = (0..entries.len()).filter(|at| all[0].known[*at].excuses("exec", &target));
            let found = index.covering(&[0], "exec", &target).map(|(_, known)| known);
            assert_eq!(Vec::from_iter(found), Vec::from_iter(each), "{target:?}");
        }
    }
}
