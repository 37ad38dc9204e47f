//! Gives each test and each Ginkgo spec an id that is unique and stable.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use gate_report::Location;

use super::ginkgo::{self, Listed, Spec};
use super::modules::Module;
use super::packages::Package;
use super::{GoSuite, build};
use crate::suites::discover::Request;
use crate::suites::{Broken, Case};
use crate::world::Desk;

/// Keeps ids unique where a module or a package is met twice.
pub struct Labelled {
    /// For a module that `go` can't load.
    pub module: String,
    /// By folder.
    pub suffixes: BTreeMap<PathBuf, String>,
}

impl Labelled {
    pub fn claim(module: &Module, request: &mut Request) -> Self {
        let folders = module.folders(&request.workspace.snapshot).into_iter();
        let suffixes = folders
            .map(|(folder, path)| (folder.into(), request.suffix(&format!("go {path}"), &module.folder)))
            .collect();
        Self {
            suffixes,
            module: module.path.clone() + &request.suffix(&format!("go.mod {}", module.path), &module.folder),
        }
    }
}

impl GoSuite {
    pub(super) fn label(&self, package: &Package) -> String {
        format!("{}{}", package.import_path, self.labelled.suffixes.get(&package.folder).map_or("", String::as_str))
    }

    /// Only a built suite can name its specs. Returns the targets with committed focus too.
    pub(super) fn list_specs(&mut self, desk: &mut Desk) -> Result<(Vec<Broken>, BTreeSet<usize>)> {
        let is_wanted = |package: &Package| {
            let label = self.label(package);
            self.only.as_ref().is_none_or(|ids| ids.iter().any(|id| id.split("::").next() == Some(&label)))
        };
        let suites = self.packages.all.iter().enumerate().filter(|(_, package)| is_wanted(package));
        let suites: BTreeMap<_, _> =
            suites.filter_map(|(target, package)| Some((target, package.bootstrap.as_ref()?))).collect();
        let (mut broken, mut focused) = (Vec::new(), BTreeSet::new());
        if !suites.is_empty() {
            broken = build::build(self, desk, &suites.keys().copied().collect())?;
        }
        self.reported = broken.iter().filter_map(|broken| broken.target).collect();
        self.specs.clear();
        for (target, bootstrap) in suites.into_iter().filter(|(target, _)| !self.reported.contains(target)) {
            match ginkgo::list(self, desk, &self.packages.all[target], bootstrap)? {
                Listed::Specs(specs) => drop(self.specs.insert(target, specs)),
                Listed::Whole => {}
                Listed::Focused(entry) => {
                    broken.push(*entry);
                    focused.insert(target);
                }
            }
        }
        Ok((broken, focused))
    }

    pub(super) fn cases(&mut self, focused: &BTreeSet<usize>) -> Vec<Case> {
        let mut cases = Vec::new();
        for (target, package) in self.packages.all.iter().enumerate() {
            let label = self.label(package);
            let case = |name: &str, defined: &Option<(String, u32)>| Case {
                id: format!("{label}::{name}"),
                name: name.into(),
                target,
                folder: package.folder.clone(),
                location: defined.clone().map(|(file, line)| Location { file, line: Some(line) }),
                ..Case::default()
            };
            if package.tests.is_empty() {
                cases.push(Case { id: label.clone(), build_only: true, ..case(&label, &None) });
            }
            let specs = self.specs.get(&target);
            let replaced = package.bootstrap.as_ref().filter(|_| specs.is_some() || focused.contains(&target));
            let plain = package.tests.iter().filter(|test| Some(&test.name) != replaced);
            cases.extend(plain.map(|test| case(&test.name, &test.defined)));
            for (place, spec) in specs.iter().flat_map(|specs| &specs.specs).enumerate() {
                let case = Case { group: spec.group.clone(), serial: spec.serial, ..case(&spec.name, &spec.defined) };
                self.spec_places.insert(case.id.clone(), place);
                cases.push(case);
            }
        }
        cases
    }

    pub(super) fn spec(&self, case: &Case) -> Option<&Spec> {
        self.specs.get(&case.target)?.specs.get(*self.spec_places.get(&case.id)?)
    }
}
