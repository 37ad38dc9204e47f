//! The operator's files that the config lets in: `[tree] include`, and what a live stage needs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_config::Stage;
use gate_sandbox::paths::{HOME, TREE};
use gate_sandbox::{Access, Mount, files};
use gate_workspace::cache::{PRIVATE_COPIES, digest, give_to_sandbox};
use gate_workspace::common::resolve;
use gate_workspace::{Workspace, globs};

use crate::inputs::SandboxInputs;

/// Mounts each of those files read-only, wherever a test would look for it.
pub fn add(workspace: &Workspace, live: Option<&Stage>, inputs: &mut SandboxInputs) -> Result<()> {
    let config = &workspace.config;

    for entry in &config.tree.include {
        let fault = |message| config.source.error(entry.span(), message);
        let mut is_found = false;
        for path in globs::expand(workspace, entry).map_err(fault)? {
            let places = places(workspace, &path);
            let hides = |own| places.iter().any(|place| Path::new(own).starts_with(place));
            if hides(TREE) || hides(HOME) {
                let why =
                    format!("{path:?} would hide the tree or HOME; include something inside it");
                return Err(fault(why).into());
            }
            // A glob adds to the tree, and leaves what that has as it is.
            let is_in_tree = |inside: &Path| workspace.snapshot.has(inside);
            let is_needless = path != **entry && places[0].strip_prefix(TREE).is_ok_and(is_in_tree);
            is_found |= is_needless || show(workspace, &path, places, inputs)?;
        }
        if !is_found {
            let warning = format!("[tree] include names {}, which is not on this machine", **entry);
            inputs.warnings.push(warning);
        }
    }
    // One that is missing is reported when the stage's needs are checked.
    for path in live.iter().flat_map(|stage| &stage.needs.files) {
        if !workspace.snapshot.path.join(&workspace.project.folder).join(path).exists()
            || Path::new(path).is_absolute()
        {
            show(workspace, path, places(workspace, path), inputs)?;
        }
    }
    Ok(())
}

/// Where a test looks for this path. One under `~` is in the test's HOME, and under its own name
/// too.
fn places(workspace: &Workspace, path: &str) -> Vec<PathBuf> {
    let project = &workspace.project;
    let on_host = resolve(Path::new("/"), workspace.host.expand(path, &project.path()));
    let seen = match (path.strip_prefix("~/"), on_host.strip_prefix(&project.top)) {
        (Some(rest), _) => Path::new(HOME).join(rest),
        (None, Ok(inside)) => Path::new(TREE).join(inside),
        (None, Err(_)) => Path::new(TREE).join(&project.folder).join(path),
    };
    let mut places = vec![resolve(Path::new("/"), seen)];
    if !on_host.starts_with(&project.top) && !places.contains(&on_host) {
        places.push(on_host);
    }
    // HOME may be a link, and scripts name their files through it.
    let home = workspace.host.var("HOME").map(Path::new).filter(|home| home.is_absolute());
    let through_link = home.zip(path.strip_prefix("~/")).map(|(home, rest)| resolve(home, rest));
    places.extend(
        through_link.filter(|place| !place.starts_with(&project.top) && !places.contains(place)),
    );
    places
}

fn show(
    workspace: &Workspace,
    path: &str,
    mut places: Vec<PathBuf>,
    inputs: &mut SandboxInputs,
) -> Result<bool> {
    let Ok(mut host) = workspace.host.expand(path, &workspace.project.path()).canonicalize() else {
        return Ok(false);
    };
    if gate_sandbox::stand_in_owner().is_some() && is_closed_to_others(&host) {
        host = copy_for_sandbox_user(workspace, &host)
            .with_context(|| format!("copy {path} for the sandbox"))?;
    }
    // Two entries may name one file.
    places.retain(|at| inputs.mounts.iter().all(|mount| mount.at != *at || mount.host != host));
    inputs.mounts.extend(places.into_iter().map(|at| Mount {
        host: host.clone(),
        at,
        access: Access::ReadOnly,
    }));
    Ok(true)
}

fn is_closed_to_others(path: &Path) -> bool {
    let closed = |path: &Path| {
        path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o004 == 0)
    };
    closed(path)
        || path.read_dir().into_iter().flatten().flatten().any(|entry| closed(&entry.path()))
}

/// Root's tests run as `nobody`, who could not read what root has asked to show.
fn copy_for_sandbox_user(workspace: &Workspace, source: &Path) -> Result<PathBuf> {
    let copy = workspace.work_dir.folder(PRIVATE_COPIES)?.join(digest(&source));
    files::remove(&copy)?;
    if source.is_dir() {
        std::fs::create_dir(&copy)?;
        files::copy_tree(source, &copy)?;
    } else if source.is_file() {
        std::fs::copy(source, &copy)?;
    } else {
        return Ok(source.into());
    }
    for entry in walkdir::WalkDir::new(&copy) {
        give_to_sandbox(entry?.path())?;
    }
    // Its time counts in a stored result.
    files::set_time(&copy, source.metadata()?.modified()?)?;
    Ok(copy)
}
