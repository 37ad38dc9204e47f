//! Makes the root folder that a [`Plan`] describes, in a mount namespace of this process's own.
//!
//! This hides the machine's system from the gate. It guards nothing: tests have sandboxes inside it.

use std::fs;
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_sandbox::files;
use gate_sandbox::mounts;
use gate_sandbox::paths::LIBRARIES;
use gate_workspace::host::{IMAGE_FACTS, MACHINE};
use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::Mode;
use nix::unistd::{chroot, getegid, geteuid, pivot_root};

use crate::plan::Plan;
use crate::relocate;

const GATE: &str = "/gate/gate";

/// A new root folder, and the file systems in it that this process made.
struct Root {
    top: PathBuf,
    own_devices: Vec<u64>,
}

/// Only root can do without a user namespace.
pub fn make_namespace() -> Result<()> {
    if unshare(CloneFlags::CLONE_NEWNS).is_err() {
        gain_capabilities()?;
        unshare(CloneFlags::CLONE_NEWNS).context("make a mount namespace")?;
    }
    mounts::make_private()
}

/// In a user namespace where the operator is who they were.
fn gain_capabilities() -> Result<()> {
    let [user, group] = [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1"));
    unshare(CloneFlags::CLONE_NEWUSER).context("make a user namespace")?;
    for (file, text) in [("setgroups", "deny"), ("uid_map", &user), ("gid_map", &group)] {
        fs::write(format!("/proc/self/{file}"), text).with_context(|| format!("write {file}"))?;
    }
    Ok(())
}

/// Returns the gate's binary in the new root.
pub fn enter(plan: &Plan) -> Result<&'static str> {
    let folder = std::env::current_dir()?;
    let loaded = relocate::Loaded::find()?;
    make_namespace()?;
    let mut root = Root { top: plan.root.with_file_name("mounted"), own_devices: Vec::new() };
    fs::create_dir_all(&root.top)?;
    root.rebuild(&root.top.clone(), Path::new("/"), &|name| {
        plan.places.contains_key(&Path::new("/").join(name))
    })?;
    for (place, source) in plan.places.iter().filter(|(place, _)| *place != Path::new("/gate")) {
        root.show(source, place).with_context(|| format!("show {}", place.display()))?;
        let is_mounted = source.symlink_metadata().is_ok_and(|found| !found.is_symlink());
        if is_mounted && source.starts_with(&plan.root) {
            mounts::read_only(&root.inside(place))?;
        }
    }
    files::write(&root.inside(IMAGE_FACTS), postcard::to_stdvec(&plan.image)?)?;
    relocate::show_gate(&loaded, &root.inside(GATE), &root.inside(LIBRARIES))
        .context("bring the gate's own binary")?;
    fs::create_dir(root.inside(MACHINE))?;
    pivot_root(&root.top, &root.inside(MACHINE)).context("change the root folder")?;
    mounts::make_private()?;
    std::env::set_current_dir(folder)?;
    Ok(GATE)
}

/// Takes this process back to the machine's own root folder.
pub fn leave() -> Result<()> {
    let folder = std::env::current_dir()?;
    if chroot(MACHINE).is_err() {
        gain_capabilities()?;
        chroot(MACHINE).context("leave the image")?;
    }
    Ok(std::env::set_current_dir(folder)?)
}

impl Root {
    fn inside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.top.iter().chain(path.as_ref().iter().skip(1)).collect()
    }

    /// Where the place is missing or of another kind, the folder above is made again, since neither
    /// the machine nor the image may be written.
    fn show(&mut self, source: &Path, place: &Path) -> Result<()> {
        let Ok(wanted) = source.symlink_metadata() else { return Ok(()) };
        let mut at = self.top.clone();
        let parts: Vec<_> = place.iter().skip(1).collect();
        for (index, part) in parts.iter().enumerate() {
            let is_last = index + 1 == parts.len();
            let fits = at.join(part).symlink_metadata().is_ok_and(|found| match is_last {
                true => !wanted.is_symlink() && found.file_type() == wanted.file_type(),
                false => found.is_dir(),
            });
            if !fits {
                if !self.own_devices.contains(&at.metadata()?.dev()) {
                    let held = open(&at, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
                    let before = format!("/proc/self/fd/{}", held.as_raw_fd());
                    self.rebuild(&at, before.as_ref(), &|name| name == *part)?;
                }
                files::remove(&at.join(part))?;
                if !is_last {
                    fs::create_dir(at.join(part))?;
                }
            }
            at.push(part);
        }
        add(source, &at)
    }

    /// Mounts an empty folder at `place`, and fills it with the entries of `source`.
    fn rebuild(
        &mut self,
        place: &Path,
        source: &Path,
        is_left_out: &dyn Fn(&std::ffi::OsStr) -> bool,
    ) -> Result<()> {
        let entries = match source.read_dir() {
            // Such as root's home folder, which holds nothing for this operator.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Vec::new(),
            entries => entries?.collect::<Result<_, _>>()?,
        };
        mounts::tmpfs(place)?;
        self.own_devices.push(place.metadata()?.dev());
        if place == self.top {
            // It lies in a folder that is shown in it, and must not come along.
            mount(None::<&str>, place, None::<&str>, MsFlags::MS_UNBINDABLE, None::<&str>)?;
        }
        let mut kept = entries.iter().filter(|entry| !is_left_out(&entry.file_name()));
        kept.try_for_each(|entry| add(&entry.path(), &place.join(entry.file_name())))
    }
}

/// A link is copied, so that it leads to what the new root has.
fn add(source: &Path, place: &Path) -> Result<()> {
    match source.read_link() {
        Ok(target) => files::link(place, target),
        Err(_) => mounts::show(source, place),
    }
}
