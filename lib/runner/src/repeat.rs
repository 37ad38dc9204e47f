//! `--repeat`: sums up a test's runs as they end, so that only one of them is held.

use gate_report::{Repeats, TestResult, Triage};

use crate::verdict::keep_findings;

/// The entry for a test's runs so far, with one more. It shows the first red run, or else the first.
pub fn add(so_far: Option<TestResult>, next: TestResult) -> TestResult {
    if next.outcome.is_none() {
        return so_far.unwrap_or(next);
    }
    let mut repeats = so_far.as_ref().and_then(|entry| entry.repeats).unwrap_or_default();
    repeats.runs += 1;
    repeats.failures += u32::from(next.status.is_red());
    let (mut entry, other) = match so_far {
        Some(so_far) if so_far.status.is_red() || !next.status.is_red() => (so_far, Some(next)),
        so_far => (next, so_far),
    };
    other.into_iter().for_each(|other| keep_findings(&mut entry, other));
    entry.repeats = Some(repeats);
    let Repeats { runs, failures } = repeats;
    let is_environments = entry.triage == Some(Triage::Environment);
    if entry.status.is_red() && entry.leaks.is_empty() && runs > 1 {
        if failures < runs {
            entry.triage = Some(Triage::Flaky);
            entry.evidence = Some(repeats.to_string());
        } else if !is_environments {
            entry.triage = Some(Triage::Consistent);
            entry.evidence = Some(repeats.to_string());
        }
    }
    entry
}

#[cfg(test)]
mod tests {
    use gate_report::{Outcome, Status};

    use super::*;
    use crate::verdict::of_test;
    use crate::verdict::tests::attempts;

    #[test]
    fn the_first_red_run_is_shown_and_each_is_counted() {
        let table = [
            ("1:pass 1:pass", Status::Pass, "0", 0, None),
            ("1:pass 1:fail 1:pass 1:fail", Status::Fail, "1", 2, Some(Triage::Flaky)),
            ("1:fail 1:fail", Status::Fail, "0", 2, Some(Triage::Consistent)),
            ("1:pass 1:leak", Status::Leak, "1", 1, Some(Triage::Environment)),
            ("1:fail 1:leak", Status::Leak, "0", 2, None),
        ];
        for (words, status, shown, failures, triage) in table {
            let runs = attempts(words).into_iter().map(|attempt| TestResult {
                outcome: Some(Outcome::Pass),
                ..of_test(vec![attempt], "full")
            });
            let cut_short = TestResult::new("m::T", "T", "go", "unit", Status::NotRun);
            let entry = runs.chain([cut_short]).fold(None, |sum, run| Some(add(sum, run))).unwrap();
            let runs = words.split(' ').count() as u32;
            assert_eq!(
                (entry.status, entry.output.as_str(), entry.repeats, entry.triage),
                (status, shown, Some(Repeats { runs, failures }), triage),
                "{words}"
            );
        }
    }
}
