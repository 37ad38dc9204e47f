//! The levels below `full`, which have no mounts to give a command the fixed paths.
//!
//! The worker keeps real folders that stand for them, rewrites each command to name those, and puts
//! them back as they were afterwards. What stops a command from going elsewhere is a [`Guard`].

mod changes;
pub mod family;
mod keeper;
mod mirror;
mod names;
mod path_folder;
mod places;
mod reach;
mod room;
mod root;
mod seatbelt;
mod unwatched;

use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use gate_config::Level;
use nix::poll::PollTimeout;

pub use names::Names;
pub use places::Short;
pub use reach::{Reach, real_programs};

use crate::channel::{Channel, readable};
use crate::protocol::{Change, Door, Order, answer};
use crate::worker::announce;
use crate::{End, Forking, Layout, Program, Programs, Role, Spec, Traces, TreeMode, process};
use keeper::Keeper;
use places::Places;
use room::Room;

/// What one level, on one system, does to hold a command.
pub trait Guard {
    /// Gets ready for a command, which already has its real paths.
    fn begin(&mut self, spec: &mut Spec, reach: Reach, programs: &Programs) -> Result<()>;
    /// Runs in the process that will start the command.
    fn enter(&self, _worker: &Channel) -> Result<()> {
        Ok(())
    }
    /// The worker's half of [`Self::enter`].
    fn entered(&mut self, _keeper: &Channel) -> Result<()> {
        Ok(())
    }
    /// What to wait on while the command runs.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }
    /// `ready` is in the order of [`Self::descriptors`].
    fn attend(&mut self, _ready: &[bool]) -> Result<()> {
        Ok(())
    }
    fn add_shim(&mut self, _name: &str) {}
    /// None if clients reach this address some other way.
    fn open_port(&mut self, address: SocketAddr) -> Result<Option<TcpListener>>;
    /// Every process has ended. Returns whether each write to the room went through a path in it.
    fn finish(&mut self, traces: &mut Traces) -> Result<bool>;
}

struct Worker<'a> {
    layout: &'a Layout,
    places: Places,
    guard: Box<dyn Guard + 'a>,
    /// Kept from one test to the next.
    test_room: Option<Room>,
    running: Option<Running>,
}

struct Running {
    keeper: Keeper,
    room: Room,
    role: Role,
    tree: TreeMode,
    started: SystemTime,
}

pub fn serve(level: Level, layout: &Layout, main: &Channel, side: &Channel) -> Result<()> {
    let (mut worker, _doors) = announce(main, Worker::new(level, layout))?;
    let served = worker.serve(main, side);
    // No namespace ends with this process, so it ends the rest itself: also when the gate was killed.
    served.and(worker.running.take().map_or(Ok(()), |running| running.keeper.kill()))
}

impl<'a> Worker<'a> {
    fn new(level: Level, layout: &'a Layout) -> Result<(Self, Vec<(Door, OwnedFd)>)> {
        process::pin_state()?;
        family::adopt_orphans()?;
        let (guard, mut doors): (Box<dyn Guard>, _) = match level {
            #[cfg(target_os = "linux")]
            Level::Confined => crate::confined::Confined::new(layout).map(|(it, doors)| (Box::new(it) as _, doors))?,
            _ => unwatched::Unwatched::new(layout, level).map(|(it, doors)| (Box::new(it) as _, doors))?,
        };
        let (places, calls) = Places::make(layout)?;
        doors.push((Door::Calls, calls.into()));
        root::claim_private_copies(layout)?;
        Ok((Self { layout, places, guard, test_room: None, running: None }, doors))
    }

    fn serve(&mut self, main: &Channel, side: &Channel) -> Result<()> {
        loop {
            let mut watched = vec![main.as_fd(), side.as_fd()];
            if let Some(running) = &self.running {
                watched.push(running.keeper.as_fd());
                watched.extend(self.guard.descriptors());
            }
            let ready = readable(&watched, PollTimeout::NONE)?;
            if let Some(running) = &mut self.running {
                self.guard.attend(&ready[3..])?;
                if ready[2]
                    && let Some(end) = running.keeper.hear().transpose()
                {
                    main.send(&answer(self.finish(end)), &[])?;
                }
            }
            if ready[1] {
                let Some((change, _)) = side.try_receive()? else { return Ok(()) };
                let made = self.change(change);
                let listener = made.as_ref().ok().and_then(Option::as_ref).map(AsFd::as_fd);
                side.send(&made.as_ref().map(drop).map_err(|error| format!("{error:#}")), listener.as_slice())?;
            }
            if ready[0] {
                match (main.try_receive()?, &self.running) {
                    (None, _) => return Ok(()),
                    (Some((Order::Run(spec), streams)), _) => main.send(&answer(self.start(spec, streams)), &[])?,
                    (Some((Order::Quit, _)), Some(running)) => running.keeper.quit()?,
                    (Some((Order::Kill, _)), Some(running)) => running.keeper.kill()?,
                    // The command ended while the order was on its way.
                    (Some(_), None) => {}
                }
            }
        }
    }

    /// Returns what turns the command's output back to the fixed paths.
    fn start(&mut self, mut spec: Spec, streams: Vec<OwnedFd>) -> Result<Names> {
        ensure!(spec.forking == Forking::No, "only the full level can fork a command from a server");
        let streams = streams.try_into().map_err(|_| anyhow!("the runner sent no standard streams"))?;
        let (layout, started) = (self.layout, SystemTime::now());
        let mut programs = layout.programs.clone();
        programs.extend(spec.programs.clone());
        let path_folder = self.places.path_folder(layout, &programs)?;
        let kept = self.test_room.take_if(|_| spec.role == Role::Test);
        let mut room = kept.map_or_else(|| Room::take(layout, &self.places, spec.role), Ok)?;
        room.arrange(&programs)?;

        let names = Names::new(layout, &self.places, room.path(), &spec);
        names.rewrite(&mut spec, &path_folder);
        // Below `full` the machine's own /etc/localtime shows.
        spec.env.entry("TZ".into()).or_insert("UTC".into());
        root::claim_shared(layout, &spec)?;
        let reach = Reach::new(layout, &self.places, room.path(), &spec);
        self.guard.begin(&mut spec, reach, &programs)?;
        let keeper = Keeper::start(&spec, streams, &mut *self.guard)?;
        self.running = Some(Running { keeper, room, role: spec.role, tree: spec.tree, started });
        Ok(names.with(&path_folder))
    }

    fn finish(&mut self, end: Result<End>) -> Result<(End, Traces)> {
        let Running { keeper, mut room, role, tree, started } = self.running.take().context("nothing is running")?;
        let mut traces = Traces { leftovers: keeper.end_the_rest()?, ..Traces::default() };
        let all_by_path = self.guard.finish(&mut traces)?;
        self.places.short.empty()?;
        traces.written = room.restore(all_by_path).context("put the tree and HOME back as they were")?;
        if role == Role::Build {
            root::give_back_outputs(self.layout, started)?;
        }
        if tree == TreeMode::Direct {
            // The tree that it is a copy of may have changed.
            self.test_room = None;
        } else if role == Role::Test {
            self.test_room = Some(room);
        }
        Ok((end?, traces))
    }

    fn change(&mut self, change: Change) -> Result<Option<TcpListener>> {
        match change {
            Change::AddShim(name) => {
                let is_name = !name.contains('/') && !matches!(&*name, "" | "." | ".." | "gate");
                ensure!(is_name, "{name:?} can't be faked");
                self.guard.add_shim(&name);
                let room = &mut self.running.as_mut().context("nothing is running")?.room;
                let mut programs = room.programs().clone();
                programs.insert(name, Program::Shim);
                room.arrange(&programs).map(|()| None)
            }
            Change::OpenPort(address) => {
                ensure!(self.layout.network != crate::Network::Host, "a live stage has no HTTP fakes");
                self.guard.open_port(address).with_context(|| format!("bind {address}"))
            }
        }
    }
}
