//! `gate run` and `gate list`.

use std::time::Instant;

use anyhow::Result;
use gate_config::Glob;
use gate_core::runner::{self, past::Past};
use gate_core::suites::go;
use gate_formats::one_line;
use gate_report::Status;

use super::{Invocation, red_first};
use crate::{exit, terminal};

pub fn run(invocation: &Invocation, filters: Vec<Glob>) -> Result<u8> {
    let started = Instant::now();
    let ran = invocation.open(filters).and_then(|(workspace, options)| {
        let mut report = runner::run(&workspace, &options)?;
        if let Err(error) = Past::add(&workspace.cache, &workspace.project.path(), &report) {
            report.warnings.push(format!("this run is not remembered for --failed: {error:#}"));
        }
        if invocation.outputs.cover.is_wanted() {
            let profile = go::cover::merged(&workspace);
            let written = profile.and_then(|text| invocation.outputs.cover.write(|out| out.write_all(text.as_bytes())));
            match written {
                Err(error) if exit::of_report(&report) == exit::RED => {
                    report.warnings.push(format!("there is no coverage profile: {error:#}"));
                }
                written => written?,
            }
        }
        Ok(report)
    });
    let mut report = invocation.or_unavailable(ran)?;
    report.seconds = started.elapsed().as_millis() as f64 / 1e3;
    invocation.conclude(&report)
}

pub fn list(invocation: &Invocation, filters: Vec<Glob>) -> Result<u8> {
    let listed = invocation.open(filters).and_then(|(workspace, options)| runner::list(&workspace, &options));
    let report = invocation.or_unavailable(listed)?;
    invocation.terminal.pause();
    let mut written = invocation.outputs.write(&report);
    if !invocation.outputs.takes_stdout() {
        let tests = report.tests.iter().filter(|test| test.status == Status::NotRun);
        let lines: String = tests.map(|test| one_line(&test.id, usize::MAX) + "\n").collect();
        written = written.and(terminal::print(&lines));
    }
    invocation.terminal.listing(&report);
    red_first(exit::of_report(&report), written)
}
