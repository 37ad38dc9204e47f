//! Takes a workspace to a report: it finds the suites and lists them, and then stage by stage
//! selects, builds, runs and judges their tests. It knows no language.
//!
//! Start at `stages.rs`. A test's way is `prepare` → `schedule` → `attempt` → `judge` → `rerun` →
//! `verdict`, and if it is red, `trials`.

mod advice;
mod attempt;
mod base;
mod builds;
mod checkout;
mod choice;
mod discover;
mod execute;
mod filter;
mod hints;
mod judge;
mod needs;
pub mod past;
mod prebuilt;
mod prepare;
mod repeat;
mod rerun;
mod reuse;
mod rules;
mod schedule;
mod selection;
mod shard;
mod sharing;
mod single;
mod slow;
mod stages;
mod subtests;
mod tool_version;
mod traced;
mod trials;
mod uncovered;
mod verdict;
mod versions;
mod write_back;

pub use discover::Runner;
pub use filter::from_the_projects_folder;
pub use prebuilt::{Adopted, Listener};
pub use selection::{CacheUse, Options};
pub use single::{Ready, Single, SingleRun, Streams};
pub use trials::Budget;
