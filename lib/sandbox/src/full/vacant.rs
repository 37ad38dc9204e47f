//! An init whose room is furnished, waiting for its command.
//!
//! The worker keeps one ready while a test runs, which takes the mounting off the path between two tests.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, anyhow};
use nix::unistd::Pid;

use super::{NAMESPACES, Prepared, init, room};
use crate::channel::Channel;
use crate::protocol::answer;
use crate::{End, Role, Spec, Traces, TreeMode, sys};

/// It ends by itself when this is dropped.
pub struct Vacant {
    init: Pid,
    line: Channel,
}

impl Vacant {
    /// The init inherits every descriptor, so the worker must hold no other command's streams.
    pub fn new(prepared: &Prepared, role: Role, tree: TreeMode) -> Result<Self> {
        let (line, to_worker) = Channel::pair()?;
        let Some(init) = sys::fork_into(NAMESPACES).context("make the command's namespaces")? else {
            drop(line);
            let sent = to_worker.send(&answer(wait_and_run(prepared, role, tree, &to_worker)), &[]);
            sys::exit_now(i32::from(sent.is_err()));
        };
        Ok(Self { init, line })
    }

    /// Returns the init, and where it will report.
    pub fn occupy(self, spec: &Spec, streams: [OwnedFd; 3]) -> Result<(Pid, Channel)> {
        self.line.send(spec, &streams.each_ref().map(AsFd::as_fd)).context("the sandbox's init process died")?;
        Ok((self.init, self.line))
    }
}

fn wait_and_run(prepared: &Prepared, role: Role, tree: TreeMode, worker: &Channel) -> Result<(End, Traces)> {
    let switched = if role == Role::Toolchain { prepared.users.become_operator() } else { Ok(()) };
    let furnished = switched.and_then(|()| room::enter(prepared, role, tree));
    let settled = furnished.and_then(|writes| init::settle(prepared, &[]).map(|()| writes));
    // Trouble is reported as the command's, so it waits for one too.
    let (spec, streams) = worker.receive::<Spec>()?;
    let streams = streams.try_into().map_err(|_| anyhow!("the worker sent no standard streams"))?;
    init::run(prepared, &spec, streams, settled?)
}
