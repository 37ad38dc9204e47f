//! How an HTTP request is logged, and what to tell the author when no rule answers it.

use std::sync::Arc;

use gate_config::Name;
use gate_report::{Call, LeakKind};

use super::{Explanation, Question};
use crate::mismatch::Mismatch;
use crate::rules::Rule;
use crate::text::{likeness, quoted, quoted_glob, short};
use crate::web::reply::{REFUSED, WebReply};
use crate::web::request::Request;
use crate::web::{aws, host};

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

    fn explain(&self, rule: &Rule, mismatch: Mismatch) -> Option<Explanation> {
        let rule = rule.web()?;
        let differs = |what: &str, wanted: &str, got: Option<&str>| {
            let has = got.map_or("none".into(), |got| format!("{got:?}"));
            let why = format!("it wants {what} {wanted:?}, and the request has {has}");
            Explanation { likeness: likeness(wanted, got.unwrap_or_default()), why }
        };
        Some(match mismatch {
            Mismatch::Path => differs("the path", rule.path.as_ref()?.as_str(), Some(&self.path)),
            Mismatch::Method => differs("the method", rule.method.as_ref()?, Some(&self.method)),
            Mismatch::Field(index) => {
                let (name, glob) = rule.headers.get(index)?;
                differs(&format!("the header {name}"), glob.as_str(), self.header(name))
            }
            Mismatch::Query => {
                let pattern = &rule.query_matches.as_ref()?.0;
                Explanation::plain(format!("`query_matches` finds no `{pattern}` in {:?}", self.query))
            }
            Mismatch::Content => {
                let pattern = &rule.body_matches.as_ref()?.0;
                let size = self.body.bytes.len();
                Explanation::plain(format!("`body_matches` finds no `{pattern}` in the request's {size} bytes of body"))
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
        rule.extend(aws::Signed::of(self).and_then(|signed| signed.operation?.rule_line));
        Some(rule + host::RULE_END)
    }
}
