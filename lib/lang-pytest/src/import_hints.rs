//! Says when a module that a test could not import is on this machine, and how to show it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_suite::paths::{TREE, is_system};
use gate_suite::{Context, Workspace, resolve};
use regex::Regex;
use serde::Deserialize;

use crate::inputs::{Packages, editable_files, entries};
use crate::interpreter::environment_at;
use crate::roots::name_of;

const MOST_HINTS: usize = 5;
const ENDINGS: [&str; 3] = [".py", ".pyc", ".so"];

/// A module that Python looked for in vain.
#[derive(Clone, Deserialize)]
pub struct MissingModule {
    name: String,
    /// Where it looked: relative to the top of the tree, or absolute.
    folders: Vec<PathBuf>,
}

impl MissingModule {
    /// Those that an output names, which may be another process's.
    pub fn named_in(output: &str, folder: &Path) -> Result<Vec<Self>> {
        let error = Regex::new(r"No module named '?(\w+)")?;
        Ok(error
            .captures_iter(output)
            .map(|found| Self { name: found[1].into(), folders: vec![folder.into()] })
            .collect())
    }
}

/// A hint for each of these modules that is on this machine and that the sandbox hides.
pub fn hints(
    missing: &[MissingModule],
    packages: &Packages,
    context: &Context,
) -> Result<Vec<String>> {
    let mut hints = Vec::new();
    for module in missing {
        hints.extend(hint(module, packages, context)?.filter(|hint| !hints.contains(hint)));
        if hints.len() == MOST_HINTS {
            break;
        }
    }
    Ok(hints)
}

/// The line of config that shows a path of the host.
pub fn include_line(workspace: &Workspace, path: &Path) -> String {
    let project = workspace.project.path();
    let mut above = project.ancestors().enumerate();
    let relative = above.find_map(|(ups, above)| {
        Some(Path::new(&"../".repeat(ups)).join(path.strip_prefix(above).ok()?))
    });
    format!("[tree] include = [{:?}]", relative.as_deref().unwrap_or(path))
}

fn hint(module: &MissingModule, packages: &Packages, context: &Context) -> Result<Option<String>> {
    let Context { workspace, sandbox, .. } = context;
    let top = &workspace.project.top;
    let name = &module.name;
    let is_mounted =
        |path: &Path| sandbox.layout.mounts.iter().any(|mount| path.starts_with(&mount.at));
    let is_copied = |inside: &Path| {
        workspace.snapshot.path.join(inside).exists() || is_mounted(&Path::new(TREE).join(inside))
    };
    let is_hidden = |file: &PathBuf| {
        !is_system(file) && !is_mounted(file) && !file.strip_prefix(top).is_ok_and(is_copied)
    };
    for folder in &module.folders {
        let Some(file) = module_in(&resolve(top, folder), name).filter(is_hidden) else { continue };
        let (path, why) = match file.strip_prefix(top) {
            Ok(inside) => (inside, "is not in the commit"),
            Err(_) if folder.is_absolute() => return Ok(Some(outside(name, &file))),
            Err(_) => (&*file, "is outside the repository"),
        };
        return Ok(Some(format!(
            "{} {why}, so {name} can't be imported. To show it: {}",
            path.display(),
            include_line(workspace, &file)
        )));
    }
    if name.contains('.') {
        return Ok(None);
    }
    if workspace.host.image.is_some() && environment_at(&workspace.project.path()).is_some() {
        return Ok(Some(format!(
            "your .venv is not used on an image; install {name} in the image"
        )));
    }
    let python_path = workspace.host.var("PYTHONPATH").filter(|_| {
        sandbox
            .environment
            .get("PYTHONPATH")
            .is_none_or(|it| Path::new(it).starts_with(gate_suite::OUT))
    });
    for folder in python_path.iter().flat_map(std::env::split_paths) {
        let folder = resolve(&workspace.host.cwd, folder);
        if let Some(file) = module_in(&folder, name) {
            let include = if is_hidden(&file) {
                format!(" and [tree] include = [{folder:?}]")
            } else {
                String::new()
            };
            let seen = folder
                .strip_prefix(top)
                .map_or(folder.clone(), |inside| Path::new(TREE).join(inside));
            let fix = format!("[env] set = {{ PYTHONPATH = {seen:?} }}{include}");
            return Ok(Some(format!(
                "{name} is on your PYTHONPATH, and tests inherit nothing. To show it: {fix}"
            )));
        }
    }
    if let Some(user) = &packages.hidden
        && (module_in(user, name).is_some() || editable_module(user, name)?.is_some())
    {
        return Ok(Some(format!(
            "{name} is from `pip install --user`, which tests don't see; \
             install it in a .venv of the project (it is in {})",
            user.display()
        )));
    }
    for folder in &packages.shown {
        if let Some(file) = editable_module(folder, name)?.filter(is_hidden) {
            return Ok(Some(outside(name, &file)));
        }
    }
    Ok(None)
}

fn outside(name: &str, file: &Path) -> String {
    format!(
        "{name} is outside the tree, so it can't be imported. \
         To show it: [tree] include = [{file:?}]"
    )
}

/// The file or package in `folder` that the last part of `name` stands for.
fn module_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let stem = name.rsplit('.').next()?;
    let is_code = |file: &PathBuf| ENDINGS.iter().any(|ending| name_of(file).ends_with(ending));
    // As for Python, a folder that can't be listed has no modules.
    let listed = |folder: &Path| entries(folder).unwrap_or_default().into_iter();
    let is_module = |entry: &PathBuf| {
        let is_package = || name_of(entry) == stem && listed(entry).any(|file| is_code(&file));
        name_of(entry).split('.').next() == Some(stem) && (is_code(entry) || is_package())
    };
    listed(folder).filter(is_module).min()
}

/// Where an editable install in this folder of packages has the module.
fn editable_module(packages: &Path, name: &str) -> Result<Option<PathBuf>> {
    // A `.pth` file has a folder on each line, and a finder has each module's path in quotes.
    let path = Regex::new(r"(?m)^(/.*?)\s*$|'(/[^']+)'")?;
    for text in editable_files(packages)? {
        for found in path.captures_iter(&text) {
            let group = |number| Some(Path::new(found.get(number)?.as_str()));
            let folder =
                group(1).or_else(|| group(2).filter(|path| name_of(path) == name)?.parent());
            if let Some(file) = folder.and_then(|folder| module_in(folder, name)) {
                return Ok(Some(file));
            }
        }
    }
    Ok(None)
}
