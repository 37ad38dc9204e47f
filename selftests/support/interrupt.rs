//! Watches a gate whose tests never end by themselves.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Repo;

impl Repo {
    /// Interrupts the gate once it has printed all of `awaited`, and returns what it printed. It
    /// fails if the run was over by then.
    #[track_caller]
    pub fn interrupt_after(&self, args: &[&str], awaited: &[&str]) -> String {
        let mut gate = self.command(args).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(gate.stdout.take().unwrap());
        let mut text = String::new();
        let has_all = |text: &str| awaited.iter().all(|words| text.contains(words));
        while !has_all(&text) && output.read_line(&mut text).unwrap() > 0 {}
        kill(Pid::from_raw(gate.id().try_into().unwrap()), Signal::SIGTERM).unwrap();
        while output.read_line(&mut text).unwrap() > 0 {}
        gate.wait().unwrap();
        let is_cut_short = text.contains("INTERRUPTED: 0 passed, 0 failed");
        assert!(has_all(&text) && is_cut_short, "it waited for {awaited:?} in:\n{text}");
        text
    }
}
