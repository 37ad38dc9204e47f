//! Sorts arguments into flags and words, as Python's `argparse` does. The CLI makes a pass for each
//! word of a command, and hands what one pass doesn't know to the next.

use crate::model::{Flag, Number, Takes};
use crate::python;
use crate::refusal::Refusal;

/// What one pass found.
#[derive(Default)]
pub struct Parsed<'a> {
    /// In order, repeats too.
    given: Vec<(&'a Flag, Vec<&'a str>)>,
    /// The word after the command's own, if one was asked for.
    pub next_word: Option<&'a str>,
    /// The arguments that were a flag's whole name, and nothing more.
    in_full: Vec<&'a str>,
    /// What no flag took.
    pub rest: Vec<&'a str>,
}

impl<'a> Parsed<'a> {
    /// The flag's values where it was last given.
    pub fn values(&self, name: &str) -> Option<&[&'a str]> {
        self.given.iter().rfind(|(flag, _)| flag.name == name).map(|(_, values)| values.as_slice())
    }

    /// The first of those.
    pub fn value(&self, name: &str) -> Option<&'a str> {
        self.values(name)?.first().copied()
    }

    /// The value of a flag that the CLI turns into a number only when it uses it.
    pub fn whole_number(&self, name: &str) -> Result<Option<i128>, Refusal> {
        let read = |text| python::int(text).ok_or_else(|| Refusal::no_int(name, text));
        self.value(name).map(read).transpose()
    }

    /// Whether the flag was given.
    pub fn has(&self, name: &str) -> bool {
        self.values(name).is_some()
    }

    /// Whether it was given under its whole name, and with no `=`.
    pub fn has_in_full(&self, name: &str) -> bool {
        self.in_full.contains(&name)
    }

    /// Refuses a call that lacks one of these flags that is required.
    pub fn require<'f>(&self, flags: impl Iterator<Item = &'f Flag>) -> Result<(), Refusal> {
        let missing = flags.filter(|flag| flag.required && !self.has(&flag.name));
        let missing: Vec<&str> = missing.map(|flag| flag.name.as_str()).collect();
        if missing.is_empty() { Ok(()) } else { Err(lacks(&missing.join(", "))) }
    }

    fn take(&mut self, flag: &'a Flag, values: &[&'a str]) -> Result<(), Refusal> {
        for value in values {
            let wanted = match flag.number {
                Some(Number::Int) if python::int(value).is_none() => Some("int"),
                Some(Number::Float) if python::float(value).is_none() => Some("float"),
                _ => None,
            };
            if let Some(wanted) = wanted {
                let value = python::quoted(value);
                return Err(misused(flag, &format!("invalid {wanted} value: {value}")));
            }
            if !flag.choices.is_empty() && !flag.choices.iter().any(|choice| choice == value) {
                let choices: Vec<&str> = flag.choices.iter().map(String::as_str).collect();
                return Err(Refusal::bad_choice(&flag.name, value, &choices));
            }
        }
        self.given.push((flag, values.to_vec()));
        Ok(())
    }
}

/// The refusal of a call without these arguments.
pub fn lacks(names: &str) -> Refusal {
    Refusal::usage(&format!("the following arguments are required: {names}"))
}

fn misused(flag: &Flag, why: &str) -> Refusal {
    Refusal::usage(&format!("argument {}: {why}", flag.name))
}

/// Reads `flags` out of the arguments. With `wants_word`, it also takes the first spare word.
pub fn parse<'a>(
    flags: &'a [Flag],
    args: &[&'a str],
    wants_word: bool,
) -> Result<Parsed<'a>, Refusal> {
    let meanings: Vec<Option<Vec<&Flag>>> = args.iter().map(|arg| meanings(flags, arg)).collect();
    let plain_from = |at: usize| {
        &args[at..at + meanings[at..].iter().take_while(|meaning| meaning.is_none()).count()]
    };
    let mut words = flags.iter().filter(|flag| !flag.name.starts_with('-')).peekable();
    let mut parsed = Parsed::default();
    let mut at = 0;
    while let Some(arg) = args.get(at) {
        match meanings[at].as_deref() {
            None => {
                let mut run = plain_from(at);
                at += run.len();
                while let Some((word, count)) =
                    words.peek().and_then(|word| Some((*word, count_of(word.takes, run.len())?)))
                    && !run.is_empty()
                {
                    parsed.take(word, &run[..count])?;
                    run = &run[count..];
                    words.next();
                }
                if wants_word && parsed.next_word.is_none() {
                    parsed.next_word = run.split_off_first().copied();
                }
                parsed.rest.extend(run);
            }
            Some([]) => {
                parsed.rest.push(arg);
                at += 1;
            }
            Some([flag]) => {
                parsed.in_full.extend((flag.name == *arg).then_some(*arg));
                at += 1;
                if let Some((_, value)) = arg.split_once('=') {
                    if count_of(flag.takes, 1) == Some(0) {
                        let why = format!("ignored explicit argument {}", python::quoted(value));
                        return Err(misused(flag, &why));
                    }
                    count_of(flag.takes, 1).ok_or_else(|| too_few(flag))?;
                    parsed.take(flag, &[value])?;
                } else {
                    let run = plain_from(at);
                    let count = count_of(flag.takes, run.len()).ok_or_else(|| too_few(flag))?;
                    parsed.take(flag, &run[..count])?;
                    at += count;
                }
            }
            Some(several) => {
                let names: Vec<&str> = several.iter().map(|flag| flag.name.as_str()).collect();
                let names = names.join(", ");
                return Err(Refusal::usage(&format!(
                    "ambiguous option: {arg} could match {names}"
                )));
            }
        }
    }
    Ok(parsed)
}

/// The flags that an argument may be, or be short for. None if it is a word or a value.
fn meanings<'a>(flags: &'a [Flag], arg: &str) -> Option<Vec<&'a Flag>> {
    let body = arg.strip_prefix('-').filter(|body| !body.is_empty())?;
    let name = arg.split_once('=').map_or(arg, |(name, _)| name);
    let found: Vec<&Flag> = match flags.iter().find(|flag| flag.name == name) {
        Some(flag) => vec![flag],
        None => flags.iter().filter(|flag| flag.name.starts_with(name)).collect(),
    };
    let (whole, fraction) = body.split_once('.').unwrap_or(("", body));
    let is_number =
        !fraction.is_empty() && whole.chars().chain(fraction.chars()).all(char::is_numeric);
    (!found.is_empty() || !is_number && !arg.contains(' ')).then_some(found)
}

/// How many it takes of the arguments that are there. None if they are too few.
fn count_of(takes: Takes, available: usize) -> Option<usize> {
    let count = match takes {
        Takes::Nothing => 0,
        Takes::One => 1,
        Takes::Two => 2,
        Takes::AtMostOne => available.min(1),
        Takes::Any => available,
        Takes::AtLeastOne => available.max(1),
    };
    (count <= available).then_some(count)
}

fn too_few(flag: &Flag) -> Refusal {
    let wanted = match flag.takes {
        Takes::Two => "2 arguments",
        Takes::AtLeastOne => "at least one argument",
        _ => "one argument",
    };
    misused(flag, &format!("expected {wanted}"))
}
