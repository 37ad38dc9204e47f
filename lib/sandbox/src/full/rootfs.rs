//! One command's root folder: a fresh tmpfs, populated from the template.
//!
//! HOME and the temp folders are plain folders on it, so they share one size limit and files can be
//! renamed between them.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns};
use nix::sys::stat::{Mode, SFlag, mknod};
use walkdir::WalkDir;

use super::file_states::{CoarseTime, FileStates};
use super::layers::{MOST_FILES, Place};
use super::mounts;
use super::setup::Setup;
use super::template::{self, DEVICES, ROOTFS, VIEW};
use crate::files::{self, PathContext};
use crate::layout::{Access, Layout};
use crate::paths::{self, under};
use crate::spec::{Role, Spec, Traces, TreeMode};
use crate::tree_changes::TreeChanges;

/// Tests use it as a place that is closed to them. Toolchains may be mounted below it.
pub const ROOTS_HOME: &str = "/root";
/// Where each rootfs has pseudo-terminals of its own.
pub const PTYS: &str = "/dev/pts";
const FOLDERS: [(&str, u32); 14] = [
    (ROOTS_HOME, 0o755),
    ("/dev", 0o755),
    (PTYS, 0o755),
    ("/dev/shm", 0o1777),
    ("/proc", 0o755),
    ("/home", 0o755),
    (paths::HOME, 0o755),
    (paths::TEMP, 0o1777),
    ("/var", 0o755),
    ("/var/tmp", 0o1777),
    ("/run", 0o755),
    ("/run/user", 0o755),
    (paths::RUNTIME, 0o700),
    (paths::TREE, 0o755),
];
/// The sandbox's user owns these, but no ordinary user may write them.
const LOCKED: [(&str, u32); 5] =
    [("/", 0o555), ("/dev", 0o555), ("/home", 0o555), ("/var", 0o555), (ROOTS_HOME, 0o111)];
const LINKS: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/var/run", "/run"),
];
/// What the machine's real root could change or read through `/proc` with no capability at all.
const ROOTS_OWN: [&str; 6] = ["sys", "sysrq-trigger", "irq", "bus", "fs", "acpi"];
/// In the scratch space, the folder of the overlays' layers. Those on disk are mounted there.
const LAYERS: &str = "layers";
/// In the scratch space, the layer on the tree.
const TREE_LAYER: &str = "layers/tree";

/// A root folder that an init has entered.
pub struct Rootfs {
    /// The tmpfs that takes every write, seen without the mounts on it.
    pub scratch: OwnedFd,
    /// The tree is an overlay.
    pub is_layered: bool,
    /// The tree as it was at first, if it is a private copy.
    pub copied: Option<FileStates>,
}

impl Rootfs {
    /// Makes the folder that takes the writes to the tree the current one.
    pub fn go_to_layer(&self) -> Result<()> {
        nix::unistd::fchdir(&self.scratch)?;
        Ok(std::env::set_current_dir(Path::new(TREE_LAYER).join(mounts::UPPER))?)
    }
}

/// Populates a new rootfs and enters it.
pub fn enter(setup: &Setup, spec: &Spec) -> Result<Rootfs> {
    let Spec { role, tree, .. } = *spec;
    let rootfs = Path::new(ROOTFS);
    let root = rootfs.join("root");
    // Toolchains keep large files in the temp folder, so builds get the kernel's default: half of
    // memory.
    let size =
        if role == Role::Test { setup.layout.limits.scratch.to_string() } else { "50%".into() };
    mounts::fresh(
        "tmpfs",
        rootfs,
        MsFlags::MS_NODEV,
        &format!("mode=755,size={size},nr_inodes={MOST_FILES}"),
    )?;
    let scratch = fs::File::open(rootfs)?.into();
    fs::create_dir(&root)?;
    mounts::bind(&root, &root)?;
    if let Some(on_disk) = &setup.disk_layers {
        mounts::show(on_disk, &rootfs.join(LAYERS))?;
    }

    add_folders(&root, setup)?;
    add_kernel(&root, setup, role)?;
    let is_layered = add_tree(&root, tree, setup.template.layers)?;
    add_mounts(&root, setup, role)?;
    LOCKED.iter().try_for_each(|(folder, mode)| files::set_mode(under(&root, folder), *mode))?;

    // Mounting over the old root is much cheaper than a pivot, and leaves only the template
    // beneath.
    std::env::set_current_dir(&root)?;
    mount(Some("."), "/", None::<&str>, MsFlags::MS_MOVE, None::<&str>)
        .context("move the new root into place")?;
    nix::unistd::chroot(".").context("enter the new root")?;
    if tree != TreeMode::Direct {
        date_tree(setup.layout, spec)?;
    }
    let copied = (!is_layered && tree != TreeMode::Direct).then(tree_states).transpose()?;
    Ok(Rootfs { scratch, is_layered, copied })
}

/// Call it in the rootfs.
fn date_tree(layout: &Layout, spec: &Spec) -> Result<()> {
    for folder in made_in_tree(layout) {
        files::fix_time(folder).path_context("date", folder)?;
    }
    spec.times.iter().try_for_each(|(path, time)| {
        files::set_time(&Path::new(paths::TREE).join(path), *time).path_context("date", path)
    })
}

/// The folders of the tree that setting up a rootfs makes or adds to: its top, and those that lead
/// to a mount.
fn made_in_tree(layout: &Layout) -> impl Iterator<Item = &Path> {
    let places = layout.mounts.iter().map(|mount| mount.at.as_path());
    let is_on_a_mount = |folder: &Path| layout.mounts.iter().any(|it| folder.starts_with(&it.at));
    places
        .flat_map(|place| place.ancestors().skip(1))
        .filter(move |folder| folder.starts_with(paths::TREE) && !is_on_a_mount(folder))
        .chain([Path::new(paths::TREE)])
}

/// Call it in the rootfs.
pub fn tree_states() -> Result<FileStates> {
    FileStates::take(&[paths::TREE], |_| true).context("look over the tree")
}

/// In a rootfs that a test has had before, swaps that test's `/proc` for this init's.
pub fn renew_proc(setup: &Setup) -> Result<()> {
    umount2("/proc", MntFlags::MNT_DETACH).context("unmount the last test's /proc")?;
    add_proc(Path::new("/proc"), setup, Role::Test)
}

fn add_folders(root: &Path, setup: &Setup) -> Result<()> {
    for (folder, mode) in FOLDERS {
        let folder = under(root, folder);
        fs::create_dir(&folder)?;
        if mode != 0o755 {
            files::set_mode(&folder, mode)?;
        }
    }
    LINKS.iter().try_for_each(|(place, target)| files::link(&under(root, place), target))?;
    for (top, link) in &setup.template.tops {
        match link {
            Some(target) => files::link(&under(root, top), target)?,
            None => move_read_only(&under(VIEW, top), &under(root, top))?,
        }
    }
    let home = under(root, paths::HOME);
    setup.layout.home_files.iter().try_for_each(|(name, text)| files::write(&home.join(name), text))
}

fn add_kernel(root: &Path, setup: &Setup, role: Role) -> Result<()> {
    for device in DEVICES {
        mknod(&under(root, device), SFlag::S_IFREG, Mode::empty(), 0)?;
        mounts::move_mount(Path::new(device), &under(root, device))?;
    }
    mounts::fresh(
        "devpts",
        &under(root, PTYS),
        MsFlags::MS_NOEXEC,
        "newinstance,ptmxmode=666,mode=620",
    )?;
    add_proc(&root.join("proc"), setup, role)
}

fn add_proc(proc: &Path, setup: &Setup, role: Role) -> Result<()> {
    mounts::proc(proc)?;
    if setup.users.real_root || (setup.users.stand_in && role == Role::Toolchain) {
        let mut parts = ROOTS_OWN.iter().map(|name| proc.join(name)).filter(|part| part.exists());
        parts.try_for_each(|part| mounts::show_read_only(&part, &part))?;
    }
    Ok(())
}

/// Says whether it became an overlay.
fn add_tree(root: &Path, mode: TreeMode, layers: Place) -> Result<bool> {
    let source = Path::new(template::TREE);
    let place = under(root, paths::TREE);
    match mode {
        TreeMode::Direct => mounts::bind(source, &place).map(|()| false),
        TreeMode::Layered | TreeMode::OfTests
            if layers != Place::Nowhere
                && mounts::overlay(&[source], &Path::new(ROOTFS).join(TREE_LAYER), &place)
                    .is_ok() =>
        {
            Ok(true)
        }
        // Overlays stack only two deep, so a nested gate may be refused one.
        TreeMode::Layered | TreeMode::OfTests | TreeMode::Copied => {
            files::copy_tree(source, &place).map(|()| false)
        }
    }
}

fn add_mounts(root: &Path, setup: &Setup, role: Role) -> Result<()> {
    for (index, mount) in setup.layout.mounts.iter().enumerate() {
        let source = template::source(index);
        let place = under(root, &mount.at);
        match (&mount.access, role) {
            (Access::ReadOnly | Access::Shared, _)
            | (Access::Output, Role::Build)
            | (_, Role::Toolchain) => mounts::move_mount(&source, &place)?,
            (Access::Output, Role::Test) => move_read_only(&source, &place)?,
            (Access::Cache { .. }, Role::Test | Role::Build) => {
                add_private_layer(index, &source, &place)?
            }
        }
    }
    for (place, target) in &setup.layout.links {
        if under(root, place).symlink_metadata().is_err() {
            files::link(&under(root, place), target)?;
        }
    }
    Ok(())
}

fn add_private_layer(index: usize, source: &Path, place: &Path) -> Result<()> {
    mounts::make_place(source, place)?;
    let layer = Path::new(ROOTFS).join(LAYERS).join(index.to_string());
    // Where an overlay is refused, a cache that can only be read is still a cache.
    mounts::overlay(&[&template::skeleton(index), source], &layer, place)
        .or_else(|_| mounts::show_read_only(source, place))
}

fn move_read_only(source: &Path, place: &Path) -> Result<()> {
    mounts::move_mount(source, place)?;
    mounts::read_only(place)
}

/// A rootfs that may serve more than one test.
///
/// Mounting one and unmounting it is most of a sandbox's cost, and most tests leave nothing behind.
/// So one whose files are all unchanged goes on to the next test. Processes, IPC objects and
/// `/proc` are new for every test.
pub struct ReusableRootfs {
    /// The mount namespace, which lasts while this is open.
    namespace: OwnedFd,
    /// Its paths start from the rootfs's scratch space.
    pub file_states: FileStates,
    pub rootfs: Rootfs,
}

impl ReusableRootfs {
    /// Call it in the rootfs as soon as that is populated, with the capabilities still held.
    pub fn new(rootfs: Rootfs, setup: &Setup) -> Result<Self> {
        let namespace = File::open("/proc/self/ns/mnt").context("open the mount namespace")?.into();
        nix::unistd::fchdir(&rootfs.scratch)?;
        let on_disk = setup.disk_layers.as_ref().map(|_| LAYERS);
        let tops: Vec<_> = [".", PTYS].into_iter().chain(on_disk).collect();
        let file_states = FileStates::take(&tops, is_the_commands);
        Ok(Self { namespace, file_states: file_states.context("look over a new rootfs")?, rootfs })
    }

    /// Makes the rootfs this init's own.
    pub fn enter(&self, setup: &Setup) -> Result<()> {
        setns(&self.namespace, CloneFlags::CLONE_NEWNS).context("enter a rootfs")?;
        renew_proc(setup)
    }

    /// Call it in the rootfs, once every process of the test has ended.
    pub fn is_untouched(&self, setup: &Setup, began: CoarseTime) -> bool {
        let layout = setup.layout;
        // These are the only files with contents, and a write through a memory map moves no time.
        let is_as_written = |(name, text): &(PathBuf, String)| {
            fs::read(Path::new(paths::HOME).join(name)).is_ok_and(|now| now == text.as_bytes())
        };
        // A file that came and went leaves only this.
        let has_fixed_time = |folder: &Path| {
            folder.metadata().and_then(|it| it.modified()).is_ok_and(|it| it == files::fixed_time())
        };
        // On a disk, a folder's size doesn't show a new entry.
        let has_nothing_new = || {
            FileStates::take(&[LAYERS], is_the_commands)
                .is_ok_and(|now| now.changed_since(&self.file_states).is_empty())
        };
        nix::unistd::fchdir(&self.rootfs.scratch).is_ok()
            && (setup.disk_layers.is_none() || has_nothing_new())
            && made_in_tree(layout).all(has_fixed_time)
            && self.file_states.is_unchanged(began)
            && layout.home_files.iter().all(is_as_written)
    }

    /// What crosses to the worker besides the file states.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.namespace.as_fd(), self.rootfs.scratch.as_fd()]
    }

    /// Puts together what an init sent: the file states, and [`Self::descriptors`].
    pub fn received(file_states: FileStates, descriptors: Vec<OwnedFd>) -> Result<Self> {
        let [namespace, scratch] =
            descriptors.try_into().map_err(|_| anyhow!("an init sent half a rootfs"))?;
        Ok(Self {
            namespace,
            file_states,
            rootfs: Rootfs { scratch, is_layered: true, copied: None },
        })
    }
}

fn is_the_commands(path: &Path) -> bool {
    !path.ends_with(mounts::OVERLAYS_OWN)
}

/// Names what a command wrote to the tree.
pub fn written_paths(rootfs: &Rootfs, layout: &Layout) -> Vec<String> {
    match &rootfs.copied {
        Some(before) => name_written(in_copy(before).into_iter(), layout),
        None if !rootfs.is_layered => Vec::new(),
        // The command changed the mode of the tree itself.
        None if rootfs.go_to_layer().is_err() => vec![".".into()],
        None => name_written(in_layer(), layout),
    }
}

/// What became of all that a command touched in the tree. Call it in the rootfs.
pub fn changes(rootfs: &Rootfs, layout: &Layout) -> TreeChanges {
    let mut touched = vec![PathBuf::new()];
    match &rootfs.copied {
        Some(before) => touched.extend(in_copy(before)),
        None if rootfs.is_layered && rootfs.go_to_layer().is_ok() => touched.extend(in_layer()),
        None => {}
    }
    let mut changes = TreeChanges::default();
    // The folders above show what went with one that was replaced.
    for path in touched.iter().flat_map(|path| path.ancestors()) {
        let place = Path::new(paths::TREE).join(path);
        if layout.mounts.iter().all(|mount| !place.starts_with(&mount.at)) {
            changes.add(path, &place);
        }
    }
    changes
}

/// Call it in the layer that took the writes.
fn in_layer() -> impl Iterator<Item = PathBuf> {
    WalkDir::new(".").min_depth(1).into_iter().filter_map(|entry| {
        // A folder that can't be read was written to, like any other here.
        let path = match &entry {
            Ok(entry) if entry.file_type().is_dir() && has_entries(entry.path()) => return None,
            Ok(entry) => entry.path(),
            Err(error) => error.path().unwrap_or(Path::new(".")),
        };
        Some(path.strip_prefix(".").unwrap_or(path).into())
    })
}

fn in_copy(before: &FileStates) -> Vec<PathBuf> {
    // The command closed a folder to its owner.
    let Ok(now) = tree_states() else { return vec![".".into()] };
    let touched = [now.changed_since(before), now.removed_since(before)].concat();
    // A folder changes with its entries, which are named themselves.
    let folders: HashSet<_> = touched.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let named = touched.iter().filter(|path| !folders.contains(path.as_path()));
    // As on an overlay, a file that came and went at the top leaves nothing to name.
    named
        .filter_map(|path| path.strip_prefix(paths::TREE).ok())
        .filter(|path| *path != Path::new(""))
        .map(PathBuf::from)
        .collect()
}

/// `written` is relative to the tree.
fn name_written(written: impl Iterator<Item = PathBuf>, layout: &Layout) -> Vec<String> {
    let is_mount_point = |path: &Path| {
        layout.mounts.iter().any(|mount| mount.at == Path::new(paths::TREE).join(path))
    };
    // Even `git status` rewrites the index.
    let own = written.filter(|path| {
        !is_mount_point(path) && path != Path::new(".git/index") && path != Path::new(".git")
    });
    Traces::capped(own.map(|path| path.to_string_lossy().into_owned()).collect::<BTreeSet<_>>())
}

fn has_entries(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}
