//! JSON as Python reads it: keys keep their order, whole numbers differ from others, `NaN` is
//! allowed, and errors have Python's words.

use std::fmt;

use indexmap::IndexMap;

/// Lists and objects within each other.
pub const DEEPEST: usize = 128;

/// The fields of an object.
pub type Fields = IndexMap<String, Json>;

/// A JSON value.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Json {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number with no fraction or exponent.
    Int(i128),
    /// Any other number.
    Float(f64),
    /// A string.
    Text(String),
    /// An array.
    List(Vec<Json>),
    /// An object.
    Object(Fields),
}

/// Why a text was not read.
#[derive(Debug, PartialEq)]
pub enum JsonError {
    /// It is not JSON. This is Python's message.
    Syntax(String),
    /// It may be, but it is over the limit on nesting.
    TooDeep,
}

impl fmt::Display for JsonError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(message) => formatter.write_str(message),
            Self::TooDeep => write!(formatter, "it is nested more than {DEEPEST} deep"),
        }
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl Json {
    /// Reads one value, with nothing after it.
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        let mut reader = Reader { text, at: 0 };
        let value = reader.value(0)?;
        match reader.peek() {
            None => Ok(value),
            Some(_) => Err(reader.error("Extra data", reader.at)),
        }
    }

    pub(crate) fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Json)>) -> Self {
        Self::Object(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Json> {
        match self {
            Self::Object(fields) => fields.get(name),
            _ => None,
        }
    }

    pub(crate) fn number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    pub(crate) fn is_scalar(&self) -> bool {
        !matches!(self, Self::List(_) | Self::Object(_))
    }

    /// Its type, as JSON calls it.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Int(_) | Self::Float(_) => "number",
            Self::Text(_) => "string",
            Self::List(_) => "array",
            Self::Object(_) => "object",
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl Reader<'_> {
    fn error(&self, what: &str, at: usize) -> JsonError {
        let before = &self.text[..at];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|letter| *letter != '\n').count() + 1;
        let place = before.chars().count();
        JsonError::Syntax(format!("{what}: line {line} column {column} (char {place})"))
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        let rest = self.text[self.at..].trim_start_matches([' ', '\t', '\n', '\r']);
        self.at = self.text.len() - rest.len();
        rest.bytes().next()
    }

    fn take(&mut self, word: &str) -> bool {
        let found = self.peek().is_some() && self.text[self.at..].starts_with(word);
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn expect(&mut self, mark: &str) -> Result<(), JsonError> {
        if self.take(mark) {
            return Ok(());
        }
        Err(self.error(&format!("Expecting '{mark}' delimiter"), self.at))
    }

    fn value(&mut self, depth: usize) -> Result<Json, JsonError> {
        match self.peek() {
            Some(b'[' | b'{') if depth == DEEPEST => Err(JsonError::TooDeep),
            Some(b'[') => self.list(depth + 1),
            Some(b'{') => self.object(depth + 1),
            Some(b'"') => self.string().map(Json::Text),
            _ if self.take("null") => Ok(Json::Null),
            _ if self.take("true") => Ok(Json::Bool(true)),
            _ if self.take("false") => Ok(Json::Bool(false)),
            _ if self.take("NaN") => Ok(Json::Float(f64::NAN)),
            _ if self.take("Infinity") => Ok(Json::Float(f64::INFINITY)),
            _ if self.take("-Infinity") => Ok(Json::Float(f64::NEG_INFINITY)),
            _ => self.number().ok_or_else(|| self.error("Expecting value", self.at)),
        }
    }

    fn list(&mut self, depth: usize) -> Result<Json, JsonError> {
        self.at += 1;
        let mut items = Vec::new();
        while !self.take("]") {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(self.value(depth)?);
        }
        Ok(Json::List(items))
    }

    fn object(&mut self, depth: usize) -> Result<Json, JsonError> {
        self.at += 1;
        let mut fields = Fields::new();
        while !self.take("}") {
            if !fields.is_empty() {
                self.expect(",")?;
            }
            if self.peek() != Some(b'"') {
                return Err(
                    self.error("Expecting property name enclosed in double quotes", self.at)
                );
            }
            let key = self.string()?;
            self.expect(":")?;
            fields.insert(key, self.value(depth)?);
        }
        Ok(Json::Object(fields))
    }

    fn number(&mut self) -> Option<Json> {
        let rest = &self.text[self.at..];
        let past_digits = |from: usize| {
            let count = rest[from..].bytes().take_while(u8::is_ascii_digit).count();
            (count > 0).then_some(from + count)
        };
        let past =
            |from: usize, marks: &[char]| rest[from..].starts_with(marks).then_some(from + 1);
        let start = past(0, &['-']).unwrap_or(0);
        let whole = past(start, &['0']).or_else(|| past_digits(start))?;
        let fraction = past(whole, &['.']).and_then(past_digits).unwrap_or(whole);
        let exponent = past(fraction, &['e', 'E']).map(|at| past(at, &['+', '-']).unwrap_or(at));
        let number = &rest[..exponent.and_then(past_digits).unwrap_or(fraction)];
        self.at += number.len();
        number.parse().map(Json::Int).ok().or_else(|| number.parse().map(Json::Float).ok())
    }

    fn string(&mut self) -> Result<String, JsonError> {
        let start = self.at;
        self.at += 1;
        let mut string = String::new();
        loop {
            let rest = &self.text[self.at..];
            let Some(plain) = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))
            else {
                return Err(self.error("Unterminated string starting at", start));
            };
            string += &rest[..plain];
            self.at += plain;
            match rest.as_bytes()[plain..] {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(string);
                }
                [b'\\'] => return Err(self.error("Unterminated string starting at", start)),
                [b'\\', b'u', ..] => string += &self.code_units()?,
                [b'\\', letter, ..] => {
                    let known = b"\"\\/bfnrt".iter().position(|known| *known == letter);
                    let known = known.ok_or_else(|| self.error("Invalid \\escape", self.at))?;
                    string.push(b"\"\\/\x08\x0c\n\r\t"[known].into());
                    self.at += 2;
                }
                _ => return Err(self.error("Invalid control character at", self.at)),
            }
        }
    }

    /// A run of `\uXXXX`, since one character may take two.
    fn code_units(&mut self) -> Result<String, JsonError> {
        let mut units = Vec::new();
        while let Some(rest) = self.text[self.at..].strip_prefix("\\u") {
            let digits = rest.get(..4).filter(|digits| !digits.starts_with('+'));
            let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
            units.push(unit.ok_or_else(|| self.error("Invalid \\uXXXX escape", self.at + 1))?);
            self.at += 6;
        }
        Ok(String::from_utf16_lossy(&units))
    }
}
