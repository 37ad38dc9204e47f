//! Test plans: a suite for each target, and a test for each case.
//!
//! [`steps`] does the work. It copies the target to a [`site`], runs each [`script`] there, and
//! turns what happened into a [`verdict`].

mod outline;
mod script;
mod site;
mod steps;
mod target;
mod tool;
mod verdict;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use gate_config::Source;
use gate_plan::Plan;

pub use outline::{Outline, outline, target_named};

use super::discover::Request;
use super::{Broken, Case, Listing, Ran, Suite};
use crate::world::{Command, Desk, Setting};
use steps::Opened;

/// A case's target is the place of the first case of its chain. These two are no chain's.
const OPENING: usize = usize::MAX - 1;
const CLOSING: usize = usize::MAX;

struct PlanSuite {
    plan: Plan,
    outline: Outline,
    /// The plan's file, as reports name it.
    file: String,
    /// In the tree: the folder whose rule files apply.
    folder: PathBuf,
    keep: bool,
    /// The chain whose workspace the cleanup gets.
    last: Option<usize>,
    opened: Mutex<Option<Opened>>,
}

pub fn suites(request: &mut Request) -> Result<Vec<Box<dyn Suite>>> {
    let (workspace, config, project) = (request.workspace, request.config, &request.workspace.project);
    let (source, folder) = match &config.asked {
        Some(asked) => (asked.source.clone(), asked.folder.clone()),
        None if workspace.snapshot.has(&request.path) => {
            let source =
                Source::from_reader(&*workspace.snapshot.read(&request.path)?, &request.path.to_string_lossy());
            (source?, project.top.join(request.path.parent().unwrap_or(Path::new(""))))
        }
        None => return Err(request.error("`path` must name the plan's file, like path = \"test-plan.yaml\"")),
    };
    let plan = Plan::parse(&source, &workspace.config.state)?;
    request.equipment.warnings.extend(plan.unchecked.iter().map(|prose| prose.as_unchecked(&source.name)));
    let mut suites: Vec<Box<dyn Suite>> = Vec::new();
    for outline in outline(&plan, config, project, &folder) {
        let version = target::describe(workspace, &outline.target)?;
        request.equipment.versions.insert(format!("target of {}", outline.label), version);
        suites.push(Box::new(PlanSuite {
            plan: plan.clone(),
            outline,
            file: source.name.clone(),
            folder: folder.strip_prefix(&project.top).unwrap_or(&project.folder).into(),
            keep: config.asked.as_ref().is_some_and(|asked| asked.keep),
            last: None,
            opened: Mutex::default(),
        }));
    }
    Ok(suites)
}

impl PlanSuite {
    fn case(&self, id: &str, name: &str, target: usize, line: usize) -> Case {
        let (id, name, location) = (id.into(), name.into(), Some(verdict::location(&self.file, line)));
        Case { id, name, target, folder: self.folder.clone(), location, serial: true, ..Case::default() }
    }
}

impl Suite for PlanSuite {
    fn list(&mut self, _: &mut Desk) -> Result<Listing> {
        let (mut cases, mut chain) = (Vec::new(), 0);
        for (index, (case, id)) in self.plan.cases.iter().zip(&self.outline.ids).enumerate() {
            chain = if case.continues { chain } else { index };
            cases.push(Case { group: Some(chain.to_string()), ..self.case(id, &case.name, chain, case.line) });
        }
        Ok(Listing { cases, ..Listing::default() })
    }

    /// Nothing is made yet: `gate list` comes here too, and must not copy or scaffold.
    fn build(&mut self, _: &mut Desk, chains: &BTreeSet<usize>) -> Result<Vec<Broken>> {
        let starts = |case: &gate_plan::Case| case.skip.is_none() && case.obstacle().is_none();
        self.last = chains.iter().copied().rfind(|chain| starts(&self.plan.cases[*chain]));
        Ok(Vec::new())
    }

    fn frame(&self) -> Option<[Case; 2]> {
        let steps =
            [("(before the cases)", OPENING, &self.plan.scaffold), ("(after the cases)", CLOSING, &self.plan.cleanup)];
        Some(steps.map(|(name, target, steps)| {
            self.case(&self.outline.label, name, target, steps.first().map_or(1, |step| step.line))
        }))
    }

    fn command(&self, _: &[&Case]) -> Command {
        Command::new(["gate", "plan", &self.file], Path::new(""))
    }

    fn run(&self, cases: &[&Case], desk: &mut Desk, setting: &Setting) -> Result<Ran> {
        const NOT_OPEN: &str = "the plan's target was not made ready";
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        // The counts of calls that fakes ask for are about cases.
        let uncounted = Setting { rules: setting.rules.without_assertions(), ..setting.clone() };
        let said = match cases[0].target {
            OPENING => {
                *opened = None;
                vec![self.open(desk.world, opened.insert(Opened::new(self, desk.world)?), &uncounted)?]
            }
            CLOSING => vec![self.close(desk.world, opened.as_mut().context(NOT_OPEN)?, &uncounted)?],
            chain => self.chain(desk.world, opened.as_mut().context(NOT_OPEN)?, chain..chain + cases.len(), setting)?,
        };
        Ok(Ran { trial: verdict::no_trial(), said })
    }

    fn is_test_file(&self, file: &Path) -> bool {
        file == Path::new(&self.file)
    }
}
