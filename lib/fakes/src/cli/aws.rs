//! What fakes know of the AWS CLI: which flags take a value, and how it words a service's error.

use super::args::{Args, Takes, listed};

/// The exit code of version 2 for an error from a service.
pub const SERVICE_ERROR: u8 = 254;

const GLOBAL_VALUES: &str = "--color --ca-bundle --cli-read-timeout --cli-connect-timeout --cli-binary-format \
    --cli-error-format";
/// The global ones, and those of `aws s3`, whose paths are words that may follow a flag.
const SWITCHES: &str = "--cli-auto-prompt --dryrun --delete --only-show-errors --follow-symlinks --human-readable \
    --summarize --exact-timestamps --size-only --ignore-glacier-warnings --force-glacier-transfer";

pub fn takes(flag: &str, words_before: usize) -> Takes {
    if listed(SWITCHES, flag) {
        Takes::Nothing
    } else if words_before >= 2 || listed(GLOBAL_VALUES, flag) {
        Takes::Value
    } else {
        Takes::Unknown
    }
}

pub fn error_text(code: &str, message: &str, args: &Args) -> String {
    format!("\nAn error occurred ({code}) when calling the {} operation: {message}\n", operation(args))
}

fn operation(args: &Args) -> String {
    let words: Vec<&str> = args.certain_words().take(3).collect();
    let command = match words[..] {
        ["s3", "ls"] => "list-buckets",
        ["s3", "ls" | "sync", ..] => "list-objects-v2",
        ["s3", "cp" | "mv", from] if from.starts_with("s3://") => "head-object",
        ["s3", "cp" | "mv", ..] => "put-object",
        ["s3", "rm", ..] => "delete-object",
        ["s3", "mb", ..] => "create-bucket",
        ["s3", "rb", ..] => "delete-bucket",
        ["ecr", "get-login-password", ..] => "get-authorization-token",
        [_, command, ..] | [command] => command,
        [] => "unknown",
    };
    let capitalized = |part: &str| match part {
        "db" | "mfa" | "saml" | "ssh" => part.to_uppercase(),
        _ => part.chars().take(1).flat_map(char::to_uppercase).chain(part.chars().skip(1)).collect(),
    };
    command.split('-').map(capitalized).collect::<String>().replace("OpenIdConnect", "OpenIDConnect")
}
