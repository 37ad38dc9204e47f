//! Tells a call's words from its flags and their values, without knowing the program's grammar.
//!
//! In `--x y`, `y` is either a value or the next word. The AWS CLI is regular enough to tell, and so
//! are some flags that many programs share. Otherwise `y` may serve as both, unless the rule says.

use std::collections::BTreeMap;

use gate_config::Glob;
use gate_config::fake::Flag;

use super::flags::{Takes, is_flag, takes};
use crate::wire::PathArg;

pub type Flags = BTreeMap<String, Flag>;

#[derive(Clone, Copy, Debug)]
enum Role<'a> {
    Word,
    /// `--name` or `--name=value`.
    Flag {
        name: &'a str,
        value: Option<&'a str>,
    },
    /// What comes right after a flag with no `=`.
    Follows {
        flag: &'a str,
        takes: Takes,
    },
    /// `--`, which ends the flags.
    End,
}

impl Role<'_> {
    fn is_certain_word(self) -> bool {
        matches!(self, Self::Word | Self::Follows { takes: Takes::Nothing, .. })
    }
}

pub struct Args<'a> {
    pub texts: &'a [String],
    roles: Vec<Role<'a>>,
}

impl<'a> Args<'a> {
    pub fn new(program: &str, texts: &'a [String]) -> Self {
        let mut roles: Vec<Role> = Vec::with_capacity(texts.len());
        let mut ended = false;
        let mut words = 0;
        for text in texts {
            let role = match (text.as_str(), roles.last()) {
                _ if ended => Role::Word,
                ("--", _) => Role::End,
                _ if is_flag(text) => match text.split_once('=') {
                    Some((name, value)) => Role::Flag { name, value: Some(value) },
                    None => Role::Flag { name: text, value: None },
                },
                (_, Some(&Role::Flag { name, value: None })) => {
                    Role::Follows { flag: name, takes: takes(program, name, words) }
                }
                _ => Role::Word,
            };
            ended |= matches!(role, Role::End);
            words += usize::from(role.is_certain_word());
            roles.push(role);
        }
        Self { texts, roles }
    }

    fn is_word(&self, index: usize, flags: &Flags) -> bool {
        match self.roles[index] {
            Role::Follows { flag, takes: Takes::Unknown } => {
                !matches!(flags.get(flag), Some(Flag::Value(glob)) if !glob.as_str().is_empty())
            }
            role => role.is_certain_word(),
        }
    }

    /// The indexes of whatever may be a word, for a rule with these flags.
    pub fn words(&self, flags: &Flags) -> Vec<usize> {
        (0..self.texts.len()).filter(|index| self.is_word(*index, flags)).collect()
    }

    /// The words that can't be a flag's value.
    pub fn certain_words(&self) -> impl Iterator<Item = &'a str> {
        self.texts.iter().zip(&self.roles).filter(|(_, role)| role.is_certain_word()).map(|(text, _)| text.as_str())
    }

    pub fn flag_names(&self) -> impl Iterator<Item = &'a str> {
        self.roles.iter().filter_map(|role| if let Role::Flag { name, .. } = role { Some(*name) } else { None })
    }

    /// The index of the first of `wanted` that is not found in order.
    pub fn first_absent(&self, wanted: &[Glob], flags: &Flags) -> Option<usize> {
        let mut indexes = 0..self.texts.len();
        (0..wanted.len()).find(|&at| {
            // A rule may spell out a flag among its words, and then the flag's value too.
            let spelled = |at: usize| wanted[at].as_str().starts_with('-');
            !indexes.any(|index| {
                let eligible = match self.roles[index] {
                    Role::Flag { .. } | Role::End => spelled(at),
                    Role::Follows { flag, .. } if at > 0 && spelled(at - 1) && wanted[at - 1].matches(flag) => true,
                    _ => self.is_word(index, flags),
                };
                eligible && wanted[at].matches(&self.texts[index])
            })
        })
    }

    /// Each value that the flag is given, and where it starts.
    pub fn values(&self, wanted: &str) -> impl Iterator<Item = (&'a str, PathArg)> {
        self.roles.iter().enumerate().filter_map(move |(index, role)| match *role {
            Role::Flag { name, value: Some(value) } if name == wanted => {
                Some((value, PathArg { index, skip: name.len() + 1 }))
            }
            Role::Follows { flag, .. } if flag == wanted => Some((&*self.texts[index], PathArg { index, skip: 0 })),
            _ => None,
        })
    }

    pub fn satisfies(&self, flag: &str, wanted: &Flag) -> bool {
        let may_be_bare = |index: usize| {
            matches!(self.roles[index], Role::Flag { name, value: None } if name == flag)
                && !matches!(self.roles.get(index + 1), Some(Role::Follows { takes: Takes::Value, .. }))
        };
        match wanted {
            Flag::Given(given) => self.flag_names().any(|name| name == flag) == *given,
            Flag::Value(glob) => {
                self.values(flag).any(|(value, _)| glob.matches(value))
                    || (glob.matches("") && (0..self.roles.len()).any(may_be_bare))
            }
        }
    }

    /// The place with any `file://` or `fileb://` skipped too.
    pub fn past_scheme(&self, place: PathArg) -> PathArg {
        let text = &self.texts[place.index][place.skip..];
        let scheme = ["file://", "fileb://"].into_iter().find(|scheme| text.starts_with(scheme));
        PathArg { skip: place.skip + scheme.map_or(0, str::len), ..place }
    }

    /// The paths that are written with `file://` or `fileb://`.
    pub fn named_files(&self) -> Vec<PathArg> {
        let starts = self.roles.iter().enumerate().map(|(index, role)| match role {
            Role::Flag { name, value: Some(_) } => PathArg { index, skip: name.len() + 1 },
            _ => PathArg { index, skip: 0 },
        });
        starts.filter_map(|start| Some(self.past_scheme(start)).filter(|path| *path != start)).collect()
    }
}
