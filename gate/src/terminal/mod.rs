//! What people read: progress, then each failure, then one summary.
//!
//! Text that came from a test always passes through [`gate_formats::printable`] on its way here.

mod failure;
mod progress;
mod style;
mod summary;

use std::fs::OpenOptions;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use gate_core::Event;
use gate_core::host::Host;
use gate_formats::{github, printable};
use gate_report::{Report, Status, Verdict};

use progress::Progress;
pub use style::Style;

pub struct Terminal {
    pub style: Style,
    verbose: bool,
    /// Standard output carries a report, a list or a command's own output.
    on_stderr: bool,
    progress: Progress,
    actions: Option<Actions>,
    /// The first write that failed, a closed pipe aside.
    trouble: Mutex<Option<io::Error>>,
}

/// Under GitHub Actions, a line of the log can be a command. So commands are off while tests' text is shown.
struct Actions {
    quiet: github::Quiet,
    is_quiet: Mutex<bool>,
    summary: Option<PathBuf>,
}

impl Terminal {
    pub fn new(host: &Host, on_stderr: bool, verbose: bool) -> Self {
        let is_capable = host.var("TERM").is_none_or(|term| term != "dumb");
        let is_terminal = if on_stderr { io::stderr().is_terminal() } else { io::stdout().is_terminal() };
        let actions = host.var("GITHUB_ACTIONS").filter(|value| *value == "true").map(|_| Actions {
            quiet: github::Quiet::new(),
            is_quiet: Mutex::new(false),
            summary: host.var("GITHUB_STEP_SUMMARY").map(PathBuf::from),
        });
        Self {
            style: Style::new(is_terminal && is_capable && host.var("NO_COLOR").is_none()),
            progress: Progress::new(is_terminal && is_capable && io::stderr().is_terminal()),
            trouble: Mutex::default(),
            verbose,
            on_stderr,
            actions,
        }
    }

    pub fn show(&self, event: Event) {
        let line = match &event {
            Event::Running { stage, live: true, .. } => {
                Some(self.style.alarm(&format!("LIVE: stage {stage} reaches the real network, with real credentials")))
            }
            Event::Finished(test) if self.verbose || test.status.is_red() => Some(failure::heading(self.style, test)),
            Event::Warning(warning) => Some(self.style.warning(warning)),
            _ => None,
        };
        line.into_iter().chain(self.progress.follow(&event)).for_each(|line| self.say(&line));
    }

    /// Prints a line that is safe to print as it is.
    pub fn say(&self, text: &str) {
        self.set_quiet(true);
        self.write(&format!("{text}\n"));
    }

    /// Clears the screen's last line, before a command's own output.
    pub fn pause(&self) {
        self.progress.stop();
        self.set_quiet(true);
    }

    /// The end of a run.
    pub fn report(&self, report: &Report) -> Result<()> {
        self.progress.stop();
        for test in report.tests.iter().filter(|test| test.status.is_red()) {
            self.say(&failure::details(self.style, test));
        }
        self.say(&summary::of_run(self.style, report, self.verbose));
        self.errors(report);
        let Some(actions) = &self.actions else { return Ok(()) };
        let mut annotations = Vec::new();
        github::write_annotations(report, &mut annotations)?;
        self.set_quiet(false);
        self.write(&String::from_utf8_lossy(&annotations));
        actions.summary.as_ref().map_or(Ok(()), |path| {
            let file = OpenOptions::new().append(true).create(true).open(path);
            file.and_then(|mut file| github::write_summary(report, &mut file))
                .with_context(|| format!("write {}", path.display()))
        })
    }

    /// The end of `gate list`.
    pub fn listing(&self, report: &Report) {
        self.progress.stop();
        for test in report.tests.iter().filter(|test| test.status == Status::Error) {
            self.say(&failure::details(self.style, test));
        }
        summary::caveats(self.style, report, self.verbose).iter().for_each(|line| self.say(line));
        self.errors(report);
    }

    /// The end of `gate exec`, which says nothing if there is nothing to say.
    pub fn single(&self, report: &Report) {
        self.progress.stop();
        let findings = report.tests.iter().flat_map(|test| {
            let late = (test.status == Status::Timeout).then(|| self.style.alarm("gate: the command timed out"));
            late.into_iter().chain(failure::findings(self.style, test))
        });
        findings.chain(summary::caveats(self.style, report, self.verbose)).for_each(|line| self.say(&line));
        self.errors(report);
    }

    pub fn close(&self) -> Result<()> {
        self.progress.stop();
        self.set_quiet(false);
        lock(&self.trouble).take().map_or(Ok(()), Err).context("write to the terminal")
    }

    fn errors(&self, report: &Report) {
        let no_match =
            report.verdict == Verdict::Empty && report.live_verdict.is_none_or(|live| live == Verdict::Empty);
        let no_match = no_match.then_some("no test matched; `gate list` shows the tests there are");
        if let Some(error) = report.error.as_deref().or(no_match) {
            self.set_quiet(true);
            self.keep_trouble(write_to(io::stderr().lock(), &format!("gate: {}\n", printable(error))));
        }
    }

    fn set_quiet(&self, wanted: bool) {
        if let Some(Actions { quiet, is_quiet, .. }) = &self.actions {
            let mut is_quiet = lock(is_quiet);
            if std::mem::replace(&mut *is_quiet, wanted) != wanted {
                self.write(&format!("{}\n", if wanted { quiet.start() } else { format!("\n{}", quiet.end()) }));
            }
        }
    }

    fn write(&self, text: &str) {
        let write =
            || if self.on_stderr { write_to(io::stderr().lock(), text) } else { write_to(io::stdout().lock(), text) };
        self.keep_trouble(self.progress.above(write));
    }

    fn keep_trouble(&self, written: io::Result<()>) {
        if let Err(error) = written {
            lock(&self.trouble).get_or_insert(error);
        }
    }
}

/// Prints a command's result on standard output.
pub fn print(text: &str) -> Result<()> {
    write_to(io::stdout().lock(), text).context("write to standard output")
}

/// Prints the gate's own trouble, and returns `code`.
pub fn complain(error: &anyhow::Error, code: u8) -> u8 {
    // It may quote the project's files, and GitHub's runner would take these for commands.
    let text = printable(&format!("{error:#}")).replace("##[", "## [").replace("\n::", "\n: :");
    // With standard error gone, the exit code is all that is left.
    drop(write_to(io::stderr().lock(), &format!("gate: {text}\n")));
    code
}

/// Whoever closed the pipe has read all they wanted. The run goes on, and its exit code stands.
fn write_to(mut stream: impl Write, text: &str) -> io::Result<()> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
