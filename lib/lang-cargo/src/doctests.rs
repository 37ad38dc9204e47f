//! Learns the `rustdoc` command that runs each library's doctests.
//!
//! They have no binary, and `cargo test --doc` wants to write the target folder, which a test may
//! only read. So Cargo is run once with a stand-in for `rustdoc` that prints its arguments, and
//! tests run the real one with those.

use std::collections::HashMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_suite::{Context, Location, Role, ToolOutput, files, resolve};

use crate::dependencies;
use crate::dependencies::CRATES;
use crate::invocation::{Cargo, Members};
use crate::packages::{Package, relative};

const RUSTDOC: &str = "rustdoc";
/// Prints a mark, the package's folder, the number of arguments and each of them, with a zero byte
/// around each word.
const STAND_IN: &str =
    "#!/bin/sh\nprintf '%s\\0' '' gate-rustdoc \"$CARGO_MANIFEST_DIR\" \"$#\" \"$@\"\n";
/// How Cargo hands on the project's `runner`, which the gate uses for no test, and its own
/// `--quiet`.
const DROPPED: [&str; 3] = ["--test-runtool", "--test-runtool-arg", "--test-args"];

/// Runs `cargo test --doc` with the stand-in.
/// `unbuilt` are the members to leave out, because one of them would stop Cargo.
pub fn ask(
    cargo: &Cargo,
    context: &mut Context,
    members: &Members,
    unbuilt: &[&Package],
) -> Result<ToolOutput> {
    // The stand-in would hide that the real one is missing.
    cargo.toolchain.program(RUSTDOC)?;
    let stand_in = dependencies::folder(context.work_dir)?.join(RUSTDOC);
    files::write(&stand_in, STAND_IN)?;
    std::fs::set_permissions(&stand_in, Permissions::from_mode(0o755))?;
    let command = cargo
        .command("test")
        .args(["--doc", "--quiet"])
        .args(cargo.selection_flags(members, unbuilt));
    context.tool(&command.env("RUSTDOC", Path::new(CRATES).join(RUSTDOC)), Role::Build)
}

/// The command for each package, by its folder.
pub fn read(printed: &str) -> HashMap<PathBuf, Vec<String>> {
    let mut commands = HashMap::new();
    let mut words = printed.split('\0');
    while words.any(|word| word == "gate-rustdoc")
        && let Some(folder) = words.next()
        && let Some(Ok(count)) = words.next().map(str::parse)
    {
        commands.insert(relative(folder), command(words.by_ref().take(count)));
    }
    commands
}

fn command<'a>(mut given: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut argv = vec![RUSTDOC.to_owned()];
    while let Some(word) = given.next() {
        if DROPPED.contains(&word) {
            given.next();
        } else {
            argv.push(word.into());
        }
    }
    argv
}

/// Reads a name like `src/lib.rs - add (line 3)`, whose file is relative to the workspace at
/// `root`.
pub fn location(name: &str, root: &Path) -> Option<Location> {
    let (file, rest) = name.split_once(" - ")?;
    let (_, line) = rest.strip_suffix(')')?.rsplit_once("(line ")?;
    Some(Location {
        file: relative(resolve(root, file)).display().to_string(),
        line: Some(line.parse().ok()?),
    })
}
