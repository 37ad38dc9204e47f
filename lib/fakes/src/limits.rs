//! How much one test can make the runner hold. `docs/fakes.md` states those that a test can meet.

/// Of a request's body, a call's stdin or its files: what rules search. Also the largest reply
/// file.
pub const CONTENT: usize = 16 << 20;
/// One message between a client and the runner.
pub const MESSAGE: usize = 64 << 20;
/// A request's line and headers.
pub const HEAD: usize = 64 << 10;
/// Headers in one request.
pub const HEADERS: usize = 256;
/// Calls in one test's log.
pub const STORED_CALLS: usize = 10_000;
/// Of one body, stdin or argument.
pub const STORED_TEXT: usize = 256 << 10;
/// Of all stored calls together.
pub const STORED_BYTES: usize = 32 << 20;
/// Distinct leaks that are stored for one test.
pub const LEAKS: usize = 200;
/// A leak's target, and a call as a message shows it.
pub const TARGET: usize = 512;
/// Broken assertions that are stored for one test.
pub const BROKEN: usize = 100;
/// Added rules that one test's note names.
pub const NOTES: usize = 20;
/// Calls listed under one broken assertion.
pub const SHOWN_CALLS: usize = 20;
/// Rules from `gate fake add` that are in force at once.
pub const ADDED_RULES: usize = 10_000;
/// Hosts whose certificates or handshakes are remembered.
pub const CERTIFICATES: usize = 1024;
/// Calls that real programs are answering at once.
pub const REAL_CALLS: usize = 256;
/// What a draft takes of one stream or file.
pub const DRAFTED: usize = 1 << 20;
