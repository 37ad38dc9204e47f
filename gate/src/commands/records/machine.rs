//! Finds the level and the toolchains by trying them, in a throwaway folder that stands in for
//! the project, the cache and HOME.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};
use gate_config::{Config, Level};
use gate_core::cache::{self, THROWAWAY_PREFIX};
use gate_core::host::{Host, output_of};
use gate_core::project::{Git, Project};
use gate_core::tree::Version;
use gate_core::world::{Context, Equipment, Workspace, World};
use gate_records::Machine;
use gate_sandbox::files;

const TOOLCHAINS: [(&str, &str); 5] =
    [("go", "version"), ("cargo", "--version"), ("python3", "--version"), ("cc", "--version"), ("git", "--version")];
/// With telemetry on, `go` leaves a process behind that writes to HOME.
const GO_TELEMETRY: [&str; 2] = [".config/go/telemetry/mode", "Library/Application Support/go/telemetry/mode"];

pub fn examine(context: Context, asked: Option<Level>) -> Machine {
    let mut machine = Machine::default();
    let mut examine = || {
        let throwaway = tempfile::Builder::new().prefix(THROWAWAY_PREFIX).tempdir_in(cache::temp(context.host))?;
        let host = stand_in(context.host, throwaway.path())?;
        machine.toolchains = toolchains(&host);
        let (level, lacks) = level(Context { host: &host, ..context }, asked)?;
        (machine.level, machine.lacks) = (Some(level.as_str().into()), lacks);
        files::remove(throwaway.path()).with_context(|| format!("could not clean up {}", throwaway.path().display()))
    };
    if let Err(error) = examine() {
        machine.lacks = Some(machine.lacks.map(|lacks| lacks + "\n").unwrap_or_default() + &format!("{error:#}"));
    }
    machine
}

/// The operator's programs, and none of their other settings.
fn stand_in(host: &Host, folder: &Path) -> Result<Host> {
    let (home, cwd) = (folder.join("home"), folder.join("project"));
    fs::create_dir(&cwd)?;
    GO_TELEMETRY.iter().try_for_each(|name| files::write(&home.join(name), "off"))?;
    let mut env = host.env.clone();
    env.retain(|name, _| ["PATH", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_VERSION"].iter().any(|kept| name == kept));
    if let Some(rustup) = host.home.as_ref().map(|home| home.join(".rustup")).filter(|folder| folder.is_dir()) {
        env.entry("RUSTUP_HOME".into()).or_insert(rustup.into());
    }
    env.extend([("HOME".into(), home.clone().into()), ("TMPDIR".into(), folder.into())]);
    // Neither may fetch a toolchain.
    env.extend(
        [("GOTOOLCHAIN", "local"), ("RUSTUP_AUTO_INSTALL", "0")].map(|(name, value)| (name.into(), value.into())),
    );
    Ok(Host { env, cwd, home: Some(home), ..host.clone() })
}

fn toolchains(host: &Host) -> BTreeMap<String, String> {
    let version = |(name, flag): (&str, &str)| {
        let program = host.which(name)?;
        let version = match output_of(host.command(&program).arg(flag)) {
            Ok(said) => String::from_utf8_lossy(&said).lines().next().unwrap_or_default().to_owned(),
            Err(_) => format!("{} gives no version", program.display()),
        };
        Some((name.to_owned(), version))
    };
    TOOLCHAINS.into_iter().filter_map(version).collect()
}

/// What a run in an empty project would get, and what that lacks.
fn level(context: Context, asked: Option<Level>) -> Result<(Level, Option<String>)> {
    let (git, top) = (Git::find(context.host)?, context.host.cwd.clone());
    let project = Project { git, top, repository: None, folder: Default::default() };
    let workspace = Workspace::open(context, project, Config::default(), Version::Working, "probe")?;
    let world = World::new(&workspace, &Equipment::default(), None, asked)?;
    Ok((world.level, world.lacks.clone()))
}
