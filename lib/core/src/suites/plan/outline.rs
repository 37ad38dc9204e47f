//! A plan's targets and the ids of its cases, which take no sandbox and no network to know.

use std::collections::HashSet;
use std::path::Path;

use gate_plan::{Plan, Target};

use crate::project::Project;

/// The plan's cases against one target.
pub struct Outline {
    /// What each id starts with.
    pub label: String,
    pub target: Target,
    /// One for each case, in order.
    pub ids: Vec<String>,
}

/// `folder` is the one that holds the plan's file, on the host.
pub fn outline(plan: &Plan, suite: &gate_config::Suite, project: &Project, folder: &Path) -> Vec<Outline> {
    let (written, base) = match &suite.target {
        Some(text) => (vec![target_named(text, &project.path())], project.path()),
        None if plan.targets.is_empty() => (vec![Target::Folder(".".into())], project.path()),
        None => (plan.targets.clone(), folder.into()),
    };
    let one = |target: &Target| {
        let label = if written.len() == 1 { suite.name().into() } else { format!("{}[{target}]", suite.name()) };
        let mut taken = HashSet::new();
        let id = |case: &gate_plan::Case| {
            let first = format!("{label}::{}", case.name);
            let mut ids = std::iter::once(first.clone()).chain((2..).map(|count| format!("{first} #{count}")));
            ids.find(|id| taken.insert(id.clone())).expect("there is no end to them")
        };
        let ids = plan.cases.iter().map(id).collect();
        let target = match target {
            Target::Folder(path) => Target::Folder(base.join(path).canonicalize().unwrap_or_else(|_| base.join(path))),
            module => module.clone(),
        };
        Outline { label, target, ids }
    };
    written.iter().map(one).collect()
}

/// A folder may have an `@` in its name.
pub fn target_named(text: &str, base: &Path) -> Target {
    Target::module(text).filter(|_| !base.join(text).is_dir()).unwrap_or_else(|| Target::Folder(text.into()))
}
