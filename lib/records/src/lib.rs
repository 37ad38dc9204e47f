//! The health check of the operator's live state.
