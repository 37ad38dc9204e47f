//! Works out, from a program's path and Cargo's variables, what Cargo has handed to its `runner`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::Target;
use gate_suite::{Handover, Host, Workspace, in_tree, output_of, real_path};

use crate::packages::{self, kind_of};
use crate::variables::LIBRARY_PATH;
use crate::workspaces::MANIFEST;

/// The starts of the names of the variables that Cargo and rustdoc set for a test.
const PASSED: [&str; 5] =
    ["CARGO_PKG_", "CARGO_BIN_EXE_", "CARGO_CRATE_NAME", "OUT_DIR", "RUSTDOC_DOCTEST_"];

/// What a program is.
pub struct Origin {
    /// What the ids of its tests start with.
    pub label: String,
    /// Its name, if it is one test and not libtest.
    pub whole: Option<String>,
    /// The folder of all that was built with it.
    pub built: PathBuf,
}

impl Origin {
    /// None if Cargo did not start the gate, or did not build the program.
    pub fn of(Handover { workspace, program, .. }: &Handover) -> Result<Option<Self>> {
        let host = workspace.host;
        let Some(package) = host.var("CARGO_PKG_NAME").map(|name| name.to_string_lossy()) else {
            return Ok(None);
        };
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let is_rustdocs = |folder: &&Path| {
            folder.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"rustdoctest"))
        };
        if let Some(folder) = program.ancestors().find(is_rustdocs) {
            let label = format!("{package}/doc");
            return Ok(Some(Self { label, whole: Some(name.into()), built: folder.into() }));
        }
        let Some(profile) = profile_of(program) else { return Ok(None) };
        let is_hash =
            |hash: &str| hash.len() == 16 && hash.bytes().all(|it| it.is_ascii_hexdigit());
        let (label, whole) = match name.rsplit_once('-').filter(|(_, hash)| is_hash(hash)) {
            Some((stem, _)) => test_target(workspace, program, stem, &package)?,
            // It is `cargo run`.
            None => ("exec".into(), Some(name.into())),
        };
        Ok(Some(Self { label, whole, built: profile.into() }))
    }
}

/// The folder of the profile that a file was built in, such as `target/debug`.
pub fn profile_of(built: &Path) -> Option<&Path> {
    built.ancestors().find(|folder| folder.join(".cargo-lock").is_file())
}

/// The label of the target that this binary tests, and its name if it has its own harness.
fn test_target(
    workspace: &Workspace,
    program: &Path,
    stem: &str,
    package: &str,
) -> Result<(String, Option<String>)> {
    let Workspace { host, project, snapshot, .. } = workspace;
    let variable = |name| host.var(name).with_context(|| format!("Cargo did not set {name}"));
    let manifest = real_path(variable("CARGO_MANIFEST_DIR")?).join(MANIFEST);
    let mut cargo = host.command(variable("CARGO")?.as_ref());
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1", "--manifest-path"]);
    let members = packages::read(&String::from_utf8_lossy(&output_of(cargo.arg(&manifest))?))?;
    let mut own = members
        .into_iter()
        .find(|member| member.name == package)
        .with_context(|| format!("{} does not describe {package}", manifest.display()))?;
    own.manifest_path = in_tree(manifest.strip_prefix(&project.top)?);

    let mut targets: Vec<&Target> =
        own.targets.iter().filter(|target| target.name.replace('-', "_") == stem).collect();
    if targets.len() > 1 {
        // A library and a program may share a name.
        let source = first_source(&program.with_extension("d"))?;
        targets.retain(|target| target.src_path.as_std_path().ends_with(&source));
    }
    let target = targets.first().with_context(|| format!("{package} has no target {stem}"))?;
    let label = match kind_of(target) {
        "lib" => package.into(),
        kind => format!("{package}/{kind}/{}", target.name),
    };
    Ok((label, (!own.has_harness(target, snapshot)).then(|| target.name.clone())))
}

/// The file that rustc started from, which comes first in its list of a binary's sources.
fn first_source(list: &Path) -> Result<PathBuf> {
    let text = std::fs::read_to_string(list).with_context(|| format!("read {}", list.display()))?;
    let text = text.replace("\\ ", "\0");
    let first = text.split_once(": ").and_then(|(_, sources)| sources.split_whitespace().next());
    Ok(first
        .with_context(|| format!("{} names no source", list.display()))?
        .replace('\0', " ")
        .into())
}

/// The variables that Cargo set for the test, and none of the operator's own.
pub fn variables(workspace: &Workspace) -> Result<Vec<(String, OsString)>> {
    let host = workspace.host;
    let from_script = set_by_build_script(host)?;
    let mut passed = Vec::new();
    for (name, value) in &host.env {
        let name = name.to_string_lossy();
        if PASSED.iter().any(|start| name.starts_with(start))
            || from_script.contains(&name.to_string())
        {
            passed.push((name.into(), value.clone()));
        } else if ["CARGO_MANIFEST_DIR", "CARGO_MANIFEST_PATH"].contains(&&*name)
            && let Ok(inside) = real_path(value).strip_prefix(&workspace.project.top)
        {
            passed.push((name.into(), in_tree(inside).into()));
        }
    }
    passed.push((LIBRARY_PATH.into(), std::env::join_paths(libraries(host))?));
    Ok(passed)
}

/// The folders of shared libraries that Cargo named, without the operator's own.
pub fn libraries(host: &Host) -> Vec<PathBuf> {
    let folders = host.var(LIBRARY_PATH).into_iter().flat_map(std::env::split_paths);
    let is_cargos = |folder: &PathBuf| {
        profile_of(folder).is_some() || folder.iter().any(|part| part == "rustlib")
    };
    folders.filter(|folder| folder.is_dir()).map(real_path).filter(is_cargos).collect()
}

/// The names in the `rustc-env` lines that Cargo kept of the package's build script.
fn set_by_build_script(host: &Host) -> Result<Vec<String>> {
    let kept = host.var("OUT_DIR").map(|out| Path::new(out).with_file_name("output"));
    let Some(file) = kept.filter(|file| file.is_file()) else { return Ok(Vec::new()) };
    let bytes = std::fs::read(&file).with_context(|| format!("read {}", file.display()))?;
    let name = |line: &str| {
        let setting = line.strip_prefix("cargo:")?.trim_start_matches(':');
        Some(setting.strip_prefix("rustc-env=")?.split_once('=')?.0.to_owned())
    };
    Ok(String::from_utf8_lossy(&bytes).lines().filter_map(name).collect())
}
