//! Takes a batch's first attempt from the result cache, or else traces it for a later run.
//!
//! Tests that share a process are one entry, so they are reused together or not at all.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context as _, Result, ensure};
use gate_report::{Status, TestResult};
use gate_results::{Digest, Finder, Keeper, Key, Record, ResultCache, Standing};
use gate_sandbox::{Reads, TreeMode};
use gate_suite::{BatchResult, Context, TestCase};
use tracing::debug;

use crate::attempt::{attempt, attempt_and};
use crate::discover::TestBatch;
use crate::prepare::Tests;
use crate::selection::Options;
use crate::verdict::{Attempt, Reason};

/// Of results, for one stage. They are held until it ends, and the tests past this are not stored.
const MOST_BYTES: usize = 128 << 20;

/// One stage's use of the cache.
pub struct Reuse<'a> {
    cache: &'a ResultCache<'a>,
    /// For the tests that were built before the stage began, and for the rest.
    finders: [Finder<'a>; 2],
    keeper: Keeper<'a>,
    traced: Mutex<Traced>,
}

/// What the batches that ran have given.
#[derive(Default)]
struct Traced {
    /// Each with the place of its suite.
    records: Vec<(usize, Record)>,
    /// By suite: what its other commands read, such as a fork server. Any of its tests may rest on
    /// those, whichever of them they were started for.
    shared: HashMap<usize, Reads>,
    reads: HashSet<Arc<Reads>>,
    texts: HashSet<Arc<str>>,
    bytes: usize,
}

impl<'a> Reuse<'a> {
    /// Call it before any of the stage's tests starts.
    pub fn new(cache: &'a ResultCache<'a>) -> Self {
        let finders = [cache.finder(), cache.finder()];
        Self { cache, finders, keeper: cache.keeper(), traced: Mutex::default() }
    }

    /// Like [`attempt`], for a batch's first. `was_deferred` says that it was built meanwhile.
    pub fn first_attempt(
        &self,
        tests: &Tests,
        context: &mut Context,
        batch: &TestBatch,
        was_deferred: bool,
    ) -> Result<Vec<Attempt>> {
        let id = &batch.cases[0].id;
        let key = match key(self.cache, tests, batch) {
            Ok(key) => key,
            Err(why) => {
                debug!("{id} runs, and is not stored: {why}");
                return attempt(tests, context, batch, Reason::First, TreeMode::Layered);
            }
        };
        match self.finders[usize::from(was_deferred)].find(&key) {
            Ok(texts) => return recalled(tests, context, batch, &texts),
            Err(why) => debug!("{id} runs: {why}"),
        }

        let mut own = None;
        let mut products = Vec::new();
        let mut look = |result: &mut BatchResult| {
            own.clone_from(&result.execution.exit.traces.reads);
            products.extend(result.reported.iter_mut().flat_map(|it| it.products.drain(..)));
        };
        let (attempts, mut others) = context.with_reads(|context| {
            attempt_and(tests, context, batch, Reason::First, TreeMode::Layered, &mut look)
        });
        let own = own.unwrap_or_else(Reads::unknown);
        if let Some(place) = others.iter().position(|reads| *reads == own) {
            others.remove(place);
        }
        let mut traced = self.traced.lock().unwrap_or_else(PoisonError::into_inner);
        for reads in others {
            traced.shared.entry(batch.suite).or_default().extend(reads);
        }
        let attempts = attempts?;
        let Some(standing) = standing(&attempts) else { return Ok(attempts) };
        let mut texts = Vec::new();
        if standing == Standing::Good {
            let results = Vec::from_iter(attempts.iter().map(|attempt| &attempt.result));
            texts.push(serde_json::to_string(&results)?);
            texts.append(&mut products);
        }
        traced.add(
            batch,
            Record { key, standing, reads: Vec::new(), texts: Vec::new() },
            own,
            texts,
        );
        Ok(attempts)
    }

    /// Stores what the stage's tests gave.
    pub fn finish(self) -> Result<()> {
        let Traced { records, shared, .. } =
            self.traced.into_inner().unwrap_or_else(PoisonError::into_inner);
        drop(self.finders);
        let shared: HashMap<_, _> = shared.into_iter().map(|it| (it.0, Arc::new(it.1))).collect();
        let complete = |(suite, mut record): (usize, Record)| {
            record.reads.extend(shared.get(&suite).cloned());
            if record.standing == Standing::Good && record.reads.iter().any(|it| it.was_disturbed) {
                record.standing = Standing::Unconfirmed;
            }
            record
        };
        self.keeper.keep(records.into_iter().map(complete).collect())
    }
}

impl Traced {
    fn add(&mut self, batch: &TestBatch, mut record: Record, reads: Reads, texts: Vec<String>) {
        let new = texts.iter().filter(|text| !self.texts.contains(text.as_str()));
        let bytes = self.bytes + new.map(String::len).sum::<usize>();
        if bytes > MOST_BYTES {
            debug!("{} is not stored: the stage's results are too large", batch.cases[0].id);
            return;
        }
        self.bytes = bytes;
        record.reads.push(only_one(&mut self.reads, reads.into()));
        record.texts.extend(texts.into_iter().map(|text| only_one(&mut self.texts, text.into())));
        self.records.push((batch.suite, record));
    }
}

/// The equal value that is held already, or else this one.
fn only_one<T: Eq + Hash + ?Sized>(held: &mut HashSet<Arc<T>>, value: Arc<T>) -> Arc<T> {
    held.get(&value).cloned().unwrap_or_else(|| {
        held.insert(Arc::clone(&value));
        value
    })
}

/// None if they show nothing of the tests, as when the sandbox made one fail.
fn standing(attempts: &[Attempt]) -> Option<Standing> {
    let is_clean = |it: &Attempt| matches!(it.result.status, Status::Pass | Status::Skip);
    if attempts.iter().any(|attempt| attempt.result.status.is_red() && !attempt.is_seen) {
        Some(Standing::Bad)
    } else {
        attempts.iter().all(is_clean).then_some(Standing::Good)
    }
}

/// Withdraws the stored results of the batches that were red in a run that passed the cache by.
pub fn withdraw(
    tests: &Tests,
    context: &Context,
    batches: &[TestBatch],
    entries: &[TestResult],
) -> Result<()> {
    let red = entries.iter().filter(|entry| entry.status.is_red());
    let red: HashSet<_> = red.map(|entry| entry.id.as_str()).collect();
    let Some(cache) = (!red.is_empty()).then(|| open(context)).flatten() else { return Ok(()) };
    let unknown = Arc::new(Reads { unseen: Some("was not traced".into()), ..Reads::default() });
    let records = batches.iter().filter(|batch| batch.ids().iter().any(|id| red.contains(id)));
    let records = records.filter_map(|batch| key(&cache, tests, batch).ok()).map(|key| Record {
        key,
        standing: Standing::Bad,
        reads: vec![Arc::clone(&unknown)],
        texts: Vec::new(),
    });
    cache.keeper().keep(records.collect())
}

/// The cache for this context's sandboxes, if they can have one.
pub fn open<'a>(context: &Context<'a>) -> Option<ResultCache<'a>> {
    let open = || {
        ensure!(context.is_direct(), "commands are changed on the way to the sandbox");
        ResultCache::open(context.workspace, context.sandbox)
    };
    open().inspect_err(|why| debug!("no result is reused or stored: {why:#}")).ok()
}

fn recalled(
    tests: &Tests,
    context: &Context,
    batch: &TestBatch,
    texts: &[String],
) -> Result<Vec<Attempt>> {
    let named = &tests.suites[batch.suite];
    let (results, products) = texts.split_first().context("a stored result is empty")?;
    let results: Vec<TestResult> = serde_json::from_str(results).context("read a stored result")?;
    named.suite.put_back(context, products)?;
    let attempt = |(case, stored): (&TestCase, TestResult)| {
        let TestResult { stage, location, .. } = named.entry(case);
        let mut result = TestResult { cached: true, stage, location, ..stored };
        // This operator may have other secrets.
        context.workspace.secrets.hide_in_test(&mut result);
        Attempt::first(result)
    };
    Ok(batch.cases.iter().zip(results).map(attempt).collect())
}

/// An error says why the batch can have no stored result.
fn key(cache: &ResultCache, tests: &Tests, batch: &TestBatch) -> Result<Key> {
    let named = &tests.suites[batch.suite];
    ensure!(named.suite.setup_and_teardown().is_none(), "its suite has a set-up step");
    let cases = Vec::from_iter(&batch.cases);
    let folder = &cases[0].folder;
    let ids = batch.ids();
    let settings = tests.rules.settings(&ids, folder);
    let known = |id: &&str| tests.rules.digests_of_known(id);
    let has_rules = !settings.rules.are_same_as(&Default::default());
    let tables = &tests.context.workspace.config.suite;
    let key =
        cache.key(Digest::of(&(&named.name, folder)), &named.suite.command(&cases), &settings);
    Ok(key?
        .and("its fakes", &has_rules.then(|| tests.rules.digest_of_fakes(folder)))
        .and("its known leaks", &Vec::from_iter(ids.iter().map(known)))
        .and("what is asked of it", &Vec::from_iter(batch.cases.iter().map(of_case)))
        .and("the command line's flags", &(of_options(tests.options), &named.skipped))
        .and_table(tables.iter().find(|table| table.name() == named.name).map(|table| &**table)))
}

/// Every field is named, so that a new one can't be forgotten.
fn of_case(case: &TestCase) -> impl Hash {
    let TestCase {
        name,
        folder,
        part,
        // The key has it already.
        id: _,
        // These decide what shares its sandbox, and when it runs.
        target: _,
        group: _,
        serial: _,
        build_only: _,
        is_inseparable: _,
        has_subtests: _,
        // A reused result gets the present one.
        location: _,
    } = case;
    (name, folder, part.as_ref().map(|part| format!("{part:?}")))
}

/// Every field is named, so that a new one can't be forgotten.
fn of_options(options: &Options) -> impl Hash {
    let Options {
        args,
        build_flags,
        // These are in the sandbox, or in a test's settings.
        timeout: _,
        level: _,
        seed: _,
        // These choose the files and the tests.
        commit: _,
        filters: _,
        skips: _,
        exact: _,
        allow_unmatched: _,
        only: _,
        stage: _,
        live: _,
        shard: _,
        times: _,
        any_versions: _,
        // These decide when tests run, and what follows a failure.
        jobs: _,
        fail_fast: _,
        base: _,
        retries: _,
        rerun: _,
        // With one of these, nothing is reused.
        repeat: _,
        no_capture: _,
        write_back: _,
        cache: _,
    } = options;
    (args, build_flags)
}
