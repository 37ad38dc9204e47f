//! The tests that share one sandbox.

use crate::suites::Case;

pub struct Unit {
    /// Its place among the suites.
    pub suite: usize,
    /// At least one, all of one target.
    pub cases: Vec<Case>,
}

impl Unit {
    pub fn target(&self) -> usize {
        self.cases[0].target
    }

    pub fn ids(&self) -> Vec<&str> {
        self.cases.iter().map(|case| case.id.as_str()).collect()
    }
}
