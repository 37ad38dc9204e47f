//! Holds a response to the model, and outlines one.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::index::Service;
use crate::json::{Fields, Json};
use crate::model::{Command, Shape, ShapeId};
use crate::spelling;

/// Structures within each other that an outline shows. Deeper ones would make it pages long.
const OUTLINE_DEPTH: usize = 2;
/// The CLI adds this to a response that it has cut short.
const NEXT_TOKEN: &str = "NextToken";
/// What an SDK or the CLI adds to some responses, and the model lacks.
const ADDED: [&str; 2] = ["ResponseMetadata", "ExpiresString"];

/// The response as the CLI would hold it: in the model's order, with its forms of numbers and times.
/// An error says what the operation never returns.
pub fn conform(
    service: &Service,
    command: &Command,
    id: ShapeId,
    response: &Json,
) -> Result<Json, String> {
    let (Shape::Structure(output), Json::Object(fields)) = (service.shape(id), response) else {
        return fit(service, id, "", response);
    };
    let is_added = |name: &str| {
        output.member(name).is_none()
            && (ADDED.contains(&name) || name == NEXT_TOKEN && command.paging.is_some())
    };
    let (added, own): (Fields, Fields) =
        fields.clone().into_iter().partition(|(name, _)| is_added(name));
    let mut fitted = fit(service, id, "", &Json::Object(own))?;
    if let Json::Object(fields) = &mut fitted {
        fields.extend(added.into_iter().filter(|(name, _)| name != ADDED[0]));
    }
    Ok(fitted)
}

fn fit(service: &Service, id: ShapeId, path: &str, value: &Json) -> Result<Json, String> {
    let below = |name: &str| if path.is_empty() { name.into() } else { format!("{path}.{name}") };
    Ok(match (service.shape(id), value) {
        (Shape::Structure(structure), Json::Object(fields)) => {
            if let Some(name) = fields.keys().find(|name| structure.member(name).is_none()) {
                let mut hint = spelling::hint(name, structure.names());
                if hint.is_empty() {
                    let names = structure.names().collect::<Vec<_>>().join(", ");
                    let names = if names.is_empty() { "none" } else { &names };
                    hint = format!("; its members there are: {names}");
                }
                return Err(format!("never returns `{}`{hint}", below(name)));
            }
            let given = structure.members.iter().filter_map(|(name, id)| {
                Some(
                    fit(service, *id, &below(name), fields.get(name)?).map(|it| (name.clone(), it)),
                )
            });
            Json::Object(given.collect::<Result<_, _>>()?)
        }
        (Shape::Map(_, id), Json::Object(fields)) => {
            let fields = fields.iter().map(|(key, value)| {
                fit(service, *id, &below(key), value).map(|it| (key.clone(), it))
            });
            Json::Object(fields.collect::<Result<_, _>>()?)
        }
        (Shape::List(id, _), Json::List(items)) => {
            let items = items.iter().enumerate();
            let items =
                items.map(|(index, item)| fit(service, *id, &format!("{path}[{index}]"), item));
            Json::List(items.collect::<Result<_, _>>()?)
        }
        (Shape::Timestamp, Json::Text(_) | Json::Int(_) | Json::Float(_)) => {
            in_iso_form(value).map_or_else(|| value.clone(), Json::Text)
        }
        (Shape::Float(_), Json::Int(number)) => Json::Float(*number as f64),
        (Shape::Document | Shape::Decoded, _)
        | (Shape::Boolean, Json::Bool(_))
        | (Shape::Integer(_), Json::Int(_))
        | (Shape::Float(_), Json::Float(_))
        | (Shape::String(_) | Shape::Blob | Shape::Stream, Json::Text(_)) => value.clone(),
        (_, Json::Null) if !path.is_empty() => Json::Null,
        (shape, _) => {
            let what = if path.is_empty() { "its response".into() } else { format!("`{path}`") };
            return Err(format!(
                "returns {what} as {}, and this has a JSON {}",
                kind(shape),
                value.kind()
            ));
        }
    })
}

fn kind(shape: &Shape) -> &'static str {
    match shape {
        Shape::Boolean => "true or false",
        Shape::Timestamp => "a time",
        Shape::Integer(_) => "a whole number",
        Shape::Float(_) => "a number",
        Shape::List(..) => "an array",
        Shape::Map(..) | Shape::Structure(_) => "an object",
        _ => "a string",
    }
}

/// Seconds since 1970, or a time in UTC, as the CLI prints it. None for any other.
fn in_iso_form(value: &Json) -> Option<String> {
    let time = match value {
        Json::Text(text) if text.ends_with('Z') || text.ends_with("+00:00") => text.parse().ok()?,
        _ => Timestamp::from_microsecond((value.number()? * 1e6).round() as i64).ok()?,
    };
    let form = if time.subsec_microsecond() == 0 { "%FT%T+00:00" } else { "%FT%T%.6f+00:00" };
    Some(time.strftime(form).to_string())
}

/// The names of the members that hold text, at any depth below a member called `above`, or below the
/// top with none. The values of a map are called `NAME.value`.
pub fn texts_below(service: &Service, id: ShapeId, above: Option<&str>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut seen = BTreeSet::new();
    let mut open = vec![(id, String::new(), above.is_none())];
    while let Some((id, name, is_below)) = open.pop() {
        let is_below = is_below || above == Some(&name);
        match service.shape(id) {
            Shape::Structure(structure) if seen.insert((id, is_below)) => open
                .extend(structure.members.iter().map(|(name, id)| (*id, name.clone(), is_below))),
            Shape::List(id, _) => open.push((*id, name, is_below)),
            Shape::Map(_, id) => open.push((*id, name + ".value", is_below)),
            Shape::String(_) | Shape::Blob | Shape::Document if is_below => {
                found.insert(name);
            }
            _ => {}
        }
    }
    found
}

/// A response with an empty value for each member, and one item in each list of structures.
pub fn outline(service: &Service, id: ShapeId, depth: usize) -> Json {
    match service.shape(id) {
        Shape::Structure(structure) if depth < OUTLINE_DEPTH => {
            let count = if structure.union { 1 } else { usize::MAX };
            let members = structure.members.iter().take(count);
            let members = members.filter(|(_, id)| !matches!(service.shape(*id), Shape::Stream));
            Json::object(
                members.map(|(name, id)| (name.as_str(), outline(service, *id, depth + 1))),
            )
        }
        Shape::List(id, _) => match outline(service, *id, depth) {
            Json::Object(fields) if !fields.is_empty() => Json::List(vec![Json::Object(fields)]),
            _ => Json::List(Vec::new()),
        },
        Shape::Structure(_) | Shape::Map(..) | Shape::Document | Shape::Decoded => Json::object([]),
        Shape::Boolean => Json::Bool(false),
        Shape::Timestamp => "2000-01-01T00:00:00+00:00".into(),
        Shape::Integer(_) => Json::Int(0),
        Shape::Float(_) => Json::Float(0.0),
        Shape::String(_) | Shape::Blob | Shape::Stream => "".into(),
    }
}
