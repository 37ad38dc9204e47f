//! A plan from start to end: the scaffold and the preconditions, each chain of cases, and the cleanup.

use std::ops::Range;

use anyhow::{Result, ensure};
use gate_plan::Precondition;
use gate_report::Outcome;

use super::PlanSuite;
use super::script::Script;
use super::site::{Place, Site};
use super::tool::Checkout;
use super::verdict::{self, NOT_FOUND};
use crate::suites::Said;
use crate::world::{Setting, World};

pub struct Opened {
    /// The workspace of the last chain, for the cleanup.
    last: Option<Place>,
    site: Site,
    /// As it was before anything ran.
    tool: Checkout,
}

impl Opened {
    pub fn new(suite: &PlanSuite, world: &World) -> Result<Self> {
        let tool = Checkout::read(&world.workspace.project)?;
        Ok(Self { site: Site::new(world, &suite.outline.label, &suite.plan, &suite.outline.target)?, tool, last: None })
    }
}

impl PlanSuite {
    /// A scaffold that fails is red. An unmet precondition is an error, as it leaves no verdict.
    pub(super) fn open(&self, world: &World, Opened { site, .. }: &Opened, setting: &Setting) -> Result<Said> {
        let mut said = verdict::passed();
        if !self.plan.scaffold.is_empty() {
            let (place, script) = (site.scaffolding(world), Script { steps: &self.plan.scaffold, ..Script::default() });
            let transcript = site.run(world, &place, script, setting)?;
            said = verdict::of_steps("scaffold", &transcript, &self.file);
            self.keep_if_red(world, &place, "scaffold", &mut said)?;
            if said.outcome != Some(Outcome::Pass) {
                let was_missed = |precondition: &&Precondition| {
                    let not_found = |name| transcript.log.contains(&format!(" {name}: command not found"));
                    transcript.observed.command.code == NOT_FOUND
                        && precondition.program.as_ref().is_some_and(not_found)
                };
                return self
                    .require(world, site, self.plan.preconditions.iter().filter(was_missed), setting)
                    .map(|()| said);
            }
        }
        match self.require(world, site, self.plan.preconditions.iter(), setting) {
            // A leak is red, which comes before a missing verdict.
            Err(error) if verdict::looks_red(&said) && !error.is::<crate::Interrupted>() => {
                Ok(Said { outcome: Some(Outcome::Fail), reason: Some(format!("{error:#}")), ..said })
            }
            required => required.map(|()| said),
        }
    }

    /// Each has its own sandbox, so that a leak or a hang has a name too.
    fn require<'a>(
        &self,
        world: &World,
        site: &Site,
        preconditions: impl Iterator<Item = &'a Precondition>,
        setting: &Setting,
    ) -> Result<()> {
        let mut unmet = Vec::new();
        for Precondition { check, .. } in preconditions {
            let script = Script { checks: std::slice::from_ref(check), ..Script::default() };
            let transcript = site.run(world, &site.fresh, script, setting)?;
            let why = match transcript.trial.findings.leaks.first() {
                Some(leak) => Some(format!("{}: it leaked ({}: {})", check.label, leak.kind, leak.target)),
                None if !transcript.finished => Some(format!("{}: it did not finish", check.label)),
                None => check.judge(&transcript.observed).map(|unmet| unmet.summary),
            };
            unmet.extend(why.map(|why| format!("{}:{}: unmet precondition: {why}", self.file, check.line)));
        }
        ensure!(unmet.is_empty(), "{}", unmet.join("\n"));
        Ok(())
    }

    /// Runs a case and those that continue it, each in its own sandbox.
    pub(super) fn chain(
        &self,
        world: &World,
        opened: &mut Opened,
        chain: Range<usize>,
        setting: &Setting,
    ) -> Result<Vec<Said>> {
        let is_cleaned_up = self.last == Some(chain.start) && !self.plan.cleanup.is_empty();
        opened.last.take_if(|_| is_cleaned_up);
        let lasts = chain.len() > 1 || self.keep || is_cleaned_up;
        let (site, mut all) = (&opened.site, Vec::new());
        let own = lasts.then(|| site.lasting(world, chain.start)).transpose()?;
        // What the rest of the chain says, once a case has left no state to go on from.
        let mut cut_short = None;
        for index in chain {
            let (case, id) = (&self.plan.cases[index], &self.outline.ids[index]);
            let lost = |how: &str| format!("it continues case {}, which {how}", index + 1);
            if let Some(said) = cut_short.clone() {
                all.push(said);
            } else if let Some(reason) = &case.skip {
                all.push(verdict::skipped(reason.clone()));
                cut_short = Some(verdict::skipped(lost("is skipped")));
            } else if let Some(obstacle) = case.obstacle() {
                all.push(verdict::not_run(obstacle));
                cut_short = Some(verdict::not_run(lost("was not run")));
            } else {
                let setting =
                    Setting { ids: vec![id.clone()], rules: setting.rules.for_tests(&[id]), ..setting.clone() };
                let script = Script { steps: &case.setup, command: &case.command.text, checks: &case.checks };
                let place = own.as_ref().unwrap_or(&site.fresh);
                let transcript = site.run(world, place, script, &setting)?;
                let mut said = verdict::of_case(case, &transcript, &self.file);
                self.keep_if_red(world, place, &(index + 1).to_string(), &mut said)?;
                all.push(said);
                if transcript.stopped_at.is_some() || !transcript.finished {
                    cut_short = Some(verdict::not_run(lost("did not get to its end")));
                }
            }
        }
        match own {
            Some(place) if is_cleaned_up => opened.last = Some(place),
            own => own.map_or(Ok(()), Place::remove)?,
        }
        Ok(all)
    }

    /// Runs the cleanup, and looks at the tool's checkout again.
    pub(super) fn close(&self, world: &World, opened: &Opened, setting: &Setting) -> Result<Said> {
        let (Opened { last, site, tool }, mut said) = (opened, verdict::passed());
        if !self.plan.cleanup.is_empty() {
            let script = Script { steps: &self.plan.cleanup, ..Script::default() };
            let transcript = site.run(world, last.as_ref().unwrap_or(&site.fresh), script, setting)?;
            said = verdict::of_steps("cleanup", &transcript, &self.file);
            last.iter().try_for_each(|place| self.keep_if_red(world, place, "cleanup", &mut said))?;
        }
        let changes = tool.diff(&Checkout::read(&world.workspace.project)?);
        if !changes.is_empty() {
            const CHANGED: &str = "the tool's own repository changed while the plan ran";
            said.output += &format!("{CHANGED} (- before, + after)\n{changes}");
            (said.outcome, said.reason) = (Some(Outcome::Fail), said.reason.or(Some(CHANGED.into())));
        }
        Ok(said)
    }

    fn keep_if_red(&self, world: &World, place: &Place, name: &str, said: &mut Said) -> Result<()> {
        if self.keep && verdict::looks_red(said) {
            let label = self.outline.label.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
            let kept = place.keep(world.workspace, &format!("{label:.200}-{name}"))?;
            said.output += &format!("\nThe workspace is kept at {}\n", kept.display());
        }
        Ok(())
    }
}
