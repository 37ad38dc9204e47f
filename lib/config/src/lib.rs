//! The keys of `gate.toml`, and errors that point at a line.

pub mod fake;
mod file;
pub mod record;
mod source;
mod suite;
mod values;

pub use file::{Aws, Config, Denied, Env, Known, Level, Limits, Override, Poison, Scope, SystemTools, Tree, Tripwires};
pub use source::{ConfigError, Located, Source, did_you_mean};
pub use suite::{AskedPlan, DEFAULT_STAGE, Needs, Stage, Suite, SuiteKind};
pub use values::{Glob, Name, Pattern, RelativePath, Size, Time};
