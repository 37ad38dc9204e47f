//! JSON as Python writes it.

use crate::json::Json;
use crate::python;

/// With four spaces for each level, and no newline at the end.
pub fn indented(value: &Json) -> String {
    let mut text = String::new();
    write(&mut text, value, Some(0));
    text
}

/// With no spaces, and only ASCII.
pub fn compact(value: &Json) -> String {
    let mut text = String::new();
    write(&mut text, value, None);
    let escaped = text.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    escaped.collect()
}

/// With no `depth`, it is all on one line.
fn write(text: &mut String, value: &Json, depth: Option<usize>) {
    let (marks, entries): (_, Vec<(Option<&String>, &Json)>) = match value {
        Json::List(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Json::Object(fields) => {
            (['{', '}'], fields.iter().map(|(key, it)| (Some(key), it)).collect())
        }
        _ => return *text += &scalar(value),
    };
    let new_line = |text: &mut String, depth: Option<usize>| {
        text.extend(depth.map(|depth| format!("\n{}", "    ".repeat(depth))));
    };
    let inner = depth.map(|depth| depth + 1);
    text.push(marks[0]);
    for (index, (key, value)) in entries.iter().enumerate() {
        text.extend((index > 0).then_some(','));
        new_line(text, inner);
        if let Some(key) = key {
            *text += &quoted(key);
            *text += if depth.is_some() { ": " } else { ":" };
        }
        write(text, value, inner);
    }
    new_line(text, depth.filter(|_| !entries.is_empty()));
    text.push(marks[1]);
}

fn scalar(value: &Json) -> String {
    match value {
        Json::Null => "null".into(),
        Json::Bool(truth) => truth.to_string(),
        Json::Text(text) => quoted(text),
        _ => python::repr(value).replace("nan", "NaN").replace("inf", "Infinity"),
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
