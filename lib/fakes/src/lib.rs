//! Scripted answers for CLI calls, HTTP requests and DNS queries, and the record of who asked.
//!
//! [`Rules`] are compiled once. Each test gets a [`Session`], which lives in the runner, out of the
//! test's reach; the caller accepts connections and hands them over. A faked program is only the thin
//! [`client::shim`], and a tripwire is a fake with no rules.

mod cli;
pub mod client;
mod compile;
mod connection;
mod control;
mod dns;
mod ledger;
mod limits;
mod log;
mod question;
mod rules;
mod session;
#[cfg(test)]
mod tests;
mod text;
mod web;
mod wire;

pub use compile::ReadFile;
pub use ledger::Findings;
pub use rules::Rules;
pub use session::{Provider, Session};
pub use web::authority::Authority;
pub use web::host::WEB_ADDRESS;
