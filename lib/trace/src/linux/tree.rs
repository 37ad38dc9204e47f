//! Tells where the sandbox's tree and its other folders really are.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use gate_sandbox::paths::{BIN, OUT, SHIM, TREE};

/// The folder that stands for `/`. The tracer is started by its path in there.
pub fn root() -> Option<PathBuf> {
    let own = PathBuf::from(std::env::args_os().next()?);
    own.ancestors().nth(Path::new(BIN).components().count()).map(Into::into)
}

/// Where builds left what tests run.
pub fn output() -> Option<PathBuf> {
    root()?.join(&OUT[1..]).canonicalize().ok()
}

/// A real path, from the top of the tree that it is in.
///
/// Below `full` the tree has a path of its own, and a binary may know the build's copy too. Each is
/// in a root folder that has the shim.
pub fn inside(real: &Path) -> Option<&str> {
    let is_top = |folder: &&Path| {
        let has_shim = |root: &Path| root.join(&SHIM[1..]).symlink_metadata().is_ok();
        folder.ends_with(&TREE[1..]) && folder.parent().is_some_and(has_shim)
    };
    real.strip_prefix(real.ancestors().find(is_top)?).ok()?.to_str()
}

/// The same for any path, if nothing is there.
pub fn missing(path: &Path) -> Option<String> {
    path.metadata().err().filter(|error| error.kind() == ErrorKind::NotFound)?;
    let real = path
        .ancestors()
        .skip(1)
        .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)))?;
    inside(&real).map(Into::into)
}
