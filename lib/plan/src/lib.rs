//! The format of test plans.
