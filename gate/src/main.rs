//! One binary with many roles. It is the command line, and the shim behind every tripwire and fake.
//! Its first argument picks one of the others, in which it is started by itself.
//!
//! Imports go one way: `commands` uses `invocation`, which uses `outputs`, `terminal` and the rest.

mod cli;
mod commands;
mod drafts;
mod excuse;
mod exit;
mod image;
mod invocation;
mod languages;
mod log;
mod outputs;
mod signals;
mod terminal;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use gate_sandbox::paths::service_socket;
use gate_workspace::host::OUTSIDE_FLAG;

fn main() -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().collect();
    let name = args
        .first()
        .and_then(|path| Path::new(path).file_name())
        .unwrap_or_default()
        .to_string_lossy();
    if name != "gate"
        && let Some(socket) = service_socket()
    {
        return exit::from_status(gate_fakes::client::shim(
            &socket,
            &name,
            args.get(1..).unwrap_or_default(),
        ));
    }
    match args.get(1).and_then(|flag| flag.to_str()).unwrap_or_default() {
        // The runner hears of the trouble over its channel, or by the channel's closing.
        gate_sandbox::WORKER_FLAG => {
            gate_sandbox::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
        }
        gate_poison::HOST_FLAG => gate_poison::serve(&args[2..]),
        gate_trace::TRACE_FLAG => gate_trace::serve(&args[2..]),
        gate_fakes::client::REAL_FLAG => {
            exit::from_status(gate_fakes::client::become_real(&args[2..]))
        }
        gate_exec::SERVICES_FLAG => gate_exec::serve_services(&args[2..]),
        commands::relay::FLAG => commands::relay::serve(&args[2..]),
        gate_lang_go::cache_program::FLAG => gate_lang_go::cache_program::serve(&args[2..]),
        gate_image::ENTER_FLAG | OUTSIDE_FLAG => gate_image::serve(&args[1..]),
        _ => commands::dispatch(clap::Parser::parse_from(args)),
    }
}
