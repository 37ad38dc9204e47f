//! The operator's environment, read once. Nothing else in the gate reads it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use gate_sandbox::paths::{CA_BUNDLE, SYSTEM_BINS};
use serde::{Deserialize, Serialize};

use crate::error::usage;

pub use crate::process::output_of;

/// Where a gate that runs on an image finds its [`HostImage`].
pub const IMAGE_FACTS: &str = "/gate/image";
/// Where it has the machine's own root folder.
pub const MACHINE: &str = "/gate/machine";
/// On an image, `gate --outside-image PROGRAM…` runs a program of the machine's own.
pub const OUTSIDE_FLAG: &str = "--outside-image";

/// The OCI image that stands in place of the machine's system.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostImage {
    /// Its name, digest and platform.
    pub description: String,
    /// Its folder in the cache.
    pub folder: PathBuf,
    /// The machine's git, which still reads the checkout.
    pub git: PathBuf,
    /// For each place that is shown, whether it is the image's. The innermost decides, and all else is
    /// the machine's.
    pub places: BTreeMap<PathBuf, bool>,
}

impl HostImage {
    fn has(&self, program: &Path) -> bool {
        let real = real_path(program);
        real.ancestors().find_map(|above| self.places.get(above)) == Some(&true)
    }
}

/// The machine that the gate was started on, as its user (the operator) set it up.
#[derive(Clone, Debug)]
pub struct Host {
    /// Every variable that the gate was started with.
    pub env: BTreeMap<OsString, OsString>,
    /// Where the gate was started, or `-C`; with no links in it.
    pub cwd: PathBuf,
    /// The operator's HOME, with no links in it, so that it can be compared with other real paths.
    pub home: Option<PathBuf>,
    /// The gate's own binary.
    pub gate: PathBuf,
    /// With one, the system's folders and `PATH` are that image's.
    pub image: Option<HostImage>,
}

impl Host {
    /// Reads this process's environment. `start` is the value of `-C`.
    pub fn read(start: Option<&Path>) -> Result<Self> {
        let start = start.unwrap_or(Path::new("."));
        let cwd = start.canonicalize().ok().filter(|folder| folder.is_dir());
        let cwd =
            cwd.ok_or_else(|| usage(format!("{} is not a folder; check -C", start.display())))?;
        let env: BTreeMap<_, _> = std::env::vars_os().collect();
        let home = env
            .get(OsStr::new("HOME"))
            .map(PathBuf::from)
            .filter(|home| home.is_absolute())
            .map(real_path);
        let gate = std::env::current_exe()
            .and_then(|gate| gate.canonicalize())
            .context("find the gate's own binary")?;
        // Where a sandbox closes it, it is another gate's.
        let facts = std::fs::read(IMAGE_FACTS).ok();
        let image = facts.map(|bytes| postcard::from_bytes(&bytes)).transpose()?;
        Ok(Self { env, cwd, home, gate, image })
    }

    /// The file of certificates that the operator trusts.
    pub fn certificate_file(&self) -> Option<PathBuf> {
        let usual = [
            CA_BUNDLE,
            "/etc/pki/tls/certs/ca-bundle.crt",
            "/etc/ssl/ca-bundle.pem",
            "/etc/ssl/cert.pem",
        ];
        let named = self.var("SSL_CERT_FILE").map(PathBuf::from);
        named.into_iter().chain(usual.map(PathBuf::from)).find(|bundle| bundle.is_file())
    }

    /// Those certificates, in PEM.
    pub fn certificates(&self) -> Result<String> {
        let Some(bundle) = self.certificate_file() else { return Ok(String::new()) };
        let bytes = std::fs::read(&bundle).with_context(|| format!("read {}", bundle.display()))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// One of the operator's variables. An empty variable counts as unset.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// A program on the operator's `PATH`. On an image, one that leads to the machine's is passed over.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let mut all = which::which_in_all(program, self.var("PATH"), &self.cwd).ok()?;
        all.find(|found| self.image.as_ref().is_none_or(|image| image.has(found)))
    }

    /// The way to write a file of the operator's, whose folder an image may have replaced.
    pub fn on_the_machine(&self, file: PathBuf) -> PathBuf {
        let outside = Path::new(MACHINE).join(file.strip_prefix("/").unwrap_or(&file));
        let folder = |file: &Path| file.parent()?.metadata().ok().map(|it| (it.dev(), it.ino()));
        let is_replaced =
            self.image.is_some() && folder(&outside).is_some_and(|own| Some(own) != folder(&file));
        if is_replaced { outside } else { file }
    }

    /// A program in the system's own folders, which no wrapper on the operator's `PATH` can shadow.
    pub fn system_program(program: &str) -> Option<PathBuf> {
        which::which_in(program, Some(SYSTEM_BINS.join(":")), "/").ok()
    }

    /// A command with the operator's environment, to ask a toolchain where it is or to fetch
    /// dependencies.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        // Inside a git hook these would turn a dependency's clone on the operator's own repository.
        const OF_ONE_REPOSITORY: [&str; 6] = [
            "GIT_DIR",
            "GIT_WORK_TREE",
            "GIT_INDEX_FILE",
            "GIT_COMMON_DIR",
            "GIT_OBJECT_DIRECTORY",
            "GIT_PREFIX",
        ];
        command.env_clear().envs(&self.env).current_dir(&self.cwd).stdin(Stdio::null());
        for name in OF_ONE_REPOSITORY {
            command.env_remove(name);
        }
        command
    }

    /// The folders that hold the operator's settings, tokens and data, with no links in them.
    pub fn data_folders(&self) -> Vec<PathBuf> {
        const IN_HOME: [&str; 5] = ["", ".config", ".cache", ".local/share", ".local/state"];
        const NAMED_BY: [&str; 4] =
            ["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];
        self.folders(&IN_HOME, &NAMED_BY)
    }

    /// The real paths of these folders in HOME, and of those that these variables list.
    pub fn folders(&self, in_home: &[&str], variables: &[&str]) -> Vec<PathBuf> {
        let usual = self.home.iter().flat_map(|home| in_home.iter().map(|name| home.join(name)));
        let values = variables.iter().filter_map(|name| self.var(name));
        // Some are lists, and in the others a colon is part of the name.
        let named = values.flat_map(|value| std::env::split_paths(value).chain([value.into()]));
        usual
            .chain(named.filter(|path| *path != Path::new("")).map(|path| self.cwd.join(path)))
            .map(real_path)
            .collect()
    }

    /// A path from the config, on the host. `~/name` is under HOME, and a relative path is under
    /// `base`.
    pub fn expand(&self, path: &str, base: &Path) -> PathBuf {
        match (path.strip_prefix("~/"), &self.home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => base.join(path),
        }
    }
}

/// The path with its links followed, or as it is if nothing is there.
pub fn real_path(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().into())
}
