//! `--output text`: a row of scalars for each object, in the order of their keys, and then what the
//! object holds, under its key in capitals.

use std::collections::BTreeSet;

use crate::json::{Fields, Json};
use crate::python;

/// The rows for a value.
pub fn print(value: &Json) -> String {
    let mut text = String::new();
    write(&mut text, value, None);
    text
}

fn write(text: &mut String, value: &Json, label: Option<&str>) {
    match value {
        Json::Object(fields) => object(text, fields, label, &scalar_keys(fields).collect()),
        Json::List(items) if items.iter().any(|item| matches!(item, Json::Object(_))) => {
            // The rows of one list have the same columns.
            let objects = items.iter().filter_map(|item| match item {
                Json::Object(fields) => Some(fields),
                _ => None,
            });
            let columns = objects.flat_map(scalar_keys).collect();
            items.iter().for_each(|item| match item {
                Json::Object(fields) => object(text, fields, label, &columns),
                _ => write(text, item, label),
            });
        }
        Json::List(items) => {
            let scalars = items.iter().filter(|item| item.is_scalar()).map(python::str);
            match label {
                Some(_) => scalars.for_each(|scalar| row(text, label, vec![scalar])),
                None => row(text, None, scalars.collect()),
            }
            items.iter().filter(|item| !item.is_scalar()).for_each(|item| write(text, item, label));
        }
        _ => row(text, None, vec![python::str(value)]),
    }
}

fn scalar_keys(fields: &Fields) -> impl Iterator<Item = &str> {
    fields.iter().filter(|(_, value)| value.is_scalar()).map(|(key, _)| key.as_str())
}

fn object(text: &mut String, fields: &Fields, label: Option<&str>, columns: &BTreeSet<&str>) {
    let cell = |key: &&str| fields.get(*key).map(python::str).unwrap_or_default();
    row(text, label, columns.iter().map(cell).collect());
    let mut held: Vec<_> =
        fields.iter().filter(|(key, _)| !columns.contains(key.as_str())).collect();
    held.sort_by_key(|(key, _)| *key);
    held.into_iter().for_each(|(key, value)| write(text, value, Some(key)));
}

fn row(text: &mut String, label: Option<&str>, cells: Vec<String>) {
    if !cells.is_empty() {
        text.extend(label.map(|label| label.to_uppercase() + "\t"));
        *text += &(cells.join("\t") + "\n");
    }
}
