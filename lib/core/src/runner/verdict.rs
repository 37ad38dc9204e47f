//! From the stages' results to the run's verdicts.

use gate_report::{Report, StageStatus, Verdict};

/// The verdict of the live stages, or of the others. `has_tests` says whether a stage ran any.
fn of_stages(report: &Report, live: bool, has_tests: &dyn Fn(&str) -> bool) -> Verdict {
    let stages = || report.stages.iter().filter(|stage| stage.live == live);
    let any = |status| stages().any(|stage| stage.status == status);
    if any(StageStatus::Red) {
        Verdict::Fail
    } else if any(StageStatus::Unmet) {
        Verdict::Unavailable
    } else if stages().any(|stage| stage.status == StageStatus::Green && has_tests(&stage.name)) {
        Verdict::Pass
    } else {
        Verdict::Empty
    }
}

/// The hermetic verdict, and the live one if a live stage was reached.
pub fn decide(report: &Report, interrupted: bool, has_tests: &dyn Fn(&str) -> bool) -> (Verdict, Option<Verdict>) {
    let verdict = |live| if interrupted { Verdict::Interrupted } else { of_stages(report, live, has_tests) };
    let any_live = report.stages.iter().any(|stage| stage.live && stage.status != StageStatus::Skipped);
    (verdict(false), any_live.then(|| verdict(true)))
}
