//! `gate exec`, `gate shell` and `gate debug`.

mod pty;
pub mod relay;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use anyhow::Result;
use gate_config::Glob;
use gate_report::Status;
use gate_runner::{Listener, Options, Ready, Single, SingleRun, Streams};
use gate_sandbox::End;
use gate_workspace::Workspace;
use nix::sys::stat::fstat;

use crate::cli::Debug;
use crate::exit;
use crate::invocation::{Invocation, red_first};
use crate::languages::RUNNER;
use relay::Door;

/// The best shell that the sandbox has, with none of anyone's start-up files.
const SHELL: &str = "PS1='gate:$PWD\\$ '; export PS1; [ -t 0 ] && export TERM=xterm
command -v bash >/dev/null && exec bash --norc; exec sh";

/// Runs one command in a sandbox, and reports what it tried to reach. A test binary that `go test`
/// or Cargo hands over is run test by test.
pub fn exec(invocation: &Invocation, argv: Vec<OsString>) -> Result<u8> {
    let Invocation { outputs, terminal, .. } = invocation;
    let stdout: &mut dyn io::Write =
        if outputs.takes_stdout() { &mut io::stderr() } else { &mut io::stdout() };
    let stderr = &mut io::stderr();
    let mut has_remarked = false;
    let ran = invocation.open(Vec::new()).and_then(|(workspace, options)| {
        let runner = invocation.runner();
        let mut ran = if let Some(binary) = runner.adopt(&workspace, &argv)? {
            has_remarked = true;
            terminal.pause();
            let stderr = (!are_streams_joined()?).then_some(stderr as _);
            let listener = Listener { stdout, stderr, remarks: &|test| terminal.remarks(test) };
            runner.run_adopted(&workspace, &options, binary, listener)?
        } else {
            let streams = Streams { stdin: None, terminal: false, stdout, stderr };
            runner.run_single(&workspace, &options, &Single::Command(argv), |_| {
                terminal.pause();
                Ok(streams)
            })?
        };
        invocation.draft(&workspace, &mut ran.report).map(|()| ran)
    });
    conclude(invocation, ran, has_remarked)
}

/// Whether both lead to one place, where the order of their lines matters.
fn are_streams_joined() -> Result<bool> {
    let [out, error] = [fstat(io::stdout())?, fstat(io::stderr())?];
    Ok((out.st_dev, out.st_ino) == (error.st_dev, error.st_ino))
}

/// Opens a shell in a sandbox, with the rules of `test` if one is named.
pub fn shell(invocation: &Invocation, test: Option<Glob>) -> Result<u8> {
    let single = Single::Shell(["sh", "-c", SHELL].map(OsString::from).into());
    interact(invocation, invocation.open(test.into_iter().collect()), &single, None)
}

/// Starts a test under its debugger. Its builds have a work dir of their own, so both stay warm.
pub fn debug(invocation: &Invocation, Debug { test, listen, .. }: Debug) -> Result<u8> {
    let door = listen.map(Door::open).transpose()?;
    let port = door.as_ref().map(|door| door.inner_port);
    let wrapper =
        port.iter().flat_map(|port| ["gate", relay::FLAG, &port.to_string()].map(Into::into));
    let single = Single::Debugger { port, wrapper: wrapper.collect() };
    let mut opened = invocation.open_for("debug", invocation.operator, vec![test]);
    opened.iter_mut().for_each(|(_, options)| options.build_flags.debug = true);
    interact(invocation, opened, &single, door)
}

/// Runs a command that talks to the operator's terminal, or else to the client of `door`.
fn interact(
    invocation: &Invocation,
    opened: Result<(Workspace, Options)>,
    single: &Single,
    mut door: Option<Door>,
) -> Result<u8> {
    let mut stdout = io::stdout();
    let mut stderr = io::stderr();
    let mut relay = None;
    let ran = opened.and_then(|(workspace, options)| {
        RUNNER.run_single(&workspace, &options, single, |Ready { test, sources }| {
            invocation.terminal.pause();
            if let Some(words) = test.filter(|_| sources.is_none()) {
                let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
                let line = shlex::try_join(words.iter().map(AsRef::as_ref))?;
                invocation.terminal.say(&format!("The test runs as: {line}"));
            }
            if let Some((door, (folder, known_as))) = door.as_ref().zip(sources) {
                invocation.terminal.say(&format!(
                    "Attach to {}, and map {} to {}",
                    door.address,
                    folder.display(),
                    known_as.display()
                ));
            }
            let terminal = door.is_none() && io::stdin().is_terminal();
            let stdin = match &mut door {
                Some(door) => door.take_inner_end(),
                None if terminal => relay.insert(pty::Relay::start()?).take_inner_end(),
                None => Some(io::stdin().as_fd().try_clone_to_owned()?),
            };
            Ok(Streams { stdin, terminal, stdout: &mut stdout, stderr: &mut stderr })
        })
    });
    relay.map_or(Ok(()), pty::Relay::finish)?;
    door.map_or(Ok(()), Door::finish)?;
    conclude(invocation, ran, false)
}

/// With `has_remarked`, what the sandboxes saw is in the output already.
fn conclude(invocation: &Invocation, ran: Result<SingleRun>, has_remarked: bool) -> Result<u8> {
    let end = ran.as_ref().ok().and_then(|ran| ran.end);
    let report = invocation.or_unavailable(ran.map(|ran| ran.report))?;
    let written = invocation.outputs.write(&report);
    match has_remarked {
        true => invocation.terminal.caveats_and_error(&report),
        false => invocation.terminal.single(&report),
    }
    let code = match end.zip(report.tests.iter().find(|entry| entry.status.is_red())) {
        Some((_, entry)) if entry.status == Status::Leak || !entry.broken.is_empty() => exit::RED,
        Some((End::Code(code), _)) if code != 0 => code.try_into()?,
        Some((End::Signal(signal), _)) => exit::of_signal(signal),
        _ => exit::of_report(&report),
    };
    red_first(code, written)
}
