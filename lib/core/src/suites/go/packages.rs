//! Lists a module's packages and their tests.
//!
//! The names come from the main program that `go` generates for each package. So listing runs none
//! of the project's code, and nothing that code prints can pass for a test.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_sandbox::Role;
use serde::{Deserialize, Serialize};

use super::graph::{Entry, FIELDS, Graph};
use super::{GoSuite, MAIN, ginkgo, host, output, sources, toolchain};
use crate::suites::Broken;
use crate::world::{Desk, ToolOutput, fetch};
use crate::{Event, cache};

/// In the slot's `out`, for where the build cache can't be used.
const LISTING_CACHE: &str = "go-listing";
/// How `go` says that it would have gone to the network.
const NOT_FETCHED: &str = "GOPROXY=off";

#[derive(Default, Serialize, Deserialize)]
pub struct Packages {
    /// A case's target is its package's place here.
    pub all: Vec<Package>,
    /// For building any of them.
    pub flags: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Package {
    pub import_path: String,
    /// As its `package` line has it.
    pub name: String,
    pub folder: PathBuf,
    pub test_files: Vec<String>,
    pub tests: Vec<Test>,
    /// Relative to the suite's folder of binaries. Those in one subfolder can be built in one go.
    pub binary: PathBuf,
    /// Why `go` could not list its tests.
    pub fault: Option<String>,
    /// Changes with anything in the tree that its binary is made from. None if that can't be known.
    pub inputs: Option<String>,
    /// Its binary holds C or assembly of the tree's.
    pub is_native: bool,
    /// The test that runs its Ginkgo suite.
    pub bootstrap: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Test {
    pub name: String,
    /// The file and line.
    pub defined: Option<(String, u32)>,
}

/// The inner error is a module that `go` can't load at all.
pub fn list(suite: &GoSuite, desk: &mut Desk) -> Result<Result<Packages, Box<Broken>>> {
    let workspace = desk.world.workspace;
    let (record, inputs) = (workspace.slot.path.join(suite.out()).with_extension("packages"), suite.inputs(desk));
    if let Some(packages) = inputs.as_ref().and_then(|inputs| cache::recall(&record, inputs)) {
        return Ok(Ok(packages));
    }
    workspace.tell(Event::Building(&suite.module.path));
    let mut command = suite.go("list").args(["-e", "-deps", "-test", FIELDS, &suite.module.pattern]);
    let mut answer = desk.tool(&command, Role::Toolchain)?;
    // Listing rewrites entries in the build cache, which fails where another user made them. And what a
    // bare run writes there doesn't last long enough to be read.
    let is_denied = answer.stderr.contains("permission denied") && answer.stderr.contains("go-build");
    if is_denied || (answer.succeeded && workspace.bare.is_some()) {
        let own = workspace.slot.folder("out")?.join(LISTING_CACHE);
        gate_sandbox::files::remove(&own).and_then(|()| std::fs::create_dir(&own)).context("make a cache for `go`")?;
        command = command.env("GOCACHE", Path::new(crate::suites::OUT).join(LISTING_CACHE));
        answer = desk.tool(&command, Role::Toolchain)?;
    }
    let is_unfetched = |answer: &ToolOutput| answer.stdout.contains(NOT_FETCHED) || answer.stderr.contains(NOT_FETCHED);
    if suite.module.has_dependencies && is_unfetched(&answer) {
        let fetched = fetch_modules(suite, desk);
        answer = desk.tool(&command, Role::Toolchain)?;
        // The fetch also fails for faults in the project's own packages, which their builds will report.
        if is_unfetched(&answer) {
            fetched?;
        }
    }
    if !answer.succeeded {
        let (id, folder) = (suite.labelled.module.clone(), suite.module.folder.clone());
        let location = output::first_location(&answer.stderr, &folder, &|file| workspace.snapshot.has(file));
        return Ok(Err(Box::new(Broken {
            target: None,
            id,
            output: answer.stderr,
            folder,
            location,
            leaks: answer.leaks,
        })));
    }
    let listed = serde_json::Deserializer::from_str(&answer.stdout).into_iter().collect::<Result<Vec<Entry>, _>>();
    let listed = listed.context("read what `go list` printed")?;
    let packages = describe(suite, desk, &listed)?;
    if let Some(inputs) = inputs.filter(|_| listed.iter().all(Entry::is_sound)) {
        cache::remember(&record, &inputs, &packages)?;
    }
    Ok(Ok(packages))
}

/// Loading the packages on the host downloads just the modules that they need.
fn fetch_modules(suite: &GoSuite, desk: &Desk) -> Result<()> {
    let (workspace, module) = (desk.world.workspace, &suite.module);
    let mut command = host::on_host(workspace.context.host, &suite.toolchain.go());
    command.current_dir(workspace.snapshot.path.join(&module.folder));
    command.args(["list", "-deps", "-test", "-f="]).args(&suite.flags).arg(&module.pattern);
    let pinned = |name| Some((name, desk.world.environment.get(name)?));
    command.envs(["GOMODCACHE", "CGO_ENABLED", "GOFLAGS"].into_iter().filter_map(pinned));
    command.env("GOCACHE", &suite.toolchain.build_cache);
    command.envs(module.workspace.iter().map(|work| ("GOWORK", workspace.snapshot.path.join(work))));
    fetch(workspace, &format!("the modules that {} needs", module.path), &mut command).map(drop)
}

fn describe(suite: &GoSuite, desk: &Desk, listed: &[Entry]) -> Result<Packages> {
    let (snapshot, graph) = (&desk.world.workspace.snapshot, Graph::new(desk.world, listed));
    let is_matched = |entry: &&Entry| !entry.r#match.is_empty() && !entry.import_path.ends_with(']');
    let mains: HashMap<_, _> =
        listed.iter().filter(|entry| !is_matched(entry)).map(|entry| (&*entry.import_path, entry)).collect();
    let mut namesakes: HashMap<&str, usize> = HashMap::new();
    let mut packages = Vec::new();
    for entry in listed.iter().filter(is_matched) {
        let folder = entry.folder().unwrap_or(&suite.module.folder).to_path_buf();
        let test_files = [&entry.test_go_files[..], &entry.x_test_go_files].concat();
        let (mut defined, mut running_specs) = (Vec::new(), Vec::new());
        for file in test_files.iter().map(|name| folder.join(name)).filter(|file| snapshot.has(file)) {
            let source = snapshot.text(&file)?;
            defined.extend(sources::tests_in(&source, &file));
            running_specs.extend(sources::tests_calling(&source, "RunSpecs"));
        }
        let main_path = format!("{}.test", entry.import_path);
        let main = mains.get(main_path.as_str());
        let generated = main.filter(|main| main.error.is_none()).and_then(|main| main.go_files.first());
        let (names, fault) = match generated {
            Some(file) => (names_in_main(&read_generated(suite, desk, file)?), None),
            None if test_files.is_empty() => (Vec::new(), None),
            // Its build will say what is wrong. Until then, filters go by the names in the source.
            None => {
                let fault = main.and_then(|main| main.error.as_ref()).or(entry.error.as_ref());
                let fault = fault.map_or("`go list` did not describe its tests", |fault| &fault.message);
                (defined.iter().map(|test| test.name.clone()).collect(), Some(fault.into()))
            }
        };
        let mut defined: HashMap<_, _> = defined.into_iter().map(|test| (test.name, test.defined)).collect();
        let tests: Vec<_> =
            names.into_iter().map(|name| Test { defined: defined.remove(&name).flatten(), name }).collect();
        let bootstrap = bootstrap(entry, &tests, &running_specs);
        let top = if test_files.is_empty() { &entry.import_path } else { &main_path };
        let probe = bootstrap.as_ref().map(|_| ginkgo::PROBE);
        let inputs = graph.inputs(top).map(|inputs| cache::digest(&(inputs, probe)));
        let last = entry.import_path.rsplit('/').next().unwrap_or_default();
        let before = namesakes.entry(last).and_modify(|count| *count += 1).or_default();
        // `go` names the binary of a `/v2` package in more than one way, so that gets a folder to itself.
        let is_version = last.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok());
        let binary = Path::new(&format!("{}{before}", if is_version { last } else { "" })).join(format!("{last}.test"));
        let (import_path, name, is_native) = (entry.import_path.clone(), entry.name.clone(), graph.is_native(top));
        packages.push(Package {
            import_path,
            name,
            folder,
            test_files,
            tests,
            binary,
            fault,
            inputs,
            is_native,
            bootstrap,
        });
    }
    Ok(Packages { all: packages, flags: graph.flags })
}

/// The one test that calls `RunSpecs`, or else the only test, which may call it through a helper.
fn bootstrap(entry: &Entry, tests: &[Test], running_specs: &[String]) -> Option<String> {
    let is_dsl = |path: &String| {
        path.strip_prefix(ginkgo::MODULE).is_some_and(|rest| rest.is_empty() || rest.starts_with("/dsl/"))
    };
    entry.test_imports.iter().chain(&entry.x_test_imports).find(|path| is_dsl(path))?;
    let callers: Vec<_> = tests.iter().filter(|test| running_specs.contains(&test.name)).collect();
    match (&callers[..], tests) {
        (&[only], _) | (_, [only]) if only.name != MAIN => Some(only.name.clone()),
        _ => None,
    }
}

fn read_generated(suite: &GoSuite, desk: &Desk, file: &Path) -> Result<String> {
    if let Ok(inside) = file.strip_prefix(crate::suites::OUT) {
        let file = desk.world.workspace.slot.path.join("out").join(inside);
        return std::fs::read_to_string(file).context("read the test program that `go` generated");
    }
    let inside = file.strip_prefix(toolchain::BUILD_CACHE);
    let inside = inside.map_err(|_| crate::usage("[env] must leave GOCACHE to the gate; remove it there"))?;
    std::fs::read_to_string(suite.toolchain.build_cache.join(inside))
        .context("read the test program that `go` generated")
}

/// Its tables have a line `{"NAME", function},` for each test.
fn names_in_main(source: &str) -> Vec<String> {
    let (mut names, mut table) = (Vec::new(), "");
    for line in source.lines().map(str::trim) {
        if let Some(declared) = line.strip_prefix("var ") {
            table = declared.split(' ').next().unwrap_or_default();
        } else if let Some(entry) =
            line.strip_prefix("{\"").filter(|_| ["tests", "fuzzTargets", "examples"].contains(&table))
        {
            // A package and its `_test` package may each have a test of one name. They run as one.
            names.extend(entry.split('"').next().map(String::from));
        }
    }
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    if names.is_empty() && source.contains(".TestMain(m)") {
        names.push(MAIN.into());
    }
    names
}
