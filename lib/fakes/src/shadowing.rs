//! Finds rules that check nothing: another rule takes all of their calls, or they are for no test.

use gate_config::fake::Flag;
use gate_config::{Glob, Match, Pattern, TestIds};

use crate::cli::faults::{advice_to_split, is_several};
use crate::cli::rule::CliRule;
use crate::cli::strict::is_flag_word;
use crate::network::NetworkRule::{Address, Name};
use crate::rules::{Entry, Kind, Rule, Rules};
use crate::web::rule::WebRule;

impl Rules {
    /// The rules whose `match` selects no listed test at all.
    pub(crate) fn unmatched(&self) -> impl Iterator<Item = &Rule> {
        let selects_none = |tests: &Match| !self.1.iter().any(|id| tests.selects(id, &self.1));
        let rules = self.0.iter().map(|entry| &*entry.rule);
        rules.filter(move |rule| rule.tests.as_ref().is_some_and(selects_none))
    }

    /// A warning for each rule that checks nothing. Call it only once every test of the project is
    /// listed.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (index, Entry { rule, .. }) in self.0.iter().enumerate() {
            if let Some(hider) = hider(&self.0, index, &self.1) {
                let fix =
                    if hider.is_ban() { "narrow that ban" } else { "move it above that rule" };
                warnings
                    .push(format!("{rule}: {hider} takes all of its calls; {fix}, or remove it"));
            }
            if let Some(ban) = rule.cli().filter(|cli| cli.is_ban)
                && let Some(word) = ban.words.first().filter(|word| is_several(word))
            {
                warnings.push(format!("{rule}: {}", advice_to_split(&ban.program, word)));
            }
            for filter in rule.tests.iter().flat_map(|tests| tests.unused(&self.1)) {
                warnings.push(format!(
                    "{rule}: no test matches \"{filter}\"; correct `match`, or remove the rule"
                ));
            }
        }
        warnings
    }
}

/// The rule that hides the one at `index`. A rule file may override the config, and nothing hides a
/// ban.
fn hider<'a>(entries: &'a [Entry], index: usize, listed: &TestIds) -> Option<&'a Rule> {
    let rule = &*entries[index].rule;
    if rule.is_ban() {
        return None;
    }
    let outranking = entries.iter().enumerate().filter(|(at, other)| {
        let is_override = rule.in_config && !other.rule.in_config;
        !is_override && (other.rule.is_ban() || (0..index).contains(at))
    });
    outranking
        .map(|(_, other)| &*other.rule)
        .find(|other| covers(other, rule) && has_tests_of(other, rule, listed))
}

/// Each rule whose `times` or `after` can't fail because it is hidden, and what to say of it.
pub fn shadowed_assertions<'a>(
    entries: &'a [Entry],
    listed: &'a TestIds,
) -> impl Iterator<Item = (usize, String)> {
    entries.iter().enumerate().filter_map(|(index, Entry { rule, checked, .. })| {
        let holds_unused = rule.times.map_or(!rule.after.is_empty(), |times| times.allow(0));
        // A call that a ban takes fails the test anyway.
        let hider = (*checked && holds_unused).then(|| hider(entries, index, listed))??;
        let why = "takes all of its calls; move it above that rule";
        (!hider.is_ban()).then(|| (index, format!("{rule} checks nothing, because {hider} {why}")))
    })
}

fn has_tests_of(wide: &Rule, narrow: &Rule, listed: &TestIds) -> bool {
    let Some(wide) = &wide.tests else { return true };
    let Some(narrow) = &narrow.tests else { return false };
    let mut ids = listed.iter().filter(|id| narrow.selects(id, listed)).peekable();
    wide == narrow || (ids.peek().is_some() && ids.all(|id| wide.selects(id, listed)))
}

/// Whether `wide` surely matches every call that `narrow` does.
fn covers(wide: &Rule, narrow: &Rule) -> bool {
    match (&wide.kind, &narrow.kind) {
        (Kind::Cli(wide), Kind::Cli(narrow)) => covers_calls(wide, narrow),
        (Kind::Web(wide), Kind::Web(narrow)) => covers_requests(wide, narrow),
        (Kind::Network(Address(wide)), Kind::Network(Address(narrow))) => {
            wide.ip == narrow.ip && (wide.port.is_none() || wide.port == narrow.port)
        }
        (Kind::Network(Name(wide)), Kind::Network(Name(narrow))) => covers_glob(wide, narrow),
        _ => false,
    }
}

fn covers_calls(wide: &CliRule, narrow: &CliRule) -> bool {
    let has_flag = |(name, wanted): (&String, &Flag)| match (wanted, narrow.flags.get(name)) {
        (_, None) => false,
        (Flag::Given(wanted), Some(Flag::Given(other))) => wanted == other,
        (Flag::Given(wanted), Some(_)) => *wanted,
        (_, Some(other)) => covers_each(wanted.globs(), other.globs()),
    };
    wide.program == narrow.program
        && covers_words(wide, narrow)
        && wide.flags.iter().all(has_flag)
        && covers_pattern(&wide.stdin_matches, &narrow.stdin_matches)
        && covers_pattern(&wide.file_matches, &narrow.file_matches)
}

fn covers_words(wide: &CliRule, narrow: &CliRule) -> bool {
    if wide.exact {
        return narrow.exact && covers_each(&wide.words, &narrow.words);
    }
    // What follows a flag may be its value, which no word matches.
    let mut plain = narrow.words.iter().take_while(|word| !is_flag_word(word));
    wide.words.iter().all(|word| plain.any(|other| covers_glob(word, other)))
        || wide.words.iter().map(Glob::as_str).eq(narrow.words.iter().map(Glob::as_str))
}

fn covers_requests(wide: &WebRule, narrow: &WebRule) -> bool {
    let has_header = |(name, glob): &(String, Glob)| {
        narrow
            .headers
            .iter()
            .any(|(other_name, other)| name == other_name && covers_glob(glob, other))
    };
    let any_path = Glob::new("/*");
    covers_glob(&wide.host.name, &narrow.host.name)
        && narrow.host.port.map_or(wide.host.port.is_none(), |port| wide.host.takes_port(port))
        && (wide.method.is_none() || wide.method == narrow.method)
        && wide
            .path
            .as_ref()
            .is_none_or(|path| covers_glob(path, narrow.path.as_ref().unwrap_or(&any_path)))
        && wide.headers.iter().all(has_header)
        && covers_pattern(&wide.query_matches, &narrow.query_matches)
        && covers_pattern(&wide.body_matches, &narrow.body_matches)
}

fn covers_each(wide: &[Glob], narrow: &[Glob]) -> bool {
    wide.len() == narrow.len()
        && wide.iter().zip(narrow).all(|(wide, narrow)| covers_glob(wide, narrow))
}

fn covers_glob(wide: &Glob, narrow: &Glob) -> bool {
    // A `?` matches the letter `*`, but not all that it stands for.
    let may_mislead = wide.as_str().contains('?') && narrow.as_str().contains('*');
    if may_mislead { wide.as_str() == narrow.as_str() } else { wide.matches(narrow.as_str()) }
}

fn covers_pattern(wide: &Option<Pattern>, narrow: &Option<Pattern>) -> bool {
    wide.as_ref()
        .is_none_or(|wide| narrow.as_ref().is_some_and(|narrow| wide.as_str() == narrow.as_str()))
}
