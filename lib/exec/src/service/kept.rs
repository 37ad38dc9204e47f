//! A service that serves one test after another, from a sandbox of its own.
//!
//! No other test can reach it there, and no test can end it or change its files. What it tries to
//! reach falls on the test that it is serving.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, bail};
use gate_fakes::{Authority, Findings, Rules, Session};
use gate_sandbox::{Changes, Channel, DeadEnd, End, FakeServer, Io, Sandbox, Spec, Traces};
use gate_workspace::{Cancel, Interrupted};

use super::definition::Service;
use super::job::{Order, Outcome};
use super::report;
use crate::fakes::Fakes;
use crate::output::ClippedOutput;

/// The runner's handle on such a service. It stops when this is dropped.
pub struct Kept {
    /// With the port that it was started on.
    pub service: Service,
    control: Mutex<Option<Channel>>,
    watch: Arc<Watch>,
    thread: Mutex<Option<JoinHandle<Ended>>>,
}

/// How its sandbox ended, and what its keeper printed.
type Ended = Result<(End, String)>;

/// Answers the calls of its sandbox, with no rules, and hands over what it saw after each test.
struct Watch {
    authority: Arc<Authority>,
    fakes: RwLock<Fakes>,
    blocked: Mutex<Vec<Result<Traces, String>>>,
}

impl Kept {
    /// Runs `spec`, which must be its keeper's. Also returns whether the service got ready.
    pub fn start(
        service: Service,
        mut sandbox: Sandbox,
        spec: Spec,
        authority: &Arc<Authority>,
        cancel: &Cancel,
    ) -> Result<(Self, Outcome)> {
        let (control, far_end) = Channel::pair()?;
        let cancel = cancel.as_fd().try_clone_to_owned()?;
        let watch = Arc::new(Watch {
            authority: Arc::clone(authority),
            fakes: RwLock::new(no_fakes(authority)),
            blocked: Mutex::default(),
        });
        let shared = Arc::clone(&watch);
        let run = move || {
            let mut output = ClippedOutput::default();
            let stdin = Some(far_end.into());
            let io = Io { stdin, stdout: &mut output, stderr: None, cancel: cancel.as_fd() };
            let exit = sandbox.run(&spec, io, &*shared)?;
            Ok((exit.end, output.into_text()))
        };
        let thread = thread::Builder::new().spawn(run).context("start a thread")?;
        let kept =
            Self { service, control: Some(control).into(), watch, thread: Some(thread).into() };
        let (started, _) = kept.ask(None)?;
        Ok((kept, started))
    }

    /// Has its keeper carry out an order.
    pub fn order(&self, order: Order) -> Result<Outcome> {
        Ok(self.ask(Some(order))?.0)
    }

    /// None if it refuses the connection, or has gone, which the check after the test shows.
    pub fn connect(&self) -> Option<TcpStream> {
        let (_, mut sockets) = self.ask(Some(Order::Connect(self.service.port?))).ok()?;
        sockets.pop().map(TcpStream::from)
    }

    /// What it has tried to reach since this was last asked.
    pub fn take_findings(&self) -> Result<Findings> {
        self.order(Order::Report)?.map_err(anyhow::Error::msg)?;
        let mut all = Traces::default();
        for traces in self.watch.blocked.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            all.take_blocked_from(&mut traces.map_err(anyhow::Error::msg)?);
        }
        // An open connection to the fakes holds the lock until it is closed.
        self.watch.close();
        let mut fakes = self.watch.fakes.write().unwrap_or_else(PoisonError::into_inner);
        Ok(std::mem::replace(&mut *fakes, no_fakes(&self.watch.authority)).findings(&all))
    }

    fn ask(&self, order: Option<Order>) -> Result<(Outcome, Vec<OwnedFd>)> {
        let control = self.control.lock().unwrap_or_else(PoisonError::into_inner);
        let control = control.as_ref().context("the service has been stopped")?;
        order.map_or(Ok(()), |order| control.send_unless_closed(&order))?;
        if let Some(answer) = control.try_receive()? {
            return Ok(answer);
        }
        let name = &self.service.name;
        match self.join().transpose()? {
            Some((End::Cancelled, _)) => Err(Interrupted.into()),
            Some((end, output)) => bail!("the sandbox of service {name} {end}\n{output}"),
            None => bail!("the sandbox of service {name} has ended"),
        }
    }

    fn join(&self) -> Option<Ended> {
        let thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        Some(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        // The keeper stops the service when its input closes. No test is left to hear how.
        self.control = None.into();
        drop(self.join());
    }
}

fn no_fakes(authority: &Arc<Authority>) -> Fakes {
    Fakes::new(Session::new(Rules::default(), &[], Arc::clone(authority)))
}

impl Watch {
    fn fakes(&self) -> RwLockReadGuard<'_, Fakes> {
        self.fakes.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl FakeServer for Watch {
    fn call(&self, stream: UnixStream, changes: &dyn Changes) {
        if report::receive(&stream).is_none() {
            return self.fakes().call(stream, changes);
        }
        let traces = changes.take_blocked().map_err(|error| error.to_string());
        self.blocked.lock().unwrap_or_else(PoisonError::into_inner).push(traces);
    }

    fn web(&self, stream: TcpStream, dialled: SocketAddr) {
        self.fakes().web(stream, dialled);
    }

    fn dns(&self, query: &[u8]) -> Option<Vec<u8>> {
        self.fakes().dns(query)
    }

    fn dead_ends(&self) -> Vec<DeadEnd> {
        Vec::new()
    }

    fn close(&self) {
        self.fakes().close();
    }
}
