//! The levels below `full`, which have no mounts to give a command the fixed paths.
//!
//! The worker keeps real folders that stand for them, rewrites each command to name those, and puts
//! them back as they were afterwards. What stops a command from going elsewhere is a [`Guard`].

mod changes;
#[cfg(target_os = "linux")]
pub mod confined;

mod dirs;
mod guard;
mod mirror;
mod path_map;
#[cfg(target_os = "linux")]
mod places;
mod root;
mod rootfs;
#[cfg_attr(not(target_os = "linux"), path = "no_servers.rs")]
mod servers;
mod supervisor;
mod unmonitored;

use std::os::fd::{AsFd, OwnedFd};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};
use gate_config::Level;
use nix::poll::PollTimeout;

use crate::channel::readable;
use crate::layout::{Layout, Program};
use crate::protocol::{Change, Changed, Channels, Endpoint, Progress, Request, Sockets, answer};
use crate::spec::{self, End, Role, Spec, Traces, TreeMode};
use crate::{descendants, process};
use dirs::WorkerDirs;
use guard::{AllowedPaths, Guard, Writes};
use rootfs::Rootfs;
use servers::{Part, Servers, Settled};
use supervisor::Supervisor;

pub use dirs::{ShortDir, empty_shared_caches, shared_caches};
pub use path_map::PathMap;

/// Starts each command in a rootfs and clears up after it, until the runner hangs up.
pub fn serve(level: Level, layout: &Layout, channels: &Channels) -> Result<()> {
    let (mut worker, _sockets) = channels.send_ready(Worker::new(level, layout))?;
    let served = worker.until_hung_up(channels);
    // No namespace ends with this process, so it ends the rest itself: also when the gate was
    // killed.
    let ended = worker.running.take().map_or(Ok(()), |mut running| running.supervisor.kill());
    served.and(ended).and(worker.servers.end_all())
}

/// The role whose rootfs a command gets.
fn rootfs_owner(role: Role, tree: TreeMode) -> Role {
    if tree == TreeMode::OfTests { Role::Test } else { role }
}

struct Worker<'a> {
    layout: &'a Layout,
    dirs: WorkerDirs,
    guard: Box<dyn Guard + 'a>,
    /// Kept from one test to the next.
    test_rootfs: Option<Rootfs>,
    /// They know their files by the paths of `test_rootfs`.
    servers: Servers,
    running: Option<Running>,
}

struct Running {
    supervisor: Supervisor,
    part: Part,
    rootfs: Rootfs,
    role: Role,
    tree: TreeMode,
    started: SystemTime,
}

impl<'a> Worker<'a> {
    fn new(level: Level, layout: &'a Layout) -> Result<(Self, Sockets)> {
        process::pin_state()?;
        descendants::adopt_orphans()?;
        let mut endpoints = Sockets::new();
        let guard: Box<dyn Guard> = match level {
            #[cfg(target_os = "linux")]
            Level::Confined => Box::new(confined::Confined::new(layout, &mut endpoints)?),
            _ => Box::new(unmonitored::Unmonitored::new(layout, level, &mut endpoints)?),
        };
        let (dirs, calls) = WorkerDirs::make(layout)?;
        endpoints.push((Endpoint::Calls, calls.into()));
        root::claim_private_copies(layout)?;
        let servers = Servers::default();
        Ok((Self { layout, dirs, guard, test_rootfs: None, servers, running: None }, endpoints))
    }

    fn until_hung_up(&mut self, channels: &Channels) -> Result<()> {
        const MAIN: usize = 0;
        const SIDE: usize = 1;
        const SUPERVISOR: usize = 2;
        let Channels { main, side } = channels;
        loop {
            let mut watched = vec![main.as_fd(), side.as_fd()];
            if let Some(running) = &self.running {
                watched.push(running.supervisor.as_fd());
                watched.extend(self.guard.descriptors());
            }
            let ready = readable(&watched, PollTimeout::NONE)?;
            if let Some(running) = &mut self.running {
                self.guard.handle_ready(&ready[SUPERVISOR + 1..])?;
                match if ready[SUPERVISOR] { running.supervisor.receive_report() } else { Ok(None) }
                {
                    Ok(None) => {}
                    Ok(Some(Progress::Waiting(end))) => {
                        main.send(&Progress::<()>::Waiting(end), &[])?
                    }
                    Ok(Some(Progress::Other(end))) => {
                        main.send(&Progress::Other(answer(self.finish(Ok(end)))), &[])?
                    }
                    Err(error) => {
                        main.send(&Progress::Other(answer(self.finish(Err(error)))), &[])?
                    }
                }
            }
            if ready[SIDE] && !channels.serve_change(self.layout, |change| self.change(change))? {
                return Ok(());
            }
            if ready[MAIN] {
                match (main.try_receive()?, &mut self.running) {
                    (None, _) => return Ok(()),
                    (Some((Request::Run(spec), streams)), _) => {
                        let started = answer(self.start(*spec, streams));
                        main.send(&started, &[])?;
                        if started.is_ok() && self.running.is_none() {
                            main.send(&Progress::Other(answer(Ok(spec::absent()))), &[])?;
                        }
                    }
                    (Some((Request::Quit, _)), Some(running)) => running.supervisor.quit()?,
                    (Some((Request::Kill, _)), Some(running)) => running.supervisor.kill()?,
                    (Some((Request::Serving(is_serving), _)), Some(running)) => {
                        running.supervisor.send_serving(is_serving)?
                    }
                    // Nothing here is mounted, so nothing goes stale.
                    (Some((Request::Rest, _)), _) => {}
                    // The command ended while the order was on its way.
                    (Some(_), None) => {}
                }
            }
        }
    }

    /// Returns what turns the command's output back to the fixed paths. Nothing runs if it lacks a
    /// server.
    fn start(&mut self, mut spec: Spec, streams: Vec<OwnedFd>) -> Result<PathMap> {
        let streams =
            streams.try_into().map_err(|_| anyhow!("the runner sent no standard streams"))?;
        let layout = self.layout;
        let started = SystemTime::now();
        let mut programs = layout.programs.clone();
        programs.extend(spec.programs.clone());
        let path_folder = self.dirs.path_folder(layout, &programs)?;
        let owner = rootfs_owner(spec.role, spec.tree);
        let kept = self.test_rootfs.take_if(|_| owner == Role::Test);
        let mut rootfs = kept.map_or_else(|| Rootfs::take(layout, &self.dirs, owner), Ok)?;
        if spec.role == Role::Test {
            rootfs.update_those_of_builds(layout, &self.dirs)?;
        }
        rootfs.arrange(&programs)?;
        rootfs.date(&spec.times)?;

        let path_map = PathMap::new(layout, &self.dirs, rootfs.path(), &spec);
        path_map.rewrite(&mut spec, &path_folder);
        // Below `full` the machine's own /etc/localtime shows.
        spec.env.entry("TZ".into()).or_insert("UTC".into());
        root::claim_shared(layout, &spec)?;
        let allowed = AllowedPaths::new(layout, &self.dirs, rootfs.path(), &spec);
        #[cfg(target_os = "linux")]
        if spec.traces_reads {
            self.guard.trace(places::of(
                layout,
                &self.dirs,
                rootfs.path(),
                &path_folder,
                spec.role,
            ));
        }
        self.guard.begin(&mut spec, allowed.clone(), &programs)?;
        let Spec { role, tree, .. } = spec;
        match self.servers.start(&spec, streams, &mut *self.guard, &allowed)? {
            Some((supervisor, part)) => {
                self.running = Some(Running { supervisor, part, rootfs, role, tree, started });
            }
            None => {
                // The ports that were opened for it are forgotten.
                let (_, writes) = self.guard.finish();
                self.put_back(rootfs, writes, role, tree, &mut Traces::default())?;
            }
        }
        Ok(path_map.with_path_folder(&path_folder))
    }

    fn finish(&mut self, end: Result<End>) -> Result<(End, Traces)> {
        let Running { supervisor, part, rootfs, role, tree, started } =
            self.running.take().context("nothing is running")?;
        let Settled { leftovers, no_server, ready } = part.settle(supervisor, &mut *self.guard)?;
        let (mut traces, writes) = self.guard.finish();
        traces.leftovers = leftovers;
        traces.no_server = no_server;
        traces.changes = self.layout.keeps_changes.then(Box::default);
        self.put_back(rootfs, writes, role, tree, &mut traces)?;
        if role == Role::Build {
            root::give_back_outputs(self.layout, started)?;
        }
        ready.map_or(Ok(()), |ready| self.servers.keep(ready))?;
        // A command that lacked a server is never a success.
        Ok((end.map(|end| if no_server { spec::absent().0 } else { end })?, traces))
    }

    /// Makes a command's folders as new, and adds what differed in the tree to `traces`.
    fn put_back(
        &mut self,
        mut rootfs: Rootfs,
        writes: Writes,
        role: Role,
        tree: TreeMode,
        traces: &mut Traces,
    ) -> Result<()> {
        self.dirs.short.empty()?;
        rootfs.restore(writes, traces).context("put the tree and HOME back as they were")?;
        if tree == TreeMode::Direct {
            // The tree that it is a copy of may have changed.
            self.servers.end_all()?;
            self.test_rootfs = None;
        } else if rootfs_owner(role, tree) == Role::Test {
            self.test_rootfs = Some(rootfs);
        }
        Ok(())
    }

    fn change(&mut self, change: Change) -> Result<Changed> {
        let mut changed = Changed::default();
        match change {
            Change::AddShim(name) => {
                self.guard.add_shim(&name);
                let rootfs = &mut self.running.as_mut().context("nothing is running")?.rootfs;
                let mut programs = rootfs.programs.clone();
                programs.insert(name, Program::Shim);
                rootfs.arrange(&programs)?;
            }
            Change::DeadEnds(dead_ends) => self.guard.set_dead_ends(dead_ends),
            Change::OpenPort(address) => {
                let opened = self.guard.open_port(address);
                changed.listener = opened.with_context(|| format!("bind {address}"))?;
            }
            Change::TakeBlocked => self.guard.take_blocked(&mut changed.traces),
        }
        Ok(changed)
    }
}
