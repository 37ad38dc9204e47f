//! One expectation, and whether what happened meets it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gate_config::Glob;
use regex::{Captures, Regex};

use crate::diff::{self, Mismatch};
use crate::rule::{Rule, compare_numbers};
use crate::yaml::Node;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("<([A-Za-z_][A-Za-z0-9_]*)>").expect("it is valid"));

/// One thing that a case or a precondition expects.
#[derive(Clone, Debug)]
pub struct Check {
    /// Where the plan states it.
    pub line: usize,
    /// Its key, and the path or name that it is about.
    pub label: String,
    /// What it looks at.
    pub subject: Subject,
    pub(crate) rule: Rule,
}

/// The text that a check looks at.
#[derive(Clone, Debug)]
pub enum Subject {
    /// The command's, as a number.
    ExitCode,
    /// The command's standard output.
    Stdout,
    /// The command's standard error.
    Stderr,
    /// What this shell command prints, at the top of the workspace.
    Probe(String),
}

/// How a command ended, and what it printed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// As a shell gives it: 128 and up for a signal.
    pub code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

/// What happened in one case.
#[derive(Debug, Default)]
pub struct Observed {
    /// What came of the command under test.
    pub command: Answer,
    /// The exit code of each program of the command that failed, even if the command went on.
    pub inner_codes: Vec<i32>,
    /// The command is not valid bash.
    pub is_malformed: bool,
    /// By probe: its answer just before the command, where a check needs that.
    pub before: BTreeMap<String, Answer>,
    /// By probe: its answer after the command.
    pub after: BTreeMap<String, Answer>,
    /// What each placeholder stands for.
    pub names: BTreeMap<String, String>,
}

impl Observed {
    /// Why some program of the command did not start or did not get to exit, as a shell's codes
    /// tell it.
    fn abnormal_end(&self) -> Option<String> {
        // A writer gets SIGPIPE whenever the next program has read enough.
        const SIGPIPE: i32 = 128 + 13;
        if self.is_malformed {
            return Some("a command that is not valid bash".into());
        }
        let inner = self.inner_codes.iter().filter(|code| **code != SIGPIPE);
        inner.chain([&self.command.code]).find_map(|code| match code {
            126 | 127 => Some(format!("exit {code}, of a program that is not found or can't run")),
            129..=192 => {
                Some(format!("exit {code}, of a program that died by signal {}", code - 128))
            }
            _ => None,
        })
    }

    /// The glob with each placeholder that has a name replaced by it.
    fn fill(&self, glob: &Glob) -> Glob {
        let name =
            |found: &Captures| self.names.get(&found[1]).map_or(&found[0], |name| name).to_owned();
        Glob::new(&PLACEHOLDER.replace_all(glob.as_str(), name))
    }
}

/// How a check failed.
#[derive(Debug)]
pub struct Unmet {
    /// The check's line in the plan.
    pub line: usize,
    /// One line.
    pub summary: String,
    /// `-` starts what was expected, and `+` what was found.
    pub diff: String,
}

impl Check {
    pub(crate) fn new(node: Node, detail: &str, subject: Subject, rule: Rule) -> Self {
        Self {
            line: node.line,
            label: format!("{} {detail}", node.key).trim_end().into(),
            subject,
            rule,
        }
    }

    /// The shell command whose output it looks at, if any.
    pub fn probe(&self) -> Option<&str> {
        if let Subject::Probe(command) = &self.subject { Some(command) } else { None }
    }

    /// It needs the exit code of every program in the command.
    pub fn watches_programs(&self) -> bool {
        matches!(self.rule, Rule::Started { each_program: true })
    }

    /// A command that printed nothing would not meet it.
    pub(crate) fn needs_output(&self) -> bool {
        matches!(self.subject, Subject::Stdout) && self.compare(&Observed::default()).is_err()
    }

    /// Its probe must also run before the command.
    pub fn looks_back(&self) -> bool {
        matches!(self.rule, Rule::Unchanged)
    }

    /// The `branch` of `<branch>-start`, and the like.
    pub fn placeholders(&self) -> Vec<&str> {
        let (Rule::Like(glob) | Rule::Listed { glob, .. }) = &self.rule else { return Vec::new() };
        PLACEHOLDER.captures_iter(glob.as_str()).map(|found| found.extract::<1>().1[0]).collect()
    }

    /// None if what happened meets it.
    pub fn judge(&self, observed: &Observed) -> Option<Unmet> {
        let Mismatch { wanted, found } = self.compare(observed).err()?;
        let summary = format!(
            "{}: expected {}, found {}",
            self.label,
            diff::brief(&wanted),
            diff::brief(&found)
        );
        Some(Unmet { line: self.line, summary, diff: diff::lines(&wanted, &found) })
    }

    fn compare(&self, observed: &Observed) -> Result<(), Mismatch> {
        let text = match &self.subject {
            Subject::ExitCode => &observed.command.code.to_string(),
            Subject::Stdout => &observed.command.stdout,
            Subject::Stderr => &observed.command.stderr,
            Subject::Probe(probe) => self.value(observed.after.get(probe))?,
        };
        let word = text.trim();
        let (is_met, wanted) = match &self.rule {
            Rule::Equals(wanted) => {
                (text.trim_end_matches('\n') == wanted.trim_end_matches('\n'), wanted.clone())
            }
            Rule::Contains(part) => (text.contains(part), format!("text with {part:?}")),
            Rule::Lacks(part) => {
                let Some(at) = text.find(part) else { return Ok(()) };
                return Err(Mismatch::new(
                    format!("text without {part:?}"),
                    diff::line_at(text, at),
                ));
            }
            Rule::Matches { written, pattern } => {
                (pattern.is_match(text), format!("a match for {written}"))
            }
            Rule::InOrder(parts) => {
                let rest = parts
                    .iter()
                    .try_fold(text, |rest, part| Some(rest.split_once(part.as_str())?.1));
                (rest.is_some(), format!("{parts:?}, newest first"))
            }
            Rule::Json(shape) => return shape.compare(text),
            Rule::Like(glob) => {
                let glob = observed.fill(glob);
                (!word.is_empty() && glob.matches(word), glob.to_string())
            }
            Rule::Listed { glob, wanted } => {
                let glob = observed.fill(glob);
                let is_listed = word.lines().any(|line| glob.matches(line.trim()));
                (is_listed == *wanted, format!("{}{glob}", if *wanted { "" } else { "no " }))
            }
            Rule::Is(kinds) => (kinds.contains(&word), kinds[0].into()),
            Rule::Exists(wanted) => {
                (word.is_empty() != *wanted, if *wanted { "it to be there" } else { "" }.into())
            }
            Rule::Clean(wanted) => {
                (word.is_empty() == *wanted, if *wanted { "no changes" } else { "changes" }.into())
            }
            Rule::Truth(_, wanted) | Rule::Word(wanted) => (word == wanted, wanted.clone()),
            Rule::Number { sign, allowed, bound } => {
                let order = compare_numbers(word, bound);
                (order.is_some_and(|order| allowed.contains(&order)), format!("{sign} {bound}"))
            }
            Rule::Nothing => (matches!(word, "" | "none"), "none".into()),
            Rule::Unchanged => {
                let before =
                    self.value(self.probe().and_then(|probe| observed.before.get(probe)))?;
                (before == text, before.into())
            }
            Rule::Succeeds => return Ok(()),
            Rule::Started { .. } => {
                let wanted = "a command that starts and exits, or else an `exit_code`";
                return observed
                    .abnormal_end()
                    .map_or(Ok(()), |found| Err(Mismatch::new(wanted, found)));
            }
        };
        if is_met { Ok(()) } else { Err(Mismatch::new(wanted, text)) }
    }

    /// What a probe printed. One that failed has no value, so it meets no expectation, not even
    /// `false` or `none`.
    fn value<'a>(&'a self, answer: Option<&'a Answer>) -> Result<&'a str, Mismatch> {
        let refuse = |found: &str| Err(Mismatch::new("an answer", found));
        let Some(Answer { code, stdout, stderr }) = answer else {
            return refuse("that it was never asked");
        };
        // As with `test` and `grep -c`, a quiet exit 1 is an answer.
        let says_no = *code == 1 && stderr.is_empty();
        match (&self.rule, stdout.trim()) {
            (Rule::Truth(wanted, word), "") if *code == 0 => {
                Ok(if *wanted { word } else { "true" })
            }
            (Rule::Truth(wanted, word), "") if says_no => Ok(if *wanted { "false" } else { word }),
            (Rule::Truth(..), word) if says_no && word.eq_ignore_ascii_case("false") => Ok(stdout),
            (Rule::Number { .. } | Rule::Word(_), "0") | (Rule::Nothing | Rule::Unchanged, "")
                if says_no =>
            {
                Ok(stdout)
            }
            _ if *code == 0 => Ok(stdout),
            (Rule::Succeeds, _) => {
                Err(Mismatch::new("exit 0", format!("exit {code} {stderr}{stdout}")))
            }
            _ => refuse(&format!("that its command exited {code} {stderr}")),
        }
    }
}
