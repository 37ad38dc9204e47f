//! `[[override]]`: what differs for some tests, and the leaks that they are excused.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::located::Located;
use crate::matching::Match;
use crate::sandbox::Scope;
use crate::values::{Glob, Name, Time, from_text};

/// Settings for the tests whose id matches. A later override wins, and lists add up.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Override {
    /// The tests that get these settings.
    #[serde(rename = "match")]
    pub tests: Match,
    /// How long each of these tests may run.
    pub timeout: Option<Located<Time>>,
    /// Leaks that are still blocked but no longer red, and findings of the proof that are accepted.
    #[serde(default)]
    pub known: Vec<Known>,
    /// Programs that these tests don't see.
    #[serde(default)]
    pub absent: Vec<Name>,
    /// Whether these tests get a sandbox each, or one for their package.
    pub sandbox: Option<Scope>,
}

/// An excused leak, written `KIND:TARGET`.
#[derive(Clone, Debug)]
pub struct Known {
    kind: String,
    target: Glob,
    /// For a target that ends in `$`: a glob for each word of the whole.
    words: Option<Vec<Glob>>,
}

impl Known {
    /// The kind that accepts a finding of the isolation proof, and no leak.
    pub const POISON: &str = "poison";

    /// Whether it is of the kind [`Self::POISON`].
    pub fn is_poison(&self) -> bool {
        self.kind == Self::POISON
    }

    /// As it is written, after its kind.
    pub(crate) fn target(&self) -> &str {
        self.target.as_str()
    }

    /// Whether this entry covers a leak. Unless it ends in `$`, it may give only the start of the
    /// target: a command's first words, an address, a request's host.
    pub fn excuses(&self, kind: &str, target: &str) -> bool {
        if self.kind != kind {
            return false;
        }
        if let Some(globs) = &self.words {
            let mut words = target.split_whitespace();
            let all_fit =
                globs.iter().all(|glob| words.next().is_some_and(|word| glob.matches(word)));
            return all_fit && words.next().is_none();
        }
        let starts = |text: &str, ends: &[char]| {
            self.target.matches(text)
                || text.match_indices(ends).any(|(at, _)| self.target.matches(&text[..at]))
        };
        match kind {
            "exec" | "process" => starts(target, &[' ']),
            "network" => {
                let address = target.rsplit_once(':').map_or(target, |(address, _)| address);
                [target, address, address.trim_matches(['[', ']'])]
                    .iter()
                    .any(|text| self.target.matches(text))
            }
            "http" => {
                let without_method = target.split_once(' ').map_or(target, |(_, rest)| rest);
                [target, without_method].iter().any(|text| starts(text, &['/', ' ']))
            }
            _ => self.target.matches(target),
        }
    }
}

from_text!(Known);

impl FromStr for Known {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const KINDS: [&str; 8] =
            ["exec", "network", "dns", "http", "socket", "process", "write", Known::POISON];
        match text.split_once(':').map(|(kind, target)| (kind.trim(), target.trim())) {
            Some((kind, target)) if KINDS.contains(&kind) && !target.is_empty() => {
                let words = target
                    .strip_suffix('$')
                    .map(|whole| whole.split_whitespace().map(Glob::new).collect());
                Ok(Self { kind: kind.into(), target: Glob::new(target), words })
            }
            _ => Err(format!(
                "write {text:?} as KIND:TARGET, like \"exec:gcloud\"; the kinds are {}",
                KINDS.join(", ")
            )),
        }
    }
}

impl fmt::Display for Known {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.kind, self.target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_entry_excuses_whole_words_of_its_own_kind() {
        let table = [
            ("exec:gcloud", "exec", "gcloud container list", true),
            ("exec:aws s3", "exec", "aws s3 ls", true),
            ("exec:aws s3", "exec", "aws s3api put-object", false),
            ("exec:gh", "exec", "ghx auth", false),
            ("exec:aws", "dns", "aws", false),
            ("exec:aws$", "exec", "aws", true),
            ("exec:aws$", "exec", "aws ec2 delete-vpc", false),
            ("exec:aws s3 ls$", "exec", "aws s3", false),
            ("exec:aws s3 ls$", "exec", "aws s3 rm", false),
            ("exec:aws s3 cp * s3://b/*$", "exec", "aws s3 cp /tmp/1 s3://b/2", true),
            ("exec:aws s3 cp * s3://b/*$", "exec", "aws s3 cp /tmp/1 s3://b/2 --recursive", false),
            ("dns:*.example.test", "dns", "api.example.test", true),
            ("dns:example.test", "dns", "api.example.test", false),
            ("network:192.0.2.1", "network", "192.0.2.1:443", true),
            ("network:192.0.2.1", "network", "192.0.2.10:443", false),
            ("network:2001:db8::1", "network", "[2001:db8::1]:443", true),
            ("http:api.test", "http", "POST api.test/v1/chat", true),
            ("http:GET api.test", "http", "POST api.test/v1/chat", false),
            ("http:GET api.test/v1$", "http", "GET api.test/v1/keys", false),
        ];
        for (entry, kind, target, expected) in table {
            assert_eq!(
                entry.parse::<Known>().unwrap().excuses(kind, target),
                expected,
                "{entry} against {target}"
            );
        }
    }

    #[test]
    fn a_known_entry_needs_a_kind_and_a_target() {
        assert_eq!("exec: aws s3 ls$".parse::<Known>().unwrap().to_string(), "exec:aws s3 ls$");
        for entry in ["aws", "run:aws", "exec:", "exec: "] {
            assert!(entry.parse::<Known>().is_err(), "{entry}");
        }
    }
}
