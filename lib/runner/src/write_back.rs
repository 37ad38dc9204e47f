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
use gate_report::{WriteAction, WrittenBack};
use gate_sandbox::{Changed, TreeChanges, files};
use gate_workspace::Workspace;
use gate_workspace::tree::Snapshot;

/// By these, snapshot libraries are told to update their files.
const UPDATE_VARIABLES: [&str; 9] = [
    "INSTA_UPDATE",
    "UPDATE_EXPECT",
    "UPDATE_GOLDEN",
    "UPDATE_GOLDENFILES",
    "UPDATE_SNAPS",
    "UPDATE_SNAPSHOTS",
    "GOLDEN_UPDATE",
    "SNAPSHOTS",
    "TRYBUILD",
];
/// In the work dir, what the last write-back replaced or removed.
const REPLACED: &str = "replaced";

/// What one process did to the tree.
pub struct Changes {
    pub tree: Box<TreeChanges>,
    /// One of its tests that was red.
    pub red: Option<String>,
}

/// For each file, what the first test made of it, and that test's id.
#[derive(Default)]
pub struct WriteBack(BTreeMap<PathBuf, (Changed, String)>);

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
    /// Takes what the process of a passing test changed.
    pub fn add(&mut self, snapshot: &Snapshot, id: &str, Changes { tree, red }: &Changes) {
        for (path, changed) in differences(snapshot, tree) {
            let shared =
                red.as_ref().map(|red| format!("{red}, in the same process, did not pass"));
            let changed = shared.map_or(changed, Changed::Other);
            let (known, first) = self.0.entry(path).or_insert((changed.clone(), id.into()));
            if *known != changed && !matches!(known, Changed::Other(_)) {
                *known = match changed {
                    Changed::Other(_) => changed,
                    _ => Changed::Other(format!("{first} and {id} disagree on it")),
                };
            }
        }
    }

    /// Changes the checkout. A file that can't be written doesn't stop the others.
    pub fn apply(self, workspace: &Workspace, warnings: &mut Vec<String>) -> Vec<WrittenBack> {
        let kept = workspace.work_dir.path.join(REPLACED);
        let cleared = if self.0.is_empty() { Ok(()) } else { files::remove(&kept) };
        // A file may take the place of a folder, or a folder that of a file.
        let (gone, rest): (Vec<_>, Vec<_>) =
            self.0.into_iter().partition(|(_, (changed, _))| *changed == Changed::Gone);
        let mut done = Vec::new();
        for (path, (changed, _)) in gone.into_iter().chain(rest) {
            let outcome = match &cleared {
                Err(error) => Err(anyhow::anyhow!("{} can't be emptied: {error}", kept.display())),
                Ok(()) => write(workspace, &path, &changed, &kept),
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
        if done.iter().any(|file| file.action == WriteAction::Removed) {
            let kept = kept.display();
            warnings.push(format!("until the next --write-back, what it removed is in {kept}"));
        }
        done.sort_by(|a, b| a.path.cmp(&b.path));
        done
    }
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
