//! How pytest is started for one suite. The driver's `order.py` reads these command lines.

use std::ffi::OsString;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_suite::paths::HOME;
use gate_suite::{
    Command, OUT, Request, Wanted, WorkDir, Workspace, digest, in_tree, is_tracked, make_folders,
};
use tempfile::NamedTempFile;

use crate::interpreter::Interpreter;
use crate::roots::{Root, declared_paths};
use crate::{driver, inputs, worktree};

/// One of the options that the driver's `order.py` reads, and its value.
pub type DriverOption = (&'static str, OsString);

/// More bytes of options than this go in a file, since a command line has a limit.
const MOST_OPTION_BYTES: usize = 32 << 10;

/// Options that fit on a command line, for as long as this lives.
pub struct Fitted {
    /// The same ones, or one that names a file of them.
    pub options: Vec<DriverOption>,
    _file: Option<NamedTempFile>,
}

impl Fitted {
    /// The options as `new` would leave them, for a command that is only looked at.
    pub fn outline(options: Vec<DriverOption>) -> Vec<DriverOption> {
        if Self::overflow(&options).is_some() { vec![("--more", "FILE".into())] } else { options }
    }

    /// What a file would hold, if they need one.
    fn overflow(options: &[DriverOption]) -> Option<Vec<u8>> {
        let words =
            options.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_encoded_bytes()]);
        let bytes: Vec<u8> = words.flat_map(|word| word.iter().copied().chain([0])).collect();
        (bytes.len() > MOST_OPTION_BYTES).then_some(bytes)
    }

    /// Moves the options to a file, if they are long.
    pub fn new(options: Vec<DriverOption>, work_dir: &WorkDir) -> Result<Self> {
        let Some(bytes) = Self::overflow(&options) else {
            return Ok(Self { options, _file: None });
        };
        let out = work_dir.out()?;
        let mut file = NamedTempFile::new_in(out.join(driver::FOLDER))?;
        file.write_all(&bytes).context("write the list of tests to run")?;
        // Tests may run as another user.
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        let inside = Path::new(OUT).join(file.path().strip_prefix(out)?);
        Ok(Self { options: vec![("--more", inside.into())], _file: Some(file) })
    }
}

/// All that it takes to start pytest for one suite.
pub struct Pytest {
    /// Where it starts, and what it collects.
    pub root: Root,
    /// The interpreter, by the path that a sandbox has too.
    pub python: PathBuf,
    /// Where that imports from.
    pub packages: inputs::Packages,
    /// Importing one of these ends the process. The listing finds them.
    pub fatal_files: Vec<PathBuf>,
    /// How many other files the listing took for tests.
    pub file_count: usize,
    /// The config lets its tests be forks of one collection.
    pub may_fork: bool,
    /// What can't be collected in other places is no part of the run.
    pub wanted: Wanted,
    /// From the command line. They follow the suite's own.
    pub more_args: Vec<String>,
    /// What tests print is shown as they run.
    pub is_uncaptured: bool,
    args: Vec<String>,
    /// Goes first on `PATH`.
    bin: PathBuf,
    /// The project keeps Hypothesis's examples in git.
    has_examples: bool,
    /// Installed packages point into the checkout.
    is_editable: bool,
    /// Keeps ids unique where two suites overlap.
    pub suffix: String,
    /// Its cache of bytecode, relative to the work directory's `out`.
    bytecode: PathBuf,
}

impl Pytest {
    /// Chooses the root's interpreter, and adds it to the request's inputs.
    pub fn new(request: &mut Request, root: Root) -> Result<Self> {
        let workspace = request.workspace;
        let python = Interpreter::find(workspace, &root.folder);
        if !python.as_ref().is_ok_and(|python| python.environment.is_some())
            && let Some(advice) = worktree::advice(&workspace.project, &root.folder)
            && !request.inputs.warnings.contains(&advice)
        {
            request.inputs.warnings.push(advice);
        }
        let python = python?;
        let shown = inputs::add_python(&python, &root.folder, workspace, request.inputs)?;
        let args = request.config.args.clone();
        let bytecode =
            format!("pytest/bytecode-{}", &digest(&(&root, &args, &python.program))[..8]);
        // An entry is named by its source's bytes, which are read to find it.
        request.inputs.derived.insert(Path::new(OUT).join(&bytecode));
        Ok(Self {
            bytecode: bytecode.into(),
            suffix: request.suffix(
                &format!("pytest {}", outermost(&root.path, workspace).display()),
                &root.path,
            ),
            is_editable: shown.is_editable,
            has_examples: is_tracked(workspace, &root.folder.join(".hypothesis/examples"))?,
            bin: shown.bin,
            packages: shown.packages,
            python: python.program,
            fatal_files: Vec::new(),
            file_count: 0,
            may_fork: request.config.fork.unwrap_or(true),
            wanted: Wanted::default(),
            more_args: Vec::new(),
            is_uncaptured: false,
            args,
            root,
        })
    }

    /// Writes out what its commands need.
    pub fn prepare(&self, work_dir: &WorkDir) -> Result<()> {
        driver::install(work_dir)?;
        Ok(make_folders(&work_dir.out()?.join(&self.bytecode))?)
    }

    /// pytest's name for a test, with its file's path from the top of the tree.
    pub fn id(&self, name: &str) -> String {
        let (file, rest) = name.split_at(name.find("::").unwrap_or(name.len()));
        let is_whole_suite = matches!(file, "" | ".");
        let path = if is_whole_suite {
            self.root.path.join("pytest")
        } else {
            self.root.folder.join(file)
        };
        format!("{}{}{rest}", path.display(), self.suffix)
    }

    /// Runs the driver in a `mode`: `list`, `run`, `serve` or `probe`. `options` are more of the
    /// driver's own.
    pub fn command(&self, mode: &str, options: &[DriverOption]) -> Command {
        let root = &self.root;
        let driver = Path::new(OUT).join(driver::FOLDER).join("main.py");
        let mut command = Command::new([self.python.clone(), driver], &root.folder)
            .args([mode, "--top"])
            .arg(in_tree(Path::new("")))
            .arg("--bytecode")
            .arg(Path::new(OUT).join(&self.bytecode));
        if self.is_editable {
            command = command.arg("--site").arg(Path::new(OUT).join(driver::SITE));
        }
        for path in self.fatal_files.iter().chain(&root.inner) {
            command = command.arg("--skip").arg(path);
        }
        for (name, value) in options {
            command = command.arg(name).arg(value);
        }
        command = command
            .args(["--", "--rootdir=.", "--confcutdir=.", "--continue-on-collection-errors"])
            .args((root.path != root.folder).then(|| in_tree(&root.path)))
            .args(&self.args)
            .args(self.is_uncaptured.then_some("--capture=no"))
            .args(&self.more_args)
            .env("PYTHONDONTWRITEBYTECODE", "1");
        if self.is_uncaptured {
            command = command.env("PYTHONUNBUFFERED", "1");
        }
        if !self.has_examples {
            // What an earlier run of Hypothesis left in the checkout must not move a verdict.
            command =
                command.env("HYPOTHESIS_STORAGE_DIRECTORY", format!("{HOME}/.cache/hypothesis"));
        }
        Command { path: Some(self.bin.clone()), dumps_on_quit: true, ..command }
    }
}

/// Suites whose paths overlap may list the same test, and get the same answer here.
fn outermost(path: &Path, workspace: &Workspace) -> PathBuf {
    let paths = declared_paths(workspace);
    let is_claimed = |folder: &&Path| paths.len() > 1 && paths.iter().any(|path| path == folder);
    path.ancestors().filter(is_claimed).last().unwrap_or(path).into()
}
