//! Replaces secrets and account ids, each with one stand-in wherever it stands.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::LazyLock;

use gate_text::secrets::HIDDEN;
use regex::{Captures, Regex};

use super::find::Found;
use crate::passthrough::Exchange;

/// A value this long is replaced even inside another word, and in every call.
const DISTINCTIVE: usize = 8;
/// The ids of emulators and of AWS's examples. Tests name them, and they are nobody's.
const MADE_UP_ACCOUNTS: [&str; 3] = ["123456789012", "000000000000", "111122223333"];
const ACCOUNT_DIGITS: usize = 12;
const FIRST_STAND_IN: u64 = 100_000_000_001;

static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("%[[:xdigit:]]{2}").expect("it is valid"));
static JSON_STRING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\\n]|\\.)*""#).expect("it is valid"));

/// Knows every value of a run that must not be written.
pub struct Scrubber<'a> {
    /// By value. Those of secrets are valid as base64, or as a number if the value is one.
    stand_ins: HashMap<String, String>,
    /// The longest come first, as one may hold another.
    secrets: Vec<String>,
    accounts: Vec<String>,
    hide: &'a dyn Fn(&mut String),
}

impl<'a> Scrubber<'a> {
    /// `hide` replaces the operator's own secrets.
    pub fn new<'e>(
        exchanges: impl Iterator<Item = &'e Exchange>,
        hide: &'a dyn Fn(&mut String),
    ) -> Self {
        let mut this =
            Self { stand_ins: HashMap::new(), secrets: Vec::new(), accounts: Vec::new(), hide };
        for exchange in exchanges {
            let Found { secrets, suspects } = Found::of(exchange);
            texts(exchange).for_each(|text| this.add_accounts(&text));
            let secrets = secrets.into_iter().map(|value| (value, true));
            for (value, is_certain) in secrets.chain(suspects.into_iter().map(|it| (it, false))) {
                this.add_secret(value, is_certain);
            }
        }
        this.secrets.sort_by_key(|value| Reverse(value.len()));
        this
    }

    fn add_accounts(&mut self, text: &str) {
        // In a URL, the marks around one are escaped.
        let unescaped = ESCAPE.replace_all(text, " ");
        for word in unescaped.split(|letter: char| !letter.is_ascii_alphanumeric()) {
            if word.len() == ACCOUNT_DIGITS
                && is_number(word)
                && !MADE_UP_ACCOUNTS.contains(&word)
                && !self.accounts.iter().any(|known| known == word)
            {
                let stand_in = FIRST_STAND_IN + self.accounts.len() as u64;
                self.stand_ins.insert(word.into(), stand_in.to_string());
                self.accounts.push(word.into());
            }
        }
    }

    fn add_secret(&mut self, value: String, is_certain: bool) {
        if MADE_UP_ACCOUNTS.contains(&&*value) || self.accounts.contains(&value) {
            return;
        }
        let start = if is_number(&value) { "9000" } else { "SCRUBBED" };
        let stand_in = format!("{start}{:04}", self.stand_ins.len() + 1);
        self.stand_ins.entry(value.clone()).or_insert(stand_in);
        if (is_certain || value.len() >= DISTINCTIVE) && !self.secrets.contains(&value) {
            self.secrets.push(value);
        }
    }

    /// What a call printed or wrote, fit for a reply.
    pub fn output(&self, text: &str, exchange: &Exchange) -> String {
        let mut own = Found::of(exchange).suspects;
        own.retain(|value| value.len() < DISTINCTIVE);
        let values = self.secrets.iter().chain(&own).chain(&self.accounts);
        let swaps = values.filter_map(|value| Some((&**value, &**self.stand_ins.get(value)?)));
        self.replaced(text, &Vec::from_iter(swaps))
    }

    /// An argument, with [`HIDDEN`] for each secret and a `?` for each digit of an account. It then
    /// matches the real values, and the stand-ins that earlier replies gave.
    pub fn pattern(&self, text: &str) -> String {
        let any_account = "?".repeat(ACCOUNT_DIGITS);
        if self.stand_ins.contains_key(text) && self.accounts.iter().all(|it| it != text) {
            return HIDDEN.into();
        }
        let secrets = self.secrets.iter().map(|value| (&**value, HIDDEN));
        let accounts = self.accounts.iter().map(|value| (&**value, &*any_account));
        self.replaced(text, &Vec::from_iter(secrets.chain(accounts)))
    }

    /// A value may be escaped, in a string of JSON that is itself in one.
    fn replaced(&self, text: &str, swaps: &[(&str, &str)]) -> String {
        let text = JSON_STRING.replace_all(text, |found: &Captures| {
            let escaped = Some(&found[0]).filter(|string| string.contains('\\'));
            let inner = escaped.and_then(|string| serde_json::from_str::<String>(string).ok());
            let changed =
                inner.and_then(|it| Some(self.replaced(&it, swaps)).filter(|new| *new != it));
            changed.map_or(found[0].into(), |new| serde_json::Value::from(new).to_string())
        });
        let mut text =
            swaps.iter().fold(text.into_owned(), |text, (from, to)| swap(text, from, to));
        (self.hide)(&mut text);
        text
    }
}

fn swap(text: String, from: &str, to: &str) -> String {
    let is_in_a_word = |letter: Option<char>| letter.is_some_and(char::is_alphanumeric);
    let mut swapped = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(from) {
        let end = start + from.len();
        let is_whole = !is_in_a_word(text[..start].chars().next_back())
            && !is_in_a_word(text[end..].chars().next());
        if is_whole || from.len() >= DISTINCTIVE {
            swapped.extend([&text[done..start], to]);
            done = end;
        }
    }
    if done == 0 { text } else { swapped + &text[done..] }
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn texts(exchange: &Exchange) -> impl Iterator<Item = String> {
    let outputs = exchange.reply.iter().flat_map(|reply| {
        [&reply.stdout, &reply.stderr].into_iter().chain(reply.written.iter().map(|(_, it)| it))
    });
    exchange.args.iter().cloned().chain(outputs.map(|it| String::from_utf8_lossy(it).into()))
}
