//! Runs tests in a fork of a pytest that has already collected them, wherever that changes nothing.
//!
//! The first choice is one server for the whole suite, and the second is one for the test's file. A
//! server is refused if its start did something that a test must be seen to do for itself.

use std::collections::BTreeSet;
use std::io::{Write, sink};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use gate_config::Level;
use gate_sandbox::{Forking, TreeMode};

use super::PytestSuite;
use crate::cache::digest;
use crate::world::{Command, Desk, Setting, Trial};

/// The numbers of the servers that were refused, so that no worker tries them again.
#[derive(Default)]
pub struct Refused(Mutex<BTreeSet<u64>>);

impl Refused {
    fn numbers(&self) -> MutexGuard<'_, BTreeSet<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `file` is given if it has other tests, which makes a server for it worth its start.
pub fn run(
    suite: &PytestSuite,
    command: &Command,
    file: Option<&Path>,
    desk: &mut Desk,
    setting: &Setting,
    output: &mut dyn Write,
) -> Result<Trial> {
    let is_offered = desk.world.level == Level::Full && desk.world.workspace.bare.is_none();
    let can_fork = is_offered && setting.tree == TreeMode::Layered && !setting.terminal;
    for only in [None].into_iter().chain(file.map(Some)).filter(|_| can_fork) {
        let server = suite.driver("serve", only, &[]);
        let number = u64::from_str_radix(&digest(&server.argv), 16)?;
        if suite.refused.numbers().contains(&number) {
            continue;
        }
        let forked = Setting { forking: Forking::From(number), ..setting.clone() };
        let mut trial = desk.test(command, &forked, output)?;
        if trial.exit.traces.no_server && start(&server, number, only.is_some(), desk, setting)? {
            trial = desk.test(command, &forked, output)?;
        }
        if !trial.exit.traces.no_server {
            return Ok(trial);
        }
        suite.refused.numbers().insert(number);
    }
    desk.test(command, setting, output)
}

/// Returns whether the server may be used.
fn start(server: &Command, number: u64, is_for_one_file: bool, desk: &mut Desk, setting: &Setting) -> Result<bool> {
    let timeout = setting.timeout.max(Some(desk.world.workspace.config.timeout()));
    let setting = Setting { forking: Forking::Serve(number), timeout, ..setting.clone() };
    // With a pipe for each stream, the driver can tell which of its descriptors stands for which.
    let Trial { exit, findings } = desk.run(server, &setting, None, &mut sink(), Some(&mut sink()))?;
    let is_ready = exit.end == gate_sandbox::End::Code(0) && !exit.traces.no_server;
    let has_leaked = !findings.leaks.is_empty() || findings.more_leaks > 0;
    // Each copy is noted for the server's writes to the tree, and one file's are not another's.
    Ok(is_ready && !has_leaked && (is_for_one_file || exit.traces.written.is_empty()))
}
