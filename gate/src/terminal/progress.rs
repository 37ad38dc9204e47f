//! Shows that a run is alive: a bar on a terminal, and a plain line now and then anywhere else.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use gate_formats::one_line;
use gate_text::count;
use gate_workspace::Event;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(15);
const REDRAW_EVERY: Duration = Duration::from_millis(100);
const WAITING: &str = "{spinner} {wide_msg} {elapsed}";
const RUNNING: &str = "{spinner} [{bar:30}] {pos}/{len} {wide_msg} {elapsed}";
const DOWNLOADING: &str = "{spinner} [{bar:30}] {bytes}/{total_bytes} {wide_msg} {elapsed}";
const WIDEST: usize = 200;

/// The progress of a run, which several threads report.
pub struct Progress {
    bar: Option<ProgressBar>,
    state: Mutex<State>,
}

struct State {
    tally: Tally,
    /// The bar shows a step, and no count of tests.
    is_waiting: bool,
    last_line: String,
    last_line_at: Instant,
}

/// Of the stage that is running.
#[derive(Default)]
struct Tally {
    done: usize,
    red: usize,
    total: usize,
}

impl Progress {
    /// With `is_terminal` it draws a bar, and otherwise gives plain lines.
    pub fn new(is_terminal: bool) -> Self {
        let bar =
            is_terminal.then(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()));
        let state = State {
            tally: Tally::default(),
            is_waiting: false,
            last_line: String::new(),
            last_line_at: Instant::now(),
        };
        Self { bar, state: Mutex::new(state) }
    }

    /// Returns a line to print, where there is no bar to show it.
    pub fn follow(&self, event: &Event) -> Option<String> {
        let state = &mut self.state.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Fetching(what) => self.begin(state, WAITING, &format!("Fetching {what}")),
            Event::Downloaded { what, done, total } => self.download(state, what, *done, *total),
            Event::Building(what) => self.begin(state, WAITING, &format!("Building {what}")),
            Event::Triaging(what) => self.begin(state, WAITING, &format!("Re-running {what}")),
            Event::Running { tests: 0, .. } | Event::Warning(_) => None,
            Event::Printed { .. } | Event::Slow { .. } => None,
            Event::Running { stage, tests, .. } => {
                state.tally = Tally { total: *tests, ..Tally::default() };
                self.begin(
                    state,
                    RUNNING,
                    &format!("Running {} in stage {stage}", count(*tests, "test")),
                )
            }
            Event::Finished(test) => {
                state.tally.done += 1;
                state.tally.red += usize::from(test.status.is_red());
                self.advance(state)
            }
        }
    }

    fn begin(&self, state: &mut State, template: &str, step: &str) -> Option<String> {
        let step = one_line(step, WIDEST);
        let Some(bar) = &self.bar else { return state.unless_repeated(step) };
        bar.set_style(
            ProgressStyle::with_template(template)
                .expect("the template is valid")
                .progress_chars("=> "),
        );
        state.is_waiting = template == WAITING;
        bar.set_length(state.tally.total as u64);
        bar.enable_steady_tick(REDRAW_EVERY);
        bar.set_position(state.tally.done as u64);
        bar.set_message(step);
        None
    }

    fn download(&self, state: &mut State, what: &str, done: u64, total: u64) -> Option<String> {
        let Some(bar) = &self.bar else {
            let line = || format!("{} of {} MiB fetched", done >> 20, total >> 20);
            let is_due = state.last_line_at.elapsed() >= PLAIN_LINE_EVERY;
            return is_due.then(line).and_then(|line| state.unless_repeated(line));
        };
        if state.is_waiting {
            self.begin(state, DOWNLOADING, &format!("Fetching {what}"));
        }
        bar.set_length(total);
        bar.set_position(done);
        None
    }

    fn advance(&self, state: &mut State) -> Option<String> {
        let Tally { done, red, total } = state.tally;
        if let Some(bar) = &self.bar {
            // A build that goes on beside the tests has had the line since the last one.
            if std::mem::take(&mut state.is_waiting) {
                self.begin(state, RUNNING, "");
            }
            bar.set_position(done as u64);
            bar.set_message(format!("{red} red"));
            None
        } else if state.last_line_at.elapsed() >= PLAIN_LINE_EVERY {
            state.unless_repeated(format!("{done} of {total} done, {red} red"))
        } else {
            None
        }
    }

    /// Lets `write` print above the bar.
    pub fn above<T>(&self, write: impl FnOnce() -> T) -> T {
        match self.bar_on_screen() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    /// Takes the bar off the screen.
    pub fn stop(&self) {
        if let Some(bar) = self.bar_on_screen() {
            bar.finish_and_clear();
        }
    }

    fn bar_on_screen(&self) -> Option<&ProgressBar> {
        self.bar.as_ref().filter(|bar| !bar.is_finished() && bar.length().is_some())
    }
}

impl State {
    fn unless_repeated(&mut self, line: String) -> Option<String> {
        self.last_line_at = Instant::now();
        let before = std::mem::replace(&mut self.last_line, line.clone());
        (before != line).then_some(line)
    }
}
