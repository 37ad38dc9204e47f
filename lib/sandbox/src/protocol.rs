//! The messages between the runner and a worker.
//!
//! The main channel carries [`Start`], then [`Ready`], then an [`Ended`] for each [`Order::Run`].
//! Below `full`, the names for its output come before each [`Ended`], as soon as the command starts.
//! The side channel carries a [`Change`] and its answer, at any time.

use std::net::SocketAddr;

use gate_config::Level;
use serde::{Deserialize, Serialize};

use crate::{End, Layout, Spec, Traces};

/// The argument that makes the binary a worker.
pub const WORKER_FLAG: &str = "--sandbox-worker";

/// An error crosses as its text.
pub type Answer<T> = Result<T, String>;

pub fn answer<T>(result: anyhow::Result<T>) -> Answer<T> {
    result.map_err(|error| format!("{error:#}"))
}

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

/// One descriptor comes with each door.
pub type Ready = Answer<Vec<Door>>;

/// A socket inside the sandbox that the runner serves or reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Door {
    Calls,
    Web,
    /// Connections to this address are led here.
    WebAs(SocketAddr),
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

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Comes with standard input, output and error.
    Run(Spec),
    Quit,
    Kill,
    /// See [`Sandbox::rest`](crate::Sandbox::rest). It has no answer.
    Rest,
}

pub type Ended = Answer<(End, Traces)>;

#[derive(Serialize, Deserialize)]
pub enum Change {
    AddShim(String),
    /// The answer comes with the listener.
    OpenPort(SocketAddr),
}
