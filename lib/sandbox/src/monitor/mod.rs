//! Monitors one running command: its output, its calls, its packets and its deadline.
//!
//! Once the worker says that every process has ended, each endpoint is read until it is empty. So
//! nothing that a command sent is lost, or put on the next command.

mod endpoints;
mod sink;

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use nix::poll::PollTimeout;

use crate::channel::{Channel, readable};
use crate::protocol::{Answer, Change, Ended, Endpoint, Progress, Request};
use crate::spec::{Changes, End, Exit, FakeServer, Io, Spec, Traces};

pub use endpoints::Endpoints;
#[cfg(target_os = "linux")]
pub use sink::{OWN_IPV4, OWN_IPV6};

/// How long a command gets to print its stacks after SIGQUIT.
const GRACE: Duration = Duration::from_secs(1);
/// How long a command's first output waits in its pipe. A quick test then wakes the runner once,
/// not for each line.
const LEFT_UNREAD: Duration = Duration::from_millis(10);
/// How long the wait for leftover processes may go without a message. One of them can stop the
/// process that waits.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// What the runner holds of a worker.
pub struct Connection {
    // Closed before the channels: the last holder of a packet socket waits for the kernel, and
    // that should be the worker.
    pub endpoints: Endpoints,
    pub main: Channel,
    pub side: Mutex<Channel>,
    pub output_limit: u64,
}

/// Serves one command while it runs.
pub struct Monitor<'a> {
    worker: &'a Connection,
    fakes: &'a dyn FakeServer,
    /// The worker's, and the ports that were opened for this command.
    endpoints: Mutex<Endpoints>,
    /// Those that were refused.
    packets: Mutex<Traces>,
    /// Written to when `endpoints` grows.
    wake: (PipeReader, PipeWriter),
}

impl<'a> Monitor<'a> {
    /// Make it before the command starts, so that its ports can be opened first.
    pub fn new(worker: &'a Connection, fakes: &'a dyn FakeServer) -> Result<Self> {
        let endpoints = Mutex::new(worker.endpoints.clone());
        Ok(Self { worker, fakes, endpoints, packets: Mutex::default(), wake: io::pipe()? })
    }

    /// Relays output and serves calls until every process of the command has ended.
    pub fn until_the_end(&self, spec: &Spec, pipes: Vec<File>, io: Io) -> Result<Exit> {
        thread::scope(|scope| {
            let exit = self.poll_until_the_end(scope, spec, pipes, io);
            if exit.is_err() {
                // The serving threads end only when the command's processes do. A dead worker has
                // none.
                drop(self.worker.main.send(&Request::Kill, &[]));
            }
            self.fakes.close();
            exit
        })
    }

    fn poll_until_the_end<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        spec: &Spec,
        pipes: Vec<File>,
        io: Io,
    ) -> Result<Exit> {
        const WORKER: usize = 0;
        const WAKE: usize = 1;
        const CANCEL: usize = 2;
        let started = Instant::now();
        let mut deadline = spec.timeout.map(|timeout| started + timeout);
        let mut outputs = Outputs {
            open: pipes.into_iter().zip([io.stdout].into_iter().chain(io.stderr)).collect(),
            printed: 0,
        };
        let mut cut_short = None;
        let mut exit: Option<Exit> = None;
        // The command's own time, without the wait for what it left behind.
        let mut elapsed = None;
        // Each thread that serves a connection holds a copy.
        let serving = Arc::new(());
        loop {
            let unread_until = Some(started + LEFT_UNREAD)
                .filter(|until| exit.is_none() && Instant::now() < *until);
            let endpoints = lock(&self.endpoints).clone();
            let mut watched = endpoints.descriptors();
            let first_output = watched.len();
            if unread_until.is_none() {
                watched.extend(outputs.open.iter().map(|(pipe, _)| pipe.as_fd()));
            }
            let first_control = watched.len();
            let mut timeout = PollTimeout::ZERO;
            if exit.is_none() {
                watched.extend([self.worker.main.as_fd(), self.wake.0.as_fd()]);
                watched.extend(cut_short.is_none().then_some(io.cancel));
                timeout = until(deadline.into_iter().chain(unread_until).min());
            }
            let ready = readable(&watched, timeout)?;
            if let Some(mut exit) = exit.take_if(|_| !ready.contains(&true)) {
                exit.traces.take_blocked_from(&mut lock(&self.packets));
                return Ok(Exit { end: cut_short.unwrap_or(exit.end), ..exit });
            }

            endpoints.serve(
                &ready[..first_output],
                scope,
                &serving,
                self.fakes,
                self,
                &mut lock(&self.packets),
            )?;
            outputs.relay(&ready[first_output..first_control])?;
            let control = |index| ready.get(first_control + index).copied().unwrap_or(false);
            if control(WAKE) {
                (&self.wake.0).read_exact(&mut [0])?;
            }
            if control(WORKER) {
                let elapsed = *elapsed.get_or_insert_with(|| started.elapsed());
                match self.worker.main.receive::<Progress<Ended>>()?.0 {
                    Progress::Waiting(_) => {
                        let is_serving = ready[..first_control].contains(&true)
                            || Arc::strong_count(&serving) > 1;
                        self.worker.main.send(&Request::Serving(is_serving), &[])?;
                        if cut_short.is_none() {
                            deadline = Some(Instant::now() + LONGEST_SILENCE);
                        }
                    }
                    Progress::Other(ended) => {
                        let (end, traces) = ended.map_err(Error::msg)?;
                        exit = Some(Exit { end, traces, elapsed });
                        deadline = None;
                    }
                }
            }

            if let Some(timeout) = spec.timeout.filter(|_| elapsed.is_none() && cut_short.is_none())
            {
                let untimed = self.fakes.untimed().unwrap_or_else(|| started.elapsed());
                deadline = Some(started + untimed + timeout);
            }
            let reason = match cut_short {
                None if control(CANCEL) => End::Cancelled,
                None if outputs.printed > self.worker.output_limit => End::Flooded,
                _ if deadline.is_some_and(|deadline| Instant::now() >= deadline) => End::TimedOut,
                _ => continue,
            };
            let gently = reason == End::TimedOut && spec.dumps_on_quit && cut_short.is_none();
            self.worker.main.send(if gently { &Request::Quit } else { &Request::Kill }, &[])?;
            deadline = gently.then(|| Instant::now() + GRACE);
            cut_short.get_or_insert(reason);
        }
    }

    fn ask(&self, change: &Change) -> io::Result<(Traces, Vec<std::os::fd::OwnedFd>)> {
        let side = lock(&self.worker.side);
        side.send(change, &[]).map_err(io::Error::other)?;
        let (answer, descriptors) = side.receive::<Answer<Traces>>().map_err(io::Error::other)?;
        answer.map(|traces| (traces, descriptors)).map_err(io::Error::other)
    }
}

impl Changes for Monitor<'_> {
    fn add_shim(&self, name: &str) -> io::Result<()> {
        self.ask(&Change::AddShim(name.into())).map(drop)
    }

    fn renew_dead_ends(&self) -> io::Result<()> {
        self.ask(&Change::DeadEnds(self.fakes.dead_ends())).map(drop)
    }

    fn take_blocked(&self) -> io::Result<Traces> {
        let (mut traces, _) = self.ask(&Change::TakeBlocked)?;
        traces.take_blocked_from(&mut lock(&self.packets));
        Ok(traces)
    }

    fn open_port(&self, address: SocketAddr) -> io::Result<()> {
        let mut endpoints = lock(&self.endpoints);
        if endpoints.serves(address) {
            return Ok(());
        }
        for listener in self.ask(&Change::OpenPort(address))?.1 {
            endpoints.add(Endpoint::Web(address), listener)?;
        }
        (&self.wake.1).write_all(&[0])
    }
}

fn until(deadline: Option<Instant>) -> PollTimeout {
    deadline.map_or(PollTimeout::NONE, |deadline| {
        let left = deadline.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
        PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX)
    })
}

/// A panic on a serving thread ends the whole monitor, so a poisoned lock guards nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Passes a command's output on, and counts it.
struct Outputs<'a> {
    /// The pipes that are still open, and where each leads.
    open: Vec<(File, &'a mut dyn Write)>,
    printed: u64,
}

impl Outputs<'_> {
    /// Reads once from each pipe that is ready.
    fn relay(&mut self, ready: &[bool]) -> Result<()> {
        for index in (0..ready.len()).rev().filter(|index| ready[*index]) {
            let (pipe, sink) = &mut self.open[index];
            match copy(pipe, *sink)? {
                0 => drop(self.open.remove(index)),
                bytes => self.printed += bytes,
            }
        }
        Ok(())
    }
}

/// Copies one read. Zero means that the pipe is done with, because either end has closed.
fn copy(pipe: &mut File, sink: &mut dyn Write) -> Result<u64> {
    let mut buffer = [0; 16 << 10];
    let read = pipe.read(&mut buffer).context("read the command's output")?;
    match sink.write_all(&buffer[..read]).and_then(|()| sink.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(0),
        written => written.map(|()| read as u64).context("pass the command's output on"),
    }
}
