//! Tells the tracer which real folders stand for the fixed paths.

use std::path::Path;

use super::dirs::WorkerDirs;
use crate::layout::Layout;
use crate::paths::{TREE, under};
use crate::spec::Role;
use crate::tracer::places::{Area, Places};

/// Those of one command in this rootfs. `programs` is its [`WorkerDirs::path_folder`].
pub fn of(
    layout: &Layout,
    dirs: &WorkerDirs,
    rootfs: &Path,
    programs: &Path,
    role: Role,
) -> Places {
    let mut places = Places::new(Area::Closed);
    for own in [&layout.scratch, &layout.gate, &dirs.base, dirs.short.path()] {
        places.set(own, Area::Fresh);
    }
    places.set(dirs.build_rootfs_dirs(), Area::Host);
    // A binary knows its sources by the paths that they had in the build.
    for built in dirs.existing_build_rootfs() {
        places.set(under(built, TREE), Area::Layout(TREE.into()));
    }
    places.set(programs, Area::Programs);
    places.set(rootfs, Area::Fresh);
    places.set(under(rootfs, TREE), Area::Layout(TREE.into()));
    places.set(&layout.tree, Area::Layout(TREE.into()));
    for mount in &layout.mounts {
        let given = Some(dirs.host_path(mount, role)).filter(|given| *given != mount.host);
        for real in given.into_iter().chain([mount.host.clone()]) {
            places.set(real.canonicalize().unwrap_or(real), Area::Layout(mount.at.clone()));
        }
    }
    places
}
