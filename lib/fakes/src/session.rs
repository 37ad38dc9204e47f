//! One test's fakes. Connections arrive on many threads and meet in one ledger.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use gate_report::{Leak, LeakKind};

use crate::cli::args::CliCall;
use crate::ledger::Findings;
use crate::network::DeadEnd;
use crate::passthrough::Passthrough;
use crate::rules::Rules;
use crate::serve::connection::Connection;
use crate::serve::control::{self, Provider};
use crate::serve::state::State;
use crate::serve::{dns, http, shim};
use crate::web::authority::Authority;
use crate::wire::{self, Request};

/// The fakes of one sandbox, from its start to its findings.
pub struct Session {
    pub(crate) state: State,
}

impl Session {
    /// All of `rules` apply. `test_ids` is what the `match` of a rule from `gate fake add` is tried
    /// on.
    pub fn new(rules: Rules, test_ids: &[&str], authority: Arc<Authority>) -> Self {
        Self { state: State::new(rules, test_ids, authority) }
    }

    /// The same, with real programs for its `passthrough` rules.
    pub fn with(mut self, passthrough: Passthrough) -> Self {
        self.state.passthrough = passthrough;
        self
    }

    /// Serves a shim or a `gate fake` client.
    pub fn serve_call(&self, stream: UnixStream, provider: &dyn Provider) {
        let mut peer = BufReader::new(Connection::unix(stream, &self.state.closing));
        if peer.fill_buf().is_ok_and(<[u8]>::is_empty) {
            return;
        }
        let served = match wire::receive(&mut peer) {
            Ok(Request::Call { program, args, has_stdin, aws_output }) => {
                let mut call = CliCall::new(&program, &args);
                call.aws_output = aws_output;
                shim::serve(&self.state, &mut peer, call, has_stdin)
            }
            Ok(Request::Control(command)) => {
                wire::send(peer.get_mut(), &control::run(&self.state, command, provider))
            }
            Err(error) => {
                let describe = |leak: &mut Leak| leak.nearest = Some(error.to_string());
                return self.state.ledger().leaks.add(
                    LeakKind::Exec,
                    "(unreadable call)",
                    describe,
                );
            }
        };
        if let Err(error) = served {
            self.state.ledger().fail(format!("a call could not be answered: {error}"));
        }
    }

    /// Serves HTTP/1.1, plain or in TLS, directly or as a proxy, until the client hangs up.
    pub fn serve_web(&self, stream: TcpStream) {
        // macOS forgets the address of a connection that was reset.
        let dialled = stream.local_addr().ok();
        http::serve(&self.state, stream, dialled);
    }

    /// The same, for a client that asked for `dialled` and was led to another address.
    pub fn serve_web_as(&self, stream: TcpStream, dialled: SocketAddr) {
        http::serve(&self.state, stream, Some(dialled));
    }

    /// One DNS message, with no TCP length prefix. None if it deserves no reply.
    pub fn answer_dns(&self, query: &[u8]) -> Option<Vec<u8>> {
        dns::answer(&mut self.state.ledger(), query)
    }

    /// The addresses that must fail with no leak. Of two that match, the first holds.
    pub fn dead_ends(&self) -> Vec<DeadEnd> {
        self.state.ledger().dead_ends()
    }

    /// Every process of the test has ended: cuts delays short and stops waiting for peers. What
    /// they already sent is still read, also on connections handed over later.
    pub fn close(&self) {
        self.state.closing.close();
    }

    /// Checks the rules' counts, and returns all that was recorded.
    pub fn finish(self) -> Findings {
        self.state.finish()
    }
}
