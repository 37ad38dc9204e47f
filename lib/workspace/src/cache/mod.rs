//! The gate's cache: for each checkout, a few work dirs that each hold a snapshot and what was
//! built from it.
//!
//! A run holds the lock of one work dir, so several gates can run at once in one checkout. Nothing
//! in here is trusted unchecked, and all of it may be deleted between runs.
//!
//! ```text
//! gate.lock                    held for a moment by whoever takes, frees or evicts a work dir
//! checkouts/DIGEST/PURPOSE-N/  a work dir
//! image-DIGEST/                an unpacked OCI image
//! results/DIGEST               the stored results of one folder's tests
//! running/DIGEST.PURPOSE-N     locked by the work dir's run; there and unlocked if that was killed
//! ```

mod folders;
mod memo;
mod root;
mod tidy;
mod work_dir;

pub(crate) use folders::if_found;
pub use folders::{give_to_sandbox, make_folders};
pub use memo::{Key, Stamp, digest};
pub use root::{Cache, IMAGE_LOCK, IMAGE_PREFIX, RESULTS_LAST, temp};
pub use tidy::{CacheUsage, Cleaned, THROWAWAY_PREFIX};
pub use work_dir::{PRIVATE_COPIES, WorkDir};
