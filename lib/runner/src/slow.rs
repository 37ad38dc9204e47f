//! Names the tests that take long, while they run.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use gate_workspace::{Event, Workspace};

use crate::discover::TestBatch;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A test is named after this long, and again each time that it has run three times as long.
const SLOW: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// Times the batches that are running.
#[derive(Default)]
pub struct Stopwatch(Mutex<Vec<Running>>);

struct Running {
    /// Of its first test.
    id: String,
    others: usize,
    since: Instant,
    /// How long it must have run to be named next.
    due: Duration,
}

impl Stopwatch {
    /// Names slow batches for as long as `work` takes.
    pub fn watch<T>(&self, workspace: &Workspace, work: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            let (_until_done, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                while done.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                    for (what, time) in self.take_due(Instant::now()) {
                        workspace.notify(Event::Slow { what: &what, time });
                    }
                }
            });
            work()
        })
    }

    /// Times one run of a batch.
    pub fn time<T>(&self, batch: &TestBatch, run: impl FnOnce() -> T) -> T {
        let id = &batch.cases[0].id;
        let others = batch.cases.len() - 1;
        self.running().push(Running { id: id.clone(), others, since: Instant::now(), due: SLOW });
        let result = run();
        self.running().retain(|running| running.id != *id);
        result
    }

    fn take_due(&self, now: Instant) -> Vec<(String, Duration)> {
        let mut running = self.running();
        let due = running.iter_mut().filter(|it| now.duration_since(it.since) >= it.due);
        let name = |Running { id, others, due, .. }: &mut Running| {
            let time = *due;
            *due += LONGEST_SILENCE.min(time * 2);
            (if *others == 0 { id.clone() } else { format!("{id} and {others} more") }, time)
        };
        due.map(name).collect()
    }

    fn running(&self) -> MutexGuard<'_, Vec<Running>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use gate_suite::TestCase;

    use super::*;

    #[test]
    fn a_slow_test_is_named_ever_less_often_and_only_while_it_runs() {
        let case = TestCase { id: "m::T".into(), ..TestCase::default() };
        let stopwatch = Stopwatch::default();
        let named = stopwatch.time(&TestBatch { suite: 0, cases: vec![case] }, || {
            let since = stopwatch.running()[0].since;
            let times = (0..200).map(|seconds| since + Duration::from_secs(seconds));
            Vec::from_iter(times.flat_map(|now| stopwatch.take_due(now)).map(|it| it.1.as_secs()))
        });
        assert_eq!(named, [10, 30, 90, 150]);
        assert_eq!(stopwatch.take_due(Instant::now() + Duration::from_secs(999)), []);
    }
}
