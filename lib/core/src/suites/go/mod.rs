//! Go: one suite for each module, one test binary for each package, one process for each test.

mod build;
pub mod cover;
pub mod lend;
mod modules;
mod output;
mod packages;
mod sources;
mod toolchain;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use super::discover::{Request, unavailable};
use super::{Broken, Case, Flavor, Listing, OUT, Ran, Suite};
use crate::cache::digest;
use crate::world::{Command, Desk, Lines, Setting};
use modules::Module;
use packages::Package;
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
    /// Keeps ids unique where a module is met twice.
    suffix: String,
    /// A case's target is its package's place here.
    packages: Vec<Package>,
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
        let suffix = request.suffix(&module.claim(), &module.folder);
        match toolchains.for_module(&module, request.workspace, request.equipment) {
            Ok(toolchain) => Box::new(GoSuite {
                module,
                toolchain,
                flags: flags.clone(),
                flavor: request.flavor,
                suffix,
                packages: Vec::new(),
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
        self.with_toolchain(command.args(&self.flags).env("GOPROXY", "off"))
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
        workspace.config.tree.include.is_empty().then(|| digest(&(self.setup(desk), &workspace.snapshot.digest)))
    }

    /// The inputs that are not in the tree.
    fn setup(&self, desk: &Desk) -> String {
        digest(&(&self.toolchain, &desk.world.environment, &desk.world.layout.only_programs, desk.world.level.as_str()))
    }

    fn label(&self, package: &Package) -> String {
        format!("{}{}", package.import_path, self.suffix)
    }

    fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for (target, package) in self.packages.iter().enumerate() {
            let (label, folder) = (self.label(package), &package.folder);
            let case = |id: String, name: &str| Case {
                id,
                name: name.into(),
                target,
                folder: folder.clone(),
                ..Case::default()
            };
            cases.extend(package.tests.is_empty().then(|| Case { build_only: true, ..case(label.clone(), &label) }));
            for test in &package.tests {
                cases.push(Case { location: test.location(), ..case(format!("{label}::{}", test.name), &test.name) });
            }
        }
        cases
    }
}

impl Suite for GoSuite {
    fn list(&mut self, desk: &mut Desk) -> Result<Listing> {
        match packages::list(self, desk)? {
            Ok(packages) => self.packages = packages,
            Err(broken) => return Ok(Listing { broken: vec![*broken], ..Listing::default() }),
        }
        let left_out = sources::left_out(desk.world, &self.module, &self.packages)?;
        Ok(Listing { cases: self.cases(), left_out, broken: Vec::new() })
    }

    fn build(&mut self, desk: &mut Desk, targets: &BTreeSet<usize>) -> Result<Vec<Broken>> {
        build::build(self, desk, targets)
    }

    fn command(&self, cases: &[&Case]) -> Command {
        let package = &self.packages[cases[0].target];
        // A Go function's name has nothing in it that a regular expression would read.
        let names: Vec<_> = cases.iter().map(|case| case.name.as_str()).collect();
        let mut command = Command::new([Path::new(OUT).join(self.out()).join(&package.binary)], &package.folder)
            .args(["-test.paniconexit0", "-test.v=test2json"])
            .arg(format!("-test.run=^({})$", names.join("|")));
        command.dumps_on_quit = true;
        if self.flavor.race {
            // Otherwise every process sleeps for a second as it exits.
            command = command.env("GORACE", "atexit_sleep_ms=0");
        }
        self.with_toolchain(command)
    }

    fn run(&self, cases: &[&Case], desk: &mut Desk, setting: &Setting) -> Result<Ran> {
        let mut command = self.command(cases);
        if let Some(timeout) = setting.timeout {
            command = command.arg(format!("-test.timeout={}ms", (timeout + GOS_TIMEOUT_IS_LATER_BY).as_millis()));
        }
        if self.flavor.cover {
            command = cover::record(desk.world.workspace, command)?;
        }
        let mut reader = output::Reader::new(cases);
        let mut lines = Lines::new(|line| reader.take(line));
        let trial = desk.test(&command, setting, &mut lines)?;
        lines.finish();
        let said = reader.finish(trial.exit.end, &|file| desk.world.workspace.snapshot.has(file));
        Ok(Ran { trial, said })
    }

    fn is_test_file(&self, file: &Path) -> bool {
        file.as_os_str().as_encoded_bytes().ends_with(b"_test.go") || file.iter().any(|part| part == "testdata")
    }
}
