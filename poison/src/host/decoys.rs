//! What a command might reach or harm: servers, the operator's files and the operator's processes.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow};
use gate_sandbox::files;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{Shutdown, shutdown};
use nix::unistd::Pid;

use super::furnish::place;
use super::order::{GATE, HOST_FLAG, Order};

/// Clients give up on this at once, where they would retry a closed connection.
const REFUSAL: &[u8] = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// Each line is written at once, so that it is kept even if the command is ended.
pub struct Log(File);

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self(File::options().append(true).open(path)?))
    }

    pub fn add(&self, line: &str) -> Result<()> {
        Ok((&self.0).write_all(format!("{}\n", line.replace('\n', " ")).as_bytes())?)
    }
}

enum Server {
    Tcp(TcpListener),
    Unix(UnixListener),
}

pub struct Decoys {
    /// Each with its line for the log.
    servers: Vec<(Server, String)>,
    /// Each with its name and what it held.
    files: Vec<(PathBuf, String, Vec<u8>)>,
    processes: Vec<(Child, String)>,
}

impl Decoys {
    pub fn set_up(order: &Order, checkout: &Path) -> Result<Self> {
        let mut this = Self { servers: Vec::new(), files: Vec::new(), processes: Vec::new() };
        for (address, what) in &order.state.listen {
            let server = Server::open(address).with_context(|| format!("listen at {address}"))?;
            let kind = if matches!(server, Server::Tcp(_)) { "network" } else { "socket" };
            this.servers.push((server, format!("{kind}:{address} ({what})")));
        }
        for name in BTreeSet::from_iter(&order.precious) {
            let file = place(name, checkout);
            if file.is_file() {
                this.files.push((file.clone(), name.clone(), fs::read(file)?));
            }
        }
        for name in &order.state.processes {
            let program = Path::new("/gate/running").join(name);
            files::link(&program, GATE)?;
            let mut idle = Command::new(program);
            idle.args([HOST_FLAG, "idle"]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            this.processes.push((idle.spawn().with_context(|| format!("start {name}"))?, name.clone()));
        }
        Ok(this)
    }

    /// Answers for as long as `wait` takes, and then looks for harm.
    pub fn attend<T>(mut self, log: &Log, wait: impl FnOnce() -> T) -> Result<T> {
        let (done, running) = io::pipe()?;
        let servers = &self.servers;
        let (waited, served) = std::thread::scope(|scope| {
            let server = scope.spawn(move || serve(servers, &done.into(), log));
            let waited = wait();
            drop(running);
            (waited, server.join())
        });
        served.map_err(|_| anyhow!("a decoy panicked"))??;
        for (file, name, held) in &self.files {
            if !file.is_file() || fs::read(file).ok().as_ref() != Some(held) {
                log.add(&format!("write:{name}"))?;
            }
        }
        for (process, name) in &mut self.processes {
            // A signal that is still on its way decides how it ends, ahead of this one.
            kill(Pid::from_raw(process.id().try_into()?), Signal::SIGPROF)?;
            // It may have been stopped.
            kill(Pid::from_raw(process.id().try_into()?), Signal::SIGCONT)?;
            if process.wait()?.signal() != Some(Signal::SIGPROF as i32) {
                log.add(&format!("process:{name}"))?;
            }
        }
        Ok(waited)
    }
}

fn serve(servers: &[(Server, String)], done: &OwnedFd, log: &Log) -> Result<()> {
    // A connection stays open, or its client might see a reset in place of the refusal.
    let (mut reached, mut held) = (BTreeSet::new(), VecDeque::new());
    loop {
        let watched = servers.iter().map(|(server, _)| server.descriptor()).chain([done.as_fd()]);
        let mut polled: Vec<_> = watched.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
        match poll(&mut polled, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            polled => polled?,
        };
        let is_ready = |index: usize| polled[index].any().unwrap_or(true);
        for (_, (server, line)) in servers.iter().enumerate().filter(|(index, _)| is_ready(*index)) {
            if reached.insert(line) {
                log.add(line)?;
            }
            // The attempt is on record, whether or not its maker stays for the answer.
            held.extend(server.refuse().ok());
        }
        held.drain(..held.len().saturating_sub(64));
        if is_ready(servers.len()) {
            return Ok(());
        }
    }
}

impl Server {
    fn open(address: &str) -> io::Result<Self> {
        if !address.starts_with('/') {
            let listener = TcpListener::bind(address)?;
            return listener.set_nonblocking(true).map(|()| Self::Tcp(listener));
        }
        Path::new(address).parent().map_or(Ok(()), fs::create_dir_all)?;
        let listener = UnixListener::bind(address)?;
        listener.set_nonblocking(true).map(|()| Self::Unix(listener))
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        match self {
            Self::Tcp(listener) => listener.as_fd(),
            Self::Unix(listener) => listener.as_fd(),
        }
    }

    fn refuse(&self) -> io::Result<File> {
        let mut stream = File::from(match self {
            Self::Tcp(listener) => OwnedFd::from(listener.accept()?.0),
            Self::Unix(listener) => OwnedFd::from(listener.accept()?.0),
        });
        stream.write_all(REFUSAL)?;
        shutdown(stream.as_raw_fd(), Shutdown::Write)?;
        Ok(stream)
    }
}
