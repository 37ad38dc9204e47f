//! Keeps the output of a command that lists tests, for as long as all that it read is the same.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gate_exec::{Command, Execution, RunSettings};
use gate_results::{Digest, Keeper, Record, Standing};
use gate_sandbox::{End, Exit, Traces};
use tracing::debug;

use crate::context::Context;

/// What a listing command gave, now or in an earlier run.
pub struct Listed<'a> {
    /// Both of its streams.
    pub output: Vec<u8>,
    /// For one that did not run again, a clean end.
    pub execution: Execution,
    unkept: Option<(Keeper<'a>, Record)>,
}

impl Listed<'_> {
    /// Lets later runs use it. Call it only if it shows nothing wrong.
    pub fn keep(&mut self) -> Result<()> {
        self.unkept.take().map_or(Ok(()), |(keeper, record)| keeper.keep(vec![record]))
    }
}

impl<'a> Context<'a> {
    /// Like [`Context::test`], for a command that lists tests and may have run before.
    pub fn list(&mut self, command: &Command, settings: &RunSettings) -> Result<Listed<'a>> {
        let mut output = Vec::new();
        // It may leave something in the work dir that makes the tests quicker.
        let group = Digest::of(&(&self.work_dir.path, &command.cwd));
        if let Some(cache) = self.results {
            let key = cache.key(group, command, settings)?.and("the date", &self.day());
            match cache.finder().find(&key) {
                Ok(texts) => return Ok(recalled(texts.concat())),
                Err(why) => debug!("the listing in {:?} runs: {why}", command.cwd),
            }
            let keeper = cache.keeper();
            let (execution, reads) =
                self.with_reads(|context| context.test(command, settings, &mut output));
            let execution = execution?;
            // Otherwise it runs again, untraced.
            if reads.iter().all(|reads| !reads.was_disturbed) {
                let is_clean = execution.exit.end == End::Code(0)
                    && execution.findings.leaks.is_empty()
                    && execution.findings.more_leaks == 0;
                let unkept = str::from_utf8(&output).ok().filter(|_| is_clean).map(|text| {
                    let reads = reads.into_iter().map(Arc::new).collect();
                    (
                        keeper,
                        Record { key, standing: Standing::Good, reads, texts: vec![text.into()] },
                    )
                });
                return Ok(Listed { output, execution, unkept });
            }
            output.clear();
        }
        let execution = self.test(command, settings, &mut output)?;
        Ok(Listed { output, execution, unkept: None })
    }
}

fn recalled<'a>(output: String) -> Listed<'a> {
    let exit = Exit { end: End::Code(0), elapsed: Duration::ZERO, traces: Traces::default() };
    let execution = Execution { exit, findings: Default::default() };
    Listed { output: output.into(), execution, unkept: None }
}
