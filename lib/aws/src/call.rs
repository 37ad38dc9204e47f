//! One command line, read as the CLI reads it: the global flags, then a word at a time.

use std::collections::BTreeSet;

use crate::argv::{self, Parsed};
use crate::index::{self, ROOT, Service};
use crate::json::Json;
use crate::model::{Command, Flag, Kind, Shape, ShapeId};
use crate::paging::{self, Window};
use crate::query::{self, Picked, Query};
use crate::refusal::Refusal;
use crate::request::Request;
use crate::values::File;
use crate::{custom, output, response, spelling};

/// What a call depends on besides its arguments. The CLI's settings are taken to be its defaults.
pub struct Context<'a> {
    /// What is at a path, as an argument writes it after `file://` or `fileb://`.
    pub files: &'a dyn Fn(&str) -> File<'a>,
    /// The caller's `AWS_DEFAULT_OUTPUT`.
    pub default_output: Option<&'a str>,
}

impl Default for Context<'_> {
    fn default() -> Self {
        Self { files: &|_| File::Unknown, default_output: None }
    }
}

/// Why a response is not printed.
#[derive(Clone, Debug, PartialEq)]
pub enum Unprintable {
    /// The CLI would fail on it, because of `--query`.
    Refused(Refusal),
    /// It is not what this call could get, or the call asks for what the gate can't do.
    Unfit(String),
}

/// A call to the AWS CLI.
#[derive(Default)]
pub struct Call {
    refusal: Option<Refusal>,
    service: Option<&'static Service>,
    /// Those that name the command, joined by spaces. The last may be unknown to the model.
    pub(crate) words: String,
    pub(crate) command: Option<&'static Command>,
    /// It only prints help, a version or a skeleton.
    sends_nothing: bool,
    /// Those of `aws s3`.
    pub(crate) paths: Vec<String>,
    pub(crate) is_recursive: bool,
    pub(crate) error_format: Option<String>,
    format: String,
    query: Option<Result<Query, Unprintable>>,
    window: Option<Window>,
}

impl Call {
    /// Reads the arguments that follow `aws`.
    pub fn read(args: &[String], context: &Context) -> Self {
        let args: Vec<&str> = args.iter().map(String::as_str).collect();
        let format = context.default_output.filter(|format| !format.is_empty());
        let mut call = Self { format: format.unwrap_or("json").into(), ..Self::default() };
        // What follows `--` is read differently by each version of Python.
        let end = args.iter().position(|arg| *arg == "--");
        let read = call.read_globals(&args[..end.unwrap_or(args.len())], context);
        call.refusal = read.err().filter(|_| end.is_none());
        call
    }

    /// How the CLI would refuse the call, if it surely would.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// The JSON of a response with an empty value for each member, down to the members of its
    /// lists' items. None unless the command prints the API's response, in a format that the gate has.
    pub fn outline(&self) -> Option<String> {
        let (service, command, id) = self.response_shape()?;
        let mut outline = response::outline(service, id, 0);
        if self.format != "off" {
            output::print(&self.format, &outline)?;
        }
        // The blob goes to that file.
        if let (Shape::Structure(output), Json::Object(fields)) = (service.shape(id), &mut outline)
            && command.flags.iter().any(|flag| flag.name == "outfile")
        {
            let is_blob = |id| matches!(service.shape(id), Shape::Blob);
            fields.retain(|name, _| !output.member(name).is_some_and(is_blob));
        }
        Some(output::json::indented(&outline))
    }

    /// The members whose values it may print other than under their own names in JSON. The values of
    /// a map are called `NAME.value`. None unless the command prints the API's response. A config
    /// file may choose the format, so only the output tells whether it `is_json`.
    pub fn unnamed_members(&self, is_json: bool) -> Option<BTreeSet<String>> {
        let (service, _, id) = self.response_shape()?;
        let picked = match &self.query {
            Some(query) => query.as_ref().ok()?.picked(),
            None => vec![Picked::ALL],
        };
        let nameless = picked.iter().filter(|it| !it.keeps_names || !is_json);
        let below = nameless.flat_map(|it| response::texts_below(service, id, it.member));
        Some(picked.iter().filter_map(|it| it.member.map(String::from)).chain(below).collect())
    }

    /// What the CLI prints for this response. With `is_checked`, the response must fit the model.
    pub fn print(&self, response: &Json, is_checked: bool) -> Result<String, Unprintable> {
        let words = &self.words;
        let conformed = match self.response_shape() {
            Some((service, command, id)) => response::conform(service, command, id, response),
            None => Err("prints no response of the API; give its output as `stdout`".into()),
        };
        let (mut shown, token) = match (conformed, &self.window) {
            (Ok(response), Some(window)) => window.apply(&response, self.format == "text"),
            (Ok(response), None) => (response, None),
            (Err(why), _) if is_checked => {
                return Err(Unprintable::Unfit(format!("`aws {words}` {why}")));
            }
            (Err(_), _) => (response.clone(), None),
        };
        match token {
            Some(token) if self.format == "text" => {
                let last = Json::object([("NextToken", Json::object([("NextToken", token)]))]);
                return Ok(self.format(shown)? + &self.format(last)?);
            }
            Some(token) => paging::put(&mut shown, "NextToken", token),
            None => {}
        }
        self.format(shown)
    }

    fn format(&self, value: Json) -> Result<String, Unprintable> {
        let value = match &self.query {
            _ if self.format == "off" => return Ok(String::new()),
            None => value,
            Some(Ok(query)) => {
                query.search(&value).map_err(|why| Unprintable::Refused(Refusal::other(&why)))?
            }
            Some(Err(why)) => return Err(why.clone()),
        };
        output::print(&self.format, &value).ok_or_else(|| {
            let format = &self.format;
            Unprintable::Unfit(format!(
                "the gate can't print `--output {format}`; give it as `stdout`"
            ))
        })
    }

    fn response_shape(&self) -> Option<(&'static Service, &'static Command, ShapeId)> {
        let command = self.command.filter(|_| !self.sends_nothing)?;
        Some((self.service?, command, command.output?))
    }

    fn read_globals(&mut self, args: &[&str], context: &Context) -> Result<(), Refusal> {
        let globals = argv::parse(global_flags(), args, true)?;
        self.format = globals.value("--output").unwrap_or(&self.format).into();
        self.error_format = globals.value("--cli-error-format").map(String::from);
        self.query = globals.value("--query").map(|text| {
            Query::parse(text).map_err(|fault| match fault {
                query::Fault::Syntax(why) => Unprintable::Refused(Refusal::invalid(&format!(
                    "Bad value for --query {text}: {why}"
                ))),
                query::Fault::TooDeep => {
                    Unprintable::Unfit("its `--query` is nested too deep".into())
                }
            })
        });
        if globals.has("--version") || globals.has("--cli-auto-prompt") {
            self.words = "--version".into();
            self.sends_nothing = true;
            return Ok(());
        }
        let word = globals.next_word.ok_or_else(|| argv::lacks("command"))?;
        self.words = word.into();
        self.service = Service::named(word).filter(|_| word != ROOT);
        let Some(service) = self.service else {
            // A failure that a rule scripts for a newer service still names the operation.
            self.words.extend(globals.rest.first().map(|operation| format!(" {operation}")));
            return self.unknown_word("command", word, index::service_names());
        };
        // The command is read in any case, since an error from its service names it.
        let read = self.read_command(service, globals.rest.clone(), &globals, context);
        self.check_globals(&globals).and(read)
    }

    fn check_globals(&self, globals: &Parsed) -> Result<(), Refusal> {
        if let Some(Err(Unprintable::Refused(refusal))) = &self.query {
            return Err(refusal.clone());
        }
        if let Some(url) = globals.value("--endpoint-url").filter(|url| !url.contains(':')) {
            return Err(Refusal::invalid(&format!(
                "Bad value for --endpoint-url \"{url}\": scheme is missing.  Must be of the form \
                 http://<hostname>/ or https://<hostname>/"
            )));
        }
        ["--cli-read-timeout", "--cli-connect-timeout"]
            .into_iter()
            .try_for_each(|flag| globals.whole_number(flag).map(drop))
    }

    fn unknown_word<'a>(
        &mut self,
        what: &str,
        word: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Result<(), Refusal> {
        self.command = None;
        if word == "help" {
            return Ok(());
        }
        Err(Refusal::bad_choice(what, word, &known.collect::<Vec<_>>()))
    }

    /// Follows the words down to the command that they name.
    fn read_command(
        &mut self,
        service: &'static Service,
        mut args: Vec<&str>,
        globals: &Parsed,
        context: &Context,
    ) -> Result<(), Refusal> {
        while let Some(command) = service.command(&self.words) {
            self.command = Some(command);
            if args == ["help"] {
                self.sends_nothing = true;
                return Ok(());
            }
            let has_subcommands = service.subcommands(&self.words).next().is_some();
            let takes_word = has_subcommands || command.kind == Kind::Operation;
            let given = argv::parse(&command.flags, &args, takes_word)?;
            match (command.kind, given.next_word) {
                (Kind::Service, None) => return Err(argv::lacks("operation")),
                (Kind::Group, None) if given.rest.is_empty() => {
                    return Err(Refusal::invalid(&format!(
                        "usage: aws [options] {} <subcommand> [parameters]\naws: [ERROR]: too few \
                         arguments",
                        self.words
                    )));
                }
                (kind, Some(word)) if has_subcommands => {
                    let above = std::mem::take(&mut self.words);
                    self.words = format!("{above} {word}");
                    if word.contains(' ') || service.command(&self.words).is_none() {
                        let what = if kind == Kind::Service { "operation" } else { "subcommand" };
                        return self.unknown_word(what, word, service.subcommands(&above));
                    }
                    if let Some(place) = args.iter().position(|arg| *arg == word) {
                        args.remove(place);
                    }
                }
                _ => return self.read_flags(service, command, &given, globals, context),
            }
        }
        Ok(())
    }

    fn read_flags(
        &mut self,
        service: &'static Service,
        command: &'static Command,
        given: &Parsed,
        globals: &Parsed,
        context: &Context,
    ) -> Result<(), Refusal> {
        let paths = given.values("paths").or(given.values("path")).unwrap_or_default();
        self.paths = paths.iter().map(|path| path.to_string()).collect();
        self.is_recursive = given.has("--recursive");
        self.sends_nothing =
            given.next_word == Some("help") || given.has("--generate-cli-skeleton");
        if self.sends_nothing {
            return Ok(());
        }
        all_used(command, given)?;
        custom::check(&self.words, given)?;
        let request = Request::read(service, &self.words, command, given, context.files)?;
        if let Some(paging) = &command.paging {
            self.window = Window::of(paging, given, &request, globals.has("--no-paginate"))?;
        }
        let is_base64 =
            globals.value("--cli-binary-format").is_none_or(|format| format == "base64");
        request.validate(service, command, is_base64)?;
        match &self.query {
            Some(Ok(query)) if command.output.is_some() && self.format != "off" => {
                query.certain_fault().map_or(Ok(()), |why| Err(Refusal::other(&why)))
            }
            _ => Ok(()),
        }
    }
}

fn global_flags() -> &'static [Flag] {
    let root = Service::named(ROOT).and_then(|service| service.command(ROOT));
    &root.expect("the index has the global flags").flags
}

/// Refuses a call that lacks a required flag, or has an argument that no flag takes.
fn all_used(command: &Command, given: &Parsed) -> Result<(), Refusal> {
    let hint = || {
        let unknown = given.rest.iter().find(|arg| arg.starts_with('-'))?.split('=').next()?;
        let names = command.flags.iter().chain(global_flags()).map(|flag| flag.name.as_str());
        let hint = spelling::hint(unknown, names.filter(|name| name.starts_with('-')));
        Some(format!("there is no flag `{unknown}`{hint}"))
    };
    let has_input = given.has_in_full("--cli-input-json") || given.has_in_full("--cli-input-yaml");
    let word = given.next_word.filter(|word| !word.is_empty());
    let spare: Vec<&str> = given.rest.iter().copied().chain(word).collect();
    let refusal = match given.require(command.flags.iter().filter(|_| !has_input)) {
        Err(refusal) => refusal,
        Ok(()) if spare.is_empty() => return Ok(()),
        Ok(()) if command.kind == Kind::Operation => Refusal::unknown_options(&spare),
        Ok(()) => Refusal::invalid(&format!("Unknown options: {}", spare.join(","))),
    };
    Err(match hint() {
        Some(reason) => refusal.naming(reason),
        None => refusal,
    })
}

/// Says what is wrong with a response, if these words name an operation that never gives it.
pub fn check_response(service: &str, operation: &str, response: &Json) -> Result<(), String> {
    let words = format!("{service} {operation}");
    let found = Service::named(service).and_then(|service| {
        let command = service.command(&words)?;
        response::conform(service, command, command.output?, response).err()
    });
    found.map_or(Ok(()), |why| Err(format!("`aws {words}` {why}")))
}

/// Says which of these names the CLI lacks: a misspelt operation of a service, or a flag of that.
pub fn check_names<'a>(
    service: &str,
    operation: &str,
    mut flags: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    let Some(found) = Service::named(service).filter(|_| service != ROOT) else { return Ok(()) };
    let words = format!("{service} {operation}");
    let Some(command) = found.command(&words) else {
        // A ban's second word may also be a waiter's name, or a path.
        let hint = spelling::hint(operation, found.subcommands(service));
        let is_misspelt = !hint.is_empty()
            && found.command(&format!("{service} wait {operation}")).is_none()
            && operation.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let why = || format!("`aws {service}` has no operation `{operation}`{hint}");
        return if is_misspelt { Err(why()) } else { Ok(()) };
    };
    let names = || command.flags.iter().chain(global_flags()).map(|flag| flag.name.as_str());
    // The flags may be those of a command below it, as under `wait`.
    let is_last = found.subcommands(&words).next().is_none();
    let unknown = flags.find(|flag| is_last && !names().any(|name| name.starts_with(flag)));
    unknown.map_or(Ok(()), |flag| {
        Err(format!("`aws {words}` has no flag `{flag}`{}", spelling::hint(flag, names())))
    })
}
