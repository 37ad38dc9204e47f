//! An init whose room is ready, waiting for its command.
//!
//! The worker keeps one while a test runs, which takes the mounting off the path between two tests.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, anyhow};
use nix::sched::CloneFlags;
use nix::unistd::Pid;

use super::init::{self, Finished, NAMESPACES};
use super::prepared::Prepared;
use super::room;
use super::sealed::Sealed;
use crate::channel::Channel;
use crate::{Role, Spec, TreeMode};

/// It ends by itself when this is dropped.
pub struct Vacant {
    init: Pid,
    line: Channel,
}

impl Vacant {
    /// The init inherits every descriptor, so the worker must hold no other command's streams.
    pub fn new(prepared: &Prepared, role: Role, tree: TreeMode) -> Result<Self> {
        let (init, line) = init::start(NAMESPACES, |worker| {
            let switched = if role == Role::Toolchain { prepared.users.become_operator() } else { Ok(()) };
            wait_and_run(prepared, switched.and_then(|()| room::enter(prepared, role, tree)), worker)
        })?;
        Ok(Self { init, line })
    }

    /// For an ordinary test, in a new room or in one that an earlier test has left untouched.
    pub fn for_a_test(prepared: &Prepared, untouched: Option<Sealed>) -> Result<Self> {
        let namespaces = if untouched.is_some() { NAMESPACES - CloneFlags::CLONE_NEWNS } else { NAMESPACES };
        let (init, line) = init::start(namespaces, |worker| {
            let sealed = match untouched {
                Some(sealed) => sealed.enter(prepared).map(|()| sealed),
                None => match room::enter(prepared, Role::Test, TreeMode::Layered) {
                    Ok(room) if room.is_layered => Sealed::new(room),
                    // A whole copy of the tree would take too long to look over.
                    room => return wait_and_run(prepared, room, worker),
                },
            };
            let (spec, streams, sealed) = wait(prepared, sealed, worker)?;
            let shows_changes = sealed.survey.is_settled();
            let ran = init::run(prepared, &spec, streams, &sealed.room)?;
            Ok(Finished { ran, untouched: (shows_changes && sealed.is_untouched(prepared.layout)).then_some(sealed) })
        })?;
        Ok(Self { init, line })
    }

    /// Returns the init, and where it will report.
    pub fn occupy(self, spec: &Spec, streams: [OwnedFd; 3]) -> Result<(Pid, Channel)> {
        self.line.send(spec, &streams.each_ref().map(AsFd::as_fd)).context("the sandbox's init process died")?;
        Ok((self.init, self.line))
    }
}

fn wait_and_run(prepared: &Prepared, room: Result<room::Room>, worker: &Channel) -> Result<Finished> {
    let (spec, streams, room) = wait(prepared, room, worker)?;
    init::run(prepared, &spec, streams, &room).map(Finished::from)
}

/// Trouble with the room is reported as the command's, so that waits for one too.
fn wait<R>(prepared: &Prepared, room: Result<R>, worker: &Channel) -> Result<(Spec, [OwnedFd; 3], R)> {
    let settled = room.and_then(|room| init::settle(prepared, &[]).map(|()| room));
    let (spec, streams) = worker.receive()?;
    let streams = streams.try_into().map_err(|_| anyhow!("the worker sent no standard streams"))?;
    Ok((spec, streams, settled?))
}
