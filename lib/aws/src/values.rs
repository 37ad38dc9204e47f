//! Turns the text that a flag is given into a value of its type: from a file, JSON or shorthand.

use crate::index::Service;
use crate::json::{Json, JsonError};
use crate::model::{Flag, Shape, ShapeId, Takes};
use crate::python;
use crate::refusal::Refusal;
use crate::shorthand::{self, Fault};

/// What is at a path that an argument names with `file://` or `fileb://`.
#[derive(Clone, Copy, Debug)]
pub enum File<'a> {
    /// All of its content.
    Read(&'a [u8]),
    /// It can't be opened. This is the system's error number, and its text.
    Unreadable(i32, &'a str),
    /// Nobody knows, as for a pipe.
    Unknown,
}

/// Why a flag gave no value.
pub enum Stop {
    Refused(Refusal),
    /// What the CLI would make of it can't be known, so it is accepted.
    Unknown,
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// Flags whose structures have one member, and may be given as that member's value alone.
const BARE_MEMBERS: [(&str, &str); 8] = [
    ("elb deregister-instances-from-load-balancer", "--instances"),
    ("elb describe-instance-health", "--instances"),
    ("elb register-instances-with-load-balancer", "--instances"),
    ("elb remove-tags", "--tags"),
    ("firehose put-record-batch", "--records"),
    ("workspaces reboot-workspaces", "--reboot-workspace-requests"),
    ("workspaces rebuild-workspaces", "--rebuild-workspace-requests"),
    ("workspaces terminate-workspaces", "--terminate-workspace-requests"),
];

/// The text of the file that a value names, if it names one.
pub fn from_file<'a>(
    flag: &str,
    value: &str,
    files: &dyn Fn(&str) -> File<'a>,
) -> Result<Option<&'a str>, Stop> {
    let Some((scheme @ ("file" | "fileb"), path)) = value.split_once("://") else {
        return Ok(None);
    };
    // The CLI expands these from an environment that is not known here.
    if path.starts_with('~') || path.contains('$') {
        return Err(Stop::Unknown);
    }
    match files(path) {
        File::Read(bytes) if scheme == "file" => str::from_utf8(bytes).map(Some).map_err(|_| {
            let message = format!(
                "Unable to load paramfile ({path}), text contents could not be decoded.  If this is \
                 a binary file, please use the fileb:// prefix instead of the file:// prefix."
            );
            Refusal::unreadable(flag, &message).into()
        }),
        File::Read(_) | File::Unknown => Err(Stop::Unknown),
        File::Unreadable(number, why) => {
            let path = python::quoted(path);
            let message =
                format!("Unable to load paramfile {value}: [Errno {number}] {why}: {path}");
            Err(Refusal::unreadable(flag, &message).into())
        }
    }
}

/// Reads the values of one flag.
pub struct Reader<'a> {
    pub service: &'a Service,
    /// The command's words, joined by spaces.
    pub words: &'a str,
    pub flag: &'a Flag,
}

impl Reader<'_> {
    /// The flag's value, which has yet to be validated.
    pub fn read<'f>(
        &self,
        id: ShapeId,
        texts: &[&str],
        files: &dyn Fn(&str) -> File<'f>,
    ) -> Result<Json, Stop> {
        if let (Shape::Stream, [text]) = (self.service.shape(id), texts)
            && ["file://", "fileb://", "{\""].iter().any(|start| text.starts_with(start))
        {
            let message = "Blob values must be a path to a file.";
            return Err(Refusal::unreadable(&self.flag.name, message).into());
        }
        let loaded = match texts {
            [text] => from_file(&self.flag.name, text, files)?,
            _ => None,
        };
        match (self.service.shape(id), loaded.or(texts.first().copied())) {
            (Shape::List(..), Some(text)) if loaded.is_some() => {
                if text.trim_start().starts_with('[') {
                    self.json(text)
                } else {
                    Err(Stop::Unknown)
                }
            }
            (Shape::List(item, _), _) if self.flag.takes == Takes::Any => {
                self.list(id, *item, texts)
            }
            (Shape::Structure(_), None) => Ok(Json::object([("Value", Json::Bool(true))])),
            (_, None) => Ok(Json::Bool(true)),
            (_, Some(text)) if self.is_shorthand(id, text) => self.structure(id, text),
            (_, Some(text)) => self.plain(id, text),
        }
    }

    fn is_shorthand(&self, id: ShapeId, text: &str) -> bool {
        let is_complex = |id| {
            matches!(self.service.shape(id), Shape::Structure(_) | Shape::List(..) | Shape::Map(..))
        };
        let may_be = match self.service.shape(id) {
            Shape::List(item, _) => is_complex(*item),
            _ => is_complex(id),
        };
        may_be && !self.holds_only_documents(id) && !text.trim_start().starts_with(['[', '{'])
    }

    fn holds_only_documents(&self, id: ShapeId) -> bool {
        match self.service.shape(id) {
            Shape::List(inner, _) | Shape::Map(_, inner) => self.holds_only_documents(*inner),
            shape => matches!(shape, Shape::Document),
        }
    }

    fn list(&self, id: ShapeId, item: ShapeId, texts: &[&str]) -> Result<Json, Stop> {
        let each = |read: &dyn Fn(&str) -> Result<Json, Stop>| {
            texts.iter().map(|text| read(text)).collect::<Result<_, _>>().map(Json::List)
        };
        match (texts, self.service.shape(item)) {
            ([text], _) if text.trim_start().starts_with('[') => self.json(text),
            ([first, ..], shape) if self.is_shorthand(id, first) => match shape {
                Shape::Structure(structure)
                    if structure.members.len() == 1
                        && BARE_MEMBERS.contains(&(self.words, self.flag.name.as_str())) =>
                {
                    each(&|text| Ok(Json::object([(structure.members[0].0.as_str(), text.into())])))
                }
                _ => each(&|text| self.shorthand(item, text)),
            },
            (_, Shape::Integer(_) | Shape::Float(_)) => each(&|text| {
                let fault = Refusal::unreadable(&self.flag.name, texts[0]);
                self.plain(item, text).or(Err(fault.adding("; it takes numbers").into()))
            }),
            _ => each(&|text| self.plain(item, text)),
        }
    }

    fn structure(&self, id: ShapeId, text: &str) -> Result<Json, Stop> {
        // A structure that only wraps a string may be given as that string.
        if let Shape::Structure(structure) = self.service.shape(id)
            && let [(name, inner)] = &structure.members[..]
            && name == "Value"
            && matches!(self.service.shape(*inner), Shape::String(_))
            && !text.contains('=')
        {
            return Ok(Json::object([("Value", text.into())]));
        }
        self.shorthand(id, text)
    }

    /// A value that is no shorthand.
    fn plain(&self, id: ShapeId, text: &str) -> Result<Json, Stop> {
        match (self.service.shape(id), text.trim_start().chars().next()) {
            (Shape::Document, _)
            | (Shape::Structure(_) | Shape::Map(..), Some('{'))
            | (Shape::List(..), Some('[')) => self.json(text),
            (Shape::Structure(_) | Shape::Map(..), _) => {
                Err(Refusal::unreadable(&self.flag.name, &format!("Invalid JSON:\n{text}")).into())
            }
            (Shape::List(..) | Shape::Stream, _) => Err(Stop::Unknown),
            (Shape::Boolean, _) => Ok(Json::Bool(true)),
            (shape, _) => self.scalar(shape, text.into()),
        }
    }

    fn json(&self, text: &str) -> Result<Json, Stop> {
        Json::parse(text).map_err(|error| match error {
            JsonError::Syntax(why) => {
                let message = format!("Invalid JSON: {why}\nJSON received: {text}");
                Refusal::unreadable(&self.flag.name, &message).into()
            }
            JsonError::TooDeep => Stop::Unknown,
        })
    }

    fn shorthand(&self, id: ShapeId, text: &str) -> Result<Json, Stop> {
        match shorthand::parse(text) {
            Ok(value) => self.typed(id, "", value),
            Err(Fault::Syntax(why)) => Err(Refusal::unreadable(&self.flag.name, &why).into()),
            Err(Fault::Unknown) => Err(Stop::Unknown),
        }
    }

    /// Gives the strings of shorthand the types that the model has for them. `member` is the
    /// nearest one that holds the value.
    fn typed(&self, id: ShapeId, member: &str, value: Json) -> Result<Json, Stop> {
        Ok(match (self.service.shape(id), value) {
            (Shape::Document, _) => {
                let message = format!(
                    "Shorthand syntax does not support document types. Use JSON input for \
                     top-level argument to specify nested parameter: {member}"
                );
                return Err(Refusal::unreadable(&self.flag.name, &message).into());
            }
            (Shape::Structure(structure), Json::Object(mut fields)) => {
                for (name, value) in &mut fields {
                    if let Some(id) = structure.member(name) {
                        *value = self.typed(id, name, std::mem::take(value))?;
                    }
                }
                Json::Object(fields)
            }
            (Shape::Map(_, id), Json::Object(mut fields)) => {
                for value in fields.values_mut() {
                    *value = self.typed(*id, member, std::mem::take(value))?;
                }
                Json::Object(fields)
            }
            (Shape::List(id, _), Json::List(items)) => {
                let items = items.into_iter().map(|item| self.typed(*id, member, item));
                Json::List(items.collect::<Result<_, _>>()?)
            }
            // The CLI leaves such an item's strings as they are.
            (Shape::List(..), item) => Json::List(vec![item]),
            (shape, value) => self.scalar(shape, value)?,
        })
    }

    fn scalar(&self, shape: &Shape, value: Json) -> Result<Json, Stop> {
        let Json::Text(text) = &value else { return Ok(value) };
        let flag = &self.flag.name;
        match shape {
            Shape::Integer(_) => {
                python::int(text).map(Json::Int).ok_or_else(|| Refusal::no_int(flag, text).into())
            }
            Shape::Float(_) => python::float(text).map(Json::Float).ok_or_else(|| {
                let message =
                    format!("could not convert string to float: {}", python::quoted(text));
                Refusal::other(&message).adding(&format!(", in {flag}")).into()
            }),
            Shape::Boolean => Ok(text.to_lowercase().parse().map(Json::Bool).unwrap_or(value)),
            _ => Ok(value),
        }
    }
}
