//! Brings a language's debugger into the sandbox, for `gate debug`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gate_exec::{Command, show_program};
use gate_sandbox::paths::OUT;
use gate_sandbox::{Program, Role};
use gate_workspace::real_program;

use crate::context::Context;
use crate::language::Request;

/// Under `gate debug`, shows those of these programs that the operator has. One that is missing
/// matters only if a test of this language is chosen.
pub fn show_debuggers(names: &[&str], request: &mut Request) -> Result<()> {
    for name in names.iter().filter(|_| request.build_flags.debug) {
        if let Some(program) = real_program(request.workspace, name)? {
            show_program(name, &program, request.workspace, request.inputs)?;
        }
    }
    Ok(())
}

/// Fails with `fix` unless [`show_debuggers`] found this one.
pub fn need_debugger(name: &str, fix: &str, context: &Context) -> Result<()> {
    let is_linked = matches!(context.sandbox.layout.programs.get(name), Some(Program::Link(_)));
    let is_shown = is_linked || context.sandbox.declared_programs.contains(name);
    ensure!(is_shown, "`{name}` is not on PATH; {fix}");
    Ok(())
}

/// The top of the tree, and its path in a build, which is what a binary's symbols have. Below `full`
/// that is a folder in the cache.
pub fn built_tree(context: &mut Context) -> Result<(PathBuf, PathBuf)> {
    // In a command's output it would be turned into the fixed path.
    const FILE: &str = "built-tree";
    let top = Path::new("");
    let command = Command::new(["sh", "-c", r#"pwd -P >"$0""#], top).arg(Path::new(OUT).join(FILE));
    let answer = context.tool(&command, Role::Build)?;
    ensure!(answer.succeeded, "could not ask where the tree is: {}", answer.stderr);
    let path = std::fs::read_to_string(context.work_dir.in_out(FILE))?;
    Ok((top.into(), path.trim_end_matches('\n').into()))
}
