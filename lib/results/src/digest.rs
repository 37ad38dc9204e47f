//! A hash that is wide enough to stand for its value.

use std::hash::Hash;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

/// 128 bits of a value's hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "postcard::fixint::le")] pub(crate) u128);

impl Digest {
    /// The same in every run of one build of the gate.
    pub fn of(value: &impl Hash) -> Self {
        let mut hasher = Xxh3Default::new();
        value.hash(&mut hasher);
        Self(hasher.digest128())
    }
}
