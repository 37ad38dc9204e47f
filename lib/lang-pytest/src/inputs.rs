//! Brings an interpreter into the sandbox: its code and its packages, and none of the settings
//! beside them. Several suites may ask for the same one, so each path is added only once.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_suite::paths::{BIN, INSTALL_BINS, TREE, is_system};
use gate_suite::{
    OPTIONAL_TOOLS, OUT, Program, SandboxInputs, TRIPWIRES, WorkDir, Workspace, digest, files,
    in_tree, real_path, show_program,
};

use crate::interpreter::{Installation, Interpreter, venv_setting};
use crate::{driver, worktree};

const CODE: [&str; 6] = ["bin", "lib", "lib64", "include", "share", "pyvenv.cfg"];
/// Under these, and under HOME and its `.local`, `bin` and `lib` hold the operator's other programs
/// too.
const SHARED_PREFIXES: [&str; 5] = ["/", "/usr", "/usr/local", "/opt", "/opt/homebrew"];

/// An interpreter as a sandbox has it.
pub struct SandboxPython {
    /// A folder in the sandbox whose `python` and `python3` are this interpreter.
    pub bin: PathBuf,
    /// Some package is installed as a pointer into the checkout.
    pub is_editable: bool,
    /// Where it imports from.
    pub packages: Packages,
}

/// The folders that an interpreter imports packages from.
#[derive(Default)]
pub struct Packages {
    /// Those that a sandbox has.
    pub shown: Vec<PathBuf>,
    /// That of `pip install --user`, if the operator's Python reads it and a test's does not.
    pub hidden: Option<PathBuf>,
}

/// Adds an interpreter, its standard library and its packages to every sandbox. `folder` is where
/// in the tree it is used.
pub fn add_python(
    python: &Interpreter,
    folder: &Path,
    workspace: &Workspace,
    inputs: &mut SandboxInputs,
) -> Result<SandboxPython> {
    let bin = add_launchers(&python.program, &workspace.work_dir, inputs)?;
    let base = &python.base;
    let is_in_home = |home: &PathBuf| {
        [home.clone(), real_path(home.join(".local"))].contains(&real_path(&base.prefix))
    };
    let is_shared = SHARED_PREFIXES.iter().any(|shared| base.prefix == Path::new(shared))
        || workspace.host.home.as_ref().is_some_and(is_in_home);
    if is_shared || !base.executable.starts_with(base.prefix.join("bin")) {
        show_program(&program_name(&base.executable), &base.executable, workspace, inputs)?;
    } else {
        show_code(&base.prefix, inputs);
    }
    show_once(&base.library, inputs);
    if let Some(environment) = &python.environment {
        // Its scripts name it by whichever path it was made under.
        show_code(environment, inputs);
        show_code(&environment.canonicalize()?, inputs);
        files::hops(&python.program).skip(1).for_each(|hop| add_link_step(hop, base, inputs));
        add_scripts(environment, inputs)?;
    }
    let packages = show_packages(python, inputs)?;
    let mut pointers = Vec::new();
    for folder in &packages.shown {
        pointers.extend(editable_files(folder)?);
    }
    let checkout = worktree::installed_from(&workspace.project, &pointers);
    let is_editable = checkout.is_some();
    if let Some(checkout) = checkout.filter(|checkout| !checkout.starts_with(TREE)) {
        link_checkout_to_tree(workspace, checkout, Path::new(""), inputs);
        // Below `full` there are no such links, so each Python is told where the tree is.
        let site = driver::install_site(&workspace.work_dir, checkout)?;
        inputs.env.extend([("PYTHONPATH".into(), site.into()), ("GATE_TREE".into(), TREE.into())]);
    }
    let (major, minor, patch) = base.version;
    inputs.add_version_in("python", &format!("{major}.{minor}.{patch}"), Some(folder));
    Ok(SandboxPython { bin, is_editable, packages })
}

/// Makes a path on the way from a virtual environment to its Python lead there in the sandbox too.
fn add_link_step(hop: PathBuf, base: &Installation, inputs: &mut SandboxInputs) {
    let name = program_name(&hop);
    if is_system(&hop) {
        inputs.system_programs.insert(name);
    } else if is_in_managed_bin(&hop) {
        remove_launcher(&name, inputs);
        inputs.programs.entry(name).or_insert_with(|| Program::Link(base.executable.clone()));
    } else if !is_shown(&hop, inputs) {
        let is_base = |prefix: &&Path| prefix.canonicalize().is_ok_and(|real| real == base.prefix);
        match hop.ancestors().nth(2).filter(is_base) {
            // Python finds its library by this other name for its prefix.
            Some(prefix) => add_link(prefix.into(), base.prefix.clone(), inputs),
            None => add_link(hop, base.executable.clone(), inputs),
        }
    }
}

/// Whether a file is in a folder that the sandbox fills from `inputs.programs`. An environment that
/// was made in another gate's sandbox leads through that gate's `bin`.
fn is_in_managed_bin(file: &Path) -> bool {
    INSTALL_BINS.iter().chain([&BIN]).any(|bin| file.parent() == Some(Path::new(bin)))
}

/// Puts a virtual environment's own programs on `PATH`.
fn add_scripts(environment: &Path, inputs: &mut SandboxInputs) -> Result<()> {
    let reserved = [&TRIPWIRES[..], &OPTIONAL_TOOLS, &LAUNCHERS, &["gate"]].concat();
    for script in entries(&environment.join("bin"))? {
        let name = program_name(&script);
        let is_program = script
            .symlink_metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        if is_program && !reserved.contains(&name.as_str()) {
            inputs.programs.entry(name).or_insert(Program::Link(script));
        }
    }
    Ok(())
}

/// What is installed for one user is that user's own state, so it is shown only if pytest can't
/// start without it.
fn show_packages(python: &Interpreter, inputs: &mut SandboxInputs) -> Result<Packages> {
    let has_pytest = |folder: &PathBuf| folder.join("pytest").is_dir();
    let mut packages = Packages::default();
    if let Some(environment) = &python.environment {
        packages.shown.extend(
            entries(&environment.join("lib"))?.iter().map(|folder| folder.join("site-packages")),
        );
        if venv_setting(environment, "include-system-site-packages")?.as_deref() != Some("true") {
            return Ok(packages);
        }
    }
    let base = &python.base;
    let user = &base.user_packages;
    // Python looks in an environment first, then among the user's packages, then among its own.
    if has_pytest(user) && !packages.shown.iter().any(has_pytest) {
        show_once(user, inputs);
        packages.shown.push(user.clone());
        inputs.env.insert("PYTHONUSERBASE".into(), base.user_base.clone().into());
        let hole = format!("python:{}", user.display());
        if !inputs.holes.contains(&hole) {
            inputs.holes.push(hole);
        }
    } else if user.is_dir() && !base.packages.contains(user) {
        packages.hidden = Some(user.clone());
    }
    for folder in base.packages.iter().filter(|folder| folder.is_dir()) {
        show_once(folder, inputs);
        packages.shown.push(folder.clone());
    }
    Ok(packages)
}

fn show_code(prefix: &Path, inputs: &mut SandboxInputs) {
    for part in CODE.map(|part| prefix.join(part)).iter().filter(|part| part.exists()) {
        show_once(part, inputs);
    }
}

fn program_name(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into()
}

/// The names that start a suite's interpreter.
pub const LAUNCHERS: [&str; 2] = ["python", "python3"];

/// Writes the launchers, and returns their folder in the sandbox. The first suite's are also there
/// for every other command.
///
/// They are scripts. Python looks for its virtual environment beside the name that started it, so a
/// link won't do. And the environment's own `bin` can't go on `PATH`, where it would come before
/// the fakes.
fn add_launchers(python: &Path, work_dir: &WorkDir, inputs: &mut SandboxInputs) -> Result<PathBuf> {
    let folder = format!("pytest/bin-{}", &digest(&python)[..8]);
    let inside = Path::new(OUT).join(&folder);
    let python = python.to_str().context("the path of Python is not UTF-8")?;
    let script = format!("#!/bin/sh\nexec {} \"$@\"\n", shlex::try_quote(python)?);
    for name in LAUNCHERS {
        let file = work_dir.out()?.join(&folder).join(name);
        driver::write_if_changed(&file, script.as_bytes())?;
        fs::set_permissions(&file, Permissions::from_mode(0o755))?;
        inputs.programs.entry(name.into()).or_insert(Program::Link(inside.join(name)));
    }
    Ok(inside)
}

/// Frees a name that an interpreter is reached by. A launcher there would start itself, or another
/// suite's Python.
fn remove_launcher(name: &str, inputs: &mut SandboxInputs) {
    if matches!(inputs.programs.get(name), Some(Program::Link(target)) if target.starts_with(OUT)) {
        inputs.programs.remove(name);
    }
}

/// The text of each file in a folder of packages that may lead imports elsewhere.
pub fn editable_files(folder: &Path) -> Result<Vec<String>> {
    let may_redirect = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".pth") || (name.contains("editable") && name.ends_with(".py"))
    };
    // Python passes over one that it can't read, too.
    let texts =
        entries(folder)?.into_iter().filter(may_redirect).filter_map(|file| fs::read(file).ok());
    Ok(texts.map(|text| String::from_utf8_lossy(&text).into()).collect())
}

/// Editable installs name the checkout by its own path, so in a sandbox that path must lead to the
/// tree. A link for a whole folder would be in the way of a virtual environment inside, so each
/// entry gets one.
fn link_checkout_to_tree(
    workspace: &Workspace,
    checkout: &Path,
    folder: &Path,
    inputs: &mut SandboxInputs,
) {
    let names: BTreeSet<_> = workspace
        .snapshot
        .below(folder)
        .filter_map(|file| file.strip_prefix(folder).ok()?.iter().next())
        .collect();
    for entry in names.into_iter().map(|name| folder.join(name)) {
        let place = checkout.join(&entry);
        if !inputs.mounts.iter().any(|mount| mount.at.starts_with(&place)) {
            add_link(place, in_tree(&entry), inputs);
        } else if !is_shown(&place, inputs) {
            link_checkout_to_tree(workspace, checkout, &entry, inputs);
        }
    }
}

fn is_shown(path: &Path, inputs: &SandboxInputs) -> bool {
    inputs.mounts.iter().any(|mount| path.starts_with(&mount.at))
}

fn show_once(path: &Path, inputs: &mut SandboxInputs) {
    if !is_shown(path, inputs) {
        inputs.show(path);
    }
}

fn add_link(place: PathBuf, target: PathBuf, inputs: &mut SandboxInputs) {
    if inputs.links.iter().all(|(known, _)| *known != place) {
        inputs.links.push((place, target));
    }
}

/// The paths in a folder: none, if it is missing.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    listed.with_context(|| format!("list {}", folder.display()))
}
