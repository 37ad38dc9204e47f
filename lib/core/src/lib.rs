//! Finds, builds, runs and judges tests.
