//! Makes the parameters of a request out of an operation's flags, and judges them.

use indexmap::IndexMap;

use crate::argv::Parsed;
use crate::index::Service;
use crate::json::{Json, JsonError};
use crate::model::{Command, Shape};
use crate::python;
use crate::refusal::Refusal;
use crate::validate::Validator;
use crate::values::{self, File, Reader, Stop};

/// What `--cli-input-json` may have besides members.
const SETTINGS: [&str; 2] = ["PaginationConfig", "WaiterConfig"];
/// The other names that botocore has for some members.
const ALIASES: [&str; 3] = ["Filters", "fromTime", "returnFields"];

/// The parameters that a call gives.
#[derive(Default)]
pub struct Request {
    /// None for a value that can't be known.
    members: IndexMap<String, Option<Json>>,
    /// It may have members besides these.
    is_open: bool,
}

impl Request {
    /// Reads each flag's value. `words` are the command's, joined by spaces.
    pub fn read<'f>(
        service: &Service,
        words: &str,
        command: &Command,
        given: &Parsed,
        files: &dyn Fn(&str) -> File<'f>,
    ) -> Result<Self, Refusal> {
        let mut request = Self { is_open: given.has("--cli-input-yaml"), ..Self::default() };
        for flag in &command.flags {
            let Some(texts) = given.values(&flag.name) else { continue };
            let value = match (flag.shape, texts) {
                (Some(id), _) => known(Reader { service, words, flag }.read(id, texts, files))?,
                (None, [text]) => {
                    known(values::from_file(&flag.name, text, files)).map(|_| None)?
                }
                (None, _) => None,
            };
            request.members.extend(flag.member.clone().map(|member| (member, value)));
        }
        if let Some(text) = given.value("--cli-input-json") {
            match known(whole_input(text, files))? {
                Some(Json::Object(fields)) => fields.into_iter().for_each(|(member, value)| {
                    request.members.entry(member).or_insert(Some(value));
                }),
                Some(other) => {
                    let found = python::type_name(&other);
                    let why = format!("Invalid type: expecting map, received <class '{found}'>");
                    return Err(Refusal::unreadable("--cli-input-json", &why));
                }
                None => request.is_open = true,
            }
        }
        Ok(request)
    }

    /// Whether the call gives this member.
    pub fn has(&self, member: &str) -> bool {
        self.members.contains_key(member)
    }

    /// Refuses parameters that don't fit the operation.
    pub fn validate(
        &self,
        service: &Service,
        command: &Command,
        is_base64: bool,
    ) -> Result<(), Refusal> {
        let Some(Shape::Structure(input)) = command.input.map(|id| service.shape(id)) else {
            return Ok(());
        };
        let mut validator = Validator::new(service, is_base64);
        let (aliases, unknown): (Vec<&str>, Vec<&str>) = (self.members.keys().map(String::as_str))
            .filter(|member| input.member(member).is_none() && !SETTINGS.contains(member))
            .partition(|member| ALIASES.contains(member));
        if !self.is_open && aliases.is_empty() {
            for member in command.needs.iter().filter(|member| !self.has(member)) {
                validator.missing("input", member);
            }
        }
        unknown.iter().for_each(|member| validator.unknown("input", member, input));
        for (member, value) in &self.members {
            if let (Some(id), Some(value)) = (input.member(member), value) {
                validator.check(id, member, value);
            }
        }
        validator.finish()
    }
}

fn known<T>(read: Result<T, Stop>) -> Result<Option<T>, Refusal> {
    match read {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Unknown) => Ok(None),
        Err(Stop::Refused(refusal)) => Err(refusal),
    }
}

fn whole_input<'f>(text: &str, files: &dyn Fn(&str) -> File<'f>) -> Result<Json, Stop> {
    let loaded = values::from_file("--cli-input-json", text, files)?;
    Json::parse(loaded.unwrap_or(text)).map_err(|error| match error {
        JsonError::Syntax(why) => Refusal::unreadable("cli-input-json", "Invalid JSON received.")
            .adding(&format!(" {why}"))
            .into(),
        JsonError::TooDeep => Stop::Unknown,
    })
}
