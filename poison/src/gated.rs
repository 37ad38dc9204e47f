//! Gated runs: the project's tests under the real gate, on a made-up host.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use gate_report::{Leak, LeakKind, Report, TestResult};
use gate_runner::Options;
use gate_sandbox::paths;
use gate_workspace::Workspace;
use gate_workspace::git::Git;

use crate::host::MadeUpHost;
use crate::observation::{Observation, Observations, Stages, TestRuns, selection};
use crate::operator::{CHECKOUT, Gate};
use crate::poison::Poison;
use crate::{learn, mirror};

/// Stands for a test where the gate itself, or a build, reached a decoy.
const NO_TEST: &str = "(the gate)";

/// Runs the project's tests by starting the gate on a made-up host.
pub struct GatedRuns<'a> {
    /// The gate to start.
    pub gate: Gate<'a>,
    /// Which tests are selected, and their limits.
    pub options: &'a Options,
    /// The stage of each selected test.
    pub stages: &'a Stages,
    /// Every test that reached something in any run, however flaky it is.
    pub escaped: BTreeMap<String, Observation>,
}

impl GatedRuns<'_> {
    /// The gate there must find the toolchains that it found here.
    fn host(&self, poisons: &[&Poison]) -> MadeUpHost {
        let workspace = self.gate.context.workspace;
        let layout = &self.gate.context.sandbox.layout;
        let top = &workspace.project.top;
        let mut host = MadeUpHost::with(poisons);
        if !self.gate.has_namespaces {
            return host;
        }
        let mut places = layout
            .mounts
            .iter()
            .map(|mount| &mount.at)
            .chain(layout.links.iter().map(|(place, _)| place));
        if !top.starts_with(paths::TREE) && places.any(|place| place.starts_with(top)) {
            // A virtual environment or an editable install names the checkout's real path.
            host.state.checkout = Some(top.display().to_string());
        } else if !learn::is_unmovable(workspace) {
            host.state.checkout.get_or_insert(CHECKOUT.into());
        }
        if let Some(home) = mirror::home(&layout.mounts) {
            host.state.env.insert("CARGO_HOME".into(), home);
        }
        let real_programs = self.gate.context.sandbox.real_programs.path_folder();
        host.state.path.extend(real_programs.map(|folder| folder.display().to_string()));
        // A virtual environment outside the checkout is found only on `PATH`.
        if let Some(python) = workspace.host.which("python3") {
            let markers = layout.mounts.iter().filter(|mount| mount.at.ends_with("pyvenv.cfg"));
            let mut bins = markers.map(|mount| mount.at.with_file_name("bin"));
            let active = bins.find(|bin| !bin.starts_with(top) && python.starts_with(bin));
            host.state.path.extend(active.map(|bin| bin.display().to_string()));
        }
        host
    }

    /// Also returns what anything on the host reached.
    fn run(
        &self,
        poisons: &[&Poison],
        ids: Option<&[String]>,
    ) -> Result<(Observations, Vec<Leak>)> {
        let workspace = self.gate.context.workspace;
        let config = &without_image(workspace)?;
        let host = self.host(poisons);
        let cache = if poisons.is_empty() { "clean" } else { "hostile" };
        let mut seen = Observations::default();
        let mut reached = Vec::new();
        for stage in self.stages.holding(ids) {
            let output = self.gate.run(
                host.clone(),
                cache,
                config,
                &workspace.project.folder,
                self.args(stage, ids),
            )?;
            match serde_json::from_slice::<Report>(&output.stdout) {
                Ok(report) => seen.add(&report, observe_test),
                Err(_) if poisons.is_empty() => {
                    bail!("the gate gave no report on the made-up host:\n{}", output.stderr)
                }
                Err(_) => drop(seen.broken.insert("the gate".into(), output.stderr)),
            }
            reached.extend(output.reached);
        }
        Ok((seen, reached))
    }

    fn args(&self, stage: &str, ids: Option<&[String]>) -> Vec<String> {
        let options = self.options;
        let mut args =
            vec!["run".into(), "--json=-".into(), "--retries=0".into(), format!("--stage={stage}")];
        args.extend([format!("--jobs={}", options.jobs), "--allow-unmatched".into()]);
        args.push("--no-cache".into());
        args.push(format!("--seed={}", options.seed));
        if let Some(timeout) = options.timeout {
            args.push(format!("--timeout={}ms", timeout.as_millis().max(1)));
        }
        // A made-up host's checkout is that commit already.
        if let Some(commit) = options.commit.as_ref().filter(|_| !self.gate.has_namespaces) {
            args.push(format!("--rev={commit}"));
        }
        if options.build_flags.race {
            args.push("--race".into());
        }
        let (is_exact, mut filters) = selection(options, ids.map(Vec::from));
        if !is_exact {
            let workspace = self.gate.context.workspace;
            let moved = |filter| gate_runner::from_the_projects_folder(filter, workspace);
            filters = options.filters.iter().flat_map(moved).collect();
        }
        args.extend(is_exact.then(|| "--exact".into()));
        args.extend(filters.iter().map(|filter| format!("--filter={filter}")));
        args
    }

    /// The host sees only that something was reached, so the tests are halved until it is known
    /// which test reached what.
    fn attribute(
        &self,
        poisons: &[&Poison],
        ids: &[String],
        reached: &[Leak],
    ) -> Result<BTreeMap<String, Vec<Leak>>> {
        if reached.is_empty() || ids.is_empty() {
            return Ok(BTreeMap::new());
        } else if let [id] = ids {
            return Ok([(id.clone(), reached.into())].into());
        }
        let mut found = BTreeMap::new();
        for half in ids.chunks(ids.len().div_ceil(2)) {
            found.extend(self.attribute(poisons, half, &self.run(poisons, Some(half))?.1)?);
        }
        Ok(found)
    }
}

impl TestRuns for GatedRuns<'_> {
    fn observe(&mut self, poisons: &[&Poison], ids: Option<&[String]>) -> Result<Observations> {
        let (mut seen, reached) = self.run(poisons, ids)?;
        let found =
            self.attribute(poisons, &Vec::from_iter(seen.tests.keys().cloned()), &reached)?;
        if found.is_empty() {
            for leak in &reached {
                self.escaped
                    .entry(NO_TEST.into())
                    .or_insert_with(|| Observation::new("", "-"))
                    .reach(leak);
            }
        }
        for (id, leaks) in found {
            if let Some(observation) = seen.tests.get_mut(&id) {
                leaks.iter().for_each(|leak| observation.reach(leak));
                self.escaped.insert(id, observation.clone());
            }
        }
        Ok(seen)
    }
}

/// A made-up host has the image's system already, and no network to fetch it from.
fn without_image(workspace: &Workspace) -> Result<String> {
    let text = &workspace.config.source.text;
    if workspace.config.image.is_none() {
        return Ok(text.clone());
    }
    let has_git = Git::shown(workspace.host).is_some();
    ensure!(has_git, "the proof starts the gate on the image's system, so the image must have git");
    let mut table: toml::Table = text.parse()?;
    table.remove("image");
    Ok(table.to_string())
}

fn observe_test(test: &TestResult) -> Observation {
    let mut observation = Observation::new(&test.suite, test.status.as_str());
    for call in &test.calls {
        observation.call(
            if call.program.is_some() { LeakKind::Exec } else { LeakKind::Http },
            &call.to_string(),
        );
    }
    // These kinds are among the calls already, or are left behind by chance.
    let left_out = [LeakKind::Exec, LeakKind::Http, LeakKind::Process, LeakKind::Write];
    for leak in test.leaks.iter().filter(|leak| !left_out.contains(&leak.kind)) {
        observation.call(leak.kind, &leak.target);
    }
    observation
}
