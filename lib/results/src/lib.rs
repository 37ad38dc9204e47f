//! The result cache. It keeps what a command gave under two things: the [`Key`] of all that was
//! decided before the command started, and the state of each file that the sandbox saw it use.
//!
//! Neither names a checkout, so all of a user's checkouts share the entries. It knows nothing of
//! tests: what it keeps is text.

mod digest;
mod files;
mod hashes;
mod key;
mod shelf;
mod store;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use gate_config::Level;
use gate_exec::{Command, RunSettings, SandboxConfig};
use gate_workspace::Workspace;

pub use digest::Digest;
pub use key::Key;
pub use store::{Finder, Keeper, Record, Standing};

use files::Sources;
use key::Common;

/// The cache, as the commands of one pool of sandboxes use it.
pub struct ResultCache<'a> {
    common: Common,
    sources: Sources<'a>,
    folder: PathBuf,
}

impl<'a> ResultCache<'a> {
    /// An error says why nothing can be kept for these sandboxes.
    pub fn open(workspace: &'a Workspace<'a>, sandbox: &SandboxConfig) -> Result<Self> {
        let can_trace = cfg!(target_os = "linux") && sandbox.level != Level::Env;
        ensure!(can_trace, "this level can't see what a test reads");
        let sources = Sources::new(workspace, &sandbox.layout, &sandbox.derived)?;
        let common = Common::new(workspace, sandbox, sources.hashes.of(&sandbox.layout.gate)?)?;
        Ok(Self { common, sources, folder: workspace.cache.results() })
    }

    /// The key of a command. Commands of one `group`, such as a folder's tests, are stored together,
    /// and are told apart by `settings.ids`. Add all else that decides the result with [`Key::and`].
    /// An error says why nothing can be kept for this command.
    pub fn key(&self, group: Digest, command: &Command, settings: &RunSettings) -> Result<Key> {
        self.common.key(group, command, settings)
    }

    /// For looking results up. It looks at each file once, so make another after a build.
    pub fn finder(&self) -> Finder<'_> {
        Finder::new(&self.folder, &self.sources)
    }

    /// For storing the results of commands that start after this call.
    pub fn keeper(&self) -> Keeper<'_> {
        Keeper::new(&self.folder, &self.sources)
    }
}
