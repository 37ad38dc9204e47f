//! The `full` level, from namespaces.
//!
//! The worker owns user, network, UTS, pid and mount namespaces, and a template of the root folder.
//! Each command gets a small init in new pid and IPC namespaces, and a room: a mount namespace with a
//! root that is furnished from that template.

mod carried;
mod etc;
mod init;
mod mounts;
mod netlink;
mod network;
mod programs;
mod room;
mod running;
mod sealed;
mod server;
mod survey;
mod template;
mod users;
mod vacant;
mod written;

use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, bail};
use nix::poll::PollTimeout;
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};

pub use users::{map_users, stand_in_owner};

use crate::channel::{Channel, readable, retry};
use crate::protocol::{Change, Door, Order, answer};
use crate::worker::announce;
use crate::{Layout, Network, paths, process, sys};
use programs::Bins;
use running::{Running, Standby};
use users::Users;

/// What each command has to itself.
const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWNS.union(CloneFlags::CLONE_NEWPID).union(CloneFlags::CLONE_NEWIPC);

/// What a worker has built, for each command's init to read.
struct Prepared<'a> {
    layout: &'a Layout,
    users: Users,
    template: template::Template,
    bins: Bins<'a>,
}

pub fn serve(layout: &Layout, main: &Channel, side: &Channel) -> Result<()> {
    let users = users::enter_namespace(main)?;
    let (mut prepared, _doors) = announce(main, prepare(layout, users))?;
    let mut running = None::<Running>;
    let mut standby = Standby::default();
    loop {
        let mut watched = vec![main.as_fd(), side.as_fd()];
        watched.extend(running.as_ref().map(|running| running.report.as_fd()));
        let ready = readable(&watched, PollTimeout::NONE)?;
        if let Some(finished) = running.take_if(|_| ready.get(2) == Some(&true)) {
            main.send(&finished.ending(&mut standby)?, &[])?;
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
                (Some((Order::Run(spec), streams)), _) => {
                    match Running::start(&mut prepared, &mut standby, spec, streams) {
                        Ok(Some(started)) => running = Some(started),
                        not_started => main.send(&answer(not_started.map(|_| server::absent())), &[])?,
                    }
                }
                (Some((Order::Quit, _)), Some(running)) => running.quit()?,
                (Some((Order::Kill, _)), Some(running)) => running.kill(&mut standby)?,
                (Some((Order::Rest, _)), _) => standby.give_up_rooms(),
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
    mounts::make_private()?;
    // The one that it came with may have a read-only /proc/sys, as inside another gate.
    mounts::proc(Path::new("/proc"))?;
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
