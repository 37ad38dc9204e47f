//! Regular expressions, of which a config may have thousands.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use regex::Regex;
use regex_syntax::hir::{Hir, HirKind};

use crate::values::from_text;

/// One that is compiled takes about 70 KB if it has a class like `\w`.
const MOST_COMPILED: usize = 256;
static COMPILED: AtomicUsize = AtomicUsize::new(0);

from_text!(Pattern);

/// A regular expression.
#[derive(Clone, Debug)]
pub struct Pattern(Arc<Form>);

#[derive(Debug)]
enum Form {
    Compiled(Regex),
    /// It is compiled anew for each text that has all of its `literals`.
    Written {
        text: String,
        literals: Vec<String>,
    },
}

impl Pattern {
    /// As it was written.
    pub fn as_str(&self) -> &str {
        match &*self.0 {
            Form::Compiled(regex) => regex.as_str(),
            Form::Written { text, .. } => text,
        }
    }

    /// Whether it matches anywhere in `searched`.
    pub fn is_match(&self, searched: &str) -> bool {
        match &*self.0 {
            Form::Compiled(regex) => regex.is_match(searched),
            Form::Written { text, literals } => {
                literals.iter().all(|literal| searched.contains(literal))
                    && Regex::new(text).expect("it compiled when it was read").is_match(searched)
            }
        }
    }
}

impl Form {
    fn written(text: &str) -> Self {
        let literals = regex_syntax::parse(text).iter().flat_map(literals).collect();
        Self::Written { text: text.into(), literals }
    }
}

impl Drop for Form {
    fn drop(&mut self) {
        if let Self::Compiled(_) = self {
            COMPILED.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

/// Texts that every match holds. The parser limits how deep this goes.
fn literals(expression: &Hir) -> Vec<String> {
    match expression.kind() {
        HirKind::Literal(literal) => String::from_utf8(literal.0.to_vec()).into_iter().collect(),
        HirKind::Capture(group) => literals(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => literals(&repeated.sub),
        HirKind::Concat(parts) => parts.iter().flat_map(literals).collect(),
        _ => Vec::new(),
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let regex = Regex::new(text).map_err(|error| format!("bad regular expression: {error}"))?;
        let one_more = |count| (count < MOST_COMPILED).then_some(count + 1);
        let is_kept = COMPILED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok();
        Ok(Self(Arc::new(if is_kept { Form::Compiled(regex) } else { Form::written(text) })))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_that_is_not_kept_compiled_matches_the_same() {
        let patterns =
            ["", "ab", "^a(b|c)é$", "(ab)?c", "(ab)+c", "(ab){0,2}c", "(?i)aB-c", r"a\w*c", "ab|c"];
        for text in patterns {
            let written = Pattern(Arc::new(Form::written(text)));
            let regex = Regex::new(text).unwrap();
            for searched in ["", "ab", "c", "abc", "acé", "Ab-C", "aéc", "cab", "xabé"] {
                assert_eq!(
                    written.is_match(searched),
                    regex.is_match(searched),
                    "{text} {searched}"
                );
            }
        }
    }

    #[test]
    fn only_so_many_are_kept_compiled() {
        let all: Vec<Pattern> = (0..1000).map(|n| format!("^n{n}$").parse().unwrap()).collect();
        let compiled = all.iter().filter(|it| matches!(*it.0, Form::Compiled(_)));
        assert!((1..=MOST_COMPILED).contains(&compiled.count()));
        assert_eq!(Vec::from_iter((0..1000).filter(|n| all[*n].is_match("n987"))), [987]);
    }
}
