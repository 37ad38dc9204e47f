//! A compiled `[[fake]]`, and what it matches.

use std::sync::Arc;

use gate_config::fake::FakeRule;
use gate_config::{ConfigError, Glob, Pattern};

use super::args::Flags;
use super::call::CliCall;
use super::flags::{is_flag_name, not_a_flag};
use super::reply::CliReply;
use crate::mismatch::Mismatch;
use crate::origin::Origin;

pub struct CliRule {
    pub program: String,
    pub words: Vec<Glob>,
    pub flags: Flags,
    pub stdin_matches: Option<Pattern>,
    pub file_matches: Option<Pattern>,
    pub replies: Vec<Arc<CliReply>>,
}

impl CliRule {
    pub fn compile(origin: &Origin, raw: &FakeRule) -> Result<Self, ConfigError> {
        if raw.program.0 == "gate" {
            return origin.refuse(&raw.program, "`gate` can't be faked; remove this rule");
        }
        if let Some((name, value)) = raw.flags.iter().find(|(name, _)| !is_flag_name(name)) {
            return origin.refuse(value, &not_a_flag(name));
        }
        let flags: Flags = raw.flags.iter().map(|(name, value)| (name.clone(), (**value).clone())).collect();
        Ok(Self {
            program: raw.program.0.clone(),
            words: raw.args.clone(),
            stdin_matches: raw.stdin_matches.clone(),
            file_matches: raw.file_matches.clone(),
            replies: origin.replies(&raw.replies, raw.times, |reply| CliReply::compile(origin, reply, &flags))?,
            flags,
        })
    }

    pub fn check(&self, call: &CliCall) -> Result<(), Mismatch> {
        if self.program != call.program {
            return Err(Mismatch::Target);
        }
        if let Some(index) = call.args.first_absent(&self.words, &self.flags) {
            return Err(Mismatch::Word(index));
        }
        if let Some(index) = self.flags.iter().position(|(name, wanted)| !call.args.satisfies(name, wanted)) {
            return Err(Mismatch::Field(index));
        }
        if self.stdin_matches.as_ref().is_some_and(|pattern| !call.input.stdin.holds(pattern)) {
            return Err(Mismatch::Content);
        }
        if self.file_matches.as_ref().is_some_and(|pattern| !call.input.files.iter().any(|file| file.holds(pattern))) {
            return Err(Mismatch::Files);
        }
        Ok(())
    }

    pub fn summary(&self) -> String {
        self.words.iter().fold(self.program.clone(), |text, word| text + " " + word.as_str())
    }
}
