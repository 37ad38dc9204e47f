//! A compiled `[[fake]]`, and what it matches.

use std::sync::Arc;

use gate_config::fake::FakeRule;
use gate_config::{ConfigError, Glob, Located, Pattern};

use super::args::{CliCall, Flags};
use super::reply::{CliReply, advice, is_checked};
use super::{faults, loose, strict};
use crate::mismatch::Mismatch;
use crate::origin::Origin;
use crate::times::is_ban;
use crate::wire::Input;

/// The keys that only a `[[fake]]` has.
pub struct CliRule {
    pub program: String,
    pub words: Vec<Glob>,
    /// `words` is the whole command line.
    pub exact: bool,
    pub flags: Flags,
    pub stdin_matches: Option<Pattern>,
    pub file_matches: Option<Pattern>,
    pub is_ban: bool,
    pub replies: Vec<Arc<CliReply>>,
}

impl CliRule {
    /// Refuses a rule that no real call can match.
    pub fn compile(origin: &Origin, raw: &Located<FakeRule>) -> Result<Self, ConfigError> {
        let program = raw.program.0.as_str();
        origin.check(&raw.program, faults::in_program(program))?;
        for (name, wanted) in &raw.flags {
            origin.check(wanted, faults::in_flag(program, name, wanted))?;
            let fault = "with `exact`, `args` holds the flags too; move this one there";
            origin.check(wanted, raw.exact.then_some(fault))?;
        }
        if let Some(check) = &raw.check {
            let fault = "only calls to `aws` are checked; remove `check`";
            origin.check(check, (program != "aws").then_some(fault))?;
        }
        if let Some(words) = &raw.args {
            origin.check(words, faults::in_words(program, words))?;
        }
        let flags: Flags =
            raw.flags.iter().map(|(name, value)| (name.clone(), (**value).clone())).collect();
        let is_ban = is_ban(&raw.times);
        let fault = "a ban answers no call; remove `passthrough` or `times`";
        origin.check(raw, (is_ban && raw.passthrough).then_some(fault))?;
        if let Some(words) = raw.args.as_ref().filter(|_| is_ban && is_checked(raw)) {
            let fault = faults::in_aws_ban(words, flags.keys().map(String::as_str));
            origin.check(words, fault.map(|why| why + &advice()))?;
        }
        let compile = |reply: &_| CliReply::compile(origin, reply, raw, &flags);
        let mut replies = origin.replies(&raw.replies, is_ban || raw.passthrough, compile)?;
        replies.extend(raw.passthrough.then(|| Arc::new(CliReply::real())));
        Ok(Self {
            program: program.into(),
            words: raw.args.as_deref().cloned().unwrap_or_default(),
            exact: raw.exact,
            stdin_matches: raw.stdin_matches.clone(),
            file_matches: raw.file_matches.clone(),
            is_ban,
            replies,
            flags,
        })
    }

    /// Matches the call, or gives the first thing that differs.
    pub fn check(&self, call: &CliCall) -> Result<(), Mismatch> {
        Mismatch::Target.unless(self.program == call.program)?;
        if self.exact {
            Mismatch::Line.unless(strict::states(&self.words, call.args.texts))?;
        } else if self.is_ban {
            loose::check(call, &self.words, &self.flags)?;
        } else {
            strict::check(&call.args, &self.words, &self.flags)?;
        }
        let Input { stdin, files } = &call.input;
        let in_stdin = |pattern| stdin.holds(pattern, self.is_ban);
        Mismatch::Content.unless(self.stdin_matches.as_ref().is_none_or(in_stdin))?;
        let in_files =
            |pattern| files.iter().flatten().any(|file| file.holds(pattern, self.is_ban));
        Mismatch::Files.unless(self.file_matches.as_ref().is_none_or(in_files))
    }

    /// Whether the real program gets the calls after the written replies.
    pub fn passes_through(&self) -> bool {
        self.replies.last().is_some_and(|reply| reply.is_real)
    }

    /// The program and its words, for messages.
    pub fn summary(&self) -> String {
        self.words.iter().fold(self.program.clone(), |text, word| text + " " + word.as_str())
    }
}
