//! Finds the secrets on a command line, by their flags and by the names before them.

use std::sync::LazyLock;

use regex::{Match, Regex};

use super::names::{is_no_secret, is_secret};

/// In an argument, as in `Variables={DB_PASSWORD=…}`. Its value may have any other mark.
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([\w-]+)=([^,{}]+)").expect("it is valid"));

/// The start of an argument whose rest is or has a secret. No value is cut out of that, since its end
/// can't be told for sure.
pub fn before_a_secret(args: &[String], index: usize) -> Option<&str> {
    let arg = &args[index];
    let whole = secret_value(args, index).filter(|value| !is_no_secret(value));
    let start = whole.map(|value| arg.len() - value.len());
    Some(&arg[..start.or_else(|| Some(assigned(arg).next()?.start()))?])
}

/// The values that an argument gives to secrets' names.
pub fn assigned(arg: &str) -> impl Iterator<Item = Match<'_>> {
    let pairs = ASSIGNMENT.captures_iter(arg).filter(|pair| is_secret(&pair[1]));
    pairs.filter_map(|pair| pair.get(2)).filter(|value| !is_no_secret(value.as_str()))
}

/// An argument, without the `--flag=` that it may start with.
pub fn value_in(arg: &str) -> &str {
    arg.split_once('=').filter(|_| arg.starts_with('-')).map_or(arg, |(_, value)| value)
}

/// The value in an argument, if its flag takes a secret.
pub fn secret_value(args: &[String], index: usize) -> Option<&str> {
    let (arg, before) = (&args[index], &args[..index]);
    // As in `aws configure set aws_secret_access_key VALUE`.
    let setting = before.last().filter(|word| word.contains('_') && is_secret(word));
    // A list may follow a flag whose name is a plural.
    let last_flag = before.iter().rposition(|word| word.starts_with('-'));
    let last_flag = last_flag.filter(|at| at + 1 == index || args[*at].ends_with('s'));
    let (flag, value) = match arg.split_once('=').filter(|_| arg.starts_with('-')) {
        Some(pair) => pair,
        None if arg.starts_with("--") => return None,
        None => (setting.or(last_flag.map(|at| &args[at]))?.as_str(), arg.as_str()),
    };
    let says_secret = |arg: &String| value_in(arg) == "SecureString" || is_secret(value_in(arg));
    let takes_a_secret = match flag {
        _ if flag.contains('=') => false,
        "--plaintext" | "--secret-binary" => true,
        "--value" | "--body" => args.iter().any(says_secret),
        _ => is_secret(flag),
    };
    takes_a_secret.then_some(value)
}
