//! Scripted answers for CLI calls, HTTP requests and DNS queries.
