//! The interface between the gate and a language. Start here to add one.
//!
//! # Adding a language
//!
//! 1. Make a crate `lib/lang-NAME`. `lib/lang-command` is the smallest example.
//! 2. Implement [`Language`]. It turns a `[[suite]]` table into [`Suite`]s, and adds the toolchain
//!    that they need to the [`SandboxInputs`].
//! 3. Implement [`Suite`]. It lists, builds and runs tests, and starts their commands through a
//!    [`Context`], which puts each one in a sandbox.
//! 4. Add the language to the list in `gate/src/languages.rs`. `docs/architecture.md` names the
//!    manifests and the few other lists that know languages by name.
//!
//! # Who does what
//!
//! The runner calls [`Language::suites`] before any sandbox exists. Then it calls [`Suite::list`],
//! [`Suite::build`] for the targets of the selected tests, and [`Suite::run`] from several threads.
//!
//! A suite only says what each test reported about itself. The runner selects, shards, schedules
//! and retries tests, judges leaks and timeouts, and writes the reports.
//!
//! A `lang-*` crate depends on this crate and on no other of the gate's, apart from the format that
//! it reads. So the exports below are all that a language can use.

mod context;
mod debugger;
mod echo;
mod host_files;
mod language;
mod listing_cache;
mod prebuilt;
mod subtests;
mod suite;
mod tracked;
pub mod uncovered;
mod wanted;

pub use context::{Context, ToolOutput};
pub use debugger::{built_tree, need_debugger, show_debuggers};
pub use host_files::{HostFiles, SharedFolder, plain_files};
pub use language::{Language, Module, ModuleToolchain, Request, is_excluded, unavailable};
pub use listing_cache::Listed;
pub use prebuilt::{Chosen, Handover, Prebuilt, Transcript, listed_by};
pub use subtests::Subtests;
pub use suite::{
    BatchResult, BuildFailure, BuildFlags, Debugger, Listing, ReportedResult, Suite, TestCase,
};
pub use tracked::is_tracked;
pub use wanted::Wanted;

// The project, and the operator's machine.
pub use gate_config::{Config, Level, Source, Suite as SuiteConfig};
pub use gate_workspace::common::{resolve, result_of};
pub use gate_workspace::git::entries;
pub use gate_workspace::host::{Host, output_of, real_path};
pub use gate_workspace::project::Project;
pub use gate_workspace::tree::{Snapshot, Version, is_c_header};
pub use gate_workspace::{
    Event, Interrupted, Workspace, fetch, real_program, rustup_behind, usage,
};

// What lasts between runs.
pub use gate_workspace::cache::{self, Key, Stamp, WorkDir, digest, give_to_sandbox, make_folders};

// Bringing a toolchain into the sandbox.
pub use gate_exec::programs::{OPTIONAL_TOOLS, TRIPWIRES};
pub use gate_exec::{CacheLayer, SandboxInputs, WorkerPool, show_program};
pub use gate_sandbox::paths::OUT;
pub use gate_sandbox::{Access, Mount, Network, Program, files, paths, stand_in_owner};

// Running a command, and reading what came of it.
pub use gate_exec::{
    AfterALeak, ClippedOutput, Command, Execution, Executor, Lines, Printed, RunSettings, Stdio,
    in_tree,
};
pub use gate_report::{LeftOut, Location, Outcome, PASSED_SUBTESTS, Part, Status, Subtest};
pub use gate_sandbox::{End, Exit, Forking, Origin, Reads, Role, TreeMode, Use};
