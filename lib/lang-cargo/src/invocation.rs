//! How `cargo` is called for one suite: with which toolchain, crates, features and target folder.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail};
use gate_suite::{
    BuildFailure, Command, Host, OUT, Program, Request, SandboxInputs, Snapshot, WorkDir, digest,
};

use crate::arguments::Arguments;
use crate::dependencies::Dependencies;
use crate::diagnostics;
use crate::labels::Labels;
use crate::packages::Package;
use crate::toolchain::Toolchain;
use crate::workspaces::Root;

/// Comes before each `cargo` command. The lock file goes into the command's private layer on the
/// tree, and CARGO_TARGET_TMPDIR, which is fixed at compile time, leads to a folder that each test
/// has to itself.
const SET_UP: &str = r#"set -e
[ -z "$1" ] || cp -p "$1" Cargo.lock
[ -L "$CARGO_TARGET_DIR/tmp" ] ||
    { mkdir -p "$CARGO_TARGET_DIR"; ln -s "$2" "$CARGO_TARGET_DIR/tmp"; }
shift 2
exec "$@""#;
const TARGET_TMPDIR: &str = "/var/tmp";
/// They outrank what the project's manifest says of the profile.
const FOR_DEBUGGING: [(&str, &str); 3] = [
    ("CARGO_PROFILE_TEST_DEBUG", "2"),
    ("CARGO_PROFILE_TEST_OPT_LEVEL", "0"),
    ("CARGO_PROFILE_TEST_STRIP", "none"),
];

/// One workspace, with the toolchain, crates and features that its suite builds it with.
pub struct Cargo {
    pub root: Root,
    pub labels: Labels,
    pub toolchain: Toolchain,
    pub arguments: Arguments,
    /// What tests print is shown as they run.
    pub is_uncaptured: bool,
    /// In the sandbox.
    pub program: PathBuf,
    /// The version of the C compiler.
    pub compiler: Option<String>,
    /// There are none until the suite is listed.
    pub dependencies: Dependencies,
    /// The file times that tell Cargo what has changed. There are none until it must build.
    pub times: Vec<(PathBuf, SystemTime)>,
    feature_flags: Vec<String>,
    is_for_debugging: bool,
}

/// The members that are built together, which decides their features.
pub struct Members {
    pub packages: Vec<Package>,
    /// They are all that the workspace has.
    pub is_workspace: bool,
}

impl Cargo {
    /// Finds the workspace's toolchain, and adds it to the request's inputs.
    pub fn new(request: &mut Request, root: Root, arguments: Arguments) -> Result<Self> {
        let toolchain = Toolchain::find(request.workspace, &root.folder, request.inputs)?;
        show_linker(request.inputs)?;
        let program = match (&toolchain.path, request.inputs.programs.get("cargo")) {
            (None, Some(Program::Link(inside))) => inside.clone(),
            _ => toolchain.program("cargo")?.into(),
        };
        Ok(Self {
            labels: Labels::claim(request, &root),
            root,
            toolchain,
            arguments,
            is_uncaptured: false,
            program,
            compiler: request.inputs.versions.get("cc").cloned(),
            dependencies: Dependencies::default(),
            times: Vec::new(),
            feature_flags: feature_flags(request.config),
            is_for_debugging: request.build_flags.debug,
        })
    }

    /// Relative to the work dir's `out`.
    pub fn target_folder(&self) -> PathBuf {
        format!(
            "cargo-{}",
            &digest(&(
                &self.root.folder,
                &self.root.part,
                &self.feature_flags,
                self.is_for_debugging
            ))[..8]
        )
        .into()
    }

    /// Where the work dir keeps a fact of this kind about the target folder.
    pub fn record(&self, work_dir: &WorkDir, kind: &str) -> PathBuf {
        work_dir.path.join(self.target_folder()).with_extension(kind)
    }

    /// Lets a command, and any `cargo` that it starts, find this suite's toolchain and crates.
    pub fn with_toolchain(&self, command: Command) -> Command {
        let command = Command { path: self.toolchain.path.clone(), ..command };
        match &self.dependencies.home {
            Some(home) => command.env("CARGO_HOME", home),
            None => command,
        }
    }

    /// A `cargo` command in the workspace's folder, which can't reach for the network.
    pub fn command(&self, verb: &str) -> Command {
        let lock = self.dependencies.lock.clone().unwrap_or_default();
        let mut command = Command::new(["sh", "-c", SET_UP, "sh"], &self.root.folder)
            .arg(lock)
            .arg(TARGET_TMPDIR);
        command = command.arg(&self.program).args([verb, "--offline", "--color=never"]);
        command.times = self.times.clone();
        if let Some(home) = &self.dependencies.home {
            // Given this way, it outranks a mirror that the project's own config names.
            command = command.arg("--config").arg(home.join("config.toml"));
        }
        for (name, value) in FOR_DEBUGGING.into_iter().filter(|_| self.is_for_debugging) {
            command = command.env(name, value);
        }
        let target = Path::new(OUT).join(self.target_folder());
        self.with_toolchain(
            command.env("CARGO_TARGET_DIR", &target).env("CARGO_BUILD_BUILD_DIR", &target),
        )
    }

    /// The flags that choose the suite's features, and these members less some.
    pub fn selection_flags(&self, members: &Members, without: &[&Package]) -> Vec<String> {
        let mut flags = self.feature_flags.clone();
        if !members.is_workspace {
            let kept = members
                .packages
                .iter()
                .filter(|member| without.iter().all(|left| left.id != member.id));
            flags.extend(kept.map(|member| format!("--package={}", member.name)));
        } else {
            flags.push("--workspace".into());
            flags.extend(without.iter().map(|member| format!("--exclude={}", member.name)));
        }
        flags
    }

    /// An entry for something that did not build or list, at the line of its first error.
    pub fn broken(&self, snapshot: &Snapshot, id: String, output: String) -> BuildFailure {
        let folder = self.root.folder.clone();
        let location = diagnostics::first_error(&output, &folder, snapshot);
        BuildFailure { id, output, folder, location, ..BuildFailure::default() }
    }

    /// The same, for a failure that is no one package's.
    pub fn broken_workspace(&self, snapshot: &Snapshot, output: String) -> BuildFailure {
        self.broken(snapshot, self.labels.workspace.clone(), output)
    }
}

/// rustc calls `cc`, whatever `CC` says.
fn show_linker(inputs: &mut SandboxInputs) -> Result<()> {
    let Some(compiler) = inputs.env.get("CC").and_then(|name| name.to_str()) else {
        bail!(
            "Rust links with a C compiler, and none here works; \
             install gcc and the C library's headers"
        );
    };
    if let Some(program) = inputs.programs.get(compiler)
        && Host::system_program("cc").is_none()
    {
        inputs.programs.insert("cc".into(), program.clone());
    }
    Ok(())
}

fn feature_flags(config: &gate_suite::SuiteConfig) -> Vec<String> {
    let named = config.features.iter().map(|name| format!("--features={name}"));
    named
        .chain(config.all_features.then(|| "--all-features".into()))
        .chain(config.no_default_features.then(|| "--no-default-features".into()))
        .collect()
}
