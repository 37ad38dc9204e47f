//! The snapshot: a copy of the checkout in the cache, which is all that builds and tests ever see
//! of it.
//!
//! The live folder would show ignored files, the marks of the operator's git settings, and edits
//! made during a run. A `listing` names the files, a `scan` finds those that changed, `staging` has
//! git write them, and `sync` moves them in.

mod contents;
mod excluded;
mod git_settings;
mod history;
mod index;
mod left_out;
mod lfs;
mod listing;
mod lookalikes;
mod manifest;
mod objects;
mod scan;
mod scratch_git;
mod snapshot;
mod staging;
mod stats;
mod sync;
mod watched;

pub use excluded::Excluded;
pub use listing::Version;
pub use lookalikes::is_c_header;
pub use snapshot::Snapshot;
pub use watched::Watched;
