//! How a ban reads a call: it matches if the call may say what the rule does.

use gate_config::Glob;
use gate_config::fake::Flag;

use super::args::{CliCall, Flags, Given, file_scheme};
use super::flags::{Takes, rest_of_group};
use super::strict::is_flag_word;
use crate::content::any_part;
use crate::mismatch::Mismatch;

/// The AWS CLI takes the value of any other flag from these.
const AWS_INPUTS: [&str; 2] = ["--cli-input-json", "--cli-input-yaml"];

/// Whether the call may have these words and flags.
pub fn check(call: &CliCall, words: &[Glob], flags: &Flags) -> Result<(), Mismatch> {
    find_words(call, words, flags)?;
    let unmet = flags.iter().position(|(name, wanted)| match wanted {
        Flag::Given(true) => !is_given(call, name),
        Flag::Given(false) => call.args.is_on(name),
        _ => !wanted.globs().iter().any(|glob| has_value(call, name, glob)),
    });
    unmet.map_or(Ok(()), |index| Err(Mismatch::Field(index)))
}

/// Words must come in order, but a flag that is spelled among them may be anywhere.
fn find_words(call: &CliCall, words: &[Glob], flags: &Flags) -> Result<(), Mismatch> {
    let args = &call.args;
    let mut unread = 0..args.texts.len();
    let mut flag = None;
    for (at, word) in words.iter().enumerate() {
        let as_flag = match word.as_str().split_once('=') {
            _ if !is_flag_word(word) => false,
            Some((name, value)) => has_value(call, name, &Glob::new(value)),
            None => is_given(call, word.as_str()),
        };
        if as_flag {
            flag = Some(word.as_str());
        } else if !flag.is_some_and(|name| has_value(call, name, word)) {
            flag = None;
            let as_word = |index: &usize| {
                (args.is_word(*index, flags) || is_flag_word(word))
                    && word.matches(&args.texts[*index])
            };
            unread.find(as_word).ok_or(Mismatch::Word(at))?;
        }
    }
    Ok(())
}

/// `name` may be a glob, if it is spelled in `args`.
fn places<'r, 'a>(call: &'r CliCall<'a>, name: &'r str) -> impl Iterator<Item = &'r Given<'a>> {
    let glob = Glob::new(name);
    call.args
        .meaning(name)
        .chain(call.args.flags.iter().filter(move |given| glob.matches(given.name)))
}

fn is_given(call: &CliCall, name: &str) -> bool {
    places(call, name).next().is_some()
        || inputs(call).any(|input| holds(call, input, &key_of(name)))
}

fn has_value(call: &CliCall, name: &str, glob: &Glob) -> bool {
    let is_among = |given: &Given| {
        let mut values = given.values();
        if given.takes == Takes::Unknown && given.name.starts_with("--") {
            values.extend(given.following.iter().map(String::as_str));
        }
        values.extend(
            rest_of_group(&call.args.texts[given.index], name).filter(|rest| !rest.is_empty()),
        );
        values.extend(given.may_be_bare().then_some(""));
        values.into_iter().any(|value| holds(call, value, &|part| glob.matches(part)))
    };
    let is_in = |input: &str| {
        holds(call, input, &key_of(name)) && holds(call, input, &|part| glob.matches(part))
    };
    places(call, name).any(is_among) || inputs(call).any(is_in)
}

fn inputs<'r>(call: &'r CliCall) -> impl Iterator<Item = &'r str> {
    AWS_INPUTS.into_iter().flat_map(|name| call.args.meaning(name)).flat_map(|given| given.values())
}

/// Tells whether a key of an input, such as `InstanceIds`, stands for the flag `--instance-ids`.
fn key_of(name: &str) -> impl Fn(&str) -> bool {
    let key = name.replace('-', "");
    move |part| part.eq_ignore_ascii_case(&key)
}

/// Searches a value, and the call's files if it names one. A file that was not read whole may hold
/// anything.
fn holds(call: &CliCall, value: &str, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    let mut files = call.input.files.iter().flatten().filter(|_| file_scheme(value).is_some());
    any_part(value, is_wanted)
        || files.any(|file| {
            file.cut || file.open || any_part(&String::from_utf8_lossy(&file.bytes), is_wanted)
        })
}
