//! The CLI's shorthand for structures: `Name=a,Values=[b,c],Inner={Key=d}`. Every scalar is read as
//! a string.

use crate::json::{DEEPEST, Fields, Json};

/// Why a text gave no value.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The CLI's message.
    Syntax(String),
    /// It takes a value from a file, with `@=`, or is nested too deep to read.
    Unknown,
}

/// Reads the fields of one structure or map.
pub fn parse(text: &str) -> Result<Json, Fault> {
    let mut reader = Reader { text, at: 0 };
    let mut fields = Fields::new();
    loop {
        let start = reader.at + 1;
        if !fields.is_empty() {
            reader.expect(',')?;
        }
        let key = reader.key()?;
        let value = match reader.next() {
            Some('[' | '{') => reader.item(0)?,
            _ => reader.bare_list()?,
        };
        if fields.insert(key.into(), value).is_some() {
            return Err(Fault::Syntax(format!(
                "Second instance of key \"{key}\" encountered for input:\n{}\nThis is often \
                 because there is a preceding \",\" instead of a space.",
                pointing(text, start)
            )));
        }
        if reader.next().is_none() {
            return Ok(Json::Object(fields));
        }
    }
}

/// The text, with a `^` under a place in it.
fn pointing(text: &str, at: usize) -> String {
    let column = text[..at].chars().rev().take_while(|letter| *letter != '\n').count();
    let (before, after) = text.split_at(text[at..].find('\n').map_or(text.len(), |end| at + end));
    format!("{before}\n{}^{after}", " ".repeat(column))
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn next(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn skip_spaces(&mut self) {
        let spaces = [' ', '\t', '\n', '\r', '\x0b', '\x0c'];
        self.at = self.text.len() - self.rest().trim_start_matches(spaces).len();
    }

    fn unexpected(&self, wanted: &str, found: &str) -> Fault {
        let place = pointing(self.text, self.at);
        Fault::Syntax(format!("Expected: '{wanted}', received: '{found}' for input:\n {place}"))
    }

    /// Takes the mark, and the spaces around it.
    fn expect(&mut self, mark: char) -> Result<(), Fault> {
        self.skip_spaces();
        if self.next() != Some(mark) {
            let found = self.next().map_or("EOF".into(), String::from);
            return Err(self.unexpected(&mark.to_string(), &found));
        }
        self.at += 1;
        self.skip_spaces();
        Ok(())
    }

    /// A key, and the `=` after it.
    fn key(&mut self) -> Result<&'a str, Fault> {
        let is_in_key = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.#/:".contains(byte);
        let key = &self.rest()[..self.rest().bytes().take_while(is_in_key).count()];
        self.at += key.len();
        self.skip_spaces();
        let may_name_file = self.next() == Some('@');
        self.at += usize::from(may_name_file);
        self.expect('=')?;
        if may_name_file { Err(Fault::Unknown) } else { Ok(key) }
    }

    /// A list in brackets, a structure in braces, or a scalar.
    fn item(&mut self, depth: usize) -> Result<Json, Fault> {
        let (open, close) = match self.next() {
            Some('[' | '{') if depth == DEEPEST => return Err(Fault::Unknown),
            Some('[') => ('[', ']'),
            Some('{') => ('{', '}'),
            _ => return self.scalar("]}"),
        };
        self.expect(open)?;
        let mut items = Vec::new();
        let mut fields = Fields::new();
        while self.next() != Some(close) {
            if open == '[' {
                items.push(self.item(depth + 1)?);
            } else {
                let key = self.key()?;
                fields.insert(key.into(), self.item(depth + 1)?);
            }
            self.skip_spaces();
            if self.next() != Some(close) {
                self.expect(',')?;
            }
        }
        self.at += 1;
        Ok(if open == '[' { Json::List(items) } else { Json::Object(fields) })
    }

    /// A scalar, or several with commas between. They end before whatever may be the next key.
    fn bare_list(&mut self) -> Result<Json, Fault> {
        let mut items = vec![self.scalar("]}")?];
        self.skip_spaces();
        if self.next() == Some(',') {
            self.expect(',')?;
            loop {
                match self.later_scalar() {
                    Ok((item, is_last)) => {
                        items.push(item);
                        if is_last {
                            break;
                        }
                    }
                    Err(fault) if self.next().is_none() => return Err(fault),
                    Err(_) => {
                        let is_at_comma = self.next() == Some(',');
                        let before = &self.text[..self.at + usize::from(is_at_comma)];
                        self.at = before.rfind(',').unwrap_or(0);
                        break;
                    }
                }
            }
        }
        Ok(if items.len() == 1 { items.remove(0) } else { Json::List(items) })
    }

    /// One after the first of a bare list, with the comma after it; and whether the text ends there.
    fn later_scalar(&mut self) -> Result<(Json, bool), Fault> {
        let start = self.at;
        let item = self.scalar("=")?;
        if self.at == start {
            return Err(self.unexpected("<second>", "<none>"));
        }
        self.skip_spaces();
        let is_last = self.next().is_none();
        if !is_last {
            self.expect(',')?;
        }
        Ok((item, is_last))
    }

    /// If it has no quotes, it ends before a comma, a quote or one of `ends`.
    fn scalar(&mut self, ends: &str) -> Result<Json, Fault> {
        let rest = self.rest();
        if let Some(quote @ ('\'' | '"')) = self.next() {
            return self.quoted(quote);
        }
        let stops = |(at, letter): &(usize, char)| match letter {
            ',' => !rest[..*at].ends_with('\\'),
            '\'' | '"' | '\u{10000}'.. => true,
            ..=' ' | '=' | '[' | '{' if *at == 0 => true,
            '\x1c'..=' ' | '\t'..='\r' => false,
            ..' ' => true,
            _ => *at > 0 && ends.contains(*letter),
        };
        let length = rest.char_indices().find(stops).map_or(rest.len(), |(at, _)| at);
        self.at += length;
        Ok(rest[..length].replace("\\,", ",").trim_end().into())
    }

    /// It ends at the first quote with no backslash before it, or else at the last.
    fn quoted(&mut self, quote: char) -> Result<Json, Fault> {
        let inside = &self.rest()[1..];
        let bare = inside.match_indices(quote).find(|(at, _)| !inside[..*at].ends_with('\\'));
        let Some(end) = bare.map(|(at, _)| at).or_else(|| inside.rfind(quote)) else {
            let wanted = if quote == '"' { "<double quoted>" } else { "<singled quoted>" };
            return Err(self.unexpected(wanted, "<none>"));
        };
        self.at += end + 2;
        let unescaped = inside[..end].replace(&format!("\\{quote}"), &quote.to_string());
        Ok(Json::Text(unescaped.replace("\\\\", "\\")))
    }
}
