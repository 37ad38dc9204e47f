//! A workspace's members and their targets, as `cargo metadata` describes them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::semver::Version;
use cargo_metadata::{PackageId, Target, TargetKind};
use gate_suite::paths::TREE;
use gate_suite::{Snapshot, resolve};
use serde::Deserialize;
use toml::Value;

use crate::workspaces::manifest;

/// The crate's own `Package` turns `rust-version = "1.70"` into `1.70.0`, and a test must be given
/// it as written.
#[derive(Clone, Deserialize)]
pub struct Package {
    pub id: PackageId,
    pub name: String,
    pub version: Version,
    pub manifest_path: PathBuf,
    pub targets: Vec<Target>,
    pub authors: Vec<String>,
    /// The other keys, such as `description` and `rust_version`.
    #[serde(flatten)]
    pub rest: serde_json::Map<String, serde_json::Value>,
}

/// The members, by name.
pub fn read(metadata: &str) -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    let mut metadata: Metadata =
        serde_json::from_str(metadata).context("read what `cargo metadata` printed")?;
    metadata.packages.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(metadata.packages)
}

/// A path in the sandbox, relative to the top of the tree.
pub fn relative(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    resolve(Path::new(""), path.strip_prefix(TREE).unwrap_or(path))
}

impl Package {
    /// The folder of its manifest, relative to the top of the tree.
    pub fn folder(&self) -> PathBuf {
        relative(self.manifest_path.parent().unwrap_or(&self.manifest_path))
    }

    /// Only the manifest says which targets have `harness = false`.
    pub fn has_harness(&self, target: &Target, snapshot: &Snapshot) -> bool {
        let manifest = manifest(snapshot, &self.folder());
        let is_named =
            |table: &&Value| table.get("name").and_then(Value::as_str) == Some(&target.name);
        let table = match manifest.get(kind_of(target)) {
            Some(Value::Array(tables)) => tables.iter().find(is_named),
            table => table,
        };
        table.and_then(|table| table.get("harness")?.as_bool()).unwrap_or(true)
    }
}

/// A target's kind as the manifest's tables are named, with every sort of library as `lib`.
pub fn kind_of(target: &Target) -> &'static str {
    match target.kind.first() {
        Some(TargetKind::Bin) => "bin",
        Some(TargetKind::Test) => "test",
        Some(TargetKind::Example) => "example",
        Some(TargetKind::Bench) => "bench",
        Some(TargetKind::CustomBuild) => "custom-build",
        _ => "lib",
    }
}
