//! The fixed names that a command sees, whatever the machine.

use std::path::{Path, PathBuf};

/// The user's name in the sandbox.
pub const USER: &str = "gate";
/// The user and group id at `full`.
pub const USER_ID: u32 = 1000;
/// The host name at `full`.
pub const HOST_NAME: &str = "gate";

/// Where the project's files are.
pub const TREE: &str = "/src";
/// The home folder, which is fresh for each command.
pub const HOME: &str = "/home/gate";
/// The temp folder, which starts empty.
pub const TEMP: &str = "/tmp";
/// The value of `XDG_RUNTIME_DIR`.
pub const RUNTIME: &str = "/run/user/1000";
/// First on `PATH`: the gate, tripwires, fakes and declared tools.
pub const BIN: &str = "/gate/bin";
/// Where builds leave what tests run. It is `out` in the work directory.
pub const OUT: &str = "/gate/out";
/// The gate's own binary. Every tripwire and fake is a link to it.
pub const SHIM: &str = "/gate/shim";
/// On an OCI image, what the gate's binary loads, unless it is static.
pub const LIBRARIES: &str = "/gate/lib";
/// Where shims call the runner.
pub const SOCKET: &str = "/gate/socket";
/// The time zones. Most libraries look here by themselves.
pub const ZONES: &str = "/etc/zoneinfo";
/// The file of trusted certificates.
pub const CA_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The first argument of the gate's tracer, which is none of a command's own processes.
pub const TRACE_FLAG: &str = "--traced";

/// The machine's own folders of programs.
pub const SYSTEM_BINS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
/// Where installers put CLIs, besides `/usr/bin`.
pub const INSTALL_BINS: [&str; 3] =
    ["/usr/local/bin", "/opt/homebrew/bin", "/usr/local/aws-cli/v2/current/bin"];

/// The host's folders that every sandbox can read.
pub(crate) const SYSTEM_ROOTS: [&str; 7] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/// What people, not packages, fill.
pub(crate) const NOT_SYSTEM: [&str; 3] = ["/usr/local", "/usr/src", "/usr/home"];

/// Below `full`, where a command may read the operator's cache that it is not given `at` this path.
pub fn original(at: &Path) -> PathBuf {
    under("/gate/original", at)
}

/// Whether a path of the host is visible in every sandbox, under the same name.
pub fn is_system(path: &Path) -> bool {
    SYSTEM_ROOTS.iter().any(|root| path.starts_with(root))
        && !NOT_SYSTEM.iter().any(|root| path.starts_with(root))
}

/// The socket that leads to the runner, if this process is in a sandbox. It needs no environment.
pub fn service_socket() -> Option<PathBuf> {
    // Below `full`, links lead here through a `shim` that has a link to the socket beside it. It
    // counts even if the runner has gone, so that a shim never becomes the gate's command line.
    let links = crate::sys::executed_path().into_iter().flat_map(crate::files::hops);
    let mut shims = links.filter(|link| link.ends_with(under("", SHIM)));
    let beside = shims.find_map(|shim| under(shim.parent()?.parent()?, SOCKET).read_link().ok());
    beside.or_else(|| Some(PathBuf::from(SOCKET)).filter(|socket| socket.exists()))
}

/// The absolute `path` as a path below `root`.
pub(crate) fn under(root: impl AsRef<Path>, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    root.as_ref().join(path.strip_prefix("/").unwrap_or(path))
}
