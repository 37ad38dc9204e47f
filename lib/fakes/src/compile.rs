//! Turns rules as written into [`Rules`]. Every fault is found here, with its line, and every reply
//! file is read here, so that answering a call can't fail on a rule.

use std::collections::BTreeSet;
use std::sync::Arc;

use gate_config::fake::{FakeRule, HttpRule, Times};
use gate_config::{Config, ConfigError, Located, Match, Name, Source, TestIds, suggestion};
use serde::Deserialize;

use crate::cli::rule::CliRule;
use crate::network::NetworkRule;
use crate::origin::{Origin, ReadFile};
use crate::rules::{After, Entry, Kind, Rule, Rules};
use crate::shadowing::shadowed_assertions;
use crate::text::quoted;
use crate::times::Bounds;
use crate::web::rule::WebRule;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RuleFile {
    fake: Vec<Located<FakeRule>>,
    http: Vec<Located<HttpRule>>,
    network: Vec<Located<gate_config::fake::NetworkRule>>,
}

impl Rules {
    /// Compiles the rules of `gate.toml`, which other rules may override.
    pub fn compile(config: &Config, read: ReadFile) -> Result<Rules, ConfigError> {
        let Config { source, fake, http, network, .. } = config;
        let file = RuleFile { fake: fake.clone(), http: http.clone(), network: network.clone() };
        Origin { source, read, named_elsewhere: &|_| false }.compile(&file, true)
    }

    /// These rules, and below them one for each program that passes all its calls through.
    pub fn or_passed_through(&self, programs: &[String]) -> Result<Rules, ConfigError> {
        let rule = |name| format!("[[fake]]\nprogram = {}\npassthrough = true\n", quoted(name));
        let text = programs.iter().map(String::as_str).map(rule).collect();
        let source = Source { name: "--draft-fakes".into(), text };
        let lowest = Rules::parse(&source, &|_| Ok(Vec::new()))?;
        Ok(self.then(&lowest).among(Arc::clone(&self.1)))
    }

    /// A file of only rules.
    pub fn parse(source: &Source, read: ReadFile) -> Result<Rules, ConfigError> {
        Origin { source, read, named_elsewhere: &|_| false }.parse()
    }
}

/// A rule with its own kind's keys compiled, and those that both kinds have still as written.
struct Draft<'a> {
    offset: usize,
    tests: &'a Option<Match>,
    times: &'a Option<Located<Times>>,
    name: &'a Option<Name>,
    after: &'a Option<Located<Name>>,
    after_failure: &'a Option<Located<Name>>,
    kind: Kind,
}

impl Origin<'_> {
    /// Compiles the source as a file of only rules.
    pub fn parse(&self) -> Result<Rules, ConfigError> {
        let file: RuleFile = self.source.parse_toml()?;
        self.compile(&file, false)
    }

    fn compile(&self, file: &RuleFile, in_config: bool) -> Result<Rules, ConfigError> {
        let mut drafts = Vec::new();
        // The two kinds have these keys alike, but are of different types.
        macro_rules! draft_each {
            ($rules:expr, $kind:path, $compile:path) => {
                for raw in $rules {
                    drafts.push(Draft {
                        offset: raw.span().start,
                        tests: &raw.tests,
                        times: &raw.times,
                        name: &raw.name,
                        after: &raw.after,
                        after_failure: &raw.after_failure,
                        kind: $kind($compile(self, raw)?),
                    });
                }
            };
        }
        draft_each!(&file.fake, Kind::Cli, CliRule::compile);
        draft_each!(&file.http, Kind::Web, WebRule::compile);
        for raw in &file.network {
            drafts.push(Draft {
                offset: raw.span().start,
                tests: &raw.tests,
                times: &None,
                name: &None,
                after: &None,
                after_failure: &None,
                kind: Kind::Network(NetworkRule::compile(self, raw)?),
            });
        }
        // Two kinds can speak of one name, and the one that is written first decides.
        drafts.sort_by_key(|draft| draft.offset);
        let source = self.source;
        let names: BTreeSet<&str> =
            drafts.iter().filter_map(|draft| Some(draft.name.as_ref()?.0.as_str())).collect();
        // Counting lines anew for each of thousands of rules would take quadratic time.
        let line_ends: Vec<usize> = source.text.match_indices('\n').map(|(at, _)| at).collect();
        let mut entries = Vec::new();
        let offsets: Vec<usize> = drafts.iter().map(|draft| draft.offset).collect();
        for draft in drafts {
            let mut after = Vec::new();
            for (name, is_success) in [(draft.after, true), (draft.after_failure, false)] {
                if let Some(name) = name {
                    after.push(After { name: self.earlier(name, &draft, &names)?, is_success });
                }
            }
            let rule = Rule {
                place: format!(
                    "{}:{}",
                    source.name,
                    line_ends.partition_point(|end| *end < draft.offset) + 1
                ),
                tests: draft.tests.clone(),
                in_config,
                times: draft
                    .times
                    .as_ref()
                    .map(|times| Bounds::compile(self, times))
                    .transpose()?,
                name: draft.name.clone().map(|name| name.0),
                after,
                kind: draft.kind,
            };
            entries.push(Entry { rule: Arc::new(rule), checked: true, is_whole: true });
        }
        if let Some((index, fault)) = shadowed_assertions(&entries, &TestIds::new()).next() {
            return Err(source.error(offsets[index]..offsets[index], &fault));
        }
        Ok(Rules(entries, Arc::default()))
    }

    fn earlier(
        &self,
        after: &Located<Name>,
        draft: &Draft,
        names: &BTreeSet<&str>,
    ) -> Result<String, ConfigError> {
        let wanted = after.0.as_str();
        if draft.name.as_ref() == Some(&**after) {
            return self.refuse(
                after,
                "a rule can't come after itself; give `after` another rule's `name`",
            );
        }
        if !names.contains(wanted) && !(self.named_elsewhere)(wanted) {
            let fix = suggestion(wanted, names.iter().copied()).unwrap_or_else(|| {
                format!("add name = {wanted:?} to the rule that must be called first")
            });
            return self.refuse(after, &format!("no rule here is named `{wanted}`; {fix}"));
        }
        Ok(wanted.into())
    }
}
