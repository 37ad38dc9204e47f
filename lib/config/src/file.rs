//! The whole of `gate.toml`, and the checks that span several of its keys.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::fake::{FakeRule, HttpRule};
use crate::record::RecordRule;
use crate::values::from_text;
use crate::{ConfigError, DEFAULT_STAGE, Glob, Located, Name, RelativePath, Size, Source, Stage, Suite, Time};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The least level accepted; `confined` unless set.
    pub level: Option<Level>,
    /// For each test; `10m` unless set.
    pub timeout: Option<Located<Time>>,
    /// Programs that tests need.
    pub tools: Vec<Located<Name>>,
    pub system_tools: SystemTools,
    /// Notes to treat as leaks.
    pub deny: Vec<Denied>,
    pub env: Env,
    pub aws: Aws,
    pub tripwires: Tripwires,
    pub tree: Tree,
    pub limits: Limits,
    pub suite: Vec<Located<Suite>>,
    #[serde(rename = "override")]
    pub overrides: Vec<Located<Override>>,
    pub fake: Vec<Located<FakeRule>>,
    pub http: Vec<Located<HttpRule>>,
    pub stage: Vec<Located<Stage>>,
    pub poison: Vec<Located<Poison>>,
    pub record: Vec<Located<RecordRule>>,
    /// State keys for test plans: each is a shell command that prints the key's value.
    pub state: BTreeMap<String, String>,
    #[serde(skip)]
    pub source: Source,
}

/// How much the sandbox enforces, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Env,
    Confined,
    Full,
}

impl Level {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Env => "env",
            Self::Confined => "confined",
            Self::Full => "full",
        }
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut levels = [Self::Env, Self::Confined, Self::Full].into_iter();
        levels.find(|level| level.as_str() == text).ok_or_else(|| "the levels are full, confined and env".into())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SystemTools {
    #[default]
    All,
    /// Only POSIX tools, git, toolchains and `tools` exist.
    Base,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Denied {
    /// A process that outlives its test.
    Process,
    /// A write to the tree.
    #[serde(alias = "tree")]
    Write,
}

/// What shares one process and sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    #[default]
    Test,
    Package,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Env {
    pub set: BTreeMap<Name, Located<String>>,
    /// Taken from the operator: a hole, listed in every report.
    pub pass: Vec<Name>,
    pub unset: Vec<Name>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Aws {
    /// Profiles that get decoy keys, besides `default`.
    pub profiles: Vec<Name>,
    /// `us-east-1` unless set.
    pub region: Option<Name>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tripwires {
    pub add: Vec<Located<Name>>,
    pub remove: Vec<Located<Name>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tree {
    /// Ignored or outside paths to show read-only: holes, listed in every report.
    pub include: Vec<Located<String>>,
    /// Files to make in the tree, each as a copy of another.
    pub copy: BTreeMap<RelativePath, Located<RelativePath>>,
}

/// What one test may use.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Everything it writes, wherever; `2GiB` unless set.
    pub scratch: Option<Size>,
    /// Everything it prints; `256MiB` unless set.
    pub output: Option<Size>,
    /// Processes and threads at once; 4096 unless set.
    pub processes: Option<std::num::NonZeroU32>,
}

/// Settings for the tests whose id matches. A later override wins, and lists add up.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Override {
    #[serde(rename = "match")]
    pub tests: Glob,
    pub timeout: Option<Located<Time>>,
    /// Leaks that are still blocked but no longer red.
    #[serde(default)]
    pub known: Vec<Known>,
    /// Programs that these tests don't see.
    #[serde(default)]
    pub absent: Vec<Name>,
    pub sandbox: Option<Scope>,
}

/// An excused leak, written `KIND:TARGET`.
#[derive(Clone, Debug)]
pub struct Known {
    pub kind: String,
    pub target: Glob,
}

from_text!(Known);

impl FromStr for Known {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const KINDS: [&str; 7] = ["exec", "network", "dns", "http", "socket", "process", "write"];
        match text.split_once(':').map(|(kind, target)| (kind.trim(), target.trim())) {
            Some((kind, target)) if KINDS.contains(&kind) && !target.is_empty() => {
                Ok(Self { kind: kind.into(), target: Glob::new(target) })
            }
            _ => {
                Err(format!("write {text:?} as KIND:TARGET, like \"exec:gcloud\"; the kinds are {}", KINDS.join(", ")))
            }
        }
    }
}

impl std::fmt::Display for Known {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.kind, self.target)
    }
}

/// Operator state for `gate isolation` to try, besides its catalogue.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poison {
    pub name: String,
    #[serde(default)]
    pub env: BTreeMap<Name, String>,
    /// Files under HOME, with their contents.
    #[serde(default)]
    pub home: BTreeMap<RelativePath, String>,
    /// Files in the checkout, with their contents.
    #[serde(default)]
    pub tree: BTreeMap<RelativePath, String>,
}

impl Config {
    pub fn parse(source: Source) -> Result<Self, ConfigError> {
        let config = Self { source: source.clone(), ..source.parse_toml()? };
        config.check_suites()?;
        config.check_values()?;
        Ok(config)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.as_ref().map_or(Duration::from_secs(600), |time| time.0)
    }

    /// The stages in the order they run. The default stage comes first unless it is written.
    pub fn stages(&self) -> Vec<Stage> {
        let mut stages: Vec<Stage> = self.stage.iter().map(|stage| (**stage).clone()).collect();
        if stages.iter().all(|stage| stage.name != DEFAULT_STAGE) {
            stages.insert(0, Stage { name: DEFAULT_STAGE.into(), ..Stage::default() });
        }
        stages
    }

    fn check_suites(&self) -> Result<(), ConfigError> {
        self.check_unique("suite", &self.suite, Suite::name)?;
        self.check_unique("stage", &self.stage, |stage| &stage.name)?;
        self.check_unique("poison", &self.poison, |poison| &poison.name)?;
        let stages = self.stages();
        let names = || stages.iter().map(|stage| stage.name.as_str());
        for suite in &self.suite {
            if let Some(fault) = suite.fault() {
                return Err(self.source.error(suite.span(), fault));
            }
            if let Some(stage) = suite.stage.as_ref().filter(|stage| names().all(|name| name != ***stage)) {
                let fix = match crate::did_you_mean(stage, names()) {
                    Some(name) => format!("did you mean `{name}`?"),
                    None => format!("add a [[stage]] with name = {:?}", **stage),
                };
                return Err(self.source.error(stage.span(), format!("there is no stage `{}`; {fix}", **stage)));
            }
        }
        Ok(())
    }

    fn check_unique<T>(&self, table: &str, items: &[Located<T>], name: fn(&T) -> &str) -> Result<(), ConfigError> {
        let mut seen = BTreeSet::new();
        items.iter().find(|item| !seen.insert(name(item))).map_or(Ok(()), |item| {
            let message = format!("there is already a {table} named `{}`; give this one its own `name`", name(item));
            Err(self.source.error(item.span(), message))
        })
    }

    fn check_values(&self) -> Result<(), ConfigError> {
        let mut timeouts = self.timeout.iter().chain(self.overrides.iter().filter_map(|entry| entry.timeout.as_ref()));
        if let Some(timeout) = timeouts.find(|timeout| timeout.0.is_zero()) {
            return Err(self.source.error(timeout.span(), "a timeout of zero would end every test; write \"10m\""));
        }
        if let Some(value) = self.env.set.values().find(|value| value.contains('\0')) {
            return Err(self.source.error(value.span(), "a variable can't hold a NUL character; remove it"));
        }
        if let Some(name) = self.tripwires.add.iter().find(|name| name.0 == "gate") {
            return Err(self.source.error(name.span(), "`gate` can't be a tripwire; remove it"));
        }
        Ok(())
    }
}
