//! Compiled rules, in order of rank. They hold no state, so every test shares them.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use gate_config::{Match, TestIds};

use crate::cli::rule::CliRule;
use crate::network::NetworkRule;
use crate::times::Bounds;
use crate::web::rule::WebRule;

/// A file whose name ends in this holds rules for the tests in its folder.
pub const RULE_FILES: &str = ".fakes.toml";

/// Cheap to clone and to select from. A call that no ban matches is answered by the first rule that
/// does.
#[derive(Clone, Default)]
pub struct Rules(pub(crate) Vec<Entry>, pub(crate) Arc<TestIds>);

/// A rule as one test gets it.
#[derive(Clone)]
pub(crate) struct Entry {
    pub rule: Arc<Rule>,
    /// Whether `times` and `after` are enforced.
    pub checked: bool,
    /// Otherwise only a part of the test runs, and a call that is missing may be the rest's.
    pub is_whole: bool,
}

/// A compiled `[[fake]]`, `[[http]]` or `[[network]]`.
pub(crate) struct Rule {
    /// `FILE:LINE`.
    pub place: String,
    pub tests: Option<Match>,
    /// Whether it is from `gate.toml`, which other rules may override.
    pub in_config: bool,
    pub times: Option<Bounds>,
    pub name: Option<String>,
    pub after: Vec<After>,
    pub kind: Kind,
}

/// An answer that must have been given before a rule is called.
pub(crate) struct After {
    /// Of the rule that gave it.
    pub name: String,
    pub is_success: bool,
}

/// The keys that depend on the kind of rule.
pub(crate) enum Kind {
    Cli(CliRule),
    Web(WebRule),
    Network(NetworkRule),
}

impl Rules {
    /// These rules, outranking `lower`.
    pub fn then(&self, lower: &Rules) -> Rules {
        Self(self.0.iter().chain(&lower.0).cloned().collect(), Arc::clone(&lower.1))
    }

    /// The same rules, knowing the project's tests: a `match` that is the whole id of one selects
    /// no other.
    pub fn among(self, listed: Arc<TestIds>) -> Rules {
        Self(self.0, listed)
    }

    /// The rules with no `match`, or whose `match` selects any of these tests.
    pub fn for_tests(&self, ids: &[&str]) -> Rules {
        let selects = |tests: &Match| ids.iter().any(|id| tests.selects(id, &self.1));
        let selected = self.0.iter().filter(|entry| entry.rule.tests.as_ref().is_none_or(selects));
        Self(selected.cloned().collect(), Arc::clone(&self.1))
    }

    /// The same answers, with no check of counts or order. Bans still hold.
    pub fn without_assertions(&self) -> Rules {
        Self(
            self.0
                .iter()
                .map(|entry| Entry { checked: entry.rule.is_ban(), ..entry.clone() })
                .collect(),
            Arc::clone(&self.1),
        )
    }

    /// The same without the bans of single tests, for a start that is no one test's.
    pub fn only_answers(&self) -> Rules {
        let mut rules = self.without_assertions();
        rules.0.retain(|entry| !entry.rule.is_ban() || entry.rule.tests.is_none());
        rules
    }

    /// For a test that runs only some of its subtests: no rule needs a call, whether for its count
    /// or for an order. Too many calls still fail it.
    pub fn for_a_part(&self) -> Rules {
        let entries = self.0.iter().map(|entry| Entry { is_whole: false, ..entry.clone() });
        Self(entries.collect(), Arc::clone(&self.1))
    }

    /// Whether [`Rules::for_a_part`] would check less than these do.
    pub fn need_calls(&self) -> bool {
        self.0.iter().any(|Entry { rule, checked, .. }| {
            *checked && (!rule.after.is_empty() || rule.times.is_some_and(|times| times.min > 0))
        })
    }

    /// Whether any rule remembers its calls, to count them, order them or give its next reply.
    pub fn remember_calls(&self) -> bool {
        self.0.iter().any(|entry| entry.rule.remembers_calls())
    }

    /// The same, of the rules that have a `match`.
    pub fn remember_calls_of_some_tests(&self) -> bool {
        self.0.iter().any(|entry| entry.rule.tests.is_some() && entry.rule.remembers_calls())
    }

    /// Whether both hold the same rules of one compiled set, in the same order.
    pub fn are_same_as(&self, other: &Rules) -> bool {
        let address = |entry: &Entry| Arc::as_ptr(&entry.rule);
        self.0.iter().map(address).eq(other.0.iter().map(address))
    }

    /// The same, less those of the file with this name.
    pub fn without_file(&self, name: &str) -> Rules {
        let is_in_it = |place: &str| place.rsplit_once(':').is_some_and(|(file, _)| file == name);
        let others = self.0.iter().filter(|entry| !is_in_it(&entry.rule.place));
        Self(others.cloned().collect(), Arc::clone(&self.1))
    }

    /// The program and the place of each `passthrough` rule.
    pub fn passed_through(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|Entry { rule, .. }| {
            let cli = rule.cli().filter(|cli| cli.passes_through())?;
            Some((cli.program.as_str(), rule.place.as_str()))
        })
    }

    /// The programs that need a shim.
    pub fn programs(&self) -> BTreeSet<String> {
        self.0.iter().filter_map(|entry| Some(entry.rule.cli()?.program.clone())).collect()
    }

    /// What decides whether a name resolves or an address fails, with no call to a fake.
    pub fn network(&self) -> BTreeSet<&str> {
        let rules = self.0.iter().map(|entry| &entry.rule);
        let parts = rules.filter_map(|rule| match &rule.kind {
            Kind::Cli(_) => None,
            Kind::Web(web) => Some(web.host.name.as_str()),
            Kind::Network(_) => Some(rule.place.as_str()),
        });
        parts.collect()
    }

    /// The listeners wanted besides ports 80 and 443 of [`WEB_ADDRESS`](crate::WEB_ADDRESS).
    pub fn ports(&self) -> Vec<SocketAddr> {
        let rules = self.0.iter().filter_map(|entry| entry.rule.web());
        rules.flat_map(|rule| rule.host.listeners()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// By which rules they are, and not by what those say.
impl std::hash::Hash for Rules {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        let entries = self.0.iter();
        let parts =
            entries.map(|Entry { rule, checked, is_whole }| (&rule.place, checked, is_whole));
        Vec::from_iter(parts).hash(hasher);
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.iter().map(|entry| entry.rule.to_string())).finish()
    }
}

impl Rule {
    /// Whether it must never be called.
    pub fn is_ban(&self) -> bool {
        self.times.is_some_and(|times| times.max == 0)
    }

    fn remembers_calls(&self) -> bool {
        let replies = match &self.kind {
            Kind::Cli(rule) => rule.replies.len(),
            Kind::Web(rule) => rule.replies.len(),
            Kind::Network(_) => 0,
        };
        !self.is_ban() && (self.times.is_some() || !self.after.is_empty() || replies > 1)
    }

    /// Its own keys, if it is a `[[fake]]`.
    pub fn cli(&self) -> Option<&CliRule> {
        match &self.kind {
            Kind::Cli(rule) => Some(rule),
            _ => None,
        }
    }

    /// Its own keys, if it is an `[[http]]`.
    pub fn web(&self) -> Option<&WebRule> {
        match &self.kind {
            Kind::Web(rule) => Some(rule),
            _ => None,
        }
    }

    /// Its own keys, if it is a `[[network]]`.
    pub fn network(&self) -> Option<&NetworkRule> {
        match &self.kind {
            Kind::Network(rule) => Some(rule),
            _ => None,
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = match &self.kind {
            Kind::Cli(rule) => rule.summary(),
            Kind::Web(rule) => rule.summary(),
            Kind::Network(rule) => rule.summary(),
        };
        write!(formatter, "{} ({})", self.place, crate::text::short(&summary))
    }
}
