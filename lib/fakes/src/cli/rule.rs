//! A compiled `[[fake]]`: what it matches, and what its replies print and write.

use std::sync::Arc;
use std::time::Duration;

use gate_config::fake::{FakeReply, FakeRule, WriteFile};
use gate_config::{ConfigError, Glob, Located, Pattern};

use super::args::{Args, Flags, is_flag};
use super::aws;
use super::call::CliCall;
use crate::compile::Compiler;
use crate::question::Mismatch;
use crate::wire::{Output, PathArg};

pub struct CliRule {
    pub program: String,
    pub words: Vec<Glob>,
    pub flags: Flags,
    pub stdin_matches: Option<Pattern>,
    pub file_matches: Option<Pattern>,
    pub replies: Vec<Arc<CliReply>>,
}

pub struct CliReply {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    /// The code and the message.
    aws_error: Option<(String, String)>,
    pub exit: i32,
    pub delay: Duration,
    pub write: Option<FileWrite>,
}

pub struct FileWrite {
    path: PathFrom,
    pub bytes: Vec<u8>,
}

enum PathFrom {
    Flag(String),
    /// With the rule's flags, which bear on what counts as a word.
    Word(i32, Flags),
}

impl CliRule {
    pub fn compile(compiler: &Compiler, raw: &FakeRule) -> Result<Self, ConfigError> {
        if raw.program.0 == "gate" {
            return compiler.refuse(&raw.program, "`gate` can't be faked; remove this rule");
        }
        if let Some((name, value)) = raw.flags.iter().find(|(name, _)| !is_flag_name(name)) {
            return compiler.refuse(value, &not_a_flag(name));
        }
        let flags: Flags = raw.flags.iter().map(|(name, value)| (name.clone(), (**value).clone())).collect();
        Ok(Self {
            program: raw.program.0.clone(),
            words: raw.args.clone(),
            stdin_matches: raw.stdin_matches.clone(),
            file_matches: raw.file_matches.clone(),
            replies: compiler.replies(&raw.replies, raw.times, |reply| CliReply::compile(compiler, reply, &flags))?,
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

impl CliReply {
    fn compile(compiler: &Compiler, raw: &Located<FakeReply>, flags: &Flags) -> Result<Self, ConfigError> {
        if raw.message.is_some() && raw.aws_error.is_none() {
            return compiler.refuse(raw, "`message` is the text of an `aws_error`; add one, or use `stderr`");
        }
        if raw.aws_error.as_ref().is_some_and(|code| code.trim().is_empty()) {
            return compiler.refuse(raw, "`aws_error` is empty; write a code, like \"Throttling\"");
        }
        Ok(Self {
            stdout: compiler.content("stdout", &raw.stdout, &raw.stdout_file)?,
            stderr: compiler.content("stderr", &raw.stderr, &raw.stderr_file)?,
            // The code again, since any wording of ours might be taken for another error.
            aws_error: raw.aws_error.clone().map(|code| (code.clone(), raw.message.clone().unwrap_or(code))),
            exit: raw.exit.unwrap_or(if raw.aws_error.is_some() { aws::SERVICE_ERROR } else { 0 }).into(),
            delay: raw.delay.map_or(Duration::ZERO, |time| time.0),
            write: raw.write.as_ref().map(|write| FileWrite::compile(compiler, write, flags)).transpose()?,
        })
    }

    pub fn output(&self, args: &Args) -> Output {
        let mut stderr = self.stderr.clone();
        if let Some((code, message)) = &self.aws_error {
            stderr.extend(aws::error_text(code, message, args).bytes());
        }
        Output { stdout: self.stdout.clone(), stderr, exit: self.exit }
    }
}

impl FileWrite {
    fn compile(compiler: &Compiler, raw: &Located<WriteFile>, flags: &Flags) -> Result<Self, ConfigError> {
        let path = match (&raw.flag, raw.position) {
            (Some(flag), None) if is_flag_name(flag) => PathFrom::Flag(flag.clone()),
            (Some(flag), None) => return compiler.refuse(raw, &not_a_flag(flag)),
            (None, Some(0)) => {
                return compiler.refuse(raw, "there is no position 0; the first is 1 and the last is -1");
            }
            (None, Some(position)) => PathFrom::Word(position, flags.clone()),
            _ => return compiler.refuse(raw, "`write` needs either flag = \"--NAME\" or position = N"),
        };
        Ok(Self { path, bytes: compiler.content("body", &raw.body, &raw.body_file)? })
    }

    pub fn path(&self, args: &Args) -> Result<PathArg, String> {
        let place = match &self.path {
            PathFrom::Flag(flag) => {
                args.values(flag).last().ok_or_else(|| format!("the call gives `{flag}` no value"))?.1
            }
            PathFrom::Word(position, flags) => {
                let (words, steps) = (args.words(flags), position.unsigned_abs() as usize - 1);
                let index = if *position > 0 { words.get(steps) } else { words.iter().nth_back(steps) };
                PathArg {
                    index: *index.ok_or_else(|| format!("the call has no word at position {position}"))?,
                    skip: 0,
                }
            }
        };
        Ok(args.past_scheme(place))
    }
}

fn is_flag_name(text: &str) -> bool {
    is_flag(text) && !text.contains('=')
}

fn not_a_flag(text: &str) -> String {
    format!("{text:?} is not a flag's name; write it with its dashes and no value, like \"--name\"")
}
