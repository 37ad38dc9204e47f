//! The `confined` level on Linux.
//!
//! Landlock decides what can be read, written and run. It denies in silence and knows nothing of
//! addresses or file modes, so a seccomp filter holds those calls up for the worker to judge and
//! record.
//!
//! The worker reads a call's arguments from the caller's memory, and the kernel then reads them
//! again. That stops any accident, but not code that sets out to change them in between.

mod addresses;
mod calls;
mod filter;
mod network;
mod own_ports;
mod owners;
mod programs;
mod rules;
mod silence;

use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use anyhow::{Context, Error, Result, ensure};
use landlock::RulesetCreated;
use nix::errno::Errno;

use super::guard::{AllowedPaths, Guard, Writes};
use crate::channel::{Channel, retry};
use crate::layout::{Layout, Programs};
use crate::protocol::{Answer, Sockets};
use crate::seccomp::bpf;
use crate::seccomp::caller::{Caller, Reply};
use crate::seccomp::moves::{self, Move};
use crate::spec::{DeadEnd, Interference, Spec, Traces};
use crate::sys::seccomp;
use crate::tracer::places::Places;
use crate::tracer::{self, Tracer};
use filter::{Filter, Held};

/// Before it, no file could be moved to another folder.
const LEAST_ABI: i32 = 2;
/// Makes a debug build act as on an older kernel.
#[cfg(debug_assertions)]
pub const FORCED_ABI: &str = "GATE_LANDLOCK_ABI";

/// The guard that is made of Landlock and seccomp.
pub struct Confined<'a> {
    layout: &'a Layout,
    abi: i32,
    filter: Filter,
    network: network::Network,
    programs: programs::Programs<'a>,
    allowed: AllowedPaths,
    /// For `allowed`.
    ruleset: Option<RulesetCreated>,
    listener: Option<OwnedFd>,
    traces: Traces,
    linked_a_file: bool,
    tracer: Option<Tracer>,
}

/// The Landlock ABI that the gate uses; zero if there is none.
pub fn landlock_abi() -> i32 {
    #[cfg(debug_assertions)]
    if let Some(forced) = std::env::var(FORCED_ABI).ok().and_then(|abi| abi.parse().ok()) {
        return seccomp::landlock_abi().min(forced);
    }
    seccomp::landlock_abi()
}

impl<'a> Confined<'a> {
    /// Fails if the kernel's Landlock is missing or too old.
    pub fn new(layout: &'a Layout, endpoints: &mut Sockets) -> Result<Self> {
        let abi = landlock_abi();
        ensure!(abi > 0, "Landlock is missing or turned off");
        ensure!(abi >= LEAST_ABI, "Landlock has ABI {abi}, and {LEAST_ABI} is needed");
        let network = network::Network::new(layout, endpoints).context("listen on loopback")?;
        Ok(Self {
            layout,
            abi,
            filter: Filter::new(abi)?,
            network,
            programs: programs::Programs::new(layout),
            allowed: AllowedPaths::default(),
            ruleset: None,
            listener: None,
            traces: Traces::default(),
            linked_a_file: false,
            tracer: None,
        })
    }

    fn judge_one(&mut self) -> Result<()> {
        let Some(listener) = self.listener.as_ref().map(AsFd::as_fd) else { return Ok(()) };
        let Some(caller) = Caller::waiting(listener).context("hear a system call")? else {
            return Ok(());
        };
        self.tracer.iter_mut().for_each(|tracer| tracer.note(&caller));
        let allowed = &self.allowed;
        let traces = &mut self.traces;
        let judged = match self.filter.held(caller.number()) {
            Some(Held::Address(form)) => self.network.judge(&caller, form, allowed, traces),
            Some(Held::Exec(file)) => self.programs.judge(&caller, file, allowed, traces),
            Some(Held::Metadata(file)) => calls::judge_metadata(&caller, file, allowed),
            Some(Held::Process(target)) => calls::judge_process(&caller, target),
            Some(Held::HostName) => Ok(calls::answer_uname(&caller)),
            Some(Held::Bind) => self.network.judge_bind(&caller, traces),
            Some(Held::Move(form)) => {
                self.linked_a_file |= form.is_link
                    && caller
                        .file(form.source())
                        .is_ok_and(|file| file.starts_with(&allowed.rootfs));
                judge_move(&caller, form, allowed, traces)
            }
            None if self.tracer.is_some() => Ok(Reply::Continue),
            None => Err(Errno::ENOSYS),
        };
        caller.answer(judged).context("answer a system call")
    }
}

/// The temp folder may be on another mount than the rootfs. The kernel would give the same answer,
/// unseen.
fn judge_move(
    caller: &Caller,
    form: moves::Form,
    allowed: &AllowedPaths,
    traces: &mut Traces,
) -> nix::Result<Reply> {
    let is_own =
        |path: &PathBuf| path.starts_with(&allowed.rootfs) || path.starts_with(&allowed.temp);
    let call = Move::read(caller, form).ok().filter(|call| is_own(&call.from) && is_own(&call.to));
    if call.and_then(|call| call.mounts()).is_none_or(|[from, to]| from == to) {
        return Ok(Reply::Continue);
    }
    traces.interference = Some(Interference::CrossMount);
    Err(Errno::EXDEV)
}

impl Guard for Confined<'_> {
    fn begin(&mut self, spec: &mut Spec, allowed: AllowedPaths, programs: &Programs) -> Result<()> {
        if self.ruleset.is_none() || self.allowed != allowed {
            let ruleset =
                rules::build(self.abi, self.layout, &allowed).context("make the Landlock rules")?;
            self.ruleset = Some(ruleset);
            self.allowed = allowed;
        }
        self.programs.named = programs.clone();
        self.network.own_ports = own_ports::OwnPorts::new(&spec.own_ports);
        Ok(())
    }

    fn trace(&mut self, places: Places) {
        self.tracer = Some(Tracer::new(places));
    }

    fn enter(&self, worker: &Channel) -> Result<()> {
        rules::enforce(self.ruleset.as_ref().context("there are no rules")?)?;
        let own = &self.filter.program;
        let traced = self.tracer.as_ref().map(|_| bpf::joined(own, &tracer::calls::filter()));
        let listener = seccomp::install_filter(traced.as_ref().unwrap_or(own)).map_err(
            |error| match error {
                Errno::EBUSY => Error::msg(
                    "another sandbox is already listening to this process's system calls",
                ),
                error => Error::new(error).context("install the seccomp filter"),
            },
        )?;
        // Nobody could answer for this `sendmsg` yet.
        let message = Channel::frame(&Answer::Ok(()))?;
        retry(|| {
            seccomp::send_past_filter(
                worker.as_fd(),
                &message,
                listener.as_fd(),
                self.filter.password,
            )
        })?;
        Ok(())
    }

    fn entered(&mut self, supervisor: &Channel) -> Result<()> {
        let (entered, mut descriptors) = supervisor.receive::<Answer<()>>()?;
        entered.map_err(Error::msg)?;
        let listener = descriptors.pop().context("the supervisor sent no listener")?;
        seccomp::prefer_quick_wakes(listener.as_fd());
        self.listener = Some(listener);
        Ok(())
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.listener.iter().map(AsFd::as_fd).chain(self.network.sinks.sockets()).collect()
    }

    fn handle_ready(&mut self, ready: &[bool]) -> Result<()> {
        if ready[1..].contains(&true) {
            self.network.sinks.refuse(&mut self.traces);
        }
        if ready[0] { self.judge_one() } else { Ok(()) }
    }

    fn rules_for_copies(&self) -> Result<Option<OwnedFd>> {
        rules::for_copies(self.abi).context("make the Landlock rules for forked commands")
    }

    fn set_aside(&mut self) -> Option<OwnedFd> {
        self.listener.take()
    }

    fn take_up(&mut self, listener: Option<OwnedFd>) {
        self.listener = listener;
    }

    fn add_shim(&mut self, name: &str) {
        self.programs.named.insert(name.into(), crate::layout::Program::Shim);
    }

    fn set_dead_ends(&mut self, dead_ends: Vec<DeadEnd>) {
        self.network.dead_ends = dead_ends;
    }

    fn open_port(&mut self, address: SocketAddr) -> Result<Option<TcpListener>> {
        Ok(Some(self.network.open_port(address)?))
    }

    fn take_blocked(&mut self, traces: &mut Traces) {
        self.network.sinks.refuse(&mut self.traces);
        traces.take_blocked_from(&mut self.traces);
    }

    fn finish(&mut self) -> (Traces, Writes) {
        self.listener = None;
        self.traces.reads = self.tracer.take().map(Tracer::finish);
        self.network.finish(&mut self.traces);
        let writes =
            if std::mem::take(&mut self.linked_a_file) { Writes::Unseen } else { Writes::ByPath };
        (std::mem::take(&mut self.traces), writes)
    }
}
