//! Finds an `[[http]]` that no real request can match. As a ban, it would hold whatever the test
//! did.

use gate_config::{Glob, Pattern};

use super::host::is_plain;

/// Why no request can have this path, if that is so.
pub fn in_path(path: &str, is_ban: bool) -> Option<&'static str> {
    if !path.starts_with(['/', '*']) {
        Some("a path starts with `/`; add it")
    } else if path.split_once('?').is_some_and(|(_, rest)| rest.contains('=')) {
        Some("`path` never sees the query; move that to `query_matches`")
    } else if path.contains(' ') && !is_ban {
        Some("a path is matched as it was sent; write a space as `%20`")
    } else {
        None
    }
}

/// In upper case.
pub fn in_method(method: &str) -> Option<&'static str> {
    match method {
        "CONNECT" => {
            Some("rules see the requests inside a tunnel, and not its CONNECT; remove `method`")
        }
        _ if method == "*" || is_name(method) => None,
        _ => Some("`method` is one name, such as \"POST\"; write a rule for each"),
    }
}

/// Why no request can have this header, if that is so.
pub fn in_header(name: &str, value: &Glob) -> Option<String> {
    let value = value.as_str();
    if !is_name(name) {
        Some(format!("{name:?} is not a header's name; write it with no colon or wildcard"))
    } else if value.trim() != value || value.contains('\n') {
        Some(format!("no value of {name} has a line break, or a space at either end; remove it"))
    } else {
        None
    }
}

/// Why no query can match this regex, if that is so.
pub fn in_query(pattern: &Pattern) -> Option<&'static str> {
    pattern
        .as_str()
        .starts_with(r"^\?")
        .then_some("the query starts after the `?`; remove it from `query_matches`")
}

fn is_name(text: &str) -> bool {
    text.chars().all(is_plain)
}
