//! The runner's side of each talk with a test: shims, `gate fake`, DNS and HTTP.

pub mod connection;
pub mod control;
pub mod dns;
pub mod http;
mod real;
pub mod shim;
pub mod state;
