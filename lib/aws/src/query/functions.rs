//! JMESPath's functions, and how it compares values.

use std::cmp::Ordering;

use crate::json::Json;
use crate::{output, python};

/// The types of each function's arguments, as messages list them. `...` repeats the last one.
const SIGNATURES: [(&str, &[&str]); 26] = [
    ("abs", &["number"]),
    ("avg", &["array-number"]),
    ("ceil", &["number"]),
    ("contains", &["array string", ANY]),
    ("ends_with", &["string", "string"]),
    ("floor", &["number"]),
    ("join", &["string", "array-string"]),
    ("keys", &["object"]),
    ("length", &["string array object"]),
    ("map", &["expref", "array"]),
    ("max", &["array-number array-string"]),
    ("max_by", &["array", "expref"]),
    ("merge", &["object", MORE]),
    ("min", &["array-number array-string"]),
    ("min_by", &["array", "expref"]),
    ("not_null", &[ANY, MORE]),
    ("reverse", &["array string"]),
    ("sort", &["array-string array-number"]),
    ("sort_by", &["array", "expref"]),
    ("starts_with", &["string", "string"]),
    ("sum", &["array-number"]),
    ("to_array", &[ANY]),
    ("to_number", &[ANY]),
    ("to_string", &[ANY]),
    ("type", &[ANY]),
    ("values", &["object"]),
];
const ANY: &str = "null boolean number string array object";
const MORE: &str = "...";

/// What a function applies to each item.
pub type Expression<'a> = Box<dyn Fn(&Json) -> Result<Json, String> + 'a>;

/// What a function is given.
pub enum Argument<'a> {
    Value(Json),
    Expression(Expression<'a>),
}

/// Whether two values are the same, with 1 the same as 1.0.
pub fn are_equal(left: &Json, right: &Json) -> bool {
    match (left, right) {
        (Json::Int(_), Json::Float(_)) | (Json::Float(_), Json::Int(_)) => {
            left.number() == right.number()
        }
        (Json::List(left), Json::List(right)) => {
            left.len() == right.len()
                && left.iter().zip(right).all(|(left, right)| are_equal(left, right))
        }
        (Json::Object(left), Json::Object(right)) => {
            let is_in_right =
                |(key, value)| right.get::<String>(key).is_some_and(|it| are_equal(value, it));
            left.len() == right.len() && left.iter().all(is_in_right)
        }
        _ => left == right,
    }
}

/// The order of two strings, or of two numbers.
pub fn order(left: &Json, right: &Json) -> Ordering {
    // Adding zero makes -0.0 the same as 0.0.
    let number = |value: &Json| value.number().unwrap_or_default() + 0.0;
    match (left, right) {
        (Json::Text(left), Json::Text(right)) => left.cmp(right),
        _ => number(left).total_cmp(&number(right)),
    }
}

/// The types of a function's arguments, if it can be called with this many.
pub fn signature(name: &str, count: usize) -> Result<&'static [&'static str], String> {
    let found = SIGNATURES.iter().find(|(known, _)| *known == name);
    let (_, types) = found.ok_or_else(|| format!("Unknown function: {name}()"))?;
    let wanted = match types.strip_suffix(&[MORE]) {
        Some(types) if count > 0 => return Ok(types),
        Some(_) => "at least 1 argument".into(),
        None if count == types.len() => return Ok(types),
        None if types.len() == 1 => "1 argument".into(),
        None => format!("{} arguments", types.len()),
    };
    Err(format!("Expected {wanted} for function {name}(), received {count}"))
}

fn wrong_type(name: &str, value: &Json, found: &str, wanted: &str) -> String {
    let wanted = python::repr(&Json::List(wanted.split(' ').map(Json::from).collect()));
    let value = python::str(value);
    format!(
        "In function {name}(), invalid type for value: {value}, expected one of: {wanted}, \
         received: \"{found}\""
    )
}

fn check_type(name: &str, argument: &Argument, wanted: &str) -> Result<(), String> {
    let allows = |kind: &str| wanted.split(' ').any(|wanted| wanted == kind);
    match argument {
        Argument::Expression(_) if allows("expref") => Ok(()),
        Argument::Expression(_) => Err(wrong_type(name, &"&…".into(), "expref", wanted)),
        Argument::Value(Json::List(items)) if wanted.starts_with("array-") => {
            let is_odd = |item: &&Json| {
                !allows(&format!("array-{}", item.kind()))
                    || wanted.contains(' ') && item.kind() != items[0].kind()
            };
            let odd = items.iter().find(is_odd);
            odd.map_or(Ok(()), |item| Err(wrong_type(name, item, python::type_name(item), wanted)))
        }
        Argument::Value(value) if allows(value.kind()) => Ok(()),
        Argument::Value(value) => Err(wrong_type(name, value, value.kind(), wanted)),
    }
}

/// Calls a function. An error is the CLI's message.
pub fn call(name: &str, args: &[Argument]) -> Result<Json, String> {
    for (argument, wanted) in args.iter().zip(signature(name, args.len())?) {
        check_type(name, argument, wanted)?;
    }
    match args {
        [Argument::Expression(each), Argument::Value(Json::List(items))] => {
            items.iter().map(each).collect::<Result<_, _>>().map(Json::List)
        }
        [Argument::Value(Json::List(items)), Argument::Expression(key)] => by_key(name, items, key),
        _ => {
            let values = args.iter().filter_map(|argument| match argument {
                Argument::Value(value) => Some(value),
                Argument::Expression(_) => None,
            });
            of_values(name, &values.collect::<Vec<_>>())
        }
    }
}

fn of_values(name: &str, args: &[&Json]) -> Result<Json, String> {
    Ok(match (name, args) {
        ("abs", [Json::Int(number)]) => Json::Int(number.saturating_abs()),
        ("abs", [Json::Float(number)]) => Json::Float(number.abs()),
        ("ceil", [Json::Float(number)]) => Json::Int(number.ceil() as i128),
        ("floor", [Json::Float(number)]) => Json::Int(number.floor() as i128),
        ("avg", [Json::List(items)]) if items.is_empty() => Json::Null,
        ("avg", [Json::List(items)]) => {
            Json::Float(sum(items).number().unwrap_or_default() / items.len() as f64)
        }
        ("sum", [Json::List(items)]) => sum(items),
        ("contains", [Json::List(items), wanted]) => {
            Json::Bool(items.iter().any(|item| are_equal(item, wanted)))
        }
        ("contains", [Json::Text(text), Json::Text(part)]) => Json::Bool(text.contains(part)),
        ("contains", [_, other]) => {
            let found = python::type_name(other);
            return Err(format!("'in <string>' requires string as left operand, not {found}"));
        }
        ("starts_with", [Json::Text(text), Json::Text(part)]) => Json::Bool(text.starts_with(part)),
        ("ends_with", [Json::Text(text), Json::Text(part)]) => Json::Bool(text.ends_with(part)),
        ("join", [Json::Text(glue), Json::List(items)]) => {
            Json::Text(items.iter().map(python::str).collect::<Vec<_>>().join(glue))
        }
        ("keys", [Json::Object(fields)]) => {
            Json::List(fields.keys().cloned().map(Json::Text).collect())
        }
        ("values", [Json::Object(fields)]) => Json::List(fields.values().cloned().collect()),
        ("length", [Json::Text(text)]) => Json::Int(text.chars().count() as i128),
        ("length", [Json::List(items)]) => Json::Int(items.len() as i128),
        ("length", [Json::Object(fields)]) => Json::Int(fields.len() as i128),
        ("max" | "min" | "sort", [Json::List(items)]) => ranked(name, items, items),
        ("merge", _) => {
            let fields = args.iter().map(|arg| match arg {
                Json::Object(fields) => Ok(fields.clone()),
                _ => Err(wrong_type(name, arg, arg.kind(), "object")),
            });
            Json::Object(fields.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
        }
        ("not_null", _) => {
            args.iter().copied().find(|arg| **arg != Json::Null).cloned().unwrap_or_default()
        }
        ("reverse", [Json::Text(text)]) => Json::Text(text.chars().rev().collect()),
        ("reverse", [Json::List(items)]) => Json::List(items.iter().rev().cloned().collect()),
        ("to_array", [value]) if value.kind() != "array" => Json::List(vec![(*value).clone()]),
        ("to_number", [Json::Text(text)]) => python::int(text)
            .map(Json::Int)
            .or(python::float(text).map(Json::Float))
            .unwrap_or_default(),
        ("to_number", [value]) if value.kind() != "number" => Json::Null,
        ("to_string", [value]) if value.kind() != "string" => {
            Json::Text(output::json::compact(value))
        }
        ("type", [value]) => value.kind().into(),
        // What is left needs no change, such as the `ceil` of a whole number.
        _ => args[0].clone(),
    })
}

fn sum(items: &[Json]) -> Json {
    items.iter().fold(Json::Int(0), |total, item| match (&total, item) {
        (Json::Int(total), Json::Int(item)) => Json::Int(total.saturating_add(*item)),
        _ => Json::Float(total.number().into_iter().chain(item.number()).sum()),
    })
}

fn by_key(name: &str, items: &[Json], key: &Expression) -> Result<Json, String> {
    let keys: Vec<Json> = items.iter().map(key).collect::<Result<_, _>>()?;
    let Some(first) = keys.first() else { return Ok(ranked(name, items, &keys)) };
    let is_sort = name == "sort_by";
    if is_sort && !matches!(first.kind(), "number" | "string") {
        return Err(wrong_type(name, &items[0], first.kind(), "string number"));
    }
    let is_odd =
        |key: &&Json| key.kind() != first.kind() || !matches!(key.kind(), "number" | "string");
    match keys.iter().find(is_odd) {
        Some(odd) => Err(wrong_type(
            name,
            odd,
            odd.kind(),
            if is_sort { first.kind() } else { "number string" },
        )),
        None => Ok(ranked(name, items, &keys)),
    }
}

/// The items in the order of their keys, or the first with the least or greatest key.
fn ranked(name: &str, items: &[Json], keys: &[Json]) -> Json {
    let mut pairs: Vec<(&Json, &Json)> = keys.iter().zip(items).collect();
    let is_max = name.starts_with("max");
    pairs.sort_by(|one, other| if is_max { order(other.0, one.0) } else { order(one.0, other.0) });
    let mut items = pairs.into_iter().map(|(_, item)| item.clone());
    if name.starts_with("sort") {
        Json::List(items.collect())
    } else {
        items.next().unwrap_or_default()
    }
}
