//! The worker's own root folder: everything that a command may be shown, and nothing else of the
//! host.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MntFlags, MsFlags, umount2};

use super::layers::{self, Place};
use super::users::Users;
use super::{etc, mounts, system_data};
use crate::files;
use crate::layout::{Access, Layout, Network};
use crate::paths::{self, NOT_SYSTEM, SYSTEM_BINS, SYSTEM_ROOTS, under};

/// What every command sees, laid out as it will see it.
pub const VIEW: &str = "/view";
/// Where the layout's tree is kept.
pub const TREE: &str = "/tree";
/// The system's folders of programs, as the host has them.
pub const HOST_BINS: &str = "/bins";
/// Where a command's scratch space is mounted.
pub const ROOTFS: &str = "/rootfs";
/// The host's devices that a command gets.
pub const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// What an init needs to know of the template to populate a rootfs.
pub struct Template {
    /// The entries at the top of the view, with the target of each that is a link.
    pub tops: Vec<(PathBuf, Option<PathBuf>)>,
    /// Those of the system's folders of programs that are no links.
    pub system_bins: Vec<&'static str>,
    /// Where a command's writes to the tree go.
    pub layers: Place,
}

/// Where the layout's mount with this index is kept.
pub fn source(index: usize) -> PathBuf {
    format!("/mounts/{index}").into()
}

/// Where the skeleton of the cache mount with this index is kept.
pub fn skeleton(index: usize) -> PathBuf {
    format!("/skeletons/{index}").into()
}

/// Makes the template this process's root. Also returns the socket that shims call.
pub fn build(layout: &Layout, users: Users) -> Result<(Template, UnixListener)> {
    let root = layout.scratch.as_path();
    let view = under(root, VIEW);
    let scratch = fs::File::open(root).context("open the scratch folder")?;
    mounts::tmpfs(root)?;
    let layers = layers::find_place(root, scratch);
    // As mounts, a rootfs can take them whole.
    for top in ["/usr", "/etc", "/gate"].map(|top| under(&view, top)) {
        fs::create_dir_all(&top)?;
        mounts::bind(&top, &top)?;
    }

    add_gate(&view, layout, users)?;
    system_data::make_place_for_zones(root)?;
    cover_real_programs(root, &view, layout)?;
    add_sources(root, layout)?;
    // After the sources, so that the config can still include the machine's own.
    system_data::pin(root, layout)?;
    for mask in layout.masks.iter().filter(|mask| paths::is_system(mask) && mask.is_dir()) {
        mounts::tmpfs(mask)?;
    }
    let system_bins = add_system(root, &view)?;
    etc::build(&view, layout)?;
    add_kernel(root, &view, layout, users)?;
    enter(root)?;

    let view = Path::new(VIEW);
    let calls =
        UnixListener::bind(under(view, paths::SOCKET)).context("open the socket for calls")?;
    files::set_mode(under(view, paths::SOCKET), 0o666)?;
    let mut tops = Vec::new();
    for entry in fs::read_dir(view)? {
        let entry = entry?;
        tops.push((Path::new("/").join(entry.file_name()), fs::read_link(entry.path()).ok()));
    }
    // The view is read-only by the time a command's init mounts these.
    for (index, mount) in layout.mounts.iter().enumerate() {
        if tops.iter().any(|(top, _)| mount.at.starts_with(top)) {
            mounts::make_place(&source(index), &under(view, &mount.at))?;
        }
    }
    for (place, target) in
        layout.links.iter().filter(|(place, _)| tops.iter().any(|(top, _)| place.starts_with(top)))
    {
        files::link(&under(view, place), target)?;
    }
    Ok((Template { tops, system_bins, layers }, calls))
}

fn add_gate(view: &Path, layout: &Layout, users: Users) -> Result<()> {
    let shim = under(view, paths::SHIM);
    let mode = fs::metadata(&layout.gate).context("find the gate's binary")?.permissions().mode();
    mounts::make_place(&layout.gate, &shim)?;
    if Path::new(paths::LIBRARIES).is_dir() {
        mounts::show_read_only(paths::LIBRARIES.as_ref(), &under(view, paths::LIBRARIES))?;
    }
    if users.stand_in && mode & 0o005 != 0o005 {
        fs::copy(&layout.gate, &shim).context("copy the gate's binary")?;
        return Ok(files::set_mode(&shim, 0o755)?);
    }
    mounts::show_read_only(&layout.gate, &shim)
}

/// This changes only the worker's view of the host, and every later bind mount carries it along.
fn cover_real_programs(root: &Path, view: &Path, layout: &Layout) -> Result<()> {
    for (index, cover) in layout.covers.iter().enumerate() {
        let text_file = root.join(format!("covers/{index}"));
        let source = match &cover.text {
            Some(text) => files::write(&text_file, text).map(|()| text_file)?,
            None => under(view, paths::SHIM),
        };
        mounts::cover(&source, &cover.path)?;
    }
    Ok(())
}

fn add_sources(root: &Path, layout: &Layout) -> Result<()> {
    mounts::show(&layout.tree, &under(root, TREE))?;
    for (index, mount) in layout.mounts.iter().enumerate() {
        let place = under(root, source(index));
        mounts::show(&mount.host, &place)?;
        match &mount.access {
            Access::ReadOnly => mounts::read_only(&place)?,
            Access::Output | Access::Shared => {}
            Access::Cache { skeleton: host } => {
                mounts::show_read_only(host, &under(root, skeleton(index)))?
            }
        }
    }
    Ok(())
}

/// `/usr` is put together from its parts, so that some can be left out and others added.
fn add_system(root: &Path, view: &Path) -> Result<Vec<&'static str>> {
    let in_usr = files::names_in("/usr").context("list /usr")?;
    let mut parts: Vec<_> = in_usr.iter().map(|name| under("/usr", name)).collect();
    parts.extend(SYSTEM_ROOTS.iter().filter(|top| **top != "/usr").map(PathBuf::from));
    let mut system_bins = Vec::new();
    for part in
        parts.iter().filter(|part| !NOT_SYSTEM.iter().any(|left_out| part.starts_with(left_out)))
    {
        if let Ok(target) = fs::read_link(part) {
            files::link(&under(view, part), target)?;
        } else if let Some(bin) =
            SYSTEM_BINS.into_iter().find(|bin| part == Path::new(bin) && part.is_dir())
        {
            mounts::show_read_only(part, &under(under(root, HOST_BINS), part))?;
            fs::create_dir_all(under(view, part))?;
            system_bins.push(bin);
        } else if part.is_dir() {
            mounts::show_read_only(part, &under(view, part))?;
        }
    }
    for folder in paths::INSTALL_BINS.into_iter().chain([paths::BIN, "/usr/bin"]) {
        fs::create_dir_all(under(view, folder))?;
    }
    Ok(system_bins)
}

fn add_kernel(root: &Path, view: &Path, layout: &Layout, users: Users) -> Result<()> {
    for device in DEVICES {
        // The machine's real root could change their modes.
        let show = if users.real_root { mounts::show_read_only } else { mounts::show };
        show(Path::new(device), &under(root, device))?;
    }
    for folder in [under(root, ROOTFS), root.join("proc"), view.join("sys")] {
        fs::create_dir(folder)?;
    }
    // The kernel lets a command mount its own /proc only while a whole one is in the namespace.
    mounts::proc(&root.join("proc"))?;
    if layout.network != Network::Host {
        // Containers that mask parts of /sys refuse this. Programs get by with an empty one.
        let flags = MsFlags::MS_RDONLY | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        drop(mounts::fresh("sysfs", &view.join("sys"), flags, ""));
    }
    Ok(())
}

fn enter(root: &Path) -> Result<()> {
    std::env::set_current_dir(root)?;
    nix::unistd::pivot_root(".", ".").context("change the root folder")?;
    umount2(".", MntFlags::MNT_DETACH).context("let go of the host's files")?;
    Ok(std::env::set_current_dir("/")?)
}
