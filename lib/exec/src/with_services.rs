//! Runs a command that has services: gets each one ready, and adds what they did to its findings.

use std::fs::Permissions;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gate_config::Level;
use gate_fakes::Findings;
use gate_sandbox::paths::BIN;
use gate_sandbox::{Changes, DeadEnd, End, Exit, FakeServer, Forking, Network, Spec, Traces};
use gate_workspace::cache::{Stamp, digest};
use tempfile::NamedTempFile;
use tracing::debug;

use crate::command::{Command, Execution, RunSettings, Stdio};
use crate::config::SandboxConfig;
use crate::fakes::Fakes;
use crate::output::ClippedOutput;
use crate::pool::Worker;
use crate::service::job::{self, Job, Launch, Order};
use crate::service::kept::Kept;
use crate::service::relay::Relays;
use crate::service::setup::ARCHIVES;
use crate::service::{Kind, Service, connect, report};

/// Like [`Worker::run`]. A service that fails is among the findings' broken assertions, and if it
/// never got ready the command does not run.
pub fn run(
    worker: &mut Worker,
    command: &Command,
    settings: &RunSettings,
    stdio: Stdio,
) -> Result<Execution> {
    // A copy could share no service with its server, and an import may use one.
    if settings.forking != Forking::No {
        let traces = Traces { no_server: true, ..Traces::default() };
        return Ok(not_started(traces, Findings::default()));
    }
    let config = worker.config();
    let is_fixed = |it: &Service| it.kind != Kind::Hosts && !it.has_chosen_port;
    let must_wait = !has_own_loopback(config) && settings.services.iter().any(is_fixed);
    let _turn = must_wait.then(|| config.services.fixed_ports.lock());
    let mut services = Vec::new();
    let mut kept = Vec::new();
    for service in &settings.services {
        let mut service = with_free_port(config, service)?;
        if let Err(findings) = prepare(worker, &service)? {
            return Ok(not_started(Traces::default(), findings));
        }
        match (service.kind, service.port) {
            (Kind::Kept, _) => match take_kept(worker, &service)? {
                Ok(running) => {
                    service = running.service.clone();
                    kept.push(running);
                }
                Err(findings) => return Ok(not_started(Traces::default(), findings)),
            },
            (Kind::Hosts, Some(port)) => drop(connect(port).with_context(|| {
                format!("service {} needs a server on this machine's port {port}", service.name)
            })?),
            _ => {}
        }
        services.push(service);
    }

    let mut spec = worker.spec(command, settings);
    let fresh: Vec<_> = services.iter().filter(|service| service.kind == Kind::Fresh).collect();
    add_services(&mut spec, config, &services);
    if !fresh.is_empty() {
        add_job(&mut spec, config, &fresh)?;
        spec.argv.splice(..0, job::command(job::SUPERVISE));
    }
    let outside = services.iter().filter(|it| it.kind != Kind::Fresh && has_own_loopback(config));
    let relayed: Vec<_> = outside.flat_map(|service| service.port).map(on_loopback).collect();
    spec.ports.extend(&relayed);
    let server = TestServer {
        fakes: worker.fakes(settings),
        kept: &kept,
        relayed,
        relays: Relays::default(),
        failures: Mutex::default(),
        started: Instant::now(),
        start_up: if fresh.is_empty() { Duration::ZERO.into() } else { OnceLock::new() },
    };
    let exit = worker.run_spec(&spec, stdio, &server)?;

    let TestServer { fakes, failures, .. } = server;
    let mut findings = fakes.findings(&exit.traces);
    findings.broken.splice(..0, failures.into_inner().unwrap_or_else(PoisonError::into_inner));
    for running in kept {
        let checked = running.order(Order::Check)?;
        let Findings { leaks, more_leaks, .. } = running.take_findings()?;
        // A service that leaked may not try again, and the next test would then pass by luck.
        let is_sound = checked.is_ok() && leaks.is_empty();
        findings.leaks.extend(leaks);
        findings.more_leaks += more_leaks;
        findings.broken.splice(..0, checked.err());
        if is_sound {
            worker.kept().push(running);
        }
    }
    Ok(Execution { exit, findings })
}

fn not_started(traces: Traces, findings: Findings) -> Execution {
    Execution { exit: Exit { end: End::Code(1), elapsed: Duration::ZERO, traces }, findings }
}

/// Whether a port in these sandboxes is theirs alone. At `confined`, Linux makes it seem so.
fn has_own_loopback(config: &SandboxConfig) -> bool {
    cfg!(target_os = "linux")
        && config.level != Level::Env
        && config.layout.network != Network::Host
}

fn on_loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

fn with_free_port(config: &SandboxConfig, service: &Service) -> Result<Service> {
    let mut service = service.clone();
    if service.has_chosen_port && !has_own_loopback(config) {
        let listener = TcpListener::bind(on_loopback(0)).context("find a free port")?;
        service.port = Some(listener.local_addr()?.port());
    }
    Ok(service)
}

/// Gives a command the services' variables and ports.
fn add_services(spec: &mut Spec, config: &SandboxConfig, services: &[Service]) {
    let variables = services.iter().flat_map(Service::variables);
    spec.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    if has_own_loopback(config) {
        spec.own_ports.extend(services.iter().flat_map(|service| service.port));
    }
}

fn add_job(spec: &mut Spec, config: &SandboxConfig, services: &[&Service]) -> Result<()> {
    let launch = |service: &&Service| Launch {
        name: service.name.clone(),
        port: service.port,
        dir: service.dir(),
        archive: service.prepare.first().map(|_| Path::new(ARCHIVES).join(digest(&service.name))),
        run: service.run.clone(),
        probe: service.probe.clone(),
        prepare: service.prepare.clone(),
        reset: service.reset.clone(),
        timeout: service.timeout,
    };
    let mut launcher = Vec::new();
    // Postgres and others refuse to run as root.
    if config.runs_as_root() && gate_trace::EXISTS {
        let request = gate_trace::Request { ordinary_user: true, ..Default::default() };
        let request = serde_json::to_string(&request)?;
        launcher = vec![format!("{BIN}/gate"), gate_trace::TRACE_FLAG.into(), request];
        launcher.push("/dev/null".into());
    }
    let job = Job {
        services: services.iter().map(launch).collect(),
        cwd: config.services.cwd.clone(),
        launcher,
        stops_gently: config.level != Level::Full,
    };
    spec.env.insert(job::VARIABLE.into(), serde_json::to_string(&job)?.into());
    Ok(())
}

/// What runs one service's keeper in this role, in a sandbox with nothing else.
fn keeper_spec(worker: &Worker, service: &Service, role: &str) -> Result<Spec> {
    let config = worker.config();
    let cwd = config.services.cwd.clone();
    let command = Command { argv: job::command(role), cwd, ..Command::default() };
    let mut spec = worker.spec(&command, &RunSettings::default());
    add_services(&mut spec, config, std::slice::from_ref(service));
    add_job(&mut spec, config, &[service])?;
    Ok(spec)
}

/// Runs `prepare`, unless this run has, or an earlier one did with the same inputs.
fn prepare(worker: &mut Worker, service: &Service) -> Result<Result<(), Findings>> {
    if service.prepare.is_empty() {
        return Ok(Ok(()));
    }
    let config = worker.config();
    let setup = &config.services;
    let mut prepared = setup.prepared.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = prepared.get(&service.name) {
        return Ok(known.clone());
    }
    let archive = setup.archives.join(digest(&service.name));
    let record = archive.with_extension("made");
    let is_live = config.layout.network == Network::Host;
    let key = setup.inputs.and(&(&config.environment, config.level.as_str())).only_if(!is_live);
    let mut outcome = Ok(());
    if key.recall::<Stamp>(&record).is_none_or(|stamp| Some(stamp) != Stamp::of(&archive)) {
        outcome = make_archive(worker, service, &archive)?;
        if outcome.is_ok() {
            key.remember(&record, &Stamp::of(&archive).context("the prepared files have gone")?)?;
        }
    }
    prepared.insert(service.name.clone(), outcome.clone());
    Ok(outcome)
}

fn make_archive(
    worker: &mut Worker,
    service: &Service,
    archive: &Path,
) -> Result<Result<(), Findings>> {
    let setup = &worker.config().services;
    let draft = NamedTempFile::new_in(setup.archives.with_file_name(""))?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
    let spec = Spec { timeout: Some(setup.timeout), ..keeper_spec(worker, service, job::PREPARE)? };
    let fakes = worker.fakes(&RunSettings::default());
    let mut output = ClippedOutput::default();
    let stdin = Some(draft.as_file().try_clone()?.into());
    let exit = worker.run_spec(&spec, Stdio { stdin, ..Stdio::joined(&mut output) }, &fakes)?;
    let mut findings = fakes.findings(&exit.traces);
    let why = match exit.end {
        End::Code(0) if findings.leaks.is_empty() && findings.more_leaks == 0 => {
            draft.persist(archive).context("keep a service's prepared files")?;
            return Ok(Ok(()));
        }
        End::Code(0) => "leaked".into(),
        End::Code(_) => "failed".into(),
        end => end.to_string(),
    };
    let log = output.into_text();
    let name = &service.name;
    findings.broken.push(format!("service {name}: `prepare` {why}\nits log:\n{}", log.trim_end()));
    Ok(Err(findings))
}

/// One that is idle, or else a new one. Either has just been reset, so no test can tell them apart.
fn take_kept(worker: &mut Worker, service: &Service) -> Result<Result<Kept, Findings>> {
    let is_it = |kept: &mut Kept| kept.service.name == service.name;
    let idle = worker.kept().extract_if(.., is_it).next();
    if let Some(kept) = idle {
        match kept.order(Order::Reset)? {
            Ok(()) => return Ok(Ok(kept)),
            Err(why) => debug!("a service starts again, after: {why}"),
        }
    }
    debug!("service {} starts", service.name);
    let spec = keeper_spec(worker, service, job::KEEP)?;
    let authority = &worker.config().authority;
    let (kept, mut outcome) =
        Kept::start(service.clone(), worker.other_sandbox()?, spec, authority, worker.cancel())?;
    if outcome.is_ok() {
        outcome = kept.order(Order::Reset)?;
    }
    match outcome {
        Ok(()) => Ok(Ok(kept)),
        Err(why) => Ok(Err(Findings { broken: vec![why], ..kept.take_findings()? })),
    }
}

/// A test's fakes, and beside them the ports that lead out of its sandbox.
struct TestServer<'a> {
    fakes: Fakes,
    kept: &'a [Kept],
    relayed: Vec<SocketAddr>,
    relays: Relays,
    failures: Mutex<Vec<String>>,
    started: Instant,
    /// How long the services in the sandbox took to start, once they have.
    start_up: OnceLock<Duration>,
}

impl FakeServer for TestServer<'_> {
    fn call(&self, stream: UnixStream, changes: &dyn Changes) {
        let Some(failure) = report::receive(&stream) else {
            return self.fakes.call(stream, changes);
        };
        self.start_up.get_or_init(|| self.started.elapsed());
        if !failure.is_empty() {
            self.failures.lock().unwrap_or_else(PoisonError::into_inner).push(failure);
        }
    }

    fn web(&self, stream: TcpStream, dialled: SocketAddr) {
        if !self.relayed.contains(&dialled) {
            return self.fakes.web(stream, dialled);
        }
        let server = match self.kept.iter().find(|kept| kept.service.port == Some(dialled.port())) {
            Some(kept) => kept.connect(),
            None => connect(dialled.port()).ok(),
        };
        // With none, the test finds its connection closed.
        if let Some(server) = server {
            self.relays.join(&stream, server);
        }
    }

    fn dns(&self, query: &[u8]) -> Option<Vec<u8>> {
        self.fakes.dns(query)
    }

    fn dead_ends(&self) -> Vec<DeadEnd> {
        self.fakes.dead_ends()
    }

    fn close(&self) {
        self.relays.close();
        self.fakes.close();
    }

    fn untimed(&self) -> Option<Duration> {
        self.start_up.get().copied()
    }
}
