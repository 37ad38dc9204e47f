//! The variables that `cargo test` gives a test as it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use cargo_metadata::Target;
use gate_suite::{Context, OUT, in_tree};
use toml::Value;

use crate::build::Artifacts;
use crate::invocation::Cargo;
use crate::packages::Package;
use crate::settings;
use crate::toolchain::Toolchain;

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

/// Where the loader looks for shared libraries.
pub const LIBRARY_PATH: &str =
    if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// The manifest's optional keys that have a `CARGO_PKG_` variable.
const OPTIONAL_KEYS: [&str; 7] =
    ["DESCRIPTION", "HOMEPAGE", "REPOSITORY", "LICENSE", "LICENSE_FILE", "RUST_VERSION", "README"];

/// Those that all of a package's tests get.
pub fn of_package(
    cargo: &Cargo,
    context: &Context,
    artifacts: &Artifacts,
    package: &Package,
) -> Result<Variables> {
    let mut variables = configured(&cargo.toolchain, &cargo.root.folder, context)?;
    variables.extend(described(package));
    if let Some(script) = artifacts.script(package) {
        variables.extend(script.env.iter().cloned());
        variables.insert("OUT_DIR".into(), script.out_dir.to_string());
    }
    let paths = [
        ("CARGO", &cargo.program),
        ("CARGO_MANIFEST_DIR", &in_tree(&package.folder())),
        ("CARGO_MANIFEST_PATH", &package.manifest_path),
        // Or insta starts `cargo` in each test, and below `full` finds the build's tree.
        ("INSTA_WORKSPACE_ROOT", &in_tree(&cargo.root.folder)),
    ];
    variables.extend(paths.map(|(name, path)| (name.into(), path.display().to_string())));
    Ok(variables)
}

/// Those that the test binary at `program` gets besides.
pub fn of_test_binary(
    cargo: &Cargo,
    artifacts: &Artifacts,
    package: &Package,
    target: &Target,
    program: &Path,
) -> Variables {
    let mut variables = Variables::new();
    if let Some(profile) = profile_of(program) {
        variables.insert(LIBRARY_PATH.into(), library_path(cargo, artifacts, profile));
    }
    if target.is_test() || target.is_bench() {
        variables.extend(
            artifacts
                .programs(package)
                .map(|(name, path)| (format!("CARGO_BIN_EXE_{name}"), path.into())),
        );
    }
    variables
}

/// Those that a library's `rustdoc` command gets besides.
pub fn of_doctests(
    cargo: &Cargo,
    artifacts: &Artifacts,
    library: &Target,
    argv: &[String],
) -> Variables {
    let mut variables =
        Variables::from([("CARGO_CRATE_NAME".into(), library.name.replace('-', "_"))]);
    if let Some(profile) =
        argv.iter().find_map(|arg| profile_of(Path::new(arg.strip_prefix("dependency=")?)))
    {
        variables.insert(LIBRARY_PATH.into(), library_path(cargo, artifacts, profile));
    }
    variables
}

/// The folder of the test profile, at whatever depth Cargo's layout has put this below it.
fn profile_of(built: &Path) -> Option<&Path> {
    built.ancestors().filter(|folder| folder.ends_with("debug")).last()
}

/// Where shared libraries are looked for. Cargo's old layout has them all in `deps`, and its new one
/// gives each a folder.
fn library_path(cargo: &Cargo, artifacts: &Artifacts, profile: &Path) -> String {
    let linked: BTreeSet<_> =
        artifacts.linked_folders().filter(|folder| folder.starts_with(OUT)).collect();
    let deps = profile.join("deps");
    let shared = artifacts.shared_libraries().filter_map(Path::parent);
    let apart: BTreeSet<_> = shared.filter(|folder| ![profile, &deps].contains(folder)).collect();
    let folders = linked
        .into_iter()
        .chain([profile, &deps])
        .chain(apart)
        .chain([&*cargo.toolchain.libraries]);
    folders.map(Path::to_string_lossy).collect::<Vec<_>>().join(":")
}

/// What the manifest says of the package. A key that it lacks gives an empty variable.
fn described(package: &Package) -> Variables {
    let version = &package.version;
    let values = [
        ("NAME", package.name.clone()),
        ("VERSION", version.to_string()),
        ("VERSION_MAJOR", version.major.to_string()),
        ("VERSION_MINOR", version.minor.to_string()),
        ("VERSION_PATCH", version.patch.to_string()),
        ("VERSION_PRE", version.pre.to_string()),
        ("AUTHORS", package.authors.join(":")),
    ];
    let optional = OPTIONAL_KEYS.map(|name| {
        let value = package.rest.get(&name.to_lowercase()).and_then(serde_json::Value::as_str);
        (name, value.unwrap_or_default().into())
    });
    values
        .into_iter()
        .chain(optional)
        .map(|(name, value)| (format!("CARGO_PKG_{name}"), value))
        .collect()
}

/// The `[env]` tables of the project's own Cargo config.
pub fn configured(toolchain: &Toolchain, root: &Path, context: &Context) -> Result<Variables> {
    let mut variables = Variables::new();
    for file in settings::of_project(context.snapshot, toolchain, root)? {
        for (name, entry) in file.table.get("env").and_then(Value::as_table).into_iter().flatten() {
            let is = |key| entry.get(key).and_then(Value::as_bool).unwrap_or(false);
            let Some(value) = entry.get("value").unwrap_or(entry).as_str() else { continue };
            if is("force") || context.sandbox.environment.get(name).is_none() {
                let value = if is("relative") {
                    in_tree(&file.base).join(value).display().to_string()
                } else {
                    value.into()
                };
                variables.insert(name.clone(), value);
            }
        }
    }
    Ok(variables)
}
