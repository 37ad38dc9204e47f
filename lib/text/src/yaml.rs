//! A few lines of YAML can expand to gigabytes, so it is always parsed within limits.

use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, NonFiniteFloatPolicy, Options};

/// `values` and `text_bytes` count what aliases expand to.
pub struct Limits {
    pub depth: usize,
    pub values: usize,
    pub text_bytes: usize,
}

impl Limits {
    pub fn options(&self) -> Options {
        serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_depth: self.depth,
                max_nodes: self.values,
                max_total_scalar_bytes: self.text_bytes,
                // Many uses of one anchor are ordinary. The limits above are what stop a bomb.
                enforce_alias_anchor_ratio: false,
            },
            strict_booleans: true,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
            with_snippet: false,
        }
    }
}

/// Why the parser stopped.
pub enum Refusal {
    TooDeep,
    TooLarge,
    RepeatedKey,
    SeveralDocuments,
    Invalid,
}

impl Refusal {
    pub fn of(error: &Error) -> Self {
        match error.original_error() {
            Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => Self::TooDeep,
            Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => Self::TooDeep,
            Error::Budget { .. }
            | Error::AliasReplayLimitExceeded { .. }
            | Error::AliasExpansionLimitExceeded { .. }
            | Error::AliasReplayStackDepthExceeded { .. } => Self::TooLarge,
            Error::DuplicateMappingKey { .. } => Self::RepeatedKey,
            Error::MultipleDocuments { .. } => Self::SeveralDocuments,
            _ => Self::Invalid,
        }
    }
}
