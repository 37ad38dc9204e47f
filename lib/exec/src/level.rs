//! Picks the best level that this machine can give, and that a probe shows to hold.

mod advice;

use std::os::fd::AsFd;

use anyhow::{Result, anyhow, bail};
use gate_config::Level;
use gate_sandbox::{Layout, Network, Sandbox};
use gate_workspace::cache::{Key, Stamp};
use gate_workspace::{Interrupted, Workspace};
use tracing::debug;

pub use advice::refused_for_an_image;

/// Returns the level, what it lacks, and the sandbox that was probed. `asked` is the only level to
/// try. Without it, each is tried down to the least that the config accepts.
pub fn choose(
    workspace: &Workspace,
    asked: Option<Level>,
    layout: &Layout,
) -> Result<(Level, Option<String>, Sandbox)> {
    let is_on_image = workspace.host.image.is_some();
    let least =
        if is_on_image { Level::Full } else { workspace.config.level.unwrap_or(Level::Confined) };
    let is_tried = |level: &Level| asked.map_or(*level >= least, |asked| asked == *level);
    let mut refusals = Vec::new();
    for level in [Level::Full, Level::Confined, Level::Env].into_iter().filter(is_tried) {
        match start_and_probe(workspace, level, layout) {
            Ok(sandbox) => {
                debug!("the level is {}", level.as_str());
                return Ok((level, advice::lacks(level, &refusals), sandbox));
            }
            Err(_) if workspace.cancel.is_set() => return Err(Interrupted.into()),
            Err(error) if is_on_image => bail!(refused_for_an_image(&format!("{error:#}"))),
            Err(error) => {
                debug!("the level {} was refused: {error:#}", level.as_str());
                refusals.push((level, format!("{error:#}")));
            }
        }
    }
    Err(anyhow!(advice::unavailable(&refusals, asked.is_some())))
}

/// The sandbox is always started afresh. Only the probe of its guards is remembered, and only if it
/// passed.
fn start_and_probe(workspace: &Workspace, level: Level, layout: &Layout) -> Result<Sandbox> {
    let mut sandbox = Sandbox::start(level, layout)?;
    if level == Level::Env {
        return Ok(sandbox);
    }
    let record = workspace.cache.root.join(format!("probe-{}", level.as_str()));
    let key = probe_key(layout).unwrap_or(Key::UNKNOWN);
    if key.recall::<()>(&record).is_none() {
        gate_sandbox::probe(&mut sandbox, level, layout, workspace.cancel.as_fd())?;
        // A live stage's probe leaves the ports out.
        key.only_if(layout.network != Network::Host).remember(&record, &())?;
    }
    Ok(sandbox)
}

/// Changes with whatever decides if a guard holds: the boot, the gate, and what already confines
/// this process. None where that can't be known, and then every run probes.
fn probe_key(layout: &Layout) -> Option<Key> {
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let boot = read("/proc/sys/kernel/random/boot_id")?;
    let status = read("/proc/self/status")?;
    let is_a_limit = |line: &&str| {
        ["Uid", "Gid", "Cap", "NoNewPrivs", "Seccomp"].iter().any(|it| line.starts_with(it))
    };
    let limits: Vec<_> = status.lines().filter(is_a_limit).collect();
    let namespaces = ["user", "mnt", "net", "pid"]
        .map(|name| std::fs::read_link(format!("/proc/self/ns/{name}")).ok());
    let policies = ["/proc/self/attr/current", "/proc/sys/kernel/yama/ptrace_scope"].map(read);
    #[cfg(target_os = "linux")]
    let policies = (policies, gate_sandbox::landlock_abi());
    Some(Key::of(&(boot, Stamp::of(&layout.gate)?, limits, namespaces, policies)))
}
