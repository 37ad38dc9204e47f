//! Tells the calls that may give out a secret with no name to find it by.

use std::sync::LazyLock;

use regex::Regex;

use super::arguments::value_in;
use super::names::{has_a_secrets_name, is_secret};
use crate::passthrough::Exchange;

/// Maps whose keys are the user's own, and often a secret's name.
const SETTINGS: [&str; 2] = ["Variables.value", "Properties.value"];

/// In a word of a command that may give out a secret.
static GIVES_SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)token|passw|secret|credential|decrypt|keys?\b").expect("it is valid")
});

/// Whether its output may have a secret that no name marks.
pub fn may_print_a_secret(exchange: &Exchange) -> bool {
    let Exchange { program, args, unnamed, .. } = exchange;
    let Some(reply) = exchange.reply.as_ref().filter(|it| !it.stdout.is_empty()) else {
        return false;
    };
    let Some(unnamed) = unnamed else {
        return asks_for_a_secret(args) && !(program == "aws" && only_names_files(args));
    };
    let is_query = |arg: &str| {
        arg.starts_with("--q") && arg.split('=').next().is_some_and(|it| "--query".starts_with(it))
    };
    let mut queries = args.iter().enumerate().filter_map(|(index, arg)| {
        (is_query(arg) || args[..index].last().is_some_and(|flag| is_query(flag))).then_some(arg)
    });
    // As in `{"Name": "DB_PASSWORD", "Value": "…"}`, where the name may be asked for or printed.
    let values_are_secret = || {
        args.iter().any(|arg| has_a_secrets_name(value_in(arg)) || arg.starts_with("--with-decr"))
            || has_a_secrets_name(&String::from_utf8_lossy(&reply.stdout))
            || is_about_api_keys(args)
    };
    let is_a_setting = |name: &str| SETTINGS.iter().any(|ending| name.ends_with(ending));
    queries.any(|query| has_a_secrets_name(query))
        || unnamed.iter().any(|name| is_secret(name) || is_a_setting(name))
        || unnamed.iter().any(|name| name.to_lowercase().ends_with("value")) && values_are_secret()
}

/// The same for a file that it wrote. The name of a flag, such as `--key`, says nothing of that.
pub fn may_write_a_secret(exchange: &Exchange) -> bool {
    let mut values =
        exchange.args.iter().map(|arg| value_in(arg)).filter(|it| !it.starts_with('-'));
    exchange.reply.as_ref().is_some_and(|reply| reply.written.is_some())
        && (values.any(|value| GIVES_SECRETS.is_match(value) || has_a_secrets_name(value))
            || exchange.unnamed.is_none() && asks_for_a_secret(&exchange.args))
}

/// Whether `aws` only lists or copies files, whatever those are called.
fn only_names_files(args: &[String]) -> bool {
    let commands = ["ls", "cp", "mv", "rm", "sync", "mb", "rb"];
    args.windows(2).any(|words| words[0] == "s3" && commands.contains(&&*words[1]))
        && !args.iter().any(|arg| arg == "-" || arg.starts_with("/dev/"))
}

/// By a word, or a switch such as `--show-token`. A flag that takes a secret is told by its name.
fn asks_for_a_secret(args: &[String]) -> bool {
    args.iter().any(|arg| GIVES_SECRETS.is_match(arg) && !arg.contains('='))
}

/// API Gateway calls a key's text `value`.
pub fn is_about_api_keys(args: &[String]) -> bool {
    let is_key = |arg: &String| arg.trim_end_matches('s').ends_with("-key");
    args.iter().any(|arg| arg == "apigateway") && args.iter().any(is_key)
}
