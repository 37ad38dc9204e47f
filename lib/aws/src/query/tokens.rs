//! Splits a query into tokens.

use super::syntax::Fault;
use crate::json::Json;

/// Each with the name that the CLI's messages have for it. Longer ones come first.
const MARKS: [(&str, &str); 24] = [
    ("[]", "flatten"),
    ("[?", "filter"),
    ("||", "or"),
    ("&&", "and"),
    ("==", "eq"),
    ("!=", "ne"),
    ("<=", "lte"),
    (">=", "gte"),
    ("<", "lt"),
    (">", "gt"),
    ("!", "not"),
    ("|", "pipe"),
    ("&", "expref"),
    (".", "dot"),
    ("*", "star"),
    (",", "comma"),
    (":", "colon"),
    ("@", "current"),
    ("[", "lbracket"),
    ("]", "rbracket"),
    ("(", "lparen"),
    (")", "rparen"),
    ("{", "lbrace"),
    ("}", "rbrace"),
];

/// A word or mark of a query.
#[derive(Clone)]
pub struct Token {
    pub kind: &'static str,
    pub value: Json,
    /// In characters.
    pub column: usize,
}

/// The tokens, of which the last is `eof`.
pub fn split(query: &str) -> Result<Vec<Token>, Fault> {
    let mut tokens = Vec::new();
    let mut rest = query;
    let mut column = 0;
    while let Some(first) = rest.chars().next() {
        let mut length = 1;
        if !" \t\n\r".contains(first) {
            let (kind, value, taken) = token(rest, first).map_err(|why| {
                let pointer = " ".repeat(column);
                Fault::Syntax(format!("Bad jmespath expression: {why}:\n{query}\n{pointer}^"))
            })?;
            tokens.push(Token { kind, value, column });
            length = taken;
        }
        column += rest[..length].chars().count();
        rest = &rest[length..];
    }
    tokens.push(Token { kind: "eof", value: "".into(), column });
    Ok(tokens)
}

/// The kind, value and length of the token that the text starts with.
fn token(text: &str, first: char) -> Result<(&'static str, Json, usize), String> {
    let run = |is_in: fn(&u8) -> bool| &text[..1 + text[1..].bytes().take_while(is_in).count()];
    match first {
        'a'..='z' | 'A'..='Z' | '_' => {
            let name = run(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
            Ok(("unquoted_identifier", name.into(), name.len()))
        }
        '-' | '0'..='9' => match run(u8::is_ascii_digit) {
            "-" => Err("Unknown token '-'".into()),
            digits => Ok(("number", Json::Int(digits.parse().unwrap_or(i128::MAX)), digits.len())),
        },
        '\'' | '"' | '`' => quoted(text, first),
        '=' if !text.starts_with("==") => Err("Unknown token '='".into()),
        _ => {
            let found = MARKS.iter().find(|(mark, _)| text.starts_with(mark));
            let (mark, kind) = found.ok_or_else(|| format!("Unknown token {first}"))?;
            Ok((kind, (*mark).into(), mark.len()))
        }
    }
}

fn quoted(text: &str, quote: char) -> Result<(&'static str, Json, usize), String> {
    let mut is_escaped = false;
    let end = text[1..].find(|letter| {
        let ends = letter == quote && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        ends
    });
    let inside = &text[1..=end.ok_or_else(|| format!("Unclosed {quote} delimiter"))?];
    let string = |inside: &str| Json::parse(&format!("\"{inside}\""));
    let (kind, value) = match quote {
        '\'' => ("literal", Json::Text(inside.replace("\\'", "'"))),
        '"' => {
            let what = |error: String| error.split(':').next().unwrap_or_default().to_string();
            ("quoted_identifier", string(inside).map_err(|error| what(error.to_string()))?)
        }
        _ => {
            let json = inside.replace("\\`", "`");
            let value = Json::parse(&json).or_else(|_| string(json.trim_start()));
            ("literal", value.map_err(|_| format!("Bad token {json}"))?)
        }
    };
    Ok((kind, value, inside.len() + 2))
}
