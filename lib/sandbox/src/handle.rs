//! The runner's side of a worker: starts it, and hands it one command at a time.

use std::fs::{File, Permissions};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Error, Result};
use gate_config::Level;

use crate::channel::Channel;
use crate::layout::Layout;
use crate::lower::PathMap;
use crate::monitor::{Connection, Endpoints, Monitor};
use crate::protocol::{Answer, Ready, Request, Start, WORKER_FLAG};
use crate::spec::{Changes, Exit, FakeServer, Io, Spec};

/// The runner's handle on one worker. After an error, drop it and start another.
pub struct Sandbox {
    connection: Connection,
    level: Level,
    _worker: Reaped,
}

impl Sandbox {
    /// Starts a worker, and waits until it is set up. Fails if the machine can't give `level`.
    pub fn start(level: Level, layout: &Layout) -> Result<Self> {
        let (main, far_main) = Channel::pair()?;
        let (side, far_side) = Channel::pair()?;
        let worker = Command::new(&layout.gate)
            .arg0("gate")
            .arg(WORKER_FLAG)
            .env_clear()
            .envs(switches())
            .current_dir("/")
            .stdin(OwnedFd::from(far_main))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .with_context(|| format!("start {} as a worker", layout.gate.display()))?;
        #[cfg(target_os = "linux")]
        let pid = worker.id();
        let worker = Reaped(Some(worker));
        main.send(&Start { level, layout: layout.clone() }, &[far_side.as_fd()])?;
        drop(far_side);
        #[cfg(target_os = "linux")]
        if level == Level::Full {
            crate::full::map_users(&main, pid)?;
        }
        let (ready, descriptors) = main.receive::<Ready>()?;
        let mut endpoints = Endpoints::default();
        for (endpoint, socket) in ready.map_err(Error::msg)?.into_iter().zip(descriptors) {
            endpoints.add(endpoint, socket)?;
        }
        let connection = Connection {
            endpoints,
            main,
            side: Mutex::new(side),
            output_limit: layout.limits.output,
        };
        Ok(Self { connection, level, _worker: worker })
    }

    /// Ends a run of tests. The worker gives up the mounts that it keeps from one to the next,
    /// which would not show what changes beneath them from now on.
    pub fn rest(&mut self) -> Result<()> {
        self.connection.main.send(&Request::Rest, &[])
    }

    /// A command that fails, or can't be found, is an [`Exit`]. An error is the sandbox's own
    /// trouble.
    pub fn run(&mut self, spec: &Spec, mut io: Io, fakes: &dyn FakeServer) -> Result<Exit> {
        let stdin = match io.stdin.take() {
            Some(stdin) => stdin,
            None => File::open("/dev/null")?.into(),
        };
        let pipes = (0..=usize::from(io.stderr.is_some())).map(|_| pipe());
        let (readers, writers): (Vec<_>, Vec<_>) = pipes.collect::<Result<_>>()?;
        let monitor = Monitor::new(&self.connection, fakes)?;
        for address in &spec.ports {
            monitor.open_port(*address).context("open a port for an HTTP fake")?;
        }
        if !fakes.dead_ends().is_empty() {
            monitor.renew_dead_ends().context("apply the rules for the network")?;
        }
        let streams = [stdin.as_fd(), writers[0].as_fd(), writers[writers.len() - 1].as_fd()];
        self.connection.main.send(&Request::Run(spec.clone().into()), &streams)?;
        drop((stdin, writers));
        if self.level == Level::Full {
            return monitor.until_the_end(spec, readers, io);
        }
        let path_map = self.connection.main.receive::<Answer<PathMap>>()?.0.map_err(Error::msg)?;
        let mut stdout = path_map.to_fixed_writer(io.stdout);
        let mut stderr = io.stderr.map(|stderr| path_map.to_fixed_writer(stderr));
        let io = Io {
            stdin: None,
            stdout: &mut stdout,
            stderr: stderr.as_mut().map(|it| it as _),
            cancel: io.cancel,
        };
        let exit = monitor.until_the_end(spec, readers, io)?;
        [stdout]
            .into_iter()
            .chain(stderr)
            .try_for_each(|output| output.finish())
            .context("pass the output on")?;
        Ok(exit)
    }
}

/// The variables by which a selftest steers a worker. A release build has none.
fn switches() -> Option<(&'static str, std::ffi::OsString)> {
    #[cfg(all(debug_assertions, target_os = "linux"))]
    if let Some(abi) = std::env::var_os(crate::lower::confined::FORCED_ABI) {
        return Some((crate::lower::confined::FORCED_ABI, abi));
    }
    None
}

/// A pipe that any user may open again, which is what writing to `/dev/stdout` does.
fn pipe() -> Result<(File, File)> {
    let (reader, writer) = std::io::pipe().context("make a pipe")?;
    let [reader, writer] = [OwnedFd::from(reader), OwnedFd::from(writer)].map(File::from);
    if cfg!(target_os = "linux") {
        writer.set_permissions(Permissions::from_mode(0o666))?;
    }
    Ok((reader, writer))
}

/// A worker ends by itself once its channel closes. Nobody waits while the kernel takes its network
/// apart.
struct Reaped(Option<Child>);

impl Drop for Reaped {
    fn drop(&mut self) {
        if let Some(mut worker) = self.0.take() {
            // With no thread to be had, it stays a zombie until the gate exits.
            drop(std::thread::Builder::new().spawn(move || worker.wait()));
        }
    }
}
