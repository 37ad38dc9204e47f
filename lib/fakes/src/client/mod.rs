//! What runs inside a test: the shim that stands in for a program, and `gate fake`. Each function
//! is a process's whole life and gives its exit code.

pub(crate) mod control;
mod input;
mod print;
mod real;
pub(crate) mod shim;

pub use self::control::{add, calls, reset};
pub use self::real::{REAL_FLAG, become_real};
pub use self::shim::shim;
pub use crate::wire::TRIPWIRE_EXIT;
