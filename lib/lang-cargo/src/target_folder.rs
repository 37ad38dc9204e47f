//! Keeps a target folder such that a build in it gives what a build from nothing would.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use gate_suite::{AfterALeak, Context, Interrupted, Key, Program, ToolOutput, files};
use tracing::debug;

use crate::changes::{Changes, Difference};
use crate::hidden_inputs::{HiddenInputs, SETTINGS};
use crate::invocation::Cargo;

/// The kind of the record.
const TRUSTED: &str = "sound";

/// A folder whose record is gone is emptied before the next build.
pub struct TargetFolder {
    key: Key,
    record: PathBuf,
    changes: Changes,
    pub hidden: HiddenInputs,
}

impl TargetFolder {
    /// Empties it unless Cargo's judgment of what is stale there can be trusted.
    pub fn open(cargo: &Cargo, context: &Context) -> Result<Self> {
        let Context { snapshot, work_dir, sandbox, .. } = *context;
        let record = cargo.record(work_dir, TRUSTED);
        // Cargo follows a link, and so doesn't notice that it leads elsewhere. Nor does it notice
        // that the tree has moved, as it does between levels, but its binaries know the old path.
        let links: Vec<_> =
            snapshot.versions().filter(|(file, _)| snapshot.is_link(file)).collect();
        // Any build script may call one of these.
        let programs =
            sandbox.layout.programs.iter().map(|(name, it)| (name, *it == Program::Shim));
        let key = Key::of(&(
            (&cargo.toolchain.version, &cargo.compiler, &cargo.dependencies.commits),
            (sandbox.level.as_str(), links),
            (Vec::from_iter(programs), &sandbox.layout.only_programs, &sandbox.absent),
        ));
        let known = key.recall::<(Changes, HiddenInputs)>(&record);
        let known = known.and_then(|(changes, hidden)| Some((changes.up_to(context)?, hidden)));
        let ((changes, since), mut hidden) = match known {
            Some(known) => known,
            None => {
                files::remove(&record)?;
                files::remove(&work_dir.out()?.join(cargo.target_folder()))?;
                ((Changes::none(context), Difference::default()), HiddenInputs::default())
            }
        };
        if hidden.start(&since, cargo, context)? {
            debug!(
                "{} is built again: a script or a macro may see a change",
                cargo.labels.workspace
            );
        }
        let this = Self { key, record, changes, hidden };
        this.save().map(|()| this)
    }

    /// The times that Cargo must see to judge rightly.
    pub fn times(&self) -> Vec<(PathBuf, SystemTime)> {
        self.changes.times()
    }

    /// Keeps what is known of it for the next run.
    pub fn save(&self) -> Result<()> {
        self.key.remember(&self.record, &(&self.changes, &self.hidden))
    }

    /// Runs a command that builds. Cargo would not run a build script that leaked again, so the
    /// record is gone until it is known that none did.
    pub fn build(
        &mut self,
        context: &mut Context,
        command: &dyn Fn(&mut Context) -> Result<ToolOutput>,
    ) -> Result<ToolOutput> {
        files::remove(&self.record)?;
        let (mut answer, mut reads) = match self.hidden.wants_reads() {
            true => context.with_reads(command),
            false => (command(context), Vec::new()),
        };
        let has_failed = answer.as_ref().is_ok_and(|it| !it.succeeded && it.leaks.is_empty());
        if has_failed && reads.iter().any(|reads| reads.was_disturbed) {
            (answer, reads) = (command(context), Vec::new());
        }
        self.hidden.add_reads(reads.first());
        let is_clean = match &answer {
            Ok(answer) => answer.leaks.is_empty(),
            Err(error) => error.is::<Interrupted>() && !error.is::<AfterALeak>(),
        };
        if !is_clean {
            self.key = Key::UNKNOWN;
        }
        let dated = self.times();
        let is_the_gates = |file: &Path| {
            SETTINGS.iter().any(|it| file.ends_with(it)) || dated.iter().any(|(it, _)| it == file)
        };
        let mut written = answer.iter().flat_map(|answer| &answer.written);
        self.hidden.writes_the_tree |= written.any(|file| !is_the_gates(file.as_ref()));
        self.save().and(answer)
    }
}
