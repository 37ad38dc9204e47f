//! Sorts the real paths that a command uses by where their files come from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::layout::Layout;
use crate::paths::{NOT_SYSTEM, SYSTEM_BINS, SYSTEM_ROOTS, TREE};
use crate::reads::{Origin, Read, Use};

/// At `full` the gate writes these itself. The host's own differ from one CI job to the next.
const GENERATED: [&str; 6] = [
    "/etc/group",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/machine-id",
    "/etc/passwd",
    "/etc/resolv.conf",
];

/// What a folder holds.
pub enum Area {
    /// The tree or a mount, which has this fixed path.
    Layout(PathBuf),
    Host,
    /// Links to the system's programs, or those under another name.
    Programs,
    /// Only what the layout and the command put there, or the kernel's own files.
    Fresh,
    Closed,
}

/// The area of each real folder. Of two that hold a path, the inner one decides, and then the last.
pub struct Places(Vec<(PathBuf, Area)>);

impl Places {
    /// The system's folders. `rest` is what all else is, until more is added.
    pub fn new(rest: Area) -> Self {
        let system = SYSTEM_ROOTS.iter().chain(&["/etc"]).map(|root| (root.into(), Area::Host));
        let kernel = ["/proc", "/sys", "/dev"].map(|top| (top.into(), Area::Fresh));
        Self([("/".into(), rest)].into_iter().chain(system).chain(kernel).collect())
    }

    /// Those of a rootfs at the `full` level.
    pub fn at_full(layout: &Layout) -> Self {
        let mut places = Self::new(Area::Fresh);
        NOT_SYSTEM.iter().chain(&GENERATED).for_each(|path| places.set(path, Area::Fresh));
        (0..SYSTEM_BINS.len()).for_each(|n| places.set(format!("/usr/.bin{n}"), Area::Programs));
        places.set(TREE, Area::Layout(TREE.into()));
        layout.mounts.iter().for_each(|it| places.set(&it.at, Area::Layout(it.at.clone())));
        places
    }

    /// Says what a real folder or file is.
    pub fn set(&mut self, real: impl Into<PathBuf>, area: Area) {
        self.0.push((real.into(), area));
    }

    /// Adds what the use of a real path depends on.
    pub fn add(&self, real: &Path, how: Use, paths: &mut BTreeSet<Read>) {
        let holders = self.0.iter().filter_map(|(top, area)| Some((top, area, below(real, top)?)));
        let Some((_, area, inside)) = holders.max_by_key(|(top, ..)| top.as_os_str().len()) else {
            return;
        };
        let mut add = |origin, top: &Path, how| {
            let path = if inside == Path::new("") { top.into() } else { top.join(inside) };
            paths.insert(Read { origin, path: path.into_os_string(), how });
        };
        let whole = |origin, how| Read { origin, path: real.into(), how };
        match area {
            Area::Layout(fixed) => add(Origin::Layout, fixed, how),
            Area::Programs => {
                SYSTEM_BINS.iter().for_each(|bin| add(Origin::Host, Path::new(bin), how));
            }
            Area::Host => drop(paths.insert(whole(Origin::Host, how))),
            // The folders that lead to a sandbox's own differ from one checkout to the next.
            Area::Closed if self.0.iter().any(|(top, _)| below(top, real).is_some()) => {}
            Area::Closed => drop(paths.insert(whole(Origin::Closed, Use::Examine))),
            Area::Fresh => {}
        }
    }
}

/// Like `strip_prefix`, and quick where the answer is none.
fn below<'a>(path: &'a Path, top: &Path) -> Option<&'a Path> {
    let start = top.as_os_str().as_encoded_bytes();
    let start = start.strip_suffix(b"/").unwrap_or(start);
    path.as_os_str().as_encoded_bytes().starts_with(start).then(|| path.strip_prefix(top).ok())?
}
