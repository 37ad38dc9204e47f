//! Finds the secrets in one call and its reply: by their names, by their look, or because the call
//! is one that gives out secrets and its output has no names to go by.

use std::sync::LazyLock;

use gate_text::secrets::{self, is_secret_name};
use regex::{Match, Regex};
use serde_json::Value;

use crate::passthrough::Exchange;

/// Members of AWS's responses that hold secrets, under names that don't say so.
const MEMBERS: [&str; 11] = [
    "AccessKeyId",
    "CustomerGatewayConfiguration",
    "PreSharedKey",
    "KeyMaterial",
    "PasswordData",
    "Plaintext",
    "PrivateKeyBase64",
    "PrivateKeyPlaintext",
    "SecretBinary",
    "Base32StringSeed",
    "QRCodePNG",
];

/// Maps whose keys are the user's own, and often a secret's name.
const SETTINGS: [&str; 2] = ["Variables.value", "Properties.value"];

/// What a secret for a database has besides its password. Other replies have these words too.
const BESIDE_A_PASSWORD: [&str; 7] =
    ["engine", "host", "port", "dbname", "username", "dbInstanceIdentifier", "dbClusterIdentifier"];

/// Names that only may be a secret's. A report would have too many false alarms with these, but a
/// draft loses little by a stand-in.
static LIKELY_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[A-Z]_KEY(?:_BASE)?$|[a-z]Pass$|(?i:passwords|pre.?shared.?key)$")
        .expect("it is valid")
});
/// In an argument, as in `Variables={DB_PASSWORD=…}`. Its value may have any other mark.
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([\w-]+)=([^,{}]+)").expect("it is valid"));
/// In a word of a command that may give out a secret.
static GIVES_SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)token|passw|secret|credential|decrypt|keys?\b").expect("it is valid")
});
static SIGNATURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)[?&-](?:signature|sig)=([\w%+/=-]+)").expect("it is valid"));
static TIME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\d{4}-\d\d-\d\dT[\d:.+Z-]+$").expect("it is valid"));

/// The values to replace.
#[derive(Default)]
pub struct Found {
    /// Each is a secret by its name or its look.
    pub secrets: Vec<String>,
    /// Each is part of an output that has a secret somewhere.
    pub suspects: Vec<String>,
}

impl Found {
    /// Looks at the arguments, and at all that came back.
    pub fn of(exchange: &Exchange) -> Self {
        let mut found = Self::default();
        for (index, arg) in exchange.args.iter().enumerate() {
            if let Some(value) = secret_value(&exchange.args, index) {
                found.everything(&value.into(), true);
            }
            found.in_text(value_in(arg));
            assigned(arg).for_each(|value| found.everything(&value.as_str().into(), false));
        }
        let Some(reply) = &exchange.reply else { return found };
        found.in_text(&String::from_utf8_lossy(&reply.stderr));
        let stdout = (&reply.stdout, may_print_a_secret(exchange));
        let written = reply.written.iter().map(|(_, it)| (it, may_write_a_secret(exchange)));
        for (bytes, is_suspect) in [stdout].into_iter().chain(written) {
            let output = String::from_utf8_lossy(bytes);
            found.in_text(&output);
            let json = serde_json::from_str::<Value>(&output).ok();
            if is_suspect {
                let words = output.split_whitespace().filter(|word| !word.ends_with(':'));
                let whole = json.unwrap_or_else(|| words.filter(|word| *word != "-").collect());
                found.everything(&whole, false);
            } else if let Some(json) = json.filter(|_| is_about_api_keys(&exchange.args)) {
                found.in_api_keys(&json);
            }
        }
        found
    }

    fn in_api_keys(&mut self, json: &Value) {
        match json {
            Value::Array(items) => items.iter().for_each(|item| self.in_api_keys(item)),
            Value::Object(members) => members.iter().for_each(|(name, value)| match &**name {
                "value" => self.everything(value, true),
                _ => self.in_api_keys(value),
            }),
            _ => {}
        }
    }

    fn in_text(&mut self, text: &str) {
        match serde_json::from_str(text) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => self.in_json(&json),
            _ => {
                let signatures =
                    SIGNATURE.captures_iter(text).map(|found| found.extract::<1>().1[0]);
                // By itself, a line of YAML is not taken for prose.
                let named = [text].into_iter().chain(text.lines()).flat_map(secrets::found_in);
                self.secrets.extend(named.chain(signatures).map(String::from));
                // As in the shorthand `ParameterKey=DbPassword,ParameterValue=…`.
                let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
                self.in_pair(&pairs.map(|(key, value)| (key.into(), value.into())).collect());
            }
        }
    }

    fn in_json(&mut self, json: &Value) {
        match json {
            Value::String(text) => self.in_text(text),
            Value::Array(items) => items.iter().for_each(|item| self.in_json(item)),
            Value::Object(members) => {
                members.iter().for_each(|(name, value)| self.in_member(name, value));
                self.in_pair(members);
            }
            _ => {}
        }
    }

    /// As in `{"Name": "DB_PASSWORD", "Value": "…"}`.
    fn in_pair(&mut self, members: &serde_json::Map<String, Value>) {
        let says_secret = |text: &str| text == "SecureString" || is_secret(text);
        if members.values().filter_map(Value::as_str).any(says_secret) {
            let values = members.iter().filter(|(name, _)| name.to_lowercase().ends_with("value"));
            values.for_each(|(_, value)| self.everything(value, true));
        }
    }

    fn in_member(&mut self, name: &str, value: &Value) {
        match value {
            _ if !is_secret(name) => self.in_json(value),
            Value::Number(number) if !secrets::is_count(name) => {
                self.secrets.push(number.to_string())
            }
            // An access key says which parts are secret, and also has a user's name and a status.
            Value::Object(members) if members.keys().any(|name| is_secret(name)) => {
                self.in_json(value)
            }
            Value::Object(_) | Value::Array(_) => {
                self.in_json(value);
                self.everything(value, false);
            }
            _ => self.everything(value, true),
        }
    }

    /// Takes each text in it. One that is JSON keeps its form, since callers parse it.
    fn everything(&mut self, value: &Value, is_certain: bool) {
        match value {
            Value::Array(items) => items.iter().for_each(|it| self.everything(it, is_certain)),
            Value::Object(members) => members
                .iter()
                .filter(|(name, _)| !BESIDE_A_PASSWORD.contains(&name.as_str()))
                .for_each(|(_, it)| self.everything(it, is_certain)),
            Value::String(text) => match serde_json::from_str(text) {
                Ok(inner @ (Value::Object(_) | Value::Array(_))) => {
                    self.in_json(&inner);
                    self.everything(&inner, false);
                }
                _ if is_no_secret(text) => {}
                _ if is_certain => self.secrets.push(text.clone()),
                _ => self.suspects.push(text.clone()),
            },
            // A secret of only digits is JSON too.
            Value::Number(number) if number.to_string().len() > 5 => {
                self.suspects.push(number.to_string())
            }
            _ => {}
        }
    }
}

fn is_secret(name: &str) -> bool {
    is_secret_name(name) || MEMBERS.contains(&name) || LIKELY_NAME.is_match(name)
}

fn is_no_secret(text: &str) -> bool {
    matches!(text.trim(), "" | "None" | "null" | "true" | "false" | "True" | "False")
        || ["arn:", "file://", "fileb://"].iter().any(|start| text.starts_with(start))
        || TIME.is_match(text)
}

/// The start of an argument whose rest is or has a secret. No value is cut out of that, since its end
/// can't be told for sure.
pub fn before_a_secret(args: &[String], index: usize) -> Option<&str> {
    let arg = &args[index];
    let whole = secret_value(args, index).filter(|value| !is_no_secret(value));
    let start = whole.map(|value| arg.len() - value.len());
    Some(&arg[..start.or_else(|| Some(assigned(arg).next()?.start()))?])
}

/// The values that an argument gives to secrets' names.
fn assigned(arg: &str) -> impl Iterator<Item = Match<'_>> {
    let pairs = ASSIGNMENT.captures_iter(arg).filter(|pair| is_secret(&pair[1]));
    pairs.filter_map(|pair| pair.get(2)).filter(|value| !is_no_secret(value.as_str()))
}

/// An argument, without the `--flag=` that it may start with.
fn value_in(arg: &str) -> &str {
    arg.split_once('=').filter(|_| arg.starts_with('-')).map_or(arg, |(_, value)| value)
}

/// The value in an argument, if its flag takes a secret.
fn secret_value(args: &[String], index: usize) -> Option<&str> {
    let (arg, before) = (&args[index], &args[..index]);
    // As in `aws configure set aws_secret_access_key VALUE`.
    let setting = before.last().filter(|word| word.contains('_') && is_secret(word));
    // A list may follow a flag whose name is a plural.
    let last_flag = before.iter().rposition(|word| word.starts_with('-'));
    let last_flag = last_flag.filter(|at| at + 1 == index || args[*at].ends_with('s'));
    let (flag, value) = match arg.split_once('=').filter(|_| arg.starts_with('-')) {
        Some(pair) => pair,
        None if arg.starts_with("--") => return None,
        None => (setting.or(last_flag.map(|at| &args[at]))?.as_str(), arg.as_str()),
    };
    let says_secret = |arg: &String| value_in(arg) == "SecureString" || is_secret(value_in(arg));
    let takes_a_secret = match flag {
        _ if flag.contains('=') => false,
        "--plaintext" | "--secret-binary" => true,
        "--value" | "--body" => args.iter().any(says_secret),
        _ => is_secret(flag),
    };
    takes_a_secret.then_some(value)
}

/// Whether its output may have a secret that no name marks.
pub fn may_print_a_secret(exchange: &Exchange) -> bool {
    let Exchange { program, args, unnamed, .. } = exchange;
    let Some(reply) = exchange.reply.as_ref().filter(|it| !it.stdout.is_empty()) else {
        return false;
    };
    let Some(unnamed) = unnamed else {
        return asks_for_a_secret(args) && !(program == "aws" && only_names_files(args));
    };
    let is_query = |flag: &str| flag.starts_with("--q");
    let mut queries = args.iter().enumerate().filter_map(|(index, arg)| {
        (is_query(arg) || args[..index].last().is_some_and(|flag| is_query(flag))).then_some(arg)
    });
    // As in `{"Name": "DB_PASSWORD", "Value": "…"}`, where the name may be asked for or printed.
    let values_are_secret = || {
        args.iter().any(|arg| has_a_secrets_name(value_in(arg)) || arg.starts_with("--with-decr"))
            || has_a_secrets_name(&String::from_utf8_lossy(&reply.stdout))
            || is_about_api_keys(args)
    };
    let is_a_setting = |name: &str| SETTINGS.iter().any(|ending| name.ends_with(ending));
    queries.any(|query| has_a_secrets_name(query))
        || unnamed.iter().any(|name| is_secret(name) || is_a_setting(name))
        || unnamed.iter().any(|name| name.to_lowercase().ends_with("value")) && values_are_secret()
}

/// The same for a file that it wrote. The name of a flag, such as `--key`, says nothing of that.
pub fn may_write_a_secret(exchange: &Exchange) -> bool {
    let mut values =
        exchange.args.iter().map(|arg| value_in(arg)).filter(|it| !it.starts_with('-'));
    exchange.reply.as_ref().is_some_and(|reply| reply.written.is_some())
        && (values.any(|value| GIVES_SECRETS.is_match(value) || has_a_secrets_name(value))
            || exchange.unnamed.is_none() && asks_for_a_secret(&exchange.args))
}

fn has_a_secrets_name(text: &str) -> bool {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(is_secret)
}

/// Whether `aws` only lists or copies files, whatever those are called.
fn only_names_files(args: &[String]) -> bool {
    let commands = ["ls", "cp", "mv", "rm", "sync", "mb", "rb"];
    args.windows(2).any(|words| words[0] == "s3" && commands.contains(&&*words[1]))
        && !args.iter().any(|arg| arg == "-" || arg.starts_with("/dev/"))
}

/// By a word, or a switch such as `--show-token`. A flag that takes a secret is told by its name.
fn asks_for_a_secret(args: &[String]) -> bool {
    args.iter().any(|arg| GIVES_SECRETS.is_match(arg) && !arg.contains('='))
}

/// API Gateway calls a key's text `value`.
fn is_about_api_keys(args: &[String]) -> bool {
    let is_key = |arg: &String| arg.trim_end_matches('s').ends_with("-key");
    args.iter().any(|arg| arg == "apigateway") && args.iter().any(is_key)
}
