//! What a test sent, and the smaller values that a program may read out of it: the items of a
//! list, and the fields of JSON or of `k=v,k=v`.

use gate_config::Pattern;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::limits;

/// The start of a body, stdin or file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub bytes: Vec<u8>,
    /// Whether there was more.
    pub cut: bool,
    /// Whether its writer had not finished when the wait for it ended.
    pub open: bool,
}

impl Content {
    /// Appends what fits within the limit, and notes if more came.
    pub fn push(&mut self, more: &[u8]) {
        let space = limits::CONTENT.saturating_sub(self.bytes.len());
        self.bytes.extend_from_slice(&more[..more.len().min(space)]);
        self.cut |= more.len() > space;
    }

    /// Whether the pattern is in it; see [`holds`].
    pub fn holds(&self, pattern: &Pattern, is_ban: bool) -> bool {
        holds(&String::from_utf8_lossy(&self.bytes), pattern, is_ban)
    }

    /// What the call log keeps of it; None if it is empty.
    pub fn stored(&self) -> Option<String> {
        (!self.bytes.is_empty()).then(|| crate::text::stored(&self.bytes))
    }
}

/// Whether the pattern is in the text. A ban also looks with the escapes of JSON or a form decoded.
pub fn holds(text: &str, pattern: &Pattern, is_ban: bool) -> bool {
    let is_match = |text: &str| pattern.is_match(text);
    is_match(text)
        || is_ban && (is_match(&decoded(&text.replace('+', " "))) || any_in_json(text, &is_match))
}

/// With each `%XX` read.
pub fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The items of a JSON array. One that is no string is given as JSON.
pub fn json_list(text: &str) -> Option<Vec<String>> {
    let items: Vec<Value> = serde_json::from_str(text).ok()?;
    Some(
        items
            .iter()
            .map(|item| item.as_str().map_or_else(|| item.to_string(), String::from))
            .collect(),
    )
}

/// Whether the whole text, or anything that a program may read out of it, is wanted.
pub fn any_part(text: &str, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    let any_between = |marks: &str| {
        let parts = text
            .split(|letter| marks.contains(letter))
            .map(|part| part.trim().trim_start_matches("- "));
        parts.filter(|part| !part.is_empty()).any(is_wanted)
    };
    let in_yaml = || {
        text.lines().filter_map(|line| {
            line.trim_end().split_once(": ").or(line.strip_suffix(':').map(|key| (key, "")))
        })
    };
    is_wanted(text)
        || any_between(",")
        || any_between(",=[]{}\"'\n")
        || any_in_json(text, is_wanted)
        || in_yaml().any(|(key, value)| {
            is_wanted(key.trim()) || (!value.is_empty() && is_wanted(value.trim()))
        })
}

/// Whether the text is JSON with a wanted string or number, once its escapes are read.
pub fn any_in_json(text: &str, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    serde_json::from_str(text).is_ok_and(|value| any_leaf(&value, is_wanted))
}

fn any_leaf(value: &Value, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| any_leaf(item, is_wanted)),
        Value::Object(fields) => fields.values().any(|field| any_leaf(field, is_wanted)),
        Value::String(text) => is_wanted(text),
        other => is_wanted(&other.to_string()),
    }
}
