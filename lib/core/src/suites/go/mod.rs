//! Go: one suite for each module, one test binary for each package, one process for each test.

mod build;
mod cases;
pub mod cover;
mod ginkgo;
mod graph;
mod host;
pub mod lend;
mod modules;
mod output;
mod packages;
mod sources;
mod toolchain;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use super::discover::{Request, unavailable};
use super::{Broken, Case, Flavor, Listing, OUT, Ran, Suite};
use crate::cache::digest;
use crate::world::{Command, Desk, Lines, Setting, World};
use cases::Labelled;
use ginkgo::Specs;
use modules::Module;
use packages::{Package, Packages};
use toolchain::{Toolchain, Toolchains};

/// Stands for a package that has a `TestMain` and no tests.
const MAIN: &str = "TestMain";
/// The gate ends a late test first. Go's own timeout is set only so that `t.Deadline` has an answer.
const GOS_TIMEOUT_IS_LATER_BY: Duration = Duration::from_secs(5);

struct GoSuite {
    module: Module,
    toolchain: Toolchain,
    /// For `go list` and `go test` alike.
    flags: Vec<String>,
    flavor: Flavor,
    /// Ginkgo's label filter.
    labels: Option<String>,
    /// Of its table in the config.
    span: Range<usize>,
    labelled: Labelled,
    packages: Packages,
    /// By target.
    specs: HashMap<usize, Specs>,
    /// Each spec's place among its package's, by id.
    spec_places: HashMap<String, usize>,
    /// The targets that the listing has reported as broken.
    reported: BTreeSet<usize>,
    /// The only ids wanted, if they are known.
    only: Option<Vec<String>>,
}

pub fn suites(request: &mut Request) -> Result<Vec<Box<dyn Suite>>> {
    let modules = modules::find(&request.workspace.snapshot, &request.path)?;
    if modules.is_empty() && request.declared {
        return Err(request.error("there is no go.mod at, above or below this suite's `path`"));
    } else if modules.is_empty() {
        return Ok(Vec::new());
    }
    let toolchains = Toolchains::find(request.workspace, &modules, request.equipment)?;
    if request.flavor.race && cfg!(target_os = "linux") && !request.equipment.env.contains_key("CC") {
        bail!("--race needs a C compiler, and none here works; install gcc and the C library's headers");
    }
    if request.flavor.cover {
        cover::prepare(request.workspace, request.equipment)?;
    }
    let tags: Vec<_> = request.config.tags.iter().map(|tag| tag.0.as_str()).collect();
    let mut flags = Vec::from_iter((!tags.is_empty()).then(|| format!("-tags={}", tags.join(","))));
    flags.extend(request.flavor.race.then(|| "-race".into()));
    let suite = |module: Module| -> Box<dyn Suite> {
        let labelled = Labelled::claim(&module, request);
        match toolchains.for_module(&module, request.workspace, request.equipment) {
            Ok(toolchain) => Box::new(GoSuite {
                module,
                toolchain,
                flags: flags.clone(),
                flavor: request.flavor,
                labels: request.config.labels.clone(),
                span: request.config.span(),
                labelled,
                packages: Packages::default(),
                specs: HashMap::new(),
                spec_places: HashMap::new(),
                reported: BTreeSet::new(),
                only: None,
            }),
            Err(error) => unavailable(&error),
        }
    };
    Ok(modules.into_iter().map(suite).collect())
}

impl GoSuite {
    /// A `go` command in the module's folder, which can't reach for the network.
    fn go(&self, verb: &str) -> Command {
        let command = Command::new([self.toolchain.go()], &self.module.folder).arg(verb).args(["-buildvcs=false"]);
        // The fetch has checked every sum that go.sum doesn't hold.
        let command = self.with_toolchain(command.args(&self.flags).env("GOPROXY", "off").env("GOSUMDB", "off"));
        if self.module.workspace.is_some() { command } else { command.env("GOWORK", "off") }
    }

    fn go_test(&self) -> Command {
        self.go("test").args(self.flavor.cover.then_some("-cover")).args(&self.packages.flags)
    }

    /// A package's test binary, not yet told which tests to run.
    fn binary(&self, package: &Package) -> Command {
        let mut command = Command::new([Path::new(OUT).join(self.out()).join(&package.binary)], &package.folder)
            .args(["-test.paniconexit0", "-test.v=test2json"]);
        command.dumps_on_quit = true;
        if self.flavor.race {
            // Otherwise every process sleeps for a second as it exits.
            command = command.env("GORACE", "atexit_sleep_ms=0");
        }
        if package.bootstrap.is_some() {
            command = command.args(ginkgo::flags(self.labels.as_deref()));
        }
        self.with_toolchain(command)
    }

    fn with_toolchain(&self, command: Command) -> Command {
        let command = Command { path: Some(self.toolchain.root.join("bin")), ..command };
        if self.module.outside_workspace { command.env("GOWORK", "off") } else { command }
    }

    /// This suite's folder of binaries, relative to the slot's `out`.
    fn out(&self) -> PathBuf {
        format!("go-{}", &digest(&(&self.module.folder, &self.module.pattern, &self.flags, self.flavor))[..8]).into()
    }

    /// Changes with anything that a listing or a binary is made from. None if that can't be known.
    fn inputs(&self, desk: &Desk) -> Option<String> {
        let workspace = desk.world.workspace;
        workspace
            .config
            .tree
            .include
            .is_empty()
            .then(|| digest(&(self.setup(desk.world), &workspace.snapshot.digest, ginkgo::PROBE)))
    }

    /// The inputs that are not in the tree.
    fn setup(&self, world: &World) -> String {
        digest(&(&self.toolchain, &world.environment, &world.layout.only_programs, world.level.as_str()))
    }
}

impl Suite for GoSuite {
    fn narrow(&mut self, ids: &[String]) {
        self.only = Some(ids.to_vec());
    }

    fn list(&mut self, desk: &mut Desk) -> Result<Listing> {
        if self.labelled.suffixes.is_empty() {
            // It has no Go files here, so there is nothing to ask `go`.
            return Ok(Listing::default());
        }
        match packages::list(self, desk)? {
            Ok(packages) => self.packages = packages,
            Err(broken) => return Ok(Listing { broken: vec![*broken], ..Listing::default() }),
        }
        let left_out = sources::left_out(desk.world, &self.module, &self.packages.all)?;
        let (broken, focused) = self.list_specs(desk)?;
        Ok(Listing { cases: self.cases(&focused), left_out, broken })
    }

    fn stale(&self, world: &World, targets: &BTreeSet<usize>) -> BTreeSet<usize> {
        build::stale(self, world, &(targets - &self.reported))
    }

    fn build(&self, desk: &mut Desk, targets: &BTreeSet<usize>) -> Result<Vec<Broken>> {
        let broken = build::build(self, desk, &(targets - &self.reported))?;
        if self.flavor.cover {
            let built = targets.iter().filter(|target| broken.iter().all(|broken| broken.target != Some(**target)));
            let packages = built.map(|target| &self.packages.all[*target]);
            cover::record_untested(
                self,
                desk,
                &packages.filter(|package| package.tests.is_empty()).collect::<Vec<_>>(),
            )?;
        }
        Ok(broken)
    }

    fn command(&self, cases: &[&Case]) -> Command {
        let package = &self.packages.all[cases[0].target];
        let specs: Vec<_> = cases.iter().filter_map(|case| self.spec(case)).collect();
        let plain = cases.iter().filter(|case| self.spec(case).is_none()).map(|case| case.name.as_str());
        let names: Vec<_> = plain.chain(package.bootstrap.as_deref().filter(|_| !specs.is_empty())).collect();
        // A Go function's name has nothing in it that a regular expression would read. All of a large
        // package's names would not fit in one argument.
        let is_all = names.len() > 1 && names.len() == package.tests.len();
        let command = self.binary(package).args((!is_all).then(|| format!("-test.run=^({})$", names.join("|"))));
        command.args(self.specs.get(&cases[0].target).map(|all| all.selecting(&specs)).unwrap_or_default())
    }

    fn run(&self, cases: &[&Case], desk: &mut Desk, setting: &Setting) -> Result<Ran> {
        let (package, workspace) = (&self.packages.all[cases[0].target], desk.world.workspace);
        let mut command = self.command(cases);
        if let Some(timeout) = setting.timeout.map(|timeout| timeout + GOS_TIMEOUT_IS_LATER_BY) {
            command = command.arg(format!("-test.timeout={}ms", timeout.as_millis()));
            command = command.args(package.bootstrap.as_ref().map(|_| ginkgo::timeout_flag(timeout)));
        }
        if self.flavor.cover {
            command = cover::record(workspace, command)?;
        }
        let specs: Vec<_> = cases.iter().filter_map(|case| self.spec(case)).collect();
        let bootstrap = package.bootstrap.clone().filter(|_| !specs.is_empty());
        let bootstrap = bootstrap.map(|name| Case { name, folder: package.folder.clone(), ..Case::default() });
        let tests: Vec<_> = cases.iter().copied().filter(|case| self.spec(case).is_none()).chain(&bootstrap).collect();

        let (mut of_tests, mut of_specs) = (output::Reader::new(&tests), ginkgo::reader::Reader::new(&specs));
        let mut lines = Lines::new(|line| of_specs.take(line).into_iter().for_each(|rest| of_tests.take(rest)));
        let trial = desk.test(&command, setting, &mut lines)?;
        lines.finish();
        let exists = |file: &Path| workspace.snapshot.has(file);
        let mut of_tests = of_tests.finish(trial.exit.end, &exists);
        let bootstrap = bootstrap.as_ref().and_then(|_| of_tests.pop()).unwrap_or_default();
        let of_specs = of_specs.finish(&bootstrap, &package.folder, &exists);
        let (mut of_tests, mut of_specs) = (of_tests.into_iter(), of_specs.into_iter());
        let said =
            cases.iter().filter_map(|case| if self.spec(case).is_some() { of_specs.next() } else { of_tests.next() });
        Ok(Ran { trial, said: said.collect() })
    }

    fn is_test_file(&self, file: &Path) -> bool {
        file.as_os_str().as_encoded_bytes().ends_with(b"_test.go") || file.iter().any(|part| part == "testdata")
    }
}
