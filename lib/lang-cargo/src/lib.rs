//! Cargo: one suite for each workspace, one process for each test, and one for each library's
//! doctests.
//!
//! Discovery finds the `workspaces` and a `toolchain` for each. To list its tests, a `suite`
//! fetches the `dependencies`, then builds everything and fills a `catalog`. A test runs its
//! `binary`, and `libtest` reads the result.

mod arguments;
mod binary;
mod build;
mod built;
mod catalog;
mod changes;
mod debugger;
mod dependencies;
mod diagnostics;
mod doctests;
mod git_crates;
mod hidden_inputs;
mod invocation;
mod labels;
mod libtest;
mod listing;
mod narrowing;
mod packages;
mod prebuilt;
mod rustup;
mod settings;
mod sources;
mod suite;
mod target_folder;
mod target_temp;
mod toolchain;
mod uncovered;
mod variables;
mod vendor;
mod workspaces;

use std::path::PathBuf;

use anyhow::Result;
use gate_suite::uncovered::{Search, Uncovered};
use gate_suite::{Handover, Language, Prebuilt, Request, Suite, show_debuggers, unavailable};
use tracing::debug;

use crate::arguments::Arguments;
use crate::invocation::Cargo;
use crate::suite::CargoSuite;
use crate::workspaces::{KIND, MANIFEST, Root};

/// Rust, as Cargo builds it.
pub struct CargoLanguage;

impl Language for CargoLanguage {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn suites(&self, request: &mut Request) -> Result<Vec<Box<dyn Suite>>> {
        let arguments = Arguments::parse(&request.config.args).map_err(|why| request.error(why))?;
        let mut roots =
            workspaces::find(&request.workspace.snapshot, &request.path, request.declared);
        if roots.is_empty() && request.declared {
            return Err(
                request.error("there is no Cargo.toml at, above or below this suite's `path`")
            );
        }
        roots.retain(|Root { folder, .. }| {
            let is_excluded = request.excludes(&folder.join(MANIFEST));
            debug!(
                "{folder:?} has a Cargo workspace, {}",
                if is_excluded { "which `exclude` names" } else { "so it is a suite" }
            );
            !is_excluded
        });
        if roots.is_empty() {
            return Ok(Vec::new());
        }
        dependencies::show(&request.workspace.work_dir, request.inputs)?;
        show_debuggers(&debugger::PROGRAMS, request)?;
        let earlier_warnings = request.inputs.warnings.len();
        let mut suites: Vec<Box<dyn Suite>> = Vec::new();
        for root in roots {
            suites.push(match Cargo::new(request, root, arguments.clone()) {
                Ok(cargo) => Box::new(CargoSuite::new(cargo)),
                Err(error) => unavailable(&error),
            });
        }
        if request.build_flags.race || request.build_flags.cover {
            request
                .inputs
                .warnings
                .push("--race and --cover apply to Go; Cargo's tests are built as usual".into());
        }
        if !request.declared && !request.workspace.config.suite.is_empty() {
            // Only the toolchain was wanted, for other suites' tests.
            request.inputs.warnings.truncate(earlier_warnings);
        }
        Ok(suites)
    }

    fn is_found_by_files(&self) -> bool {
        true
    }

    fn prebuilt(&self, handover: &mut Handover) -> Result<Option<Box<dyn Prebuilt>>> {
        prebuilt::adopt(handover)
    }

    fn find_uncovered(&self, search: &Search, uncovered: &mut Uncovered) -> Result<()> {
        uncovered::find(search, uncovered);
        Ok(())
    }

    fn may_hold_tests(&self, name: &str) -> bool {
        name == MANIFEST || name.ends_with(".rs")
    }

    fn keep_missed_tests(&self, search: &Search, files: &mut Vec<PathBuf>) -> Result<()> {
        files.retain(|file| uncovered::is_run_by_cargo(search, file));
        Ok(())
    }
}
