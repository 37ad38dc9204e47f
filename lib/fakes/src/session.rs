//! One test's fakes. Connections arrive on many threads and meet in one ledger.

use std::io::{self, BufRead, BufReader};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gate_report::LeakKind;

use crate::connection::Connection;
use crate::ledger::{Findings, Ledger};
use crate::wire::{self, Request};
use crate::{Authority, Rules, cli, control, dns, web};

/// Makes real what a rule from `gate fake add` needs. Both calls must be idempotent.
pub trait Provider {
    /// Puts a shim of this name on the test's `PATH`.
    fn add_program(&self, name: &str) -> io::Result<()>;
    /// Listens here, and hands each connection to [`Session::serve_web`].
    fn open_port(&self, address: SocketAddr) -> io::Result<()>;
}

pub struct Session {
    pub(crate) test_ids: Vec<String>,
    pub(crate) authority: Arc<Authority>,
    /// How often `gate fake add` was called.
    pub(crate) additions: AtomicU64,
    ledger: Mutex<Ledger>,
    closed: Mutex<bool>,
    closing: Condvar,
}

impl Session {
    /// All of `rules` apply. `test_ids` is what the `match` of a rule from `gate fake add` is tried on.
    pub fn new(rules: Rules, test_ids: &[&str], authority: Arc<Authority>) -> Self {
        Self {
            test_ids: test_ids.iter().map(|id| id.to_string()).collect(),
            authority,
            additions: AtomicU64::new(0),
            ledger: Mutex::new(Ledger::new(rules)),
            closed: Mutex::new(false),
            closing: Condvar::new(),
        }
    }

    /// Serves a shim or a `gate fake` client.
    pub fn serve_call(&self, stream: UnixStream, provider: &dyn Provider) {
        let mut peer = BufReader::new(Connection::unix(stream, self));
        if peer.fill_buf().is_ok_and(<[u8]>::is_empty) {
            return;
        }
        let served = match wire::receive(&mut peer) {
            Ok(Request::Call { program, args, has_stdin }) => cli::serve(self, &mut peer, &program, &args, has_stdin),
            Ok(Request::Control(command)) => wire::send(peer.get_mut(), &control::run(self, command, provider)),
            Err(error) => {
                let describe = |leak: &mut gate_report::Leak| leak.nearest = Some(error.to_string());
                return self.ledger().leaks.add(LeakKind::Exec, "(unreadable call)", 0, describe);
            }
        };
        if let Err(error) = served {
            self.ledger().fail(format!("a call could not be answered: {error}"));
        }
    }

    /// Serves HTTP/1.1, plain or in TLS, directly or as a proxy, until the client hangs up.
    pub fn serve_web(&self, stream: TcpStream) {
        // macOS forgets the address of a connection that was reset.
        let dialled = stream.local_addr().ok();
        web::serve(self, stream, dialled);
    }

    /// The same, for a client that asked for `dialled` and was led to another address.
    pub fn serve_web_as(&self, stream: TcpStream, dialled: SocketAddr) {
        web::serve(self, stream, Some(dialled));
    }

    /// One DNS message, with no TCP length prefix. None if it deserves no reply.
    pub fn answer_dns(&self, query: &[u8]) -> Option<Vec<u8>> {
        dns::answer(&mut self.ledger(), query)
    }

    /// Every process of the test has ended: cuts delays short and stops waiting for peers. What
    /// they already sent is still read, also on connections handed over later.
    pub fn close(&self) {
        *self.closed.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.closing.notify_all();
    }

    pub fn finish(self) -> Findings {
        let panicked = self.ledger.is_poisoned();
        let mut ledger = self.ledger.into_inner().unwrap_or_else(PoisonError::into_inner);
        if panicked {
            ledger.fail("the gate panicked while answering a call, so the record may lack calls".into());
        }
        ledger.finish()
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is_closed(&self) -> bool {
        *self.closed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sleeps, but not past `close`.
    pub(crate) fn pause(&self, time: Duration) {
        if !time.is_zero() {
            let closed = self.closed.lock().unwrap_or_else(PoisonError::into_inner);
            drop(self.closing.wait_timeout_while(closed, time, |closed| !*closed));
        }
    }
}
