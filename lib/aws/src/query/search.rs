//! Applies a query to a value.

use std::cmp::Ordering;

use super::functions::{self, Argument, are_equal, order};
use super::syntax::Node;
use crate::json::Json;
use crate::python;

/// What the node makes of the value. An error is the CLI's message.
pub fn search(node: &Node, value: &Json) -> Result<Json, String> {
    Ok(match (node, value) {
        (Node::Current, _) => value.clone(),
        (Node::Literal(literal), _) => literal.clone(),
        (Node::Field(name), _) => value.field(name).cloned().unwrap_or_default(),
        (Node::Index(index), Json::List(items)) => {
            let index = if *index < 0 { index + items.len() as i128 } else { *index };
            usize::try_from(index)
                .ok()
                .and_then(|index| items.get(index))
                .cloned()
                .unwrap_or_default()
        }
        (Node::Slice(parts), Json::List(items)) => slice(items, *parts)?,
        (Node::Values, Json::Object(fields)) => Json::List(fields.values().cloned().collect()),
        (Node::Flatten, Json::List(items)) => flatten(items),
        (Node::Index(_) | Node::Slice(_) | Node::Values | Node::Flatten, _)
        | (Node::List(_) | Node::Object(_), Json::Null) => Json::Null,
        (Node::Chain(first, second), _) => search(second, &search(first, value)?)?,
        (Node::Project(items, filter, each), _) => project(search(items, value)?, filter, each)?,
        (Node::List(nodes), _) => {
            Json::List(nodes.iter().map(|node| search(node, value)).collect::<Result<_, _>>()?)
        }
        (Node::Object(nodes), _) => {
            let fields =
                nodes.iter().map(|(key, node)| search(node, value).map(|it| (key.clone(), it)));
            Json::Object(fields.collect::<Result<_, _>>()?)
        }
        (Node::Or(left, right) | Node::And(left, right), _) => {
            let left = search(left, value)?;
            if is_true(&left) == matches!(node, Node::Or(..)) {
                left
            } else {
                search(right, value)?
            }
        }
        (Node::Not(inner), _) => Json::Bool(!is_true(&search(inner, value)?)),
        (Node::Compare(operator, left, right), _) => {
            compare(operator, &search(left, value)?, &search(right, value)?)?
        }
        (Node::Function(name, args), _) => call(name, args, value)?,
        (Node::Reference(_), _) => return Err("an `&expression` is only for a function".into()),
    })
}

fn is_true(value: &Json) -> bool {
    match value {
        Json::Null | Json::Bool(false) => false,
        Json::Text(text) => !text.is_empty(),
        Json::List(items) => !items.is_empty(),
        Json::Object(fields) => !fields.is_empty(),
        _ => true,
    }
}

fn flatten(items: &[Json]) -> Json {
    let items = items.iter().flat_map(|item| match item {
        Json::List(inner) => inner.as_slice(),
        _ => std::slice::from_ref(item),
    });
    Json::List(items.cloned().collect())
}

fn project(items: Json, filter: &Option<Box<Node>>, each: &Node) -> Result<Json, String> {
    let Json::List(items) = items else { return Ok(Json::Null) };
    let mut results = Vec::new();
    for item in &items {
        if filter.as_ref().map_or(Ok(true), |filter| search(filter, item).map(|it| is_true(&it)))? {
            results.extend(Some(search(each, item)?).filter(|result| *result != Json::Null));
        }
    }
    Ok(Json::List(results))
}

fn slice(items: &[Json], [start, end, step]: [Option<i128>; 3]) -> Result<Json, String> {
    let step = step.unwrap_or(1);
    let length = items.len() as i128;
    // Going backwards, the places are from the last item down to just before the first.
    let shift = i128::from(step < 0);
    let place =
        |at: i128| (if at < 0 { at + length } else { at }).clamp(-shift, length - shift) + shift;
    let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
    let between = |low: Option<i128>, high: Option<i128>| {
        let range = low.map_or(0, place) as usize..high.map_or(length, place) as usize;
        items.get(range).unwrap_or_default().iter()
    };
    Ok(Json::List(match step {
        0 => return Err("slice step cannot be zero".into()),
        1.. => between(start, end).step_by(stride).cloned().collect(),
        _ => between(end, start).rev().step_by(stride).cloned().collect(),
    }))
}

fn compare(operator: &str, left: &Json, right: &Json) -> Result<Json, String> {
    let (mark, holds): (_, fn(Ordering) -> bool) = match operator {
        "lt" => ("<", Ordering::is_lt),
        "lte" => ("<=", Ordering::is_le),
        "gt" => (">", Ordering::is_gt),
        "gte" => (">=", Ordering::is_ge),
        _ => return Ok(Json::Bool(are_equal(left, right) == (operator == "eq"))),
    };
    match (left.kind(), right.kind()) {
        ("number", "number") | ("string", "string") => Ok(Json::Bool(holds(order(left, right)))),
        ("number", "string") | ("string", "number") => Err(format!(
            "'{mark}' not supported between instances of '{}' and '{}'",
            python::type_name(left),
            python::type_name(right)
        )),
        _ => Ok(Json::Null),
    }
}

fn call(name: &str, args: &[Node], value: &Json) -> Result<Json, String> {
    let args = args.iter().map(|node| match node {
        Node::Reference(inner) => Ok(Argument::Expression(Box::new(|item| search(inner, item)))),
        _ => search(node, value).map(Argument::Value),
    });
    functions::call(name, &args.collect::<Result<Vec<_>, _>>()?)
}
