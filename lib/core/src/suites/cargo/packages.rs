//! A workspace's members and their targets, as `cargo metadata` describes them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_sandbox::paths::TREE;
use serde::Deserialize;

use super::workspaces::manifest;
use crate::common::resolve;
use crate::tree::Snapshot;

#[derive(Deserialize)]
pub struct Package {
    pub id: String,
    pub name: String,
    pub version: String,
    pub manifest_path: PathBuf,
    pub targets: Vec<Target>,
    pub authors: Vec<String>,
    pub description: Option<String>,
    pub homepage: Option<String>,
    pub repository: Option<String>,
    pub license: Option<String>,
    pub license_file: Option<String>,
    pub rust_version: Option<String>,
    pub readme: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Target {
    pub name: String,
    kind: Vec<String>,
    src_path: PathBuf,
    pub test: bool,
    pub doctest: bool,
    #[serde(rename = "required-features")]
    pub required_features: Vec<String>,
}

pub fn read(metadata: &str) -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    let mut metadata: Metadata = serde_json::from_str(metadata).context("read what `cargo metadata` printed")?;
    metadata.packages.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(metadata.packages)
}

/// A path in the sandbox, relative to the top of the tree.
pub fn relative(path: &Path) -> PathBuf {
    resolve(Path::new(""), path.strip_prefix(TREE).unwrap_or(path))
}

impl Package {
    pub fn folder(&self) -> PathBuf {
        relative(self.manifest_path.parent().unwrap_or(&self.manifest_path))
    }

    /// Only the manifest says which targets have `harness = false`.
    pub fn has_harness(&self, target: &Target, snapshot: &Snapshot) -> bool {
        let manifest = manifest(snapshot, &self.folder());
        let is_named = |table: &&toml::Value| table.get("name").and_then(toml::Value::as_str) == Some(&target.name);
        let table = manifest.get(target.kind()).and_then(|tables| match tables.as_array() {
            Some(tables) => tables.iter().find(is_named),
            None => Some(tables),
        });
        table.and_then(|table| table.get("harness")?.as_bool()).unwrap_or(true)
    }
}

impl Target {
    /// As the manifest's tables are named: every kind of library is `lib`.
    pub fn kind(&self) -> &str {
        let is_its_own = |kind: &&str| ["bin", "test", "example", "bench", "custom-build"].contains(kind);
        self.kind.iter().map(String::as_str).find(is_its_own).unwrap_or("lib")
    }

    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name && self.kind() == other.kind()
    }

    pub fn file(&self) -> PathBuf {
        relative(&self.src_path)
    }

    /// What its tests' ids start with, given what its package's do.
    pub fn label(&self, package: &str) -> String {
        match self.kind() {
            "lib" | "custom-build" => package.into(),
            kind => format!("{package}/{kind}/{}", self.name),
        }
    }
}
