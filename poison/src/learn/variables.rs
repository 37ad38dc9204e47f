//! A poison for each variable that the project reads.

use gate_config::Config;

use super::builds::{learned, steers_a_toolchain};
use super::source::{Mentions, Variable};
use crate::poison::{Poison, State};

/// A shell, the loader or the gate itself needs these to be sane.
const RESERVED: &str = "CC CXX EUID FUNCNAME GATE HOME HOSTNAME IFS LINENO OLDPWD OPTARG OPTIND \
 OUT_DIR PATH PIPESTATUS PPID PS4 PWD RANDOM REPLY SECONDS SHELL SHELLOPTS SHLVL TARGET TMPDIR \
 UID VIRTUAL_ENV";
const RESERVED_PREFIXES: [&str; 10] =
    ["BASH", "DYLD_", "GATE_", "GIT_", "LC_", "LD_", "PYENV_", "POSIXLY_", "SSL_CERT_", "XDG_"];
const SWITCHES: [&str; 11] = [
    "DEBUG",
    "DISABLE",
    "E2E",
    "ENABLE",
    "ENABLED",
    "INTEGRATION",
    "LIVE",
    "RUN",
    "SKIP",
    "USE",
    "VERBOSE",
];

/// Leaves out the variables that `others` set. Those that are surely read come first.
pub fn poisons(config: &Config, mentions: &Mentions, others: &[Poison]) -> Vec<Poison> {
    let is_free = |name: &str| {
        !steers_a_toolchain(name)
            && RESERVED.split_whitespace().all(|known| known != name)
            && !RESERVED_PREFIXES.iter().any(|start| name.starts_with(start))
            && !others.iter().any(|poison| poison.state.env.contains_key(name))
    };
    let passed = Variable { is_read: true, ..Variable::default() };
    let holes = config.env.pass.iter().filter(|name| !mentions.variables.contains_key(&name.0));
    let mut variables: Vec<_> =
        holes.map(|name| (&name.0, &passed)).chain(&mentions.variables).collect();
    variables.retain(|(name, _)| is_free(name));
    variables.sort_by_key(|(_, variable)| !variable.is_read);
    let poison = |(name, variable): (&String, &Variable)| {
        let value = variable.compared_with.clone().unwrap_or_else(|| made_up_value(name));
        let state = State { env: [(name.clone(), value)].into(), ..State::default() };
        Poison { builds: variable.builds, ..learned(format!("env:{name}"), state) }
    };
    variables.into_iter().map(poison).collect()
}

/// An address is a `.test` name, so that the made-up host's DNS records its use.
fn made_up_value(name: &str) -> String {
    let has = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
    if has(&["URL", "URI", "ENDPOINT"]) {
        "https://production.made-up.test".into()
    } else if has(&["HOST", "SERVER"]) {
        "production.made-up.test".into()
    } else if has(&["DIR", "FILE", "HOME", "PATH", "ROOT", "WORKDIR"]) {
        "/made-up/operator-state".into()
    } else if has(&SWITCHES) {
        "1".into()
    } else {
        "made-up".into()
    }
}
