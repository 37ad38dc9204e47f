//! Settles a workspace's lock file, and copies the crates that it names to where the sandbox can read them.
//!
//! The sandbox never sees the operator's CARGO_HOME. On the host, `cargo vendor` works on a copy of the manifests
//! with a config made of registry settings only, so nothing that the project or a crate brings is run there.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_sandbox::{Role, files};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};
use walkdir::WalkDir;

use super::workspaces::MANIFEST;
use super::{CargoSuite, settings, toolchain};
use crate::cache::{self, Stamp};
use crate::suites::Broken;
use crate::tree::Snapshot;
use crate::world::{Command, Desk, Workspace, fetch};

/// Where the slot's folder of this name is in the sandbox, read-only.
pub const CRATES: (&str, &str) = ("crates", "/gate/crates");
pub const LOCK: &str = "Cargo.lock";
/// How Cargo says that it would have gone to a registry or a git server.
const NOT_FETCHED: [&str; 2] = ["offline", "registry index was not found"];
/// What the fetch shares with the operator's CARGO_HOME: downloads, their locks, and tokens.
const SHARED_FOLDERS: [&str; 2] = ["registry", "git"];
const SHARED_FILES: [&str; 4] = [".package-cache", ".package-cache-mutate", "credentials", "credentials.toml"];
const SOURCE: &str = "gate-fetched";

/// Paths are the sandbox's.
#[derive(Default, Hash, Serialize, Deserialize)]
pub struct Dependencies {
    /// The lock file to build with, where the tree's is missing or out of date.
    pub lock: Option<PathBuf>,
    /// A CARGO_HOME whose config leads to the fetched crates, if there are any.
    pub home: Option<PathBuf>,
    /// The commits of git dependencies. Once they are vendored, Cargo tells them apart only by version.
    pub commits: Vec<String>,
}

/// The inner error is a workspace that Cargo can't load.
pub fn settle(suite: &CargoSuite, desk: &mut Desk) -> Result<Result<Dependencies, Box<Broken>>> {
    let (workspace, root) = (desk.world.workspace, &suite.root.folder);
    let name = &cache::digest(root)[..8];
    let (folder, inside) = (workspace.slot.folder(CRATES.0)?.join(name), Path::new(CRATES.1).join(name));
    let (record, inputs) = (workspace.slot.path.join(format!("cargo-{name}.fetched")), inputs(suite, workspace));
    let known: Option<(Dependencies, String)> = cache::recall(&record, &inputs);
    if let Some((known, _)) = known.filter(|(_, stamps)| *stamps == stamps_in(&folder)) {
        return Ok(Ok(known));
    }
    let alone = Command::new(["sh", "-c", "cargo fetch --offline && cat Cargo.lock"], root);
    let answer = desk.tool(&suite.with_toolchain(alone), Role::Build)?;
    let (lock, home) = if answer.succeeded {
        (answer.stdout, None)
    } else if NOT_FETCHED.iter().any(|words| answer.stderr.contains(words)) {
        (vendor(suite, workspace, &folder)?, Some(inside.join("home")))
    } else {
        return Ok(Err(Box::new(suite.broken(desk, suite.label(), answer.stderr))));
    };
    let is_the_trees = workspace.snapshot.text(&root.join(LOCK)).is_ok_and(|own| own == lock);
    // A build script that watches its whole package would run again for a new date.
    if fs::read_to_string(folder.join(LOCK)).ok().as_ref() != Some(&lock) {
        files::write(&folder.join(LOCK), &lock)?;
    }
    open_to_all(&folder)?;
    let commits = lock.lines().filter(|line| line.starts_with("source = \"git+")).map(String::from).collect();
    let settled = Dependencies { lock: (!is_the_trees).then(|| inside.join(LOCK)), home, commits };
    cache::remember(&record, &inputs, &(&settled, stamps_in(&folder)))?;
    Ok(Ok(settled))
}

fn is_read_by_the_resolver(file: &Path) -> bool {
    file.ends_with(MANIFEST) || file.ends_with(LOCK) || file.parent().is_some_and(|folder| folder.ends_with(".cargo"))
}

fn inputs(suite: &CargoSuite, workspace: &Workspace) -> String {
    let snapshot = &workspace.snapshot;
    let files = snapshot.files.iter().filter(|file| is_read_by_the_resolver(file));
    cache::digest(&(&suite.toolchain.version, files.map(|file| (file, snapshot.read(file).ok())).collect::<Vec<_>>()))
}

/// Down to each crate's folder. Cargo checks the files in those against their checksums.
fn stamps_in(folder: &Path) -> String {
    let entries = WalkDir::new(folder).max_depth(2).into_iter().flatten();
    let stamps: std::collections::BTreeMap<_, _> =
        entries.map(|entry| (entry.path().to_path_buf(), Stamp::of(entry.path()))).collect();
    cache::digest(&stamps)
}

/// Fills `folder` with the crates and a config that leads to them, and returns the lock file.
fn vendor(suite: &CargoSuite, workspace: &Workspace, folder: &Path) -> Result<String> {
    let host = workspace.context.host;
    // Its config may hold a token.
    let home = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(&workspace.slot.path)?;
    // Cargo's search for a workspace above a package stops at CARGO_HOME.
    let copy = home.path().join("tree");
    copy_manifests(&workspace.snapshot, &copy)?;
    let settings = settings::for_fetching(workspace, &suite.root.folder, &copy)?;
    files::write(&home.path().join("config.toml"), settings.to_string())?;
    if let Some(theirs) = settings::cargo_home(host) {
        // Where a folder can't be made, the downloads are the gate's own, and last for this fetch only.
        let folders = SHARED_FOLDERS.iter().filter(|name| fs::create_dir_all(theirs.join(name)).is_ok());
        for name in folders.chain(SHARED_FILES.iter().filter(|name| theirs.join(name).is_file())) {
            files::link(&home.path().join(name), theirs.join(name))?;
        }
    }
    let root = copy.join(&suite.root.folder);
    let mut command = toolchain::on_host(host, suite.toolchain.program("cargo")?);
    command.env("CARGO_HOME", home.path()).env("RUSTC", suite.toolchain.program("rustc")?);
    command.args(["vendor", "--versioned-dirs", "--respect-source-config", "--manifest-path"]);
    command.arg(root.join(MANIFEST)).arg(folder.join("vendor"));
    let printed = fetch(workspace, &format!("the crates that {} needs", suite.label()), &mut command)?;
    let lock = fs::read_to_string(root.join(LOCK)).context("read the lock file that Cargo made")?;

    let mut indexes = Table::new();
    for (name, registry) in settings.get("registries").and_then(Value::as_table).into_iter().flatten() {
        indexes.extend(registry.get("index").map(|index| (name.clone(), index.clone())));
    }
    for (variable, index) in host.env.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str())) {
        if let Some(name) = variable.strip_prefix("CARGO_REGISTRIES_").and_then(|rest| rest.strip_suffix("_INDEX")) {
            let name = name.to_lowercase();
            indexes.extend([name.replace('_', "-"), name].map(|name| (name, index.into())));
        }
    }
    files::write(&folder.join("home/config.toml"), sandboxs_config(&printed, indexes, &lock)?.to_string())?;
    Ok(lock)
}

/// What `cargo vendor` printed, and the address of each registry that the lock file names anyway.
fn sandboxs_config(printed: &str, indexes: Table, lock: &str) -> Result<Table> {
    let one = |key: &str, value: Value| Value::from(Table::from_iter([(key.to_owned(), value)]));
    let mut printed: Table = printed.parse().context("read the config that `cargo vendor` printed")?;
    let Some(Value::Table(mut sources)) = printed.remove("source") else { return Ok(Table::new()) };
    sources.retain(|_, source| source.get("replace-with").is_some());
    sources.iter_mut().for_each(|(_, source)| source["replace-with"] = SOURCE.into());
    sources.insert(SOURCE.into(), one("directory", "vendor".into()));
    let is_used = |index: &Value| index.as_str().is_some_and(|index| lock.contains(index));
    let used = indexes.into_iter().filter(|(_, index)| is_used(index)).map(|(name, index)| (name, one("index", index)));
    let tables = [
        ("source", sources.into()),
        ("registries", Table::from_iter(used).into()),
        ("net", one("offline", true.into())),
    ];
    Ok(tables.into_iter().map(|(key, table)| (key.to_owned(), table)).collect())
}

/// Cargo wants each package to have a target, so the source files are there, but empty.
fn copy_manifests(snapshot: &Snapshot, copy: &Path) -> Result<()> {
    for file in &snapshot.files {
        if file.ends_with(MANIFEST) || file.ends_with(LOCK) {
            // A link that leads nowhere is no manifest in the sandbox either.
            snapshot.read(file).map_or(Ok(()), |bytes| files::write(&copy.join(file), bytes))?;
        } else if file.extension().is_some_and(|extension| extension == "rs") {
            files::write(&copy.join(file), "")?;
        }
    }
    Ok(())
}

/// Whatever the operator's umask, the sandbox's user must be able to read these.
fn open_to_all(folder: &Path) -> Result<()> {
    for entry in WalkDir::new(folder) {
        let path = entry?.path().to_path_buf();
        let metadata = path.symlink_metadata()?;
        let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
        if !metadata.is_symlink() && metadata.permissions().mode() & 0o7777 != mode {
            fs::set_permissions(&path, Permissions::from_mode(mode))
                .with_context(|| format!("open {}", path.display()))?;
        }
    }
    Ok(())
}
