//! What editors and people at a terminal use, through the real tools: `docs/daily.md`.
#![cfg(target_os = "linux")]

mod cargo_runner;
mod debugger;
mod go_exec;
mod guard;
mod watch;
mod worktree;

use std::io::{BufRead, BufReader, Lines, PipeReader};
use std::path::Path;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Repo, Run};

const LEVELS: [&str; 2] = ["--level=full", "--level=confined"];
const MANIFEST: &str = "[package]\nname = \"one\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";

/// One of the operator's own programs, started in the checkout with the gate on its `PATH`.
fn tool(repo: &Repo, words: &[&str]) -> Command {
    let path = [repo.gate.parent().unwrap().as_os_str(), &repo.env["PATH"]].join(":".as_ref());
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).env_clear().envs(&repo.env).env("PATH", path).current_dir(&repo.path);
    command
}

fn run_tool(repo: &Repo, words: &[&str]) -> Run {
    Run::new(&tool(repo, words).output().unwrap(), None)
}

fn read(file: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into()
}

/// A gate that goes on while the test talks to it.
struct Started {
    child: Child,
    lines: Lines<BufReader<PipeReader>>,
    /// Both streams, as far as they have been read.
    seen: String,
}

impl Started {
    /// It is ended after five minutes, so that a line which never comes fails the test.
    fn new(repo: &Repo, args: &[&str]) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let wrapper = Vec::from_iter(repo.wrapper.iter().map(|word| word.to_str().unwrap()));
        let mut command = tool(repo, &[&wrapper, &["timeout", "300", "gate"][..], args].concat());
        let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        Self { child, lines: BufReader::new(reader).lines(), seen: String::new() }
    }

    /// Reads on to a line that has these words, and returns all that it read.
    #[track_caller]
    fn until(&mut self, words: &str) -> String {
        let start = self.seen.len();
        for line in self.lines.by_ref().map(Result::unwrap) {
            self.seen += &format!("{line}\n");
            if line.contains(words) {
                return self.seen[start..].into();
            }
        }
        panic!("{words:?} never came:\n{}", self.seen);
    }

    fn terminate(&self) {
        kill(Pid::from_raw(self.child.id().try_into().unwrap()), Signal::SIGTERM).unwrap();
    }

    /// Waits for its end.
    fn finish(&mut self) -> Run {
        self.seen.extend(self.lines.by_ref().map(|line| line.unwrap() + "\n"));
        let code = self.child.wait().unwrap().code();
        Run { code, stdout: self.seen.clone(), stderr: String::new(), json: Default::default() }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.terminate();
            self.child.wait().unwrap();
        }
    }
}
