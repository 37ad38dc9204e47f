//! The whole of `gate.toml`, and the checks that span several of its keys.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::advice::{reworded, suggestion};
use crate::fake::{FakeRule, HttpRule, NetworkRule};
use crate::image::Image;
use crate::located::Located;
use crate::overrides::Override;
use crate::poison::Poison;
use crate::record::RecordRule;
use crate::sandbox::{Aws, Denied, Env, Level, Limits, SystemTools, Tree, Tripwires};
use crate::service::Service;
use crate::source::{ConfigError, Source};
use crate::suite::{DEFAULT_STAGE, Stage, Suite};
use crate::values::{Name, RelativePath, Time};
use crate::versions::{Requirement, TOOLCHAINS, usual_name};

/// The settings of one project, as written in `gate.toml`. Every key is optional.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The least level accepted; `confined` unless set.
    pub level: Option<Level>,
    /// The OCI image that the system, toolchains and `tools` come from, as `NAME@sha256:DIGEST`.
    pub image: Option<Image>,
    /// For each test; `10m` unless set.
    pub timeout: Option<Located<Time>>,
    /// Programs that tests need.
    pub tools: Vec<Located<Name>>,
    /// System programs that tests never find, whether or not the machine has them.
    pub absent: Vec<Located<Name>>,
    /// Which of the system's own programs tests see.
    pub system_tools: SystemTools,
    /// Notes to treat as leaks.
    pub deny: Vec<Denied>,
    /// Folders, files or globs, relative to this file, where no suite is looked for and none is
    /// named as not run.
    pub exclude: Vec<Located<RelativePath>>,
    /// The versions that a machine must have, of go, rustc, python or a program in `tools`.
    pub versions: BTreeMap<Located<Name>, Requirement>,
    /// Changes to the environment that tests get.
    pub env: Env,
    /// The decoy AWS settings that tests get.
    pub aws: Aws,
    /// Changes to the list of programs whose use is a leak.
    pub tripwires: Tripwires,
    /// Additions to the files that tests see.
    pub tree: Tree,
    /// Limits on what one test may use.
    pub limits: Limits,
    /// The suites to run; found from the project's files unless any is listed.
    pub suite: Vec<Located<Suite>>,
    /// Settings for only some tests.
    #[serde(rename = "override")]
    pub overrides: Vec<Located<Override>>,
    /// Rules that answer calls to programs.
    pub fake: Vec<Located<FakeRule>>,
    /// Rules that answer HTTP and HTTPS requests.
    pub http: Vec<Located<HttpRule>>,
    /// Rules that make an address or a name fail as a test expects.
    pub network: Vec<Located<NetworkRule>>,
    /// Real servers that run beside tests.
    pub service: Vec<Located<Service>>,
    /// The stages, in the order they run.
    pub stage: Vec<Located<Stage>>,
    /// More machine state for `gate isolation` to try.
    pub poison: Vec<Located<Poison>>,
    /// The live files that `gate records` checks.
    pub record: Vec<Located<RecordRule>>,
    /// State keys for test plans: each is a shell command that prints the key's value.
    pub state: BTreeMap<String, String>,
    /// The file's text, so that a later error can show its line.
    #[serde(skip)]
    pub source: Source,
}

impl Config {
    /// Reads a config, and checks what spans several keys. The services' programs join `tools`.
    pub fn parse(source: Source) -> Result<Self, ConfigError> {
        let mut config = Self { source: source.clone(), ..source.parse_toml()? };
        config.check_unique("suite", &config.suite, Suite::name)?;
        config.check_unique("stage", &config.stage, |stage| &stage.name)?;
        config.check_unique("poison", &config.poison, |poison| &poison.name)?;
        config.check_unique("service", &config.service, |service| &service.name.0)?;
        config.take_services()?;
        config.check_suites()?;
        config.check_values()?;
        config.check_versions()?;
        Ok(config)
    }

    /// How long a test may run, unless a flag or an override says otherwise.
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

    /// Checks each suite against the kinds that this gate has a language for, and the keys that its
    /// kind takes.
    pub fn check_kinds(&self, kinds: &[&str]) -> Result<(), ConfigError> {
        for suite in &self.suite {
            if !kinds.contains(&suite.kind.as_str()) {
                let message = format!(
                    "unknown value `{}`, expected one of `{}`",
                    *suite.kind,
                    kinds.join("`, `")
                );
                return Err(self.source.error(suite.kind.span(), reworded(&message)));
            }
            if let Some(fault) = suite.fault() {
                return Err(self.source.error(suite.span(), fault));
            }
        }
        Ok(())
    }

    fn take_services(&mut self) -> Result<(), ConfigError> {
        const MOST: usize = 1000;
        if let Some(extra) = self.service.get(MOST) {
            return Err(self.source.error(extra.span(), format!("the limit is {MOST} services")));
        }
        for service in &self.service {
            if let Some(fault) = service.fault() {
                return Err(self.source.error(service.span(), fault));
            }
            for tool in service.tools() {
                if self.tools.iter().all(|known| **known != *tool) {
                    self.tools.push(tool);
                }
            }
        }
        Ok(())
    }

    fn check_suites(&self) -> Result<(), ConfigError> {
        let stages = self.stages();
        let names: Vec<&str> = stages.iter().map(|stage| stage.name.as_str()).collect();
        for suite in &self.suite {
            let name = suite.stage();
            if let Some(written) = &suite.stage
                && !names.contains(&name)
            {
                let fix = suggestion(name, names)
                    .unwrap_or_else(|| format!("add a [[stage]] with name = {name:?}"));
                return Err(self
                    .source
                    .error(written.span(), format!("there is no stage `{name}`; {fix}")));
            }
        }
        Ok(())
    }

    fn check_unique<T>(
        &self,
        table: &str,
        items: &[Located<T>],
        name: fn(&T) -> &str,
    ) -> Result<(), ConfigError> {
        let mut seen = BTreeSet::new();
        let Some(repeat) = items.iter().find(|item| !seen.insert(name(item))) else {
            return Ok(());
        };
        let message = format!(
            "there is already a {table} named `{}`; give this one its own `name`",
            name(repeat)
        );
        Err(self.source.error(repeat.span(), message))
    }

    fn check_versions(&self) -> Result<(), ConfigError> {
        let known = || TOOLCHAINS.into_iter().chain(self.tools.iter().map(|tool| tool.0.as_str()));
        let mut seen = BTreeSet::new();
        for key in self.versions.keys() {
            let name = &key.0;
            let message = if known().all(|known| usual_name(known) != usual_name(name)) {
                let fix = suggestion(name, known()).unwrap_or("add it to `tools`".into());
                format!("`{name}` is neither a toolchain nor in `tools`; {fix}")
            } else if !seen.insert(usual_name(name)) {
                format!("`{name}` already has a requirement, under another name; keep one")
            } else {
                continue;
            };
            return Err(self.source.error(key.span(), message));
        }
        Ok(())
    }

    fn check_values(&self) -> Result<(), ConfigError> {
        let mut timeouts = self
            .timeout
            .iter()
            .chain(self.overrides.iter().filter_map(|entry| entry.timeout.as_ref()));
        if let Some(timeout) = timeouts.find(|timeout| timeout.0.is_zero()) {
            return Err(self
                .source
                .error(timeout.span(), "a timeout of zero would end every test; write \"10m\""));
        }
        if let Some(value) = self.env.set.values().find(|value| value.contains('\0')) {
            return Err(self
                .source
                .error(value.span(), "a variable can't hold a NUL character; remove it"));
        }
        if let Some(name) = self.tripwires.add.iter().find(|name| name.0 == "gate") {
            return Err(self.source.error(name.span(), "`gate` can't be a tripwire; remove it"));
        }
        Ok(())
    }
}
