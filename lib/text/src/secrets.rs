//! Recognises a secret by its key's name or by its look. A check with many false alarms gets turned
//! off, so there is no guessing by entropy: records are full of hashes and ids.

use std::sync::LazyLock;

use regex::{Match, Regex};

/// What is shown in place of a secret.
pub const HIDDEN: &str = "[hidden]";

// These keep a long line of near misses, or a long key over a long list, from taking quadratic
// time.
const LONGEST_NAME: usize = 100;
const LONGEST_VALUE: usize = 1000;

/// Shapes that only secrets have. Each has no group of its own, so a group's number names its
/// shape.
const LOOKS: [(&str, &str); 12] = [
    ("an AWS access key", r"(?:AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)"),
    ("a GitHub token", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{30,}"),
    ("a GitLab token", r"glpat-[A-Za-z0-9_-]{20,}"),
    (
        "a Slack token",
        r"xox[abeprs]-[0-9][A-Za-z0-9-]{16,}|hooks\.slack\.com/services/T[A-Za-z0-9/]{24,}",
    ),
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
const NAME_ENDINGS: &str = "password passwd passphrase secret secretstring token credential \
    credentials authorization apikey accesskey secretkey privatekey signingkey \
    encryptionkey masterkey accountkey authkey";

/// Tokens that page or deduplicate requests, and grant nothing.
const HARMLESS_TOKENS: &str = "next page pagination continuation starting forward backward \
    client request idempotency creation change sync resume lock cancellation eos bos pad unk stop";

/// What people write where a secret is absent.
const NOT_VALUES: &str =
    "none null true false unset empty required optional missing invalid expired changeme todo";

static LOOK: LazyLock<Regex> = LazyLock::new(|| {
    let groups: Vec<String> = LOOKS.iter().map(|(_, pattern)| format!("({pattern})")).collect();
    Regex::new(&format!(r"(?-u:\b)(?:{})", groups.join("|"))).expect("the patterns are valid")
});

/// The end of what may be a secret's name, and the `=`, `:` or space after it.
static NAME_END: LazyLock<Regex> = LazyLock::new(|| {
    let word =
        r"(?i-u:pass(?:wo?r?d|phrase)?|pwd|secret|string|token|credentials?|authorization|key)";
    Regex::new(&format!(r#"{word}(?:\\?["'])?(?:[ \t]*[=:][ \t]*|[ \t]+)"#))
        .expect("the pattern is valid")
});

/// Whether a key, variable or flag of this name would hold a secret.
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
pub fn is_real(value: &str) -> bool {
    let value = value.trim();
    let lower = value.to_ascii_lowercase();
    let all = |allowed: fn(char) -> bool| value.chars().all(allowed);
    let variable =
        |name: &str| name.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_');
    let references =
        ["<", "${", "$(", "{{", "[", "arn:", "~/", "./", "../", "your", "env:", "ssm:", "vault:"];
    !(value.len() < 4
        || NOT_VALUES.split(' ').any(|word| lower == word)
        || references.iter().any(|start| lower.starts_with(start))
        || ["***", "redacted", "://"].iter().any(|part| lower.contains(part))
        || all(|letter| "xX.-•".contains(letter))
        || (value.starts_with('/') && (value.contains('.') || lower == value))
        || (value.contains(['$', '_']) && variable(value.trim_start_matches('$'))))
}

/// A bare number under `token` is a count, but under `password` it is a PIN.
pub fn is_count(name: &str) -> bool {
    !name.to_ascii_lowercase().contains("pass")
}

/// What kind of secret the text holds, such as "a GitHub token", going by its shape alone.
pub fn look(text: &str) -> Option<&'static str> {
    // Asking for groups is slow, and most text has no match.
    if !LOOK.is_match(text) {
        return None;
    }
    let groups = LOOK.captures(text)?;
    LOOKS.iter().zip(groups.iter().skip(1)).find_map(|((what, _), group)| group.map(|_| *what))
}

/// A `NAME=value`, `"name": "value"` or `--name value` in free text.
pub struct Assignment<'a> {
    /// The secret's name, as written.
    pub name: &'a str,
    separator: &'a str,
    value: &'a str,
    value_start: usize,
    quoted: bool,
    /// The text on either side.
    before: &'a str,
    after: &'a str,
}

impl<'a> Assignment<'a> {
    /// Reads the name and the value around a match of `NAME_END`. None unless the name is a
    /// secret's.
    fn around(name_end: Match<'a>, text: &'a str) -> Option<Self> {
        let word = name_end.as_str().trim_end_matches(|letter: char| !letter.is_ascii_alphabetic());
        let earlier = text[..name_end.start()].bytes().rev().take(LONGEST_NAME);
        let name_start = name_end.start()
            - earlier
                .take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
                .count();
        let name = &text[name_start..name_end.start() + word.len()];
        if !is_secret_name(name) {
            return None;
        }

        let rest = &text[name_end.end()..];
        let rest =
            rest.strip_prefix("Basic ").or_else(|| rest.strip_prefix("Bearer ")).unwrap_or(rest);
        let opening = ["\\\"", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote));
        let rest = &rest[opening.map_or(0, str::len)..];
        let ends = |letter: char| match opening {
            Some(quote) => quote.ends_with(letter) || letter == '\n',
            None => letter.is_whitespace() || "\"'&;,".contains(letter),
        };
        let length = rest
            .chars()
            .take(LONGEST_VALUE)
            .take_while(|letter| !ends(*letter))
            .map(char::len_utf8)
            .sum();
        Some(Self {
            name,
            separator: &name_end.as_str()[word.len()..],
            value: rest[..length].trim_end_matches('\\'),
            value_start: text.len() - rest.len(),
            quoted: opening.is_some(),
            before: &text[..name_start],
            after: &rest[length..],
        })
    }

    fn gives_away_a_secret(&self) -> bool {
        let value = self.value;
        // In an ARN, `:secret:` is followed by the secret's name.
        let in_arn = self.separator == ":" && self.before.ends_with(':');
        let syntax =
            !self.quoted && (value.starts_with(['{', '=', ':']) || value.starts_with("--"));
        let count = !self.quoted
            && value.trim_end_matches('}').parse::<u32>().is_ok()
            && is_count(self.name);
        !in_arn && !syntax && !count && !self.is_prose() && is_real(value)
    }

    /// As in "bad token: connection refused".
    fn is_prose(&self) -> bool {
        let wordy = self.value.trim_end_matches(['.', ':', ')']).chars().all(char::is_alphabetic);
        if self.separator.contains(['=', ':']) || self.name.starts_with("--") {
            let alone = self.before.trim_end().is_empty() && self.after.trim_start().is_empty();
            !self.quoted && self.separator.contains(':') && wordy && !alone
        } else {
            !self.name.contains('_') || wordy || self.value.len() < 16
        }
    }
}

/// The assignments in a text that give away a secret.
pub fn assignments(text: &str) -> impl Iterator<Item = Assignment<'_>> {
    let named =
        NAME_END.find_iter(text).filter_map(move |name_end| Assignment::around(name_end, text));
    named.filter(Assignment::gives_away_a_secret)
}

/// Each part of the text that seems to be a secret.
pub fn found_in(text: &str) -> impl Iterator<Item = &str> {
    let by_look = LOOK.find_iter(text).map(|found| found.as_str());
    by_look.chain(assignments(text).map(|assignment| assignment.value))
}

/// The text, with whatever seems to be a secret replaced.
pub fn hide(text: &str) -> String {
    let text = LOOK.replace_all(text, HIDDEN);
    let mut shown = String::new();
    let mut done = 0;
    for Assignment { value, value_start, .. } in assignments(&text) {
        if value_start >= done {
            shown.extend([&text[done..value_start], HIDDEN]);
        }
        done = done.max(value_start + value.len());
    }
    shown + &text[done..]
}
