//! What the tracer is asked to change, and what it saw.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gate_sandbox::paths::{BIN, TRACE_FLAG};
use serde::{Deserialize, Serialize};

/// How a traced command's machine differs. The default changes nothing, and only watches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// It has one processor.
    pub one_cpu: bool,
    /// Its wall clock is this many seconds ahead.
    pub clock_ahead: u32,
    /// Folders list their entries in another order.
    pub reorder_folders: bool,
    /// By name, the programs that differ in the system's folders. One with no path is not there,
    /// and one with a path is that file.
    pub programs: BTreeMap<String, Option<PathBuf>>,
    /// These files, and what is in these folders, are not there.
    pub hidden: Vec<PathBuf>,
    /// Though it is root, it is told that it is `nobody`, and that root's files are its own.
    pub ordinary_user: bool,
    /// What it looks for in the sandbox's tree is logged too.
    pub watch_tree: bool,
    /// At `confined`, fixed paths such as `/tmp` lead where they do at `full`. The value has the
    /// host's paths that the sandbox itself uses, which stay as they are. They lack their first
    /// slash, so that the sandbox doesn't translate them.
    pub redirect: Option<Vec<PathBuf>>,
}

impl Request {
    /// What goes before a command in a sandbox, for it to run traced. See
    /// [`TRACE_FLAG`](crate::TRACE_FLAG) for `log`.
    pub fn command_line(&self, log: &Path) -> serde_json::Result<[OsString; 4]> {
        let gate = Path::new(BIN).join("gate");
        Ok([gate.into(), TRACE_FLAG.into(), serde_json::to_string(self)?.into(), log.into()])
    }
}

/// What the tracer saw of a command and all that it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    /// The names by which it started or found programs in the system's folders.
    pub used: BTreeSet<String>,
    /// The names that it looked for in the system's folders, and that none of them has.
    pub sought: BTreeSet<String>,
    /// Why the changes may not have reached all of it.
    pub unreached: BTreeSet<String>,
    /// With `watch_tree`, the paths in the tree that it looked for in vain, from the top.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub missed: BTreeSet<String>,
    /// With `watch_tree`, the folders in the tree that it listed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub listed: BTreeSet<String>,
    /// With `watch_tree`, the paths among the builds' output that it tried to write.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub refused: BTreeSet<String>,
    /// With `redirect`, the fixed paths that it used.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub redirected: BTreeSet<String>,
}

impl Seen {
    /// Adds what was seen of another command.
    pub fn add(&mut self, other: Self) {
        let Self { used, sought, unreached, missed, listed, refused, redirected } = other;
        self.used.extend(used);
        self.sought.extend(sought);
        self.unreached.extend(unreached);
        self.missed.extend(missed);
        self.listed.extend(listed);
        self.refused.extend(refused);
        self.redirected.extend(redirected);
    }
}
