//! The made-up host: a fresh `full` sandbox for each command, set up like an operator's machine.
//!
//! The sandbox gives it no link out, none of the real operator's files, and a record of packets and
//! DNS queries. Inside, the gate's binary adds the poisons and the decoys, and then starts the
//! command.

#[cfg(target_os = "linux")]
mod decoys;
#[cfg(target_os = "linux")]
mod inside;
#[cfg(target_os = "linux")]
mod populate;

#[cfg(target_os = "linux")]
mod mounts;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod protocol;
#[cfg(target_os = "linux")]
mod servers;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gate_exec::programs::{OPTIONAL_TOOLS, TRIPWIRES};
use gate_exec::{Command, Environment, Execution, Executor, RunSettings, SandboxInputs, Stdio};
use gate_report::Leak;
use gate_sandbox::{Access, End, Forking, Mount, Program, TreeMode, paths};
use gate_workspace::Workspace;
use tempfile::NamedTempFile;

use crate::poison::{Origin, Poison, State, is_in_tree};
use protocol::{EXCHANGE, Request, read_log};

#[cfg(target_os = "linux")]
pub use inside::serve;
pub use protocol::HOST_FLAG;

/// Variables that only the gate would set, by how their names start.
const GATE_VARIABLES: [&str; 11] = [
    "AWS_",
    "GH_",
    "GIT_",
    "XDG_CONFIG_",
    "XDG_CACHE_",
    "XDG_DATA_",
    "XDG_STATE_",
    "SSL_CERT_",
    "CURL_CA_",
    "REQUESTS_CA_",
    "NODE_EXTRA_CA_",
];

/// There is no made-up host off Linux, so this fails.
#[cfg(not(target_os = "linux"))]
pub fn serve(_: &[OsString]) -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}

/// One state of the made-up host.
#[derive(Clone, Default)]
pub struct MadeUpHost {
    /// What the poisons add to it.
    pub state: State,
    /// Files that take the place of the project's checkout.
    pub other_checkout: Option<BTreeMap<String, String>>,
    watched_files: Vec<String>,
}

/// What a command on a host printed and reached.
pub struct HostOutput {
    /// All of its output.
    pub stdout: Vec<u8>,
    /// Its error output, clipped.
    pub stderr: String,
    /// The decoys and addresses that it reached.
    pub reached: Vec<Leak>,
}

/// Adds the folder for requests and logs, and a place for each decoy CLI.
pub fn add_inputs(workspace: &Workspace, inputs: &mut SandboxInputs) -> Result<()> {
    inputs.programs.extend(decoy_programs(workspace).into_iter().map(|name| (name, Program::Shim)));
    add_exchange(workspace, inputs)
}

/// Adds the folder that [`share_file`] uses.
pub fn add_exchange(workspace: &Workspace, inputs: &mut SandboxInputs) -> Result<()> {
    inputs.mounts.push(Mount {
        host: exchange_dir(workspace)?,
        at: EXCHANGE.into(),
        access: Access::Shared,
    });
    Ok(())
}

/// The programs that a poison may install. One that the project declares is the real one on every
/// host.
pub fn decoy_programs(workspace: &Workspace) -> BTreeSet<String> {
    let config = &workspace.config;
    let hermetic = config.stage.iter().filter(|stage| !stage.live);
    let declared: Vec<_> = config
        .tools
        .iter()
        .map(|tool| &**tool)
        .chain(hermetic.flat_map(|stage| &stage.needs.tools))
        .collect();
    let added = config.tripwires.add.iter().map(|name| name.0.as_str());
    let names = TRIPWIRES.into_iter().chain(OPTIONAL_TOOLS).chain(added);
    names.filter(|name| declared.iter().all(|tool| tool.0 != *name)).map(String::from).collect()
}

fn exchange_dir(workspace: &Workspace) -> Result<PathBuf> {
    workspace.work_dir.folder("exchange")
}

/// A file that commands on the made-up host can use, and its path there.
pub fn share_file(workspace: &Workspace, contents: &[u8]) -> Result<(NamedTempFile, PathBuf)> {
    let mut file = NamedTempFile::new_in(exchange_dir(workspace)?)
        .context("make a file for the made-up host")?;
    file.write_all(contents)?;
    file.as_file().set_permissions(Permissions::from_mode(0o666))?;
    let inside = Path::new(EXCHANGE).join(file.path().file_name().unwrap_or_default());
    Ok((file, inside))
}

impl MadeUpHost {
    /// A host that has all these poisons.
    pub fn with(poisons: &[&Poison]) -> Self {
        // Writing to what the project ignores, such as its logs, is a test's own business.
        let watched_files = poisons.iter().flat_map(|poison| {
            let is_watched =
                move |file: &&String| poison.origin != Origin::Learned || !is_in_tree(file);
            poison.state.files.keys().filter(is_watched).cloned()
        });
        Self {
            state: State::of(poisons),
            other_checkout: None,
            watched_files: watched_files.collect(),
        }
    }

    /// Runs a command on this host. The execution's leaks are whatever it reached.
    pub fn run(
        &self,
        workspace: &Workspace,
        gated: &Environment,
        command: &Command,
        settings: &RunSettings,
        stdio: Stdio,
        sandbox: &mut dyn Executor,
    ) -> Result<Execution> {
        let (log, log_inside) = share_file(workspace, b"")?;
        let mut request = Request {
            argv: command.argv.iter().map(|word| self.moved(word)).collect(),
            env: self.environment(workspace, gated, command).into_iter().collect(),
            cwd: self.moved(&command.cwd.clone().into()).into(),
            state: State { env: BTreeMap::new(), ..self.state.clone() },
            other_checkout: self.other_checkout.clone(),
            watched_files: self.watched_files.clone(),
            log: log_inside,
        };
        // A service is part of the host, and has its port in place of a decoy.
        for service in &settings.services {
            request
                .env
                .extend(service.variables().map(|(name, value)| (name.into(), value.into())));
            let taken = service.port.map(|port| format!("127.0.0.1:{port}"));
            request.state.listen.retain(|address, _| Some(address) != taken.as_ref());
        }
        if settings.tree == TreeMode::Direct {
            // What is written there would outlast this host.
            request.state.files.retain(|file, _| !is_in_tree(file) && !file.starts_with(".git/"));
            request.state.closed_tree = false;
            request.watched_files.retain(|file| request.state.files.contains_key(file));
        }
        let (_request, request_inside) = share_file(workspace, &serde_json::to_vec(&request)?)?;
        let words = [
            Path::new(paths::BIN).join("gate").into(),
            HOST_FLAG.into(),
            "host".into(),
            request_inside.into(),
        ];
        let absent = decoy_programs(workspace)
            .into_iter()
            .filter(|name| !self.state.programs.contains(name));
        // Fakes are the gate's doing, so a made-up host has none.
        let settings = RunSettings {
            rules: Default::default(),
            absent: absent.collect(),
            forking: Forking::No,
            ..settings.clone()
        };
        let host = Command::new::<OsString>(words, Path::new(""));
        let host = Command { times: command.times.clone(), ..host };
        let mut execution = sandbox.execute(&host, &settings, stdio)?;
        // Most of these are the poisons' own files and processes.
        execution.exit.traces.written.clear();
        execution.exit.traces.leftovers.clear();

        let (was_ready, reached) = read_log(log.as_file())?;
        let end = execution.exit.end;
        ensure!(was_ready || end == End::TimedOut, "the made-up host did not start: {end:?}");
        execution.findings.leaks.extend(reached);
        Ok(execution)
    }

    /// The sandbox's own, without the gate's pins and with the poisons.
    fn environment(
        &self,
        workspace: &Workspace,
        gated: &Environment,
        command: &Command,
    ) -> BTreeMap<OsString, OsString> {
        let mut env = gated.of(command);
        let configured = &workspace.config.env.set;
        env.retain(|name, _| {
            let name = name.to_string_lossy();
            configured.keys().any(|set| set.0 == name)
                || !(name == "GATE" || GATE_VARIABLES.iter().any(|start| name.starts_with(start)))
        });
        env.extend(command.env.iter().map(|(name, value)| (name.into(), value.clone())));
        env.values_mut().for_each(|value| *value = self.moved(value));
        env.extend(self.state.env.iter().map(|(name, value)| (name.into(), value.into())));
        if let Some(path) = env.get_mut(&OsString::from("PATH")) {
            let folders: Vec<_> =
                self.state.path.iter().map(OsString::from).chain([path.clone()]).collect();
            *path = folders.join(":".as_ref());
        }
        env
    }

    /// Rewrites a path in the tree, or a flag with such a value, for a checkout that has moved.
    fn moved(&self, word: &OsString) -> OsString {
        let relocate = || {
            let checkout = self.state.checkout.as_ref()?;
            let text = word.to_str()?;
            let value_at = text.find('=').filter(|_| text.starts_with('-')).map_or(0, |at| at + 1);
            let rest = text[value_at..].strip_prefix(paths::TREE)?;
            (rest.is_empty() || rest.starts_with('/'))
                .then(|| format!("{}{checkout}{rest}", &text[..value_at]))
        };
        relocate().map_or(word.clone(), OsString::from)
    }
}
