//! Strings that are checked as they are read, so that a bad one is reported on its line.

use std::fmt;
use std::path::{Component, Path};
use std::str::FromStr;
use std::time::Duration;

/// Makes a type that has `FromStr` read from a TOML string.
macro_rules! from_text {
    ($($name:ident),+) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    )+};
}
pub(crate) use from_text;

from_text!(Glob, Name, RelativePath, Size, Time);

/// Matches a whole string: `*` is any run of characters, `?` is one, and the rest is literal.
#[derive(Clone, Debug, PartialEq)]
pub struct Glob {
    text: String,
    matcher: wildmatch::WildMatch,
}

impl Glob {
    /// Any text is a valid glob.
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), matcher: wildmatch::WildMatch::new(text) }
    }

    /// The glob as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it matches the whole of `text`.
    pub fn matches(&self, text: &str) -> bool {
        self.matcher.matches(text)
    }

    /// As a filter of test ids: a substring, or a glob of the whole id or of what follows a `::`.
    pub fn selects(&self, id: &str) -> bool {
        id.contains(&self.text)
            || self.matches(id)
            || id
                .match_indices("::")
                .any(|(at, separator)| self.matches(&id[at + separator.len()..]))
    }
}

impl FromStr for Glob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self::new(text))
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// The name of a program, variable or profile.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub String);

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let odd =
            |letter: char| letter.is_control() || letter.is_whitespace() || "/=[]".contains(letter);
        if matches!(text, "" | "." | "..") || text.len() > 255 || text.contains(odd) {
            return Err(format!(
                "{text:?} is not a plain name; write it with no path, space, bracket or `=`"
            ));
        }
        Ok(Self(text.into()))
    }
}

/// A path that stays inside its folder, with no `.` parts. The folder itself is the empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RelativePath(pub std::path::PathBuf);

impl FromStr for RelativePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = Path::new(text).components().filter(|part| *part != Component::CurDir);
        if text.contains('\0') || parts.clone().any(|part| !matches!(part, Component::Normal(_))) {
            return Err(format!(
                "{text:?} leads outside its folder; write a relative path with no `..`"
            ));
        }
        Ok(Self(parts.collect()))
    }
}

/// A length of time, such as `90s`, `10m` or `30d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
        match humantime::parse_duration(text.trim()) {
            Ok(time) if time <= CENTURY => Ok(Self(time)),
            Ok(_) => Err(format!("{text:?} is longer than the limit of 100 years")),
            Err(error) => Err(format!(
                "{text:?} is not a duration ({error}); write it like \"90s\" or \"10m\""
            )),
        }
    }
}

/// A number of bytes, such as `512MiB` or `2GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (digits, unit) =
            text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
        let unit = match unit.trim().to_lowercase().as_str() {
            "k" | "kb" | "kib" => Some(1u64 << 10),
            "m" | "mb" | "mib" => Some(1 << 20),
            "g" | "gb" | "gib" => Some(1 << 30),
            _ => None,
        };
        let bytes =
            digits.parse::<u64>().ok().zip(unit).and_then(|(count, unit)| count.checked_mul(unit));
        let advice = || format!("{text:?} is not a size; write it like \"512MiB\" or \"2GiB\"");
        bytes.filter(|bytes| *bytes > 0).map(Self).ok_or_else(advice)
    }
}
