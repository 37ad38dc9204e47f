//! Faked programs: what a call is, and what a rule matches and replies.

pub mod args;
pub mod faults;
pub mod flags;
mod loose;
pub mod reply;
pub mod rule;
pub mod strict;
pub mod suggest;
