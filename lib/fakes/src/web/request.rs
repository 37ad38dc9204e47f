//! One HTTP request: how it is logged, and what to tell the author when no rule answers it.

use std::sync::Arc;

use gate_config::Name;
use gate_report::{Call, LeakKind};

use super::aws;
use super::host::{self, Host};
use super::reply::{REFUSED, WebReply};
use crate::question::{Content, Mismatch, Question};
use crate::rules::Rule;
use crate::text::{likeness, quoted, quoted_glob, short};

#[derive(Debug, Default)]
pub struct Request {
    pub method: String,
    pub host: Host,
    /// The port that the request names, or else those that it may mean.
    pub ports: Vec<u16>,
    pub path: String,
    pub query: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Content,
    pub is_http_10: bool,
}

impl Request {
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &str> {
        self.headers.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    /// Whether a header that is a list holds this item.
    pub fn has_token(&self, name: &str, token: &str) -> bool {
        self.headers(name).flat_map(|value| value.split(',')).any(|item| item.trim().eq_ignore_ascii_case(token))
    }
}

impl Question for Request {
    type Reply = WebReply;
    const LEAK: LeakKind = LeakKind::Http;

    fn check<'r>(&self, rule: &'r Rule) -> Result<&'r [Arc<WebReply>], Mismatch> {
        let rule = rule.web().ok_or(Mismatch::Target)?;
        rule.check(self).map(|()| rule.replies.as_slice())
    }

    fn is_cut(&self) -> bool {
        self.body.cut
    }

    fn record(&self, reply: Option<&WebReply>) -> Call {
        Call {
            method: Some(self.method.clone()),
            host: Some(self.host.to_string()),
            path: Some(self.path.clone()),
            query: Some(self.query.clone()).filter(|query| !query.is_empty()),
            body: self.body.stored(),
            status: Some(reply.map_or(REFUSED, |reply| reply.status)),
            ..Call::default()
        }
    }

    fn target(&self) -> String {
        let signed = aws::Signed::of(self).map(|signed| format!(" ({signed})")).unwrap_or_default();
        short(&format!("{} {}{}{signed}", self.method, self.host, self.path))
    }

    fn explain(&self, rule: &Rule, mismatch: Mismatch) -> Option<(f64, String)> {
        let rule = rule.web()?;
        let differs = |what: &str, wanted: &str, got: Option<&str>| {
            let has = got.map_or("none".into(), |got| format!("{got:?}"));
            (
                likeness(wanted, got.unwrap_or_default()),
                format!("it wants {what} {wanted:?}, and the request has {has}"),
            )
        };
        Some(match mismatch {
            Mismatch::Path => differs("the path", rule.path.as_ref()?.as_str(), Some(&self.path)),
            Mismatch::Method => differs("the method", rule.method.as_ref()?, Some(&self.method)),
            Mismatch::Field(index) => {
                let (name, glob) = rule.headers.get(index)?;
                differs(&format!("the header {name}"), glob.as_str(), self.header(name))
            }
            Mismatch::Query => {
                (0.0, format!("`query_matches` finds no `{}` in {:?}", rule.query_matches.as_ref()?.0, self.query))
            }
            Mismatch::Content => {
                let (pattern, size) = (&rule.body_matches.as_ref()?.0, self.body.bytes.len());
                (0.0, format!("`body_matches` finds no `{pattern}` in the request's {size} bytes of body"))
            }
            _ => differs("the host", &rule.host.to_string(), Some(&self.host.to_string())),
        })
    }

    fn suggestion(&self) -> Option<String> {
        let mut rule = host::rule_start(&self.host.name, self.host.unusual_port());
        if self.method.parse::<Name>().is_ok() {
            rule += &format!("method = {}\n", quoted(&self.method));
        }
        if self.path.starts_with('/') {
            rule += &format!("path = {}\n", quoted_glob(&self.path));
        }
        rule.extend(aws::Signed::of(self).and_then(|signed| signed.rule_line));
        Some(rule + host::RULE_END)
    }
}
