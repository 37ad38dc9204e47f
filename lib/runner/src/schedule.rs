//! Shares a stage's batches out among threads, last failures and then the slowest first, while one of those builds what is
//! still stale.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;
use gate_report::{Status, TestResult};
use gate_sandbox::TreeMode;
use gate_suite::Context;
use gate_workspace::common::result_of;
use gate_workspace::{Event, Interrupted};

use crate::attempt::attempt;
use crate::builds::{Built, Targets};
use crate::discover::TestBatch;
use crate::past::Past;
use crate::prepare::Tests;
use crate::rerun::Policy;
use crate::reuse::Reuse;
use crate::slow::Stopwatch;
use crate::verdict::{Attempt, Reason, deciding, of_test};
use crate::write_back::WriteBack;
use crate::{repeat, subtests};

/// Why a test did not run, after a signal.
pub const INTERRUPTED: &str = "the run was interrupted";
/// Why a test did not run, after a red one.
pub const FAILED_FAST: &str = "--fail-fast was given, and something else was red";
/// Once this many subtests are held, a test only counts those that passed.
const SUBTEST_BUDGET: usize = 100_000;
/// Once this much output is held, a test keeps only the two ends of its own.
const OUTPUT_BUDGET: usize = 16 << 20;
const KEPT_OF_GREEN: usize = 256;
const KEPT_OF_RED: usize = 8 << 10;

/// What came of one batch. One whose target did not build has nothing here.
#[derive(Default)]
pub struct Done {
    /// A list for each of its tests.
    pub attempts: Vec<Vec<Attempt>>,
    /// Why the gate could not run or judge one of them.
    pub error: Option<String>,
    /// With `--repeat`, each test's entry for the runs before that one. Empty if there were none.
    earlier: Vec<TestResult>,
    /// How many runs those are.
    earlier_runs: u32,
}

/// What the threads of one stage share.
pub struct StageContext<'a> {
    pub tests: &'a Tests<'a>,
    /// Where the stage's tests run.
    pub context: &'a Context<'a>,
    pub policy: Policy,
    /// Set if the stage uses the result cache.
    pub reuse: Option<Reuse<'a>>,
    /// The targets to build meanwhile.
    pub deferred: Targets,
    /// What came of that.
    pub built: OnceLock<Result<Built>>,
    /// The bytes of output that all the tests so far have given.
    pub output_held: AtomicUsize,
    /// How many subtests they have had.
    pub subtests_held: AtomicUsize,
    /// Something was red, under `--fail-fast`.
    pub is_stopped: AtomicBool,
    pub stopwatch: Stopwatch,
}

impl StageContext<'_> {
    /// Runs every batch. The results come back in the batches' order.
    pub fn run_all(&self, batches: &[TestBatch]) -> Vec<Done> {
        let workspace = self.context.workspace;
        let Past { slow: last_times, red, .. } =
            Past::read(&workspace.cache, &workspace.project.path());
        let red: HashSet<_> = red.into_iter().collect();
        let is_serial = |index: &usize| batches[*index].cases.iter().any(|case| case.serial);
        let (serial, mut parallel): (Vec<_>, Vec<_>) = (0..batches.len()).partition(is_serial);
        parallel.sort_by_cached_key(|index| {
            let batch = &batches[*index];
            let seconds: f64 = batch.cases.iter().filter_map(|case| last_times.get(&case.id)).sum();
            let was_red = batch.cases.iter().any(|case| red.contains(&case.id));
            (!was_red, self.deferred.include(batch), Reverse((seconds * 1e3) as u64))
        });
        let build = (!self.deferred.is_empty()).then_some(None);
        let jobs = build.into_iter().chain(parallel.into_iter().map(Some)).collect();
        let mut done = self.stopwatch.watch(workspace, || {
            let mut done = self.share_out(batches, jobs, self.tests.options.jobs);
            done.extend(self.share_out(batches, serial.into_iter().map(Some).collect(), 1));
            done
        });
        done.sort_unstable_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, done)| done).collect()
    }

    /// A job is the place of a batch, or None for the deferred build.
    fn share_out(
        &self,
        batches: &[TestBatch],
        jobs: Vec<Option<usize>>,
        threads: usize,
    ) -> Vec<(usize, Done)> {
        let next = AtomicUsize::new(0);
        let work = || {
            let context = &mut self.context.with_new_worker();
            let mut done = Vec::new();
            while let Some(job) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
                match *job {
                    None => drop(self.build(context)),
                    Some(index) => done.push((index, self.run(&batches[index], context))),
                }
            }
            done
        };
        thread::scope(|scope| {
            let threads = (0..threads.max(1).min(jobs.len())).map(|_| scope.spawn(work));
            Vec::from_iter(threads).into_iter().flat_map(result_of).collect()
        })
    }

    /// The first to ask builds, and the rest wait for it.
    fn build(&self, context: &mut Context) -> Option<&Built> {
        let built = self.built.get_or_init(|| self.deferred.build(&self.tests.suites, context));
        self.stop_if(built.iter().any(|built| !built.results.entries.is_empty()));
        built.as_ref().ok()
    }

    /// Heeds `--fail-fast`.
    pub fn stop_if(&self, is_red: bool) {
        self.is_stopped.fetch_or(is_red && self.tests.options.fail_fast, Ordering::Relaxed);
    }

    /// Why no more tests start, if that is so.
    fn stopper(&self) -> Option<&'static str> {
        let interrupted = self.context.workspace.cancel.is_set().then_some(INTERRUPTED);
        interrupted.or(self.is_stopped.load(Ordering::Relaxed).then_some(FAILED_FAST))
    }

    fn run(&self, batch: &TestBatch, context: &mut Context) -> Done {
        let mut done = match self.deferred.include(batch).then(|| self.build(context)) {
            Some(Some(built)) if built.failed.include(batch) => Done::default(),
            Some(None) => self.not_run(batch, INTERRUPTED, None),
            _ => match self.stopper() {
                Some(why) => self.not_run(batch, why, None),
                None => self.attempt(batch, context),
            },
        };
        while self.repeat(batch, context, &mut done) {}
        let mut earlier = done.earlier.iter_mut();
        for attempts in &mut done.attempts {
            let shown = deciding(attempts);
            let entry = &mut attempts[shown].result;
            let mut so_far = earlier.next();
            let all = so_far.as_deref().map(|it| repeat::add(Some(it.clone()), entry.clone()));
            context.workspace.notify(Event::Finished(all.as_ref().unwrap_or(entry)));
            so_far.iter_mut().for_each(|so_far| self.keep_within_budgets(so_far));
            self.keep_within_budgets(entry);
        }
        done
    }

    fn keep_within_budgets(&self, entry: &mut TestResult) {
        if self.output_held.fetch_add(entry.output.len(), Ordering::Relaxed) > OUTPUT_BUDGET {
            let kept = if entry.status.is_red() { KEPT_OF_RED } else { KEPT_OF_GREEN };
            shorten(&mut entry.output, kept);
        }
        let count = entry.subtests.len();
        if self.subtests_held.fetch_add(count, Ordering::Relaxed) > SUBTEST_BUDGET {
            entry.subtests.retain(|subtest| subtest.status.is_red());
            entry.subtests.shrink_to_fit();
            entry.more_subtests += (count - entry.subtests.len()) as u64;
        }
    }

    fn needs_more(&self, done: &Done) -> bool {
        done.attempts.iter().any(|attempts| self.policy.next(attempts).is_some())
    }

    /// Makes the next run that `--repeat` asks for, if the last one is settled. Returns whether it
    /// did.
    fn repeat(&self, batch: &TestBatch, context: &mut Context, done: &mut Done) -> bool {
        let is_due = done.earlier_runs + 1 < self.tests.options.repeat.unwrap_or(1)
            && !done.attempts.is_empty()
            && done.error.is_none()
            && !self.needs_more(done)
            && self.stopper().is_none();
        if is_due {
            let earlier_runs = done.earlier_runs + 1;
            let earlier = self.entries(std::mem::take(done));
            *done = Done { earlier, earlier_runs, ..self.attempt(batch, context) };
        }
        is_due
    }

    /// Makes the attempts that need the machine to themselves, and any repeats that waited for
    /// those. Returns each test's entry, and why the gate could not run or judge one.
    pub fn finish(
        &self,
        batch: &TestBatch,
        mut done: Done,
        write_back: &mut WriteBack,
    ) -> (Vec<TestResult>, Vec<String>) {
        let mut errors = Vec::new();
        if self.needs_more(&done) && !self.context.workspace.cancel.is_set() {
            let context = &mut self.context.with_new_worker();
            loop {
                let again =
                    self.policy.run_again(self.tests, context, batch, &mut done.attempts, true);
                errors.extend(again.err().and_then(trouble));
                self.settle(&mut done.attempts);
                if !self.repeat(batch, context, &mut done) {
                    break;
                }
            }
        }
        errors.splice(0..0, done.error.take());
        let changes = done.attempts.iter().map(|made| made[deciding(made)].changes.clone());
        let changes: Vec<_> = changes.collect();
        let entries = self.entries(done);
        for (entry, changes) in entries.iter().zip(changes) {
            if let Some(changes) = changes {
                write_back.add(self.context.snapshot, entry, &changes);
            }
        }
        (entries, errors)
    }

    fn entries(&self, done: Done) -> Vec<TestResult> {
        let mut earlier = done.earlier.into_iter();
        let entry = |attempts| {
            let entry = of_test(attempts, self.policy.level.as_str());
            if self.tests.options.repeat.is_some() {
                repeat::add(earlier.next(), entry)
            } else {
                entry
            }
        };
        done.attempts.into_iter().map(entry).collect()
    }

    /// Judges what was asked of subtests, and heeds a failure that the sandbox can't have caused.
    fn settle(&self, attempts: &mut [Vec<Attempt>]) {
        for attempts in attempts {
            let shown = deciding(attempts);
            subtests::settle(&mut attempts[shown].result);
            let stands = matches!(self.policy.next(attempts), None | Some(Reason::Triage));
            self.stop_if(stands && attempts[shown].result.status.is_red());
        }
    }

    fn attempt(&self, batch: &TestBatch, context: &mut Context) -> Done {
        let run = || match &self.reuse {
            Some(it) => it.first_attempt(self.tests, context, batch, self.deferred.include(batch)),
            None => attempt(self.tests, context, batch, Reason::First, TreeMode::Layered),
        };
        let first = match self.stopwatch.time(batch, run) {
            Ok(first) => first,
            Err(error) => {
                let why = trouble(error);
                let error = why.as_ref().map(|why| format!("{}: {why}", batch.cases[0].id));
                return self.not_run(batch, why.as_deref().unwrap_or(INTERRUPTED), error);
            }
        };
        let mut attempts: Vec<_> = first.into_iter().map(|attempt| vec![attempt]).collect();
        let again = self.policy.run_again(self.tests, context, batch, &mut attempts, false);
        let mut made = attempts.iter().flatten().map(|attempt| &attempt.result);
        let unjudged = made.find(|entry| entry.status == Status::NotRun).map(|entry| {
            format!("{} was not run: {}", entry.id, entry.reason.as_deref().unwrap_or_default())
        });
        self.settle(&mut attempts);
        Done { error: again.err().and_then(trouble).or(unjudged), attempts, ..Done::default() }
    }

    fn not_run(&self, batch: &TestBatch, why: &str, error: Option<String>) -> Done {
        let entries = batch.not_run(&self.tests.suites, why).into_iter();
        let attempts = entries.map(|entry| vec![Attempt::first(entry)]).collect();
        Done { attempts, error, ..Done::default() }
    }
}

/// An error in words, unless it is only a signal.
pub fn trouble(error: anyhow::Error) -> Option<String> {
    (!error.is::<Interrupted>()).then(|| format!("{error:#}"))
}

fn shorten(output: &mut String, each_end: usize) {
    if output.len() > 2 * each_end {
        let boundary =
            |from: usize| (from..).find(|at| output.is_char_boundary(*at)).unwrap_or(output.len());
        let head = boundary(each_end);
        let tail = boundary(output.len() - each_end);
        *output = format!(
            "{}\n[gate: {} bytes of output left out]\n{}",
            &output[..head],
            tail - head,
            &output[tail..]
        );
    }
}
