//! Builds test binaries, many to a `go` command.
//!
//! `go` is not called at all for a binary that was built from exactly these sources, toolchain and
//! environment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use gate_suite::{BuildFailure, Context, Event, Key, OUT, Role, Stamp, ToolOutput, files};
use serde::{Deserialize, Serialize};
use tracing::debug;

use crate::package::{Package, Packages};
use crate::setup::Setup;
use crate::{output, probes, sources};

/// `go test` leaves symbols out of the binaries that it runs, which saves a third of the time to
/// link one.
const NO_SYMBOLS: &str = "-ldflags=-s -w";

/// Saves a fifth of a build's processor time. A compiler may take more memory with it, and a large
/// SDK's takes gigabytes as it is, so only the project's own packages are built this way.
const FEWER_COLLECTIONS: (&str, &str) = ("GOGC", "400");

/// What `go test` has vet check, from Go 1.21 to 1.23.
const OLD_VET_CHECKS: &str =
    "atomic,bool,buildtags,directive,errorsas,ifaceassert,nilfunc,printf,slog,stringintconv";

/// The extension of the file that holds a suite's [`Record`]s.
const RECORDS: &str = "built";

/// What a package's binary was last built from.
#[derive(Serialize, Deserialize)]
struct Record {
    key: Key,
    /// None for a package with no tests, which has no binary.
    binary: Option<Stamp>,
    /// Of the suite's packages from other modules.
    fetched: Key,
}

/// Builds one suite's binaries, and knows which are up to date.
pub struct Builder<'a> {
    setup: &'a Setup,
    packages: &'a Packages,
    /// The suite's folder of binaries, on the host.
    out: PathBuf,
    /// By import path.
    records: BTreeMap<String, Record>,
    broken: Vec<BuildFailure>,
    /// Every package from another module has been compiled for an earlier build.
    is_after_an_edit: bool,
}

impl<'a> Builder<'a> {
    /// Starts from the records of earlier runs.
    pub fn new(setup: &'a Setup, packages: &'a Packages, context: &Context) -> Self {
        let records = setup
            .toolchain_key(context)
            .recall(&setup.cache_file(context.work_dir, RECORDS))
            .unwrap_or_default();
        Self {
            setup,
            packages,
            out: context.work_dir.in_out(setup.out()),
            records,
            broken: Vec::new(),
            is_after_an_edit: true,
        }
    }

    fn stamp(&self, package: &Package) -> Option<Stamp> {
        Stamp::of(&self.out.join(&package.binary))
    }

    /// Its record, if its binary is still the one that was built.
    fn intact(&self, package: &Package) -> Option<&Record> {
        self.records.get(&package.import_path).filter(|record| record.binary == self.stamp(package))
    }

    /// Those of these targets whose binaries are missing or out of date.
    pub fn stale(&self, targets: &BTreeSet<usize>) -> BTreeSet<usize> {
        let is_current = |package: &Package| {
            self.intact(package).is_some_and(|record| record.key.matches(package.key))
        };
        targets.iter().copied().filter(|target| !is_current(&self.packages.all[*target])).collect()
    }

    /// Builds the stale ones among these targets, and returns those that did not build.
    pub fn build(
        mut self,
        context: &mut Context,
        targets: &BTreeSet<usize>,
    ) -> Result<Vec<BuildFailure>> {
        let setup = self.setup;
        let mut batches: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let fetched = Key::of(&self.packages.fetched);
        for target in self.stale(targets) {
            let package = &self.packages.all[target];
            let is_intact = self.intact(package).is_some();
            self.is_after_an_edit &= self.intact(package).is_some_and(|it| it.fetched == fetched);
            let why = if !is_intact {
                "no earlier build of it is intact"
            } else if package.key == Key::UNKNOWN {
                "its inputs can't be known"
            } else {
                "its sources or its imports have changed"
            };
            debug!("{} is built: {why}", package.import_path);
            let binary = self.out.join(&package.binary);
            // `go` trusts the id at the start of a binary, which knows nothing of damage or of C
            // libraries.
            if !is_intact || package.is_native || package.test_files.is_empty() {
                files::remove(&binary)?;
            }
            self.records.remove(&package.import_path);
            batches.entry(binary.with_file_name("")).or_default().push(target);
        }
        if batches.is_empty() {
            return Ok(Vec::new());
        }
        context.workspace.notify(Event::Building(&setup.module.path));
        for (folder, batch) in batches {
            std::fs::create_dir_all(folder).context("make a folder for binaries")?;
            self.build_batch(context, &batch)?;
        }
        setup
            .toolchain_key(context)
            .remember(&setup.cache_file(context.work_dir, RECORDS), &self.records)?;
        Ok(self.broken)
    }

    /// Has `go test` vet these packages and write their binaries.
    fn compile(
        &self,
        context: &mut Context,
        packages: &[&Package],
        destination: &Path,
    ) -> Result<ToolOutput> {
        let setup = self.setup;
        let paths = || packages.iter().map(|package| &package.import_path);
        let goflags = context.sandbox.environment.get("GOFLAGS");
        let goflags = goflags.map(|flags| flags.to_string_lossy()).unwrap_or_default();
        let overlay = probes::overlay(context, &setup.out(), &setup.module.folder, packages)?;
        let mut command = setup.go_test(self.packages).args(overlay);
        // On the command line it would replace the project's own.
        if !goflags.contains("ldflags") && !setup.build_flags.debug {
            command = command.arg(NO_SYMBOLS);
        }
        if self.is_after_an_edit {
            command = command.env(FEWER_COLLECTIONS.0, FEWER_COLLECTIONS.1);
        }
        let mut vetted = None;
        // Before 1.24, vet looks for an overlay's files on the disk. So it runs apart, without them.
        if setup.toolchain.is_before("1.24") {
            command = command.arg("-vet=off");
            if let Some(checks) = vet_checks(&goflags) {
                let vet = setup.go("vet").args(&self.packages.flags).args(checks).args(paths());
                vetted = Some(context.tool(&vet, Role::Toolchain)?);
            }
        }
        match vetted.filter(|answer| !answer.succeeded || !answer.leaks.is_empty()) {
            Some(refusal) => Ok(refusal),
            None => {
                let command = command.args(["-c", "-o"]).arg(destination).args(paths());
                context.tool(&command, Role::Toolchain)
            }
        }
    }

    /// When a batch fails, it is halved until each fault has its own package and output.
    fn build_batch(&mut self, context: &mut Context, batch: &[usize]) -> Result<()> {
        let setup = self.setup;
        let packages: Vec<_> = batch.iter().map(|target| &self.packages.all[*target]).collect();
        let before: Vec<_> = packages.iter().map(|package| self.stamp(package)).collect();
        let binary = Path::new(OUT).join(setup.out()).join(&packages[0].binary);
        let destination = if batch.len() == 1 { binary } else { binary.with_file_name("") };
        let answer = self.compile(context, &packages, &destination)?;

        let mut unbuilt = Vec::new();
        for ((target, package), before) in batch.iter().zip(&packages).zip(before) {
            let stamp = self.stamp(package);
            // `go` writes or touches the binary of each package that builds, even when another
            // doesn't.
            let is_built = match stamp {
                Some(_) => answer.succeeded || (stamp != before && batch.len() > 1),
                None => answer.succeeded && package.test_files.is_empty(),
            };
            if is_built && answer.leaks.is_empty() && package.fault.is_none() {
                let fetched = Key::of(&self.packages.fetched);
                let record = Record { key: package.key, binary: stamp, fetched };
                self.records.insert(package.import_path.clone(), record);
            } else {
                unbuilt.push(*target);
            }
        }
        if let ([target], [package]) = (&unbuilt[..], &packages[..]) {
            let snapshot = context.snapshot;
            let mut output = answer.stderr + &answer.stdout;
            output.extend(package.fault.clone().filter(|_| answer.succeeded));
            let cgo = sources::without_cgo(context)
                .filter(|_| sources::has_cgo(snapshot, &package.folder));
            output.extend(cgo.map(|why| format!("gate: this package has C in it, and {why}\n")));
            self.broken.push(BuildFailure {
                target: Some(*target),
                leaks: answer.leaks,
                ..output::build_failure(
                    setup.label(package),
                    output,
                    &setup.module.folder,
                    snapshot,
                )
            });
            return Ok(());
        }
        unbuilt
            .chunks(unbuilt.len().div_ceil(2).max(1))
            .try_for_each(|half| self.build_batch(context, half))
    }
}

/// The flags that make `go vet` check what `go test` would, or None if that is nothing.
fn vet_checks(goflags: &str) -> Option<Vec<String>> {
    let mut flags = goflags.split_whitespace().rev();
    match flags.find_map(|flag| flag.trim_start_matches('-').strip_prefix("vet=")) {
        Some("off") => None,
        Some("all") => Some(Vec::new()),
        asked => {
            let checks = asked.filter(|list| !list.is_empty()).unwrap_or(OLD_VET_CHECKS);
            Some(checks.split(',').map(|check| format!("-{check}")).collect())
        }
    }
}
