//! Finds the Go modules in a tree, and reads the few lines of `go.mod` and `go.work` that decide how to run `go`.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use crate::tree::Snapshot;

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
    /// A `go.work` above it doesn't use it.
    pub outside_workspace: bool,
}

impl Module {
    /// What another suite must not cover too, if ids are to stay unique.
    pub fn claim(&self) -> String {
        format!("go {}", self.path)
    }
}

/// The module that holds `path`, and those below it.
pub fn find(snapshot: &Snapshot, path: &Path) -> Result<Vec<Module>> {
    let enclosing = path.ancestors().find(|folder| snapshot.has(&folder.join("go.mod")));
    let below = snapshot.folders_with(path, "go.mod").filter(|folder| *folder != path && !is_skipped(folder, path));
    enclosing.into_iter().chain(below).map(|folder| read(snapshot, folder, path)).collect()
}

/// Whether `./...` in `start` passes this path over.
pub fn is_skipped(path: &Path, start: &Path) -> bool {
    let mut parts = path.strip_prefix(start).unwrap_or(path).iter().map(|part| part.to_string_lossy());
    parts.any(|part| part == "testdata" || part == "vendor" || part.starts_with(['_', '.']))
}

fn read(snapshot: &Snapshot, folder: &Path, wanted: &Path) -> Result<Module> {
    let own = directives(&snapshot.text(&folder.join("go.mod"))?);
    let workspace = folder.ancestors().find(|above| snapshot.has(&above.join("go.work")));
    let mut shared = None;
    if let Some(above) = workspace {
        let lines = directives(&snapshot.text(&above.join("go.work"))?);
        let uses = lines.iter().any(|(verb, used)| verb == "use" && resolve(above, used) == folder);
        shared = uses.then_some(lines);
    }
    let value =
        |lines: &[(String, String)], name: &str| lines.iter().find(|(verb, _)| verb == name).map(|line| line.1.clone());
    let deciding = shared.as_ref().unwrap_or(&own);
    let inside = wanted.strip_prefix(folder).unwrap_or(Path::new(""));
    Ok(Module {
        path: value(&own, "module").unwrap_or_else(|| folder.join("go.mod").display().to_string()),
        pattern: Path::new(".").join(inside).join("...").display().to_string(),
        covered: folder.join(inside).components().collect(),
        least_version: value(deciding, "go"),
        preferred_version: value(deciding, "toolchain").and_then(|name| name.strip_prefix("go").map(String::from)),
        has_dependencies: value(&own, "require").is_some(),
        outside_workspace: workspace.is_some() && shared.is_none(),
        folder: folder.into(),
    })
}

/// Each directive with its first argument. A block gives one for each of its lines.
fn directives(text: &str) -> Vec<(String, String)> {
    let (mut found, mut block) = (Vec::new(), None);
    for line in text.lines().map(|line| line.split("//").next().unwrap_or_default().trim()) {
        if let Some(verb) = line.strip_suffix('(') {
            block = Some(verb.trim());
        } else if line == ")" {
            block = None;
        } else if let Some((verb, rest)) =
            block.map(|verb| (verb, line)).or_else(|| line.split_once(char::is_whitespace))
        {
            let rest = rest.trim();
            let first = rest
                .strip_prefix(['"', '`'])
                .map_or_else(|| rest.split_whitespace().next(), |rest| rest.split(['"', '`']).next());
            found.extend(first.map(|first| (verb.to_owned(), first.to_owned())));
        }
    }
    found
}

fn resolve(base: &Path, relative: &str) -> PathBuf {
    Path::new(relative).components().fold(base.into(), |mut path: PathBuf, part| {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
        path
    })
}
