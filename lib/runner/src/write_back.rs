//! `--write-back`: copies what passing tests changed in the tree to the checkout.
//!
//! It is the one place where the gate writes a checkout for a test, and a test chooses the paths.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gate_exec::SandboxInputs;
use gate_report::{Status, TestResult, WriteAction, WrittenBack};
use gate_sandbox::{Changed, TreeChanges, files};
use gate_workspace::Workspace;
use gate_workspace::tree::Snapshot;

/// By these, snapshot libraries are told to update their files.
const UPDATE_VARIABLES: [&str; 10] = [
    "INSTA_UPDATE",
    "INSTA_FORCE_PASS",
    "UPDATE_EXPECT",
    "UPDATE_GOLDEN",
    "UPDATE_GOLDENFILES",
    "UPDATE_SNAPS",
    "UPDATE_SNAPSHOTS",
    "GOLDEN_UPDATE",
    "SNAPSHOTS",
    "TRYBUILD",
];
/// In the work dir. It has a numbered folder with what each write-back replaced or removed.
const REPLACED: &str = "replaced";
const MOST_KEPT: usize = 10;

/// What one process did to the tree.
pub struct Changes {
    pub tree: Box<TreeChanges>,
    /// One of its tests that was red.
    pub red: Option<String>,
}

/// What the tests have done to the tree.
#[derive(Default)]
pub struct WriteBack {
    /// For each file, what the first passing test made of it, and that test's id.
    changed: BTreeMap<PathBuf, (Changed, String)>,
    /// For each file that a test wrote, if only with the same bytes, its id.
    writers: BTreeMap<PathBuf, String>,
    /// For each file that another test changed, why that doesn't count.
    unused: BTreeMap<PathBuf, String>,
}

/// Has the sandboxes return what tests write, and lets in the operator's order to update.
pub fn add_inputs(workspace: &Workspace, inputs: &mut SandboxInputs) {
    inputs.keeps_changes = true;
    for name in UPDATE_VARIABLES {
        if let Some(value) = workspace.host.var(name) {
            inputs.env.insert(name.into(), value.into());
            inputs.holes.push(format!("env:{name}"));
        }
    }
}

impl WriteBack {
    /// Takes what the process of a test changed.
    pub fn add(&mut self, snapshot: &Snapshot, test: &TestResult, Changes { tree, red }: &Changes) {
        let id = &test.id;
        let written = tree.paths.iter().filter(|(_, it)| matches!(it, Changed::File { .. }));
        self.writers.extend(written.map(|(path, _)| (path.into(), id.clone())));
        for (path, changed) in differences(snapshot, tree) {
            if test.status != Status::Pass {
                let how = if test.status == Status::Skip { "was skipped" } else { "did not pass" };
                self.unused.entry(path).or_insert_with(|| format!("{id} {how}"));
                continue;
            }
            let shared =
                red.as_ref().map(|red| format!("{red}, in the same process, did not pass"));
            let changed = shared.map_or(changed, Changed::Other);
            let (known, first) = self.changed.entry(path).or_insert((changed.clone(), id.into()));
            if *known != changed && !matches!(known, Changed::Other(_)) {
                *known = match changed {
                    Changed::Other(_) => changed,
                    _ => disagreement(first, id),
                };
            }
        }
    }

    /// Changes the checkout. A file that can't be written doesn't stop the others.
    pub fn apply(self, workspace: &Workspace, warnings: &mut Vec<String>) -> Vec<WrittenBack> {
        let unused = self.unused.into_iter().map(|(path, why)| (path, Changed::Other(why)));
        // An update may empty a folder in each process, which then writes only its own files.
        let changed = self.changed.into_iter().map(|(path, (changed, id))| {
            let writer = self.writers.get(&path).filter(|_| changed == Changed::Gone);
            (path, writer.map_or(changed, |writer| disagreement(&id, writer)))
        });
        let all: BTreeMap<_, _> = unused.chain(changed).collect();
        if all.is_empty() {
            return Vec::new();
        }
        let kept = new_place_to_keep(&workspace.work_dir.path.join(REPLACED));
        // A file may take the place of a folder, or a folder that of a file.
        let (gone, rest): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|(_, changed)| *changed == Changed::Gone);
        let mut done = Vec::new();
        for (path, changed) in gone.into_iter().chain(rest) {
            let outcome = match &kept {
                Err(error) => Err(anyhow::anyhow!("yours can't be kept: {error:#}")),
                Ok(kept) => write(workspace, &path, &changed, kept),
            };
            let (action, reason) = match outcome {
                Err(why) => (WriteAction::Left, Some(format!("{why:#}"))),
                Ok(()) if changed == Changed::Gone => (WriteAction::Removed, None),
                Ok(()) => (WriteAction::Written, None),
            };
            let mut path = path.display().to_string();
            workspace.secrets.hide(&mut path);
            done.push(WrittenBack { path, action, reason });
        }
        if let Ok(kept) = kept
            && done.iter().any(|file| file.action == WriteAction::Removed)
        {
            warnings.push(format!("what --write-back removed is in {}", kept.display()));
        }
        done.sort_by(|a, b| a.path.cmp(&b.path));
        done
    }
}

fn disagreement(first: &str, second: &str) -> Changed {
    Changed::Other(format!("{first} and {second} disagree on it; have them share a process"))
}

/// Removes the oldest of the numbered folders in this one, and names the next.
fn new_place_to_keep(all: &Path) -> Result<PathBuf> {
    fs::create_dir_all(all)?;
    let names = files::names_in(all)?;
    let numbers: BTreeSet<u64> = names.iter().filter_map(|it| it.to_str()?.parse().ok()).collect();
    for old in numbers.iter().rev().skip(MOST_KEPT - 1) {
        files::remove(&all.join(old.to_string()))?;
    }
    Ok(all.join(numbers.last().map_or(1, |last| last + 1).to_string()))
}

/// The files that are not as the snapshot has them. Git knows no folders, so none is named.
fn differences(snapshot: &Snapshot, changes: &TreeChanges) -> BTreeMap<PathBuf, Changed> {
    let mut found = BTreeMap::new();
    let no_names = BTreeSet::new();
    for (path, changed) in changes.paths.iter().map(|(path, changed)| (Path::new(path), changed)) {
        let names = match changed {
            Changed::Folder(names) => Some(names),
            Changed::Other(_) => None,
            Changed::File { .. } | Changed::Gone => Some(&no_names),
        };
        let is_gone = |file: &&Path| {
            let name = file.iter().nth(path.iter().count());
            names.zip(name).is_some_and(|(names, name)| !names.contains(name))
        };
        found.extend(snapshot.below(path).filter(is_gone).map(|it| (it.into(), Changed::Gone)));
        let before = state(&snapshot.path.join(path));
        match changed {
            Changed::Folder(_) | Changed::Gone if matches!(before, Ok(Changed::Folder(_))) => {}
            Changed::Folder(_) | Changed::Gone if !snapshot.has(path) => {}
            Changed::Folder(_) => drop(found.insert(path.into(), Changed::Gone)),
            _ if before.is_ok_and(|before| before == *changed) => {}
            _ => drop(found.insert(path.into(), changed.clone())),
        }
    }
    found
}

/// What is at a place on the host. A folder's names are not read.
fn state(place: &Path) -> Result<Changed> {
    let found = match place.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Changed::Gone);
        }
        found => found?,
    };
    if found.is_dir() {
        return Ok(Changed::Folder(BTreeSet::new()));
    }
    ensure!(found.is_file(), "it is a link, or no plain file");
    let is_program = found.permissions().mode() & 0o100 != 0;
    Ok(Changed::File { bytes: fs::read(place)?, is_program })
}

fn write(workspace: &Workspace, path: &Path, changed: &Changed, kept: &Path) -> Result<()> {
    let snapshot = &workspace.snapshot;
    let top = snapshot.checkout.as_ref().context("the tests did not run on the checkout")?;
    if let Changed::Other(why) = changed {
        bail!("{why}");
    }
    ensure!(!workspace.cancel.is_set(), "the run was interrupted");
    let is_plain =
        |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    ensure!(path.components().all(is_plain), "it is in .git, or outside the checkout");
    let link = path.ancestors().skip(1).find(|above| top.join(above).is_symlink());
    ensure!(link.is_none(), "{} is a link", link.unwrap_or(path).display());

    let place = top.join(path);
    let now = state(&place)?;
    let seen = state(&snapshot.path.join(path))?;
    match (&now, &seen) {
        _ if now == *changed => return Ok(()),
        (Changed::File { bytes, .. }, Changed::File { bytes: then, .. })
            if lines(bytes).eq(lines(then)) =>
        {
            files::write(&kept.join(path), bytes)?;
        }
        (Changed::Folder(_), Changed::Folder(_)) => {
            fs::remove_dir(&place).context("it is a folder with other files")?
        }
        (Changed::Gone, Changed::Gone) => {}
        _ => bail!("yours is not what the tests saw: it was edited meanwhile, or git ignores it"),
    }
    let Changed::File { bytes, is_program } = changed else { return Ok(fs::remove_file(&place)?) };
    let own_mode = place.metadata().map_or(0o644, |own| own.permissions().mode() & 0o777);
    let mode = match seen {
        Changed::File { is_program: was, .. } if was == *is_program => own_mode,
        _ if *is_program => own_mode | (own_mode & 0o444) >> 2,
        _ => own_mode & !0o111,
    };
    // A new file takes its place, so nothing is written through a hard link, or by half.
    let folder = place.parent().unwrap_or(top);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    Ok(draft.persist(place).map(drop)?)
}

/// Git may have given the checkout other line ends than the snapshot has.
fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line))
}
