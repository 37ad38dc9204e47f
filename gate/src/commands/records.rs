//! `gate --records`.

use anyhow::Result;

use super::Invocation;

pub fn run(_invocation: &Invocation) -> Result<u8> {
    Err(gate_core::usage("this build has no health check"))
}
