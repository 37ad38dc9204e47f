//! Finds, among many globs, the few that may match a text.

use std::collections::HashMap;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

/// Up to this many, trying each glob is as quick as a search.
const FEW: usize = 16;

/// Knows each glob by one run of its letters, which any text that it matches must hold.
pub struct GlobIndex {
    /// Finds those runs.
    searcher: Option<AhoCorasick>,
    /// For each run, the places of its globs.
    by_run: Vec<Vec<usize>>,
    /// The globs that must be tried on every text.
    always: Vec<usize>,
}

impl GlobIndex {
    /// `wild` are the letters that stand for something other than themselves.
    pub fn new(globs: &[&str], wild: impl Fn(char) -> bool + Copy) -> Self {
        let try_each =
            || Self { searcher: None, by_run: Vec::new(), always: (0..globs.len()).collect() };
        if globs.len() <= FEW {
            return try_each();
        }
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for run in globs.iter().flat_map(|glob| glob.split(wild)) {
            *counts.entry(run).or_default() += 1;
        }
        let mut by_run: HashMap<&str, Vec<usize>> = HashMap::new();
        for (place, glob) in globs.iter().enumerate() {
            // Globs often share their longest run, such as a package's name.
            let runs = glob.split(wild).filter(|run| !run.is_empty());
            let rarest = runs.min_by_key(|run| (counts[run], usize::MAX - run.len()));
            by_run.entry(rarest.unwrap_or_default()).or_default().push(place);
        }
        let always = by_run.remove("").unwrap_or_default();
        let (runs, by_run): (Vec<_>, _) = by_run.into_iter().unzip();
        match AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(runs) {
            Ok(searcher) => Self { searcher: Some(searcher), by_run, always },
            // There are more letters than it can hold.
            Err(_) => try_each(),
        }
    }

    /// In order, the places of all that match this text or a part of it, and of a few others.
    pub fn candidates(&self, text: &str) -> Vec<usize> {
        let found = self.searcher.iter().flat_map(|searcher| searcher.find_overlapping_iter(text));
        let mut runs: Vec<_> = found.map(|found| found.pattern().as_usize()).collect();
        runs.sort_unstable();
        runs.dedup();
        let mut places = self.always.clone();
        places.extend(runs.into_iter().flat_map(|run| &self.by_run[run]));
        places.sort_unstable();
        places
    }
}

#[cfg(test)]
mod tests {
    use super::GlobIndex;

    #[test]
    fn the_candidates_among_thousands_are_few() {
        for shape in ["m/p::TestN", "*::TestN", "example.com/a/long/name::*N_?", "N*::Test*"] {
            let globs: Vec<_> = (1000..9000).map(|n| shape.replace('N', &n.to_string())).collect();
            let globs: Vec<_> = globs.iter().map(String::as_str).collect();
            let index = GlobIndex::new(&globs, |letter| "*?".contains(letter));
            assert_eq!(index.candidates(&globs[234].replace(['*', '?'], "x")), [234], "{shape}");
        }
    }
}
