//! The `full` level, from namespaces.
//!
//! The worker owns user, network, UTS, pid and mount namespaces, and a template of the root folder.
//! Each command gets a small init in new pid and IPC namespaces, and a rootfs: a mount namespace
//! with a root that is populated from that template.

mod etc;
mod file_states;
mod init;
mod layers;
pub mod mounts;
mod moves;
mod network;
mod programs;
mod rootfs;
mod running;
mod server;
mod setup;
mod system_data;
mod template;
mod traced;
mod users;

use std::net::TcpListener;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use nix::poll::PollTimeout;

use crate::channel::readable;
use crate::layout::Layout;
use crate::protocol::{Change, Changed, Channels, Progress, Request, answer};
use crate::spec;
use running::{KeptState, Running};
use setup::{Setup, set_up};

pub use users::map_users;

/// When the runner hangs up, this process exits, and the kernel ends its whole pid namespace.
pub fn serve(layout: &Layout, channels: &Channels) -> Result<()> {
    const MAIN: usize = 0;
    const SIDE: usize = 1;
    const INIT: usize = 2;
    const CALLS: usize = 3;
    let Channels { main, side } = channels;
    let users = users::enter_namespace(main)?;
    let (mut setup, _sockets) = channels.send_ready(set_up(layout, users))?;
    let mut running = None::<Running>;
    let mut kept = KeptState::default();
    loop {
        let mut watched = vec![main.as_fd(), side.as_fd()];
        watched.extend(running.as_ref().map(|running| running.report.as_fd()));
        watched.extend(running.as_ref().and_then(Running::calls));
        let ready =
            readable(&watched, running.as_ref().map_or(PollTimeout::NONE, Running::next_check))?;
        if let Some(running) = &mut running {
            running.limit_disk(&mut kept)?;
            if ready.get(CALLS) == Some(&true) {
                running.hear(&mut kept)?;
            }
        }
        if let Some(current) = running.take_if(|_| ready[INIT]) {
            let progress = match current.report.try_receive()? {
                Some((Progress::Waiting(end), _)) => {
                    running = Some(current);
                    Progress::Waiting(end)
                }
                Some((Progress::Other(report), descriptors)) => {
                    Progress::Other(current.finish(report, descriptors, &mut kept)?)
                }
                None => Progress::Other(current.finish_unreported()?),
            };
            main.send(&progress, &[])?;
        }
        if ready[SIDE]
            && !channels.serve_change(layout, |change| make_change(&mut setup, change))?
        {
            return Ok(());
        }
        if ready[MAIN] {
            match (main.try_receive()?, &mut running) {
                (None, _) => return Ok(()),
                (Some((Request::Run(spec), streams)), _) => {
                    match Running::start(&mut setup, &mut kept, *spec, streams) {
                        Ok(Some(started)) => running = Some(started),
                        not_started => main.send(
                            &Progress::Other(answer(not_started.map(|_| spec::absent()))),
                            &[],
                        )?,
                    }
                }
                (Some((Request::Quit, _)), Some(running)) => running.quit()?,
                (Some((Request::Kill, _)), Some(running)) => running.kill(&mut kept)?,
                (Some((Request::Serving(is_serving), _)), Some(running)) => {
                    running.report.send_unless_closed(&is_serving)?
                }
                (Some((Request::Rest, _)), _) => kept.untouched = None,
                // The command ended while the order was on its way.
                (Some(_), None) => {}
            }
        }
    }
}

fn make_change(setup: &mut Setup, change: Change) -> Result<Changed> {
    let mut changed = Changed::default();
    match change {
        Change::AddShim(name) => setup.bins.add_shim(&name)?,
        // The runner answers the packets, and knows these already.
        Change::DeadEnds(_) | Change::TakeBlocked => {}
        Change::OpenPort(address) => {
            let listener = TcpListener::bind(address).with_context(|| format!("bind {address}"))?;
            changed.listener = Some(listener);
        }
    }
    Ok(changed)
}
