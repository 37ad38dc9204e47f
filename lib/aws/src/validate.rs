//! Holds a request's parameters to the model, as botocore does before it sends them. Like botocore,
//! it leaves patterns, greatest values and lists of allowed values to the service.

use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;

use crate::index::Service;
use crate::json::{Fields, Json};
use crate::model::{Shape, ShapeId, Structure};
use crate::refusal::Refusal;
use crate::{python, spelling};

/// What may stand among the numbers of a date, in any case. So may a zone's name, in capitals.
const DATE_WORDS: &str = "january february march april may june july august september october \
    november december jan feb mar apr jun jul aug sep sept oct nov dec monday tuesday wednesday \
    thursday friday saturday sunday mon tue wed thu fri sat sun h hour hours m minute minutes s \
    second seconds a am p pm at on and ad t of st nd rd th utc gmt z";
const LONGEST_ZONE: usize = 5;

/// Go puts a zone's name after the offset.
static ISO_DAY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)^(?<day>[12]\d{3}-\d\d-\d\d)(?:(?<go> [\d:.]+ [-+]\d{4} [A-Z]{3})|T| |$)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Collects what is wrong with one request.
pub struct Validator<'a> {
    service: &'a Service,
    /// Blobs are given in base64, which is the CLI's default.
    is_base64: bool,
    bad_blob: Option<Refusal>,
    faults: Vec<String>,
    /// For the first unknown member.
    hint: Option<String>,
}

impl<'a> Validator<'a> {
    /// A validator that has found nothing yet.
    pub fn new(service: &'a Service, is_base64: bool) -> Self {
        Self { service, is_base64, bad_blob: None, faults: Vec::new(), hint: None }
    }

    /// The CLI's refusal, if anything was found.
    pub fn finish(self) -> Result<(), Refusal> {
        self.bad_blob.map_or(Ok(()), Err)?;
        if self.faults.is_empty() {
            return Ok(());
        }
        let message = format!("Parameter validation failed:\n{}", self.faults.join("\n"));
        let refusal = Refusal::invalid(&message);
        // The list of all members may be long, and the reason has the nearest one.
        let faults = self.faults.iter().filter_map(|fault| fault.split(", must be one of").next());
        let reason = Refusal::invalid(&faults.collect::<Vec<_>>().join("; ")).reason;
        Err(match self.hint {
            Some(hint) => refusal.naming(reason + &hint),
            None => Refusal { reason, ..refusal },
        })
    }

    /// Notes that the structure at `path` lacks a member.
    pub fn missing(&mut self, path: &str, member: &str) {
        self.faults.push(format!("Missing required parameter in {path}: \"{member}\""));
    }

    /// Notes that the structure at `path` has no such member.
    pub fn unknown(&mut self, path: &str, member: &str, structure: &Structure) {
        let names = structure.names().collect::<Vec<_>>().join(", ");
        self.faults
            .push(format!("Unknown parameter in {path}: \"{member}\", must be one of: {names}"));
        self.hint.get_or_insert_with(|| spelling::hint(member, structure.names()));
    }

    /// Checks a value, and all that it holds.
    pub fn check(&mut self, id: ShapeId, path: &str, value: &Json) {
        match (self.service.shape(id), value) {
            (Shape::Document, _)
            | (Shape::Boolean, Json::Bool(_))
            | (Shape::Decoded | Shape::Stream, Json::Text(_))
            | (Shape::Integer(_) | Shape::Float(_), Json::Bool(_))
            | (Shape::Timestamp, Json::Int(_) | Json::Float(_) | Json::Bool(_)) => {}
            (Shape::Timestamp, Json::Text(text)) if may_be_time(text) => {}
            (Shape::Blob, Json::Text(text)) => self.blob(text),
            (Shape::String(least), Json::Text(text)) => {
                self.length(path, text.chars().count(), *least);
            }
            // botocore takes this one as a structure too.
            (Shape::String(_), Json::Object(_)) if path == "CopySource" => {}
            (Shape::Integer(least), Json::Int(_))
            | (Shape::Float(least), Json::Int(_) | Json::Float(_)) => {
                if let Some(least) =
                    least.filter(|least| value.number().is_some_and(|it| it < *least))
                {
                    let value = python::str(value);
                    self.faults.push(format!(
                        "Invalid value for parameter {path}, value: {value}, valid min value: {least}"
                    ));
                }
            }
            (Shape::List(id, least), Json::List(items)) => {
                self.length(path, items.len(), *least);
                for (index, item) in items.iter().enumerate() {
                    self.check(*id, &format!("{path}[{index}]"), item);
                }
            }
            (Shape::Map(key_id, id), Json::Object(fields)) => {
                for (key, value) in fields {
                    self.check(*key_id, &format!("{path} (key: {key})"), &key.as_str().into());
                    self.check(*id, &format!("{path}.{key}"), value);
                }
            }
            (Shape::Structure(structure), Json::Object(fields)) => {
                self.structure(structure, path, fields);
            }
            (shape, _) => self.faults.push(format!(
                "Invalid type for parameter {path}, value: {}, type: <class '{}'>, valid types: {}",
                python::str(value),
                python::type_name(value),
                python_types(shape)
            )),
        }
    }

    fn structure(&mut self, structure: &Structure, path: &str, fields: &Fields) {
        if structure.union && fields.len() != 1 {
            let names = structure.names().collect::<Vec<_>>().join(". ");
            self.faults.push(if fields.is_empty() {
                format!(
                    "Must set one of the following keys for tagged unionstructure {path}: {names}."
                )
            } else {
                format!(
                    "Invalid number of parameters set for tagged union structure {path}. Can only \
                     set one of the following keys: {names}."
                )
            });
        }
        for member in structure.required.iter().filter(|member| !fields.contains_key(*member)) {
            self.missing(path, member);
        }
        for member in fields.keys().filter(|member| structure.member(member).is_none()) {
            self.unknown(path, member, structure);
        }
        for (member, value) in fields {
            if let Some(id) = structure.member(member) {
                self.check(id, &format!("{path}.{member}"), value);
            }
        }
    }

    fn length(&mut self, path: &str, length: usize, least: usize) {
        if length < least {
            self.faults.push(format!(
                "Invalid length for parameter {path}, value: {length}, valid min length: {least}"
            ));
        }
    }

    fn blob(&mut self, text: &str) {
        if !self.is_base64 || self.bad_blob.is_some() || text.is_ascii() && is_padded(text) {
            return;
        }
        let refusal = Refusal::other(&if text.is_ascii() {
            format!("Invalid base64: \"{text}\"")
        } else {
            "string argument should contain only ASCII characters".into()
        });
        let reason = "a blob is not in base64; add `--cli-binary-format raw-in-base64-out`, or \
                      give it with `fileb://`";
        self.bad_blob = Some(Refusal { reason: reason.into(), ..refusal });
    }
}

/// Python's base64 skips what is not in its alphabet, and fails only on a last group that is short.
fn is_padded(text: &str) -> bool {
    let mut in_group = 0;
    let mut padding = 0;
    for byte in text.bytes() {
        if byte == b'=' && in_group >= 2 {
            padding += 1;
            if in_group + padding >= 4 {
                return true;
            }
        } else if byte.is_ascii_alphanumeric() || b"+/".contains(&byte) {
            in_group = (in_group + 1) % 4;
            padding = 0;
        }
    }
    in_group == 0
}

/// The CLI reads dates in very many forms, so this rules out only a word that none of them has, a
/// day that doesn't exist, and what Go's `Time.String` gives.
fn may_be_time(text: &str) -> bool {
    if let Some(parts) = ISO_DAY.captures(text)
        && (parts["day"].parse::<Date>().is_err() || parts.name("go").is_some())
    {
        return false;
    }
    let is_known = |word: &str| {
        word.len() <= LONGEST_ZONE && word.bytes().all(|byte| byte.is_ascii_uppercase())
            || DATE_WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word))
    };
    python::float(text).is_some()
        || !text.trim().is_empty()
            && text.split(|letter: char| !letter.is_ascii_alphabetic()).all(is_known)
}

fn python_types(shape: &Shape) -> &'static str {
    match shape {
        Shape::Boolean => "<class 'bool'>",
        Shape::Timestamp => "<class 'datetime.datetime'>, timestamp-string",
        Shape::Blob | Shape::Stream => "<class 'bytes'>, <class 'bytearray'>, file-like object",
        Shape::String(_) | Shape::Decoded => "<class 'str'>",
        Shape::Integer(_) => "<class 'int'>",
        Shape::Float(_) => "<class 'float'>, <class 'decimal.Decimal'>, <class 'int'>",
        Shape::List(..) => "<class 'list'>, <class 'tuple'>",
        Shape::Map(..) | Shape::Structure(_) | Shape::Document => "<class 'dict'>",
    }
}
