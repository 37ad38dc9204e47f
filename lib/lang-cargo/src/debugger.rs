//! Runs a test binary under gdb.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use gate_suite::{Command, Context, TestCase, need_debugger, usage};

use crate::binary::{Binary, Harness};
use crate::invocation::Cargo;

/// For a terminal, and for `--listen`.
pub const PROGRAMS: [&str; 2] = ["gdb", "gdbserver"];

/// The test under gdb, which stops at its start, or under gdbserver, which waits on `port`.
pub fn command(
    cargo: &Cargo,
    binary: &Binary,
    case: &TestCase,
    port: Option<u16>,
    context: &Context,
) -> Result<Command> {
    if binary.harness == Harness::Rustdoc {
        return Err(usage("a doctest has no binary to debug; copy its code into a #[test]"));
    }
    ensure!(
        port.is_none() || context.sandbox.can_open_proc(),
        "gdbserver sets breakpoints by writing to /proc, which level confined can't let root do; \
         be another user, or drop --listen to use gdb in this terminal"
    );
    let program = PROGRAMS[usize::from(port.is_some())];
    need_debugger(program, &format!("install it, as with `apt-get install {program}`"), context)?;
    let test = binary.running(cargo, &[case]);
    let mut words = vec![program.to_owned()];
    if let Some(port) = port {
        words.extend(["--once".into(), format!("127.0.0.1:{port}")]);
    } else {
        // As `rust-gdb` does, so that a `String` or a `Vec` is shown as one.
        if let Some(rustlib) = cargo.toolchain.libraries.ancestors().nth(2) {
            let printers = rustlib.join("etc").display().to_string();
            words.push(format!("--directory={printers}"));
            words.extend(["-iex".into(), format!("add-auto-load-safe-path {printers}")]);
            words.extend([
                "-iex".into(),
                format!("python import sys; sys.path.append({printers:?})"),
            ]);
        }
        let start = match &case.location {
            Some(place) if place.line.is_some() => format!("tbreak {place}"),
            _ => "tbreak main".into(),
        };
        words.extend(["--quiet", "-ex", &start, "-ex", "run", "--args"].map(String::from));
    }
    let argv = words.into_iter().map(OsString::from).chain(test.argv.iter().cloned()).collect();
    Ok(Command { argv, writes_proc: port.is_some(), ..test })
}
