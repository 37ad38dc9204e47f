//! Finds a `[[fake]]` that no real call can match. As a ban, it would hold whatever the test did.

use gate_config::Glob;
use gate_config::fake::Flag;

use super::flags::{is_flag, is_flag_name, listed, not_a_flag};
use super::strict::is_flag_word;

/// Their first word is always a command.
const WITH_COMMANDS: &str = "aws az bq docker doctl eksctl flyctl gcloud gh git glab gsutil \
    hcloud helm kubectl oci \
    railway terraform vercel wrangler";
/// Services whose operations take no words of their own.
const AWS_SERVICES: &str = "cloudformation dynamodb ec2 ecr ecs eks iam kms logs rds route53 \
    secretsmanager sns sqs ssm sts";

/// Why no call can be to this program, if that is so.
pub fn in_program(program: &str) -> Option<&'static str> {
    match program {
        "gate" => Some("`gate` can't be faked; remove this rule"),
        _ if program.contains(['*', '?']) => {
            Some("`program` is a name and no glob; write a rule for each program")
        }
        _ if program.contains(char::is_uppercase)
            && listed(WITH_COMMANDS, &program.to_lowercase()) =>
        {
            Some("this program's name is in lower case; correct it")
        }
        _ => None,
    }
}

/// Why no call can have this flag, if that is so.
pub fn in_flag(program: &str, name: &str, wanted: &Flag) -> Option<String> {
    if !is_flag_name(name) {
        Some(not_a_flag(name))
    } else if program == "aws" && !name.starts_with("--") {
        Some(format!("every flag of `aws` has two dashes; write \"-{name}\""))
    } else if matches!(wanted, Flag::List(globs) if globs.is_empty()) {
        Some(format!(
            "the list for {name} is empty; write its values, or \"\" for a flag with none"
        ))
    } else {
        None
    }
}

/// Why no call can have these words, if that is so.
pub fn in_words(program: &str, words: &[Glob]) -> Option<String> {
    if !listed(WITH_COMMANDS, program) {
        return None;
    }
    // After a flag, any text may be its value.
    let plain =
        &words[..words.iter().position(|word| is_flag(word.as_str())).unwrap_or(words.len())];
    let commands = plain.iter().take(if program == "aws" { 2 } else { 1 });
    let joined = commands
        .filter(|word| is_several(word))
        .chain(plain.iter().filter(|word| is_flag_word(word) && is_several(word)))
        .next();
    match (joined, plain) {
        (Some(word), _) => Some(advice_to_split(program, word)),
        (_, [first, _, ..]) if first.as_str() == program => {
            Some(format!("`args` starts after the program's name; remove {program:?} from it"))
        }
        (_, [service, operation, ..])
            if program == "aws" && listed(AWS_SERVICES, service.as_str()) =>
        {
            let is_odd =
                operation.as_str().contains(|letter: char| letter.is_uppercase() || letter == '_');
            is_odd.then(|| {
                format!(
                    "`aws` has no operation {:?}; write it like \"delete-vpc\"",
                    operation.as_str()
                )
            })
        }
        _ => None,
    }
}

/// What the model of the AWS CLI lacks, of the names in a ban.
pub fn in_aws_ban<'a>(words: &'a [Glob], flags: impl Iterator<Item = &'a str>) -> Option<String> {
    let is_literal = |word: &&str| !word.contains(['*', '?']);
    let [service, operation, ..] = words else { return None };
    let operation = Some(operation.as_str()).filter(|it| is_literal(it) && !is_flag(it))?;
    let spelled = words.iter().filter_map(|word| word.as_str().split('=').next());
    let flags = flags.chain(spelled.filter(|word| word.starts_with("--")).filter(is_literal));
    let why = gate_aws::check_names(service.as_str(), operation, flags).err()?;
    Some(format!("this ban can never break, since {why}"))
}

/// Whether it looks like the start of a command line, written as one word.
pub fn is_several(word: &Glob) -> bool {
    let is_plain = |letter: char| {
        letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-*".contains(letter)
    };
    word.as_str()
        .split_once(char::is_whitespace)
        .is_some_and(|(first, _)| first.chars().all(is_plain))
}

/// The message for a word that should be several.
pub fn advice_to_split(program: &str, word: &Glob) -> String {
    let parts: Vec<&str> = word.as_str().split_whitespace().collect();
    format!(
        "{:?} is matched against one argument of `{program}`; write {parts:?}, or `?` for a \
            space that is part of one",
        word.as_str()
    )
}
