//! Cargo: one suite for each workspace, one process for each test, and one for each library's doctests.

mod build;
mod catalog;
mod dependencies;
mod doctests;
mod output;
mod packages;
mod settings;
mod sources;
mod toolchain;
mod variables;
mod workspaces;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use gate_report::{Location, Outcome};
use gate_sandbox::{Access, End, Mount, Program, Role};

use super::discover::{Request, unavailable};
use super::{Broken, Case, Listing, OUT, Ran, Said, Suite};
use crate::Event;
use crate::cache::{self, digest};
use crate::host::Host;
use crate::world::{Clipped, Command, Desk, Lines, Setting, ToolOutput};
use catalog::{Binary, Catalog, Harness};
use dependencies::{CRATES, Dependencies};
use packages::Package;
use toolchain::Toolchain;
use workspaces::{MANIFEST, Root};

/// Comes before each `cargo` command. The lock file goes into the command's private layer on the tree, and
/// CARGO_TARGET_TMPDIR, which is fixed at compile time, leads to a folder that each test has to itself.
const SET_UP: &str = r#"set -e
[ -z "$1" ] || cp -p "$1" Cargo.lock
[ -L "$CARGO_TARGET_DIR/tmp" ] || { mkdir -p "$CARGO_TARGET_DIR"; ln -s "$2" "$CARGO_TARGET_DIR/tmp"; }
shift 2
exec "$@""#;
const TARGET_TMPDIR: &str = "/var/tmp";

struct CargoSuite {
    root: Root,
    toolchain: Toolchain,
    /// In the sandbox.
    cargo: PathBuf,
    compiler: Option<String>,
    /// Cargo's flags for them.
    features: Vec<String>,
    /// Keep ids unique where a package is met twice: one for each by name, and one for the rest.
    suffixes: BTreeMap<String, String>,
    suffix: String,
    /// The only ids that will be run, where that is known.
    only: Option<Vec<String>>,
    dependencies: Dependencies,
    binaries: Vec<Binary>,
}

pub fn suites(request: &mut Request) -> Result<Vec<Box<dyn Suite>>> {
    let roots = workspaces::find(&request.workspace.snapshot, &request.path, request.declared);
    if roots.is_empty() && request.declared {
        return Err(request.error("there is no Cargo.toml at, above or below this suite's `path`"));
    } else if roots.is_empty() {
        return Ok(Vec::new());
    }
    let crates =
        Mount { host: request.workspace.slot.folder(CRATES.0)?, at: CRATES.1.into(), access: Access::ReadOnly };
    if !request.equipment.mounts.contains(&crates) {
        request.equipment.mounts.push(crates);
    }
    let warned = request.equipment.warnings.len();
    let suites =
        roots.into_iter().map(|root| suite(request, root).unwrap_or_else(|error| unavailable(&error))).collect();
    if request.flavor.race || request.flavor.cover {
        request.equipment.warnings.push("--race and --cover apply to Go; Cargo's tests are built as usual".into());
    }
    if !request.declared && !request.workspace.config.suite.is_empty() {
        // Only the toolchain was wanted, for other suites' tests.
        request.equipment.warnings.truncate(warned);
    }
    Ok(suites)
}

fn suite(request: &mut Request, root: Root) -> Result<Box<dyn Suite>> {
    let (config, equipment) = (request.config, &mut *request.equipment);
    let toolchain = Toolchain::find(request.workspace, &root.folder, equipment)?;
    let Some(compiler) = equipment.env.get("CC").and_then(|name| name.to_str()) else {
        bail!("Rust links with a C compiler, and none here works; install gcc and the C library's headers");
    };
    if let Some(program) = equipment.programs.get(compiler).filter(|_| Host::system_program("cc").is_none()) {
        equipment.programs.insert("cc".into(), program.clone());
    }
    let cargo = match (&toolchain.path, equipment.programs.get("cargo")) {
        (None, Some(Program::Link(inside))) => inside.clone(),
        _ => toolchain.program("cargo")?.into(),
    };
    let mut features: Vec<_> = config.features.iter().map(|name| format!("--features={name}")).collect();
    features.extend(config.all_features.then(|| "--all-features".into()));
    features.extend(config.no_default_features.then(|| "--no-default-features".into()));
    let compiler = equipment.versions.get("cc").cloned();
    let mut claim = |name: &str, folder| request.suffix(&format!("cargo {name}"), folder);
    let suffixes = root.packages.iter().map(|(name, folder)| (name.clone(), claim(name, folder))).collect();
    let suffix = claim(&root.folder.join(MANIFEST).display().to_string(), &root.folder);
    let (only, dependencies, binaries) = Default::default();
    Ok(Box::new(CargoSuite {
        root,
        toolchain,
        cargo,
        compiler,
        features,
        suffixes,
        suffix,
        only,
        dependencies,
        binaries,
    }))
}

impl CargoSuite {
    /// The id of a fault that is no one package's.
    fn label(&self) -> String {
        format!("{}{}", self.root.folder.join(MANIFEST).display(), self.suffix)
    }

    fn label_of(&self, package: &Package) -> String {
        format!("{}{}", package.name, self.suffixes.get(&package.name).unwrap_or(&self.suffix))
    }

    /// Whether a test of the binary with this label may be run.
    fn wants(&self, label: &str) -> bool {
        self.is_asked_for(|asked| asked == label)
    }

    fn wants_any_of(&self, package: &str) -> bool {
        self.is_asked_for(|asked| asked.split('/').zip(package.split('/')).all(|(a, b)| a == b))
    }

    /// An id with no test's name stood for something that did not build, which may have kept anything from running.
    fn is_asked_for(&self, matches: impl Fn(&str) -> bool) -> bool {
        let is_match = |id: &String| id.split_once("::").is_none_or(|(label, _)| matches(label));
        self.only.as_ref().is_none_or(|ids| ids.iter().any(is_match))
    }

    /// This suite's target folder, relative to the slot's `out`.
    fn out(&self) -> PathBuf {
        format!("cargo-{}", &digest(&(&self.root.folder, &self.root.part, &self.features))[..8]).into()
    }

    fn record(&self, desk: &Desk, kind: &str) -> PathBuf {
        desk.world.workspace.slot.path.join(self.out()).with_extension(kind)
    }

    /// Changes with anything that a listing or a binary is made from. None if that can't be known.
    fn inputs(&self, desk: &Desk) -> Option<String> {
        let (world, workspace) = (desk.world, desk.world.workspace);
        let setup =
            (&self.toolchain, &self.compiler, &world.environment, &world.layout.only_programs, world.level.as_str());
        let tree = (&workspace.snapshot.digest, &self.suffixes, &self.suffix, &self.dependencies);
        workspace.config.tree.include.is_empty().then(|| digest(&(setup, tree)))
    }

    fn with_toolchain(&self, command: Command) -> Command {
        let command = Command { path: self.toolchain.path.clone(), ..command };
        self.dependencies.home.iter().fold(command, |command, home| command.env("CARGO_HOME", home))
    }

    /// A `cargo` command in the workspace's folder, which can't reach for the network.
    fn cargo(&self, verb: &str) -> Command {
        let (target, lock) = (Path::new(OUT).join(self.out()), self.dependencies.lock.clone().unwrap_or_default());
        let mut command = Command::new(["sh", "-c", SET_UP, "sh"], &self.root.folder).arg(lock).arg(TARGET_TMPDIR);
        command = command.arg(&self.cargo).args([verb, "--offline", "--color=never"]);
        if let Some(home) = &self.dependencies.home {
            // Given this way, it outranks a mirror that the project's own config names.
            command = command.arg("--config").arg(home.join("config.toml"));
        }
        self.with_toolchain(command.env("CARGO_TARGET_DIR", &target).env("CARGO_BUILD_BUILD_DIR", &target))
    }

    /// Cargo's flags for the suite's members, less some, and its features.
    fn choice(&self, members: &[Package], without: &[&Package]) -> Vec<String> {
        let (left, kept): (Vec<_>, Vec<_>) = members.iter().partition(|one| without.iter().any(|out| out.id == one.id));
        let mut flags = self.features.clone();
        if self.root.part.is_some() {
            flags.extend(kept.iter().map(|member| format!("--package={}", member.name)));
        } else {
            flags.push("--workspace".into());
            flags.extend(left.iter().map(|member| format!("--exclude={}", member.name)));
        }
        flags
    }

    fn call(&self, desk: &mut Desk, command: &Command) -> Result<ToolOutput> {
        desk.tool(command, Role::Build)
    }

    fn broken(&self, desk: &Desk, id: String, output: String) -> Broken {
        let (folder, snapshot) = (self.root.folder.clone(), &desk.world.workspace.snapshot);
        Broken { id, location: output::first_error(&output, &folder, snapshot), output, folder, ..Broken::default() }
    }

    /// What starts a binary as Cargo would, before any argument that picks tests.
    fn start(&self, binary: &Binary) -> Command {
        let folder = if binary.harness == Harness::Rustdoc { &self.root.folder } else { &binary.folder };
        let env = binary.variables.iter().map(|(name, value)| (name.clone(), value.into())).collect();
        self.with_toolchain(Command { env, ..Command::new(&binary.argv, folder) })
    }

    fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for (target, binary) in self.binaries.iter().enumerate() {
            cases.extend(binary.tests.iter().map(|(name, (file, line))| Case {
                id: format!("{}::{name}", binary.label),
                name: name.clone(),
                target,
                folder: binary.folder.clone(),
                location: Some(Location { file: file.clone(), line: *line }),
                // rustdoc splits a filter at its spaces, so it can't be asked for one doctest.
                group: (binary.harness == Harness::Rustdoc).then(|| binary.label.clone()),
                ..Case::default()
            }));
        }
        cases
    }
}

impl Suite for CargoSuite {
    fn narrow(&mut self, ids: &[String]) {
        self.only = Some(ids.into());
    }

    fn list(&mut self, desk: &mut Desk) -> Result<Listing> {
        let workspace = desk.world.workspace;
        match dependencies::settle(self, desk)? {
            Ok(dependencies) => self.dependencies = dependencies,
            Err(broken) => return Ok(Listing { broken: vec![*broken], ..Listing::default() }),
        }
        let (record, inputs) = (self.record(desk, "catalog"), self.inputs(desk));
        let known = inputs.as_ref().and_then(|inputs| cache::recall::<Catalog>(&record, inputs));
        let catalog = match known.filter(|known| known.is_intact(workspace)) {
            Some(known) => known,
            None => {
                (workspace.context.observer)(Event::Building(&self.label()));
                let made = Catalog::make(self, desk)?;
                let inputs = inputs.filter(|_| made.broken.is_empty() && self.only.is_none());
                inputs.map_or(Ok(()), |inputs| cache::remember(&record, &inputs, &made))?;
                made
            }
        };
        self.binaries = catalog.binaries;
        Ok(Listing { cases: self.cases(), broken: catalog.broken, left_out: catalog.left_out })
    }

    fn command(&self, cases: &[&Case]) -> Command {
        let binary = &self.binaries[cases[0].target];
        match binary.harness {
            Harness::Own => self.start(binary),
            Harness::Rustdoc => self.start(binary).arg("--test-args=--show-output"),
            // Captured output is lost if a test hangs or aborts, so it is captured only to tell several tests' apart.
            Harness::Libtest => (self.start(binary).args(["--show-output", "--test-threads=1", "--exact"]))
                .args((cases.len() == 1).then_some("--nocapture"))
                .args(cases.iter().map(|case| &case.name)),
        }
    }

    fn run(&self, cases: &[&Case], desk: &mut Desk, setting: &Setting) -> Result<Ran> {
        let (command, harness) = (self.command(cases), self.binaries[cases[0].target].harness);
        let snapshot = &desk.world.workspace.snapshot;
        // A doctest's panic gives a line of the program that rustdoc made.
        let locate =
            |place: &str| output::location(place, &self.root.folder, snapshot).filter(|_| harness != Harness::Rustdoc);
        if harness == Harness::Own {
            let mut printed = Clipped::default();
            let trial = desk.test(&command, setting, &mut printed)?;
            let mut said = Said { output: printed.into_text(), ..Said::default() };
            if let End::Code(code) = trial.exit.end {
                said.outcome = Some(if code == 0 { Outcome::Pass } else { Outcome::Fail });
                let (reason, location) = output::why_it_failed(&said.output, &locate);
                (said.reason, said.location) = (reason.or(Some(format!("exit {code}"))), location);
            }
            return Ok(Ran { trial, said: vec![said] });
        }
        let mut reader = output::Reader::new(cases);
        let mut lines = Lines::new(|line| reader.take(line));
        let trial = desk.test(&command, setting, &mut lines)?;
        lines.finish();
        Ok(Ran { trial, said: reader.finish(&locate) })
    }

    fn is_test_file(&self, file: &Path) -> bool {
        let is_for_tests =
            |part: &std::ffi::OsStr| ["tests", "tests.rs", "benches", "testdata"].iter().any(|name| part == *name);
        file.strip_prefix(&self.root.folder).is_ok_and(|inside| inside.iter().any(is_for_tests))
            && !file.ends_with(MANIFEST)
    }
}
