//! Tells a call's words from its flags and their values, without knowing the program's whole
//! grammar.
//!
//! In `--x y`, `y` is either a value or the next word. The AWS CLI is regular enough to tell, and
//! so are some flags that many programs share. Otherwise `y` may serve as both, unless the rule
//! says.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use gate_aws::{Context, File};
use gate_config::fake::Flag;
use nix::errno::Errno;

use super::flags::{Takes, is_flag, may_mean, rest_of_group, takes};
use crate::wire::{Input, Output, PathArg};

/// What a rule asks of each flag, by its name.
pub type Flags = BTreeMap<String, Flag>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role<'a> {
    Word,
    /// What comes right after this flag, which may or may not take a value.
    Either(&'a str),
    /// The last of several values. It is a word if the operation takes one.
    LastOfList,
    /// A flag, a value, or the `--` that ends the flags.
    Other,
}

/// One place where a flag is given.
pub struct Given<'a> {
    pub index: usize,
    pub name: &'a str,
    pub takes: Takes,
    /// What follows its `=`.
    pub joined: Option<&'a str>,
    /// With no `=`, everything up to the next flag.
    pub following: &'a [String],
}

impl<'a> Given<'a> {
    /// Its values, if it takes any: all of a list, or else the first.
    pub fn values(&self) -> Vec<&'a str> {
        let most = if self.takes == Takes::List { usize::MAX } else { 1 };
        self.joined
            .into_iter()
            .chain(self.following.iter().take(most).map(String::as_str))
            .collect()
    }

    /// Whether it may have no value.
    pub fn may_be_bare(&self) -> bool {
        self.joined.is_none()
            && (self.following.is_empty() || matches!(self.takes, Takes::Nothing | Takes::Unknown))
    }
}

/// A call's arguments, sorted into words, flags and values.
pub struct Args<'a> {
    pub program: &'a str,
    pub texts: &'a [String],
    pub flags: Vec<Given<'a>>,
    roles: Vec<Role<'a>>,
}

impl<'a> Args<'a> {
    /// Sorts the arguments by what is known of this program.
    pub fn new(program: &'a str, texts: &'a [String]) -> Self {
        let end = texts.iter().position(|text| text == "--").unwrap_or(texts.len());
        let mut roles = vec![Role::Word; texts.len()];
        let mut flags = Vec::new();
        let mut words = Vec::new();
        for (index, text) in texts[..end].iter().enumerate() {
            if !is_flag(text) {
                words.extend((roles[index] == Role::Word).then_some(text.as_str()));
                continue;
            }
            let (name, joined) = text
                .split_once('=')
                .map_or((text.as_str(), None), |(name, value)| (name, Some(value)));
            let rest = &texts[index + 1..end];
            let count = rest.iter().take_while(|text| joined.is_none() && !is_flag(text)).count();
            let takes = takes(program, name, &words);
            roles[index] = Role::Other;
            match (takes, &mut roles[index + 1..][..count]) {
                (Takes::Nothing, _) | (_, []) => {}
                (Takes::Unknown, [first, ..]) => *first = Role::Either(name),
                (Takes::Value, [first, ..]) | (Takes::List, [first]) => *first = Role::Other,
                (Takes::List, [others @ .., last]) => {
                    others.fill(Role::Other);
                    *last = Role::LastOfList;
                }
            }
            flags.push(Given { index, name, takes, joined, following: &rest[..count] });
        }
        if let Some(role) = roles.get_mut(end) {
            *role = Role::Other;
        }
        Self { program, texts, flags, roles }
    }

    /// Whether this argument may be a word, for a rule with these flags.
    pub fn is_word(&self, index: usize, flags: &Flags) -> bool {
        match self.roles[index] {
            Role::Either(flag) => flags
                .get(flag)
                .is_none_or(|wanted| wanted.globs().iter().all(|glob| glob.as_str().is_empty())),
            role => role != Role::Other,
        }
    }

    /// The indexes of whatever may be a word, for a rule with these flags.
    pub fn words(&self, flags: &Flags) -> Vec<usize> {
        (0..self.texts.len()).filter(|index| self.is_word(*index, flags)).collect()
    }

    /// The words that can't be a flag's value.
    pub fn certain_words(&self) -> impl Iterator<Item = &'a str> {
        self.texts
            .iter()
            .zip(&self.roles)
            .filter(|(_, role)| **role == Role::Word)
            .map(|(text, _)| text.as_str())
    }

    /// Each place where the flag is given under just this name.
    pub fn named(&self, name: &str) -> impl DoubleEndedIterator<Item = &Given<'a>> {
        self.flags.iter().filter(move |given| given.name == name)
    }

    /// Each place where the program may read this flag, however it is spelled.
    pub fn meaning(&self, name: &str) -> impl DoubleEndedIterator<Item = &Given<'a>> {
        self.flags.iter().filter(move |given| {
            may_mean(self.program, given.name, name) || rest_of_group(given.name, name).is_some()
        })
    }

    /// Whether the flag is given under this name, and not undone by `--name=false` or a later
    /// `--no-name`.
    pub fn is_on(&self, name: &str) -> bool {
        let opposite = format!("--no-{}", name.trim_start_matches('-'));
        let last = self.flags.iter().rfind(|given| given.name == name || given.name == opposite);
        last.is_some_and(|given| {
            given.name == name
                && !given.joined.is_some_and(|value| value.eq_ignore_ascii_case("false"))
        })
    }

    /// Where the flag's last value starts.
    pub fn place_of_value(&self, name: &str) -> Option<PathArg> {
        self.named(name).rev().find_map(|given| match given.joined {
            Some(_) => Some(PathArg { index: given.index, skip: name.len() + 1 }),
            None => given.following.first().map(|_| PathArg { index: given.index + 1, skip: 0 }),
        })
    }

    /// The place with any `file://` or `fileb://` skipped too.
    pub fn past_scheme(&self, place: PathArg) -> PathArg {
        let scheme = file_scheme(&self.texts[place.index][place.skip..]);
        PathArg { skip: place.skip + scheme.map_or(0, str::len), ..place }
    }

    /// The paths that are written with `file://` or `fileb://`.
    pub fn named_files(&self) -> Vec<PathArg> {
        let starts = self.texts.iter().enumerate().map(|(index, text)| {
            let name = text.split_once('=').filter(|_| is_flag(text));
            PathArg { index, skip: name.map_or(0, |(name, _)| name.len() + 1) }
        });
        starts
            .filter_map(|start| Some(self.past_scheme(start)).filter(|path| *path != start))
            .collect()
    }
}

/// The `file://` or `fileb://` that a value starts with.
pub fn file_scheme(value: &str) -> Option<&'static str> {
    ["file://", "fileb://"].into_iter().find(|scheme| value.starts_with(scheme))
}

/// What a reply comes to for one call.
pub struct Answer {
    pub output: Output,
    /// Why that is not what the rule says, which fails the test.
    pub fault: Option<String>,
}

/// One call to a faked program.
pub struct CliCall<'a> {
    pub program: &'a str,
    pub args: Args<'a>,
    pub input: Input,
    /// The caller's `AWS_DEFAULT_OUTPUT`.
    pub aws_output: Option<String>,
    /// Kept, since the ledger and the shim both need it.
    pub answer: OnceCell<Answer>,
    for_aws: OnceCell<gate_aws::Call>,
}

impl<'a> CliCall<'a> {
    /// A call whose input has not been collected yet.
    pub fn new(program: &'a str, args: &'a [String]) -> Self {
        Self {
            program,
            args: Args::new(program, args),
            input: Input::default(),
            aws_output: None,
            answer: OnceCell::new(),
            for_aws: OnceCell::new(),
        }
    }

    /// The call as the AWS CLI would read it. Its input must have been collected.
    pub fn for_aws(&self) -> &gate_aws::Call {
        self.for_aws.get_or_init(|| {
            let files = |path: &str| self.file_at(path);
            let context = Context { files: &files, default_output: self.aws_output.as_deref() };
            gate_aws::Call::read(self.args.texts, &context)
        })
    }

    fn file_at(&self, path: &str) -> File<'_> {
        let is_path = |place: &PathArg| self.args.texts[place.index][place.skip..] == *path;
        let place = self.args.named_files().iter().position(is_path);
        match place.and_then(|place| self.input.files.get(place)) {
            Some(Ok(file)) if !file.cut && !file.open => File::Read(&file.bytes),
            Some(Err(number)) => File::Unreadable(*number, Errno::from_raw(*number).desc()),
            _ => File::Unknown,
        }
    }
}
