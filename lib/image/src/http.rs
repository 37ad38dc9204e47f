//! Requests with the operator's proxy and certificates, and the rules for trying one again.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use gate_workspace::host::Host;
use tracing::debug;
use ureq::http::header::{ACCEPT, AUTHORIZATION, HeaderName, LOCATION, RETRY_AFTER};
use ureq::http::{Response, StatusCode};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body, Proxy, ProxyProtocol};
use url::Url;

const MOST_REDIRECTS: usize = 10;
const MOST_TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

/// A server's answer, with its body still to be read.
pub type Answer = Response<Body>;

/// Trouble that may pass, with how long the server asks to be left alone.
#[derive(Debug)]
pub struct Passing(pub String, pub Option<Duration>);

impl fmt::Display for Passing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Passing {}

/// Does the work again, after a pause, for as long as its trouble is [`Passing`].
pub fn with_retries<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    for made in 1..MOST_TRIES {
        let result = work();
        let passing = result.as_ref().err().and_then(|error| error.downcast_ref());
        let Some(Passing(why, asked)) = passing else { return result };
        debug!("trying again after: {why}");
        std::thread::sleep(asked.unwrap_or(FIRST_PAUSE * made * made).min(LONGEST_PAUSE));
    }
    work()
}

/// Makes requests. Loopback is never reached through a proxy.
pub struct Client {
    direct: Agent,
    proxied: Agent,
    /// The entries of `NO_PROXY`.
    exempt: Vec<String>,
}

impl Client {
    /// It trusts the certificates that the operator does.
    pub fn new(host: &Host) -> Result<Self> {
        let bundle = host.certificates()?;
        let trusted: Vec<_> = parse_pem(bundle.as_bytes())
            .filter_map(|item| match item {
                Ok(PemItem::Certificate(certificate)) => Some(certificate),
                _ => None,
            })
            .collect();
        #[expect(
            deprecated,
            reason = "it lacks post-quantum key exchange, and the binary has no other"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(RootCerts::new_with_certs(&trusted))
            .build();
        let agent = |proxy| {
            let config = Agent::config_builder()
                .tls_config(tls.clone())
                .proxy(proxy)
                .user_agent(concat!("gate/", env!("CARGO_PKG_VERSION")))
                .http_status_as_error(false)
                .max_redirects(0)
                .timeout_connect(Some(TIME_TO_ANSWER))
                .timeout_recv_response(Some(TIME_TO_ANSWER));
            config.build().new_agent()
        };
        // The library's own choice would put `ALL_PROXY` first, and exempt no subdomain.
        let first = |names: &[&str]| {
            names.iter().find_map(|name| host.var(name)?.to_str().filter(|it| !it.is_empty()))
        };
        let proxy = first(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]);
        let proxy = proxy.map(Proxy::new).transpose().context("read your proxy's address")?;
        let exempt = first(&["NO_PROXY", "no_proxy"]).unwrap_or_default().to_lowercase();
        let exempt = exempt.split(',').map(|entry| entry.trim().into()).collect();
        Ok(Self { direct: agent(None), proxied: agent(proxy), exempt })
    }

    /// Follows redirects, and sends `authorization` only to the server that `start` names. Also
    /// says whether the answer is that server's.
    pub fn get(
        &self,
        start: &Url,
        accept: &str,
        authorization: Option<&str>,
    ) -> Result<(Answer, bool)> {
        let mut url = start.clone();
        for _ in 0..=MOST_REDIRECTS {
            let is_own = url.origin() == start.origin();
            let mut request = self.agent(&url, start)?.get(url.as_str()).header(ACCEPT, accept);
            if let Some(authorization) = authorization.filter(|_| is_own) {
                request = request.header(AUTHORIZATION, authorization);
            }
            let answer = checked(&url, request.call())?;
            match header(&answer, LOCATION).filter(|_| answer.status().is_redirection()) {
                Some(next) => url = url.join(next).context("a redirect leads to no URL")?,
                None => return Ok((answer, is_own)),
            }
        }
        bail!("{} redirects more than {MOST_REDIRECTS} times", start.authority())
    }

    /// Sends a form, and follows no redirect.
    pub fn post(&self, url: &Url, form: Vec<(&str, &str)>) -> Result<Answer> {
        checked(url, self.agent(url, url)?.post(url.as_str()).send_form(form))
    }

    fn agent(&self, url: &Url, start: &Url) -> Result<&Agent> {
        check_scheme(url, start)?;
        let names =
            [url.host_str().unwrap_or_default(), url.authority()].map(|it| format!(".{it}"));
        let is_exempt = |entry: &String| {
            let ending = format!(".{}", entry.trim_start_matches(['*', '.']));
            entry == "*" || names.iter().any(|name| name.ends_with(&ending))
        };
        if is_loopback(url) || self.exempt.iter().any(is_exempt) {
            return Ok(&self.direct);
        }
        let protocol = self.proxied.config().proxy().map(Proxy::protocol);
        let is_usable = matches!(protocol, None | Some(ProxyProtocol::Http | ProxyProtocol::Https));
        ensure!(is_usable, "the gate can't use a SOCKS proxy; set HTTPS_PROXY to an HTTP one");
        Ok(&self.proxied)
    }
}

/// Plain HTTP is only for loopback, and no other server may send the gate there.
pub fn check_scheme(url: &Url, named_by: &Url) -> Result<()> {
    let is_local = url.scheme() == "http" && is_loopback(url) && is_loopback(named_by);
    let server = url.origin().ascii_serialization();
    ensure!(url.scheme() == "https" || is_local, "the registry leads to {server}, without https");
    Ok(())
}

/// Whether it names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(url::Host::Domain("localhost")),
    }
}

/// A header's text.
pub fn header(answer: &Answer, name: HeaderName) -> Option<&str> {
    answer.headers().get(name)?.to_str().ok()
}

/// An error names only the server, since the rest of a URL may be a signature.
fn checked(url: &Url, answer: Result<Answer, ureq::Error>) -> Result<Answer> {
    let server = url.origin().ascii_serialization();
    let answer = answer.map_err(|error| Passing(format!("{server}: {error}"), None))?;
    let status = answer.status();
    debug!("{server}{} answers {status}", url.path());
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        let seconds = header(&answer, RETRY_AFTER).and_then(|text| text.trim().parse().ok());
        bail!(Passing(format!("{server} answers {status}"), seconds.map(Duration::from_secs)));
    }
    Ok(answer)
}
