//! Picks the best level that this machine can give.

use anyhow::{Result, anyhow};
use gate_config::Level;
use gate_sandbox::{Layout, Sandbox};

use super::Workspace;

pub struct Chosen {
    pub level: Level,
    pub lacks: Option<String>,
    /// The worker that proved it.
    pub sandbox: Sandbox,
}

pub fn choose(_workspace: &Workspace, asked: Option<Level>, layout: &Layout) -> Result<Chosen> {
    let level = asked.unwrap_or(Level::Full);
    let sandbox = Sandbox::start(level, layout).map_err(|error| {
        anyhow!(
            "this machine refuses the {} sandbox: {error:#}\n\
             On Ubuntu 24.04, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere check \
             `user.max_user_namespaces`; in Docker, pass `--privileged`.",
            level.as_str()
        )
    })?;
    Ok(Chosen { level, lacks: None, sandbox })
}
