//! Finds the secrets in one call and its reply: by their names, by their look, or because the call
//! is one that gives out secrets and its output has no names to go by.

use std::sync::LazyLock;

use gate_text::secrets;
use regex::Regex;
use serde_json::Value;

use super::arguments::{assigned, secret_value, value_in};
use super::names::{is_no_secret, is_secret};
use super::outputs::{is_about_api_keys, may_print_a_secret, may_write_a_secret};
use crate::passthrough::Exchange;

/// What a secret for a database has besides its password. Other replies have these words too.
const BESIDE_A_PASSWORD: [&str; 7] =
    ["engine", "host", "port", "dbname", "username", "dbInstanceIdentifier", "dbClusterIdentifier"];

static SIGNATURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)[?&-](?:signature|sig)=([\w%+/=-]+)").expect("it is valid"));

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
