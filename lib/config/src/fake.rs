//! `[[fake]]`, `[[http]]` and `[[network]]`, as written. `gate-fakes` checks what spans several keys.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::json_text::JsonText;
use crate::located::Located;
use crate::matching::Match;
use crate::pattern::Pattern;
use crate::values::{Glob, Name, Time};

/// Answers calls to a program.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FakeRule {
    /// The tests that get this rule; every test unless set.
    #[serde(rename = "match")]
    pub tests: Option<Match>,
    /// The program's name, with no folder or wildcard.
    pub program: Located<Name>,
    /// These words in this order, wherever flags fall between them.
    pub args: Option<Located<Vec<Glob>>>,
    /// `args` is the whole command line, with one glob for each argument.
    #[serde(default)]
    pub exact: bool,
    /// A subset of the call's flags; `--k v` and `--k=v` alike.
    #[serde(default)]
    pub flags: BTreeMap<String, Located<Flag>>,
    /// Must be found in the call's standard input.
    pub stdin_matches: Option<Pattern>,
    /// Must be found in a file that an argument names with `file://` or `fileb://`.
    pub file_matches: Option<Pattern>,
    /// Any other count of calls fails the test; 0 means never, and outranks every answer.
    pub times: Option<Located<Times>>,
    /// What another rule's `after` calls this one.
    pub name: Option<Name>,
    /// A call fails the test unless a rule with this `name` answered with a success before it.
    pub after: Option<Located<Name>>,
    /// The same, for an answer that was a failure.
    pub after_failure: Option<Located<Name>>,
    /// With false, a call to `aws` and its `json` reply are not held to the API's model.
    pub check: Option<Located<bool>>,
    /// Hands the call to the real program, inside the sandbox.
    #[serde(default)]
    pub passthrough: bool,
    /// One for each call, the last repeating; one empty success unless set.
    pub replies: Option<Located<Vec<Located<FakeReply>>>>,
}

/// What a rule asks of a flag.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "write a flag's value as a quoted glob, a list of them, or true (given) or false \
        (not given)"
)]
pub enum Flag {
    /// Whether the flag is given at all.
    Given(bool),
    /// Its one value; for a ban, any of its values.
    Value(Glob),
    /// All of its values, in order; for a ban, any of these among them.
    List(Vec<Glob>),
}

impl Flag {
    /// The globs that it has for values.
    pub fn globs(&self) -> &[Glob] {
        match self {
            Self::Given(_) => &[],
            Self::Value(glob) => std::slice::from_ref(glob),
            Self::List(globs) => globs,
        }
    }
}

/// How often a rule must be called.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write `times` as a count of 0 or more, or a table of `min` and `max` counts"
)]
pub enum Times {
    /// Exactly this many calls.
    Exactly(u64),
    /// A range, with both ends included.
    Between {
        /// The fewest calls; 0 unless set.
        min: Option<u64>,
        /// The most calls; no limit unless set.
        max: Option<u64>,
    },
}

/// What a faked program does for one call.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FakeReply {
    /// Printed on standard output.
    pub stdout: Option<String>,
    /// Relative to the rule's file.
    pub stdout_file: Option<Located<String>>,
    /// The API's response. For `aws`, the call's `--query` and `--output` are applied to it.
    pub json: Option<Located<JsonText>>,
    /// Relative to the rule's file.
    pub json_file: Option<Located<String>>,
    /// Printed on standard error.
    pub stderr: Option<String>,
    /// Relative to the rule's file.
    pub stderr_file: Option<Located<String>>,
    /// 0 unless set; with `aws_error`, what the AWS CLI exits with.
    pub exit: Option<u8>,
    /// An error code, printed as the AWS CLI prints it.
    pub aws_error: Option<String>,
    /// The text that follows `aws_error`.
    pub message: Option<String>,
    /// How long to wait before answering.
    pub delay: Option<Time>,
    /// A file to write before the program exits.
    pub write: Option<Located<WriteFile>>,
}

/// Writes a file that the call's arguments name.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WriteFile {
    /// The flag whose value is the path.
    pub flag: Option<String>,
    /// Or the word that is the path, not counting flags and their values: 1 is the first, -1 the
    /// last.
    pub position: Option<i32>,
    /// The file's contents.
    pub body: Option<String>,
    /// Relative to the rule's file.
    pub body_file: Option<Located<String>>,
}

/// Answers HTTP and HTTPS requests.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpRule {
    /// The tests that get this rule; every test unless set.
    #[serde(rename = "match")]
    pub tests: Option<Match>,
    /// A glob of the name, with `:PORT` for a port other than 80 and 443.
    pub host: Located<String>,
    /// Such as `POST`; any method unless set.
    pub method: Option<Located<Name>>,
    /// A glob of the path, without the query.
    pub path: Option<Located<Glob>>,
    /// A subset of the request's headers, by glob.
    #[serde(default)]
    pub headers: BTreeMap<Name, Located<Glob>>,
    /// Must be found in the query, as it was sent.
    pub query_matches: Option<Located<Pattern>>,
    /// Must be found in the request's body.
    pub body_matches: Option<Pattern>,
    /// Any other count of requests fails the test; 0 means never, and outranks every answer.
    pub times: Option<Located<Times>>,
    /// What another rule's `after` calls this one.
    pub name: Option<Name>,
    /// A request fails the test unless a rule with this `name` answered with a success before it.
    pub after: Option<Located<Name>>,
    /// The same, for an answer that was a failure.
    pub after_failure: Option<Located<Name>>,
    /// One for each request, the last repeating; one empty 200 unless set.
    pub replies: Option<Located<Vec<Located<HttpReply>>>>,
}

/// The response to one request.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HttpReply {
    /// 200 unless set.
    pub status: Option<u16>,
    /// Headers to send. `Content-Length` is added, and `Content-Type` for JSON and events.
    pub headers: BTreeMap<String, String>,
    /// The whole body, as text.
    pub body: Option<String>,
    /// Relative to the rule's file.
    pub body_file: Option<Located<String>>,
    /// The whole body, which must be JSON.
    pub json: Option<Located<JsonText>>,
    /// Relative to the rule's file.
    pub json_file: Option<Located<String>>,
    /// A body sent piece by piece, with chunked encoding.
    pub chunks: Option<Vec<String>>,
    /// A body of server-sent events.
    pub events: Option<Vec<Event>>,
    /// How long to wait before answering.
    pub delay: Option<Time>,
    /// How long to wait between `chunks` or `events`.
    pub interval: Option<Time>,
}

/// A server-sent event.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write an event as a string, or a table of `data`, `event` and `id`"
)]
pub enum Event {
    /// An event that has only data.
    Data(String),
    /// An event with a type or an id.
    Fields {
        /// Each line of it is sent as a `data:` line.
        data: String,
        /// The event's type.
        event: Option<String>,
        /// What a client sends back as `Last-Event-ID`.
        id: Option<String>,
    },
}

/// Makes an address or a name fail as a test expects, with no leak.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NetworkRule {
    /// The tests that get this rule; every test unless set.
    #[serde(rename = "match")]
    pub tests: Option<Match>,
    /// An IP address, with `:PORT` for only that port; or a glob of a name.
    pub host: Located<String>,
    /// How it fails.
    pub error: NetworkError,
}

/// How an address or a name fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NetworkError {
    /// Nothing comes back from the address.
    Timeout,
    /// Nothing listens at the address.
    Refused,
    /// The name does not resolve.
    NoSuchHost,
}
