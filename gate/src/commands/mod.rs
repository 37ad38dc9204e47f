//! The commands, and the choice among them. Each returns its exit code.

mod clean;
mod describe;
mod exec;
mod fake;
mod init;
mod isolation;
mod plan;
mod records;
mod run;
mod watch;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use gate_workspace::host::Host;
use gate_workspace::{Operator, usage};

use crate::cli::{Cli, Command, Filters, Flags, Image};
use crate::exit;
use crate::invocation::{Invocation, red_first};
use crate::outputs::Outputs;
use crate::signals::Signals;
use crate::terminal::{self, Stream, Terminal};

pub use exec::relay;

/// Runs the command that the command line names, and prints any error.
pub fn dispatch(mut cli: Cli) -> ExitCode {
    if let Some(Command::Fake(action)) = cli.command {
        return fake::run(action);
    }
    let code = one_command(cli.command, cli.records, cli.filters).and_then(|mut command| {
        command.settle(&mut cli.flags);
        start(command, &cli.flags)
    });
    code.unwrap_or_else(|error| terminal::complain(&error, exit::of_error(&error))).into()
}

fn one_command(named: Option<Command>, records_flag: bool, filters: Filters) -> Result<Command> {
    match named {
        None if !records_flag => Ok(Command::Run(filters)),
        None if filters.is_empty() => Ok(Command::Records),
        Some(command) if !records_flag && filters.is_empty() => Ok(command),
        _ => Err(usage("give one command, with its filters after it; see `gate --help`")),
    }
}

fn start(command: Command, flags: &Flags) -> Result<u8> {
    let can_draft = matches!(command, Command::Run(_) | Command::Exec { .. } | Command::Plan(_));
    if flags.draft_fakes.is_some() && !can_draft {
        return Err(usage("--draft-fakes works with `gate run`, `gate exec` and `gate plan`"));
    }
    if flags.write_back && !matches!(command, Command::Run(_)) {
        return Err(usage("--write-back works only with `gate run`; leave it out"));
    }
    let is_single = matches!(command, Command::Exec { .. } | Command::Shell { .. });
    if is_single && (flags.repeat.is_some() || flags.fail_fast || !flags.skips.is_empty()) {
        return Err(usage(
            "one command takes no --repeat, --skip or --fail-fast; give a test binary its own \
             flags, such as -count",
        ));
    }
    gate_sandbox::pin_runner_state()?;
    let signals = Signals::install()?;
    let host = Host::read(flags.folder.as_deref())?;
    crate::log::start(&host, flags.debug)?;
    let outputs = Outputs::open(flags, &host)?;
    let stdout_is_taken = outputs.takes_stdout()
        || matches!(
            command,
            Command::List(_) | Command::Exec { .. } | Command::Shell { .. } | Command::Debug(_)
        );
    let terminal = Terminal::new(
        &host,
        if stdout_is_taken { Stream::Stderr } else { Stream::Stdout },
        flags.verbose,
    );
    let operator =
        Operator { host: &host, cancel: &signals.cancel, observer: &|event| terminal.show(event) };
    let invocation = Invocation {
        flags,
        operator,
        outputs: &outputs,
        terminal: &terminal,
        started: Instant::now(),
    };
    let code = perform(command, &invocation);
    let closed = terminal.close();
    let code = code.and_then(|code| red_first(code, closed));
    signals.received().map_or(code, |signal| Ok(exit::of_signal(signal)))
}

fn perform(command: Command, invocation: &Invocation) -> Result<u8> {
    match command {
        Command::Run(filters) => run::run(invocation, filters.filters),
        Command::List(filters) => run::list(invocation, filters.filters),
        Command::Exec { argv } => exec::exec(invocation, argv),
        Command::Shell { test } => exec::shell(invocation, test),
        Command::Debug(asked) => exec::debug(invocation, asked),
        Command::Watch(_) => watch::run(invocation),
        Command::Isolation(asked) => isolation::run(invocation, asked),
        Command::Plan(asked) => plan::run(invocation, &asked),
        Command::Image(Image::Pin { name }) => crate::image::pin(invocation.operator, &name),
        Command::Init => init::run(invocation),
        Command::Clean => clean::run(invocation),
        Command::Completions { shell } => describe::completions(shell),
        Command::Man => describe::man(),
        Command::Schema { of } => describe::schema(of),
        Command::Records => records::run(invocation),
        Command::Merge { reports } => run::merge(invocation, &reports),
        Command::Fake(_) => unreachable!("it needs no invocation, so `dispatch` runs it"),
    }
}
