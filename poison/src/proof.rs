//! The proof from start to finish: canaries, then the gated runs, then the bare ones.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use gate_config::{Level, did_you_mean};
use gate_core::runner::{self, Options};
use gate_core::suites::discover;
use gate_core::world::Workspace;
use gate_core::{Interrupted, usage};
use gate_report::{Finding, IsolationReport, Mode, Report, SCHEMA, Status, Verdict};

use crate::bare::BareRuns;
use crate::gated::{self, Gate, GatedRuns};
use crate::poison::{Origin, Poison};
use crate::search::{Cause, Search};
use crate::sighting::{ABSENT, BROKEN, Sighting, Sightings, Stages, Subject};
use crate::{canaries, learn};

/// A suite of this many tests that all change in the same way has one fault, not many.
const A_WHOLE_SUITE: usize = 10;

pub struct Asked<'a> {
    pub options: Options,
    /// Only these poisons, if there are any.
    pub poisons: &'a [String],
    /// Bare findings are red too.
    pub strict: bool,
    pub progress: &'a dyn Fn(&str),
}

struct Proof<'a> {
    asked: &'a Asked<'a>,
    report: IsolationReport,
    flaky: BTreeSet<String>,
}

/// The workspace must be the proof's own, because poisoned builds go into it.
pub fn prove(mut workspace: Workspace, asked: &Asked) -> Result<IsolationReport> {
    let (options, level) = (&asked.options, asked.options.level.unwrap_or(Level::Full));
    let (poisons, warnings) = learn::poisons(&workspace)?;
    let poisons = chosen(poisons, asked.poisons)?;
    let listed = list(&workspace, options)?;
    let stages = listed.tests.iter().filter(|test| test.status == Status::NotRun);
    let stages = Stages(stages.map(|test| (test.id.clone(), test.stage.clone())).collect());
    let mut proof = Proof { asked, report: blank(level, Verdict::Empty), flaky: BTreeSet::new() };
    (proof.report.holes, proof.report.warnings) = (listed.holes.clone(), [warnings, listed.warnings.clone()].concat());
    let broken = listed.tests.iter().filter(|test| test.status == Status::Error);
    proof
        .report
        .warnings
        .extend(broken.map(|test| format!("{} does not build, so its tests are not compared", test.id)));
    if stages.0.is_empty() {
        ensure!(listed.verdict == Verdict::Empty, "nothing that was selected builds; `gate list` says why");
        return Ok(proof.report);
    }

    // The gate on the made-up host reads the whole config. Here, these would bind the host itself,
    // let the real operator's variables in, or excuse a reach.
    workspace.config.env.pass.clear();
    workspace.config.overrides = without_known(&workspace);
    let limits = std::mem::take(&mut workspace.config.limits);
    let world = gated::world(&workspace, discover(&workspace, options.flavor)?.equipment)?;
    let gate = Gate { world: &world, level };
    (asked.progress)(&format!("Trying {} poisons on their canaries", poisons.len()));
    proof.report.poisons = canaries::check(gate, &poisons, options.jobs)?;
    let is_promised = |poison: &Poison| poison.level.is_none_or(|least| least <= level);
    let canaries = poisons.iter().zip(&proof.report.poisons);
    let canaries_hold = canaries.clone().all(|(poison, result)| {
        result.potent != Some(false) && (result.stopped != Some(false) || !is_promised(poison))
    });
    let applied = canaries.filter(|(_, result)| result.potent.is_some());
    let applied: Vec<_> = applied.map(|(poison, _)| learn::fitted(&workspace, poison)).collect();

    proof.gated(GatedRuns { gate, options, stages: &stages, escaped: Default::default() }, &applied)?;
    drop(world);
    workspace.config.limits = limits;
    proof.bare(BareRuns { workspace: &mut workspace, options: options.clone(), stages }, &applied)?;

    let mut report = proof.report;
    report.flaky = proof.flaky.into_iter().collect();
    report.findings.sort_by_key(|finding| (finding.mode == Mode::Bare, finding.test.clone(), finding.poisons.clone()));
    let is_red = !canaries_hold || report.findings.iter().any(|finding| asked.strict || finding.mode == Mode::Gated);
    report.verdict = if is_red { Verdict::Fail } else { Verdict::Pass };
    Ok(report)
}

/// A report with nothing in it yet.
pub fn blank(level: Level, verdict: Verdict) -> IsolationReport {
    IsolationReport {
        schema: SCHEMA,
        verdict,
        level: level.as_str().into(),
        seconds: 0.0,
        compared: 0,
        poisons: Vec::new(),
        findings: Vec::new(),
        flaky: Vec::new(),
        holes: Vec::new(),
        warnings: Vec::new(),
    }
}

fn without_known(workspace: &Workspace) -> Vec<gate_config::Located<gate_config::Override>> {
    let plain = |entry: &gate_config::Override| gate_config::Override { known: Vec::new(), ..entry.clone() };
    workspace.config.overrides.iter().map(|entry| gate_config::Located::nowhere(plain(entry))).collect()
}

fn chosen(mut poisons: Vec<Poison>, names: &[String]) -> Result<Vec<Poison>> {
    if let Some(name) = names.iter().find(|name| poisons.iter().all(|poison| poison.name != **name)) {
        let fix = did_you_mean(name, poisons.iter().map(|poison| poison.name.as_str()))
            .map_or("`gate isolation --verbose` lists them".into(), |name| format!("did you mean {name}?"));
        return Err(usage(format!("there is no poison {name}; {fix}")));
    }
    poisons.retain(|poison| names.is_empty() || names.contains(&poison.name));
    Ok(poisons)
}

/// The one step on the real host: an ordinary gated listing, which fetches what the made-up host can't.
fn list(workspace: &Workspace, options: &Options) -> Result<Report> {
    let listed = runner::list(workspace, &Options { level: Some(Level::Full), ..options.clone() });
    let listed = match listed {
        Err(error) if !error.is::<gate_config::ConfigError>() && !error.is::<Interrupted>() => {
            return Err(error.context("the made-up host can't be built, so nothing was run"));
        }
        listed => listed?,
    };
    match (&listed.error, listed.verdict) {
        (_, Verdict::Interrupted) => Err(Interrupted.into()),
        (Some(error), _) => bail!("{error}"),
        _ => Ok(listed),
    }
}

impl Proof<'_> {
    fn gated(&mut self, mut runs: GatedRuns, poisons: &[Poison]) -> Result<()> {
        (self.asked.progress)("Running gated, on a clean host");
        let clean = runs.watch(&[], None)?;
        // Tests that are missing from both runs would look the same in both.
        if let Some((what, why)) = clean.broken.iter().next().filter(|_| is_short(&clean, runs.stages)) {
            bail!("the gate can't run these tests on the made-up host: {what}: {why}");
        }
        ensure!(!clean.tests.is_empty(), "the gate found no tests on the made-up host");
        self.report.compared = clean.tests.len();
        self.search(Mode::Gated, &mut runs, &clean, &hostile_hosts(poisons.iter().collect()))?;
        for (id, sighting) in runs.escaped {
            if self.report.findings.iter().all(|finding| finding.test != id || finding.reached.is_empty()) {
                self.add(Mode::Gated, &id, false, &[], &sighting, &sighting);
            }
        }
        Ok(())
    }

    fn bare(&mut self, mut runs: BareRuns, poisons: &[Poison]) -> Result<()> {
        (self.asked.progress)("Running bare, on a clean host");
        let clean = runs.watch(&[], None).context("run the tests bare")?;
        let unrun = clean.broken.iter().filter(|_| is_short(&clean, &runs.stages));
        self.report.warnings.extend(unrun.map(|(what, why)| format!("some tests can't run bare: {what}: {why}")));
        runs.shorten_timeout(&clean);
        let (builds, others) = poisons.iter().partition(|poison| poison.builds);
        let pools = [hostile_hosts(others), vec![("a hostile build", builds)]].concat();
        self.search(Mode::Bare, &mut runs, &clean, &pools)
    }

    fn search(
        &mut self,
        mode: Mode,
        subject: &mut dyn Subject,
        clean: &Sightings,
        pools: &[(&str, Vec<&Poison>)],
    ) -> Result<()> {
        let mut search = Search::new(subject, clean, self.asked.progress);
        for (what, pool) in pools.iter().filter(|(_, pool)| !pool.is_empty()) {
            (self.asked.progress)(&format!("Running {mode}, with {what}"));
            search.explain(pool)?;
        }
        for (id, sighting) in clean.tests.iter().filter(|(_, sighting)| !sighting.reached.is_empty()) {
            self.add(mode, id, false, &[], sighting, sighting);
        }
        for mut cause in search.causes {
            cause.tests.retain(|id, _| !search.flaky.contains(id));
            self.add_cause(mode, cause, clean);
        }
        self.flaky.extend(search.flaky);
        Ok(())
    }

    fn add_cause(&mut self, mode: Mode, Cause { poisons, mut tests }: Cause, clean: &Sightings) {
        for suite in clean.tests.values().map(|test| &test.suite).collect::<BTreeSet<_>>() {
            let all: Vec<_> = clean.tests.iter().filter(|(_, test)| test.suite == *suite).collect();
            let Some(now) = all.iter().map(|(id, _)| tests.get(*id)).collect::<Option<Vec<_>>>() else { continue };
            let is_gone = now.iter().all(|test| [BROKEN, ABSENT].contains(&test.status.as_str()));
            if is_gone || (now.len() >= A_WHOLE_SUITE && now.iter().all(|test| !test.differs(now[0], false))) {
                let statuses: BTreeSet<_> = all.iter().map(|(_, test)| test.status.as_str()).collect();
                let before = Sighting::new(suite, &Vec::from_iter(statuses).join(", "));
                self.add(mode, suite, true, &poisons, &before, now[0]);
                all.iter().for_each(|(id, _)| drop(tests.remove(*id)));
            }
        }
        for (id, now) in &tests {
            self.add(mode, id, false, &poisons, &clean.of(id, clean), now);
        }
    }

    fn add(&mut self, mode: Mode, test: &str, is_suite: bool, poisons: &[&Poison], clean: &Sighting, now: &Sighting) {
        let options = &self.asked.options;
        let mut words = [&options.rerun[..], &["isolation".into()]].concat();
        words.extend(poisons.iter().flat_map(|poison| ["--poison".into(), poison.name.clone()]));
        // A test that only some poison brings about can't be selected by its id.
        match (is_suite || clean.suite.is_empty(), &options.only) {
            (true, None) => words.extend(options.filters.iter().map(ToString::to_string)),
            (true, Some(ids)) => words.extend([&["--exact".into()], &ids[..]].concat()),
            (false, _) => words.extend(["--exact".into(), test.into()]),
        }
        self.report.findings.push(Finding {
            test: test.into(),
            mode,
            poisons: poisons.iter().map(|poison| poison.name.clone()).collect(),
            clean: clean.beside(now),
            hostile: now.beside(clean),
            reached: now.reached.iter().cloned().collect(),
            reproduce: shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default(),
        });
    }
}

/// A made-up value can stop a test before it gets to what it would reach, so the first host has none.
fn hostile_hosts(poisons: Vec<&Poison>) -> Vec<(&'static str, Vec<&Poison>)> {
    let is_made_up = |poison: &Poison| poison.origin == Origin::Learned && poison.state.programs.is_empty();
    let known: Vec<_> = poisons.iter().copied().filter(|poison| !is_made_up(poison)).collect();
    let all = (known.len() < poisons.len()).then_some(("the learned poisons too", poisons));
    [("a hostile host", known)].into_iter().chain(all).collect()
}

fn is_short(seen: &Sightings, stages: &Stages) -> bool {
    stages.0.keys().any(|id| !seen.tests.contains_key(id))
}
