//! Finds the Python that a suite runs with. Every command of the gate pays for this, so answers are
//! kept.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gate_suite::{Key, Stamp, Workspace, digest, output_of, real_program};
use serde::{Deserialize, Serialize};
use tracing::debug;

const ENVIRONMENTS: [&str; 2] = [".venv", "venv"];
const LEAST_VERSION: (u32, u32) = (3, 8);
/// What version managers read, in the project's folder and those above it, and in HOME.
const VERSION_FILES: [&str; 5] =
    [".python-version", ".tool-versions", "mise.toml", ".mise.toml", ".config/mise/config.toml"];
/// With `-I -S` it reads no setting of the operator's, and runs no code that a package installed.
const INSPECT_SCRIPT: &str = "import json, os, site, sys
print(json.dumps(dict(executable=sys.executable, started_as=sys.executable,
    prefix=sys.base_prefix, version=sys.version_info[:3],
    library=os.path.dirname(os.__file__), packages=site.getsitepackages(),
    user_base=site.getuserbase(), user_packages=site.getusersitepackages())))";

/// A Python that a suite can run with.
pub struct Interpreter {
    /// What to run. In a virtual environment it is a link, which must not be resolved.
    pub program: PathBuf,
    /// The virtual environment that it belongs to.
    pub environment: Option<PathBuf>,
    /// The installation behind it.
    pub base: Installation,
}

/// What a Python says about itself. Its prefix is never a virtual environment's.
#[derive(Serialize, Deserialize)]
pub struct Installation {
    /// The real file, with links followed.
    pub executable: PathBuf,
    /// The same, with no link followed.
    started_as: PathBuf,
    /// `sys.base_prefix`.
    pub prefix: PathBuf,
    /// Major, minor and patch.
    pub version: (u32, u32, u32),
    /// The standard library.
    pub library: PathBuf,
    /// Its `site-packages` folders.
    pub packages: Vec<PathBuf>,
    /// Where `pip install --user` puts things.
    pub user_base: PathBuf,
    /// The `site-packages` under `user_base`.
    pub user_packages: PathBuf,
}

/// The virtual environment in this folder of the checkout, ignored or not. On an image there is
/// none, since it would be the machine's.
pub fn environment_in(workspace: &Workspace, folder: &Path) -> Option<PathBuf> {
    environment_at(&workspace.project.top.join(folder)).filter(|_| workspace.host.image.is_none())
}

/// The same for a folder of the host.
pub fn environment_at(folder: &Path) -> Option<PathBuf> {
    let places = ENVIRONMENTS.map(|name| folder.join(name));
    places.into_iter().find(|place| place.join("pyvenv.cfg").is_file())
}

/// A value from a virtual environment's `pyvenv.cfg`.
pub fn venv_setting(environment: &Path, name: &str) -> Result<Option<String>> {
    let file = environment.join("pyvenv.cfg");
    let text =
        std::fs::read_to_string(&file).with_context(|| format!("read {}", file.display()))?;
    let mut pairs = text.lines().filter_map(|line| line.split_once('='));
    Ok(pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().into()))
}

impl Interpreter {
    /// That of the nearest virtual environment at or above `folder`, or else the operator's.
    pub fn find(workspace: &Workspace, folder: &Path) -> Result<Self> {
        let program = match folder.ancestors().find_map(|folder| environment_in(workspace, folder))
        {
            Some(environment) => environment.join("bin/python"),
            None => operators_python(workspace)?,
        };
        debug!("the Python for ./{} is {}", folder.display(), program.display());
        Self::at(workspace, program)
    }

    /// The interpreter that `program` starts. It fails if that is too old.
    pub fn at(workspace: &Workspace, program: PathBuf) -> Result<Self> {
        let environment = environment_of(&program);
        let base = match environment {
            Some(environment) => base_of(environment, &program)?,
            None => program.clone(),
        };
        let base = inspect(workspace, &base)?;
        let (major, minor, _) = base.version;
        let (least_major, least_minor) = LEAST_VERSION;
        let name = program.display();
        ensure!(
            (major, minor) >= LEAST_VERSION,
            "{name} is Python {major}.{minor}; install {least_major}.{least_minor} or newer"
        );
        match environment {
            Some(environment) => Ok(Self { environment: Some(environment.into()), program, base }),
            // It is a script that starts an environment's Python.
            None if environment_of(&base.started_as).is_some() => {
                debug!("{name} starts {}, which is used instead", base.started_as.display());
                Self::at(workspace, base.started_as)
            }
            None => Ok(Self { environment: None, program: base.executable.clone(), base }),
        }
    }
}

/// The virtual environment whose `bin` holds this program.
fn environment_of(program: &Path) -> Option<&Path> {
    program.ancestors().nth(2).filter(|folder| folder.join("pyvenv.cfg").is_file())
}

/// The Python that a virtual environment was made from.
fn base_of(environment: &Path, program: &Path) -> Result<PathBuf> {
    let broken = || {
        format!("the Python that {} was made from is gone; make it again", environment.display())
    };
    let base = program.canonicalize().with_context(broken)?;
    if !base.starts_with(environment.canonicalize()?) {
        return Ok(base);
    }
    // The program is a copy, so only the settings say where it came from.
    let setting = |name| venv_setting(environment, name);
    let home = PathBuf::from(setting("home")?.with_context(broken)?);
    let version = setting("version")?.or(setting("version_info")?).unwrap_or_default();
    let short: Vec<_> = version.split('.').take(2).collect();
    let names = [format!("python{}", short.join(".")), "python3".into()];
    names.iter().find_map(|name| home.join(name).canonicalize().ok()).with_context(broken)
}

/// The `python3` of the operator's shell. It may be a version manager's, which is slow to ask, so
/// the answer is kept until anything that a manager reads changes.
fn operators_python(workspace: &Workspace) -> Result<PathBuf> {
    let host = workspace.host;
    let also = if host.image.is_some() { "" } else { ", and the project has no .venv" };
    let found = host
        .which("python3")
        .with_context(|| format!("`python3` is not on PATH{also}; install Python and pytest"))?;
    let manager = found.ancestors().nth(2).unwrap_or(&found);
    let project = workspace.project.path();
    let folders = project.ancestors().chain(host.home.as_deref());
    let files = folders.flat_map(|folder| VERSION_FILES.map(|name| folder.join(name)));
    let stamps: Vec<_> = files
        .chain(["version", "versions"].map(|name| manager.join(name)))
        .map(|file| Stamp::of(&file))
        .collect();
    let is_managers =
        |name: &str| ["PYENV", "ASDF", "MISE", "PATH"].iter().any(|start| name.starts_with(start));
    let variables: Vec<_> =
        host.env.iter().filter(|(name, _)| is_managers(&name.to_string_lossy())).collect();
    let file = workspace.work_dir.path.join("python-shim");
    let key = Key::of(&(&found, stamps, variables));
    if let Some(program) = key.recall::<PathBuf>(&file).filter(|program| program.is_file()) {
        return Ok(program);
    }
    let program = real_program(workspace, "python3")?.with_context(|| {
        let shim = found.display();
        format!("{shim} leads to no Python; install the version that the project selects")
    })?;
    // What was found is cheap to find again, and a manager may yet be installed behind it.
    key.only_if(program != found).remember(&file, &program)?;
    Ok(program)
}

/// Runs a Python on the host to learn where its files are.
fn inspect(workspace: &Workspace, python: &Path) -> Result<Installation> {
    // It is about to run outside the sandbox, which the project's own files never do.
    let real = python.canonicalize().with_context(|| format!("find {}", python.display()))?;
    let is_projects =
        real.strip_prefix(&workspace.project.top).is_ok_and(|file| workspace.snapshot.has(file));
    ensure!(
        !is_projects,
        "{} is part of the project; use a Python that is installed elsewhere",
        real.display()
    );
    let host = workspace.host;
    let file = workspace.cache.root.join("pythons").join(digest(&python));
    let key = Key::of(&(Stamp::of(python), &host.home, host.var("PYTHONUSERBASE"), INSPECT_SCRIPT));
    if let Some(known) =
        key.recall::<Installation>(&file).filter(|known| known.executable.is_file())
    {
        return Ok(known);
    }
    let answer =
        output_of(host.command(python).args(["-I", "-S", "-c", INSPECT_SCRIPT]).current_dir("/"));
    let read = answer.and_then(|answer| Ok(serde_json::from_slice::<Installation>(&answer)?));
    let mut installation =
        read.with_context(|| format!("{} does not work; install Python 3", python.display()))?;
    for path in [&mut installation.executable, &mut installation.prefix, &mut installation.library]
    {
        *path = path.canonicalize().with_context(|| format!("find {}", path.display()))?;
    }
    // A script that stands for Python may choose another one next time.
    key.only_if(real == installation.executable).remember(&file, &installation)?;
    Ok(installation)
}
