//! Finds the secrets in one call and its reply: by their names, by their look, or because the call
//! is one that gives out secrets and its output has no names to go by.

use std::sync::LazyLock;

use gate_text::secrets::{self, is_secret_name};
use regex::Regex;
use serde_json::Value;

use crate::passthrough::Exchange;

/// Members of AWS's responses that hold secrets, under names that don't say so.
const MEMBERS: [&str; 9] = [
    "AccessKeyId",
    "KeyMaterial",
    "PasswordData",
    "Plaintext",
    "PrivateKeyBase64",
    "PrivateKeyPlaintext",
    "SecretBinary",
    "Base32StringSeed",
    "QRCodePNG",
];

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
        let args = &exchange.args;
        for (index, arg) in args.iter().enumerate() {
            let flag = index.checked_sub(1).map(|before| args[before].as_str());
            match arg.split_once('=').filter(|(name, _)| name.starts_with('-')) {
                Some((name, value)) => found.in_member(name, &value.into()),
                None if flag.is_some_and(|flag| is_value_of(flag, arg, args)) => {
                    found.everything(&arg.as_str().into(), true)
                }
                None => found.in_text(arg),
            }
        }
        let Some(reply) = &exchange.reply else { return found };
        found.in_text(&String::from_utf8_lossy(&reply.stderr));
        let outputs = [&reply.stdout].into_iter().chain(reply.written.iter().map(|(_, it)| it));
        for output in outputs.map(|bytes| String::from_utf8_lossy(bytes)) {
            found.in_text(&output);
            let json = serde_json::from_str::<Value>(&output).ok();
            if gives_secrets(exchange) && !has_names(exchange, json.as_ref()) {
                let words = output.split_whitespace().filter(|word| !word.ends_with(':'));
                let whole = json.unwrap_or_else(|| words.filter(|word| *word != "-").collect());
                found.everything(&whole, false);
            }
        }
        found
    }

    fn in_text(&mut self, text: &str) {
        match serde_json::from_str(text) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => self.in_json(&json),
            _ => {
                let signatures =
                    SIGNATURE.captures_iter(text).map(|found| found.extract::<1>().1[0]);
                self.secrets.extend(secrets::found_in(text).chain(signatures).map(String::from));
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
            Value::Object(members) => {
                members.values().for_each(|it| self.everything(it, is_certain))
            }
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
    is_secret_name(name) || MEMBERS.contains(&name)
}

fn is_no_secret(text: &str) -> bool {
    matches!(text.trim(), "" | "None" | "null" | "true" | "false" | "True" | "False")
        || ["arn:", "file://", "fileb://"].iter().any(|start| text.starts_with(start))
        || TIME.is_match(text)
}

/// Whether `arg` is a secret because it follows `flag`.
fn is_value_of(flag: &str, arg: &str, args: &[String]) -> bool {
    let names_a_secret = || args.iter().any(|arg| arg == "SecureString" || is_secret(arg));
    match flag {
        _ if arg.starts_with("--") || flag.contains('=') => false,
        "--plaintext" | "--secret-binary" => true,
        "--value" | "--body" => names_a_secret(),
        // As in `aws configure set aws_secret_access_key VALUE`.
        _ => is_secret(flag) && (flag.starts_with('-') || flag.contains('_')),
    }
}

fn gives_secrets(exchange: &Exchange) -> bool {
    let args = || exchange.args.iter();
    let Some(outline) = &exchange.outline else {
        // A word, or a switch such as `--show-token`. A flag that takes a secret is told by its name.
        return args().any(|arg| GIVES_SECRETS.is_match(arg) && !arg.contains('='));
    };
    let has_secret_name = |text: &str| {
        text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(is_secret)
    };
    let values = args().filter(|arg| !arg.starts_with('-') || arg.starts_with("--query"));
    has_secret_name(outline)
        || values.map(String::as_str).any(has_secret_name)
        || args().any(|arg| arg.starts_with("--with-decr"))
}

/// Whether the output is a whole response of AWS's, whose members say what they hold.
fn has_names(exchange: &Exchange, json: Option<&Value>) -> bool {
    exchange.outline.is_some()
        && json.is_some_and(Value::is_object)
        && !exchange
            .args
            .iter()
            .any(|arg| arg.starts_with("--q") && "--query".starts_with(flag(arg)))
}

fn flag(arg: &str) -> &str {
    arg.split_once('=').map_or(arg, |(name, _)| name)
}
