//! Builds a workspace and asks each binary for its tests. The answer is kept, so that neither `cargo` nor a binary is
//! called again until the tree, the toolchain or the environment changes.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use gate_report::LeftOut;
use gate_sandbox::End;
use serde::{Deserialize, Serialize};

use super::build::{self, Build};
use super::packages::{self, Package, Target};
use super::sources::Sources;
use super::variables::{self, Variables};
use super::workspaces::MANIFEST;
use super::{CargoSuite, doctests, output};
use crate::cache::Stamp;
use crate::common::resolve;
use crate::common::result_of;
use crate::suites::{Broken, OUT};
use crate::world::{Clipped, Desk, Setting, Workspace};

/// Starting another sandbox worker pays only with this many binaries to list.
const BINARIES_FOR_A_WORKER: usize = 4;

#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    /// A case's target is its place here.
    pub binaries: Vec<Binary>,
    pub left_out: Vec<LeftOut>,
    /// What the build made, relative to the slot's `out`.
    made: Vec<(PathBuf, Option<Stamp>)>,
    #[serde(skip)]
    pub broken: Vec<Broken>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Harness {
    Libtest,
    Rustdoc,
    /// `harness = false`: the binary is one test.
    Own,
}

/// A test binary, or `rustdoc` for one library.
#[derive(Serialize, Deserialize)]
pub struct Binary {
    pub label: String,
    pub harness: Harness,
    pub argv: Vec<String>,
    pub variables: Variables,
    /// Its package's.
    pub folder: PathBuf,
    /// Where its source starts.
    file: PathBuf,
    /// Each name, with its file and line.
    pub tests: Vec<(String, (String, Option<u32>))>,
}

impl Catalog {
    pub fn is_intact(&self, workspace: &Workspace) -> bool {
        let out = workspace.slot.path.join("out");
        self.made.iter().all(|(file, stamp)| Stamp::of(&out.join(file)) == *stamp)
    }

    pub fn make(suite: &CargoSuite, desk: &mut Desk) -> Result<Self> {
        let (mut catalog, workspace) = (Self::default(), desk.world.workspace);
        build::prepare(suite, desk)?;
        let answer = suite.call(desk, &suite.cargo("metadata").args(["--no-deps", "--format-version=1"]))?;
        if !answer.succeeded {
            return Ok(Self { broken: vec![suite.broken(desk, suite.label(), answer.stderr)], ..catalog });
        }
        let (mut members, mut sources) = (packages::read(&answer.stdout)?, Sources::new(&workspace.snapshot));
        for (_, folder) in suite.root.packages.iter().filter(|(_, at)| members.iter().all(|one| one.folder() != *at)) {
            let reason = format!("is not among the `members` in {}", suite.root.folder.join(MANIFEST).display());
            catalog.leave_out(&folder.join(MANIFEST), reason, sources.names(folder));
        }
        members.retain(|member| suite.root.part.as_ref().is_none_or(|part| member.folder().starts_with(part)));
        if members.iter().any(|member| suite.wants_any_of(&suite.label_of(member))) {
            let build = catalog.build(suite, desk, &members, &mut sources)?;
            catalog.add_doctests(suite, desk, &members, &build)?;
            catalog.name_tests(suite, desk, &mut sources)?;
            let (out, files) =
                (workspace.slot.path.join("out"), build.messages.iter().flat_map(|said| &said.filenames));
            let files = files.filter_map(|file| file.strip_prefix(OUT).ok());
            catalog.made = files.map(|file| (file.into(), Stamp::of(&out.join(file)))).collect();
        }
        let mut seen = std::collections::HashSet::new();
        catalog.broken.retain(|broken| seen.insert(broken.id.clone()));
        Ok(catalog)
    }

    fn leave_out(&mut self, file: &Path, reason: String, tests: Vec<String>) {
        self.left_out.push(LeftOut { file: file.display().to_string(), reason, tests });
    }

    fn build(
        &mut self,
        suite: &CargoSuite,
        desk: &mut Desk,
        members: &[Package],
        sources: &mut Sources,
    ) -> Result<Build> {
        let is_wanted =
            |member: &Package, target: &Target| target.test && suite.wants(&target.label(&suite.label_of(member)));
        let wanted =
            members.iter().flat_map(|member| member.targets.iter().filter(move |target| is_wanted(member, target)));
        // Only an integration test can be built alone with the features and programs that it has in a whole run.
        let alone = |target: &Target| {
            (target.kind() == "test" && target.required_features.is_empty()).then(|| format!("--test={}", target.name))
        };
        let chosen =
            wanted.map(alone).collect::<Option<Vec<_>>>().filter(|some| suite.only.is_some() && !some.is_empty());
        let command = suite.cargo("build").args(["--profile=test", "--examples", "--keep-going", "--quiet"]);
        let command = command.arg("--message-format=json").args(chosen.unwrap_or(vec!["--tests".into()]));
        let answer = suite.call(desk, &command.args(suite.choice(members, &[])))?;
        let build = Build::read(&answer);
        self.broken.extend(build::leaked(suite, desk, &answer)?);

        for member in members {
            let (shared, mut missing) = (variables::of_package(suite, desk.world, &build, member)?, Vec::new());
            for target in member.targets.iter().filter(|target| is_wanted(member, target)) {
                if let Some(binary) = build.test_binary(member, target) {
                    let mut variables = shared.clone();
                    variables.extend(
                        binary.ancestors().nth(2).map(|profile| variables::library_path(suite, &build, profile)),
                    );
                    if matches!(target.kind(), "test" | "bench") {
                        variables.extend(variables::programs(&build, member));
                    }
                    let (file, has_harness) =
                        (target.file(), member.has_harness(target, &desk.world.workspace.snapshot));
                    let itself = (target.name.clone(), (file.display().to_string(), None));
                    self.binaries.push(Binary {
                        label: target.label(&suite.label_of(member)),
                        harness: if has_harness { Harness::Libtest } else { Harness::Own },
                        argv: vec![binary.display().to_string()],
                        tests: Vec::from_iter((!has_harness).then_some(itself)),
                        folder: member.folder(),
                        variables,
                        file,
                    });
                } else if build.lacks_features(member, target) {
                    let reason = format!("needs the features `{}`", target.required_features.join("`, `"));
                    let tests = sources.names(&target.file());
                    if !tests.is_empty() || target.kind() == "test" {
                        self.leave_out(&target.file(), reason, tests);
                    }
                } else {
                    missing.push(target);
                }
            }
            self.broken.extend(build.faults(suite, desk, member, &missing));
        }
        if let Some(output) = build.failure().filter(|_| self.broken.is_empty()) {
            self.broken.push(suite.broken(desk, suite.label(), output));
        }
        Ok(build)
    }

    fn add_doctests(&mut self, suite: &CargoSuite, desk: &mut Desk, members: &[Package], build: &Build) -> Result<()> {
        let (unbuilt, built): (Vec<_>, Vec<_>) =
            members.iter().partition(|member| self.broken.iter().any(|broken| broken.id == suite.label_of(member)));
        let libraries = built.into_iter().filter_map(|member| {
            let library = member.targets.iter().find(|target| target.doctest && target.kind() == "lib")?;
            Some((member, library, format!("{}/doc", suite.label_of(member)))).filter(|(.., label)| suite.wants(label))
        });
        let libraries: Vec<_> = libraries.collect();
        if libraries.is_empty() {
            return Ok(());
        }
        suite.toolchain.program("rustdoc")?;
        let answer = doctests::ask(suite, desk, members, &unbuilt)?;
        self.broken.extend(build::leaked(suite, desk, &answer)?);
        let mut commands = doctests::read(&answer.stdout);
        for (member, library, label) in libraries {
            let Some(args) = commands.remove(&member.folder()) else {
                self.broken.push(suite.broken(desk, label, answer.stderr.clone()));
                continue;
            };
            let mut variables = variables::of_package(suite, desk.world, build, member)?;
            let deps = args.iter().find_map(|arg| Path::new(arg.strip_prefix("dependency=")?).parent());
            variables.extend(deps.map(|profile| variables::library_path(suite, build, profile)));
            variables.insert("CARGO_CRATE_NAME".into(), library.name.replace('-', "_"));
            let (argv, folder, file) = ([vec!["rustdoc".into()], args].concat(), member.folder(), library.file());
            self.binaries.push(Binary {
                label,
                harness: Harness::Rustdoc,
                argv,
                variables,
                folder,
                file,
                tests: Vec::new(),
            });
        }
        Ok(())
    }

    fn name_tests(&mut self, suite: &CargoSuite, desk: &mut Desk, sources: &mut Sources) -> Result<()> {
        let mut unlisted: Vec<_> = self.binaries.iter_mut().filter(|binary| binary.harness != Harness::Own).collect();
        for (place, listed) in list_all(suite, desk, &unlisted)? {
            let binary = &mut *unlisted[place];
            let in_docs = |name: &String| match doctests::place(name) {
                Some((file, line)) => {
                    (packages::relative(&resolve(&suite.root.folder, file)).display().to_string(), Some(line))
                }
                None => (binary.file.display().to_string(), None),
            };
            match listed {
                Ok(names) => {
                    let places = match binary.harness {
                        Harness::Rustdoc => names.iter().map(in_docs).collect(),
                        _ => sources.locate(&binary.file, &names),
                    };
                    binary.tests = names.into_iter().zip(places).collect();
                }
                Err(output) => self.broken.push(suite.broken(desk, binary.label.clone(), output)),
            }
        }
        Ok(())
    }
}

/// A binary's tests, or else what it printed.
type Listed = Result<Vec<String>, String>;

/// On every core, because `rustdoc` parses a whole library to list it.
fn list_all(suite: &CargoSuite, desk: &mut Desk, binaries: &[&mut Binary]) -> Result<Vec<(usize, Listed)>> {
    let (world, next) = (desk.world, AtomicUsize::new(0));
    let work = |desk: &mut Desk| {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let turns = places.map_while(|place| Some((place, binaries.get(place)?)));
        turns.map(|(place, binary)| Ok((place, list(suite, desk, binary)?))).collect::<Result<Vec<_>>>()
    };
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    std::thread::scope(|scope| {
        let helpers = 1..cores.min(binaries.len() / BINARIES_FOR_A_WORKER);
        let helpers: Vec<_> = helpers.map(|_| scope.spawn(|| work(&mut world.desk()))).collect();
        let mut listed = work(desk)?;
        for helper in helpers {
            listed.extend(result_of(helper)?);
        }
        listed.sort_by_key(|(place, _)| *place);
        Ok(listed)
    })
}

/// A leak in start-up code doesn't stop this: it falls on each test as it runs.
fn list(suite: &CargoSuite, desk: &mut Desk, binary: &Binary) -> Result<Listed> {
    let flag = if binary.harness == Harness::Rustdoc { "--test-args=--list" } else { "--list" };
    let setting = Setting { timeout: Some(desk.world.workspace.config.timeout()), ..Setting::default() };
    let (mut stdout, mut stderr) = (Vec::new(), Clipped::default());
    let end = desk.run(&suite.start(binary).arg(flag), &setting, None, &mut stdout, Some(&mut stderr))?.exit.end;
    let names = output::listed(&String::from_utf8_lossy(&stdout)).filter(|_| end == End::Code(0));
    stderr.push(&stdout);
    let ending = match end {
        End::Code(code) => format!("exited {code}"),
        End::TimedOut => "timed out".into(),
        _ => "was ended".into(),
    };
    Ok(names.ok_or_else(|| format!("it {ending} before it had listed its tests\n{}", stderr.into_text())))
}
