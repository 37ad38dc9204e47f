//! Traces a command's reads at `full`. See [`Spec::traces_reads`](crate::Spec).
//!
//! A thread of the init takes on the filter and starts the command, so the init's own calls are never
//! held up. The worker hears the calls. It may not look into the init, so that thread tells it what
//! the start took.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::Pid;
use rustix::thread::CapabilitySet;

use crate::channel::Channel;
use crate::layout::Layout;
use crate::process;
use crate::reads::Reads;
use crate::seccomp::caller::{Caller, Reply};
use crate::spec::Spec;
use crate::sys::{linux, seccomp};
use crate::tracer::places::Places;
use crate::tracer::{Tracer, calls};

/// What an init must still have for [`Launcher::launch`], which drops it.
pub const TO_CHOOSE_PIDS: CapabilitySet = CapabilitySet::SYS_ADMIN;
/// Far from the pids that a command's processes get, which are then as they are untraced.
const LAUNCHERS_PID: i32 = 9173;

/// What the worker gives the init of a traced command.
pub struct ToTracer {
    worker: Channel,
    /// The kernel's setting, which acts on the pid namespace of whoever writes it.
    last_pid: File,
}

impl ToTracer {
    fn set_next_pid(&self, pid: i32) -> Result<()> {
        self.last_pid.write_all_at((pid - 1).to_string().as_bytes(), 0).context("choose a pid")
    }
}

/// The init's hold on the thread that started the command.
pub struct Launcher {
    ask: Sender<()>,
    done: Receiver<()>,
}

impl Launcher {
    /// Like [`process::launch`], for a command that gets this pid and these capabilities.
    pub fn launch(
        layout: &Layout,
        spec: &Spec,
        streams: [OwnedFd; 3],
        tracer: ToTracer,
        (pid, capabilities): (i32, CapabilitySet),
    ) -> Result<(Result<Pid, i32>, Self)> {
        let reads = Tracer::new(Places::at_full(layout)).of_launch(layout, spec);
        tracer.set_next_pid(LAUNCHERS_PID)?;
        let spec = spec.clone();
        let (tell, launched) = channel();
        let (ask, asked) = channel();
        let (answer, done) = channel();
        let work = move || {
            let started = tracer.set_next_pid(pid).and_then(|()| {
                linux::keep_capabilities(capabilities).context("drop capabilities")?;
                start(&spec, streams, &reads, &tracer.worker)
            });
            tell.send(started).ok()?;
            if asked.recv().is_ok() {
                // It fails, and the worker need not look into this process to understand it.
                setns(&tracer.worker, CloneFlags::empty()).err()?;
                answer.send(()).ok()?;
            }
            // Its end would signal a command that has asked to die with its parent.
            loop {
                std::thread::park();
            }
        };
        // The thread inherits this, and so takes none of the signals that the init waits for.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        std::thread::Builder::new().spawn::<_, Option<()>>(work).context("start a thread")?;
        mask.thread_set_mask()?;
        linux::keep_capabilities(CapabilitySet::empty()).context("drop capabilities")?;
        Ok((launched.recv()??, Self { ask, done }))
    }

    /// Makes one more held call, by whose number the worker sees whether the command's last was cut
    /// short.
    pub fn close_the_count(self) -> Result<()> {
        self.ask.send(())?;
        Ok(self.done.recv()?)
    }
}

fn start(
    spec: &Spec,
    streams: [OwnedFd; 3],
    reads: &Reads,
    worker: &Channel,
) -> Result<Result<Pid, i32>> {
    match seccomp::install_filter(&calls::filter()) {
        // A sandbox further out has the listener, or the kernel is too old.
        Err(Errno::EBUSY | Errno::EINVAL | Errno::ENOSYS) => worker.send(reads, &[])?,
        listener => worker.send(reads, &[listener.context("trace reads")?.as_fd()])?,
    }
    let launched = process::launch(spec, streams);
    linux::keep_capabilities(CapabilitySet::empty()).context("drop capabilities")?;
    launched
}

/// The worker's side of one traced command.
pub struct Tracing {
    tracer: Tracer,
    source: Source,
    /// The calls so far are the launcher's.
    is_launching: bool,
}

enum Source {
    /// The launcher has yet to send the listener.
    Awaited(Channel),
    Listener(OwnedFd),
    None,
}

impl Tracing {
    /// For a command that starts afresh. Also returns the end that [`Launcher::launch`] takes. None
    /// where the kernel lets nobody choose a pid.
    pub fn awaiting(layout: &Layout) -> Result<Option<(Self, ToTracer)>> {
        let Ok(last_pid) = File::options().write(true).open("/proc/sys/kernel/ns_last_pid") else {
            return Ok(None);
        };
        let (near, worker) = Channel::pair()?;
        let tracer = Tracer::new(Places::at_full(layout));
        let tracing = Self { tracer, source: Source::Awaited(near), is_launching: true };
        Ok(Some((tracing, ToTracer { worker, last_pid })))
    }

    /// For a copy of a server, which has that server's filter.
    pub fn of_copy(layout: &Layout, listener: &OwnedFd) -> Result<Self> {
        let source = Source::Listener(listener.try_clone()?);
        Ok(Self { tracer: Tracer::new(Places::at_full(layout)), source, is_launching: false })
    }

    /// What to wait on before [`Self::hear`].
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match &self.source {
            Source::Awaited(channel) => Some(channel.as_fd()),
            Source::Listener(listener) => Some(listener.as_fd()),
            Source::None => None,
        }
    }

    /// Takes one call. False if the command can't go on as it would untraced, and must be ended.
    pub fn hear(&mut self) -> Result<bool> {
        match &self.source {
            Source::Awaited(channel) => {
                let (reads, mut descriptors) = channel.try_receive()?.unwrap_or_default();
                self.tracer.add(reads);
                descriptors.iter().for_each(|it| seccomp::prefer_quick_wakes(it.as_fd()));
                self.source = descriptors.pop().map_or(Source::None, Source::Listener);
            }
            Source::Listener(listener) => {
                let waiting = Caller::waiting(listener.as_fd()).context("hear a system call")?;
                let Some(caller) = waiting else { return Ok(true) };
                if self.is_launching {
                    self.tracer.count(&caller);
                    self.is_launching = caller.number() != libc::SYS_execve;
                } else {
                    self.tracer.note(&caller);
                }
                if self.tracer.is_in_the_way {
                    let unseen = Some("needs a seccomp listener of its own".into());
                    self.tracer.add(Reads { unseen, was_disturbed: true, ..Reads::default() });
                    return Ok(false);
                }
                caller.answer(Ok(Reply::Continue)).context("answer a system call")?;
            }
            Source::None => {}
        }
        Ok(true)
    }

    /// What it saw, and the listener, which a server's copies go on using. None if there was no listener.
    pub fn finish(self) -> Option<(Reads, OwnedFd)> {
        match self.source {
            Source::Listener(listener) => Some((self.tracer.finish(), listener)),
            Source::Awaited(_) | Source::None => None,
        }
    }
}
