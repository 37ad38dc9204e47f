//! A compiled `[[http]]`, and what it matches.

use std::sync::Arc;

use gate_config::fake::HttpRule;
use gate_config::{ConfigError, Glob, Pattern};

use super::host::HostPattern;
use super::reply::WebReply;
use super::request::Request;
use crate::mismatch::Mismatch;
use crate::origin::Origin;

pub struct WebRule {
    pub host: HostPattern,
    pub method: Option<String>,
    pub path: Option<Glob>,
    /// With names in lower case.
    pub headers: Vec<(String, Glob)>,
    pub query_matches: Option<Pattern>,
    pub body_matches: Option<Pattern>,
    pub replies: Vec<Arc<WebReply>>,
}

impl WebRule {
    pub fn compile(origin: &Origin, raw: &HttpRule) -> Result<Self, ConfigError> {
        let Some(host) = HostPattern::parse(&raw.host) else {
            let fix = "write it like \"api.example.com\" or \"*.example.com:8443\", with no scheme or path";
            return origin.refuse(&raw.host, &format!("{:?} is not a host; {fix}", *raw.host));
        };
        if let Some(path) = &raw.path {
            if !path.as_str().starts_with(['/', '*']) {
                return origin.refuse(path, "a path starts with `/`; add it");
            }
            if path.as_str().split_once('?').is_some_and(|(_, rest)| rest.contains('=')) {
                return origin.refuse(path, "`path` never sees the query; move that to `query_matches`");
            }
        }
        Ok(Self {
            host,
            method: raw.method.as_ref().map(|method| method.0.to_ascii_uppercase()),
            path: raw.path.as_deref().cloned(),
            headers: raw.headers.iter().map(|(name, glob)| (name.0.to_ascii_lowercase(), glob.clone())).collect(),
            query_matches: raw.query_matches.clone(),
            body_matches: raw.body_matches.clone(),
            replies: origin.replies(&raw.replies, raw.times, |reply| WebReply::compile(origin, reply))?,
        })
    }

    pub fn check(&self, request: &Request) -> Result<(), Mismatch> {
        let require = |holds: bool, mismatch| if holds { Ok(()) } else { Err(mismatch) };
        require(self.host.name.matches(&request.host.name), Mismatch::Target)?;
        require(request.ports.iter().any(|port| self.host.takes_port(*port)), Mismatch::Port)?;
        require(self.path.as_ref().is_none_or(|glob| glob.matches(&request.path)), Mismatch::Path)?;
        let is_method = |method: &String| method == "*" || method.eq_ignore_ascii_case(&request.method);
        require(self.method.as_ref().is_none_or(is_method), Mismatch::Method)?;
        for (index, (name, glob)) in self.headers.iter().enumerate() {
            require(request.headers(name).any(|value| glob.matches(value)), Mismatch::Field(index))?;
        }
        require(self.query_matches.as_ref().is_none_or(|pattern| pattern.0.is_match(&request.query)), Mismatch::Query)?;
        require(self.body_matches.as_ref().is_none_or(|pattern| request.body.holds(pattern)), Mismatch::Content)
    }

    pub fn summary(&self) -> String {
        let method = self.method.as_ref().map(|method| format!("{method} ")).unwrap_or_default();
        format!("{method}{}{}", self.host, self.path.as_ref().map_or("", Glob::as_str))
    }
}
