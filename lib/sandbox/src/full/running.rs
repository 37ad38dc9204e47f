//! The worker's side of a command: starts its init, signals it, and takes its report.

use std::os::fd::OwnedFd;

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::server::{self, Server};
use super::vacant::Vacant;
use super::{NAMESPACES, Prepared};
use crate::channel::{Channel, retry};
use crate::protocol::{Ended, answer};
use crate::{End, Forking, Role, Spec, Traces, TreeMode, sys};

/// Each holds its memory, and two of the processes that the limit allows.
const MOST_SERVERS: usize = 4;

/// The one that was used longest ago comes first.
#[derive(Default)]
pub struct Servers(Vec<Server>);

/// A command's init, and where it reports.
pub struct Running {
    init: Pid,
    pub report: Channel,
    killed: bool,
    kind: Kind,
}

enum Kind {
    Ordinary,
    /// Not ready yet.
    Server {
        number: u64,
        spec: Box<Spec>,
        socket: Channel,
    },
    /// Of the last server.
    Copy,
}

impl Servers {
    /// Earlier inits have reported, and take their mounts apart while the next command runs.
    fn reap(&mut self) {
        while let Some(pid) = waitpid(None, Some(WaitPidFlag::WNOHANG)).ok().as_ref().and_then(WaitStatus::pid) {
            self.0.retain(|server| server.init != pid);
        }
    }

    /// Makes it the last.
    fn pick(&mut self, number: u64, spec: &Spec) -> Option<&Server> {
        let index = self.0.iter().rposition(|server| server.stands_for(number, spec))?;
        self.0[index..].rotate_left(1);
        self.0.last()
    }

    fn add(&mut self, server: Server) -> Result<()> {
        self.0.push(server);
        if self.0.len() > MOST_SERVERS { self.0.remove(0).end() } else { Ok(()) }
    }

    fn end_last(&mut self) -> Result<()> {
        self.0.pop().map_or(Ok(()), Server::end)
    }
}

impl Running {
    /// None if the command was to be forked from a server that is not there.
    pub fn start(
        prepared: &mut Prepared,
        servers: &mut Servers,
        spec: Spec,
        streams: Vec<OwnedFd>,
    ) -> Result<Option<Self>> {
        servers.reap();
        let mut streams: [_; 3] = streams.try_into().map_err(|_| anyhow!("the runner sent no standard streams"))?;
        let is_usual = (spec.forking, spec.role, spec.tree) == (Forking::No, Role::Test, TreeMode::Layered);
        let spare = prepared.spare.take().filter(|_| is_usual);
        let rearranged = prepared.bins.arrange(&spec.programs)?;
        let (report, to_worker) = Channel::pair()?;
        let (init, kind) = match spec.forking {
            Forking::No => {
                let vacant =
                    spare.filter(|_| !rearranged).map_or_else(|| Vacant::new(prepared, spec.role, spec.tree), Ok);
                let (init, report) = vacant?.occupy(&spec, streams)?;
                // A lone command needs no spare. If one can't be made, the next command will say why.
                if std::mem::replace(&mut prepared.ran_a_test, is_usual) && is_usual {
                    prepared.spare = Vacant::new(prepared, spec.role, spec.tree).ok();
                }
                return Ok(Some(Self { init, report, killed: false, kind: Kind::Ordinary }));
            }
            Forking::Serve(number) => {
                let (socket, far_end) = Channel::pair()?;
                streams[0] = far_end.into();
                let init = start_init(&to_worker, || server::run(prepared, &spec, streams, &socket, &to_worker))?;
                (init, Kind::Server { number, spec: Box::new(spec), socket })
            }
            Forking::From(number) => {
                let Some(server) = servers.pick(number, &spec) else { return Ok(None) };
                match server.start_copy(prepared, &spec, streams, (&report, to_worker))? {
                    Some(init) => (init, Kind::Copy),
                    None => return servers.end_last().map(|()| None),
                }
            }
        };
        Ok(Some(Self { init, report, killed: false, kind }))
    }

    pub fn quit(&self) -> Result<()> {
        Ok(kill(self.init, Signal::SIGQUIT)?)
    }

    pub fn kill(&mut self, servers: &mut Servers) -> Result<()> {
        kill(self.init, Signal::SIGKILL)?;
        // The server may be what hangs, and its unreaped child would keep this init from ending.
        if !std::mem::replace(&mut self.killed, true) && matches!(self.kind, Kind::Copy) {
            servers.end_last()?;
        }
        Ok(())
    }

    pub fn ending(self, servers: &mut Servers) -> Result<Ended> {
        let Some((ended, _)) = self.report.try_receive::<Ended>()? else {
            // An init can be reaped only after every process in its namespace has gone.
            let status = retry(|| waitpid(self.init, None))?;
            return Ok(match self.killed {
                true => Ok((End::Signal(Signal::SIGKILL as i32), Traces::default())),
                false => Err(format!("the sandbox's init process died: {status:?}")),
            });
        };
        let served = ended.as_ref().is_ok_and(|(_, traces)| !traces.no_server);
        match self.kind {
            Kind::Server { number, spec, socket } if served && !self.killed => {
                let (carried, mut descriptors) = self.report.receive()?;
                let pids = descriptors.pop().context("a server's init sent no namespace")?;
                servers.add(Server { number, spec: *spec, init: self.init, pids, socket, carried })?;
            }
            // Its processes must be gone before the next command, on which their packets would fall.
            Kind::Server { .. } => {
                retry(|| waitpid(self.init, None))?;
                return Ok(ended.map(|_| server::absent()));
            }
            Kind::Copy if !served && !self.killed => servers.end_last()?,
            Kind::Copy | Kind::Ordinary => {}
        }
        Ok(ended)
    }
}

fn start_init(to_worker: &Channel, run: impl FnOnce() -> Result<(End, Traces)>) -> Result<Pid> {
    let Some(init) = sys::fork_into(NAMESPACES).context("make the command's namespaces")? else {
        let sent = to_worker.send(&answer(run()), &[]);
        sys::exit_now(i32::from(sent.is_err()));
    };
    Ok(init)
}
