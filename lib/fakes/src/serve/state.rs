//! What the threads that serve one test share.

use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gate_config::TestIds;

use crate::closing::Closing;
use crate::ledger::{Findings, Ledger};
use crate::passthrough::Passthrough;
use crate::rules::Rules;
use crate::web::authority::Authority;

/// The part of a session that its connections use.
pub struct State {
    pub test_ids: Vec<String>,
    /// Every test of the project.
    pub listed: Arc<TestIds>,
    pub authority: Arc<Authority>,
    /// How often `gate fake add` was called.
    pub additions: AtomicU64,
    pub passthrough: Passthrough,
    /// How many calls real programs are answering.
    pub real_calls: AtomicUsize,
    pub closing: Closing,
    ledger: Mutex<Ledger>,
}

impl State {
    /// The state of a test that has made no call yet.
    pub fn new(rules: Rules, test_ids: &[&str], authority: Arc<Authority>) -> Self {
        Self {
            test_ids: test_ids.iter().map(|id| id.to_string()).collect(),
            listed: Arc::clone(&rules.1),
            authority,
            additions: AtomicU64::new(0),
            passthrough: Passthrough::default(),
            real_calls: AtomicUsize::new(0),
            closing: Closing::default(),
            ledger: Mutex::new(Ledger::new(rules)),
        }
    }

    /// Locks the ledger, even after a panic, which [`State::finish`] reports.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The findings, once no thread is serving.
    pub fn finish(self) -> Findings {
        let panicked = self.ledger.is_poisoned();
        let mut ledger = self.ledger.into_inner().unwrap_or_else(PoisonError::into_inner);
        if panicked {
            ledger.fail(
                "the gate panicked while answering a call, so the record may lack calls".into(),
            );
        }
        ledger.finish()
    }
}
