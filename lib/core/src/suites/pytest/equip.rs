//! Shows an interpreter in the sandbox: its code and its packages, and none of the settings beside them.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_sandbox::Program;
use gate_sandbox::paths::{INSTALL_BINS, TREE, is_system};

use super::driver;
use super::interpreter::{Interpreter, setting};
use crate::cache::digest;
use crate::suites::OUT;
use crate::world::programs::{OPTIONAL_TOOLS, TRIPWIRES};
use crate::world::{Equipment, Workspace, in_tree, show_program};

const CODE: [&str; 6] = ["bin", "lib", "lib64", "include", "share", "pyvenv.cfg"];
const NAMES: [&str; 2] = ["python", "python3"];
const MOST_LINKS: usize = 16;

pub struct Shown {
    /// A folder in the sandbox whose `python` and `python3` are this interpreter.
    pub bin: PathBuf,
    /// Some package is installed as a pointer into the checkout.
    pub is_editable: bool,
}

pub fn show(python: &Interpreter, workspace: &Workspace, equipment: &mut Equipment) -> Result<Shown> {
    let base = &python.base;
    let bin = add_launchers(python, workspace, equipment)?;
    show_installation(python, workspace, equipment)?;
    let mut packages = Vec::new();
    let mut sees_base = true;
    if let Some(environment) = &python.environment {
        show_environment(python, environment, equipment)?;
        packages.extend(entries(&environment.join("lib"))?.into_iter().map(|folder| folder.join("site-packages")));
        sees_base = setting(environment, "include-system-site-packages")?.is_some_and(|value| value == "true");
    }
    if sees_base {
        for folder in base.packages.iter().chain([&base.user_packages]).filter(|folder| folder.is_dir()) {
            show_once(folder, equipment);
            packages.push(folder.clone());
        }
        if base.user_packages.is_dir() {
            equipment.env.insert("PYTHONUSERBASE".into(), base.user_base.clone().into());
        }
    }
    let is_editable = point_into(&packages, &workspace.project.top)?;
    if is_editable {
        lead_to_tree(workspace, Path::new(""), equipment)?;
    }
    let version = format!("{}.{}.{}", base.version.0, base.version.1, base.version.2);
    let versions = equipment.versions.entry("python".into()).or_default();
    if !versions.split(", ").any(|known| known == version) {
        *versions += &format!("{}{version}", if versions.is_empty() { "" } else { ", " });
    }
    Ok(Shown { bin, is_editable })
}

/// Python looks for its virtual environment beside the name that started it, so a link won't do.
/// And the environment's own `bin` can't go on `PATH`, where it would come before the fakes.
fn add_launchers(python: &Interpreter, workspace: &Workspace, equipment: &mut Equipment) -> Result<PathBuf> {
    let folder = Path::new("pytest").join(format!("bin-{}", &digest(&python.program)[..8]));
    let program = python.program.to_str().context("the path of Python is not UTF-8")?;
    let script = format!("#!/bin/sh\nexec {} \"$@\"\n", shlex::try_quote(program)?);
    for name in NAMES {
        let file = workspace.slot.folder("out")?.join(&folder).join(name);
        driver::keep(&file, script.as_bytes())?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
        // A launcher that stood in for the system's own program would start itself.
        let launcher = Program::Link(Path::new(OUT).join(&folder).join(name));
        if !hops(&python.program).any(|hop| is_in_install_bin(&hop) && hop.ends_with(name)) {
            equipment.programs.entry(name.into()).or_insert(launcher);
        }
    }
    Ok(Path::new(OUT).join(folder))
}

fn show_installation(python: &Interpreter, workspace: &Workspace, equipment: &mut Equipment) -> Result<()> {
    let base = &python.base;
    // Under these, `bin` and `lib` hold the operator's other programs too.
    let homes = workspace.context.host.home.iter().flat_map(|home| [home.clone(), home.join(".local")]);
    let mut shared = homes.chain(["/", "/usr", "/usr/local", "/opt", "/opt/homebrew"].map(PathBuf::from));
    if shared.any(|prefix| prefix == base.prefix) || !base.executable.starts_with(base.prefix.join("bin")) {
        let name = base.executable.file_name().unwrap_or_default().to_string_lossy();
        show_program(&name, &base.executable, workspace, equipment)?;
    } else {
        show_code(&base.prefix, equipment);
    }
    show_once(&base.library, equipment);
    Ok(())
}

fn show_environment(python: &Interpreter, environment: &Path, equipment: &mut Equipment) -> Result<()> {
    // Its scripts name it by whichever path it was made under.
    show_code(environment, equipment);
    show_code(&environment.canonicalize()?, equipment);
    let executable = &python.base.executable;
    for hop in hops(&python.program).skip(1) {
        let (Some(folder), Some(name)) = (hop.parent(), hop.file_name()) else { continue };
        let name = name.to_string_lossy().into_owned();
        if is_system(&hop) {
            equipment.system_programs.insert(name);
        } else if is_in_install_bin(&hop) {
            equipment.programs.entry(name).or_insert_with(|| Program::Link(executable.clone()));
        } else if is_shown(&hop, equipment) {
        } else if let Some(prefix) =
            folder.parent().filter(|up| up.canonicalize().is_ok_and(|up| up == python.base.prefix))
        {
            // Python finds its library by this other name for its prefix.
            add_link(prefix.into(), python.base.prefix.clone(), equipment);
        } else {
            add_link(hop, executable.clone(), equipment);
        }
    }
    for script in entries(&environment.join("bin"))? {
        let name = script.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_reserved = TRIPWIRES.iter().chain(&OPTIONAL_TOOLS).chain(&["gate"]).any(|reserved| *reserved == name);
        let is_program =
            script.symlink_metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        if is_program && !is_reserved && !NAMES.contains(&&*name) {
            equipment.programs.entry(name).or_insert(Program::Link(script));
        }
    }
    Ok(())
}

/// A path, and each that its links lead through.
fn hops(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |path: &PathBuf| {
        let next = path.parent()?.join(path.read_link().ok()?);
        let goes_up = next.iter().any(|part| part == "..");
        Some(if goes_up { next.parent()?.canonicalize().ok()?.join(next.file_name()?) } else { next })
    };
    std::iter::successors(Some(path.into()), follow).take(MOST_LINKS)
}

fn is_in_install_bin(path: &Path) -> bool {
    INSTALL_BINS.iter().any(|bin| path.parent() == Some(Path::new(bin)))
}

fn show_code(prefix: &Path, equipment: &mut Equipment) {
    CODE.iter().map(|part| prefix.join(part)).filter(|part| part.exists()).for_each(|part| show_once(&part, equipment));
}

fn is_shown(path: &Path, equipment: &Equipment) -> bool {
    equipment.mounts.iter().any(|mount| path.starts_with(&mount.at))
}

fn show_once(path: &Path, equipment: &mut Equipment) {
    if !is_shown(path, equipment) {
        equipment.show(path);
    }
}

fn add_link(place: PathBuf, target: PathBuf, equipment: &mut Equipment) {
    if equipment.links.iter().all(|(known, _)| *known != place) {
        equipment.links.push((place, target));
    }
}

/// Whether any of the files that editable installs leave names the checkout.
fn point_into(packages: &[PathBuf], checkout: &Path) -> Result<bool> {
    let wanted = checkout.to_string_lossy();
    for folder in packages {
        for file in entries(folder)? {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let is_pointer = name.ends_with(".pth") || (name.contains("editable") && name.ends_with(".py"));
            // Python passes over one that it can't read, too.
            if is_pointer && fs::read(&file).is_ok_and(|text| String::from_utf8_lossy(&text).contains(&*wanted)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Makes the checkout's own path lead to the tree, for every Python that a test starts. A link for the
/// whole of it would be in the way of a virtual environment inside, so each entry gets one.
fn lead_to_tree(workspace: &Workspace, folder: &Path, equipment: &mut Equipment) -> Result<()> {
    let top = &workspace.project.top;
    if top.starts_with(TREE) {
        return Ok(());
    }
    let names: BTreeSet<_> =
        workspace.snapshot.below(folder).filter_map(|file| file.strip_prefix(folder).ok()?.iter().next()).collect();
    for entry in names.into_iter().map(|name| folder.join(name)) {
        let place = top.join(&entry);
        if !equipment.mounts.iter().any(|mount| mount.at.starts_with(&place)) {
            add_link(place, in_tree(&entry), equipment);
        } else if !is_shown(&place, equipment) {
            lead_to_tree(workspace, &entry, equipment)?;
        }
    }
    Ok(())
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    listed.with_context(|| format!("list {}", folder.display()))
}
