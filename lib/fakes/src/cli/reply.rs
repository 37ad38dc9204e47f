//! A compiled reply of a `[[fake]]`: what it prints, and the file that it writes.

use std::time::Duration;

use gate_aws::{Json, Refusal, Unprintable, cli_version};
use gate_config::fake::{FakeReply, FakeRule, WriteFile};
use gate_config::{ConfigError, Located};

use super::args::{Answer, Args, CliCall, Flags};
use super::flags::{is_flag_name, not_a_flag};
use crate::origin::Origin;
use crate::text::short;
use crate::wire::{Output, PathArg};

/// What a faked program does for one call.
#[derive(Default)]
pub struct CliReply {
    /// The real program answers, and the rest is empty.
    pub is_real: bool,
    stdout: Vec<u8>,
    /// For `aws`, what to make `stdout` of.
    response: Option<Json>,
    stderr: Vec<u8>,
    /// The code of an AWS error, and the text that follows it.
    aws_error: Option<String>,
    message: Option<String>,
    exit: Option<u8>,
    /// Whether the call and the response are held to the API's model.
    is_checked: bool,
    pub delay: Duration,
    pub write: Option<FileWrite>,
}

/// A file that a reply writes.
pub struct FileWrite {
    path: PathFrom,
    pub bytes: Vec<u8>,
}

enum PathFrom {
    Flag(String),
    /// With the rule's flags, which bear on what counts as a word.
    Word(i32, Flags),
}

impl CliReply {
    /// Checks a reply, and reads the files that it names.
    pub fn compile(
        origin: &Origin,
        raw: &Located<FakeReply>,
        rule: &FakeRule,
        flags: &Flags,
    ) -> Result<Self, ConfigError> {
        if raw.message.is_some() && raw.aws_error.is_none() {
            return origin
                .refuse(raw, "`message` is the text of an `aws_error`; add one, or use `stderr`");
        }
        if raw.aws_error.as_ref().is_some_and(|code| code.trim().is_empty()) {
            return origin.refuse(raw, "`aws_error` is empty; write a code, like \"Throttling\"");
        }
        let is_aws = rule.program.0 == "aws";
        let is_checked = is_checked(rule);
        let json = origin.json(&raw.json, &raw.json_file)?;
        let has_other =
            raw.stdout.is_some() || raw.stdout_file.is_some() || raw.aws_error.is_some();
        let fault = "give only one of `json`, `stdout` and `aws_error`";
        origin.check(raw, (json.is_some() && has_other).then_some(fault))?;
        let mut stdout = origin.content("stdout", &raw.stdout, &raw.stdout_file)?;
        let mut response = None;
        match json {
            Some((_, value)) if is_aws => {
                origin.check(raw, is_checked.then(|| fault_in_response(rule, &value)).flatten())?;
                response = Some(value);
            }
            Some((text, _)) => stdout = format!("{}\n", text.trim()).into(),
            None => {}
        }
        Ok(Self {
            is_real: false,
            stdout,
            response,
            stderr: origin.content("stderr", &raw.stderr, &raw.stderr_file)?,
            aws_error: raw.aws_error.clone(),
            message: raw.message.clone(),
            exit: raw.exit,
            is_checked,
            delay: raw.delay.map_or(Duration::ZERO, |time| time.0),
            write: raw
                .write
                .as_ref()
                .map(|write| FileWrite::compile(origin, write, flags))
                .transpose()?,
        })
    }

    /// The last reply of a `passthrough` rule.
    pub fn real() -> Self {
        Self { is_real: true, ..Self::default() }
    }

    /// Whether it is written as a success.
    pub fn is_success(&self) -> bool {
        self.exit.unwrap_or(0) == 0 && self.aws_error.is_none()
    }

    /// What the shim prints for this call, and its exit code.
    pub fn answer<'c>(&self, call: &'c CliCall) -> &'c Answer {
        call.answer.get_or_init(|| match self.output(call) {
            Ok(output) => Answer { output, fault: None },
            Err(Unprintable::Refused(Refusal { stderr, exit, reason, is_unknown })) => Answer {
                output: Output { stdout: Vec::new(), stderr: stderr.into(), exit: exit.into() },
                fault: Some(format!(
                    "the AWS CLI would refuse it: {}{}",
                    short(&reason),
                    if is_unknown { advice() } else { String::new() }
                )),
            },
            Err(Unprintable::Unfit(why)) => {
                Answer { output: Output::refusal(), fault: Some(short(&why)) }
            }
        })
    }

    fn output(&self, call: &CliCall) -> Result<Output, Unprintable> {
        // A failure may answer anything, since code under test may repair its own wrong commands.
        if self.is_checked
            && self.is_success()
            && let Some(refusal) = call.for_aws().refusal()
        {
            return Err(Unprintable::Refused(refusal.clone()));
        }
        let stdout = match &self.response {
            Some(response) => call.for_aws().print(response, self.is_checked)?.into(),
            None => self.stdout.clone(),
        };
        let mut stderr = self.stderr.clone();
        let mut exit = self.exit;
        if let Some(code) = &self.aws_error {
            // The code again, since any wording of ours might be taken for another error.
            let failure = call.for_aws().failure(code, self.message.as_ref().unwrap_or(code));
            stderr.extend(failure.stderr.bytes());
            exit = exit.or(Some(failure.exit));
        }
        Ok(Output { stdout, stderr, exit: exit.unwrap_or(0).into() })
    }
}

/// Whether a rule is held to the model of the AWS CLI.
pub fn is_checked(rule: &FakeRule) -> bool {
    rule.program.0 == "aws" && rule.check.as_deref() != Some(&false)
}

/// What to do if the fault is the model's age.
pub fn advice() -> String {
    format!(" (if it is newer than the AWS CLI {}, give the rule `check = false`)", cli_version())
}

/// What is wrong with a response, if the rule's words name its operation. Otherwise that is known
/// only at each call.
fn fault_in_response(rule: &FakeRule, response: &Json) -> Option<String> {
    let [service, operation, ..] = rule.args.as_deref()?.as_slice() else { return None };
    let why = gate_aws::check_response(service.as_str(), operation.as_str(), response).err()?;
    Some(short(&why))
}

impl FileWrite {
    fn compile(
        origin: &Origin,
        raw: &Located<WriteFile>,
        flags: &Flags,
    ) -> Result<Self, ConfigError> {
        let path = match (&raw.flag, raw.position) {
            (Some(flag), None) if is_flag_name(flag) => PathFrom::Flag(flag.clone()),
            (Some(flag), None) => return origin.refuse(raw, &not_a_flag(flag)),
            (None, Some(0)) => {
                return origin
                    .refuse(raw, "there is no position 0; the first is 1 and the last is -1");
            }
            (None, Some(position)) => PathFrom::Word(position, flags.clone()),
            _ => {
                return origin
                    .refuse(raw, "`write` needs either flag = \"--NAME\" or position = N");
            }
        };
        Ok(Self { path, bytes: origin.content("body", &raw.body, &raw.body_file)? })
    }

    /// Where this call names the file, or why it doesn't.
    pub fn path(&self, args: &Args) -> Result<PathArg, String> {
        let place = match &self.path {
            PathFrom::Flag(flag) => args
                .place_of_value(flag)
                .ok_or_else(|| format!("the call gives `{flag}` no value"))?,
            PathFrom::Word(position, flags) => {
                let words = args.words(flags);
                let steps = position.unsigned_abs() as usize - 1;
                let index =
                    if *position > 0 { words.get(steps) } else { words.iter().nth_back(steps) };
                let index =
                    *index.ok_or_else(|| format!("the call has no word at position {position}"))?;
                PathArg { index, skip: 0 }
            }
        };
        Ok(args.past_scheme(place))
    }
}
