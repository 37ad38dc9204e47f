//! How Python reads numbers and shows values, which the CLI's output and messages depend on.

use crate::json::Json;

/// Python's `int(text)`.
pub fn int(text: &str) -> Option<i128> {
    without_underscores(text)?.parse().ok()
}

/// Python's `float(text)`.
pub fn float(text: &str) -> Option<f64> {
    without_underscores(text)?.parse().ok()
}

/// None unless each stands between digits.
fn without_underscores(text: &str) -> Option<String> {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let is_inside =
        |(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    text.match_indices('_').all(is_inside).then(|| text.trim().replace('_', ""))
}

/// Python's `str(value)`.
pub fn str(value: &Json) -> String {
    match value {
        Json::Text(text) => text.clone(),
        _ => repr(value),
    }
}

/// Python's `repr(value)`.
pub fn repr(value: &Json) -> String {
    match value {
        Json::Null => "None".into(),
        Json::Bool(true) => "True".into(),
        Json::Bool(false) => "False".into(),
        Json::Int(number) => number.to_string(),
        Json::Float(number) => float_repr(*number),
        Json::Text(text) => quoted(text),
        Json::List(items) => format!("[{}]", items.iter().map(repr).collect::<Vec<_>>().join(", ")),
        Json::Object(fields) => {
            let pairs =
                fields.iter().map(|(key, value)| format!("{}: {}", quoted(key), repr(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
    }
}

/// Python's `repr` of a string.
pub fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut shown = String::from(quote);
    for letter in text.chars() {
        match letter {
            '\\' | '\n' | '\r' | '\t' => shown.extend(letter.escape_default()),
            _ if letter == quote => shown.extend(['\\', quote]),
            _ if letter.is_control() => shown += &format!("\\x{:02x}", u32::from(letter)),
            _ => shown.push(letter),
        }
    }
    shown.push(quote);
    shown
}

/// Rust's `{:?}` picks the same digits, and turns to an exponent at the same sizes.
fn float_repr(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => text,
    }
}

/// The name of the value's type in Python.
pub fn type_name(value: &Json) -> &'static str {
    match value {
        Json::Null => "NoneType",
        Json::Bool(_) => "bool",
        Json::Int(_) => "int",
        Json::Float(_) => "float",
        Json::Text(_) => "str",
        Json::List(_) => "list",
        Json::Object(_) => "dict",
    }
}
