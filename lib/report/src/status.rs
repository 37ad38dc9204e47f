//! How a test or a subtest ended.

use crate::schema::words;

words! {
    /// The gate's judgement of a test.
    Status {
        /// It passed, and nothing leaked.
        Pass = "pass",
        /// It failed, or broke a fake's rule.
        Fail = "fail",
        /// It tried to get out of its sandbox.
        Leak = "leak",
        /// It was ended at its time limit.
        Timeout = "timeout",
        /// It skipped itself.
        Skip = "skip",
        /// A package that did not build or list.
        Error = "error",
        /// It was selected and not run; `reason` says why.
        NotRun = "not-run",
    }
}

impl Status {
    /// Whether it makes the run fail.
    pub fn is_red(self) -> bool {
        matches!(self, Self::Fail | Self::Leak | Self::Timeout | Self::Error)
    }
}
