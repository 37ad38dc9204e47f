//! A compiled HTTP reply, and how it goes on the wire.

use std::io::{self, Write};
use std::time::Duration;

use gate_config::fake::{Event, HttpReply};
use gate_config::{ConfigError, Located};
use http::StatusCode;

use super::request::Request;
use crate::closing::Closing;
use crate::origin::Origin;

/// The status of a request that no rule answers. SDKs don't retry it.
pub const REFUSED: u16 = 403;

/// The response to one request.
#[derive(Default)]
pub struct WebReply {
    pub status: u16,
    headers: Vec<(String, String)>,
    /// Exactly one, unless `streamed`.
    pieces: Vec<Vec<u8>>,
    streamed: bool,
    pub delay: Duration,
    interval: Duration,
}

impl WebReply {
    /// The response to a request that no rule answers.
    pub fn refusal(status: u16) -> Self {
        let headers = [("Content-Type", "text/plain"), ("Connection", "close")];
        let headers = headers.map(|(name, value)| (name.into(), value.into())).into();
        Self { status, headers, pieces: vec![crate::text::REFUSAL.into()], ..Self::default() }
    }

    /// Checks a reply, and reads the file that it names.
    pub fn compile(origin: &Origin, raw: &Located<HttpReply>) -> Result<Self, ConfigError> {
        let body = origin.content("body", &raw.body, &raw.body_file)?;
        let json = origin.json(&raw.json, &raw.json_file)?;
        let is_json =
            json.is_some() || matches!(body.trim_ascii_start().first(), Some(b'{' | b'['));
        let body = json.map_or(body, |(text, _)| text.into());
        let (pieces, content_type) = match (&raw.chunks, &raw.events) {
            (_, Some(events)) => {
                (events.iter().map(event_text).collect(), Some("text/event-stream"))
            }
            // An empty chunk would end the body.
            (Some(chunks), _) => (
                chunks.iter().filter(|chunk| !chunk.is_empty()).cloned().map(Vec::from).collect(),
                None,
            ),
            _ => (vec![body], is_json.then_some("application/json")),
        };
        let mut reply = Self {
            status: raw.status.unwrap_or(200),
            headers: raw.headers.clone().into_iter().collect(),
            pieces,
            streamed: raw.chunks.is_some() || raw.events.is_some(),
            delay: raw.delay.map_or(Duration::ZERO, |time| time.0),
            interval: raw.interval.map_or(Duration::ZERO, |time| time.0),
        };
        if let Some(fault) = reply.fault(raw) {
            return origin.refuse(raw, &fault);
        }
        if let Some(content_type) = content_type.filter(|_| reply.header("content-type").is_none())
        {
            reply.headers.push(("Content-Type".into(), content_type.into()));
        }
        Ok(reply)
    }

    fn fault(&self, raw: &HttpReply) -> Option<String> {
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let is_bad = |(name, value): &&(String, String)| {
            name.is_empty() || !name.bytes().all(is_token) || value.contains(['\r', '\n', '\0'])
        };
        if let Some((name, _)) = self.headers.iter().find(is_bad) {
            return Some(format!(
                "the header {name:?} can't be sent; give it a plain name and a value on one line"
            ));
        }
        let bodies = [
            raw.body.is_some() || raw.body_file.is_some(),
            raw.json.is_some() || raw.json_file.is_some(),
            raw.chunks.is_some(),
            raw.events.is_some(),
        ];
        let has_line_break = |event: &Event| match event {
            Event::Fields { event, id, .. } => {
                event.iter().chain(id).any(|text| text.contains(['\r', '\n']))
            }
            Event::Data(_) => false,
        };
        let has_body = self.pieces.iter().any(|piece| !piece.is_empty());
        let faults = [
            (!(200..=599).contains(&self.status), "write a `status` from 200 to 599"),
            (
                bodies.iter().filter(|given| **given).count() > 1,
                "give only one of `body`, `json`, `chunks` and `events`",
            ),
            (
                has_body && !self.may_have_body(),
                "a reply with this `status` can't have a body; remove it",
            ),
            (
                raw.interval.is_some() && !self.streamed,
                "`interval` spaces out `chunks` or `events`; use `delay`",
            ),
            (
                self.header("transfer-encoding").is_some(),
                "remove `Transfer-Encoding`, and write the body as `chunks`",
            ),
            (
                self.streamed && self.header("content-length").is_some(),
                "a stream has no `Content-Length`; remove it",
            ),
            (
                raw.events.iter().flatten().any(has_line_break),
                "write an event's `event` and `id` on one line",
            ),
        ];
        faults.into_iter().find(|(holds, _)| *holds).map(|(_, fault)| fault.into())
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(own, _)| own.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// A download that breaks off is no success, whatever its status.
    pub fn is_success(&self, request: &Request) -> bool {
        self.status < 300 && (!self.has_wrong_length() || request.method == "HEAD")
    }

    /// A rule may give a wrong length, to script a download that breaks off.
    fn has_wrong_length(&self) -> bool {
        self.header("content-length").is_some_and(|claimed| claimed != self.length())
    }

    fn may_have_body(&self) -> bool {
        !matches!(self.status, 204 | 304)
    }

    /// Says whether the connection may carry another request.
    pub fn send(
        &self,
        closing: &Closing,
        peer: &mut impl Write,
        request: &Request,
    ) -> io::Result<bool> {
        let sends_body = self.may_have_body() && request.method != "HEAD";
        let chunked = self.streamed && !request.is_http_10;
        let closes = request.is_http_10
            || request.has_token("connection", "close")
            || self.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close"))
            || (sends_body && self.has_wrong_length());
        let mut pending = self.head(chunked, closes).into_bytes();

        closing.pause(self.delay);
        for (index, piece) in self.pieces.iter().enumerate().filter(|_| sends_body) {
            if index > 0 {
                peer.write_all(&std::mem::take(&mut pending))?;
                peer.flush()?;
                closing.pause(self.interval);
            }
            if chunked {
                pending
                    .extend([format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
            } else {
                pending.extend(piece);
            }
        }
        if chunked && sends_body {
            pending.extend(b"0\r\n\r\n");
        }
        peer.write_all(&pending)?;
        peer.flush()?;
        Ok(!closes)
    }

    fn head(&self, chunked: bool, closes: bool) -> String {
        let mut head = format!("HTTP/1.1 {} {}\r\n", self.status, reason(self.status));
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        if self.may_have_body() && chunked {
            head += "Transfer-Encoding: chunked\r\n";
        } else if self.may_have_body() && self.header("content-length").is_none() {
            head += &format!("Content-Length: {}\r\n", self.length());
        }
        if closes && self.header("connection").is_none() {
            head += "Connection: close\r\n";
        }
        head + "\r\n"
    }

    /// As `Content-Length` gives it.
    fn length(&self) -> String {
        self.pieces.iter().map(Vec::len).sum::<usize>().to_string()
    }
}

fn event_text(event: &Event) -> Vec<u8> {
    let mut text = String::new();
    if let Event::Fields { event, id, .. } = event {
        text.extend(event.as_ref().map(|name| format!("event: {name}\n")));
        text.extend(id.as_ref().map(|id| format!("id: {id}\n")));
    }
    let (Event::Data(data) | Event::Fields { data, .. }) = event;
    for line in data.replace("\r\n", "\n").split(['\n', '\r']) {
        text += &format!("data: {line}\n");
    }
    (text + "\n").into_bytes()
}

/// Clients put this in their errors, where code under test may look for it.
fn reason(status: u16) -> &'static str {
    match StatusCode::from_u16(status) {
        // The crate has the name from before RFC 9110.
        Ok(StatusCode::PAYLOAD_TOO_LARGE) => "Content Too Large",
        status => status.ok().and_then(|status| status.canonical_reason()).unwrap_or_default(),
    }
}
