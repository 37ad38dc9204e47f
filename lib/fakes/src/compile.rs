//! Turns rules as written into [`Rules`]. Every fault is found here, with its line, and every reply
//! file is read here, so that answering a call can't fail on a rule.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use gate_config::fake::{FakeRule, HttpRule};
use gate_config::{ConfigError, Located, Name, Source, did_you_mean};
use serde::Deserialize;

use crate::cli::rule::CliRule;
use crate::limits;
use crate::rules::{Entry, Kind, Rule, Rules};
use crate::web::rule::WebRule;

/// Reads a path as a rule writes it: relative to the rule's file.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> io::Result<Vec<u8>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RuleFile {
    fake: Vec<Located<FakeRule>>,
    http: Vec<Located<HttpRule>>,
}

impl Rules {
    pub fn compile(
        source: &Source,
        fakes: &[Located<FakeRule>],
        http: &[Located<HttpRule>],
        read: ReadFile,
    ) -> Result<Rules, ConfigError> {
        Compiler { source, read, named_elsewhere: &|_| false }.compile(fakes, http)
    }

    /// A file of only `[[fake]]` and `[[http]]`.
    pub fn parse(source: &Source, read: ReadFile) -> Result<Rules, ConfigError> {
        Compiler { source, read, named_elsewhere: &|_| false }.parse()
    }
}

pub(crate) struct Compiler<'a> {
    pub source: &'a Source,
    pub read: ReadFile<'a>,
    /// Whether `after` may use this name although no rule in `source` has it.
    pub named_elsewhere: &'a dyn Fn(&str) -> bool,
}

impl Compiler<'_> {
    pub fn parse(&self) -> Result<Rules, ConfigError> {
        let file: RuleFile = self.source.parse_toml()?;
        self.compile(&file.fake, &file.http)
    }

    fn compile(&self, fakes: &[Located<FakeRule>], http: &[Located<HttpRule>]) -> Result<Rules, ConfigError> {
        let names = fakes.iter().map(|raw| &raw.name).chain(http.iter().map(|raw| &raw.name));
        let names: BTreeSet<&str> = names.flatten().map(|name| name.0.as_str()).collect();
        let line_ends: Vec<usize> = self.source.text.match_indices('\n').map(|(at, _)| at).collect();
        let place = |span: Range<usize>| {
            format!("{}:{}", self.source.name, line_ends.partition_point(|end| *end < span.start) + 1)
        };
        let mut rules = Vec::new();
        for raw in fakes {
            rules.push(Rule {
                place: place(raw.span()),
                tests: raw.tests.clone(),
                times: raw.times,
                name: raw.name.clone().map(|name| name.0),
                after: self.after(&raw.after, &raw.name, &names)?,
                kind: Kind::Cli(CliRule::compile(self, raw)?),
            });
        }
        for raw in http {
            rules.push(Rule {
                place: place(raw.span()),
                tests: raw.tests.clone(),
                times: raw.times,
                name: raw.name.clone().map(|name| name.0),
                after: self.after(&raw.after, &raw.name, &names)?,
                kind: Kind::Web(WebRule::compile(self, raw)?),
            });
        }
        Ok(Rules(rules.into_iter().map(|rule| Entry { rule: Arc::new(rule), checked: true }).collect()))
    }

    fn after(
        &self,
        after: &Option<Located<Name>>,
        own: &Option<Name>,
        names: &BTreeSet<&str>,
    ) -> Result<Option<String>, ConfigError> {
        let Some(after) = after else { return Ok(None) };
        let wanted = after.0.as_str();
        if own.as_ref() == Some(after) {
            return self.refuse(after, "a rule can't come after itself; give `after` another rule's `name`");
        }
        if !names.contains(wanted) && !(self.named_elsewhere)(wanted) {
            let fix = match did_you_mean(wanted, names.iter().copied()) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("add name = {wanted:?} to the rule that must be called first"),
            };
            return self.refuse(after, &format!("no rule here is named `{wanted}`; {fix}"));
        }
        Ok(Some(wanted.into()))
    }

    pub fn refuse<T, Value>(&self, at: &Located<Value>, message: &str) -> Result<T, ConfigError> {
        Err(self.source.error(at.span(), message))
    }

    /// The bytes that either `KEY` or `KEY_file` gives.
    pub fn content(
        &self,
        key: &str,
        text: &Option<String>,
        file: &Option<Located<String>>,
    ) -> Result<Vec<u8>, ConfigError> {
        let Some(file) = file else { return Ok(text.clone().unwrap_or_default().into_bytes()) };
        if text.is_some() {
            return self.refuse(file, &format!("both `{key}` and `{key}_file` are given; remove one"));
        }
        match (self.read)(file) {
            Ok(bytes) if bytes.len() <= limits::CONTENT => Ok(bytes),
            Ok(_) => self.refuse(file, &format!("{:?} is over the limit of {} MiB", **file, limits::CONTENT >> 20)),
            Err(error) => self.refuse(file, &format!("{:?} can't be read: {error}; correct `{key}_file`", **file)),
        }
    }

    /// With none written, one empty success; but nothing at all for a rule that must never be called.
    pub fn replies<Raw: Default, Reply>(
        &self,
        written: &Option<Located<Vec<Located<Raw>>>>,
        times: Option<u64>,
        compile: impl Fn(&Located<Raw>) -> Result<Reply, ConfigError>,
    ) -> Result<Vec<Arc<Reply>>, ConfigError> {
        match written {
            None if times == Some(0) => Ok(Vec::new()),
            None => Ok(vec![Arc::new(compile(&Located::nowhere(Raw::default()))?)]),
            Some(list) if list.is_empty() => self.refuse(list, "`replies` is empty; add a reply or remove the key"),
            Some(list) => list.iter().map(|raw| compile(raw).map(Arc::new)).collect(),
        }
    }
}
