//! `[[service]]`: a real server that runs beside a test.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::located::Located;
use crate::matching::Match;
use crate::values::{Name, Time};

/// A server that tests find on their own loopback.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// What reports call it.
    pub name: Name,
    /// The tests that get it; every test unless set.
    #[serde(rename = "match")]
    pub tests: Option<Match>,
    /// The command that starts it, and stays in the foreground. In each command and in `env`,
    /// `{port}` is its port and `{dir}` a folder of its own.
    pub run: Option<Located<Vec<String>>>,
    /// What shows that it is ready. Unless set, `{port}` accepts a connection.
    pub ready: Option<Located<Ready>>,
    /// Variables for the test, and for the service's own commands.
    #[serde(default)]
    pub env: BTreeMap<Name, String>,
    /// Runs once. What it leaves in `{dir}` is there at each start.
    pub prepare: Option<Located<Vec<String>>>,
    /// Runs before each test, so that the service need not start again.
    pub reset: Option<Located<Vec<String>>>,
    /// In place of `run`, a port on the machine's own loopback: a hole, listed in every report.
    pub host_port: Option<NonZeroU16>,
}

/// What shows that a service is ready. With both keys, both must hold.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ready {
    /// This TCP port accepts a connection. It is also what `{port}` stands for.
    pub port: Option<NonZeroU16>,
    /// This command exits 0.
    pub run: Option<Located<Vec<String>>>,
    /// How long the service may take to start, or to reset; `60s` unless set.
    pub timeout: Option<Time>,
}

impl Service {
    /// Stands for the service's port.
    pub const PORT: &str = "{port}";
    /// Stands for the service's own folder.
    pub const DIR: &str = "{dir}";

    /// Each command that it has.
    pub fn commands(&self) -> impl Iterator<Item = &Located<Vec<String>>> {
        let probe = self.ready.as_ref().and_then(|ready| ready.run.as_ref());
        self.run.iter().chain(probe).chain(&self.prepare).chain(&self.reset)
    }

    /// The port that is written, if one is.
    pub fn fixed_port(&self) -> Option<u16> {
        self.host_port.or(self.ready.as_ref().and_then(|ready| ready.port)).map(u16::from)
    }

    /// Whether it leaves its port to the gate.
    pub fn has_chosen_port(&self) -> bool {
        self.fixed_port().is_none() && self.texts().any(|text| text.contains(Self::PORT))
    }

    /// The programs that its commands name with no path, each at its command's place in the file.
    pub(crate) fn tools(&self) -> impl Iterator<Item = Located<Name>> {
        self.commands().filter_map(|command| {
            let name = command.first().filter(|name| *name != "gate")?.parse().ok()?;
            Some(Located::at(command.span(), name))
        })
    }

    fn texts(&self) -> impl Iterator<Item = &String> {
        self.commands().flat_map(|command| command.iter()).chain(self.env.values())
    }

    /// What is wrong with its keys, taken together.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        let is_hosts = self.host_port.is_some();
        let has_port = self.fixed_port().is_some() || self.has_chosen_port();
        let has_probe = self.ready.as_ref().is_some_and(|ready| ready.run.is_some());
        let first_words = || self.commands().map(|command| command.first());
        let shows_dir = self.env.values().any(|value| value.contains(Self::DIR));
        let faults = [
            (
                is_hosts && (self.ready.is_some() || self.commands().next().is_some()),
                "a service with `host_port` is already running, so it takes only `name`, `match` \
                 and `env`",
            ),
            (
                !is_hosts && self.run.is_none(),
                "a service needs `run`, or `host_port` for one that this machine already runs",
            ),
            (
                first_words().any(|word| word.is_none_or(String::is_empty)),
                "a service's command is empty; write it like [\"redis-server\", \"--port\", \
                 \"{port}\"]",
            ),
            (
                first_words().flatten().any(|word| word.contains(' ') && !word.contains('/')),
                "a service's command goes to no shell; write each word by itself, or start with \
                 \"sh\", \"-c\"",
            ),
            (
                self.texts().any(|text| text.contains('\0')),
                "a service's commands and variables can't hold a NUL character; remove it",
            ),
            (
                !is_hosts && self.fixed_port().is_some_and(|port| port < 1024),
                "a service has no right to a port below 1024; choose a higher one, or use {port}",
            ),
            (
                !has_port && !has_probe,
                "nothing says when this service is ready; write ready = { port = 5000 } or \
                 ready = { run = [...] }, or use {port}",
            ),
            (
                !has_port && self.reset.is_some(),
                "tests reach a service with `reset` only by its port; add `port` to `ready`, or \
                 use {port}",
            ),
            (
                shows_dir && (is_hosts || self.reset.is_some()),
                "tests can't see the {dir} of a service with `reset` or `host_port`; remove it \
                 from `env`",
            ),
            (
                self.ready.iter().flat_map(|ready| ready.timeout).any(|time| time.0.is_zero()),
                "no service can be ready in no time; write timeout = \"60s\"",
            ),
        ];
        faults.into_iter().find(|(applies, _)| *applies).map(|(_, fault)| fault)
    }
}
