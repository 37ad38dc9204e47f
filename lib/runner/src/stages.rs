//! Takes a run through its stages in order, and gathers the report.

use std::collections::HashSet;

use anyhow::Result;
use gate_config::{Glob, Level, Stage, did_you_mean};
use gate_exec::{SandboxInputs, WorkerPool};
use gate_report::{Report, Shard, StageResult, StageStatus, Status, Verdict};
use gate_suite::Context;
use gate_workspace::cache::digest;
use gate_workspace::common::result_of;
use gate_workspace::{Interrupted, Workspace, usage};

use crate::builds::Results;
use crate::discover::{NamedSuite, Runner, TestBatch};
use crate::execute::{Learned, execute};
use crate::prepare::{Building, Prepared, Tests};
use crate::reuse;
use crate::rules::TestRules;
use crate::schedule::{FAILED_FAST, INTERRUPTED};
use crate::selection::{CacheUse, Options};
use crate::trials::{self, Budget};
use crate::{advice, base, needs, shard, subtests, uncovered, verdict, versions};

/// Of the reasons for no verdict, in the report.
const MOST_ERRORS: usize = 10;

impl Runner<'_> {
    /// Builds and runs the selected tests.
    pub fn run(self, workspace: &Workspace, options: &Options) -> Result<Report> {
        self.go(workspace, options, true, None)
    }

    /// The same, and tries likely fixes on what is red.
    pub fn run_with_trials(
        self,
        workspace: &Workspace,
        options: &Options,
        budget: Budget,
    ) -> Result<Report> {
        self.go(workspace, options, true, Some(budget))
    }

    /// Builds the selected tests and gives each a `not-run` entry.
    pub fn list(self, workspace: &Workspace, options: &Options) -> Result<Report> {
        self.go(workspace, options, false, None)
    }

    fn go(
        self,
        workspace: &Workspace,
        options: &Options,
        runs_tests: bool,
        budget: Option<Budget>,
    ) -> Result<Report> {
        let stages = workspace.config.stages();
        check_stage_name(&stages, options)?;
        let rules = TestRules::new(workspace, options.timeout)?;
        let (suites, inputs) = std::thread::scope(|scope| {
            let warnings = scope.spawn(|| uncovered::warnings(self.languages, workspace));
            let (suites, mut inputs) = self.discover(workspace, options)?;
            inputs.warnings.extend(result_of(warnings)?);
            anyhow::Ok((suites, inputs))
        })?;
        let pool = WorkerPool::start(workspace, inputs.clone(), None, options.level)?;
        let report = versions::checked_report(workspace, &pool, &inputs, options)?;
        let context = Context::new(workspace, &pool, self.executors);
        let results = (options.cache == CacheUse::On).then(|| reuse::open(&context)).flatten();
        let context = &context.with_results(results.as_ref());
        let shard =
            options.shard.map(|(index, of)| Shard { index, of, split: shard::signature(options) });
        let [filters, skips] = [&options.filters, &options.skips]
            .map(|globs| globs.iter().map(Glob::to_string).collect());
        let mut run = Run {
            tests: Tests { context, options, suites, rules },
            runs_tests,
            trials: budget.map(|budget| (self, budget)),
            inputs,
            report: Report { shard, filters, skips, args: options.args.clone(), ..report },
            results: Results::default(),
            learned: Learned::default(),
            unmatched: None,
            elsewhere: false,
        };
        let ran = run.all_stages(&stages);
        run.report.tests = std::mem::take(&mut run.results.entries);
        let compared = ran.and_then(|()| match runs_tests {
            true => base::compare(
                &run.tests,
                &run.learned.defined_in,
                &mut run.report,
                &|workspace, options| self.run(workspace, options),
            ),
            false => Ok(()),
        });
        match compared {
            Err(error) if !error.is::<Interrupted>() => Err(error),
            _ => Ok(run.conclude()),
        }
    }
}

/// One run, on its way through the stages.
struct Run<'a> {
    tests: Tests<'a>,
    /// Otherwise it only builds and lists them.
    runs_tests: bool,
    /// What runs the trials, and what they may still spend.
    trials: Option<(Runner<'a>, Budget)>,
    /// For the sandboxes of a live stage.
    inputs: SandboxInputs,
    /// All but its tests and its error, which are gathered in `results`.
    report: Report,
    results: Results,
    learned: Learned,
    /// What to say of filters that select no test.
    unmatched: Option<String>,
    /// Other shards have tests, so it is no mistake if this one has none.
    elsewhere: bool,
}

/// A stage's status, and why it was skipped or could not run.
type Ending = (StageStatus, Option<String>);

impl Run<'_> {
    fn all_stages(&mut self, stages: &[Stage]) -> Result<()> {
        let Tests { context, options, .. } = self.tests;
        let is_asked = |suite: &NamedSuite| options.stage.iter().all(|only| *only == suite.stage);
        let is_live =
            |suite: &NamedSuite| stages.iter().any(|it| it.live && it.name == suite.stage);
        let would_run = |suite: &NamedSuite| is_asked(suite) && (options.live || !is_live(suite));
        // A run names the live tests that it passes over.
        let warnings =
            self.tests.list(|suite| would_run(suite) || (is_asked(suite) && self.runs_tests))?;
        self.learned.warnings.extend(warnings);
        self.unmatched = self.tests.drop_if_unmatched(would_run);

        let config = &context.workspace.config;
        for stage in stages {
            let is_written = config.stage.iter().any(|written| written.name == stage.name);
            if is_written || self.tests.suites.iter().any(|suite| suite.stage == stage.name) {
                let (status, reason) = self.stage(stage)?;
                let name = stage.name.clone();
                self.report.stages.push(StageResult { name, status, live: stage.live, reason });
            }
        }
        // Only a whole run can show that a part of the config does nothing.
        let Results { entries, errors } = &self.results;
        let is_cut_short = options.fail_fast && entries.iter().any(|test| test.status.is_red());
        let is_whole = options.is_everything() && errors.is_empty() && !is_cut_short;
        if self.runs_tests && is_whole && entries.iter().all(|test| test.status != Status::Error) {
            let rules = &self.tests.rules;
            self.learned.warnings.extend(rules.warnings());
            self.learned.warnings.extend(advice::stale_entries(config, entries, &rules.listed));
        }
        Ok(())
    }

    fn stage(&mut self, stage: &Stage) -> Result<Ending> {
        let Tests { context, options, .. } = self.tests;
        let stopper = self.report.stages.iter().find_map(|earlier| match earlier.status {
            StageStatus::Red => Some(format!("stage {} was red", earlier.name)),
            StageStatus::Unmet => Some(format!("stage {} could not run", earlier.name)),
            _ => None,
        });
        if let Some(only) = options.stage.as_ref().filter(|only| **only != stage.name) {
            Ok((StageStatus::Skipped, Some(format!("--stage {only} was given"))))
        } else if stage.live && !options.live {
            let why = "it is live, and runs only with --live";
            self.pass_over(stage, StageStatus::Skipped, why.into())
        } else if let Some(why) = stopper.filter(|_| self.runs_tests) {
            self.pass_over(stage, StageStatus::Skipped, why)
        } else if stage.live && self.runs_tests {
            let level = Some(context.sandbox.level);
            let pool =
                WorkerPool::start(context.workspace, self.inputs.clone(), Some(stage), level)?;
            self.enter(stage, &context.in_pool(&pool))
        } else {
            self.enter(stage, context)
        }
    }

    fn prepare(&mut self, stage: &Stage, building: Building) -> Result<Prepared> {
        let prepared = self.tests.prepare(&stage.name, building)?;
        // A machine that lists other tests splits them elsewhere, and one that only lists runs
        // none.
        if let Some(shard) = &mut self.report.shard {
            shard.split = digest(&(&shard.split, &prepared.split, self.runs_tests));
        }
        Ok(prepared)
    }

    /// Names the stage's tests as not run. Whether they would build has no bearing on the verdict.
    fn pass_over(&mut self, stage: &Stage, status: StageStatus, why: String) -> Result<Ending> {
        if self.runs_tests {
            let Prepared { batches, results, .. } = self.prepare(stage, Building::Nothing)?;
            let not_run = batches.iter().flat_map(|batch| batch.not_run(&self.tests.suites, &why));
            self.results.entries.extend(not_run);
            for what in results.errors.iter().chain(results.entries.iter().map(|entry| &entry.id)) {
                self.learned
                    .warnings
                    .push(format!("stage {} was not fully listed: {what}", stage.name));
            }
        }
        Ok((status, Some(why)))
    }

    /// `context` is where the stage's tests run.
    fn enter(&mut self, stage: &Stage, context: &Context) -> Result<Ending> {
        if self.runs_tests
            && self.unmatched.is_none()
            && let Some(missing) = needs::unmet(context, stage)?
        {
            self.results.errors.push(missing.clone());
            return self.pass_over(stage, StageStatus::Unmet, missing);
        }
        // Only then can a build share the tests' workers, and still be kept wholly apart from them.
        let can_overlap =
            context.sandbox.level == Level::Full && !stage.live && context.is_direct();
        let building =
            if self.runs_tests && can_overlap { Building::ToStart } else { Building::Everything };
        let Prepared { batches, deferred, mut results, left_out, warnings, elsewhere, .. } =
            self.prepare(stage, building)?;
        self.elsewhere |= elsewhere;
        self.report.left_out.extend(left_out);
        self.learned.warnings.extend(warnings);
        let has_failed_fast = self.tests.options.fail_fast && !results.entries.is_empty();
        if self.runs_tests && !has_failed_fast {
            let (ran, batches) =
                execute(&self.tests, context, stage, batches, deferred, &mut self.learned)?;
            results.append(ran);
            self.try_fixes(stage, &batches, &mut results);
        } else {
            let why = if self.runs_tests { FAILED_FAST } else { "only listed" };
            let listed = batches.iter().flat_map(|batch| batch.not_run(&self.tests.suites, why));
            results.entries.extend(listed);
        }

        let has_stages = !context.workspace.config.stage.is_empty();
        let mut rerun: Vec<_> = self.tests.options.rerun.iter().map(String::as_str).collect();
        rerun.extend(["--stage", &stage.name].into_iter().filter(|_| has_stages));
        rerun.extend(stage.live.then_some("--live"));
        let mut is_red = false;
        for entry in results.entries.iter_mut().filter(|entry| entry.status.is_red()) {
            let mut words = self.tests.options.words_for(entry);
            words.iter_mut().for_each(|word| context.workspace.secrets.hide(word));
            let words = rerun.iter().copied().chain(words.iter().map(String::as_str));
            entry.rerun = shlex::try_join(words).ok();
            is_red = true;
        }
        let ending = match results.errors.first() {
            _ if is_red => (StageStatus::Red, None),
            Some(error) => (StageStatus::Unmet, error.lines().next().map(String::from)),
            None if context.workspace.cancel.is_set() => {
                (StageStatus::Skipped, Some(INTERRUPTED.into()))
            }
            None => (StageStatus::Green, None),
        };
        self.results.append(results);
        Ok(ending)
    }

    /// A live test would spend again. Trouble here leaves the verdict as it is.
    fn try_fixes(&mut self, stage: &Stage, batches: &[TestBatch], results: &mut Results) {
        let is_stopped = self.tests.context.workspace.cancel.is_set();
        if let Some((runner, budget)) = self.trials.as_mut().filter(|_| !stage.live && !is_stopped)
            && let Err(error) =
                trials::try_fixes(*runner, &self.tests, budget, batches, &mut results.entries)
            && !error.is::<Interrupted>()
        {
            self.learned.warnings.push(format!("some likely fixes were not tried: {error:#}"));
        }
    }

    fn conclude(self) -> Report {
        let Self { mut report, results: Results { mut errors, .. }, .. } = self;
        let workspace = self.tests.context.workspace;
        // Another suite may have built, with its own tags, what one left out.
        let locations = report.tests.iter().flat_map(|test| &test.location);
        let ran: HashSet<_> = locations.map(|location| &location.file).collect();
        report.left_out.retain(|left| !ran.contains(&left.file));
        report.left_out.sort_by(|a, b| a.file.cmp(&b.file));
        report.left_out.dedup_by(|a, b| a.file == b.file);
        let has_tests =
            |stage: &str| self.elsewhere || report.tests.iter().any(|test| test.stage == stage);
        (report.verdict, report.live_verdict) =
            verdict::of_run(&report, workspace.cancel.is_set(), &has_tests);
        let rows = subtests::unmatched(self.tests.choice().rows(), &report.tests);
        let rows = rows.filter(|_| !self.tests.options.allow_unmatched);
        if rows.is_some() {
            let verdicts = [&mut report.verdict].into_iter().chain(&mut report.live_verdict);
            verdicts.filter(|it| **it == Verdict::Pass).for_each(|it| *it = Verdict::Empty);
        }
        errors.dedup();
        errors.truncate(MOST_ERRORS);
        errors.extend(self.unmatched.filter(|_| report.verdict == Verdict::Empty));
        if report.verdict == Verdict::Empty { &mut errors } else { &mut report.warnings }
            .extend(rows);
        report.error = (!errors.is_empty()).then(|| errors.join("\n"));
        report.warnings.extend(self.learned.warnings);
        report.write_back = self.learned.write_back.apply(workspace, &mut report.warnings);
        let reasons = report.stages.iter_mut().flat_map(|stage| &mut stage.reason);
        let texts = report.error.iter_mut().chain(&mut report.warnings).chain(&mut report.args);
        for text in texts.chain(reasons) {
            workspace.secrets.hide(text);
        }
        report
    }
}

fn check_stage_name(stages: &[Stage], options: &Options) -> Result<()> {
    let Some(name) = &options.stage else { return Ok(()) };
    let names: Vec<_> = stages.iter().map(|stage| stage.name.as_str()).collect();
    match stages.iter().find(|stage| stage.name == *name) {
        Some(stage) if stage.live && !options.live => Err(usage(format!(
            "stage {name} is live: it reaches the real network; add --live to run it"
        ))),
        Some(_) => Ok(()),
        None => {
            let fix = did_you_mean(name, names.iter().copied())
                .map_or(format!("the stages are {}", names.join(", ")), |name| {
                    format!("did you mean {name}?")
                });
            Err(usage(format!("there is no stage {name}; {fix}")))
        }
    }
}
