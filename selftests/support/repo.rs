use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::geteuid;
use tempfile::TempDir;

use super::Run;

pub const GATE: &str = env!("CARGO_BIN_EXE_gate");
/// An id that no account has.
const ORDINARY_USER: u32 = 4321;
/// What finds this machine's toolchains and keeps their caches warm.
const INHERITED: [&str; 5] = ["PATH", "GOCACHE", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_ROOT"];

pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub struct Repo {
    /// Holds the rest, and anything that must lie outside the checkout.
    pub scratch: TempDir,
    pub path: PathBuf,
    pub home: PathBuf,
    /// The operator's whole environment.
    pub env: BTreeMap<String, OsString>,
    /// Words before the gate on its command line.
    pub wrapper: Vec<OsString>,
    pub gate: PathBuf,
    /// Otherwise stored results are removed before each start, so that every test runs, and is traced
    /// as in a user's first run.
    pub keeps_results: bool,
}

impl Repo {
    /// A folder that is no repository.
    pub fn folder() -> Self {
        let is_contained = std::env::var_os("GATE_CONTAINED").is_some();
        assert!(
            is_contained,
            "these tests dial out and delete files; run them through selftests/contained.sh"
        );
        let scratch = tempfile::tempdir().unwrap();
        fs::set_permissions(&scratch, fs::Permissions::from_mode(0o755)).unwrap();
        let path = scratch.path().join("repo");
        let home = scratch.path().join("home");
        [&path, &home].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let mut env: BTreeMap<_, _> = INHERITED
            .iter()
            .filter_map(|name| Some((name.to_string(), std::env::var_os(name)?)))
            .collect();
        env.entry("RUSTUP_HOME".into())
            .or_insert(std::env::home_dir().unwrap().join(".rustup").into());
        env.insert("HOME".into(), home.clone().into());
        Self {
            scratch,
            path,
            home,
            env,
            wrapper: Vec::new(),
            gate: GATE.into(),
            keeps_results: false,
        }
    }

    pub fn new() -> Self {
        let repo = Self::folder();
        repo.git(&["init", "--quiet", "--initial-branch=main"]);
        repo
    }

    /// A repository with these files committed.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let repo = Self::new();
        files.iter().for_each(|(name, text)| repo.write(name, text));
        repo.commit();
        repo
    }

    /// The same, as the Go module `example.com/m`.
    pub fn go(files: &[(&str, &str)]) -> Self {
        Self::with(&[&[("go.mod", "module example.com/m\n\ngo 1.21\n")], files].concat())
    }

    /// A command suite with a test `NAME.sh` for each script. `config` comes first in its
    /// `gate.toml`.
    pub fn scripts(config: &str, scripts: &[(&str, &str)]) -> Self {
        let repo = Self::new();
        repo.write(
            "gate.toml",
            format!("{config}\n[[suite]]\nname = \"sh\"\nkind = \"command\"\nfiles = \"*.sh\"\n"),
        );
        scripts.iter().for_each(|(name, text)| {
            repo.write(format!("{name}.sh"), format!("#!/bin/bash\nset -eu\n{text}\n"))
        });
        repo.commit();
        repo
    }

    /// `name` is relative to the checkout, or absolute. A file that starts with `#!` is made
    /// executable.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let file = self.path.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, &contents).unwrap();
        if contents.as_ref().starts_with(b"#!") {
            fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    pub fn commit(&self) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=change"]);
    }

    pub fn git(&self, args: &[&str]) -> String {
        let settings = [
            "user.name=test",
            "user.email=test@gate.invalid",
            "protocol.file.allow=always",
            "safe.directory=*",
        ];
        let mut git = Command::new("git");
        git.env_clear().env("PATH", &self.env["PATH"]).current_dir(&self.path);
        let output = git
            .args(settings.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "git {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    /// Puts a folder first on the operator's `PATH`.
    pub fn prepend_path(&mut self, folder: &Path) {
        self.set_env("PATH", [folder.as_os_str(), &self.env["PATH"]].join(":".as_ref()));
    }

    /// Makes the operator an ordinary user, if the tests run as root. Call it after writing the
    /// files.
    pub fn leave_root(&mut self) {
        if !geteuid().is_root() || self.gate != Path::new(GATE) {
            return;
        }
        // The build's own folder may be closed to that user.
        self.gate = self.scratch.path().join("gate");
        assert_cmd::Command::new("cp").arg(GATE).arg(&self.gate).assert().success();
        let owner = format!("{ORDINARY_USER}:{ORDINARY_USER}");
        assert_cmd::Command::new("chown")
            .args(["-hR", &owner])
            .arg(self.scratch.path())
            .assert()
            .success();
        let user = [
            format!("--reuid={ORDINARY_USER}"),
            format!("--regid={ORDINARY_USER}"),
            "--clear-groups".into(),
        ];
        self.wrapper.splice(0..0, ["setpriv".into()].into_iter().chain(user).map(OsString::from));
        self.set_env("GOCACHE", std::env::temp_dir().join("ordinary-users-go-build"));
    }

    /// Runs `script` in a mount namespace of its own, where it may mount. It must end with `exec
    /// "$@"`.
    pub fn as_root_of_its_own(&mut self, script: &str) {
        let namespaces = if geteuid().is_root() { "-m" } else { "-Urm" };
        self.wrapper =
            ["unshare", namespaces, "bash", "-euc", script, "bash"].map(OsString::from).into();
    }

    /// The gate, ready to start in the checkout.
    pub fn command(&self, args: &[&str]) -> Command {
        if !self.keeps_results {
            self.remove_results();
        }
        let mut words = self.wrapper.iter().map(OsString::as_os_str).chain([self.gate.as_os_str()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(args).env_clear().envs(&self.env).current_dir(&self.path);
        command
    }

    /// The folder and its drafts stay, as another gate may be writing there.
    fn remove_results(&self) {
        let cache = self.env.get("XDG_CACHE_HOME").map_or(self.home.join(".cache"), PathBuf::from);
        let files = fs::read_dir(cache.join("gate/results")).into_iter().flatten().flatten();
        for file in files.filter(|file| !file.file_name().as_encoded_bytes().starts_with(b".")) {
            assert!(fs::remove_file(file.path()).is_ok() || !file.path().exists());
        }
    }

    /// The same repository, whose results are kept from one start to the next.
    pub fn keeping_results(self) -> Self {
        Self { keeps_results: true, ..self }
    }

    /// For checks on the exit code and the text.
    pub fn assert(&self, args: &[&str]) -> assert_cmd::assert::Assert {
        assert_cmd::Command::from_std(self.command(args)).assert()
    }

    /// Runs the gate with a JSON report.
    pub fn run(&self, args: &[&str]) -> Run {
        let folder = tempfile::tempdir_in(self.scratch.path()).unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        let report = folder.path().join("report.json");
        let output =
            self.command(&[&["--json", report.to_str().unwrap()], args].concat()).output().unwrap();
        Run::new(
            &output,
            fs::read(&report).ok().map(|bytes| serde_json::from_slice(&bytes).unwrap()),
        )
    }

    /// Runs a bash script with `gate exec`.
    pub fn exec(&self, script: &str) -> Run {
        self.run(&["exec", "--", "bash", "-euc", script])
    }
}
