//! Finds the Go modules in a tree, and reads the few lines of `go.mod` and `go.work` that decide
//! how to run `go`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_suite::{Snapshot, resolve};
use tracing::debug;

/// What a `[[suite]]` names this language by.
pub const KIND: &str = "go";
/// The file that makes a folder a module.
pub const MANIFEST: &str = "go.mod";

/// A Go module, and the part of it that a suite covers.
pub struct Module {
    /// As its `module` line has it.
    pub path: String,
    pub folder: PathBuf,
    /// The part of it that the suite covers, as `go` takes it.
    pub pattern: String,
    /// The same part, relative to the top of the tree.
    pub covered: PathBuf,
    /// From its `go` line, or its workspace's.
    pub least_version: Option<String>,
    /// From its `toolchain` line, or its workspace's, without the `go`.
    pub preferred_version: Option<String>,
    pub has_dependencies: bool,
    /// It has a `tool` line.
    pub has_tools: bool,
    /// The `go.work` that uses it.
    pub workspace: Option<PathBuf>,
    /// A `go.work` above it doesn't use it.
    pub outside_workspace: bool,
}

impl Module {
    /// Whether the suite's pattern reaches this file.
    pub fn covers(&self, snapshot: &Snapshot, file: &Path) -> bool {
        let folder = file.parent().unwrap_or(file);
        enclosing(snapshot, folder) == Some(&self.folder)
            && !is_skipped(folder, &self.covered)
            && !file.file_name().is_some_and(is_hidden)
    }

    /// The folders that may be its packages, each with its import path.
    pub fn folders<'a>(&self, snapshot: &'a Snapshot) -> Vec<(&'a Path, String)> {
        let sources = snapshot.ending(&self.covered, ".go");
        let folders: BTreeSet<_> = sources.filter_map(Path::parent).collect();
        let import_path = |folder: &Path| {
            let inside = folder.strip_prefix(&self.folder).unwrap_or(folder).iter();
            inside.fold(self.path.clone(), |path, part| format!("{path}/{}", part.display()))
        };
        let ours =
            folders.into_iter().filter(|folder| self.covers(snapshot, &folder.join("any.go")));
        ours.map(|folder| (folder, import_path(folder))).collect()
    }
}

/// The module that holds `path`, and those below it: where `./...` would reach, or a `go.work` uses
/// them.
pub fn find(snapshot: &Snapshot, path: &Path) -> Result<Vec<Module>> {
    let mut modules = Vec::from_iter(
        enclosing(snapshot, path).map(|folder| read(snapshot, folder, path)).transpose()?,
    );
    for folder in snapshot.folders_with(path, MANIFEST).filter(|folder| *folder != path) {
        let is_reached = !is_skipped(folder, path);
        let may_be_used = || folder.ancestors().any(|above| snapshot.has(&above.join("go.work")));
        if has_empty_manifest(snapshot, folder) {
            debug!("{folder:?} is no Go module: its go.mod is empty");
            continue;
        }
        let module =
            (is_reached || may_be_used()).then(|| read(snapshot, folder, path)).transpose()?;
        match module.filter(|module| is_reached || module.workspace.is_some()) {
            Some(module) => modules.push(module),
            None => debug!("{folder:?} is no Go suite: `./...` skips it, and no go.work uses it"),
        }
    }
    Ok(modules)
}

/// The folder of the nearest `go.mod`, at or above this one.
pub fn enclosing<'a>(snapshot: &Snapshot, folder: &'a Path) -> Option<&'a Path> {
    folder.ancestors().find(|folder| snapshot.has(&folder.join(MANIFEST)))
}

/// An empty go.mod only keeps a folder out of the module around it.
pub fn has_empty_manifest(snapshot: &Snapshot, folder: &Path) -> bool {
    snapshot.text(&folder.join(MANIFEST)).is_ok_and(|text| directives(&text).is_empty())
}

/// Whether `./...` in `start` passes this folder over. A package may be named `vendor`; those below
/// it are vendored.
pub fn is_skipped(folder: &Path, start: &Path) -> bool {
    let inside = folder.strip_prefix(start).unwrap_or(folder);
    inside.iter().any(|part| part == "testdata" || is_hidden(part))
        || inside.iter().rev().skip(1).any(|part| part == "vendor")
}

fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'_' | b'.', ..])
}

/// The module in `folder`, for a suite whose path is `wanted`.
pub fn read(snapshot: &Snapshot, folder: &Path, wanted: &Path) -> Result<Module> {
    let own = directives(&snapshot.text(&folder.join("go.mod"))?);
    let workspace = folder.ancestors().find(|above| snapshot.has(&above.join("go.work")));
    let mut shared = None;
    if let Some(above) = workspace {
        let lines = directives(&snapshot.text(&above.join("go.work"))?);
        let uses = lines.iter().any(|(verb, used)| verb == "use" && resolve(above, used) == folder);
        shared = uses.then_some(lines);
    }
    let value = |lines: &[(String, String)], name: &str| {
        lines.iter().find(|(verb, _)| verb == name).map(|line| line.1.clone())
    };
    let deciding = shared.as_ref().unwrap_or(&own);
    let inside = wanted.strip_prefix(folder).unwrap_or(Path::new(""));
    Ok(Module {
        path: value(&own, "module").unwrap_or_else(|| folder.join("go.mod").display().to_string()),
        pattern: Path::new(".").join(inside).join("...").display().to_string(),
        covered: folder.join(inside).components().collect(),
        least_version: value(deciding, "go"),
        preferred_version: value(deciding, "toolchain")
            .and_then(|name| name.strip_prefix("go").map(String::from)),
        has_dependencies: value(&own, "require").is_some() || shared.is_some(),
        has_tools: value(&own, "tool").is_some(),
        workspace: workspace.filter(|_| shared.is_some()).map(|above| above.join("go.work")),
        outside_workspace: workspace.is_some() && shared.is_none(),
        folder: folder.into(),
    })
}

/// Each directive with its first argument. A block gives one for each of its lines.
fn directives(text: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut block = None;
    for line in text.lines().map(|line| line.split("//").next().unwrap_or_default().trim()) {
        if let Some(verb) = line.strip_suffix('(') {
            block = Some(verb.trim());
        } else if line == ")" {
            block = None;
        } else if let Some((verb, rest)) =
            block.map(|verb| (verb, line)).or_else(|| line.split_once(char::is_whitespace))
        {
            let rest = rest.trim();
            let first = rest.strip_prefix(['"', '`']).map_or_else(
                || rest.split_whitespace().next(),
                |rest| rest.split(['"', '`']).next(),
            );
            found.extend(first.map(|first| (verb.to_owned(), first.to_owned())));
        }
    }
    found
}
