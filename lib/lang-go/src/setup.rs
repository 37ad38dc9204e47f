//! What is known of a suite before `go` is asked anything, and the commands that follow from that.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gate_suite::{BuildFlags, Command, Context, Key, OUT, Request, WorkDir, digest};

use crate::modules::Module;
use crate::package::{Package, Packages};
use crate::toolchain::Toolchain;
use crate::{ginkgo_probe, macos, probes};

/// Goes up when what is kept of packages or specs changes its meaning or type.
const FORMAT: u32 = 5;

/// One module, with the toolchain and the flags that its suite builds it with.
pub struct Setup {
    pub module: Module,
    pub toolchain: Toolchain,
    /// For `go list` and `go test` alike.
    pub flags: Vec<String>,
    /// For each test binary. They go last, as one that is no flag ends the flags.
    pub args: Vec<String>,
    pub build_flags: BuildFlags,
    /// Ginkgo's label filter.
    pub labels: Option<String>,
    /// The run's seed.
    pub seed: u32,
    /// Of its table in the config.
    pub span: Range<usize>,
    pub ids: IdSuffixes,
    /// The file times that keep Go's module index right.
    pub times: Vec<(PathBuf, SystemTime)>,
}

/// Keeps ids unique where a module or a package is met twice.
pub struct IdSuffixes {
    /// For a module that `go` can't load.
    pub module: String,
    /// By folder.
    pub suffixes: BTreeMap<PathBuf, String>,
}

impl IdSuffixes {
    /// Reserves the ids of the module and its packages, so that later suites get suffixes.
    pub fn claim(module: &Module, request: &mut Request) -> Self {
        let folders = module.folders(&request.workspace.snapshot).into_iter();
        let suffixes = folders
            .map(|(folder, path)| {
                (folder.into(), request.suffix(&format!("go {path}"), &module.folder))
            })
            .collect();
        Self {
            suffixes,
            module: module.path.clone()
                + &request.suffix(&format!("go.mod {}", module.path), &module.folder),
        }
    }
}

impl Setup {
    /// A `go` command in the module's folder, which can't reach for the network.
    pub fn go(&self, verb: &str) -> Command {
        let command = Command::new([self.toolchain.go()], &self.module.folder)
            .arg(verb)
            .arg("-buildvcs=false");
        let command = Command { times: self.times.clone(), ..command };
        // The fetch has checked every sum that go.sum doesn't hold.
        let command = self
            .with_toolchain(command.args(&self.flags).env("GOPROXY", "off").env("GOSUMDB", "off"));
        if self.module.workspace.is_some() { command } else { command.env("GOWORK", "off") }
    }

    /// `go test` with the flags that all of these packages are built with.
    pub fn go_test(&self, packages: &Packages) -> Command {
        self.go("test").args(self.build_flags.cover.then_some("-cover")).args(&packages.flags)
    }

    /// A package's test binary, not yet told which tests to run.
    pub fn binary(&self, package: &Package) -> Command {
        let mut command =
            Command::new([Path::new(OUT).join(self.out()).join(&package.binary)], &package.folder)
                .args(["-test.paniconexit0", "-test.v=test2json"]);
        command.dumps_on_quit = true;
        if self.build_flags.race {
            // Otherwise every process sleeps for a second as it exits.
            command = command.env("GORACE", "atexit_sleep_ms=0");
        }
        if cfg!(target_os = "macos") {
            command = command.env("GODEBUG", macos::GODEBUG);
        }
        if package.bootstrap.is_some() {
            command = command.args(ginkgo_probe::flags(self.labels.as_deref(), self.seed));
        }
        self.with_toolchain(command)
    }

    fn with_toolchain(&self, command: Command) -> Command {
        let command = Command { path: Some(self.toolchain.root.join("bin")), ..command };
        if self.module.outside_workspace { command.env("GOWORK", "off") } else { command }
    }

    /// This suite's folder of binaries, relative to the work dir's `out`.
    pub fn out(&self) -> PathBuf {
        format!(
            "go-{}",
            &digest(&(&self.module.folder, &self.module.pattern, &self.flags, self.build_flags))
                [..8]
        )
        .into()
    }

    /// The key of all that a listing or a binary is made from.
    pub fn tree_key(&self, context: &Context) -> Key {
        self.toolchain_key(context)
            .and(&(&context.snapshot.digest, probes::SOURCES))
            .only_if(context.is_tree_known())
    }

    /// The key of the inputs that no package names.
    pub fn toolchain_key(&self, context: &Context) -> Key {
        // These name files that may bear on every package.
        let flags =
            context.sandbox.environment.get("GOFLAGS").unwrap_or_default().to_string_lossy();
        let names_files = ["-modfile", "-overlay", "-pgo"].iter().any(|flag| flags.contains(flag));
        let tree = names_files.then_some(&context.snapshot.digest);
        context.sandbox_key().and(&(&self.toolchain, FORMAT, tree))
    }

    /// The file that keeps one kind of value about this suite between runs.
    pub fn cache_file(&self, work_dir: &WorkDir, kind: &str) -> PathBuf {
        work_dir.path.join(self.out()).with_extension(kind)
    }

    /// What a package's test ids start with.
    pub fn label(&self, package: &Package) -> String {
        format!(
            "{}{}",
            package.import_path,
            self.ids.suffixes.get(&package.folder).map_or("", String::as_str)
        )
    }
}
