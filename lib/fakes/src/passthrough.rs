//! `passthrough`: which real programs a session may hand calls to, and the record of what came back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gate_config::Source;
use serde::Deserialize;

/// What a session knows of the real programs.
#[derive(Clone, Debug, Default)]
pub struct Passthrough {
    /// By name, where a shim finds each.
    pub programs: BTreeMap<String, PathBuf>,
    /// Whether to keep an [`Exchange`] for each call that a draft needs.
    pub records: bool,
}

/// A call that a `passthrough` rule took or that nothing answered, for a draft.
#[derive(Clone, Debug, Default)]
pub struct Exchange {
    pub(crate) program: String,
    pub(crate) args: Vec<String>,
    /// None if nothing answered.
    pub(crate) reply: Option<Reply>,
    /// For `aws`, the JSON of an empty response.
    pub(crate) outline: Option<String>,
    /// For `aws`, the members whose values it may print with no names. None if that is not known.
    pub(crate) unnamed: Option<BTreeSet<String>>,
    /// Why the model of the AWS CLI refuses it.
    pub(crate) refusal: Option<String>,
}

impl Exchange {
    /// Roughly how many bytes it holds.
    pub(crate) fn size(&self) -> usize {
        let of_reply =
            self.reply.as_ref().map_or(0, |Reply { stdout, stderr, written, .. }| {
                stdout.len() + stderr.len() + written.as_ref().map_or(0, |(_, bytes)| bytes.len())
            });
        let texts = self.args.iter().chain(&self.outline).chain(self.unnamed.iter().flatten());
        of_reply + texts.map(String::len).sum::<usize>()
    }
}

/// What a call got.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reply {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub exit: i32,
    /// A file that the program wrote: the keys of `write` that find its path, and its bytes.
    pub written: Option<(String, Vec<u8>)>,
    /// It wrote into a folder that an argument names.
    pub filled_a_folder: bool,
}

#[derive(Deserialize)]
struct RuleFile {
    fake: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    program: String,
    #[serde(default)]
    passthrough: bool,
}

/// The programs that a file's rules hand calls to. A bad file has none, and is refused when its
/// rules are compiled.
pub fn passed_programs(source: &Source) -> Vec<String> {
    let file = source.text.contains("passthrough").then(|| source.parse_toml::<RuleFile>().ok());
    let rules = file.flatten().into_iter().flat_map(|file| file.fake);
    rules.filter(|rule| rule.passthrough).map(|rule| rule.program).collect()
}
