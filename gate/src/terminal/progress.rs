//! Shows that a run is alive: a bar on a terminal, and a plain line now and then anywhere else.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use gate_core::Event;
use gate_formats::one_line;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::lock;

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(15);
const REDRAW_EVERY: Duration = Duration::from_millis(100);
const WAITING: &str = "{spinner} {wide_msg} {elapsed}";
const RUNNING: &str = "{spinner} [{bar:30}] {pos}/{len} {wide_msg} {elapsed}";

pub struct Progress {
    bar: Option<ProgressBar>,
    state: Mutex<State>,
}

struct State {
    done: usize,
    red: usize,
    total: usize,
    last_line: String,
    last_line_at: Instant,
}

impl Progress {
    pub fn new(is_terminal: bool) -> Self {
        let bar = is_terminal.then(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()));
        let state = State { done: 0, red: 0, total: 0, last_line: String::new(), last_line_at: Instant::now() };
        Self { bar, state: Mutex::new(state) }
    }

    /// Returns a line to print, where there is no bar to show it.
    pub fn follow(&self, event: &Event) -> Option<String> {
        let mut state = lock(&self.state);
        let (line, template) = match event {
            Event::Fetching(what) => (format!("Fetching {what}"), Some(WAITING)),
            Event::Building(what) => (format!("Building {what}"), Some(WAITING)),
            Event::Triaging(what) => (format!("Re-running {what}"), Some(WAITING)),
            Event::Running { tests: 0, .. } | Event::Warning(_) => return None,
            Event::Running { stage, tests, .. } => {
                (state.done, state.red, state.total) = (0, 0, *tests);
                (format!("Running {} in stage {stage}", super::summary::count(*tests, "test")), Some(RUNNING))
            }
            Event::Finished(test) => {
                state.done += 1;
                state.red += usize::from(test.status.is_red());
                if self.bar.is_none() && state.last_line_at.elapsed() < PLAIN_LINE_EVERY {
                    return None;
                }
                let done = if self.bar.is_some() {
                    String::new()
                } else {
                    format!("{} of {} done, ", state.done, state.total)
                };
                (format!("{done}{} red", state.red), None)
            }
        };
        let line = one_line(&line, 200);
        let Some(bar) = &self.bar else {
            state.last_line_at = Instant::now();
            return (std::mem::replace(&mut state.last_line, line.clone()) != line).then_some(line);
        };
        if let Some(style) = template.and_then(|template| ProgressStyle::with_template(template).ok()) {
            bar.set_style(style.progress_chars("=> "));
            bar.set_length(state.total as u64);
            bar.enable_steady_tick(REDRAW_EVERY);
        }
        bar.set_position(state.done as u64);
        bar.set_message(line);
        None
    }

    /// Lets `write` print above the bar.
    pub fn above<T>(&self, write: impl FnOnce() -> T) -> T {
        match self.bar.as_ref().filter(|bar| !bar.is_finished() && bar.length().is_some()) {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    pub fn stop(&self) {
        self.bar
            .iter()
            .filter(|bar| !bar.is_finished() && bar.length().is_some())
            .for_each(ProgressBar::finish_and_clear);
    }
}
