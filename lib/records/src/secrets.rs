//! Recognises a secret by its key's name or by its look. A check that cries wolf gets turned off, so
//! there is no guessing by entropy: records are full of hashes and ids.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::problems::FileProblems;
use crate::{Kind, show};

pub const HIDDEN: &str = "[hidden]";

// These keep a long line of near misses, or a long key over a long list, from taking quadratic time.
const LONGEST_NAME: usize = 100;
const LONGEST_VALUE: usize = 1000;

/// Shapes that only secrets have. Each has no group of its own, so a group's number names its shape.
const LOOKS: [(&str, &str); 12] = [
    ("an AWS access key", r"(?:AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)"),
    ("a GitHub token", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{30,}"),
    ("a GitLab token", r"glpat-[A-Za-z0-9_-]{20,}"),
    ("a Slack token", r"xox[abeprs]-[0-9][A-Za-z0-9-]{16,}|hooks\.slack\.com/services/T[A-Za-z0-9/]{24,}"),
    ("a Google key", r"(?:AIza|ya29\.)[A-Za-z0-9_-]{35,}"),
    ("a Stripe key", r"[sr]k_live_[A-Za-z0-9]{16,}"),
    ("an API key", r"sk-(?:ant|proj|svcacct|or)-[A-Za-z0-9_-]{20,}|sk-[A-Za-z0-9]{32,}"),
    ("a registry token", r"(?:npm|hf|dop_v1)_[A-Za-z0-9]{34,}|pypi-AgE[A-Za-z0-9_-]{30,}"),
    ("a JSON Web Token", r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}"),
    ("a private key", r"BEGIN [A-Z ]*PRIVATE KEY(?s:.*)"),
    ("a bearer token", r"[Bb]earer [A-Za-z._~+/-]*[0-9][A-Za-z0-9._~+/=-]{15,}"),
    ("a password in a URL", r#"[a-z0-9]+://[!-~&&[^/:@"]]*:[!-~&&[^/@"$<{*\[]][!-~&&[^/@"]]{2,}@"#),
];

/// How the names of secrets end, once case and separators are gone.
const NAME_ENDINGS: &str = "password passwd passphrase secret secretstring token credential credentials authorization \
    apikey accesskey secretkey privatekey signingkey encryptionkey masterkey accountkey authkey";

/// Tokens that page or deduplicate requests, and grant nothing.
const HARMLESS_TOKENS: &str = "next page pagination continuation starting forward backward client request \
    idempotency creation change sync resume lock cancellation eos bos pad unk stop";

/// What people write where a secret is absent.
const NOT_VALUES: &str = "none null true false unset empty required optional missing invalid expired changeme todo";

static LOOK: LazyLock<Regex> = LazyLock::new(|| {
    let groups: Vec<String> = LOOKS.iter().map(|(_, pattern)| format!("({pattern})")).collect();
    Regex::new(&format!(r"(?-u:\b)(?:{})", groups.join("|"))).expect("the patterns are valid")
});

/// The end of what may be a secret's name, and the `=`, `:` or space after it.
static NAME_END: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"(?i-u:pass(?:wo?r?d|phrase)?|pwd|secret|string|token|credentials?|authorization|key)";
    Regex::new(&format!(r#"{word}(?:\\?["'])?(?:[ \t]*[=:][ \t]*|[ \t]+)"#)).expect("the pattern is valid")
});

pub fn is_secret_name(name: &str) -> bool {
    if name.len() > LONGEST_VALUE {
        return false;
    }
    let name = name.to_ascii_lowercase();
    let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
    let harmless = |start: &str| HARMLESS_TOKENS.split(' ').any(|word| start.ends_with(word));
    let named = NAME_ENDINGS.split(' ').any(|ending| letters.ends_with(ending))
        || ["_pass", "-pass", "_pwd"].iter().any(|ending| name.ends_with(ending));
    named && !letters.strip_suffix("token").is_some_and(harmless)
}

/// Whether a value under a secret's name is the secret, and not a blank, a mask or a reference.
fn is_real(value: &str) -> bool {
    let value = value.trim();
    let lower = value.to_ascii_lowercase();
    let all = |allowed: fn(char) -> bool| value.chars().all(allowed);
    let variable = |name: &str| name.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_');
    let references = ["<", "${", "$(", "{{", "[", "arn:", "~/", "./", "../", "your", "env:", "ssm:", "vault:"];
    !(value.len() < 4
        || NOT_VALUES.split(' ').any(|word| lower == word)
        || references.iter().any(|start| lower.starts_with(start))
        || ["***", "redacted", "://"].iter().any(|part| lower.contains(part))
        || all(|letter| "xX.-•".contains(letter))
        || (value.starts_with('/') && (value.contains('.') || lower == value))
        || (value.contains(['$', '_']) && variable(value.trim_start_matches('$'))))
}

/// A bare number under `token` is a count, but under `password` it is a PIN.
fn is_count(name: &str) -> bool {
    !name.to_ascii_lowercase().contains("pass")
}

pub fn look(text: &str) -> Option<&'static str> {
    // Asking for groups is slow, and most text has no match.
    let groups = LOOK.is_match(text).then(|| LOOK.captures(text))??;
    LOOKS.iter().zip(groups.iter().skip(1)).find_map(|((what, _), group)| group.map(|_| *what))
}

/// Each `NAME=value`, `"name": "value"` and `--name value` in free text that gives away a secret.
fn assignments(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    NAME_END.find_iter(text).filter_map(move |found| {
        let word = found.as_str().trim_end_matches(|letter: char| !letter.is_ascii_alphabetic());
        let separator = &found.as_str()[word.len()..];
        let before = text[..found.start()].bytes().rev().take(LONGEST_NAME);
        let name_start =
            found.start() - before.take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)).count();
        let name = &text[name_start..found.start() + word.len()];
        let marked = separator.contains(['=', ':']) || name.starts_with("--");
        // In an ARN, `:secret:` is followed by the secret's name.
        let in_arn = separator == ":" && text[..name_start].ends_with(':');
        if in_arn || !(marked || name.contains('_')) || !is_secret_name(name) {
            return None;
        }
        let rest = &text[found.end()..];
        let rest = rest.strip_prefix("Basic ").or_else(|| rest.strip_prefix("Bearer ")).unwrap_or(rest);
        let opening = ["\\\"", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote));
        let rest = &rest[opening.map_or(0, str::len)..];
        let ends = |letter: char| match opening {
            Some(quote) => quote.ends_with(letter) || letter == '\n',
            None => letter.is_whitespace() || "\"'&;,".contains(letter),
        };
        let length = rest.chars().take(LONGEST_VALUE).take_while(|letter| !ends(*letter)).map(char::len_utf8).sum();
        let value = rest[..length].trim_end_matches('\\');
        // In "bad token: connection refused", the next word is prose.
        let alone = text[..name_start].trim_end().is_empty() && rest[length..].trim_start().is_empty();
        let wordy = value.trim_end_matches(['.', ':', ')']).chars().all(char::is_alphabetic);
        let prose = match marked {
            true => opening.is_none() && separator.contains(':') && wordy && !alone,
            false => wordy || value.len() < 16,
        };
        let syntax = opening.is_none() && (value.starts_with(['{', '=', ':']) || value.starts_with("--"));
        let count = opening.is_none() && value.trim_end_matches('}').parse::<u32>().is_ok() && is_count(name);
        let start = text.len() - rest.len();
        (is_real(value) && !prose && !syntax && !count).then_some((name, start..start + value.len()))
    })
}

/// The text, with whatever seems to be a secret replaced.
pub fn hide(text: &str) -> String {
    let text = LOOK.replace_all(text, HIDDEN);
    let (mut shown, mut done) = (String::new(), 0);
    for (_, value) in assignments(&text) {
        if value.start >= done {
            shown.extend([&text[done..value.start], HIDDEN]);
        }
        done = done.max(value.end);
    }
    shown + &text[done..]
}

fn describe(text: &str) -> Option<String> {
    let by_look = look(text).map(|what| format!("what looks like {what}"));
    by_look.or_else(|| assignments(text).next().map(|(name, _)| format!("a value for {}", show::key(name))))
}

pub fn scan_line(line: &str, problems: &mut FileProblems) {
    if let Some(what) = describe(line) {
        problems.add(Kind::Secret, format!("holds {what}"));
    }
}

pub fn scan_document(document: &Value, problems: &mut FileProblems) {
    scan(document, "", &mut Vec::new(), problems);
}

/// `name` is what the value goes by: its key, the flag before it, or the `name` beside it.
fn scan(value: &Value, name: &str, place: &mut Vec<String>, problems: &mut FileProblems) {
    let by_name = || "a secret, going by its name".to_owned();
    let mut descend = |step: String, name: &str, child: &Value| {
        place.push(step);
        scan(child, name, place, problems);
        place.pop();
    };
    let found = match value {
        Value::String(text) => describe(text).or_else(|| (is_secret_name(name) && is_real(text)).then(by_name)),
        Value::Number(number) => {
            (is_secret_name(name) && !is_count(name) && is_real(&number.to_string())).then(by_name)
        }
        Value::Array(items) => {
            let mut flag = None;
            for (index, item) in items.iter().enumerate() {
                let is_flag = item.as_str().filter(|word| word.starts_with("--"));
                descend(index.to_string(), flag.filter(|_| is_flag.is_none()).unwrap_or(name), item);
                flag = is_flag.filter(|word| !word.contains('='));
            }
            None
        }
        Value::Object(members) => {
            let label =
                || ["name", "Name", "key", "Key", "ParameterKey"].iter().find_map(|key| members.get(*key)?.as_str());
            for (key, child) in members {
                let labelled = matches!(key.as_str(), "value" | "Value" | "ParameterValue").then(label).flatten();
                descend(key.clone(), labelled.unwrap_or(key), child);
            }
            members.keys().find_map(|key| look(key)).map(|what| format!("a key that looks like {what}"))
        }
        Value::Null | Value::Bool(_) => None,
    };
    if let Some(what) = found {
        problems.add(Kind::Secret, format!("{} holds {what}", show::pointer(place)));
    }
}
