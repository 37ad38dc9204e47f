//! What a run found, as data. These types are the JSON reports, so a field is never renamed or
//! removed, and a new one has a default.

mod call;
mod isolation;
mod leak;
mod run;
mod schema;
mod status;
mod subtest;
mod test;
mod written;

pub use call::Call;
pub use isolation::{Finding, IsolationReport, Mode, PoisonResult, Unreached};
pub use leak::{Leak, LeakKind};
pub use run::{Counts, LeftOut, Report, Shard, StageResult, StageStatus, Verdict};
pub use schema::SCHEMA;
pub use subtest::{PASSED_SUBTESTS, Part, Subtest};
pub use test::{
    Attempt, Fix, FixKind, Location, Note, NoteKind, Outcome, Repeats, Status, TestResult, Triage,
};
pub use written::{WriteAction, WrittenBack};
