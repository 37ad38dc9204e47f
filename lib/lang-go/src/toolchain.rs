//! Finds the operator's Go, wherever it lives, and shows it in the sandbox with its caches and none
//! of its settings.

use gate_suite::WorkDir;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gate_suite::{
    Access, Mount, Program, SandboxInputs, Stamp, Workspace, fetch, give_to_sandbox, make_folders,
    output_of,
};

use crate::cache_program;
use crate::host::{GoEnv, find_go, go_env, on_host};
use crate::modules::Module;

/// Where the sandbox has Go's build cache.
pub const BUILD_CACHE: &str = "/gate/go-build";
/// The first that builds many test binaries in one command.
const OLDEST: &str = "1.21";
/// The first that reads `GOCACHEPROG`.
const HAS_CACHE_PROGRAM: &str = "1.24";

/// One installed Go. Every field is an input of what it builds.
#[derive(Clone, Hash)]
pub struct Toolchain {
    pub root: PathBuf,
    version: String,
    /// Tells a toolchain that was replaced where it stood.
    stamp: Option<Stamp>,
    /// The build cache on the host.
    pub build_cache: PathBuf,
    compiler: Option<String>,
}

/// The operator's Go, and whether it may switch to another.
pub struct Toolchains {
    local: Toolchain,
    /// `auto` or `path`, if the operator lets `go` switch to a newer toolchain.
    policy: Option<&'static str>,
}

impl Toolchain {
    fn new(env: &GoEnv, build_cache: PathBuf, compiler: Option<String>) -> Result<Self> {
        let root = env
            .goroot
            .canonicalize()
            .with_context(|| format!("find GOROOT, {}", env.goroot.display()))?;
        let version = env.goversion.split_whitespace().next().unwrap_or_default().into();
        Ok(Self { stamp: Stamp::of(&root.join("bin/go")), root, version, build_cache, compiler })
    }

    /// Its `go` program, which has the same path on the host and in the sandbox.
    pub fn go(&self) -> PathBuf {
        self.root.join("bin/go")
    }

    /// Whether it is older than this version of Go.
    pub fn is_before(&self, version: &str) -> bool {
        version_order(&self.version) < version_order(version)
    }
}

impl Toolchains {
    /// Finds the operator's Go, and adds the caches that these modules need to the sandbox.
    pub fn find(
        workspace: &Workspace,
        modules: &[Module],
        inputs: &mut SandboxInputs,
    ) -> Result<Self> {
        let host = workspace.host;
        let go = find_go(host)?;
        // In the project's folder, a version manager's shim picks the project's version.
        let env =
            go_env(workspace, on_host(host, &go).current_dir(workspace.project.path()), output_of);
        let env = env.context("Go does not work; check that `go env` runs")?;
        let version = &env.goversion;
        ensure!(
            version_order(version) >= version_order(OLDEST),
            "{version} is too old; install Go {OLDEST} or later"
        );
        let build_cache = usable(&env.gocache, workspace, "go-build")?;
        if !inputs.env.contains_key("GOCACHE") {
            share_build_cache(&build_cache, &workspace.work_dir, inputs)?;
            // `go` has no escape for a quote in the program's arguments.
            let paths = [&build_cache, &workspace.cache.root];
            if version_order(version) >= version_order(HAS_CACHE_PROGRAM)
                && !paths.iter().any(|path| path.to_string_lossy().contains('"'))
            {
                let go = Toolchain::new(&env, build_cache.clone(), None)?.go();
                let mut layer = cache_program::layer(go, BUILD_CACHE);
                // What goes into the operator's cache can't be taken out again after an edit.
                let mut files = workspace.snapshot.files.iter();
                if files.any(|file| gate_suite::is_c_header(file.as_os_str().as_encoded_bytes())) {
                    layer.refill.clear();
                }
                inputs.cache_layer = Some(layer);
            }
            inputs.env.insert("GOTOOLCHAIN".into(), "local".into());
            // Its uploader would be a leftover process in every test that runs `go`.
            inputs.home_files.push((".config/go/telemetry/mode".into(), "off".into()));
        }
        if modules.iter().any(|module| module.has_dependencies)
            && !inputs.env.contains_key("GOMODCACHE")
        {
            // Modules that are already there serve even where the cache can't be written.
            let filled = env
                .gomodcache
                .canonicalize()
                .ok()
                .filter(|cache| cache.join("cache/download").is_dir());
            let cache = filled.map_or_else(|| usable(&env.gomodcache, workspace, "go-mod"), Ok)?;
            share_module_cache(&cache, &workspace.work_dir, inputs)?;
        }
        let written = [&env.goenv, &env.goroot.join("go.env")].into_iter().find_map(|file| {
            std::fs::read_to_string(file)
                .ok()?
                .lines()
                .find_map(|line| line.strip_prefix("GOTOOLCHAIN=").map(String::from))
        });
        let policy =
            host.var("GOTOOLCHAIN").map(|policy| policy.to_string_lossy().into_owned()).or(written);
        let policy = policy.unwrap_or_default();
        let policy = policy.rsplit('+').next().map(str::trim);
        Ok(Self {
            local: Toolchain::new(&env, build_cache, inputs.versions.get("cc").cloned())?,
            policy: ["auto", "path"].into_iter().find(|known| policy == Some(known)),
        })
    }

    /// The local Go, unless the module's `go` or `toolchain` line asks for a newer one.
    pub fn for_module(
        &self,
        module: &Module,
        workspace: &Workspace,
        inputs: &mut SandboxInputs,
    ) -> Result<Toolchain> {
        let local = &self.local.version;
        let newer = |version: &&String| version_order(version) > version_order(local);
        let required = module.least_version.as_ref().filter(newer);
        let wanted = module
            .preferred_version
            .iter()
            .filter(newer)
            .chain(required)
            .max_by_key(|version| version_order(version));
        let toolchain = match wanted {
            None => self.local.clone(),
            Some(version) if self.policy.is_some() => self.download(version, workspace)?,
            Some(version) if required.is_none() => {
                inputs.warnings.push(format!(
                    "{} prefers go{version}, but GOTOOLCHAIN allows no other, \
                     so it runs with {local}",
                    module.path
                ));
                self.local.clone()
            }
            Some(version) => {
                bail!(
                    "{} needs go{version}, and this machine has {local}; \
                 install it, or set GOTOOLCHAIN=auto to have it fetched",
                    module.path
                )
            }
        };
        show(&toolchain, inputs);
        Ok(toolchain)
    }

    fn download(&self, version: &str, workspace: &Workspace) -> Result<Toolchain> {
        let is_language_version = version.split('.').count() == 2 && version_order(version).2 == 0;
        let name = format!("go{version}{}", if is_language_version { ".0" } else { "" });
        let mut command = on_host(workspace.host, &self.local.go());
        let only_on_path = self.policy == Some("path");
        command
            .env("GOTOOLCHAIN", if only_on_path { format!("{name}+path") } else { name.clone() })
            .current_dir("/");
        let what = format!("the toolchain {name} (or install it yourself)");
        let env =
            go_env(
                workspace,
                &mut command,
                |command| Ok(fetch(workspace, &what, command)?.into()),
            )?;
        Toolchain::new(&env, self.local.build_cache.clone(), self.local.compiler.clone())
    }
}

fn show(toolchain: &Toolchain, inputs: &mut SandboxInputs) {
    inputs.show(&toolchain.root);
    for name in ["go", "gofmt"] {
        let program = toolchain.root.join("bin").join(name);
        inputs.programs.entry(name.into()).or_insert_with(|| Program::Link(program.clone()));
        // Some packagers keep the programs outside GOROOT, behind links.
        if let Ok(real) = program.canonicalize()
            && real != program
        {
            inputs.show(real);
        }
    }
    inputs.add_version("go", &toolchain.version);
}

/// The operator's cache if they own it and can write it, else one of the gate's.
fn usable(theirs: &Path, workspace: &Workspace, ours: &str) -> Result<PathBuf> {
    let writable = |folder: &Path| {
        std::fs::create_dir_all(folder).is_ok()
            && folder
                .metadata()
                .is_ok_and(|metadata| metadata.uid() == nix::unistd::geteuid().as_raw())
            && nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK).is_ok()
    };
    let in_checkout = theirs.starts_with(&workspace.project.top);
    let folder = if theirs.is_absolute() && !in_checkout && writable(theirs) {
        theirs.into()
    } else {
        workspace.cache.root.join(ours)
    };
    std::fs::create_dir_all(&folder)
        .and_then(|()| folder.canonicalize())
        .with_context(|| format!("make {}", folder.display()))
}

fn share_build_cache(cache: &Path, work_dir: &WorkDir, inputs: &mut SandboxInputs) -> Result<()> {
    let skeleton = work_dir.folder("go-build-skeleton")?;
    if !skeleton.join("ff").exists() {
        (0..=255).try_for_each(|shard| make_folders(&skeleton.join(format!("{shard:02x}"))))?;
    }
    // A fresh date keeps a test's own `go` from trimming the whole cache in its private layer.
    let trimmed = skeleton.join("trim.txt");
    let now = std::time::UNIX_EPOCH.elapsed()?.as_secs();
    std::fs::write(&trimmed, now.to_string()).and_then(|()| give_to_sandbox(&trimmed))?;
    mount_cache("GOCACHE", cache, BUILD_CACHE.as_ref(), skeleton, inputs);
    inputs.derived.insert(BUILD_CACHE.into());
    Ok(())
}

/// It keeps its own path, because that is part of the key of everything compiled from it.
fn share_module_cache(cache: &Path, work_dir: &WorkDir, inputs: &mut SandboxInputs) -> Result<()> {
    let skeleton = work_dir.folder("go-mod-skeleton")?;
    make_folders(&skeleton.join("cache/download"))?;
    mount_cache("GOMODCACHE", cache, cache, skeleton, inputs);
    Ok(())
}

fn mount_cache(
    variable: &str,
    host: &Path,
    at: &Path,
    skeleton: PathBuf,
    inputs: &mut SandboxInputs,
) {
    inputs.mounts.push(Mount {
        host: host.into(),
        at: at.into(),
        access: Access::Cache { skeleton },
    });
    inputs.env.insert(variable.into(), at.into());
}

/// Go's order of versions, with or without `go` in front: 1.21 < 1.21beta1 < 1.21rc1 < 1.21.0.
/// A development build is newer than all.
pub fn version_order(version: &str) -> (u32, u32, u32, u32) {
    let version = version.split('-').next().unwrap_or_default();
    let mut numbers = version
        .split(|letter: char| !letter.is_ascii_digit())
        .filter_map(|number| number.parse().ok());
    let (Some(major), minor, last) = (numbers.next(), numbers.next().unwrap_or(0), numbers.next())
    else {
        return (u32::MAX, 0, 0, 0);
    };
    let stage = ["beta", "rc"]
        .iter()
        .position(|stage| version.contains(stage))
        .map_or(3, |stage| stage as u32 + 1);
    last.map_or((major, minor, 0, 0), |last| (major, minor, stage, last))
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_in_gos_order() {
        let versions =
            ["1.9.7", "1.21", "1.21beta2", "1.21rc1", "1.21.0", "1.21.10-custom", "1.22", "devel"];
        assert!(versions.map(super::version_order).is_sorted_by(|a, b| a < b));
    }
}
