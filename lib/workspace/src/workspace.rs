//! One version of a project, copied and locked, and the machine that it is on.

use anyhow::{Result, ensure};
use gate_config::Config;
use nix::sys::resource::{Resource, getrlimit};
use tracing::debug;

use crate::cache::{Cache, WorkDir, digest};
use crate::event::{Cancel, Event, Observer};
use crate::host::Host;
use crate::project::Project;
use crate::secrets::Secrets;
use crate::tree::{Snapshot, Version};

/// What lasts for the whole process: the machine, and the link to the user's terminal.
#[derive(Clone, Copy)]
pub struct Operator<'a> {
    /// The operator's machine.
    pub host: &'a Host,
    /// Set when the run must stop.
    pub cancel: &'a Cancel,
    /// Receives the progress.
    pub observer: Observer<'a>,
}

/// One version of a project, ready to be built and tested. Dropping it frees its work dir.
pub struct Workspace<'a> {
    /// The operator's machine.
    pub host: &'a Host,
    /// Set when the run must stop.
    pub cancel: &'a Cancel,
    observer: Observer<'a>,
    /// Where the original is.
    pub project: Project,
    /// The config for this version.
    pub config: Config,
    /// The cache that holds the work dir.
    pub cache: Cache,
    /// This run's own folder.
    pub work_dir: WorkDir,
    /// The copy that builds and tests see.
    pub snapshot: Snapshot,
    /// What must not be shown of the values that tests can see.
    pub secrets: Secrets,
}

impl<'a> Workspace<'a> {
    /// Locks a work dir and brings its snapshot up to date. Each `purpose` has its own copy in the
    /// cache.
    pub fn open(
        operator: Operator<'a>,
        project: Project,
        config: Config,
        version: Version,
        purpose: &str,
    ) -> Result<Self> {
        let Operator { host, cancel, observer } = operator;
        check_open_files()?;
        let cache = Cache::open(host, &project.top)?;
        // What was linked on one image may not start on another.
        let on_image = host.image.as_ref().map(|image| format!("-{}", digest(&image.folder)));
        let work_dir =
            cache.work_dir(&project.top, &(purpose.to_owned() + &on_image.unwrap_or_default()))?;
        debug!("the cache is {:?}, and the work dir is {:?}", cache.root, work_dir.path);
        let snapshot = Snapshot::take(&project, &config, &work_dir, version)?;
        let secrets = Secrets::of_tests(host, &config);
        Ok(Self { host, cancel, observer, project, config, cache, work_dir, snapshot, secrets })
    }

    /// Reports progress to the observer.
    pub fn notify(&self, event: Event) {
        (self.observer)(event);
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        for warning in self.work_dir.release() {
            self.notify(Event::Warning(&warning));
        }
    }
}

/// With too few, git would fail now and then, and each level as if the kernel had refused it.
fn check_open_files() -> Result<()> {
    const FEWEST: u64 = 64;
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    ensure!(
        limit >= FEWEST,
        "the limit on open files is {limit}, and a sandbox needs at least {FEWEST}; start the gate \
         where `ulimit -n` can be 1024 or more"
    );
    Ok(())
}
