//! Reads what `docker login` stored for a registry.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gate_text::Text;
use gate_workspace::host::Host;
use gate_workspace::{git, process};
use serde::Deserialize;

/// Docker keeps its own registry's credentials under this name.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
/// The user's name that a helper gives with an identity token.
const OF_A_TOKEN: &str = "<token>";

/// What the operator signs in with.
pub enum Credentials {
    /// `USER:PASSWORD` in base64.
    Basic(String),
    /// To be exchanged for a bearer token.
    Identity(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: BTreeMap<String, Stored>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct FromHelper {
    username: String,
    secret: String,
}

/// `registry` is a host, with its port if it has one.
pub fn find(host: &Host, registry: &str) -> Result<Option<Credentials>> {
    let usual = host.home.as_ref().map(|home| home.join(".docker"));
    let folder = host.var("DOCKER_CONFIG").map(PathBuf::from).or(usual);
    let Some(file) = folder.map(|it| it.join("config.json")).filter(|file| file.exists()) else {
        return Ok(None);
    };
    let read = || {
        let text = Text::decode(&std::fs::read(&file)?).text;
        // Docker takes an empty file for no settings.
        if text.trim().is_empty() {
            return Ok(DockerConfig::default());
        }
        // The parser's own words could quote a password.
        serde_json::from_str::<DockerConfig>(&text)
            .or_else(|error| bail!("it is not Docker's JSON, at line {}", error.line()))
    };
    let config = read().with_context(|| format!("read {}", file.display()))?;
    let is_it = |name: &&String| server_of(name) == registry;
    let helper = config.cred_helpers.iter().find(|(name, _)| is_it(name));
    let helper = helper.map_or(&config.creds_store, |(_, helper)| helper);
    if !helper.is_empty()
        && let Some(found) = ask(host, helper, registry)?
    {
        return Ok(Some(found));
    }
    Ok(config.auths.iter().find(|(name, _)| is_it(name)).and_then(|(_, stored)| match stored {
        Stored { identitytoken: token, .. } if !token.is_empty() => {
            Some(Credentials::Identity(token.clone()))
        }
        Stored { auth, .. } if !auth.is_empty() => Some(Credentials::Basic(auth.trim().into())),
        Stored { username, password, .. } => {
            (!username.is_empty()).then(|| basic(username, password))
        }
    }))
}

/// A name in the config may be a whole URL.
fn server_of(name: &str) -> &str {
    let rest = name.split_once("://").map_or(name, |(_, rest)| rest);
    rest.split('/').next().unwrap_or(rest)
}

fn basic(user: &str, password: &str) -> Credentials {
    Credentials::Basic(STANDARD.encode(format!("{user}:{password}")))
}

fn ask(host: &Host, helper: &str, registry: &str) -> Result<Option<Credentials>> {
    let name = format!("docker-credential-{helper}");
    let program = host
        .which(&name)
        .with_context(|| format!("your Docker config names {name}, which is not on PATH"))?;
    let server = if registry == server_of(DOCKER_HUB) { DOCKER_HUB } else { registry };
    let question = git::input(&gate_workspace::cache::temp(host), server.as_bytes())?;
    let output = process::run(host.command(&program).arg("get").stdin(question))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if said.contains("credentials not found") {
            return Ok(None);
        }
        bail!("{name} failed: {}", gate_text::one_line(said.trim(), 300));
    }
    let FromHelper { username, secret } = serde_json::from_slice(&output.stdout)
        .ok()
        .with_context(|| format!("{name} gave no user and secret"))?;
    Ok(Some(if username == OF_A_TOKEN {
        Credentials::Identity(secret)
    } else {
        basic(&username, &secret)
    }))
}
