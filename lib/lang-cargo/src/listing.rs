//! Asks binaries for the names of their tests: on every core, because `rustdoc` parses a whole
//! library to list it.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;
use gate_suite::{ClippedOutput, Command, Context, End, Executor, RunSettings, Stdio, result_of};

/// Starting another sandbox worker pays only with this many binaries to list.
const BINARIES_FOR_A_WORKER: usize = 4;

/// A binary's tests, or else how it ended and what it printed.
pub type TestNames = Result<Vec<String>, String>;

/// One answer for each command, in order.
pub fn list_all(context: &mut Context, commands: &[Command]) -> Result<Vec<TestNames>> {
    let next = AtomicUsize::new(0);
    let work = |context: &mut Context| {
        let mut answers = BTreeMap::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(command) = commands.get(index) else { return anyhow::Ok(answers) };
            answers.insert(index, list(context, command)?);
        }
    };
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let workers = cores.min(commands.len() / BINARIES_FOR_A_WORKER);
    thread::scope(|scope| {
        let threads: Vec<_> = (1..workers)
            .map(|_| {
                let mut own = context.with_new_worker();
                scope.spawn(move || work(&mut own))
            })
            .collect();
        let mut answers = work(context)?;
        for thread in threads {
            answers.extend(result_of(thread)?);
        }
        Ok(answers.into_values().collect())
    })
}

/// A leak in start-up code doesn't stop this: it falls on each test as it runs.
fn list(context: &mut Context, command: &Command) -> Result<TestNames> {
    let settings =
        RunSettings { timeout: Some(context.workspace.config.timeout()), ..RunSettings::default() };
    let mut stdout = Vec::new();
    let mut stderr = ClippedOutput::default();
    let end = context.execute(command, &settings, Stdio::apart(&mut stdout, &mut stderr))?.exit.end;
    if end == End::Code(0)
        && let Some(names) = names_in(&String::from_utf8_lossy(&stdout))
    {
        return Ok(Ok(names));
    }
    stderr.push(&stdout);
    Ok(Err(format!("it {end} before it had listed its tests\n{}", stderr.into_text())))
}

/// The names that `--list` printed, or None if it did not finish. Start-up code may print too, so
/// only as many lines count as each closing tally says.
pub fn names_in(printed: &str) -> Option<Vec<String>> {
    let mut counted: Option<Vec<&str>> = None;
    let mut pending = Vec::new();
    for line in printed.lines() {
        let words: Vec<_> = line.split(' ').collect();
        if let Some(name) = line.strip_suffix(": test").or(line.strip_suffix(": benchmark")) {
            pending.push(name);
        } else if let [tests, "test," | "tests,", benchmarks, "benchmark" | "benchmarks"] =
            words[..]
        {
            let count = tests.parse::<usize>().ok()?.checked_add(benchmarks.parse().ok()?)?;
            counted.get_or_insert_default().extend(&pending[pending.len().checked_sub(count)?..]);
            pending.clear();
        }
    }
    // Doctests that a macro makes can share a name. They run as one.
    let mut seen = HashSet::new();
    Some(counted?.into_iter().filter(|name| seen.insert(*name)).map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::names_in;

    #[test]
    fn a_listing_has_only_what_its_tallies_count() {
        let printed = "noise: test\na: test\nb: benchmark\n\n1 test, 1 benchmark\n\
            c (line 1): test\n\n1 test, 0 benchmarks\n";
        assert_eq!(names_in(printed).unwrap(), ["a", "b", "c (line 1)"]);
        assert_eq!(names_in("a: test\n"), None);
        assert_eq!(names_in("a: test\n\n2 tests, 0 benchmarks\n"), None);
    }
}
