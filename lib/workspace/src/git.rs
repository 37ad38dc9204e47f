//! The gate's own calls to git, which the operator's variables, config and hooks can't steer.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::host::{Host, OUTSIDE_FLAG};
use crate::process::{output_of, run};

/// The git program that the gate runs.
#[derive(Clone, Debug)]
pub struct Git {
    program: PathBuf,
    /// On an image, the gate's binary, which starts the program outside it.
    through: Option<PathBuf>,
    /// The operator's variables that lead git to their config.
    config_variables: Arc<BTreeMap<OsString, OsString>>,
}

/// Where a repository keeps things.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The program to run on it.
    pub git: Git,
    /// The top of its working tree.
    pub top: PathBuf,
    /// Its own `.git` folder, which has HEAD and the index.
    pub git_dir: PathBuf,
    /// The folder with its objects and refs, which its linked worktrees share.
    pub common_dir: PathBuf,
    /// `sha1` or `sha256`.
    pub object_format: String,
}

impl Git {
    /// Prefers the system's git to one on the operator's `PATH`.
    pub fn find(host: &Host) -> Result<Self> {
        let git = host.image.as_ref().map(|image| image.git.clone()).or_else(|| Self::shown(host));
        let program = git.context("git is not installed; install it with your package manager")?;
        let mut variables = host.env.clone();
        variables.retain(|name, _| {
            name == "HOME"
                || name == "XDG_CONFIG_HOME"
                || name.as_bytes().starts_with(b"GIT_CONFIG_")
        });
        let through = host.image.as_ref().map(|_| host.gate.clone());
        Ok(Self { program, through, config_variables: variables.into() })
    }

    /// The git that tests get. An image may have none.
    pub fn shown(host: &Host) -> Option<PathBuf> {
        Host::system_program("git").or_else(|| host.which("git"))
    }

    /// Its path on the host.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// The operator's global attributes file, given the value of `core.attributesFile`.
    pub(crate) fn attributes_file(&self, setting: Option<&OsStr>) -> Option<PathBuf> {
        let folder = |name: &str| {
            self.config_variables
                .get(OsStr::new(name))
                .filter(|it| !it.is_empty())
                .map(PathBuf::from)
        };
        let Some(file) = setting.map(Path::new) else {
            let config = folder("XDG_CONFIG_HOME").or(folder("HOME").map(|it| it.join(".config")));
            return Some(config?.join("git/attributes"));
        };
        file.strip_prefix("~").map_or(Some(file.into()), |rest| Some(folder("HOME")?.join(rest)))
    }

    /// A git command for one repository. With its folders given, git searches for nothing and skips
    /// its check of their owner.
    pub fn command(&self, git_dir: &Path, top: &Path) -> Command {
        let mut command = self.clean_command(top);
        command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", top);
        command
    }

    fn clean_command(&self, folder: &Path) -> Command {
        let mut command = Command::new(self.through.as_ref().unwrap_or(&self.program));
        if self.through.is_some() {
            command.arg(OUTSIDE_FLAG).arg(&self.program);
        }
        command.env_clear().current_dir(folder).stdin(Stdio::null());
        command.envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_ATTR_NOSYSTEM", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_LAZY_FETCH", "1"),
            ("GIT_ALLOW_PROTOCOL", "none"),
            ("PATH", "/usr/bin:/bin"),
        ]);
        command.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]);
        command
    }

    /// The repository whose top is `folder`. None if it has no `.git`, or an empty one.
    pub fn open(&self, folder: &Path) -> Result<Option<Repository>> {
        let dot_git = folder.join(".git");
        if !dot_git.join("HEAD").exists()
            && !dot_git.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
        {
            return Ok(None);
        }
        let asked = ["--absolute-git-dir", "--git-common-dir", "--show-object-format"];
        let ask = |flags: &[&str]| {
            let mut answer = output_of(self.command(&dot_git, folder).arg("rev-parse").args(flags))
                .with_context(|| format!("read the git repository at {}", folder.display()))?;
            answer.pop();
            anyhow::Ok(answer)
        };
        let mut answers: Vec<_> =
            ask(&asked)?.split(|byte| *byte == b'\n').map(Vec::from).collect();
        // A path has a newline in it.
        if answers.len() > asked.len() {
            answers = asked.iter().map(|flag| ask(&[flag])).collect::<Result<_>>()?;
        }
        let mut answers = answers.iter().map(|answer| OsStr::from_bytes(answer));
        let mut next = || answers.next().context("git rev-parse said too little");
        Ok(Some(Repository {
            git: self.clone(),
            top: folder.into(),
            git_dir: folder.join(next()?),
            common_dir: folder.join(next()?),
            object_format: next()?.to_string_lossy().into(),
        }))
    }

    /// An empty repository at `git_dir`, through which git can list a folder that has none.
    pub fn empty_repository(&self, git_dir: &Path, folder: &Path) -> Result<Repository> {
        if !git_dir.join("HEAD").exists() {
            output_of(
                self.clean_command(folder)
                    .args(["init", "--quiet", "--bare", "--template="])
                    .arg(git_dir),
            )?;
        }
        Ok(Repository {
            git: self.clone(),
            top: folder.into(),
            git_dir: git_dir.into(),
            common_dir: git_dir.into(),
            object_format: "sha1".into(),
        })
    }
}

impl Repository {
    /// A git command for this repository, with no arguments yet.
    pub fn command(&self) -> Command {
        self.git.command(&self.git_dir, &self.top)
    }

    /// The same, but it reads the operator's config too. Use it only to ask what that says.
    pub(crate) fn as_operator(&self) -> Command {
        let mut command = self.command();
        command.env_remove("GIT_CONFIG_NOSYSTEM").envs(&*self.git.config_variables);
        command
    }

    /// The start of a config file for another repository that is to hold the same objects.
    pub(crate) fn format_config(&self) -> String {
        match self.object_format.as_str() {
            "sha1" => "[core]\n\trepositoryformatversion = 0\n".into(),
            format => format!(
                "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = {format}\n"
            ),
        }
    }

    /// Runs git and returns its standard output. Any exit code but 0 is an error.
    pub fn output(&self, args: &[&str]) -> Result<Vec<u8>> {
        output_of(self.command().args(args))
    }

    /// Runs git with these arguments through [`ask`].
    pub fn ask<A: AsRef<OsStr>>(&self, args: &[A]) -> Result<Option<String>> {
        ask(self.command().args(args))
    }

    /// The id of the commit that `rev` names.
    pub fn commit(&self, rev: &str) -> Result<Option<String>> {
        self.object(&format!("{rev}^{{commit}}"))
    }

    /// The id of the object that `name` names, if there is one.
    pub(crate) fn object(&self, name: &str) -> Result<Option<String>> {
        self.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", name])
    }
}

/// Runs a git command that answers with exit 1 when there is nothing, which gives None.
pub fn ask(command: &mut Command) -> Result<Option<String>> {
    let output = run(command)?;
    match output.status.code() {
        Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim_end().into())),
        Some(1) => Ok(None),
        _ => bail!("git: {}", String::from_utf8_lossy(&output.stderr).trim()),
    }
}

/// A nameless file in `folder` that holds these bytes, to be a command's standard input.
pub fn input(folder: &Path, bytes: &[u8]) -> Result<File> {
    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

/// The entries of output that git wrote with `-z`.
pub fn entries(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
}

/// Splits `DETAILS<tab>PATH`.
pub fn split_entry(entry: &[u8]) -> (&[u8], &[u8]) {
    entry
        .iter()
        .position(|byte| *byte == b'\t')
        .map_or((&[], entry), |tab| (&entry[..tab], &entry[tab + 1..]))
}
