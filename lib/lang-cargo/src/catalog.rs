//! A workspace's binaries and their tests. They are kept, so that neither `cargo` nor a binary is
//! called again until the tree, the toolchain or the environment changes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::Target;
use gate_suite::{BuildFailure, Context, Event, LeftOut, OUT, Role, Stamp, ToolOutput, digest};
use serde::{Deserialize, Serialize};
use tracing::debug;

use crate::binary::{Binary, Harness};
use crate::build::Artifacts;
use crate::invocation::{Cargo, Members};
use crate::labels::Wanted;
use crate::packages::{Package, kind_of};
use crate::sources::Sources;
use crate::target_folder::TargetFolder;
use crate::workspaces::MANIFEST;
use crate::{build, doctests, listing, narrowing, packages, target_temp, variables};

/// What a listing found. One with `broken` entries is never kept.
#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    pub binaries: Vec<Binary>,
    pub left_out: Vec<LeftOut>,
    /// Each file that was built, relative to the work dir's `out`, as the build left it.
    made: Vec<(PathBuf, Option<Stamp>)>,
    #[serde(skip)]
    pub broken: Vec<BuildFailure>,
}

/// Fills a catalog: asks Cargo for the members, builds them, and asks each binary for its tests.
struct CatalogBuilder<'a, 'w> {
    cargo: &'a Cargo,
    wanted: Wanted,
    context: &'a mut Context<'w>,
    target: TargetFolder,
    sources: Sources<'w>,
    catalog: Catalog,
}

/// The catalog of an earlier run if it is still good, or else a new one of the wanted tests.
pub fn load(
    cargo: &mut Cargo,
    asked: &gate_suite::Wanted,
    context: &mut Context,
) -> Result<Catalog> {
    let Context { snapshot, work_dir, .. } = *context;
    let label = &cargo.labels.workspace;
    // Suites that differ only in their `args` share a target folder.
    let record = cargo.record(work_dir, &format!("catalog-{}", digest(&cargo.arguments)));
    let key = context
        .sandbox_key()
        .and(&(&cargo.toolchain, &cargo.compiler, &cargo.dependencies))
        .and(&(&snapshot.digest, &cargo.labels, &cargo.root.passed_over))
        .and(&Vec::from_iter(snapshot.refs()))
        .only_if(context.is_tree_known());
    let stamp = |file: &Path| Stamp::of(&work_dir.in_out(file));
    if let Some(known) = key.recall::<Catalog>(&record) {
        if known.made.iter().all(|(file, then)| stamp(file) == *then) {
            return Ok(known);
        }
        debug!("{label} is built again: a file that its last build made has changed");
    }
    context.workspace.notify(Event::Building(label));
    let target = TargetFolder::open(cargo, context)?;
    cargo.times = target.times();
    let mut builder = CatalogBuilder {
        cargo,
        wanted: asked.ids.clone().map_or(Wanted::All, Wanted::Only),
        context,
        target,
        sources: Sources::new(snapshot),
        catalog: Catalog::default(),
    };
    let packages = builder.members()?;
    let is_by_place = asked.places.is_some() || (asked.is_by_place() && asked.ids.is_none());
    if is_by_place {
        builder.wanted = narrowing::by_place(asked, &cargo.labels, &packages);
    }
    if packages.iter().any(|member| builder.wanted.has_any_in(&cargo.labels.of_package(member))) {
        let all = Members { packages, is_workspace: cargo.root.part.is_none() };
        let members = narrowing::members(cargo, &builder.wanted, all, builder.context)?;
        let artifacts = builder.build(&members)?;
        builder.add_doctests(&members, &artifacts)?;
        builder.name_tests()?;
        if is_by_place {
            builder.drop_failures_elsewhere(&members);
        }
        let files = artifacts.files().filter_map(|file| file.strip_prefix(OUT).ok());
        builder.catalog.made = files.map(|file| (file.into(), stamp(file))).collect();
    }
    let CatalogBuilder { catalog, wanted, .. } = builder;
    key.only_if(catalog.broken.is_empty() && wanted == Wanted::All).remember(&record, &catalog)?;
    Ok(catalog)
}

impl CatalogBuilder<'_, '_> {
    /// Those that the suite covers. There are none if Cargo can't say.
    fn members(&mut self) -> Result<Vec<Package>> {
        let root = &self.cargo.root;
        let command = self.cargo.command("metadata").args(["--no-deps", "--format-version=1"]);
        let answer = self.context.tool(&command, Role::Build)?;
        if !answer.succeeded {
            self.add_broken(self.cargo.labels.workspace.clone(), answer.stderr);
            return Ok(Vec::new());
        }
        let mut members = packages::read(&answer.stdout)?;
        let folders = root.packages.iter().map(|one| &one.folder).chain(&root.passed_over);
        for stray in
            folders.filter(|folder| members.iter().all(|member| member.folder() != **folder))
        {
            let reason =
                format!("is not among the `members` in {}", root.folder.join(MANIFEST).display());
            let tests = self.sources.names(stray);
            self.leave_out(&stray.join(MANIFEST), reason, tests);
        }
        members.retain(|member| {
            root.part.as_ref().is_none_or(|part| member.folder().starts_with(part))
        });
        Ok(members)
    }

    /// Cargo may have had to build more than was wanted. What stops a wanted target is named for
    /// that one too.
    fn drop_failures_elsewhere(&mut self, members: &Members) {
        let labels = &self.cargo.labels;
        for member in &members.packages {
            let is_wanted = self.wanted.has_any_in(&labels.of_package(member));
            for target in member.targets.iter().filter(|target| !is_wanted || target.is_test()) {
                let label = labels.of_target(member, target);
                if !self.wanted.has(&label) {
                    self.catalog.broken.retain(|failure| failure.id != label);
                }
            }
        }
    }

    fn build(&mut self, members: &Members) -> Result<Artifacts> {
        // A build that is cut short names none.
        self.target.hidden.packages.extend(members.packages.iter().map(|it| it.name.to_string()));
        let command = build::command(self.cargo, &self.wanted, members);
        let answer = self.target.build(self.context, &|it| it.tool(&command, Role::Build))?;
        self.add_leaks(&answer);
        let artifacts = Artifacts::read(&answer)?;
        self.target.hidden.packages.extend(artifacts.local_packages());
        self.target.save()?;
        for member in &members.packages {
            self.add_member(member, &artifacts)?;
        }
        if !artifacts.succeeded && self.catalog.broken.is_empty() {
            self.add_broken(self.cargo.labels.workspace.clone(), artifacts.all_errors());
        }
        Ok(artifacts)
    }

    /// Each wanted target becomes a binary, is left out, or is explained by a fault.
    fn add_member(&mut self, member: &Package, artifacts: &Artifacts) -> Result<()> {
        let labels = &self.cargo.labels;
        let shared = variables::of_package(self.cargo, self.context, artifacts, member)?;
        let mut is_unexplained = false;
        for target in build::wanted_targets(self.cargo, &self.wanted, member) {
            if let Some(program) = artifacts.test_binary(member, target) {
                let mut variables = shared.clone();
                variables.extend(variables::of_test_binary(
                    self.cargo, artifacts, member, target, program,
                ));
                let mut binary = Binary::new(
                    labels.of_target(member, target),
                    member,
                    target,
                    vec![program.display().to_string()],
                    variables,
                );
                binary.knows_target_temp = target_temp::is_known_to(program, self.context.work_dir);
                if !member.has_harness(target, self.context.snapshot) {
                    binary.harness = Harness::Own;
                    binary.add_test(target.name.clone(), None);
                }
                self.catalog.binaries.push(binary);
            } else if artifacts.lacks_features(member, target) {
                let file = packages::relative(&target.src_path);
                let tests = self.sources.names(&file);
                if !tests.is_empty() || target.is_test() {
                    self.leave_out(
                        &file,
                        format!("needs the features `{}`", target.required_features.join("`, `")),
                        tests,
                    );
                }
            } else {
                is_unexplained |=
                    artifacts.succeeded || artifacts.errors_in(member, target).is_empty();
            }
        }
        for target in &member.targets {
            let errors = artifacts.errors_in(member, target);
            if !artifacts.succeeded && !errors.is_empty() {
                self.add_broken(labels.of_target(member, target), errors);
            }
        }
        if is_unexplained {
            self.add_broken(labels.of_package(member), artifacts.errors_in_libraries());
        }
        Ok(())
    }

    fn add_leaks(&mut self, answer: &ToolOutput) {
        let Some(first) = answer.leaks.first() else { return };
        let output =
            format!("a build script or macro tried to get out: {}: {}\n", first.kind, first.target);
        self.add_failure(BuildFailure {
            leaks: answer.leaks.clone(),
            ..self.cargo.broken_workspace(self.context.snapshot, output)
        });
    }

    fn add_doctests(&mut self, members: &Members, artifacts: &Artifacts) -> Result<()> {
        let labels = &self.cargo.labels;
        let is_broken = |member: &&Package| {
            self.catalog.broken.iter().any(|one| one.id == labels.of_package(member))
        };
        let (unbuilt, mut documented): (Vec<_>, Vec<_>) =
            members.packages.iter().partition(is_broken);
        documented.retain(|member| self.wanted.has(&labels.of_doctests(member)));
        let libraries: Vec<_> = documented
            .into_iter()
            .filter_map(|member| Some((member, library_of(member)?)))
            .collect();
        if libraries.is_empty() {
            return Ok(());
        }
        let ask = |context: &mut Context| doctests::ask(self.cargo, context, members, &unbuilt);
        let answer = self.target.build(self.context, &ask)?;
        self.add_leaks(&answer);
        let mut commands = doctests::read(&answer.stdout);
        for (member, library) in libraries {
            let Some(argv) = commands.remove(&member.folder()) else {
                self.add_broken(labels.of_doctests(member), answer.stderr.clone());
                continue;
            };
            let mut variables = variables::of_package(self.cargo, self.context, artifacts, member)?;
            variables.extend(variables::of_doctests(self.cargo, artifacts, library, &argv));
            self.catalog.binaries.push(Binary {
                harness: Harness::Rustdoc,
                ..Binary::new(labels.of_doctests(member), member, library, argv, variables)
            });
        }
        Ok(())
    }

    fn name_tests(&mut self) -> Result<()> {
        let mut binaries = std::mem::take(&mut self.catalog.binaries);
        let unlisted: Vec<_> =
            binaries.iter_mut().filter(|binary| binary.harness != Harness::Own).collect();
        let commands: Vec<_> = unlisted.iter().map(|binary| binary.listing(self.cargo)).collect();
        for (binary, listed) in
            unlisted.into_iter().zip(listing::list_all(self.context, &commands)?)
        {
            match listed {
                Ok(names) => {
                    let locations = if binary.harness == Harness::Rustdoc {
                        names
                            .iter()
                            .map(|name| doctests::location(name, &self.cargo.root.folder))
                            .collect()
                    } else {
                        self.sources.locate(&binary.file, &names)
                    };
                    for (name, location) in names.into_iter().zip(locations) {
                        binary.add_test(name, location);
                    }
                }
                Err(output) => self.add_broken(binary.label.clone(), output),
            }
        }
        self.catalog.binaries = binaries;
        Ok(())
    }

    fn add_broken(&mut self, id: String, output: String) {
        self.add_failure(self.cargo.broken(self.context.snapshot, id, output));
    }

    /// The first failure of an id stands for any later ones.
    fn add_failure(&mut self, failure: BuildFailure) {
        if self.catalog.broken.iter().all(|earlier| earlier.id != failure.id) {
            self.catalog.broken.push(failure);
        }
    }

    fn leave_out(&mut self, file: &Path, reason: String, tests: Vec<String>) {
        self.catalog.left_out.push(LeftOut { file: file.display().to_string(), reason, tests });
    }
}

/// The package's library, if it may have doctests.
fn library_of(package: &Package) -> Option<&Target> {
    package.targets.iter().find(|target| target.doctest && kind_of(target) == "lib")
}
