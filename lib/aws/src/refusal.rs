//! The ways in which the CLI refuses a command line.

use crate::{python, spelling};

const USAGE: &str = "usage: aws [options] <command> <subcommand> [<subcommand> ...] [parameters]
To see help text, you can run:

  aws help
  aws <command> help
  aws <command> <subcommand> help
";
const BAD_USAGE: u8 = 252;
const OTHER_ERROR: u8 = 255;

/// How the CLI ends when it refuses a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// What it prints.
    pub stderr: String,
    /// Its exit code.
    pub exit: u8,
    /// The cause on one line, with the nearest right spelling if there is one.
    pub reason: String,
    /// The cause is a name that the model lacks, and that a newer CLI may have.
    pub is_unknown: bool,
}

/// How the CLI prints any error.
pub(crate) fn error_text(message: &str) -> String {
    format!("\naws: [ERROR]: {}\n", message.trim())
}

impl Refusal {
    fn new(stderr: String, exit: u8, message: &str) -> Self {
        // A `^` under a line means nothing once the lines are joined.
        let words =
            message.lines().filter(|line| line.trim() != "^").flat_map(str::split_whitespace);
        Self { stderr, exit, reason: words.collect::<Vec<_>>().join(" "), is_unknown: false }
    }

    /// A value, or a set of them, that is wrong.
    pub(crate) fn invalid(message: &str) -> Self {
        let stderr = error_text(&format!("An error occurred (ParamValidation): {message}"));
        Self::new(stderr, BAD_USAGE, message)
    }

    /// A flag's value that can't be read.
    pub(crate) fn unreadable(flag: &str, message: &str) -> Self {
        Self::invalid(&format!("Error parsing parameter '{flag}': {message}"))
    }

    /// Arguments that don't fit the command's flags.
    pub(crate) fn usage(message: &str) -> Self {
        let stderr = Self::invalid(&format!("{message}\n\n{USAGE}")).stderr;
        Self::new(stderr, BAD_USAGE, message)
    }

    /// A word that is not among those allowed for `argument`.
    pub(crate) fn bad_choice(argument: &str, word: &str, choices: &[&str]) -> Self {
        let mut message = format!("argument {argument}: Found invalid choice '{word}'\n");
        let close = spelling::close_matches(word, choices);
        if !close.is_empty() {
            message += "\nMaybe you meant:\n";
            message.extend(close.iter().map(|name| format!("\n  * {name}")));
        }
        let what =
            if argument.starts_with('-') { format!("{argument} value") } else { argument.into() };
        let hint = spelling::hint(word, choices.iter().copied());
        Self::usage(&message).naming(format!("there is no {what} `{word}`{hint}"))
    }

    /// Arguments that an operation has no use for.
    pub(crate) fn unknown_options(arguments: &[&str]) -> Self {
        let message = format!("Unknown options: {}", arguments.join(", "));
        Self::new(format!("\n{USAGE}\n{}", error_text(&message)), BAD_USAGE, &message)
    }

    /// An error that the CLI doesn't expect, and prints as Python words it.
    pub(crate) fn other(message: &str) -> Self {
        Self::new(error_text(message), OTHER_ERROR, message)
    }

    /// A text that the CLI takes to be a whole number, without a check of its own.
    pub(crate) fn no_int(flag: &str, text: &str) -> Self {
        let message = format!("invalid literal for int() with base 10: {}", python::quoted(text));
        Self::other(&message).adding(&format!(", in {flag}"))
    }

    /// The same, with a reason that is a name which the model lacks.
    pub(crate) fn naming(self, reason: String) -> Self {
        Self { reason, is_unknown: true, ..self }
    }

    /// The same, with more said in the reason.
    pub(crate) fn adding(self, more: &str) -> Self {
        Self { reason: self.reason + more, ..self }
    }
}
