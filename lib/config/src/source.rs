//! Reads a text file as people save it, and turns a place in it into an error that shows the line.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;
use std::ops::{Deref, Range};
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

const LARGEST_FILE: u64 = 4 << 20;
const WIDEST_EXCERPT: usize = 160;
const IN_TOMLS_WORDS: [(&str, &str); 10] = [
    ("unknown field", "unknown key"),
    ("unknown variant", "unknown value"),
    ("missing field", "missing key"),
    ("map, expected a sequence", "table, expected a list; a table that can repeat is written [[NAME]]"),
    ("expected a sequence", "expected a list, in [brackets]"),
    ("expected a map", "expected a table, like { KEY = \"VALUE\" }"),
    ("expected u64", "expected a whole number, zero or more"),
    ("expected u32", "expected a whole number, zero or more"),
    ("expected u16", "expected a whole number, up to 65535"),
    ("expected u8", "expected a whole number, up to 255"),
];

/// Bad usage, config or plan: exit 2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError(pub String);

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for ConfigError {}

/// A file's text, under the name that errors give it.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path, name: &str) -> Result<Self, ConfigError> {
        let unreadable = |error| ConfigError(format!("{name}: can't be read: {error}"));
        Self::from_reader(std::fs::File::open(path).map_err(unreadable)?, name)
    }

    /// Accepts UTF-8, and UTF-16 with a byte order mark, with any line ending.
    pub fn from_reader(reader: impl Read, name: &str) -> Result<Self, ConfigError> {
        let refuse = |why: String| ConfigError(format!("{name}: {why}"));
        let mut bytes = Vec::new();
        let read = reader.take(LARGEST_FILE + 1).read_to_end(&mut bytes);
        if read.map_err(|error| refuse(format!("can't be read: {error}")))? as u64 > LARGEST_FILE {
            return Err(refuse(format!("is larger than the limit of {} MiB", LARGEST_FILE >> 20)));
        }
        let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
            let (pairs, odd) = rest.as_chunks::<2>();
            let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
            let text = String::from_utf16(&units).ok().filter(|_| odd.is_empty());
            text.ok_or_else(|| refuse("is not valid UTF-16; save it as UTF-8".into()))
        };
        let text = match bytes.as_slice() {
            [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
            [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
            _ => String::from_utf8(bytes).map_err(|error| {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = valid.iter().filter(|byte| **byte == b'\n').count() + 1;
                ConfigError(format!("{name}:{line}: is not valid UTF-8; save the file as UTF-8"))
            })?,
        };
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { name: name.into(), text })
    }

    pub fn parse_toml<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text)
            .map_err(|error| self.error(error.span().unwrap_or(0..0), with_suggestion(error.message().trim())))
    }

    /// The line of a byte offset, counted from 1.
    pub fn line(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }

    pub fn error(&self, span: Range<usize>, message: impl fmt::Display) -> ConfigError {
        self.error_on_line(self.line(span.start), message)
    }

    pub fn error_on_line(&self, line: usize, message: impl fmt::Display) -> ConfigError {
        let text = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let excerpt: String = text.chars().take(WIDEST_EXCERPT).collect();
        ConfigError(format!("{}:{line}: {message}\n{line:>5} | {excerpt}", self.name))
    }
}

/// The choice that `word` is most likely a slip for.
pub fn did_you_mean<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(&word, choice), choice));
    scored.filter(|(score, _)| *score > 0.78).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// Adds the likely fix to serde's "unknown field `a`, expected one of `b`, `c`".
fn with_suggestion(message: &str) -> String {
    let message =
        IN_TOMLS_WORDS.iter().fold(message.to_owned(), |message, (serdes, ours)| message.replacen(serdes, ours, 1));
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next().filter(|_| message.starts_with("unknown")).and_then(|word| did_you_mean(word, quoted)) {
        Some(choice) => format!("{message}; did you mean `{choice}`?"),
        None => message,
    }
}

/// A value that remembers where in its file it was written.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Located<T>(toml::Spanned<T>);

impl<T> Located<T> {
    /// A value that no file holds.
    pub fn nowhere(value: T) -> Self {
        Self(toml::Spanned::new(0..0, value))
    }

    pub fn span(&self) -> Range<usize> {
        self.0.span()
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_ref()
    }
}

impl<T: schemars::JsonSchema> schemars::JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        generator.subschema_for::<T>()
    }
}
