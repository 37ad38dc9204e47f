//! pytest: one suite for each project, collected once, with each test in a fork of that collection.

mod driver;
mod equip;
mod forks;
mod interpreter;
mod list;
mod records;
mod roots;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_config::SuiteKind;
use gate_report::Location;

use super::discover::{Request, unavailable};
use super::{Case, Listing, OUT, Ran, Suite};
use crate::cache::{digest, make_folders};
use crate::world::{Command, Desk, Lines, Setting, Workspace, in_tree};
use interpreter::Interpreter;
use roots::Root;

struct PytestSuite {
    root: Root,
    args: Vec<String>,
    python: PathBuf,
    /// Goes first on `PATH`.
    bin: PathBuf,
    /// The checkout's own path, if installed packages point there.
    checkout: Option<PathBuf>,
    /// Keeps ids unique where two suites overlap.
    suffix: String,
    /// A case's target is its file's place here. Each comes with its number of tests.
    files: Vec<(PathBuf, usize)>,
    /// For each test's name, the driver's second way to find it.
    places: HashMap<String, String>,
    /// Importing one of these ends the process.
    fatal_files: Vec<PathBuf>,
    refused: forks::Refused,
}

pub fn suites(request: &mut Request) -> Result<Vec<Box<dyn Suite>>> {
    let (workspace, path) = (request.workspace, &request.path);
    let mut roots = roots::find(workspace, path)?;
    if roots.is_empty() && request.declared {
        // Arguments may name other files, such as doctests.
        let has_python = workspace.snapshot.has(path) || workspace.snapshot.ending(path, ".py").next().is_some();
        if !has_python && request.config.args.is_empty() {
            return Err(request.error("there is no Python file at or below this suite's `path`"));
        }
        roots.push(roots::at(&workspace.snapshot, path)?);
    }
    let suite =
        |root| PytestSuite::new(root, request).map_or_else(|error| unavailable(&error), |suite| Box::new(suite));
    Ok(roots.into_iter().map(suite).collect())
}

/// Suites whose paths overlap may list the same test, and get the same answer here.
fn outermost(path: &Path, request: &Request) -> PathBuf {
    let Workspace { config, project, .. } = request.workspace;
    let suites = config.suite.iter().filter(|suite| suite.kind == SuiteKind::Pytest);
    let paths: Vec<_> = suites.map(|suite| project.folder.join(&suite.path.0)).collect();
    let is_claimed = |folder: &&Path| paths.len() > 1 && paths.iter().any(|path| path == folder);
    path.ancestors().filter(is_claimed).last().unwrap_or(path).into()
}

impl PytestSuite {
    fn new(root: Root, request: &mut Request) -> Result<Self> {
        let workspace = request.workspace;
        let python = Interpreter::find(workspace, &root.folder)?;
        let shown = equip::show(&python, workspace, request.equipment)?;
        Ok(Self {
            args: request.config.args.clone(),
            python: python.program,
            bin: shown.bin,
            checkout: shown.is_editable.then(|| workspace.project.top.clone()),
            suffix: request.suffix(&format!("pytest {}", outermost(&root.path, request).display()), &root.path),
            root,
            files: Vec::new(),
            places: HashMap::new(),
            fatal_files: Vec::new(),
            refused: forks::Refused::default(),
        })
    }

    /// pytest's name for a test, with its file's path from the top of the tree.
    fn id(&self, name: &str) -> String {
        let (file, rest) = name.split_at(name.find("::").unwrap_or(name.len()));
        let is_whole_suite = matches!(file, "" | ".");
        let path = if is_whole_suite { self.root.path.join("pytest") } else { self.root.folder.join(file) };
        format!("{}{}{rest}", path.display(), self.suffix)
    }

    /// Relative to the slot's `out`.
    fn bytecode(&self) -> PathBuf {
        Path::new("pytest").join(format!("bytecode-{}", &digest(&(&self.root, &self.args, &self.python))[..8]))
    }

    /// With `only`, no other file is imported.
    fn driver(&self, mode: &str, only: Option<&Path>, cases: &[&Case]) -> Command {
        let (root, driver) = (&self.root, Path::new(OUT).join(driver::folder()));
        let mut orders: Vec<(&str, OsString)> =
            vec![("--top", in_tree(Path::new("")).into()), ("--bytecode", Path::new(OUT).join(self.bytecode()).into())];
        orders.extend(self.checkout.iter().map(|checkout| ("--checkout", checkout.into())));
        orders.extend(self.fatal_files.iter().chain(&root.inner).map(|path| ("--skip", path.into())));
        orders.extend(only.map(|file| ("--only", file.into())));
        orders.extend(cases.iter().map(|case| ("--test", format!("{} {}", self.places[&case.name], case.name).into())));
        let config = root.config.as_deref().map_or(driver.join(driver::NO_CONFIG), in_tree);
        let command = Command::new([self.python.clone(), driver.join(driver::MAIN)], &root.folder)
            .arg(mode)
            .args(orders.into_iter().flat_map(|(name, value)| [name.into(), value]))
            .args(["--", "--rootdir=.", "--confcutdir=.", "--continue-on-collection-errors", "-c"])
            .arg(config)
            .args((root.path != root.folder).then(|| in_tree(&root.path)))
            .args(&self.args)
            .env("PYTHONDONTWRITEBYTECODE", "1")
            // The order of a set must not move a verdict, nor differ between the listing and a test.
            .env("PYTHONHASHSEED", "0");
        Command { path: Some(self.bin.clone()), dumps_on_quit: true, ..command }
    }
}

impl Suite for PytestSuite {
    fn list(&mut self, desk: &mut Desk) -> Result<Listing> {
        let slot = &desk.world.workspace.slot;
        driver::install(slot)?;
        make_folders(&slot.folder("out")?.join(self.bytecode()))?;
        let (tests, broken) = list::list(self, desk)?;
        let (mut cases, mut targets) = (Vec::new(), HashMap::new());
        self.files.clear();
        for list::Test { name, place, file, location } in tests {
            let target = *targets.entry(file.clone()).or_insert(self.files.len());
            if target == self.files.len() {
                self.files.push((file.clone(), 0));
            }
            self.files[target].1 += 1;
            self.places.insert(name.clone(), place);
            let location = location.or(Some(Location { file: file.to_string_lossy().into(), line: None }));
            let folder = file.parent().unwrap_or(&file).into();
            cases.push(Case { id: self.id(&name), name, target, folder, location, ..Case::default() });
        }
        Ok(Listing { cases, broken, ..Listing::default() })
    }

    fn command(&self, cases: &[&Case]) -> Command {
        self.driver("run", Some(&self.files[cases[0].target].0), cases)
    }

    fn run(&self, cases: &[&Case], desk: &mut Desk, setting: &Setting) -> Result<Ran> {
        let (file, tests_in_file) = &self.files[cases[0].target];
        let shared_file = (*tests_in_file > cases.len()).then_some(file.as_path());
        let mut reader = records::Reader::new(cases.len(), &desk.world.workspace.snapshot);
        let mut lines = Lines::new(|line| reader.take(line));
        let trial = forks::run(self, &self.command(cases), shared_file, desk, setting, &mut lines)?;
        lines.finish();
        Ok(Ran { said: reader.finish(trial.exit.end), trial })
    }

    fn is_test_file(&self, file: &Path) -> bool {
        let in_tests = file.iter().any(|part| part == "tests" || part == "test" || part == "testdata");
        let is_tests_own = in_tests || roots::is_named_like_a_test(file) || file.ends_with("conftest.py");
        file.starts_with(&self.root.folder) && is_tests_own
    }
}
