//! The variables that `cargo test` gives a test as it runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::build::Build;
use super::packages::Package;
use super::{CargoSuite, settings};
use crate::suites::OUT;
use crate::world::{World, in_tree};

pub type Variables = BTreeMap<String, String>;

const LIBRARY_PATH: &str = if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// Those that all of a package's tests get.
pub fn of_package(suite: &CargoSuite, world: &World, build: &Build, package: &Package) -> Result<Variables> {
    let mut variables = configured(suite, world)?;
    let version = package.version.split('+').next().unwrap_or_default();
    let (release, pre) = version.split_once('-').unwrap_or((version, ""));
    let (mut numbers, authors) = (release.split('.'), package.authors.join(":"));
    let described = [
        ("NAME", Some(&*package.name)),
        ("VERSION", Some(&package.version)),
        ("VERSION_MAJOR", numbers.next()),
        ("VERSION_MINOR", numbers.next()),
        ("VERSION_PATCH", numbers.next()),
        ("VERSION_PRE", Some(pre)),
        ("AUTHORS", Some(&authors)),
        ("DESCRIPTION", package.description.as_deref()),
        ("HOMEPAGE", package.homepage.as_deref()),
        ("REPOSITORY", package.repository.as_deref()),
        ("LICENSE", package.license.as_deref()),
        ("LICENSE_FILE", package.license_file.as_deref()),
        ("RUST_VERSION", package.rust_version.as_deref()),
        ("README", package.readme.as_deref()),
    ];
    variables.extend(described.map(|(name, value)| (format!("CARGO_PKG_{name}"), value.unwrap_or_default().into())));
    let mut paths = vec![
        ("CARGO", suite.cargo.clone()),
        ("CARGO_MANIFEST_DIR", in_tree(&package.folder())),
        ("CARGO_MANIFEST_PATH", package.manifest_path.clone()),
    ];
    if let Some(script) = build.script(package) {
        variables.extend(script.env.iter().cloned());
        paths.push(("OUT_DIR", script.out_dir.clone()));
    }
    variables.extend(paths.into_iter().map(|(name, path)| (name.into(), path.display().to_string())));
    Ok(variables)
}

/// An integration test or a benchmark is told where its package's programs are.
pub fn programs(build: &Build, package: &Package) -> Variables {
    build.programs(package).map(|(name, path)| (format!("CARGO_BIN_EXE_{name}"), path.display().to_string())).collect()
}

/// Where shared libraries are looked for. `profile` is the folder that holds `deps`.
pub fn library_path(suite: &CargoSuite, build: &Build, profile: &Path) -> (String, String) {
    let linked = build.messages.iter().flat_map(|message| &message.linked_paths);
    let linked = linked.map(|path| PathBuf::from(path.split_once('=').map_or(&**path, |(_kind, path)| path)));
    let mut folders: Vec<_> = linked.filter(|path| path.starts_with(OUT)).collect();
    folders.sort();
    folders.dedup();
    folders.extend([profile.into(), profile.join("deps"), suite.toolchain.libraries.clone()]);
    let folders: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
    (LIBRARY_PATH.into(), folders.join(":"))
}

/// The `[env]` tables of the project's own Cargo config.
fn configured(suite: &CargoSuite, world: &World) -> Result<Variables> {
    let mut variables = Variables::new();
    for (base, table) in settings::of_project(&world.workspace.snapshot, &suite.root.folder)? {
        for (name, entry) in table.get("env").and_then(toml::Value::as_table).into_iter().flatten() {
            let is = |key| entry.get(key).and_then(toml::Value::as_bool).unwrap_or(false);
            let Some(value) = entry.get("value").unwrap_or(entry).as_str() else { continue };
            if is("force") || world.environment.get(name).is_none() {
                let value =
                    if is("relative") { in_tree(&base).join(value).display().to_string() } else { value.into() };
                variables.insert(name.clone(), value);
            }
        }
    }
    Ok(variables)
}
