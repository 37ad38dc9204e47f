//! The CLI's `--output` formats.

pub mod json;
mod text;
mod yaml;

use crate::json::Json;

/// What the CLI prints for a value. None for a format that is not one of these.
pub fn print(format: &str, value: &Json) -> Option<String> {
    let is_empty = matches!(value, Json::Object(fields) if fields.is_empty());
    Some(match format {
        "json" | "yaml" if is_empty => String::new(),
        "json" => json::indented(value) + "\n",
        "yaml" if value.is_scalar() => json::indented(value) + "\n",
        "yaml" => yaml::print(value),
        "text" => text::print(value),
        _ => return None,
    })
}
