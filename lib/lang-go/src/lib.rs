//! Go: one suite for each module, one test binary for each package, one process for each test.
//!
//! Discovery finds the `modules` and a `toolchain` for each. Then a `suite` asks `go` for a
//! `listing`, works out its `packages`, has `build` make their binaries, and reads their `output`.

mod arguments;
mod build;
pub mod cache_program;
pub mod cover;
mod debugger;
mod downloads;
mod for_commands;
mod ginkgo;
mod ginkgo_probe;
mod graph;
mod host;
mod listing;
mod macos;
mod module_index;
mod modules;
mod order;
mod output;
mod package;
mod packages;
mod prebuilt;
mod probes;
mod setup;
mod sources;
mod subtests;
mod suite;
mod toolchain;
mod uncovered;

use std::path::PathBuf;

use anyhow::{Result, bail};
use gate_suite::uncovered::{Search, Uncovered};
use gate_suite::{
    Event, Handover, Language, ModuleToolchain, Prebuilt, Request, SandboxInputs, Suite, Workspace,
    show_debuggers, unavailable,
};
use tracing::debug;

use crate::modules::{KIND, Module};
use crate::setup::{IdSuffixes, Setup};
use crate::suite::GoSuite;
use crate::toolchain::Toolchains;

/// Go and Ginkgo.
pub struct Go;

impl Language for Go {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn suites(&self, request: &mut Request) -> Result<Vec<Box<dyn Suite>>> {
        let mut modules = modules::find(&request.workspace.snapshot, &request.path)?;
        if modules.is_empty() && request.declared {
            return Err(request.error("there is no go.mod at, above or below this suite's `path`"));
        }
        modules.retain(|Module { folder, .. }| {
            let is_excluded = request.excludes(&folder.join(modules::MANIFEST));
            debug!(
                "{folder:?} has a Go module, {}",
                if is_excluded { "which `exclude` names" } else { "so it is a suite" }
            );
            !is_excluded
        });
        if modules.is_empty() {
            return Ok(Vec::new());
        }
        let set = &request.workspace.config.env.set;
        let goflags = set.iter().find(|(name, _)| name.0 == "GOFLAGS");
        let args = arguments::for_binary(
            goflags.map_or("", |(_, flags)| flags),
            &request.config.args,
            "`args`",
        )
        .map_err(|why| request.error(why))?;
        let toolchains = Toolchains::find(request.workspace, &modules, request.inputs)?;
        if request.build_flags.race
            && cfg!(target_os = "linux")
            && !request.inputs.env.contains_key("CC")
        {
            bail!(
                "--race needs a C compiler, and none here works; \
                 install gcc and the C library's headers"
            );
        }
        if request.build_flags.cover {
            cover::prepare(&request.workspace.work_dir, request.inputs)?;
        }
        let tags: Vec<_> = request.config.tags.iter().map(|tag| tag.0.as_str()).collect();
        let mut flags =
            Vec::from_iter((!tags.is_empty()).then(|| format!("-tags={}", tags.join(","))));
        flags.extend(request.build_flags.race.then(|| "-race".into()));
        if request.build_flags.debug {
            flags.extend(debugger::BUILD_FLAGS.map(String::from));
        }
        show_debuggers(&[debugger::DLV], request)?;
        let times = module_index::times(&request.workspace.snapshot);
        let suite = |module: Module| -> Box<dyn Suite> {
            let ids = IdSuffixes::claim(&module, request);
            let toolchain = match toolchains.for_module(&module, request.workspace, request.inputs)
            {
                Ok(toolchain) => toolchain,
                Err(error) => return unavailable(&error),
            };
            if cfg!(target_os = "macos")
                && let Some(warning) = macos::warning(request.workspace, &module, &toolchain)
            {
                request.workspace.notify(Event::Warning(&warning));
            }
            let setup = Setup {
                module,
                toolchain,
                flags: flags.clone(),
                args: args.clone(),
                build_flags: request.build_flags,
                labels: request.config.labels.clone(),
                seed: request.inputs.seed,
                span: request.config.span(),
                ids,
                times: times.clone(),
            };
            Box::new(GoSuite::new(setup))
        };
        Ok(modules.into_iter().map(suite).collect())
    }

    fn is_found_by_files(&self) -> bool {
        true
    }

    fn prebuilt(&self, handover: &mut Handover) -> Result<Option<Box<dyn Prebuilt>>> {
        prebuilt::adopt(handover)
    }

    fn find_uncovered(&self, search: &Search, uncovered: &mut Uncovered) -> Result<()> {
        uncovered::find(search, uncovered)
    }

    fn may_hold_tests(&self, name: &str) -> bool {
        name.ends_with("_test.go")
    }

    fn keep_missed_tests(&self, search: &Search, files: &mut Vec<PathBuf>) -> Result<()> {
        files.retain(|file| uncovered::is_run_by_go(search, file));
        Ok(())
    }
}

impl ModuleToolchain for Go {
    fn manifest(&self) -> &'static str {
        modules::MANIFEST
    }

    fn download(&self, workspace: &Workspace, module: &str) -> Result<PathBuf> {
        for_commands::download(workspace, module)
    }

    fn add_inputs(
        &self,
        workspace: &Workspace,
        modules: &[gate_suite::Module],
        inputs: &mut SandboxInputs,
    ) -> Result<()> {
        for_commands::add_inputs(workspace, modules, inputs)
    }

    fn warm_up_command(&self) -> &'static [&'static str] {
        // See `module_index`.
        &[
            "env",
            "GODEBUG=goindex=0",
            "go",
            "list",
            "-buildvcs=false",
            "-e",
            "-export",
            "-deps",
            "-f=",
            "./...",
        ]
    }
}
