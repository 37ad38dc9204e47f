//! The messages between the runner and a worker.
//!
//! The main channel carries [`Start`], then [`Ready`], then [`Progress`] that ends in an [`Ended`]
//! for each [`Request::Run`]. Below `full`, the names for its output come first, as soon as the
//! command starts. The side channel carries a [`Change`] and its answer, at any time.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Result, anyhow, ensure};
use gate_config::Level;
use serde::{Deserialize, Serialize};

use crate::channel::Channel;
use crate::layout::{Layout, Network};
use crate::spec::{DeadEnd, End, Spec, Traces};

/// The argument that makes the binary a worker.
pub const WORKER_FLAG: &str = "--sandbox-worker";

/// An error crosses as its text.
pub type Answer<T> = Result<T, String>;

/// Turns an error, with its causes, into text.
pub fn answer<T>(result: anyhow::Result<T>) -> Answer<T> {
    result.map_err(|error| format!("{error:#}"))
}

/// The first message to a worker. The side channel comes with it.
#[derive(Serialize, Deserialize)]
pub struct Start {
    #[serde(with = "LevelOnTheWire")]
    pub level: Level,
    pub layout: Layout,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Level")]
enum LevelOnTheWire {
    Env,
    Confined,
    Full,
}

/// The sockets that a worker opens for the runner to serve.
pub type Sockets = Vec<(Endpoint, OwnedFd)>;

/// One descriptor comes with each endpoint.
pub type Ready = Answer<Vec<Endpoint>>;

/// A socket inside the sandbox that the runner serves or reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Endpoint {
    Calls,
    /// For the HTTP fakes. Connections to this address are led here.
    Web(SocketAddr),
    DnsDatagrams,
    DnsStreams,
    /// Every packet that leaves loopback.
    Outbound,
    /// Every TCP packet to the web address.
    WebPackets,
    /// Where refusals are sent.
    RawIpv4,
    RawIpv6,
}

/// What the runner asks of a worker on the main channel.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Comes with standard input, output and error.
    Run(Box<Spec>),
    Quit,
    Kill,
    /// Answers [`Progress::Waiting`]: whether the runner owes the command an answer, or has yet to
    /// read what it sent.
    Serving(bool),
    /// See [`Sandbox::rest`](crate::Sandbox::rest). It has no answer.
    Rest,
}

/// What a command's parent tells the worker, and the worker the runner.
#[derive(Serialize, Deserialize)]
pub enum Progress<T> {
    /// The command has ended so, and left processes that are not yet idle. It needs an answer.
    Waiting(End),
    Other(T),
}

/// How a command ended, or why the sandbox could not run it.
pub type Ended = Answer<(End, Traces)>;

/// What the runner adds to the sandbox of a command, on the side channel.
#[derive(Serialize, Deserialize)]
pub enum Change {
    AddShim(String),
    /// The answer comes with the listener.
    OpenPort(SocketAddr),
    /// In place of the earlier ones, until the command ends.
    DeadEnds(Vec<DeadEnd>),
    /// The answer has what the worker has blocked so far.
    TakeBlocked,
}

/// What a worker answers a [`Change`] with.
#[derive(Default)]
pub struct Changed {
    pub listener: Option<TcpListener>,
    pub traces: Traces,
}

/// A worker's end of its two channels to the runner, at any level.
pub struct Channels {
    pub main: Channel,
    pub side: Channel,
}

impl Channels {
    /// Tells the runner how the set-up went. The endpoints come back, because they must stay open
    /// here too.
    pub fn send_ready<T>(&self, made: Result<(T, Sockets)>) -> Result<(T, Vec<OwnedFd>)> {
        match answer(made) {
            Ok((state, endpoints)) => {
                let (kinds, sockets): (Vec<_>, Vec<_>) = endpoints.into_iter().unzip();
                self.main.send(
                    &Ready::Ok(kinds),
                    &sockets.iter().map(AsFd::as_fd).collect::<Vec<_>>(),
                )?;
                Ok((state, sockets))
            }
            Err(error) => self.main.send(&Ready::Err(error.clone()), &[]).and(Err(anyhow!(error))),
        }
    }

    /// Takes one change from the side channel, has it made if it is allowed, and answers.
    /// False if the runner has hung up.
    pub fn serve_change(
        &self,
        layout: &Layout,
        make: impl FnOnce(Change) -> Result<Changed>,
    ) -> Result<bool> {
        let Some((change, _)) = self.side.try_receive()? else { return Ok(false) };
        let made = answer(check(&change, layout).and_then(|()| make(change)));
        let listener = made.as_ref().ok().and_then(|made| made.listener.as_ref()).map(AsFd::as_fd);
        self.side.send(&made.as_ref().map(|made| &made.traces), listener.as_slice())?;
        Ok(true)
    }
}

fn check(change: &Change, layout: &Layout) -> Result<()> {
    match change {
        Change::AddShim(name) => {
            ensure!(
                !name.contains('/') && !matches!(&**name, "" | "." | ".." | "gate"),
                "{name:?} can't be faked"
            );
        }
        Change::OpenPort(_) => {
            ensure!(layout.network != Network::Host, "a live stage has no HTTP fakes")
        }
        Change::DeadEnds(_) | Change::TakeBlocked => {}
    }
    Ok(())
}
