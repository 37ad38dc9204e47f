//! Where a rule was written. Each kind of rule compiles against this, to point at a line and to
//! read reply files.

use std::io;
use std::sync::Arc;

use gate_aws::Json;
use gate_config::{ConfigError, JsonText, Located, Source};
use gate_text::Text;
use serde::de::IgnoredAny;

use crate::limits;

/// Reads a path as a rule writes it: relative to the rule's file.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> io::Result<Vec<u8>>;

/// The file that rules are compiled from, and what they may refer to.
pub struct Origin<'a> {
    pub source: &'a Source,
    pub read: ReadFile<'a>,
    /// Whether `after` may use this name although no rule in `source` has it.
    pub named_elsewhere: &'a dyn Fn(&str) -> bool,
}

impl Origin<'_> {
    /// Fails with an error on the value's line.
    pub fn refuse<T, Value>(&self, at: &Located<Value>, message: &str) -> Result<T, ConfigError> {
        Err(self.source.error(at.span(), message))
    }

    /// Refuses the value if it has a fault.
    pub fn check<Value>(
        &self,
        at: &Located<Value>,
        fault: Option<impl AsRef<str>>,
    ) -> Result<(), ConfigError> {
        fault.map_or(Ok(()), |fault| self.refuse(at, fault.as_ref()))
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
            return self
                .refuse(file, &format!("both `{key}` and `{key}_file` are given; remove one"));
        }
        let fault = match (self.read)(file) {
            Ok(bytes) if bytes.len() <= limits::CONTENT => return Ok(bytes),
            Ok(_) => format!("is over the limit of {} MiB", limits::CONTENT >> 20),
            Err(error) => format!("can't be read: {error}; correct `{key}_file`"),
        };
        self.refuse(file, &format!("{:?} {fault}", **file))
    }

    /// The text and the value that either `json` or `json_file` gives.
    pub fn json(
        &self,
        text: &Option<Located<JsonText>>,
        file: &Option<Located<String>>,
    ) -> Result<Option<(String, Json)>, ConfigError> {
        let (span, name) = match (text, file) {
            (_, Some(file)) => (file.span(), format!("{:?}", **file)),
            (Some(text), None) => (text.span(), "`json`".into()),
            (None, None) => return Ok(None),
        };
        let refuse = |why: String| self.source.error(span.clone(), format!("{name} {why}"));
        let bytes = self.content("json", &text.as_ref().map(|text| text.0.clone()), file)?;
        let Text { text, damaged_line } = Text::decode(&bytes);
        if let Some(line) = damaged_line {
            return Err(refuse(format!(
                "is not valid UTF-8 or UTF-16, on line {line}; save it as UTF-8"
            )));
        }
        // The other reader allows `NaN`, as the AWS CLI does.
        serde_json::from_str::<IgnoredAny>(&text)
            .map_err(|error| refuse(format!("is not JSON: {error}")))?;
        let value =
            Json::parse(&text).map_err(|error| refuse(format!("can't be read: {error}")))?;
        Ok(Some((text, value)))
    }

    /// With none written, one empty success; but nothing at all for a rule that `needs_none`,
    /// as a ban does.
    pub fn replies<Raw: Default, Reply>(
        &self,
        written: &Option<Located<Vec<Located<Raw>>>>,
        needs_none: bool,
        compile: impl Fn(&Located<Raw>) -> Result<Reply, ConfigError>,
    ) -> Result<Vec<Arc<Reply>>, ConfigError> {
        match written {
            None if needs_none => Ok(Vec::new()),
            None => Ok(vec![Arc::new(compile(&Located::nowhere(Raw::default()))?)]),
            Some(list) if list.is_empty() => {
                self.refuse(list, "`replies` is empty; add a reply or remove the key")
            }
            Some(list) => list.iter().map(|raw| compile(raw).map(Arc::new)).collect(),
        }
    }
}
