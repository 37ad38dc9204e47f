//! Runs the gate on an OCI image, in place of the machine's own system.
//!
//! `store` gets the image from a `source` and has its layers unpacked, once. Then `start` runs the
//! gate again in a root folder where the image is the system, so that no other part of the gate
//! needs to know where a toolchain comes from.

mod credentials;
mod http;
mod layer;
mod plan;
mod registry;
#[cfg(target_os = "linux")]
mod relocate;
#[cfg(target_os = "linux")]
mod root;
mod source;
mod start;
mod store;

pub use source::pin;
pub use start::{ENTER_FLAG, check_machine, serve, start_again};
pub use store::{Unpacked, get};
