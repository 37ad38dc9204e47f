//! Keeps the operator's secrets out of all that the gate prints and reports.
//!
//! A secret is known by its value, so it is hidden wherever it stands: in a test's output, in a
//! call's arguments, or in what a toolchain said about a failed fetch.

use std::cmp::Reverse;

use gate_config::Config;
use gate_report::TestResult;
use gate_text::secrets;
use gate_text::secrets::HIDDEN;

use crate::host::Host;
use crate::process::{USER_INFO, redact};

/// A shorter value guards nothing, and hiding it would hide ordinary words and numbers.
const SHORTEST: usize = 4;
/// A variable holds a secret if one of the words of its name is among these.
const SECRET_WORDS: [&str; 9] =
    ["AUTH", "CREDENTIALS", "DSN", "KEY", "PASS", "PASSWORD", "PAT", "SECRET", "TOKEN"];

/// The values to hide.
#[derive(Clone, Debug, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Those that the config lets a test see: every `needs.env`, and what looks secret in `[env]
    /// pass`.
    pub fn of_tests(host: &Host, config: &Config) -> Self {
        let value = |name: &str| host.var(name).unwrap_or_default().to_string_lossy();
        let needed = config.stage.iter().flat_map(|stage| &stage.needs.env);
        let whole = needed.clone().map(|name| value(&name.0).into_owned());
        let parts =
            needed.chain(&config.env.pass).flat_map(|name| secrets_in(&name.0, &value(&name.0)));
        Self::new(whole.chain(parts))
    }

    /// Whatever looks secret in the operator's variables, all of which a command on the host can
    /// see.
    pub fn of_host(host: &Host) -> Self {
        let variables =
            host.env.iter().map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()));
        Self::new(variables.flat_map(|(name, value)| secrets_in(&name, &value)))
    }

    /// Line by line, because test frameworks indent what they print. The longest go first, as one
    /// may hold another.
    fn new(values: impl Iterator<Item = String>) -> Self {
        let text = Vec::from_iter(values).join("\n");
        let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST);
        let mut lines: Vec<_> = lines.map(String::from).collect();
        lines.sort_by_key(|line| Reverse(line.len()));
        Self(lines)
    }

    /// Replaces each of the values.
    pub fn hide(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, HIDDEN);
            }
        }
    }

    /// For the error output of a command on the host. It may quote a config file that the gate
    /// never reads, so whatever has the look of a secret goes too.
    pub fn hide_in_message(&self, message: &str) -> String {
        let mut message = redact(message);
        self.hide(&mut message);
        message
    }

    /// Hides them in all the text that came from a test. Its id and name are the project's own.
    pub fn hide_in_test(&self, test: &mut TestResult) {
        if self.0.is_empty() {
            return;
        }
        let mut texts = vec![&mut test.output];
        texts.extend(
            test.reason
                .iter_mut()
                .chain(&mut test.evidence)
                .chain(&mut test.hints)
                .chain(&mut test.broken),
        );
        texts.extend(test.notes.iter_mut().map(|note| &mut note.target));
        texts.extend(test.subtests.iter_mut().map(|subtest| &mut subtest.name));
        for leak in &mut test.leaks {
            texts.push(&mut leak.target);
            texts.extend(leak.nearest.iter_mut().chain(&mut leak.rule));
        }
        for call in &mut test.calls {
            texts.extend(call.args.iter_mut().flatten());
            let fields =
                [&mut call.stdin, &mut call.host, &mut call.path, &mut call.query, &mut call.body];
            texts.extend(fields.into_iter().flatten());
        }
        texts.into_iter().for_each(|text| self.hide(text));
    }
}

/// The whole value if the variable looks like a secret, and the credentials of each URL in it.
fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    let is_named_so =
        secrets::is_secret_name(name) || name.split('_').any(|word| SECRET_WORDS.contains(&word));
    if (is_named_so && secrets::is_real(value)) || secrets::look(value).is_some() {
        found.push(value.into());
    }
    for url in USER_INFO.captures_iter(value) {
        let (_, [credentials]) = url.extract();
        found.push(credentials.into());
        found.extend(credentials.split_once(':').map(|(_, password)| password.into()));
    }
    found
}
