//! The process in a sandbox that starts services, watches them and stops them. All that they start
//! descends from it, so none of that is taken for a test's leftover.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gate_sandbox::{Channel, End, adopt_orphans, end_all};
use humantime::format_duration;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::definition::fill;
use super::job::{self, Job, Launch, Order, Outcome};
use super::{archive, report};

/// How much of the end of a log is shown.
const SHOWN_BYTES: u64 = 8 << 10;
/// How long a service gets after each signal that asks it to stop.
const GRACE: Duration = Duration::from_secs(1);
const LONGEST_CONNECT: Duration = Duration::from_secs(10);

/// The role [`job::KEEP`].
pub fn keep(job: &Job) -> Result<()> {
    adopt_orphans()?;
    let control = Channel::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut servers = Vec::new();
    let started = job.services.iter().try_for_each(|launch| {
        let mut server = Server::new(job, launch)?;
        let started = server.start().map_err(|why| server.failure(&why));
        servers.push(server);
        started
    });
    let served = control.send(&started, &[]).and_then(|()| take_orders(&control, &mut servers));
    servers.iter_mut().rev().for_each(Server::ask_to_stop);
    served.and(servers.iter().try_for_each(Server::end))
}

/// The role [`job::PREPARE`]. The command's output is this process's.
pub fn prepare(job: &Job) -> Result<()> {
    adopt_orphans()?;
    let launch = job.services.first().context("there is no service to prepare")?;
    make_dir(launch)?;
    let mut child = spawn(&mut command(job, launch, &job.launcher, &launch.prepare))?;
    let status = child.wait()?;
    end_all(group_of(&child))?;
    ensure!(status.success(), "`prepare` {}", end_of(status));
    let mut archive = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    archive::pack(&launch.dir, &mut archive).context("keep the prepared files")
}

fn take_orders(control: &Channel, servers: &mut [Server]) -> Result<()> {
    while let Some((order, _)) = control.try_receive()? {
        let mut connection = None;
        let outcome: Outcome = match order {
            Order::Check => each(servers, Server::check),
            Order::Reset => each(servers, Server::reset),
            Order::Connect(port) => {
                connection = connect(port).ok();
                Ok(())
            }
            Order::Report => report::send("").map_err(|error| format!("{error:#}")),
        };
        control.send(&outcome, connection.as_ref().map(AsFd::as_fd).as_slice())?;
    }
    Ok(())
}

fn each<'a>(servers: &mut [Server<'a>], step: fn(&mut Server<'a>) -> Result<()>) -> Outcome {
    servers.iter_mut().try_for_each(|server| step(server).map_err(|why| server.failure(&why)))
}

/// One service. Each error follows its name, as in "service db exited 1".
struct Server<'a> {
    job: &'a Job,
    launch: &'a Launch,
    log: File,
    process: Option<Child>,
}

impl<'a> Server<'a> {
    fn new(job: &'a Job, launch: &'a Launch) -> Result<Self, String> {
        let set_up = || {
            make_dir(launch)?;
            if let Some(archive) = &launch.archive {
                archive::unpack(archive, &launch.dir).context("copy its prepared files")?;
            }
            let path = launch.dir.with_file_name(format!("{}.log", launch.name));
            anyhow::Ok(File::options().read(true).append(true).create(true).open(path)?)
        };
        let log = set_up()
            .map_err(|error| format!("service {} could not start: {error:#}", launch.name))?;
        Ok(Self { job, launch, log, process: None })
    }

    /// Returns once it is ready.
    fn start(&mut self) -> Result<()> {
        let Launch { port, run, probe, timeout, .. } = self.launch;
        // Where loopback is shared, the test would take whatever answers there for its own.
        if let Some(port) = port.filter(|port| connect(*port).is_ok()) {
            bail!("can't have port {port}, which is taken; write {{port}} in its place");
        }
        let deadline = Instant::now() + *timeout;
        let mut command = command(self.job, self.launch, &self.job.launcher, run);
        command.stdout(self.log.try_clone()?).stderr(self.log.try_clone()?);
        self.process = Some(spawn(&mut command).context("could not start")?);

        let mut lacks = String::new();
        let mut last_output = Vec::new();
        let ready = wait_for(deadline, || {
            if let Some(status) = self.ended()? {
                let advice = if status.success() { "; it must stay in the foreground" } else { "" };
                bail!("{} before it was ready{advice}", end_of(status));
            }
            if let Some(port) = port.filter(|port| connect(*port).is_err()) {
                lacks = format!("nothing listens on port {port}");
                return Ok(None);
            } else if probe.is_empty() {
                return Ok(Some(()));
            }
            let (end, output) = self.run_to_end(probe, deadline)?;
            // The deadline cuts the last try short, and the one before says more.
            if end != End::TimedOut || last_output.is_empty() {
                lacks = format!("`ready` {end}");
                last_output = output;
            }
            Ok((end == End::Code(0)).then_some(()))
        })?;
        if ready.is_none() {
            self.log.write_all(&last_output)?;
            bail!("was not ready after {}: {lacks}", format_duration(*timeout));
        }
        Ok(())
    }

    fn ended(&mut self) -> io::Result<Option<ExitStatus>> {
        self.process.as_mut().map_or(Ok(None), Child::try_wait)
    }

    fn check(&mut self) -> Result<()> {
        self.ended()?.map_or(Ok(()), |status| Err(anyhow!("{} during the test", end_of(status))))
    }

    fn reset(&mut self) -> Result<()> {
        let Launch { reset, timeout, .. } = self.launch;
        let (end, output) = self.run_to_end(reset, Instant::now() + *timeout)?;
        if end != End::Code(0) {
            self.log.write_all(&output)?;
            bail!("was not reset: `reset` {end}");
        } else if let Some(status) = self.ended()? {
            bail!("{} when it was reset", end_of(status));
        }
        // What an earlier test caused is no evidence about the next.
        Ok(self.log.set_len(0)?)
    }

    /// Runs one of its short commands. Also returns the end of what that printed.
    fn run_to_end(&self, words: &[String], deadline: Instant) -> Result<(End, Vec<u8>)> {
        let output = tempfile::tempfile_in(self.launch.dir.with_file_name(""))?;
        let mut command = command(self.job, self.launch, &[], words);
        command.stdout(output.try_clone()?).stderr(output.try_clone()?);
        let mut child = spawn(&mut command).context("has a command that could not start")?;
        let status = wait_for(deadline, || Ok(child.try_wait()?))?;
        if status.is_none() {
            killpg(group_of(&child), Signal::SIGKILL)?;
            child.wait()?;
        }
        Ok((status.map_or(End::TimedOut, end_of), tail(&output)?))
    }

    fn failure(&self, why: &anyhow::Error) -> String {
        let log = match tail(&self.log) {
            Ok(log) if log.is_empty() => "its log is empty".into(),
            Ok(log) => format!("its log ends:\n{}", String::from_utf8_lossy(&log).trim_end()),
            Err(error) => format!("its log can't be read: {error}"),
        };
        format!("service {} {why:#}\n{log}", self.launch.name)
    }

    /// Postgres waits for its clients after the first signal, and not after the second. One that
    /// can't be asked is killed like any other that stays.
    fn ask_to_stop(&mut self) {
        let Some(process) = self.process.as_mut().filter(|_| self.job.stops_gently) else { return };
        for signal in [Signal::SIGTERM, Signal::SIGINT] {
            if matches!(process.try_wait(), Ok(None)) && killpg(group_of(process), signal).is_ok() {
                drop(wait_for(Instant::now() + GRACE, || Ok(process.try_wait()?)));
            }
        }
    }

    fn end(&self) -> Result<()> {
        self.process.as_ref().map_or(Ok(()), |process| end_all(group_of(process)))
    }
}

fn make_dir(launch: &Launch) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&launch.dir);
    made.with_context(|| format!("make {}", launch.dir.display()))
}

fn command(job: &Job, launch: &Launch, launcher: &[String], words: &[String]) -> Command {
    let filled = words.iter().map(|word| fill(word, launch.port, &launch.dir));
    let mut words = launcher.iter().cloned().chain(filled);
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).current_dir(&job.cwd).env("PWD", &job.cwd).env_remove(job::VARIABLE);
    command.stdin(Stdio::null()).process_group(0);
    command
}

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| command.get_program().display().to_string())
}

fn group_of(leader: &Child) -> Pid {
    Pid::from_raw(leader.id() as i32)
}

fn end_of(status: ExitStatus) -> End {
    status.signal().map_or(End::Code(status.code().unwrap_or(-1)), End::Signal)
}

/// A server that is told `localhost` may listen on either address.
pub fn connect(port: u16) -> io::Result<TcpStream> {
    let at = |ip: IpAddr| TcpStream::connect_timeout(&(ip, port).into(), LONGEST_CONNECT);
    at(Ipv4Addr::LOCALHOST.into()).or_else(|error| at(Ipv6Addr::LOCALHOST.into()).or(Err(error)))
}

/// Asks less often as time passes. None at the deadline.
fn wait_for<T>(deadline: Instant, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let started = Instant::now();
    loop {
        let answer = ask()?;
        if answer.is_some() || Instant::now() >= deadline {
            return Ok(answer);
        }
        let pause = started.elapsed() / 16;
        std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}

fn tail(mut file: &File) -> io::Result<Vec<u8>> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SHOWN_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(SHOWN_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}
