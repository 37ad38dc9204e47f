//! Finds the Rust toolchain that a workspace asks for, and shows it in the sandbox with none of the operator's settings.
//!
//! rustup stays outside: the sandbox gets the real programs behind its proxies. Answers are kept in the cache, so a
//! run starts no process here until a toolchain changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gate_sandbox::Program;
use serde::{Deserialize, Serialize};

use crate::cache::{self, Stamp};
use crate::host::{Host, output_of};
use crate::tree::Snapshot;
use crate::world::{Equipment, Workspace, real_program, show_program};

const INSTALL: &str = "install Rust, or add its bin folder to PATH";
const PROGRAMS: [&str; 7] = ["cargo", "rustc", "rustdoc", "rustfmt", "cargo-fmt", "cargo-clippy", "clippy-driver"];
/// What a toolchain keeps in a `lib` folder that it shares with other software.
const LIBRARIES: [&str; 4] = ["rustlib", "librustc_driver", "libLLVM", "libstd-"];

#[derive(Clone, Hash, Serialize, Deserialize)]
pub struct Toolchain {
    sysroot: PathBuf,
    /// Holds the shared standard library, which a proc-macro crate's tests load.
    pub libraries: PathBuf,
    pub version: String,
    /// On the host. The stamp tells one that was replaced where it stood.
    programs: BTreeMap<String, (PathBuf, Option<Stamp>)>,
    /// A folder for the front of `PATH`, where another workspace's toolchain has the usual place.
    pub path: Option<PathBuf>,
}

/// A toolchain file's choice.
#[derive(Hash)]
struct Pin {
    file: PathBuf,
    channel: String,
}

impl Toolchain {
    pub fn find(workspace: &Workspace, folder: &Path, equipment: &mut Equipment) -> Result<Self> {
        let (host, pin) = (workspace.context.host, pin(&workspace.snapshot, folder)?);
        let mut rustc = host.which("rustc").with_context(|| format!("`rustc` is not on PATH; {INSTALL}"))?;
        if rustup_behind(&rustc).is_none() {
            rustc = real_program(workspace, "rustc")?.with_context(|| format!("`rustc` does not work; {INSTALL}"))?;
        }
        let rustup = rustup_behind(&rustc);
        let homes = host.var("RUSTUP_HOME").map(PathBuf::from).or(host.home.as_ref().map(|home| home.join(".rustup")));
        let state = homes.map(|home| ["settings.toml", "toolchains"].map(|name| Stamp::of(&home.join(name))));
        let place = cache::digest(&(&rustc, pin.as_ref().map(|pin| &pin.channel)));
        let record = workspace.cache.root.join("rust").join(place);
        let key = cache::digest(&(Stamp::of(&rustc), state, host.var("RUSTUP_TOOLCHAIN"), host.which("cargo")));
        let is_unchanged = |known: &Self| known.programs.values().all(|(path, stamp)| Stamp::of(path) == *stamp);
        let mut toolchain = match cache::recall(&record, &key).filter(is_unchanged) {
            Some(known) => known,
            None => {
                let rustc = rustup.as_ref().map_or(Ok(rustc), |rustup| ask_rustup(host, rustup, pin.as_ref()))?;
                let found = Self::describe(workspace, &rustc)?;
                cache::remember(&record, &key, &found)?;
                found
            }
        };
        if let Some(Pin { file, channel }) = pin.filter(|_| rustup.is_none()) {
            let (file, version) = (file.display(), &toolchain.version);
            let is_met = channel == "stable" || format!("{version}.").contains(&format!(" {channel}."));
            let warning = format!("{file} asks for Rust {channel}, but there is no rustup, so it runs with {version}");
            equipment.warnings.extend((!is_met).then_some(warning));
        }
        toolchain.show(workspace, rustup.is_some(), equipment)?;
        Ok(toolchain)
    }

    /// One of its programs, on the host.
    pub fn program(&self, name: &str) -> Result<&Path> {
        let found = self.programs.get(name).map(|(path, _)| path.as_path());
        found.with_context(|| format!("{} has no `{name}`; install it", self.version))
    }

    fn describe(workspace: &Workspace, rustc: &Path) -> Result<Self> {
        let ask = |args: &[&str]| {
            let answer = output_of(on_host(workspace.context.host, rustc).args(args));
            let answer = answer.context("Rust does not work; check that `rustc --version` runs")?;
            anyhow::Ok(String::from_utf8_lossy(&answer).trim().to_owned())
        };
        let folders = ask(&["--print=sysroot", "--print=target-libdir"])?;
        let (sysroot, libraries) = folders.split_once('\n').context("`rustc --print=sysroot` gave no answer")?;
        let real = |folder: &str| Path::new(folder).canonicalize().with_context(|| format!("find {folder}"));
        let (sysroot, libraries) = (real(sysroot)?, real(libraries)?);
        let mut programs = BTreeMap::new();
        for name in PROGRAMS {
            let own = [sysroot.join("bin").join(name), rustc.with_file_name(name)];
            let found = match own.into_iter().find(|path| path.is_file() && rustup_behind(path).is_none()) {
                None if name == "cargo" => real_program(workspace, name)?,
                own => own,
            };
            programs.extend(found.map(|path| (name.to_owned(), (path.clone(), Stamp::of(&path)))));
        }
        ensure!(programs.contains_key("cargo"), "`cargo` is not on PATH; {INSTALL}");
        let version = ask(&["--version"])?.split(' ').take(2).collect::<Vec<_>>().join(" ");
        Ok(Self { sysroot, libraries, version, programs, path: None })
    }

    fn show(&mut self, workspace: &Workspace, is_rustups: bool, equipment: &mut Equipment) -> Result<()> {
        let bin = self.sysroot.join("bin");
        if is_rustups {
            equipment.show(&self.sysroot);
        }
        for (name, (program, _)) in &self.programs {
            if is_rustups && program.starts_with(&bin) {
                let link = Program::Link(program.clone());
                if *equipment.programs.entry(name.clone()).or_insert(link.clone()) != link {
                    self.path = Some(bin.clone());
                }
            } else {
                show_program(name, program, workspace, equipment)?;
            }
        }
        let lib = self.sysroot.join("lib");
        if !is_rustups && lib.is_dir() && equipment.mounts.iter().all(|mount| mount.at != lib) {
            for entry in std::fs::read_dir(&lib).with_context(|| format!("list {}", lib.display()))? {
                let name = entry?.file_name();
                if LIBRARIES.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                    equipment.show(lib.join(name));
                }
            }
        }
        let (version, versions) =
            (self.version.trim_start_matches("rustc "), equipment.versions.entry("rust".into()).or_default());
        if !versions.split(", ").any(|known| known == version) {
            *versions += &format!("{}{version}", if versions.is_empty() { "" } else { ", " });
        }
        Ok(())
    }
}

/// A toolchain's program on the host, away from any toolchain file, and with only the operator's variables that say
/// where things are kept or how they are fetched.
pub fn on_host(host: &Host, program: &Path) -> std::process::Command {
    const KEPT: [&str; 6] =
        ["RUSTUP_HOME", "CARGO_HOME", "CARGO_REGISTRIES_", "CARGO_REGISTRY_", "CARGO_HTTP_", "CARGO_NET_"];
    let mut command = host.command(program);
    let names = host.env.keys().filter_map(|name| name.to_str());
    let rusts = names.filter(|name| ["RUST", "CARGO", "__CARGO"].iter().any(|start| name.starts_with(start)));
    for name in rusts.filter(|name| !KEPT.iter().any(|start| name.starts_with(start))) {
        command.env_remove(name);
    }
    command.env("RUSTUP_AUTO_INSTALL", "0").current_dir("/");
    command
}

/// A proxy is a symbolic or hard link to rustup.
fn rustup_behind(program: &Path) -> Option<PathBuf> {
    let beside = [program.with_file_name("rustup"), program.canonicalize().ok()?.with_file_name("rustup")];
    beside.into_iter().find(|rustup| Stamp::of(rustup) == Stamp::of(program))
}

/// The `rustc` of the pinned toolchain, or else of rustup's default.
fn ask_rustup(host: &Host, rustup: &Path, pin: Option<&Pin>) -> Result<PathBuf> {
    let which = |toolchain: Option<&std::ffi::OsStr>| {
        let mut command = on_host(host, rustup);
        command.args(["which", "rustc"]).envs(toolchain.map(|name| ("RUSTUP_TOOLCHAIN", name)));
        output_of(&mut command).map(|path| PathBuf::from(String::from_utf8_lossy(&path).trim()))
    };
    let Some(Pin { file, channel }) = pin else {
        // Where rustup has no default, the variable is all that there is to go by.
        let found =
            which(None).or_else(|error| host.var("RUSTUP_TOOLCHAIN").map_or(Err(error), |name| which(Some(name))));
        return found.context("rustup has no default toolchain; run `rustup default stable`");
    };
    which(Some(channel.as_ref())).with_context(|| {
        format!("{} asks for Rust {channel}; run `rustup toolchain install {channel}`", file.display())
    })
}

/// The nearest toolchain file in the tree decides, as it does for rustup.
fn pin(snapshot: &Snapshot, folder: &Path) -> Result<Option<Pin>> {
    let names = ["rust-toolchain", "rust-toolchain.toml"];
    let mut files = folder.ancestors().flat_map(|above| names.map(|name| above.join(name)));
    let Some(file) = files.find(|file| snapshot.has(file)) else { return Ok(None) };
    let (text, name) = (snapshot.text(&file)?, file.display());
    let channel = if file.extension().is_none() && !text.contains(['[', '=']) {
        text.trim().to_owned()
    } else {
        let table: toml::Table = text.parse().with_context(|| format!("read {name}"))?;
        let key = |key| table.get("toolchain")?.get(key)?.as_str();
        match key("channel").or(key("path")) {
            Some(channel) if key("path").is_none() => channel.to_owned(),
            Some(_) => {
                bail!("{name} gives a `path`, and the gate runs no toolchain that a project brings; name a `channel`")
            }
            None => return Ok(None),
        }
    };
    // rustup would take a path here too.
    let is_a_name = channel.starts_with(char::is_alphanumeric)
        && channel.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-+".contains(letter));
    ensure!(is_a_name, "{name}: {channel:?} is not a toolchain's name; write one such as \"stable\" or \"1.90\"");
    Ok(Some(Pin { file, channel }))
}
