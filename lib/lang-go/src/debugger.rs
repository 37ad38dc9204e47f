//! Runs a test binary under Delve.

use std::path::Path;

use anyhow::Result;
use gate_suite::{Command, Context, Location, OUT, TestCase, files, need_debugger};

/// Delve's program.
pub const DLV: &str = "dlv";
/// Without optimisation and inlining, every variable and line is there to stop at.
pub const BUILD_FLAGS: [&str; 2] = ["-gcflags=all=-N -l", "-trimpath=false"];

const INSTALL: &str = "run `go install github.com/go-delve/delve/cmd/dlv@latest`";
/// In the work dir's `out`: the commands that Delve starts with.
const SCRIPT: &str = "dlv-start";

/// `test` under Delve, which stops where `case` is defined, or else waits for a client on `port`.
pub fn command(
    test: Command,
    case: &TestCase,
    port: Option<u16>,
    context: &Context,
) -> Result<Command> {
    need_debugger(DLV, INSTALL, context)?;
    let mut argv = vec![DLV.into(), "exec".into(), test.argv[0].clone()];
    let mut flags = vec!["--check-go-version=false".to_owned()];
    if let Some(port) = port {
        flags.extend(["--headless".into(), format!("--listen=127.0.0.1:{port}")]);
        flags.push("--api-version=2".into());
    } else {
        flags.push("--allow-non-terminal-interactive".into());
        if let Some(Location { file, line: Some(line) }) = &case.location {
            files::write(
                &context.work_dir.in_out(SCRIPT),
                format!("break {file}:{line}\ncontinue\n"),
            )?;
            flags.push(format!("--init={}", Path::new(OUT).join(SCRIPT).display()));
        }
    }
    argv.extend(flags.into_iter().chain(["--".into()]).map(Into::into));
    // People read this output. Ginkgo has a limit of its own, which can't be turned off.
    for word in &test.argv[1..] {
        match word.to_str() {
            Some("-test.v=test2json") => argv.push("-test.v".into()),
            Some("-ginkgo.no-color") => argv.extend([word.clone(), "-ginkgo.timeout=8760h".into()]),
            _ => argv.push(word.clone()),
        }
    }
    Ok(Command { argv, ..test })
}
