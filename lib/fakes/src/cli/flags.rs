//! What a flag looks like, and which ones are known to take a value.

const TAKE_A_VALUE: &str = "--profile --region --output --query --endpoint-url --project --zone --location --format \
    --filter --namespace --context --kubeconfig --subscription --resource-group --account --config --cluster --name \
    --repo --title --body --message --description --label --selector --token --timeout";
const TAKE_NONE: &str = "--debug --verbose --quiet --force --yes --dry-run --recursive --all --help";

const AWS_GLOBAL_VALUES: &str = "--color --ca-bundle --cli-read-timeout --cli-connect-timeout --cli-binary-format \
    --cli-error-format";
/// The global ones, and those of `aws s3`, whose paths are words that may follow a flag.
const AWS_SWITCHES: &str = "--cli-auto-prompt --dryrun --delete --only-show-errors --follow-symlinks --human-readable \
    --summarize --exact-timestamps --size-only --ignore-glacier-warnings --force-glacier-transfer";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Takes {
    Value,
    Nothing,
    Unknown,
}

pub fn is_flag(text: &str) -> bool {
    let name = text.split('=').next().unwrap_or_default();
    let bare = name.strip_prefix("--").or(name.strip_prefix('-').filter(|bare| bare.parse::<f64>().is_err()));
    bare.is_some_and(|bare| bare.starts_with(char::is_alphanumeric) && !bare.contains(char::is_whitespace))
}

pub fn is_flag_name(text: &str) -> bool {
    is_flag(text) && !text.contains('=')
}

pub fn not_a_flag(text: &str) -> String {
    format!("{text:?} is not a flag's name; write it with its dashes and no value, like \"--name\"")
}

pub fn takes(program: &str, flag: &str, words_before: usize) -> Takes {
    if flag.starts_with("--no-") || listed(TAKE_NONE, flag) {
        Takes::Nothing
    } else if listed(TAKE_A_VALUE, flag) {
        Takes::Value
    } else if program == "aws" {
        aws_takes(flag, words_before)
    } else {
        Takes::Unknown
    }
}

fn aws_takes(flag: &str, words_before: usize) -> Takes {
    if listed(AWS_SWITCHES, flag) {
        Takes::Nothing
    } else if words_before >= 2 || listed(AWS_GLOBAL_VALUES, flag) {
        Takes::Value
    } else {
        Takes::Unknown
    }
}

fn listed(list: &str, flag: &str) -> bool {
    list.split(' ').any(|listed| listed == flag)
}
