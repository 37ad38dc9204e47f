//! What people read: progress, then each failure, then one summary.
//!
//! Text that came from a test always passes through [`gate_formats::printable`] on its way here.

mod actions;
mod failure;
mod progress;
mod stream;
mod style;
mod summary;

use std::io;
use std::sync::OnceLock;

use anyhow::{Result, bail};
use gate_formats::{github, one_line, printable};
use gate_report::{Report, Status, TestResult};
use gate_workspace::Event;
use gate_workspace::host::Host;

use crate::exit;
use actions::{Actions, Commands};
use progress::Progress;

pub use stream::{Stream, complain, print};
pub use style::Style;

/// The error for a run that selected no test.
pub const NO_MATCH: &str = "no test matched; `gate list` shows the tests there are";

/// Of the name before each line that a test prints.
const WIDEST_NAME: usize = 40;
const WIDEST_ID: usize = 1000;

/// Everything that the gate prints for people goes through this.
pub struct Terminal {
    pub style: Style,
    verbose: bool,
    /// Standard error, if standard output carries a report, a list or a command's own output.
    stream: Stream,
    progress: Progress,
    actions: Option<Actions>,
    /// The first write that failed, a closed pipe aside.
    trouble: OnceLock<io::Error>,
}

impl Terminal {
    /// Uses colour and a progress bar only where the stream can show them.
    pub fn new(host: &Host, stream: Stream, verbose: bool) -> Self {
        let is_capable = stream.is_terminal() && host.var("TERM").is_none_or(|term| term != "dumb");
        Self {
            style: Style { colored: is_capable && host.var("NO_COLOR").is_none() },
            verbose,
            stream,
            progress: Progress::new(is_capable && Stream::Stderr.is_terminal()),
            actions: Actions::detect(host),
            trouble: OnceLock::new(),
        }
    }

    /// Shows one event of a run as it happens.
    pub fn show(&self, event: Event) {
        let progress = self.progress.follow(&event);
        match event {
            Event::Running { stage, live: true, .. } => self.say(&self.style.alarm(&format!(
                "LIVE: stage {stage} reaches the real network, with real credentials"
            ))),
            Event::Finished(test) if self.verbose || test.status.is_red() => {
                self.say(&failure::heading(self.style, test));
            }
            // After the name, no line can pass for one of the gate's own.
            Event::Printed { by, line } => {
                let name = self.style.faint(&format!("{} |", one_line(by, WIDEST_NAME)));
                self.say(&format!("{name} {}", printable(line)));
            }
            Event::Slow { what, time } => {
                let time = humantime::format_duration(time);
                let text = format!("{} is still running after {time}", one_line(what, WIDEST_ID));
                self.say(&self.style.labelled("SLOW   ", &text));
            }
            Event::Warning(warning) => self.say(&self.style.warning(warning)),
            _ => {}
        }
        if let Some(line) = progress {
            self.say(&line);
        }
    }

    /// Prints a line that is safe to print as it is.
    pub fn say(&self, text: &str) {
        self.turn_commands(Commands::Off);
        self.write(self.stream, &format!("{text}\n"));
    }

    /// Clears the screen's last line, before a command's own output.
    pub fn pause(&self) {
        self.progress.stop();
        self.turn_commands(Commands::Off);
    }

    /// The end of a run.
    pub fn report(&self, report: &Report) -> Result<()> {
        self.progress.stop();
        for test in report.tests.iter().filter(|test| test.status.is_red()) {
            self.say(&failure::details(self.style, test, self.verbose));
        }
        self.say(&summary::of_run(self.style, report, self.verbose));
        self.error(report);
        let Some(actions) = &self.actions else { return Ok(()) };
        let mut annotations = Vec::new();
        github::write_annotations(report, &mut annotations)?;
        self.turn_commands(Commands::On);
        self.write(self.stream, &String::from_utf8_lossy(&annotations));
        actions.write_summary(report)
    }

    /// The end of `gate list`.
    pub fn listing(&self, report: &Report) {
        self.progress.stop();
        for test in report.tests.iter().filter(|test| test.status == Status::Error) {
            self.say(&failure::details(self.style, test, self.verbose));
        }
        self.caveats_and_error(report);
    }

    /// The end of `gate exec`, which says nothing if there is nothing to say.
    pub fn single(&self, report: &Report) {
        self.progress.stop();
        for test in &report.tests {
            self.remarks(test).lines().for_each(|line| self.say(line));
        }
        self.caveats_and_error(report);
    }

    /// What the sandbox of one command saw.
    pub fn remarks(&self, test: &TestResult) -> String {
        let late = test.status == Status::Timeout;
        let late = late.then(|| self.style.alarm("gate: the command timed out"));
        Vec::from_iter(late.into_iter().chain(failure::findings(self.style, test))).join("\n")
    }

    /// Ends the output, and fails if any of it could not be written.
    pub fn close(&self) -> Result<()> {
        self.progress.stop();
        self.turn_commands(Commands::On);
        match self.trouble.get() {
            Some(error) => bail!("write to the terminal: {error}"),
            None => Ok(()),
        }
    }

    /// What limits a verdict, and why there is none.
    pub fn caveats_and_error(&self, report: &Report) {
        summary::caveats(self.style, report, self.verbose).iter().for_each(|line| self.say(line));
        self.error(report);
    }

    fn error(&self, report: &Report) {
        let error = match &report.error {
            Some(error) => error,
            None if exit::of_report(report) == exit::NO_TESTS => NO_MATCH,
            None => return,
        };
        self.turn_commands(Commands::Off);
        self.write(Stream::Stderr, &format!("gate: {}\n", printable(error)));
    }

    fn turn_commands(&self, wanted: Commands) {
        if let Some(actions) = &self.actions {
            actions.turn(wanted, |line| self.write(self.stream, line));
        }
    }

    fn write(&self, stream: Stream, text: &str) {
        if let Err(error) = self.progress.above(|| stream.write(text)) {
            self.trouble.get_or_init(|| error);
        }
    }
}
