//! A test's variables, built from nothing, and the files in HOME that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use gate_config::{Config, Stage};
use gate_sandbox::paths::{BIN, CA_BUNDLE, HOME, RUNTIME, TEMP, USER, ZONES};
use gate_workspace::host::Host;

use crate::command::Command;
use crate::inputs::SandboxInputs;
use crate::service::Service;
use crate::{seeds, zones};

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";
const GIT_CONFIG: &str = ".config/gate/gitconfig";
const IN_HOME: [(&str, &str); 8] = [
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("AWS_CONFIG_FILE", ".aws/config"),
    ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
    ("GH_CONFIG_DIR", ".config/gh"),
    // As the system's config, it holds in a test that moves HOME, and yields to one that sets its
    // own.
    ("GIT_CONFIG_SYSTEM", GIT_CONFIG),
];
const FIXED: [(&str, &str); 15] = [
    ("GATE", "1"),
    ("HOME", HOME),
    ("USER", USER),
    ("LOGNAME", USER),
    ("TMPDIR", TEMP),
    ("XDG_RUNTIME_DIR", RUNTIME),
    ("LANG", "C.UTF-8"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("GH_PROMPT_DISABLED", "1"),
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSL_CERT_FILE", CA_BUNDLE),
    ("CURL_CA_BUNDLE", CA_BUNDLE),
    ("REQUESTS_CA_BUNDLE", CA_BUNDLE),
    ("NODE_EXTRA_CA_CERTS", CA_BUNDLE),
];

/// The variables that all commands of a stage start from.
#[derive(Clone, Debug, Hash)]
pub struct Environment {
    pub(super) pinned: BTreeMap<OsString, OsString>,
    /// What the config sets, which overrides even what a language's runner sets. None unsets.
    pub configured: BTreeMap<String, Option<OsString>>,
}

impl Environment {
    pub(super) fn new(
        host: &Host,
        config: &Config,
        live: Option<&Stage>,
        inputs: &SandboxInputs,
    ) -> Self {
        let mut pinned: BTreeMap<OsString, OsString> =
            FIXED.map(|(name, value)| (name.into(), value.into())).into();
        pinned.extend(IN_HOME.map(|(name, path)| (name.into(), Path::new(HOME).join(path).into())));
        pinned.insert("PATH".into(), format!("{BIN}:{SYSTEM_PATH}").into());
        pinned.extend(zones::VARIABLES.map(|name| (name.into(), ZONES.into())));
        pinned.extend(seeds::variables(inputs.seed, live.is_some()));
        pinned.extend(inputs.env.iter().map(|(name, value)| (name.into(), value.clone())));
        // Listing imports the tests, and a module may read one of these as it loads.
        let services = Service::of_tests(config, &[], &Default::default());
        let variables = services.iter().flat_map(Service::variables);
        pinned.extend(variables.map(|(name, value)| (name.into(), value.into())));
        if live.is_some() {
            pinned.remove(OsStr::new("AWS_EC2_METADATA_DISABLED"));
        }
        let passed = config.env.pass.iter().chain(live.iter().flat_map(|stage| &stage.needs.env));
        let passed = passed.filter_map(|name| {
            Some((name.0.clone(), Some(host.env.get(OsStr::new(&name.0))?.clone())))
        });
        let set = config
            .env
            .set
            .iter()
            .map(|(name, value)| (name.0.clone(), Some(OsString::from(&**value))));
        let unset = config.env.unset.iter().map(|name| (name.0.clone(), None));
        Self { pinned, configured: set.chain(passed).chain(unset).collect() }
    }

    /// The whole environment of one command.
    pub fn of(&self, command: &Command) -> BTreeMap<OsString, OsString> {
        let mut env = self.pinned.clone();
        env.insert("PWD".into(), command.cwd.clone().into());
        env.extend(command.env.iter().map(|(name, value)| (name.into(), value.clone())));
        for (name, value) in &self.configured {
            match value {
                Some(value) => env.insert(name.into(), value.clone()),
                None => env.remove(OsStr::new(name)),
            };
        }
        if let Some((first, path)) = command.path.as_ref().zip(env.get_mut(OsStr::new("PATH"))) {
            *path = [first.as_os_str(), path].join(OsStr::new(":"));
        }
        env
    }

    /// A variable's value before any command adds its own.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        match self.configured.get(name) {
            Some(value) => value.as_deref(),
            None => self.pinned.get(OsStr::new(name)).map(OsString::as_os_str),
        }
    }
}

/// The git config and, unless the stage is live, made-up AWS profiles, as (path in HOME, text).
pub(super) fn home_files(config: &Config, live: Option<&Stage>) -> Vec<(PathBuf, String)> {
    let mut files = vec![(
        GIT_CONFIG.into(),
        format!("[user]\n\tname = {USER}\n\temail = {USER}@gate.invalid\n"),
    )];
    if live.is_some() {
        return files;
    }
    let region = config.aws.region().map(|name| format!("region = {name}\n")).unwrap_or_default();
    let mut named: BTreeSet<_> = config.aws.profiles.iter().map(|name| name.0.as_str()).collect();
    named.remove("default");
    let mut settings = String::new();
    let mut keys = String::new();
    for name in ["default"].into_iter().chain(named) {
        let prefix = if name == "default" { "" } else { "profile " };
        settings += &format!("[{prefix}{name}]\n{region}");
        keys += &format!(
            "[{name}]\naws_access_key_id = GATEDECOYKEY00000000\n\
             aws_secret_access_key = gate-decoy-secret\n"
        );
    }
    files.extend([(".aws/config".into(), settings), (".aws/credentials".into(), keys)]);
    files
}
