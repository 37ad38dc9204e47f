//! What the two sides of a made-up host agree on.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::poison::State;

/// The argument that makes the binary a part of the made-up host.
pub const HOST_FLAG: &str = "--made-up-host";
/// The folder that holds each command's order and its log.
pub const POST: &str = "/gate/post";
/// Where the gate's binary is once the decoy has taken the shim's place.
pub const GATE: &str = "/gate/gate";

/// One command, and the host to run it on.
#[derive(Default, Serialize, Deserialize)]
pub struct Order {
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
    pub state: State,
    /// Files that take the place of the project's checkout.
    pub other_checkout: Option<BTreeMap<String, String>>,
    /// Of the state's files, those whose change or loss is harm.
    pub precious: Vec<String>,
    pub log: PathBuf,
}
