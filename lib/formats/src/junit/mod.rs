//! JUnit XML, as GitLab and Jenkins read it. It has no schema, so this keeps to what both accept:
//! flat suites, names that are never repeated, and text of a bounded size.

mod isolation;
mod parts;
mod run;

pub use isolation::write_isolation_junit;
pub use run::write_junit;
