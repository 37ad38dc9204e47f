//! `--output yaml`, in libyaml's layout: keys are sorted, a string is quoted only if it must be, and
//! a long one is folded at a space.

use std::sync::LazyLock;

use regex::Regex;

use crate::json::Json;
use crate::python;

const WIDTH: usize = 80;
const INDENT: usize = 2;

/// Strings that YAML 1.2 would read as something else.
static NO_STRING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u) ^(?: | ~ | null | Null | NULL | true | True | TRUE | false | False | FALSE | << | =
        | [-+]? (?: 0b[01_]+ | 0o[0-7_]+ | 0x[0-9a-fA-F_]+ | [0-9][0-9_]* ) | [-+] [0-9_]+
        | [-+]? [0-9][0-9_]* (?: \.[0-9_]* )? (?: [eE][-+]?[0-9]+ )?
        | [-+]? \.[0-9_]+ (?: [eE][-+][0-9]+ )? | [-+]? \.(?:inf|Inf|INF) | \.(?:nan|NaN|NAN)
        | \d{4}-\d\d-\d\d
        | \d{4}-\d\d?-\d\d? (?: [Tt] | [\ \t]+ ) \d\d?:\d\d:\d\d (?: \.\d* )?
          (?: [\ \t]* (?: Z | [-+]\d\d? (?: :\d\d )? ) )?
    )$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The document for a list or an object.
pub fn print(value: &Json) -> String {
    let mut writer = Writer::default();
    writer.block(value, 0);
    writer.text + "\n"
}

#[derive(Default)]
struct Writer {
    text: String,
    column: usize,
}

impl Writer {
    fn put(&mut self, text: &str) {
        self.text += text;
        self.column += text.chars().count();
    }

    fn new_line(&mut self, indent: usize) {
        self.text.push('\n');
        self.column = 0;
        self.put(&" ".repeat(indent));
    }

    /// Writes a value that starts here, and whose further lines have this indent.
    fn block(&mut self, value: &Json, indent: usize) {
        match value {
            Json::List(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.put("- ");
                    self.block(item, indent + INDENT);
                }
            }
            Json::Object(fields) if !fields.is_empty() => {
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by_key(|(key, _)| *key);
                for (index, (key, value)) in fields.into_iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.field(key, value, indent);
                }
            }
            Json::Text(text) => self.string(text, indent, WIDTH),
            Json::Null => self.put("null"),
            Json::Bool(truth) => self.put(&truth.to_string()),
            _ => self.put(&python::repr(value).replace("nan", ".nan").replace("inf", ".inf")),
        }
    }

    fn field(&mut self, key: &str, value: &Json, indent: usize) {
        self.string(key, indent, usize::MAX);
        self.put(":");
        let mut inner = indent + INDENT;
        match value {
            Json::List(items) if !items.is_empty() => {
                inner = indent;
                self.new_line(inner);
            }
            Json::Object(fields) if !fields.is_empty() => self.new_line(inner),
            _ => self.put(" "),
        }
        self.block(value, inner);
    }

    fn string(&mut self, text: &str, indent: usize, width: usize) {
        let quote = quote_for(text);
        let letters: Vec<char> = text.chars().collect();
        self.put(quote);
        for (at, letter) in letters.iter().copied().enumerate() {
            let before = at.checked_sub(1).map(|at| letters[at]);
            let after = letters.get(at + 1).copied();
            let may_fold =
                self.column > width && before.is_some_and(|it| it != ' ') && after.is_some();
            match (letter, quote) {
                (' ', "\"") if may_fold => {
                    self.new_line(indent);
                    self.put(if after == Some(' ') { "\\" } else { "" });
                }
                (' ', _) if may_fold && after != Some(' ') => self.new_line(indent),
                ('\'', "'") => self.put("''"),
                // A single line break would be read as a space.
                ('\n', "'") => {
                    self.text.push('\n');
                    if after != Some('\n') {
                        self.new_line(indent);
                    }
                }
                ('"' | '\\' | '\n' | '\t' | '\r', "\"") => {
                    self.put(&letter.escape_default().to_string())
                }
                (_, "\"") if is_special(letter) => self.put(&escaped(letter)),
                _ => self.put(letter.encode_utf8(&mut [0; 4])),
            }
        }
        self.put(quote);
    }
}

fn is_special(letter: char) -> bool {
    letter != '\n' && letter.is_control() || matches!(letter, '\u{feff}' | '\u{fffe}'..)
}

fn escaped(letter: char) -> String {
    match u32::from(letter) {
        0 => "\\0".into(),
        code @ (7 | 8) => format!("\\{}", if code == 7 { 'a' } else { 'b' }),
        0x0b => "\\v".into(),
        0x0c => "\\f".into(),
        0x1b => "\\e".into(),
        code @ ..=0xff => format!("\\x{code:02X}"),
        code @ ..=0xffff => format!("\\u{code:04X}"),
        code => format!("\\U{code:08X}"),
    }
}

fn quote_for(text: &str) -> &'static str {
    if text.contains(is_special) || text.contains(" \n") || text.contains("\n ") {
        return "\"";
    }
    let starts_oddly = text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?");
    let is_ambiguous = starts_oddly
        || text.ends_with([' ', ':'])
        || ["\n", ": ", " #"].iter().any(|mark| text.contains(mark))
        || NO_STRING.is_match(text);
    if is_ambiguous { "'" } else { "" }
}
