//! `gate plan`, and plans as suites.

mod expectations;
mod lifecycle;
mod modules;
mod trouble;

use crate::support::Repo;

/// A repository whose `plan.yaml` is this.
fn planned(plan: &str, files: &[(&str, &str)]) -> Repo {
    Repo::with(&[&[("plan.yaml", plan)], files].concat())
}

const PLAN: [&str; 4] = ["--retries", "0", "plan", "plan.yaml"];

fn plan_and<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&PLAN, more].concat()
}
