//! What the AWS CLI, version 2, does with a command line, short of sending a request: whether it
//! refuses it, and how it prints a response or an error. It knows nothing of rules or tests.
//!
//! A false refusal is the worst fault, so whatever can't be known is accepted. Messages are the
//! CLI's, since code under test may read them. `./check.sh aws` compares all this with the real one.
//!
//! Imports go one way, down this list:
//!
//! - `call` reads a command line, and `failure` words a service's error for it.
//! - `request` makes its parameters, from `values` and `shorthand`, and has `validate` judge them.
//!   `custom` has the checks that the CLI makes in code.
//! - `response` holds a response to the model, and `paging`, `query` and `output` print it.
//! - `argv` sorts arguments into flags, as Python's `argparse` does.
//! - `index` loads the `model` of one service at a time.
//! - The rest are small parts that all of these share.

mod argv;
mod call;
mod custom;
mod failure;
mod index;
mod json;
mod model;
mod output;
mod paging;
mod python;
mod query;
mod refusal;
mod request;
mod response;
mod shorthand;
mod spelling;
#[cfg(test)]
mod tests;
mod validate;
mod values;

pub use call::{Call, Context, Unprintable, check_names, check_response};
pub use failure::Failure;
pub use index::cli_version;
pub use json::{Json, JsonError};
pub use refusal::Refusal;
pub use values::File;
