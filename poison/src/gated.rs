//! Gated runs: the real gate, started on a made-up host as its operator would start it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use gate_config::Level;
use gate_core::runner::Options;
use gate_core::world::{Clipped, Command, Equipment, Setting, Workspace, World};
use gate_report::{Leak, LeakKind, Report, TestResult};
use gate_sandbox::{Access, Mount, paths};

use crate::host::{self, MadeUp};
use crate::poison::Poison;
use crate::sighting::{Sighting, Sightings, Stages, Subject};
use crate::{learn, mirror};

/// The made-up operator's caches, which last from one proof to the next.
const CACHES: &str = "/gate/caches";
/// Not where a sandbox has its tree, so that the two can't be mistaken for each other.
pub const CHECKOUT: &str = "/home/gate/clones/project";
/// Stands for a test where the gate itself, or a build, reached a decoy.
const NO_TEST: &str = "(the gate)";

/// A world in which the gate can be started.
pub fn world<'a>(workspace: &'a Workspace, mut equipment: Equipment) -> Result<World<'a>> {
    host::equip(workspace, &mut equipment)?;
    mirror::add(workspace, &mut equipment)?;
    equipment.mounts.push(Mount { host: workspace.slot.folder("caches")?, at: CACHES.into(), access: Access::Shared });
    World::new(workspace, &equipment, None, Some(Level::Full))
}

pub struct Said {
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub reached: Vec<Leak>,
}

/// Runs a command on a made-up host.
pub fn run_on(world: &World, host: &MadeUp, command: &Command) -> Result<Said> {
    let (mut desk, mut stdout, mut stderr) = (world.desk(), Vec::new(), Clipped::default());
    let launch =
        |command: &Command, setting: &Setting| desk.run(command, setting, None, &mut stdout, Some(&mut stderr));
    let trial = host.run(world, command, &Setting::default(), Box::new(launch))?;
    Ok(Said { stdout, stderr: stderr.into_text(), reached: trial.findings.leaks })
}

/// The gate on a made-up host.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub world: &'a World<'a>,
    pub level: Level,
}

impl Gate<'_> {
    /// Each `cache` is its own, so that what a clean run built can't stand in for what a hostile one would.
    pub fn run(self, mut host: MadeUp, cache: &str, config: &str, folder: &Path, args: Vec<OsString>) -> Result<Said> {
        let (_config, config) = host::share(self.world.workspace, config.as_bytes())?;
        let command = Command::new(["gate", "--level", self.level.as_str(), "--config"], folder).arg(config).args(args);
        host.state.env.insert("XDG_CACHE_HOME".into(), format!("{CACHES}/{cache}"));
        #[cfg(debug_assertions)]
        if let Some(guard) = self.world.workspace.context.host.var("GATE_UNGUARD") {
            host.state.files.insert(gate_sandbox::unguard::SWITCH.into(), guard.to_string_lossy().into());
        }
        run_on(self.world, &host, &command)
    }
}

pub struct GatedRuns<'a> {
    pub gate: Gate<'a>,
    pub options: &'a Options,
    pub stages: &'a Stages,
    /// Every test that reached something in any run, however flaky it is.
    pub escaped: BTreeMap<String, Sighting>,
}

impl GatedRuns<'_> {
    /// The gate there must find the toolchains that it found here.
    fn host(&self, poisons: &[&Poison]) -> MadeUp {
        let (World { workspace, layout, .. }, mut host) = (self.gate.world, MadeUp::with(poisons));
        let top = &workspace.project.top;
        let mut places = layout.mounts.iter().map(|mount| &mount.at).chain(layout.links.iter().map(|(place, _)| place));
        if !top.starts_with(paths::TREE) && places.any(|place| place.starts_with(top)) {
            // A virtual environment or an editable install names the checkout's real path.
            host.state.checkout = Some(top.display().to_string());
        } else if !learn::is_rooted(workspace) {
            host.state.checkout.get_or_insert(CHECKOUT.into());
        }
        host.state.env.extend(mirror::home(&layout.mounts).map(|home| ("CARGO_HOME".into(), home)));
        let markers = layout.mounts.iter().filter(|mount| mount.at.ends_with("pyvenv.cfg"));
        let active = markers.map(|mount| mount.at.with_file_name("bin")).filter(|bin| !bin.starts_with(top));
        let on_path = workspace.context.host.which("python3");
        host.state.path.extend(
            active
                .filter(|bin| on_path.as_ref().is_some_and(|python| python.starts_with(bin)))
                .map(|bin| bin.display().to_string()),
        );
        host
    }

    fn run(&self, poisons: &[&Poison], ids: Option<&[String]>) -> Result<(Sightings, Vec<Leak>)> {
        let (workspace, options) = (self.gate.world.workspace, self.options);
        let host = self.host(poisons);
        let (mut seen, mut reached) = (Sightings::default(), Vec::new());
        for stage in self.stages.holding(ids) {
            let mut args = vec!["run".into(), "--json=-".into(), "--retries=0".into(), format!("--stage={stage}")];
            args.push(format!("--jobs={}", options.jobs));
            args.extend(options.timeout.map(|timeout| format!("--timeout={}ms", timeout.as_millis().max(1))));
            args.extend(options.flavor.race.then(|| "--race".into()));
            match ids.or(options.only.as_deref()) {
                Some(ids) => args.extend(["--exact".into(), "--".into()].iter().chain(ids).cloned()),
                None => args.extend(["--".into()].into_iter().chain(options.filters.iter().map(ToString::to_string))),
            }
            let (cache, args) =
                (if poisons.is_empty() { "clean" } else { "hostile" }, args.into_iter().map(Into::into));
            let (config, folder) = (&workspace.config.source.text, &workspace.project.folder);
            let mut said = self.gate.run(host.clone(), cache, config, folder, args.collect())?;
            match serde_json::from_slice::<Report>(&said.stdout) {
                Ok(report) => seen.add(&report, see),
                Err(_) if poisons.is_empty() => bail!("the gate gave no report on the made-up host:\n{}", said.stderr),
                Err(_) => drop(seen.broken.insert("the gate".into(), said.stderr)),
            }
            reached.append(&mut said.reached);
        }
        Ok((seen, reached))
    }

    /// The host sees only that something was reached, so the tests are halved until each reach has its own.
    fn attribute(&self, poisons: &[&Poison], ids: &[String], reached: Vec<Leak>) -> Result<Vec<(String, Vec<Leak>)>> {
        if reached.is_empty() || ids.len() <= 1 {
            return Ok(ids.iter().filter(|_| !reached.is_empty()).map(|id| (id.clone(), reached.clone())).collect());
        }
        let mut found = Vec::new();
        for half in ids.chunks(ids.len().div_ceil(2)) {
            found.extend(self.attribute(poisons, half, self.run(poisons, Some(half))?.1)?);
        }
        Ok(found)
    }
}

impl Subject for GatedRuns<'_> {
    fn watch(&mut self, poisons: &[&Poison], ids: Option<&[String]>) -> Result<Sightings> {
        let (mut seen, reached) = self.run(poisons, ids)?;
        let found = self.attribute(poisons, &Vec::from_iter(seen.tests.keys().cloned()), reached.clone())?;
        if found.is_empty() {
            for leak in &reached {
                self.escaped.entry(NO_TEST.into()).or_insert_with(|| Sighting::new("", "-")).reach(leak);
            }
        }
        for (id, leaks) in found {
            if let Some(sighting) = seen.tests.get_mut(&id) {
                leaks.iter().for_each(|leak| sighting.reach(leak));
                self.escaped.insert(id, sighting.clone());
            }
        }
        Ok(seen)
    }
}

fn see(test: &TestResult) -> Sighting {
    let mut sighting = Sighting::new(&test.suite, test.status.as_str());
    for call in &test.calls {
        sighting.call(if call.program.is_some() { LeakKind::Exec } else { LeakKind::Http }, &call.to_string());
    }
    // The other kinds are calls too, or are left behind by chance.
    let blocked = [LeakKind::Network, LeakKind::Dns, LeakKind::Socket];
    for leak in test.leaks.iter().filter(|leak| blocked.contains(&leak.kind)) {
        sighting.call(leak.kind, &leak.target);
    }
    sighting
}
