//! Learns the `rustdoc` command that runs each library's doctests.
//!
//! They have no binary, and `cargo test --doc` wants to write the target folder, which a test may only read. So Cargo
//! is run once with a stand-in for `rustdoc` that prints its arguments, and tests run the real one with those.

use std::collections::HashMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_sandbox::files;

use super::CargoSuite;
use super::dependencies::CRATES;
use super::packages::{Package, relative};
use crate::world::{Desk, ToolOutput};

const STAND_IN: (&str, &str) =
    ("rustdoc", "#!/bin/sh\nprintf '%s\\0' '' gate-rustdoc \"$CARGO_MANIFEST_DIR\" \"$#\" \"$@\"\n");
/// How Cargo hands on the project's `runner`, which the gate uses for no test, and its own `--quiet`.
const DROPPED: [&str; 3] = ["--test-runtool", "--test-runtool-arg", "--test-args"];

/// `unbuilt` are the members to leave out, because one of them would stop Cargo.
pub fn ask(suite: &CargoSuite, desk: &mut Desk, members: &[Package], unbuilt: &[&Package]) -> Result<ToolOutput> {
    let stand_in = desk.world.workspace.slot.folder(CRATES.0)?.join(STAND_IN.0);
    files::write(&stand_in, STAND_IN.1)?;
    std::fs::set_permissions(&stand_in, Permissions::from_mode(0o755))?;
    let command = suite.cargo("test").args(["--doc", "--quiet"]).args(suite.choice(members, unbuilt));
    suite.call(desk, &command.env("RUSTDOC", Path::new(CRATES.1).join(STAND_IN.0)))
}

/// The arguments for each package, by its folder.
pub fn read(printed: &str) -> HashMap<PathBuf, Vec<String>> {
    let (mut found, mut words) = (HashMap::new(), printed.split('\0'));
    while words.any(|word| word == "gate-rustdoc") {
        let Some((folder, count)) = words.next().zip(words.next().and_then(|count| count.parse().ok())) else { break };
        let (mut given, mut args) = (words.by_ref().take(count), Vec::new());
        while let Some(word) = given.next() {
            if DROPPED.contains(&word) {
                given.next();
            } else {
                args.push(word.to_owned());
            }
        }
        found.insert(relative(Path::new(folder)), args);
    }
    found
}

/// The file and line in a name like `src/lib.rs - add (line 3)`. The file is relative to the workspace.
pub fn place(name: &str) -> Option<(&str, u32)> {
    let (file, rest) = name.split_once(" - ")?;
    Some((file, rest.rsplit_once("(line ")?.1.strip_suffix(')')?.parse().ok()?))
}
