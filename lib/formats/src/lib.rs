//! Writes a report as JSON, JUnit, HTML or GitHub annotations, and reads and joins JSON reports.
//!
//! Names and output come from the code under test, so no format trusts them: each one shows them
//! as text and bounds their size.

mod describe;
mod destination;
pub mod github;
mod html;
mod json;
mod junit;
mod merge;
mod text;

pub use destination::Destination;
pub use gate_text::{one_line, printable};
pub use html::{write_html, write_isolation_html};
pub use json::{read_report, write_json};
pub use junit::{write_isolation_junit, write_junit};
pub use merge::merge;
