//! Builds test binaries, many to a `go` command.
//!
//! `go` is not called at all for a binary that was built from exactly these sources, toolchain and
//! environment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_sandbox::{Role, files};

use super::packages::Package;
use super::{GoSuite, ginkgo, output, sources};
use crate::Event;
use crate::cache::{self, Stamp};
use crate::suites::{Broken, OUT};
use crate::world::Desk;

/// Each package's inputs when it was built, and the stamp of its binary. A package with no tests has no binary.
type Built = BTreeMap<String, (Option<String>, Option<Stamp>)>;

struct Builder<'a> {
    suite: &'a GoSuite,
    /// The suite's folder of binaries, on the host.
    out: PathBuf,
    built: Built,
    broken: Vec<Broken>,
}

pub fn build(suite: &GoSuite, desk: &mut Desk, targets: &BTreeSet<usize>) -> Result<Vec<Broken>> {
    let workspace = desk.world.workspace;
    let out = workspace.slot.folder("out")?.join(suite.out());
    let (record, setup) = (workspace.slot.path.join(suite.out()).with_extension("built"), suite.setup(desk));
    let built: Built = cache::recall(&record, &setup).unwrap_or_default();
    let mut builder = Builder { suite, out, built, broken: Vec::new() };

    let mut batches: BTreeMap<Option<&Path>, Vec<usize>> = BTreeMap::new();
    for (target, package) in targets.iter().map(|target| (*target, &suite.packages.all[*target])) {
        let stamp = builder.stamp(package);
        let intact = builder.built.get(&package.import_path).filter(|(_, last)| *last == stamp);
        if intact.is_some_and(|(inputs, _)| inputs.is_some() && *inputs == package.inputs) {
            continue;
        }
        // `go` trusts the id at the start of a binary, which knows nothing of damage or of C libraries.
        if intact.is_none() || package.is_native || package.test_files.is_empty() {
            files::remove(&builder.out.join(&package.binary))?;
        }
        builder.built.remove(&package.import_path);
        batches.entry(package.binary.parent()).or_default().push(target);
    }
    if batches.is_empty() {
        return Ok(Vec::new());
    }
    (workspace.context.observer)(Event::Building(&suite.module.path));
    for (folder, batch) in batches {
        std::fs::create_dir_all(builder.out.join(folder.unwrap_or(Path::new(""))))
            .context("make a folder for binaries")?;
        builder.build(desk, &batch)?;
    }
    cache::remember(&record, &setup, &builder.built)?;
    Ok(builder.broken)
}

impl Builder<'_> {
    fn stamp(&self, package: &Package) -> Option<Stamp> {
        Stamp::of(&self.out.join(&package.binary))
    }

    /// When a batch fails, it is halved until each fault has its own package and output.
    fn build(&mut self, desk: &mut Desk, batch: &[usize]) -> Result<()> {
        let suite = self.suite;
        let packages: Vec<_> = batch.iter().map(|target| &suite.packages.all[*target]).collect();
        let before: Vec<_> = packages.iter().map(|package| self.stamp(package)).collect();
        let binary = Path::new(OUT).join(suite.out()).join(&packages[0].binary);
        let destination = if batch.len() == 1 { binary } else { binary.with_file_name("") };
        let command =
            suite.go_test().args(ginkgo::overlay(suite, desk.world, &packages)?).args(["-c", "-o"]).arg(destination);
        let answer = desk.tool(&command.args(packages.iter().map(|package| &package.import_path)), Role::Toolchain)?;

        let mut doubtful = Vec::new();
        for ((target, package), before) in batch.iter().zip(&packages).zip(before) {
            let stamp = self.stamp(package);
            // `go` writes or touches the binary of each package that builds, even when another doesn't.
            let is_built = match stamp {
                Some(_) => answer.succeeded || (stamp != before && batch.len() > 1),
                None => answer.succeeded && package.test_files.is_empty(),
            };
            if is_built && answer.leaks.is_empty() && package.fault.is_none() {
                self.built.insert(package.import_path.clone(), (package.inputs.clone(), stamp));
            } else {
                doubtful.push(*target);
            }
        }
        if let ([target], [package]) = (&doubtful[..], &packages[..]) {
            let (folder, snapshot) = (suite.module.folder.clone(), &desk.world.workspace.snapshot);
            let mut output = answer.stderr + &answer.stdout;
            output.extend(package.fault.clone().filter(|_| answer.succeeded));
            let cgo = sources::without_cgo(desk.world).filter(|_| sources::has_cgo(snapshot, &package.folder));
            output.extend(cgo.map(|why| format!("gate: this package has C in it, and {why}\n")));
            let location = output::first_location(&output, &folder, &|file| snapshot.has(file));
            let (id, leaks) = (suite.label(package), answer.leaks);
            self.broken.push(Broken { target: Some(*target), id, output, folder, location, leaks });
            return Ok(());
        }
        doubtful.chunks(doubtful.len().div_ceil(2).max(1)).try_for_each(|half| self.build(desk, half))
    }
}
