//! A poison for each file under HOME that the project names, and for each file that it ignores.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gate_core::world::Workspace;

use super::source::{Mentions, is_path};
use super::{MALFORMED, learned};
use crate::poison::{Poison, State, is_in_tree};

/// Under HOME, these hold toolchains, their caches and the made-up host's own checkout.
const NOT_THE_PROJECTS: [&str; 8] =
    [".cache", ".cargo", ".config/go", ".gitconfig", ".pyenv", ".rustup", "clones", "go"];
/// What goes in a folder whose files have no known names.
const IN_A_FOLDER: [&str; 3] = ["config.json", "config.toml", "config.yaml"];
/// Libraries look for these, so the project's own source need not name them.
const COMMON: [&str; 3] = [".env", ".env.local", ".envrc"];
const EXAMPLE_MARKS: [&str; 4] = ["example", "sample", "template", "dist"];

/// The files that poisons have claimed. No other may be one of them, hold one, or lie below one.
struct Claimed(BTreeSet<PathBuf>);

impl Claimed {
    fn by(poisons: &[Poison]) -> Self {
        Self(poisons.iter().flat_map(|poison| poison.state.files.keys()).map(PathBuf::from).collect())
    }

    fn claim(&mut self, file: &str) -> bool {
        let file = Path::new(file);
        let next = self.0.range(file.to_path_buf()..).next();
        let holds_one = next.is_some_and(|next| next.starts_with(file));
        !holds_one && file.ancestors().all(|above| !self.0.contains(above)) && self.0.insert(file.into())
    }
}

pub fn in_home(workspace: &Workspace, mentions: &Mentions, others: &[Poison]) -> Vec<Poison> {
    let records = workspace.config.record.iter().filter_map(|rule| rule.files.0.strip_prefix("~/"));
    let records = records.map(|pattern| (instance(pattern), true));
    let mut named: Vec<_> = records.chain(mentions.in_home.clone()).filter(|(path, _)| is_path(path)).collect();
    // The longest first, so that what holds them is known to be a folder.
    named.sort_by_key(|(path, _)| std::cmp::Reverse(path.matches('/').count()));
    let (mut claimed, mut poisons) = (Claimed::by(others), Vec::new());
    for (path, is_read) in named {
        let is_taken = |own: &&str| Path::new(&path).starts_with(own) || Path::new(own).starts_with(&path);
        let name = format!("~/{path}");
        if NOT_THE_PROJECTS.iter().any(is_taken) || is_included(workspace, &name) || !claimed.claim(&name) {
            continue;
        }
        let is_file = is_read || Path::new(&path).extension().is_some() || path.ends_with("rc");
        let files = if is_file { vec![name] } else { IN_A_FOLDER.map(|file| format!("{name}/{file}")).into() };
        let files = files.into_iter().map(|file| (file, MALFORMED.into())).collect();
        poisons.push(learned(format!("home:{path}"), State { files, ..State::default() }));
    }
    poisons
}

/// `dot_env` is what a file such as `.env` holds.
pub fn in_tree(workspace: &Workspace, mentions: &Mentions, others: &[Poison], dot_env: &str) -> Result<Vec<Poison>> {
    let (snapshot, project) = (&workspace.snapshot, &workspace.project.folder);
    // As (name, folder): one poison puts a name in every folder where it might be looked for.
    let mut wanted: Vec<(String, &Path)> = Vec::new();
    for file in snapshot.below(project) {
        wanted.extend(real_name(file).zip(file.parent()));
    }
    let records = workspace.config.record.iter().map(|rule| (instance(&rule.files.0), project.as_path()));
    wanted.extend(records);
    wanted.extend(COMMON.map(|name| (name.into(), project.as_path())));
    for (path, folders) in &mentions.paths {
        wanted.extend(folders.iter().chain([project]).map(|folder| (path.clone(), folder.as_path())));
    }
    for folder in snapshot.folders_with(Path::new(""), ".gitignore") {
        let (file, is_above) = (folder.join(".gitignore"), project.starts_with(folder));
        if (is_above || folder.starts_with(project)) && !snapshot.path.join(&file).is_symlink() {
            let text = snapshot.text(&file)?;
            let patterns = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', '!']));
            wanted
                .extend(patterns.map(|pattern| (instance(pattern), if is_above { project.as_path() } else { folder })));
        }
    }
    wanted.retain(|(name, _)| is_path(name));
    wanted.sort_by_key(|(name, _)| std::cmp::Reverse(name.matches('/').count()));
    let wanted: Vec<_> =
        wanted.into_iter().map(|(name, folder)| (folder.join(&name).display().to_string(), name)).collect();
    let ignores = Ignores::among(workspace, wanted.iter().map(|(file, _)| file))?;

    let (mut claimed, mut states) = (Claimed::by(others), BTreeMap::<String, State>::new());
    for (file, name) in wanted.into_iter().filter(|(file, _)| ignores.has(file) && claimed.claim(file)) {
        let is_dot_env = name.ends_with(".env") || name.contains(".env.");
        let text = if is_dot_env { format!("{dot_env}MADE_UP=1\n") } else { MALFORMED.into() };
        states.entry(name).or_default().files.insert(file, text);
    }
    Ok(states.into_iter().map(|(name, state)| learned(format!("tree:{name}"), state)).collect())
}

/// Of some files, those that an operator's checkout could have without git's noticing.
struct Ignores(BTreeSet<String>);

impl Ignores {
    fn among<'a>(workspace: &Workspace, files: impl Iterator<Item = &'a String>) -> Result<Self> {
        let mut asked = Vec::new();
        for file in files.filter(|file| is_in_tree(file) && is_free(workspace, file)).collect::<BTreeSet<_>>() {
            asked.extend([b"./", file.as_bytes(), b"\0"].concat());
        }
        let mut input = tempfile::tempfile_in(&workspace.slot.path)?;
        input.write_all(&asked).and_then(|()| input.rewind())?;
        let lent = workspace.project.git.lend(&workspace.slot.path.join("empty.git"), &workspace.snapshot.path)?;
        let mut git = lent.command();
        let output =
            git.args(["check-ignore", "--no-index", "--stdin", "-z"]).stdin(input).output().context("run git")?;
        ensure!(matches!(output.status.code(), Some(0 | 1)), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
        let ignored = String::from_utf8_lossy(&output.stdout);
        Ok(Self(ignored.split('\0').filter_map(|file| file.strip_prefix("./")).map(String::from).collect()))
    }

    fn has(&self, file: &str) -> bool {
        self.0.contains(file)
    }
}

/// Whether a new file can be put at this path in the tree.
pub fn is_free(workspace: &Workspace, file: &str) -> bool {
    let (snapshot, path) = (&workspace.snapshot, Path::new(file));
    let in_project = path.strip_prefix(&workspace.project.folder).unwrap_or(path).to_string_lossy();
    path.ancestors().all(|above| !snapshot.has(above))
        && snapshot.below(path).next().is_none()
        && !is_included(workspace, &in_project)
}

/// `[tree] include` shows the operator's own there, read-only.
pub fn is_included(workspace: &Workspace, file: &str) -> bool {
    let mut included = workspace.config.tree.include.iter().map(|path| Path::new(path.trim_start_matches("./")));
    included.any(|path| Path::new(file).starts_with(path) || path.starts_with(file))
}

/// A file that a pattern matches.
fn instance(pattern: &str) -> String {
    let pattern = pattern.trim_start_matches('/').replace("**/", "");
    let mut name = String::new();
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '*' if name.ends_with("made-up") => {}
            '*' => name += "made-up",
            '?' => name.push('x'),
            '[' => name.extend(letters.by_ref().take_while(|letter| *letter != ']').last()),
            '\\' => name.extend(letters.next()),
            letter => name.push(letter),
        }
    }
    if name.ends_with('/') { name + "made-up.json" } else { name }
}

/// `agent.conf` for `agent.example.conf` or `agent.conf.example`.
fn real_name(example: &Path) -> Option<String> {
    let name = example.file_name()?.to_str()?;
    let parts: Vec<_> = name.split('.').filter(|part| !EXAMPLE_MARKS.contains(part)).collect();
    Some(parts.join(".")).filter(|real| real != name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_gives_a_file_that_it_matches() {
        let table = [
            ("/queue/", "queue/made-up.json"),
            ("**/*.py[cod]", "made-up.pyd"),
            ("logs/**", "logs/made-up"),
            (r"\#a?", "#ax"),
        ];
        assert_eq!(
            table.map(|(pattern, _)| (pattern, instance(pattern))),
            table.map(|(pattern, file)| (pattern, file.into()))
        );
    }

    #[test]
    fn no_file_is_claimed_as_a_folder_too() {
        let mut claimed = Claimed(BTreeSet::new());
        let claims = ["a/b/c", "a.b", "a/b", "a", "a/b/c/d", "a/b/c", "a/d"].map(|file| claimed.claim(file));
        assert_eq!(claims, [true, true, false, false, false, false, true]);
    }
}
