//! How a call to a faked program is logged, and what to tell the author when no rule answers it.

use std::sync::Arc;
use std::time::Duration;

use gate_config::Glob;
use gate_config::fake::Flag;
use gate_report::{Call, LeakKind};

use super::{Explanation, Question, unsearched};
use crate::cli::args::CliCall;
use crate::cli::reply::CliReply;
use crate::cli::rule::CliRule;
use crate::cli::{strict, suggest};
use crate::limits;
use crate::mismatch::Mismatch;
use crate::rules::Rule;
use crate::text::{likeness, short, stored};
use crate::wire::TRIPWIRE_EXIT;

/// A rule for another program is worth naming only if it looks like a typo.
const TYPO_LIKENESS: f64 = 0.6;
const COMPARED_WORDS: usize = 16;

impl CliCall<'_> {
    fn explain_word(&self, rule: &CliRule, index: usize) -> Explanation {
        let wanted = rule.words[index].as_str();
        let words = self.args.words(&rule.flags).into_iter().take(COMPARED_WORDS);
        let words: Vec<&str> = words.map(|index| self.args.texts[index].as_str()).collect();
        let alike = words.iter().map(|word| likeness(word, wanted)).fold(0.0, f64::max);
        let place =
            index.checked_sub(1).map(|before| format!(" after {:?}", rule.words[before].as_str()));
        let place = place.unwrap_or_default();
        let why =
            format!("it wants the word {wanted:?}{place}, and the call's words are {words:?}");
        Explanation { likeness: alike, why }
    }

    fn explain_flag(&self, name: &str, wanted: &Flag) -> Explanation {
        let globs: Vec<&str> = wanted.globs().iter().map(Glob::as_str).collect();
        let values = strict::values(&self.args, name);
        let shown = |texts: &[&str]| match texts {
            [] => "none".into(),
            [text] => format!("{text:?}"),
            _ => format!("{texts:?}"),
        };
        match wanted {
            Flag::Given(false) => {
                Explanation::plain(format!("it wants no {name}, and the call has it"))
            }
            Flag::Given(true) => Explanation::plain(format!(
                "it wants {name}, and the call lacks it or turns it off"
            )),
            _ => Explanation {
                likeness: likeness(&globs.concat(), &values.concat()),
                why: format!(
                    "it wants {name} {}, and the call has {}",
                    shown(&globs),
                    shown(&values)
                ),
            },
        }
    }
}

impl Question for CliCall<'_> {
    type Reply = CliReply;
    const LEAK: LeakKind = LeakKind::Exec;

    fn check<'r>(&self, rule: &'r Rule) -> Result<&'r [Arc<CliReply>], Mismatch> {
        let rule = rule.cli().ok_or(Mismatch::Target)?;
        rule.check(self).map(|()| rule.replies.as_slice())
    }

    fn unsearched(&self, mismatch: Mismatch, is_counted: bool) -> Option<String> {
        match mismatch {
            Mismatch::Content => unsearched(&self.input.stdin, is_counted),
            Mismatch::Files => {
                self.input.files.iter().flatten().find_map(|file| unsearched(file, is_counted))
            }
            _ => None,
        }
    }

    fn outcome(&self, reply: &CliReply) -> (bool, Duration) {
        (reply.is_success() && reply.answer(self).fault.is_none(), reply.delay)
    }

    fn is_pending(&self, reply: &CliReply) -> bool {
        reply.is_real
    }

    fn fault(&self, reply: &CliReply) -> Option<String> {
        let fault = reply.answer(self).fault.as_ref()?;
        Some(format!("can't answer `{}`: {fault}", self.target()))
    }

    fn flaw(&self) -> Option<String> {
        let refusal = (self.program == "aws").then(|| self.for_aws().refusal())??;
        Some(format!("the AWS CLI would refuse this call: {}", short(&refusal.reason)))
    }

    fn record(&self, reply: Option<&CliReply>) -> Call {
        Call {
            program: Some(short(self.program)),
            args: Some(self.args.texts.iter().map(|arg| stored(arg.as_bytes())).collect()),
            stdin: self.input.stdin.stored(),
            exit: Some(reply.map_or(TRIPWIRE_EXIT, |reply| reply.answer(self).output.exit))
                .filter(|_| reply.is_none_or(|reply| !reply.is_real)),
            ..Call::default()
        }
    }

    fn target(&self) -> String {
        let args = self.args.texts.iter().take(limits::TARGET);
        short(&args.fold(self.program.to_string(), |text, arg| text + " " + arg))
    }

    fn explain(&self, rule: &Rule, mismatch: Mismatch) -> Option<Explanation> {
        let rule = rule.cli()?;
        Some(match mismatch {
            Mismatch::Line => Explanation {
                likeness: likeness(&rule.summary(), &self.target()),
                why: "it is `exact`, and the call's arguments differ".into(),
            },
            Mismatch::Word(index) => self.explain_word(rule, index),
            Mismatch::Field(index) => {
                rule.flags.iter().nth(index).map(|(name, flag)| self.explain_flag(name, flag))?
            }
            Mismatch::Content => Explanation::not_found(
                "stdin_matches",
                &rule.stdin_matches,
                format!("the call's {} bytes of stdin", self.input.stdin.bytes.len()),
            )?,
            Mismatch::Files => Explanation::not_found(
                "file_matches",
                &rule.file_matches,
                format!(
                    "the call's readable files ({})",
                    self.input.files.iter().flatten().count()
                ),
            )?,
            _ => {
                let alike = Some(likeness(&rule.program, self.program))
                    .filter(|alike| *alike >= TYPO_LIKENESS)?;
                Explanation {
                    likeness: alike,
                    why: format!("it is for the program `{}`", rule.program),
                }
            }
        })
    }

    fn suggestion(&self) -> Option<String> {
        suggest::rule(&self.args)
    }
}
