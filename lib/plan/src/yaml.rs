//! Reads YAML, within limits, into a tree in which every value knows its line.

use std::fmt;

use gate_config::{ConfigError, Source, did_you_mean};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, Spanned};

const DEEPEST: usize = 32;
/// Both count what aliases expand to.
const MOST_VALUES: usize = 200_000;
const MOST_TEXT: usize = 16 << 20;

pub type Result<T> = std::result::Result<T, ConfigError>;
pub type Tree = Spanned<Value>;

pub enum Value {
    Null,
    Text(String),
    /// A number, `true` or `false`. It is read from the file again, so that `1.10` stays as written.
    Bare,
    List(Vec<Tree>),
    Map(Vec<(Spanned<String>, Tree)>),
}

pub fn parse(source: &Source) -> Result<Tree> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_nodes: MOST_VALUES,
            max_total_scalar_bytes: MOST_TEXT,
            // Many uses of one anchor are ordinary. The limits above are what stop a bomb.
            enforce_alias_anchor_ratio: false,
        },
        strict_booleans: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(&source.text, options).map_err(|error| {
        let line = error.location().map_or(1, |place| place.line().max(1) as usize);
        source.error_on_line(line, describe(&error))
    })
}

fn describe(error: &Error) -> String {
    let too_deep = format!("this is nested deeper than the limit of {DEEPEST}; flatten it");
    match error.original_error() {
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep,
        Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => too_deep,
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => format!(
            "with its aliases expanded, the plan is over the limit of {MOST_VALUES} values or {} MiB; \
             use fewer aliases, or split it",
            MOST_TEXT >> 20
        ),
        Error::DuplicateMappingKey { .. } => "this key is already there; remove one of the two".into(),
        Error::MultipleDocuments { .. } => "a plan is one YAML document; remove the `---` and what follows".into(),
        other => {
            format!("this is not valid YAML: {}", other.render_with_formatter(&serde_saphyr::UserMessageFormatter))
        }
    }
}

/// A value, with what an error about it must say.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    source: &'a Source,
    tree: &'a Tree,
    /// The key that it is written under.
    pub key: &'a str,
    pub line: usize,
}

/// A map whose keys have all been found to be known.
pub struct Fields<'a>(Node<'a>, Vec<Node<'a>>);

impl<'a> Node<'a> {
    pub fn top(source: &'a Source, tree: &'a Tree) -> Self {
        Self { source, tree, key: "the plan", line: tree.referenced.line().max(1) as usize }
    }

    pub fn value(&self) -> &'a Value {
        &self.tree.value
    }

    pub fn error(&self, message: impl fmt::Display) -> ConfigError {
        self.source.error_on_line(self.line, message)
    }

    fn must_be(&self, what: &str) -> ConfigError {
        self.error(format!("`{}` must be {what}", self.key))
    }

    pub fn text(&self) -> Result<String> {
        let span = self.tree.defined.span();
        let written = || self.source.text.get(span.byte_offset()? as usize..)?.get(..span.byte_len()? as usize);
        match self.value() {
            Value::Text(text) if text.contains('\0') => Err(self.must_be("text with no NUL character")),
            Value::Text(text) => Ok(text.clone()),
            Value::Bare => written().map(String::from).ok_or_else(|| self.must_be("put in quotes")),
            Value::Null => Err(self.error(format!("`{}` has no value; give it one, or remove it", self.key))),
            Value::List(_) => Err(self.must_be("text, not a list; if it starts with `[`, put it in quotes")),
            Value::Map(_) => {
                Err(self.must_be("text, not a map; if it holds `: ` or starts with `{`, put it in quotes"))
            }
        }
    }

    /// Empty text would make a command or a check that can't fail.
    pub fn filled(&self) -> Result<String> {
        Some(self.text()?).filter(|text| !text.is_empty()).ok_or_else(|| self.must_be("filled in, or removed"))
    }

    /// For a value that is read with `FromStr`, such as a number.
    pub fn parse<T: std::str::FromStr>(&self, what: &str) -> Result<T> {
        self.text()?.trim().to_lowercase().parse().map_err(|_| self.must_be(what))
    }

    pub fn flag(&self) -> Result<bool> {
        self.parse("true or false")
    }

    /// A single value counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.value() {
            Value::Null => Vec::new(),
            Value::List(items) => {
                items.iter().map(|tree| Self { tree, line: tree.referenced.line() as usize, ..*self }).collect()
            }
            _ => vec![*self],
        }
    }

    /// The same, where there must be at least one.
    pub fn some_items(&self) -> Result<Vec<Self>> {
        Some(self.items()).filter(|items| !items.is_empty()).ok_or_else(|| self.must_be("filled in, or removed"))
    }

    pub fn entries(&self) -> Result<Vec<Self>> {
        let entry = |(key, tree): &'a (Spanned<String>, Tree)| Self {
            source: self.source,
            tree,
            key: &key.value,
            line: key.referenced.line() as usize,
        };
        match self.value() {
            Value::Null => Ok(Vec::new()),
            Value::Map(entries) => Ok(entries.iter().map(entry).collect()),
            _ => Err(self.must_be("a map, with lines like `key: value`")),
        }
    }

    /// Keys that start with `x-` are free, as a place for anchors.
    pub fn fields(&self, known: &[&str]) -> Result<Fields<'a>> {
        let entries = self.entries()?;
        match entries.iter().find(|entry| !known.contains(&entry.key) && !entry.key.starts_with("x-")) {
            None => Ok(Fields(*self, entries)),
            Some(odd) => {
                let fix = did_you_mean(odd.key, known.iter().copied()).map_or_else(
                    || format!("the keys here are {}", known.join(", ")),
                    |key| format!("did you mean `{key}`?"),
                );
                Err(odd.error(format!("unknown key `{}`; {fix}", odd.key)))
            }
        }
    }
}

impl<'a> Fields<'a> {
    pub fn all(&self) -> impl Iterator<Item = &Node<'a>> {
        self.1.iter().filter(|entry| !entry.key.starts_with("x-"))
    }

    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.1.iter().find(|entry| entry.key == key).copied()
    }

    pub fn need(&self, key: &str) -> Result<Node<'a>> {
        self.get(key).ok_or_else(|| self.0.error(format!("missing key `{key}`; add it")))
    }

    pub fn text(&self, key: &str) -> Result<Option<String>> {
        self.get(key).filter(|node| !matches!(node.value(), Value::Null)).map(|node| node.text()).transpose()
    }

    pub fn list<T>(&self, key: &str, read: impl FnMut(Node<'a>) -> Result<T>) -> Result<Vec<T>> {
        self.get(key).iter().flat_map(Node::items).map(read).collect()
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! bare {
    ($($method:ident: $kind:ty),+) => {$(
        fn $method<E>(self, _: $kind) -> std::result::Result<Value, E> {
            Ok(Value::Bare)
        }
    )+};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("text, a list or a map")
    }

    bare!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> std::result::Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> std::result::Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_str<E>(self, text: &str) -> std::result::Result<Value, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<std::result::Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> std::result::Result<Value, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<std::result::Result<_, _>>().map(Value::Map)
    }
}
