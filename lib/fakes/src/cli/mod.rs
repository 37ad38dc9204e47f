//! Faked programs: what a call is, and what a rule matches and replies.

mod args;
mod aws;
pub mod call;
mod flags;
pub mod reply;
pub mod rule;
