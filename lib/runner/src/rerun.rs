//! The one policy for running a test again, and the loop that makes those runs.

use anyhow::Result;
use gate_config::Level;
use gate_report::Status;
use gate_sandbox::{Interference, TreeMode};
use gate_suite::Context;
use gate_workspace::Event;
use tracing::debug;

use crate::attempt::attempt;
use crate::discover::TestBatch;
use crate::prepare::Tests;
use crate::traced::Traced;
use crate::verdict::{Attempt, Reason, deciding, interference, redirects_left};

const ON_A_COPY: Reason = Reason::Avoid(Interference::CrossMount);
/// Only a first attempt is traced.
const UNTRACED: Reason = Reason::Avoid(Interference::Tracing);

/// When a stage's tests may run again.
#[derive(Clone, Copy)]
pub struct Policy {
    /// A live test spends again, so it runs again only if `retries` asks.
    pub is_live: bool,
    /// At `full`, EXDEV is seen only in a watched attempt.
    pub level: Level,
    /// Whether the tracer can give a test the paths of `full`.
    pub can_redirect: bool,
    /// `--retries`.
    pub retries: Option<u32>,
}

impl Policy {
    /// The reason for one more attempt, if there is one.
    pub fn next(self, attempts: &[Attempt]) -> Option<Reason> {
        let shown = deciding(attempts);
        let Attempt { result, named, .. } = &attempts[shown];
        let made = |reason| attempts.iter().filter(move |attempt| attempt.reason == reason);
        if !result.status.is_red() {
            return None;
        }
        let may_be_the_mounts =
            self.level == Level::Full && *named == Some(Interference::CrossMount);
        let of_the_sandbox = interference(&attempts[shown..])
            .map(Reason::Avoid)
            .or(may_be_the_mounts.then_some(Reason::Watch));
        if let Some(reason) =
            of_the_sandbox.filter(|reason| !self.is_live && made(*reason).next().is_none())
        {
            return Some(reason);
        }
        if self.can_redirect && !self.is_live && redirects_left(attempts).is_some() {
            let is_next = attempts.last().is_some_and(|last| last.reason != Reason::Redirect);
            return Some(if is_next { Reason::Redirect } else { Reason::Control });
        }
        // A leak speaks for itself, and a hang costs its whole timeout again.
        let most =
            self.retries.unwrap_or(u32::from(result.status == Status::Fail && !self.is_live));
        let is_open = made(Reason::Triage).all(|attempt| attempt.result.status.is_red());
        (is_open && made(Reason::Triage).count() < most as usize).then_some(Reason::Triage)
    }

    /// Adds the attempts that it asks for. `attempts` has a list for each of the batch's tests.
    /// Unless `is_alone`, other tests are running, and only attempts that can bear that are made.
    pub fn run_again(
        self,
        tests: &Tests,
        context: &mut Context,
        batch: &TestBatch,
        attempts: &mut [Vec<Attempt>],
        is_alone: bool,
    ) -> Result<()> {
        let beside_others = [Reason::Watch, ON_A_COPY, UNTRACED, Reason::Redirect, Reason::Control];
        let can_be_made = |reason: &Reason| is_alone || beside_others.contains(reason);
        for (index, case) in batch.cases.iter().enumerate() {
            while let Some(reason) = self.next(&attempts[index]).filter(can_be_made) {
                debug!("{} runs again: {reason:?}", case.id);
                if is_alone {
                    context.workspace.notify(Event::Triaging(&case.id));
                }
                // Triage runs a test with only those that it depends on.
                let takes_part = |other: &usize| {
                    let is_grouped =
                        case.group.is_some() && batch.cases[*other].group == case.group;
                    reason != Reason::Triage || *other == index || is_grouped
                };
                let members: Vec<_> = (0..attempts.len()).filter(takes_part).collect();
                let cases = members.iter().map(|member| batch.cases[*member].clone()).collect();
                let mut reasons = attempts[index].iter().map(|made| made.reason).chain([reason]);
                let tree = if reasons.any(|it| it == ON_A_COPY) {
                    TreeMode::Copied
                } else {
                    TreeMode::Layered
                };
                let again = TestBatch { cases, ..*batch };
                let made = match reason.is_traced() {
                    true => traced(tests, context, &again, reason, tree)?,
                    false => attempt(tests, context, &again, reason, tree)?,
                };
                for (member, attempt) in members.into_iter().zip(made) {
                    attempts[member].push(attempt);
                }
            }
        }
        Ok(())
    }
}

/// The control is traced too, since that alone changes a run: pytest's tests are not forked, say.
fn traced(
    tests: &Tests,
    context: &Context,
    batch: &TestBatch,
    reason: Reason,
    tree: TreeMode,
) -> Result<Vec<Attempt>> {
    let traced = match reason {
        Reason::Redirect => Traced::redirecting(context.sandbox),
        _ => Traced::watching(),
    };
    let mut made = attempt(tests, &mut context.with_executors(&traced), batch, reason, tree)?;
    let paths = traced.into_seen().redirected;
    debug!("{:?} used these of the paths that were redirected: {paths:?}", batch.ids());
    made.iter_mut().for_each(|attempt| attempt.is_seen = !paths.is_empty());
    Ok(made)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::tests::attempts;

    #[test]
    fn a_test_runs_again_only_for_a_reason_and_a_live_one_only_when_asked() {
        let copy = Some(Reason::Avoid(Interference::CrossMount));
        let triage = Some(Reason::Triage);
        let table = [
            ("1:pass", false, Some(3), None),
            ("1:fail", false, None, triage),
            ("1:fail", false, Some(0), None),
            ("1:fail t:fail", false, None, None),
            ("1:fail t:fail", false, Some(2), triage),
            ("1:fail t:pass", false, Some(2), None),
            ("1:leak", false, None, None),
            ("1:hang", false, None, None),
            ("1:hang", false, Some(1), triage),
            ("1:fail/x", false, Some(0), copy),
            ("1:fail/x x:pass", false, None, None),
            ("1:fail/x x:fail/x", false, None, triage),
            ("1:fail/x x:fail/p", false, None, Some(Reason::Avoid(Interference::PortTaken))),
            ("1:fail?x", false, Some(0), Some(Reason::Watch)),
            ("1:fail?p", false, Some(0), None),
            ("1:fail?x w:fail/x", false, Some(0), copy),
            ("1:fail?x w:fail?x", false, Some(0), None),
            ("1:fail?x", true, None, None),
            ("1:fail", true, None, None),
            ("1:fail/x", true, None, None),
            ("1:fail/x", true, Some(1), triage),
        ];
        for (words, is_live, retries, expected) in table {
            assert_eq!(
                Policy { is_live, level: Level::Full, can_redirect: false, retries }
                    .next(&attempts(words)),
                expected,
                "{words}, {is_live}, {retries:?}"
            );
        }
    }

    #[test]
    fn at_confined_a_failure_takes_turns_with_redirected_paths_while_that_tells_them_apart() {
        let policy =
            Policy { is_live: false, level: Level::Confined, can_redirect: true, retries: Some(0) };
        let table = [
            ("1:fail?x", Some(Reason::Redirect)),
            ("1:fail/x", Some(ON_A_COPY)),
            ("1:leak", None),
            ("1:fail r:fail/", None),
            ("1:fail r:pass", None),
            ("1:fail r:pass/", Some(Reason::Control)),
            ("1:fail r:pass/ c:pass", None),
            ("1:fail r:pass/ c:fail", Some(Reason::Redirect)),
            ("1:fail r:pass/ c:fail r:pass/ c:fail r:pass/", None),
        ];
        for (words, expected) in table {
            assert_eq!(policy.next(&attempts(words)), expected, "{words}");
        }
        assert_eq!(Policy { is_live: true, ..policy }.next(&attempts("1:fail")), None);
    }
}
