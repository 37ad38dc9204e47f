//! Coverage: each test process writes a profile of its own, and they are added up at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context as _, Result, ensure};
use gate_suite::{
    Access, Command, Context, Mount, Role, RunSettings, SandboxInputs, WorkDir, Workspace, files,
};

use crate::package::{Package, Packages};
use crate::setup::Setup;

const IN_WORK_DIR: &str = "cover";
const IN_SANDBOX: &str = "/gate/cover";

/// Empties the folder of profiles and mounts it, once for all suites.
pub(crate) fn prepare(work_dir: &WorkDir, inputs: &mut SandboxInputs) -> Result<()> {
    if inputs.mounts.iter().all(|mount| mount.at != Path::new(IN_SANDBOX)) {
        files::remove(&work_dir.path.join(IN_WORK_DIR))?;
        inputs.derived.insert(IN_SANDBOX.into());
        inputs.mounts.push(Mount {
            host: work_dir.folder(IN_WORK_DIR)?,
            at: IN_SANDBOX.into(),
            access: Access::Shared,
        });
    }
    Ok(())
}

/// Programs that the test starts write to `GOCOVERDIR`, and the test adds their counts to its own.
pub(crate) fn record(work_dir: &WorkDir, command: Command) -> Result<Command> {
    let number = next_number();
    work_dir.folder(&format!("{IN_WORK_DIR}/{number}"))?;
    let folder = format!("{IN_SANDBOX}/{number}");
    Ok(command
        .arg(format!("-test.gocoverdir={folder}"))
        .arg(format!("-test.coverprofile={folder}/profile"))
        .env("GOCOVERDIR", folder))
}

/// The profile that a command from [`record`] wrote, in two parts: every block with no count, which
/// all of a binary's tests have in common, and the blocks that ran.
pub(crate) fn products(work_dir: &WorkDir, command: &Command) -> Result<Vec<String>> {
    let folder = command.env.iter().rfind(|(name, _)| name == "GOCOVERDIR");
    let folder = Path::new(&folder.context("the command records no coverage")?.1);
    let profile = work_dir.path.join(IN_WORK_DIR).join(folder.strip_prefix(IN_SANDBOX)?);
    let profile = profile.join("profile");
    if !profile.exists() {
        return Ok(Vec::new());
    }
    let [mut blocks, mut ran] = [String::new(), String::new()];
    for line in std::fs::read_to_string(profile)?.split_inclusive('\n') {
        match line.rsplit_once(' ').filter(|_| !line.starts_with("mode: ")) {
            Some((block, count)) if count != "0\n" && count.ends_with('\n') => {
                blocks.extend([block, " 0\n"]);
                ran.push_str(line);
            }
            _ => blocks.push_str(line),
        }
    }
    Ok(vec![blocks, ran])
}

/// Writes a profile again from its [`products`].
pub(crate) fn put_back(work_dir: &WorkDir, products: &[String]) -> Result<()> {
    let folder = work_dir.folder(&format!("{IN_WORK_DIR}/{}", next_number()))?;
    std::fs::write(folder.join("profile"), products.concat()).context("write a stored profile")
}

fn next_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Counts the statements of packages that have no tests, so that the total is the one `go test`
/// gives.
pub(crate) fn record_untested(
    setup: &Setup,
    packages: &Packages,
    context: &mut Context,
    built: &BTreeSet<usize>,
) -> Result<()> {
    let work_dir = context.work_dir;
    let untested = built
        .iter()
        .map(|target| &packages.all[*target])
        .filter(|package| package.tests.is_empty());
    let (without_binary, with_binary): (Vec<&Package>, Vec<_>) =
        untested.partition(|package| package.test_files.is_empty());
    if !without_binary.is_empty() {
        // With no test files there is no binary, so this runs none of the project's code. The
        // toolchain runs as the operator, who must own the folder.
        let number = next_number();
        std::fs::create_dir(work_dir.folder(IN_WORK_DIR)?.join(number.to_string()))
            .context("make a folder for coverage")?;
        let command =
            setup.go_test(packages).arg(format!("-coverprofile={IN_SANDBOX}/{number}/profile"));
        let answer = context.tool(
            &command.args(without_binary.iter().map(|package| &package.import_path)),
            Role::Toolchain,
        )?;
        ensure!(
            answer.succeeded,
            "could not count the packages with no tests\n{}{}",
            answer.stderr,
            answer.stdout
        );
    }
    for package in with_binary {
        let command =
            record(work_dir, setup.binary(package).arg("-test.run=^$"))?.args(&setup.args);
        let settings = RunSettings {
            timeout: Some(context.workspace.config.timeout()),
            ..RunSettings::default()
        };
        let end = context.test(&command, &settings, &mut std::io::sink())?.exit.end;
        ensure!(
            end == gate_suite::End::Code(0),
            "could not count {}, whose test binary fails as it starts",
            package.import_path
        );
    }
    Ok(())
}

/// The whole run's profile, as `go tool cover` reads it.
pub fn merged(workspace: &Workspace) -> Result<String> {
    let folder = workspace.work_dir.folder(IN_WORK_DIR)?;
    let mut mode = "set".to_owned();
    let mut blocks = BTreeMap::<String, u64>::new();
    for entry in folder.read_dir()? {
        let profile = entry?.path().join("profile");
        // A test that crashed wrote none, and is red already.
        if !profile.exists() {
            continue;
        }
        let text = std::fs::read_to_string(profile)?;
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            if let Some(named) = line.strip_prefix("mode: ") {
                named.clone_into(&mut mode);
                continue;
            }
            let counted = line
                .rsplit_once(' ')
                .and_then(|(block, count)| Some((block, count.parse::<u64>().ok()?)));
            let (block, count) =
                counted.with_context(|| format!("a coverage profile has the odd line {line:?}"))?;
            *blocks.entry(block.into()).or_default() += count;
        }
    }
    files::remove(&folder)?;
    let most = if mode == "set" { 1 } else { u64::MAX };
    let lines = blocks.iter().map(|(block, count)| format!("{block} {}\n", count.min(&most)));
    Ok(std::iter::once(format!("mode: {mode}\n")).chain(lines).collect())
}
