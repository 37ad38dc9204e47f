//! Joins one client on the host's loopback to a debugger in a sandbox.
//!
//! The bytes cross as the command's standard input, which is one end of a pair of sockets. So the
//! sandbox gets no socket of the host's network, and the way is the same at every level.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use gate_workspace::usage;

use crate::{exit, terminal};

/// The argument that makes the binary the sandbox's end: `gate FLAG PORT DEBUGGER...`.
pub const FLAG: &str = "--debugger-relay";

const BETWEEN_TRIES: Duration = Duration::from_millis(20);

/// The host's end.
pub struct Door {
    /// Where the client connects.
    pub address: SocketAddr,
    /// A port that was free, for the debugger. Below `full` it is one of the host's too.
    pub inner_port: u16,
    inner_end: Option<OwnedFd>,
    /// What passes on the debugger's bytes, once a client has come.
    client: Receiver<io::Result<JoinHandle<()>>>,
}

impl Door {
    /// Listens on this port of 127.0.0.1, for one client.
    pub fn open(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| usage(format!("can't listen on 127.0.0.1:{port}: {error}")))?;
        let address = listener.local_addr()?;
        let inner_port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let (outer_end, inner_end) = UnixStream::pair()?;
        let (sender, client) = mpsc::channel();
        // If no client comes, it ends with the process.
        thread::spawn(move || {
            sender.send(listener.accept().and_then(|(tcp, _)| Ok(join(tcp, outer_end)?.to_tcp)))
        });
        Ok(Self { address, inner_port, inner_end: Some(inner_end.into()), client })
    }

    /// The command's standard input; None after the first call.
    pub fn take_inner_end(&mut self) -> Option<OwnedFd> {
        self.inner_end.take()
    }

    /// Waits until the client has been sent all that the debugger said.
    pub fn finish(self) -> Result<()> {
        drop(self.inner_end);
        let came = self.client.try_recv().ok().transpose().context("accept the editor")?;
        came.into_iter().for_each(wait_for);
        Ok(())
    }
}

/// The sandbox's end: starts the debugger, connects to it once it listens, and exits as it does.
pub fn serve(args: &[OsString]) -> ExitCode {
    relay(args).unwrap_or_else(|error| terminal::complain(&error, exit::UNAVAILABLE).into())
}

fn relay(args: &[OsString]) -> Result<ExitCode> {
    let [port, program, args @ ..] = args else {
        return Err(usage("a port and a program are needed"));
    };
    let port: u16 = port.to_string_lossy().parse()?;
    let to_host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let started = Command::new(program).args(args).stdin(Stdio::null()).spawn();
    let mut debugger = started.with_context(|| format!("start {}", program.display()))?;
    while debugger.try_wait()?.is_none() {
        match TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
            Ok(tcp) => {
                wait_for(join(tcp, to_host)?.to_unix);
                break;
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                thread::sleep(BETWEEN_TRIES)
            }
            Err(error) => return Err(error).context("connect to the debugger"),
        }
    }
    let status = debugger.wait()?;
    Ok(status
        .code()
        .map_or(exit::of_signal(status.signal().unwrap_or(0)).into(), exit::from_status))
}

/// The threads that copy each way.
struct Joined {
    to_tcp: JoinHandle<()>,
    to_unix: JoinHandle<()>,
}

/// Copies both ways. However one side's bytes end, the other side is told that they have.
fn join(tcp: TcpStream, unix: UnixStream) -> io::Result<Joined> {
    tcp.set_nodelay(true)?;
    let from_tcp = tcp.try_clone()?;
    let from_unix = unix.try_clone()?;
    Ok(Joined {
        to_tcp: thread::spawn(move || drop((copy(from_unix, &tcp), tcp.shutdown(Shutdown::Write)))),
        to_unix: thread::spawn(move || {
            drop((copy(from_tcp, &unix), unix.shutdown(Shutdown::Write)))
        }),
    })
}

fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<u64> {
    io::copy(&mut from, &mut to)
}

fn wait_for(thread: JoinHandle<()>) {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}
