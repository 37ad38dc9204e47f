//! `gate --records`: gathers what the health check needs to know, and changes nothing on the way.
//!
//! Whatever can't be found out is a problem in the report, never an error.

mod machine;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_config::{Config, ConfigError, Source};
use gate_core::cache::Cache;
use gate_core::host::Host;
use gate_core::project::{CONFIG_FILE, Project};
use gate_core::runner::past::{Past, Run};
use gate_core::usage;
use gate_core::world::programs::{OPTIONAL_TOOLS, TRIPWIRES};
use gate_records::{GateState, PastRun, Subject};

use super::{Invocation, red_first};
use crate::exit;

pub fn run(invocation: &Invocation) -> Result<u8> {
    let (flags, host) = (invocation.flags, invocation.context.host);
    if flags.junit.is_some() || flags.html.is_some() || flags.cover.is_some() {
        return Err(usage("the health check writes a table or JSON; use --json FILE"));
    }
    let found = Project::find(host).and_then(|project| Ok((tracked_files(&project)?, project)));
    let (tracked, project) = found.as_ref().map_or((&[][..], None), |(tracked, project)| (tracked, Some(project)));
    let folder = project.map_or(host.cwd.clone(), Project::path);
    let mut state = state(host, project, &folder);
    state.unreadable.extend(found.as_ref().err().map(|error| (folder.clone(), format!("{error:#}"))));

    let config = config(invocation, &folder);
    let added = config.iter().flat_map(|config| &config.tripwires.add).map(|name| name.0.as_str());
    let programs: Vec<_> = TRIPWIRES.into_iter().chain(OPTIONAL_TOOLS).chain(added).collect();
    let health = gate_records::check(Subject {
        home: host.home.as_deref(),
        project: &folder,
        env: &host.env,
        config: config.as_ref(),
        tracked,
        programs: &programs,
        machine: machine::examine(invocation.context, flags.level),
        state,
    });
    invocation.terminal.pause();
    let written = invocation.outputs.json.write(|out| gate_formats::write_json(&health, out));
    if !invocation.outputs.takes_stdout() {
        let mut table = Vec::new();
        health.write_table(&mut table)?;
        invocation.terminal.say(String::from_utf8_lossy(&table).trim_end());
    }
    red_first(if flags.strict && health.has_problems() { exit::RED } else { exit::GREEN }, written)
}

/// The error may quote a secret, so only the health check gets to see it.
fn config(invocation: &Invocation, folder: &Path) -> Result<Config, ConfigError> {
    let own = folder.join(CONFIG_FILE);
    Config::parse(match &invocation.flags.config {
        Some(file) => Source::read(&invocation.path(file), &invocation.context.host.cwd.join(file).to_string_lossy())?,
        None if own.is_file() => Source::read(&own, CONFIG_FILE)?,
        // Opening a FIFO would wait for ever.
        None if own.symlink_metadata().is_ok() => return Err(ConfigError(format!("{CONFIG_FILE}: is not a file"))),
        None => Source::default(),
    })
}

/// Relative to the project's folder.
fn tracked_files(project: &Project) -> Result<Vec<PathBuf>> {
    let Some(repository) = &project.repository else { return Ok(Vec::new()) };
    let names = repository.output(&["ls-files", "-z"])?;
    let paths = names.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(OsStr::from_bytes).map(Path::new);
    Ok(paths.filter_map(|path| path.strip_prefix(&project.folder).ok()).map(PathBuf::from).collect())
}

fn state(host: &Host, project: Option<&Project>, folder: &Path) -> GateState {
    let checkout = project.and_then(|project| project.repository.as_ref()).map(|repository| repository.top.as_path());
    let Some(cache) = Cache::find(host, checkout) else {
        let why = "no place for the cache; set XDG_CACHE_HOME to a folder you can write";
        return GateState { unreadable: vec![(folder.into(), why.into())], ..GateState::default() };
    };
    let past = |Run { finished, verdict, tests, leaks, flaky }| PastRun { finished, verdict, tests, leaks, flaky };
    let runs = Past::read(&cache, folder).runs.into_iter().map(past).collect();
    let mut state = GateState { cache: cache.root.clone(), runs, ..GateState::default() };
    match cache.survey() {
        Ok(survey) => (state.cache_bytes, state.abandoned) = (survey.bytes, survey.abandoned),
        Err(error) => state.unreadable.push((cache.root, error.to_string())),
    }
    state
}
