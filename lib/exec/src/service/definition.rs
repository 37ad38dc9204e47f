//! A `[[service]]` with its defaults filled in.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gate_config::{Config, Located, Service as Written, TestIds};
use gate_sandbox::paths::RUNTIME;

/// `{port}` is this plus the service's place in the config. The kernel hands out only higher ones.
const FIRST_CHOSEN_PORT: u16 = 20_000;
const USUAL_TIMEOUT: Duration = Duration::from_secs(60);

/// One service. Its commands and variables still have their placeholders.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Service {
    /// What reports call it.
    pub name: String,
    /// Where a test finds it on a loopback of its own.
    pub port: Option<u16>,
    pub(crate) kind: Kind,
    /// The config leaves the port to the gate.
    pub(crate) has_chosen_port: bool,
    // A command that is not given is empty.
    pub(crate) run: Vec<String>,
    pub(crate) probe: Vec<String>,
    pub(crate) prepare: Vec<String>,
    pub(crate) reset: Vec<String>,
    pub(crate) timeout: Duration,
    env: Vec<(String, String)>,
}

/// Where a service runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// In the test's sandbox.
    Fresh,
    /// In a sandbox of its own, for one test after another.
    Kept,
    /// On the operator's machine.
    Hosts,
}

impl Service {
    /// Those of the tests that share a sandbox. With no ids, those that every test has.
    pub fn of_tests(config: &Config, ids: &[&str], listed: &TestIds) -> Vec<Self> {
        Self::all_where(config, |written| {
            let tests = written.tests.as_ref();
            tests.is_none_or(|tests| ids.iter().any(|id| tests.selects(id, listed)))
        })
    }

    /// Whether it is a server of the operator's, which keeps what tests do to it.
    pub fn is_the_hosts(&self) -> bool {
        self.kind == Kind::Hosts
    }

    /// Those that open a port of the operator's machine.
    pub fn of_the_host(config: &Config) -> Vec<Self> {
        Self::all_where(config, |written| written.host_port.is_some())
    }

    fn all_where(config: &Config, is_wanted: impl Fn(&Written) -> bool) -> Vec<Self> {
        let all = config.service.iter().zip(FIRST_CHOSEN_PORT..);
        let wanted = all.filter(|(written, _)| is_wanted(written));
        wanted.map(|(written, spare_port)| Self::new(written, spare_port)).collect()
    }

    fn new(written: &Written, spare_port: u16) -> Self {
        let words = |command: &Option<Located<Vec<String>>>| {
            command.as_deref().cloned().unwrap_or_default()
        };
        let ready = written.ready.as_deref().cloned().unwrap_or_default();
        Self {
            name: written.name.0.clone(),
            port: written.fixed_port().or(written.has_chosen_port().then_some(spare_port)),
            kind: match (written.host_port, &written.reset) {
                (Some(_), _) => Kind::Hosts,
                (None, Some(_)) => Kind::Kept,
                (None, None) => Kind::Fresh,
            },
            has_chosen_port: written.has_chosen_port(),
            run: words(&written.run),
            probe: words(&ready.run),
            prepare: words(&written.prepare),
            reset: words(&written.reset),
            timeout: ready.timeout.map_or(USUAL_TIMEOUT, |time| time.0),
            env: written.env.iter().map(|(name, value)| (name.0.clone(), value.clone())).collect(),
        }
    }

    /// The variables that it gives a test.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.env.iter().map(|(name, value)| (name.clone(), fill(value, self.port, &self.dir())))
    }

    /// What `{dir}` stands for.
    pub(crate) fn dir(&self) -> PathBuf {
        Path::new(RUNTIME).join("services").join(&self.name)
    }
}

/// Replaces the placeholders.
pub fn fill(text: &str, port: Option<u16>, dir: &Path) -> String {
    let port = port.map_or(Written::PORT.into(), |port| port.to_string());
    text.replace(Written::PORT, &port).replace(Written::DIR, &dir.to_string_lossy())
}
