//! Runs one command in a sandbox.
