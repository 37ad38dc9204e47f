//! Gathers the results of a test's subtests in bounded memory.

use gate_report::Subtest;

/// Of the red ones, and of the others. Later ones are only counted.
const MOST: usize = 50_000;

/// The subtests of one run of a test. In a name, `/` stands between the levels.
#[derive(Clone, Debug, Default)]
pub struct Subtests {
    /// In the order in which they ended.
    pub kept: Vec<Subtest>,
    /// How many were past the limit.
    pub more: u64,
    red: usize,
}

impl Subtests {
    /// Records how one ended.
    pub fn add(&mut self, subtest: Subtest) {
        let is_red = subtest.status.is_red();
        let alike = if is_red { self.red } else { self.kept.len() - self.red };
        if alike < MOST {
            self.red += usize::from(is_red);
            self.kept.push(subtest);
        } else {
            self.more += 1;
        }
    }

    /// Whether any so far was red.
    pub fn has_red(&self) -> bool {
        self.red > 0
    }
}
