//! The `full` level, from namespaces.
//!
//! The worker owns user, network, UTS, pid and mount namespaces, and a template of the root folder.
//! Each command gets its own mount, pid and IPC namespaces, in which a small init furnishes a fresh
//! root from that template.

mod etc;
mod init;
mod mounts;
mod netlink;
mod network;
mod programs;
mod room;
mod template;
mod users;

use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, anyhow, bail};
use nix::poll::PollTimeout;
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

pub use users::{map_users, stand_in_owner};

use crate::channel::{Channel, readable, retry};
use crate::protocol::{Change, Door, Ended, Order, answer};
use crate::worker::announce;
use crate::{End, Layout, Network, Spec, Traces, paths, process, sys};
use programs::Bins;
use users::Users;

/// What a worker has built, for each command's init to read.
struct Prepared<'a> {
    layout: &'a Layout,
    users: Users,
    template: template::Template,
    bins: Bins<'a>,
}

/// A command's init, and where it reports.
struct Running {
    init: Pid,
    report: Channel,
    killed: bool,
}

pub fn serve(layout: &Layout, main: &Channel, side: &Channel) -> Result<()> {
    let users = users::enter_namespace(main)?;
    let (mut prepared, _doors) = announce(main, prepare(layout, users))?;
    let mut running: Option<Running> = None;
    loop {
        let mut watched = vec![main.as_fd(), side.as_fd()];
        watched.extend(running.as_ref().map(|running| running.report.as_fd()));
        let ready = readable(&watched, PollTimeout::NONE)?;
        if let Some(finished) = running.take_if(|_| ready.get(2) == Some(&true)) {
            main.send(&finished.ending()?, &[])?;
        }
        // When the runner hangs up, this process exits, and the kernel ends its whole pid namespace.
        if ready[1] {
            let Some((change, _)) = side.try_receive()? else { return Ok(()) };
            let made = prepared.change(change);
            let listener = made.as_ref().ok().and_then(Option::as_ref).map(AsFd::as_fd);
            side.send(&made.as_ref().map(drop).map_err(|error| format!("{error:#}")), listener.as_slice())?;
        }
        if ready[0] {
            match (main.try_receive()?, &mut running) {
                (None, _) => return Ok(()),
                (Some((Order::Run(spec), streams)), _) => match prepared.start(&spec, streams) {
                    Ok(started) => running = Some(started),
                    Err(error) => main.send(&answer::<(End, Traces)>(Err(error)), &[])?,
                },
                (Some((Order::Quit, _)), Some(running)) => kill(running.init, Signal::SIGQUIT)?,
                (Some((Order::Kill, _)), Some(running)) => {
                    running.killed = true;
                    kill(running.init, Signal::SIGKILL)?;
                }
                // The command ended while the order was on its way.
                (Some(_), None) => {}
            }
        }
    }
}

fn prepare(layout: &Layout, users: Users) -> Result<(Prepared<'_>, Vec<(Door, OwnedFd)>)> {
    process::pin_state()?;
    sys::leave_keyring().context("leave the operator's keyring")?;
    let mut namespaces = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS;
    namespaces.set(CloneFlags::CLONE_NEWNET, layout.network != Network::Host);
    unshare(namespaces).context("make mount, UTS and network namespaces")?;
    become_init()?;
    nix::unistd::sethostname(paths::HOST_NAME).context("set the host name")?;
    let mut doors = match layout.network {
        Network::Private { web } => network::build(web)?,
        Network::Host => Vec::new(),
    };
    users.become_test_user()?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    let (template, calls) = template::build(layout, users)?;
    doors.push((Door::Calls, calls.into()));
    let mut bins = Bins::new(layout, template.system_bins.clone());
    bins.arrange(&crate::Programs::new())?;
    Ok((Prepared { layout, users, template, bins }, doors))
}

/// Carries on as pid 1 of a new namespace, so that no command can outlive the worker however it dies.
fn become_init() -> Result<()> {
    if let Some(child) = sys::fork_into(CloneFlags::CLONE_NEWPID).context("make a pid namespace")? {
        let ended = retry(|| waitpid(child, None));
        sys::exit_now(i32::from(!matches!(ended, Ok(WaitStatus::Exited(_, 0)))));
    }
    Ok(())
}

impl Prepared<'_> {
    fn start(&mut self, spec: &Spec, streams: Vec<OwnedFd>) -> Result<Running> {
        // Earlier inits have reported, and take their mounts apart while the next command runs.
        while matches!(waitpid(None, Some(WaitPidFlag::WNOHANG)), Ok(status) if status != WaitStatus::StillAlive) {}
        let streams = streams.try_into().map_err(|_| anyhow!("the runner sent no standard streams"))?;
        self.bins.arrange(&spec.programs)?;
        let (report, to_worker) = Channel::pair()?;
        let namespaces = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC;
        let Some(init) = sys::fork_into(namespaces).context("make the command's namespaces")? else {
            let sent = to_worker.send(&answer(init::run(self, spec, streams)), &[]);
            sys::exit_now(i32::from(sent.is_err()));
        };
        Ok(Running { init, report, killed: false })
    }

    fn change(&mut self, change: Change) -> Result<Option<TcpListener>> {
        match change {
            Change::AddShim(name) => self.bins.add_shim(&name).map(|()| None),
            Change::OpenPort(_) if self.layout.network == Network::Host => bail!("a live stage has no HTTP fakes"),
            Change::OpenPort(address) => {
                TcpListener::bind(address).map(Some).with_context(|| format!("bind {address}"))
            }
        }
    }
}

impl Running {
    fn ending(self) -> Result<Ended> {
        if let Some((ended, _)) = self.report.try_receive()? {
            return Ok(ended);
        }
        // An init can be reaped only after every process in its namespace has gone.
        let status = retry(|| waitpid(self.init, None))?;
        Ok(match self.killed {
            true => Ok((End::Signal(Signal::SIGKILL as i32), Traces::default())),
            false => Err(format!("the sandbox's init process died: {status:?}")),
        })
    }
}
