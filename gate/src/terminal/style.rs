//! Colour, where it is wanted. It only ever repeats what the words say.

use gate_formats::printable;
use gate_report::Status;

#[derive(Clone, Copy)]
pub struct Style {
    colored: bool,
}

impl Style {
    pub fn new(colored: bool) -> Self {
        Self { colored }
    }

    fn paint(self, text: &str, style: console::Style) -> String {
        style.force_styling(self.colored).apply_to(printable(text)).to_string()
    }

    pub fn alarm(self, text: &str) -> String {
        self.paint(text, console::Style::new().red().bold())
    }

    pub fn good(self, text: &str) -> String {
        self.paint(text, console::Style::new().green().bold())
    }

    pub fn caution(self, text: &str) -> String {
        self.paint(text, console::Style::new().yellow())
    }

    pub fn strong(self, text: &str) -> String {
        self.paint(text, console::Style::new().bold())
    }

    pub fn faint(self, text: &str) -> String {
        self.paint(text, console::Style::new().dim())
    }

    pub fn warning(self, text: &str) -> String {
        format!("{} {}", self.caution("warning:"), printable(text))
    }

    pub fn status(self, status: Status) -> String {
        let word = format!("{:<7}", status.as_str().to_uppercase());
        match status {
            Status::Pass => self.good(&word),
            Status::Skip | Status::NotRun => self.caution(&word),
            _ => self.alarm(&word),
        }
    }
}
