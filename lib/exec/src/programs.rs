//! Which programs exist in a sandbox: tripwires always, optional tools never unless declared.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gate_config::{Config, Stage, SystemTools, suggestion};
use gate_sandbox::paths::SYSTEM_BINS;
use gate_sandbox::{Program, Programs, files};
use gate_workspace::git::Git;
use gate_workspace::host::{Host, real_path};
use gate_workspace::{Workspace, real_program};

use crate::inputs::SandboxInputs;
use crate::tools;

/// Cloud CLIs that never run for real. A call that no fake answers is a leak.
pub const TRIPWIRES: [&str; 15] = [
    "aws", "gh", "glab", "gcloud", "gsutil", "bq", "az", "eksctl", "doctl", "hcloud", "oci",
    "flyctl", "vercel", "wrangler", "railway",
];

/// Programs that are absent unless declared. Tests probe for these and skip without them, so one
/// that happens to be installed would move the verdict.
pub const OPTIONAL_TOOLS: [&str; 7] =
    ["docker", "podman", "kubectl", "helm", "terraform", "ssh", "claude"];

/// What `system_tools = "base"` leaves: POSIX's everyday utilities, bash, the few that scripts
/// treat as standard, and git.
const BASE: &str = "\
    [ ar awk basename bash cat chgrp chmod chown cksum cmp comm cp csplit cut date dd df diff \
    dirname du echo egrep env expand expr false fgrep find fold getconf git git-receive-pack \
    git-upload-archive git-upload-pack grep head iconv id join kill link ln locale logname ls \
    make mkdir mkfifo mktemp mv nice nl nohup od paste patch pathchk pr printenv printf ps pwd \
    readlink realpath rm rmdir sed seq sh sleep sort split stat stty tail tee test timeout touch \
    tr true tsort tty uname unexpand uniq unlink wc which xargs";

/// The system programs that any test may count on, with no need to declare them.
pub fn base() -> impl Iterator<Item = &'static str> {
    BASE.split_whitespace()
}

/// The tripwires of a stage: the usual ones as the config changes them, less a live stage's tools.
pub(super) fn tripwires(config: &Config, live: Option<&Stage>) -> Result<BTreeSet<String>> {
    let mut names: BTreeSet<String> = TRIPWIRES.map(String::from).into();
    names.extend(config.tripwires.add.iter().map(|name| name.0.clone()));
    if let Some(name) = config.tripwires.remove.iter().find(|name| !names.contains(&name.0)) {
        let fix = suggestion(&name.0, TRIPWIRES).unwrap_or("remove it".into());
        return Err(config
            .source
            .error(name.span(), format!("`{}` is not a tripwire; {fix}", name.0))
            .into());
    }
    for name in &config.tripwires.remove {
        names.remove(&name.0);
    }
    if let Some(tool) = config.tools.iter().find(|tool| names.contains(&tool.0)) {
        let message = format!(
            "`{0}` is a tripwire, so the real one never runs; answer it with a [[fake]], or write \
             [tripwires] remove = [\"{0}\"]",
            tool.0
        );
        return Err(config.source.error(tool.span(), message).into());
    }
    check_absent(config, &names)?;
    for tool in live.iter().flat_map(|stage| &stage.needs.tools) {
        names.remove(&tool.0);
    }
    Ok(names)
}

/// Refuses a name in `absent` that the config or the gate also makes present.
fn check_absent(config: &Config, tripwires: &BTreeSet<String>) -> Result<()> {
    for name in &config.absent {
        let why = if tripwires.contains(&name.0) {
            format!(
                "is a tripwire, which always exists; to hide it, write [tripwires] remove = [{:?}]",
                name.0
            )
        } else if config.tools.iter().any(|tool| tool.0 == name.0) {
            "is in both `tools` and `absent`; remove it from one".into()
        } else if config.stage.iter().any(|stage| stage.needs.tools.contains(name)) {
            "is in both a stage's `needs.tools` and `absent`; remove it from one".into()
        } else if name.0 == "gate" {
            "is always on PATH; remove it".into()
        } else {
            continue;
        };
        return Err(config.source.error(name.span(), format!("`{}` {why}", name.0)).into());
    }
    Ok(())
}

/// The files of the `absent` programs that this machine has. A link's target has other jobs.
pub(super) fn absent_files(config: &Config) -> impl Iterator<Item = PathBuf> {
    let places =
        config.absent.iter().flat_map(|name| SYSTEM_BINS.map(|bin| real_path(bin).join(&name.0)));
    places.filter(|path| path.symlink_metadata().is_ok_and(|file| file.is_file()))
}

/// Returns the programs that differ from the machine's and, for `base`, the only system programs.
pub(super) fn arrange(
    workspace: &Workspace,
    tripwires: &BTreeSet<String>,
    live: Option<&Stage>,
    inputs: &mut SandboxInputs,
) -> Result<(Programs, Option<BTreeSet<String>>)> {
    let config = &workspace.config;
    if let Some(git) = Git::shown(workspace.host) {
        tools::show_program("git", &git, workspace, inputs)?;
    }
    for tool in &config.tools {
        if inputs.tools_shown.contains(&tool.0) {
            continue;
        }
        let line = config.source.line(tool.span().start);
        let missing = || {
            let mut commands = config.service.iter().flat_map(|service| service.commands());
            let is_a_services = commands.any(|command| command.span() == tool.span());
            let who = if is_a_services { "a service runs" } else { "`tools` names" };
            format!(
                "{}:{line}: {who} {}, which is not on PATH; install it",
                config.source.name, tool.0
            )
        };
        let program = real_program(workspace, &tool.0)?.with_context(missing)?;
        tools::show_program(&tool.0, &program, workspace, inputs)?;
    }
    // One that is missing is reported when its stage's needs are checked.
    let hermetic = config.stage.iter().filter(|stage| !stage.live).map(|stage| &**stage);
    for tool in hermetic
        .chain(live)
        .flat_map(|stage| &stage.needs.tools)
        .filter(|tool| !tripwires.contains(&tool.0))
    {
        if let Some(program) = real_program(workspace, &tool.0)? {
            tools::show_program(&tool.0, &program, workspace, inputs)?;
        }
    }

    // Whether a removed tripwire is installed must not matter either.
    let undeclared = OPTIONAL_TOOLS
        .iter()
        .chain(&TRIPWIRES)
        .filter(|name| !inputs.system_programs.contains(**name));
    let mut programs: Programs =
        undeclared.map(|name| (name.to_string(), Program::Absent)).collect();
    programs.extend(inputs.programs.clone());
    programs.extend(config.absent.iter().map(|name| (name.0.clone(), Program::Absent)));
    programs.extend(tripwires.iter().map(|name| (name.clone(), Program::Shim)));
    let names = base().map(String::from).chain(inputs.system_programs.iter().cloned());
    let only = (config.system_tools == SystemTools::Base)
        .then(|| names.flat_map(|name| link_chain_names(&name)).collect());
    Ok((programs, only))
}

/// A system program's name, and that of each link it leads through: `sh` needs `dash`.
pub(super) fn link_chain_names(name: &str) -> Vec<String> {
    let chain = Host::system_program(name).into_iter().flat_map(files::hops);
    chain.filter_map(|path| Some(path.file_name()?.to_string_lossy().into())).collect()
}
