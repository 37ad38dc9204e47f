//! Makes `python` and `python3` start a suite's interpreter.
//!
//! They are scripts. Python looks for its virtual environment beside the name that started it, so a link won't do.
//! And the environment's own `bin` can't go on `PATH`, where it would come before the fakes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_sandbox::Program;

use super::driver;
use crate::cache::{Slot, digest};
use crate::suites::OUT;
use crate::world::Equipment;

pub const NAMES: [&str; 2] = ["python", "python3"];

/// Returns their folder in the sandbox. The first suite's are also there for every other command.
pub fn add(python: &Path, slot: &Slot, equipment: &mut Equipment) -> Result<PathBuf> {
    let folder = format!("pytest/bin-{}", &digest(&python)[..8]);
    let inside = Path::new(OUT).join(&folder);
    let python = python.to_str().context("the path of Python is not UTF-8")?;
    let script = format!("#!/bin/sh\nexec {} \"$@\"\n", shlex::try_quote(python)?);
    for name in NAMES {
        let file = slot.folder("out")?.join(&folder).join(name);
        driver::keep(&file, script.as_bytes())?;
        fs::set_permissions(&file, Permissions::from_mode(0o755))?;
        equipment.programs.entry(name.into()).or_insert(Program::Link(inside.join(name)));
    }
    Ok(inside)
}

/// Frees a name that an interpreter is reached by. A launcher there would start itself, or another suite's Python.
pub fn withdraw(name: &str, equipment: &mut Equipment) {
    if matches!(equipment.programs.get(name), Some(Program::Link(target)) if target.starts_with(OUT)) {
        equipment.programs.remove(name);
    }
}
