//! One repository of a registry, as the OCI distribution spec and Docker's token protocol have it.

use std::collections::HashMap;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use gate_workspace::host::Host;
use oci_spec::distribution::Reference;
use regex::Regex;
use serde::Deserialize;
use ureq::http::StatusCode;
use ureq::http::header::WWW_AUTHENTICATE;
use url::Url;

use crate::credentials::{self, Credentials};
use crate::http::{self, Answer, Client};

const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";
/// Of a token's answer, and of an error's.
const LONGEST_ANSWER: u64 = 1 << 20;

/// A repository, and the operator's standing with it.
pub struct Registry {
    host: Host,
    client: Client,
    repository: String,
    /// Ends with the repository's name and a slash.
    base: Url,
    authorization: Option<String>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

impl Registry {
    /// Only a registry on loopback is asked anything here: whether it speaks plain HTTP.
    pub fn new(host: &Host, reference: &Reference) -> Result<Self> {
        let client = Client::new(host)?;
        let repository = reference.repository().to_owned();
        let at = |scheme: &str| {
            Url::parse(&format!("{scheme}://{}/v2/{repository}/", reference.resolve_registry()))
        };
        let plain = at("http")?;
        // A server that expects TLS says "bad request", or hangs up.
        let is_plain = http::is_loopback(&plain)
            && client
                .get(&plain.join("/v2/")?, "*/*", None)
                .is_ok_and(|(answer, _)| answer.status() != StatusCode::BAD_REQUEST);
        let base = if is_plain { plain } else { at("https")? };
        Ok(Self { host: host.clone(), client, repository, base, authorization: None })
    }

    /// An index or a manifest, by its tag or digest.
    pub fn manifest(&mut self, name: &str) -> Result<impl Read + use<>> {
        self.get(&format!("manifests/{name}"), MANIFESTS)
    }

    /// A config or a layer.
    pub fn blob(&mut self, digest: &str) -> Result<impl Read + use<>> {
        self.get(&format!("blobs/{digest}"), "*/*")
    }

    /// Any request may need a new token, since they run out.
    fn get(&mut self, path: &str, accept: &str) -> Result<impl Read + use<>> {
        let url = self.base.join(path)?;
        let (mut answer, is_own) = self.client.get(&url, accept, self.authorization.as_deref())?;
        if answer.status() == StatusCode::UNAUTHORIZED
            && let Some(challenge) = http::header(&answer, WWW_AUTHENTICATE).filter(|_| is_own)
        {
            self.authorization = self.authorize(challenge)?;
            (answer, _) = self.client.get(&url, accept, self.authorization.as_deref())?;
        }
        Ok(self.granted(answer, path)?.into_body().into_reader())
    }

    fn authorize(&self, challenge: &str) -> Result<Option<String>> {
        let credentials = credentials::find(&self.host, self.base.authority())?;
        let basic = match &credentials {
            Some(Credentials::Basic(pair)) => Some(format!("Basic {pair}")),
            _ => None,
        };
        if !challenge.to_lowercase().starts_with("bearer") {
            return Ok(basic);
        }
        let given = parameters(challenge)?;
        let realm = given.get("realm").and_then(|realm| Url::parse(realm).ok());
        let mut realm =
            realm.context("the registry asks for a token, and doesn't say from where")?;
        http::check_scheme(&realm, &self.base)?;
        let scope = format!("repository:{}:pull", self.repository);
        let mut asked = vec![("scope", given.get("scope").copied().unwrap_or(&scope))];
        asked.extend(given.get("service").map(|service| ("service", *service)));
        let answer = if let Some(Credentials::Identity(token)) = &credentials {
            let grant = [("grant_type", "refresh_token"), ("client_id", "gate")];
            asked.extend(grant.into_iter().chain([("refresh_token", token.as_str())]));
            self.client.post(&realm, asked)?
        } else {
            realm.query_pairs_mut().extend_pairs(asked);
            self.client.get(&realm, "application/json", basic.as_deref())?.0
        };
        let body = self.granted(answer, "a token")?.into_body().into_reader().take(LONGEST_ANSWER);
        let token = serde_json::from_reader::<_, Token>(body).ok();
        let token = token.and_then(|it| it.token.filter(|it| !it.is_empty()).or(it.access_token));
        Ok(Some(format!("Bearer {}", token.context("the registry's token server gave no token")?)))
    }

    fn granted(&self, answer: Answer, what: &str) -> Result<Answer> {
        let status = answer.status();
        let server = self.base.authority();
        ensure!(
            ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status),
            "{server} refuses {what} of {} ({status}); check the name, and `docker login {server}`",
            self.repository
        );
        if !status.is_success() {
            let body = answer.into_body().into_reader().take(LONGEST_ANSWER);
            let said: serde_json::Value = serde_json::from_reader(body).unwrap_or_default();
            let why = said["errors"][0]["message"].as_str().unwrap_or("it gives no reason");
            let why = gate_text::one_line(why, 200);
            bail!("{server} answers {status} for {what} of {}: {why}", self.repository);
        }
        Ok(answer)
    }
}

/// The `NAME="VALUE"` pairs of a challenge, by their names in lower case.
fn parameters(challenge: &str) -> Result<HashMap<String, &str>> {
    let pair = Regex::new(r#"(\w+)\s*=\s*(?:"([^"]*)"|([^\s,"]+))"#)?;
    let pairs = pair.captures_iter(challenge).map(|found| found.extract());
    Ok(pairs.map(|(_, [name, value])| (name.to_lowercase(), value)).collect())
}
