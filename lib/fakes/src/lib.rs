//! Scripted answers for CLI calls, HTTP requests and DNS queries, and the record of who asked.
//!
//! [`Rules`] are compiled once. Each test gets a [`Session`], which lives in the runner, out of the
//! test's reach; the caller accepts connections and hands them over. A faked program is only the
//! thin [`client::shim`], and a tripwire is a fake with no rules.
//!
//! Imports go one way, down this list:
//!
//! - `session` and `serve` talk with a test. `client` is the other end.
//! - `draft` writes rules for the calls that `passthrough` has a record of.
//! - `ledger` picks the rule that answers a `question`, and keeps the counts and the `log`.
//! - `compile` makes the `rules`, and `shadowing` finds those that never get a call.
//! - `cli` and `web` say what a call or a request is, and what a rule matches and replies.
//!   `network` has the rules for addresses and names that must fail.
//! - The rest are small parts that all of these share.

mod cli;
pub mod client;
mod closing;
mod compile;
mod content;
mod draft;
mod ledger;
mod limits;
mod log;
mod mismatch;
mod network;
mod origin;
mod passthrough;
mod question;
mod rules;
mod serve;
mod session;
mod shadowing;
#[cfg(test)]
mod tests;
mod text;
mod times;
mod web;
mod wire;

pub use draft::{Draft, DraftContext, Recorded};
pub use ledger::Findings;
pub use network::{DeadEnd, rule_for_address};
pub use origin::ReadFile;
pub use passthrough::{Exchange, Passthrough, passed_programs};
pub use rules::{RULE_FILES, Rules};
pub use serve::control::Provider;
pub use session::Session;
pub use web::authority::Authority;
pub use web::host::WEB_ADDRESS;
