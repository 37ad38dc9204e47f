//! Runs a test under pdb, or under debugpy for an editor.

use anyhow::{Result, ensure};
use gate_suite::Command;

use crate::invocation::Pytest;

/// `test` is the driver's command for `run`. pdb stops at the test's start, and debugpy waits for a
/// client on `port`.
pub fn command(pytest: &Pytest, mut test: Command, port: Option<u16>) -> Result<Command> {
    // The words after the interpreter and the driver.
    test.argv[2] = "debug".into();
    let Some(port) = port else { return Ok(test.args(["--capture=no", "--trace"])) };
    let python = pytest.python.display();
    ensure!(
        pytest.packages.shown.iter().any(|folder| folder.join("debugpy").is_dir()),
        "an editor attaches through debugpy; run `{python} -m pip install debugpy`"
    );
    let address = format!("127.0.0.1:{port}");
    // A child process would need a port of its own.
    let words = ["-Xfrozen_modules=off", "-m", "debugpy", "--configure-subProcess", "False"];
    let words = words.into_iter().chain(["--listen", &address, "--wait-for-client"]);
    test.argv.splice(1..1, words.map(Into::into));
    Ok(test.arg("--capture=no"))
}
