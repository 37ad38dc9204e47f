//! Judges a run that asked for some subtests by whether they ran. A test passes just as well when
//! it has none of that name.

use gate_config::Glob;
use gate_report::{Outcome, Status, Subtest, TestResult};

use crate::filter::Row;

/// The subtests of a test that `name` fits, with a glob for each level below the test.
fn named<'a>(entry: &'a TestResult, name: &str) -> impl Iterator<Item = &'a Subtest> + use<'a> {
    let globs: Vec<_> = name.split('/').map(Glob::new).collect();
    entry.subtests.iter().filter(move |subtest| {
        let mut levels = subtest.name.split('/').skip(1);
        globs.iter().all(|glob| levels.next().is_some_and(|level| glob.matches(level)))
    })
}

/// Takes the pass from a test of which nothing that was asked for passed.
pub fn settle(entry: &mut TestResult) {
    let Some(part) = entry.part.as_ref().filter(|part| !part.only.is_empty()) else { return };
    let asked: Vec<_> = part.only.iter().flat_map(|name| named(entry, name)).collect();
    let any_passed = asked.iter().any(|subtest| subtest.status == Status::Pass);
    if entry.status != Status::Pass || any_passed || entry.more_subtests > 0 {
        return;
    }
    let (status, reason) = match asked.first() {
        Some(skipped) => (Status::Skip, format!("{} skipped itself", skipped.name)),
        None => (Status::NotRun, format!("it ran no subtest {}", part.only.join(" or "))),
    };
    entry.status = status;
    entry.reason = Some(reason);
}

/// What to say if a filter names a subtest that its tests turned out not to have.
pub fn unmatched(rows: &[Row], entries: &[TestResult]) -> Option<String> {
    let is_missing = |row: &&Row| {
        let mut own = entries.iter().filter(|entry| row.is_of(&entry.id, &entry.name)).peekable();
        // A test that stopped early, or never started, may have it.
        let lacks_it = |entry: &TestResult| {
            entry.outcome == Some(Outcome::Pass)
                && entry.more_subtests == 0
                && named(entry, &row.name).next().is_none()
        };
        own.peek().is_some() && own.all(lacks_it)
    };
    let missing: Vec<_> = rows.iter().filter(is_missing).map(|row| row.filter.as_str()).collect();
    (!missing.is_empty()).then(|| {
        let quoted = missing.join("` or `");
        format!("no subtest matched `{quoted}`; give its whole name, or a glob")
    })
}
