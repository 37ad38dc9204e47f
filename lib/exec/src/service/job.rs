//! What a keeper is told: a job in its environment, and then orders on its standard input.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use gate_sandbox::paths::BIN;
use serde::{Deserialize, Serialize};

/// The argument that makes the binary run services, in the role that follows it.
pub const SERVICES_FLAG: &str = "--services";
/// Starts a keeper, and then the command that follows.
pub const SUPERVISE: &str = "supervise";
/// Starts the services, says how that went, and takes orders until its input closes.
pub const KEEP: &str = "keep";
/// Runs `prepare`, and writes the archive to the file that is its standard input.
pub const PREPARE: &str = "prepare";
/// Holds the job as JSON. There a sandbox translates its paths, and `pkill -f` can't match it.
pub const VARIABLE: &str = "GATE_SERVICES";

/// The services of one sandbox.
#[derive(Serialize, Deserialize)]
pub struct Job {
    /// In the order in which they start.
    pub services: Vec<Launch>,
    /// Where their commands start.
    pub cwd: PathBuf,
    /// Words to put before `run` and `prepare`.
    pub launcher: Vec<String>,
    /// They share the machine's shared memory, and so get the time to give theirs back.
    pub stops_gently: bool,
}

/// One service. A command that it doesn't have is empty.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub port: Option<u16>,
    pub dir: PathBuf,
    /// What to fill `dir` from.
    pub archive: Option<PathBuf>,
    pub run: Vec<String>,
    pub probe: Vec<String>,
    pub prepare: Vec<String>,
    pub reset: Vec<String>,
    pub timeout: Duration,
}

/// Each is answered with an [`Outcome`].
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Whether every service still runs.
    Check,
    /// Runs `reset`.
    Reset,
    /// The answer comes with a connection to this port.
    Connect(u16),
    /// Sends the runner a report with no failure, at which it looks at what was blocked.
    Report,
}

/// The error is for the test's entry. Its first line is the reason.
pub type Outcome = Result<(), String>;

impl Job {
    /// The one that this process was given.
    pub fn from_environment() -> Result<Self> {
        let text = std::env::var(VARIABLE)
            .with_context(|| format!("{SERVICES_FLAG} is for the gate's own use"))?;
        serde_json::from_str(&text).context("read which services to start")
    }
}

/// The command that takes this role in a sandbox.
pub fn command(role: &str) -> Vec<OsString> {
    vec![Path::new(BIN).join("gate").into(), SERVICES_FLAG.into(), role.into()]
}
