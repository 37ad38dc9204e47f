//! `gate watch`: starts `gate run` with the same words, and again whenever the tree has changed.
//!
//! The system says when something happens in a folder of the tree. Only a file that a snapshot would
//! copy counts as a change.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use gate_workspace::cache::{Cache, Stamp, WorkDir};
use gate_workspace::host::real_path;
use gate_workspace::project::Project;
use gate_workspace::tree::Watched;
use gate_workspace::usage;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::fstat;
use nix::unistd::Pid;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use crate::cli::{self, Cli};
use crate::exit;
use crate::invocation::Invocation;

/// An editor saves in several steps, and git changes many files at once.
const SETTLING: Duration = Duration::from_millis(100);
/// How often a run is asked whether it has ended.
const WHILE_RUNNING: Duration = Duration::from_millis(50);

/// Ends only by a signal, or by trouble of its own.
pub fn run(invocation: &Invocation) -> Result<u8> {
    let Invocation { flags, operator, terminal, .. } = invocation;
    if flags.rev.is_some() || flags.live {
        return Err(usage("`gate watch` runs hermetic tests on your edits; drop --rev and --live"));
    }
    let project = Project::find(operator.host)?;
    let mut work_dir = Cache::open(operator.host, &project.top)?.work_dir(&project.top, "watch")?;
    let watched = watch(invocation, &project, &work_dir);
    work_dir.release().iter().for_each(|warning| terminal.say(&terminal.style.warning(warning)));
    watched.map(|()| exit::GREEN)
}

fn watch(invocation: &Invocation, project: &Project, work_dir: &WorkDir) -> Result<()> {
    let Invocation { operator, terminal, .. } = invocation;
    let words = as_a_run(std::env::args_os().collect())?;
    // By its path, as a switch of branches may make it anew.
    let folder = std::env::current_dir()?;
    let start = || {
        let mut gate = Command::new(&operator.host.gate);
        gate.args(&words[1..]).current_dir(&folder).stdin(Stdio::null());
        gate.spawn().map(Running).context("start a run")
    };
    let (sender, wakes) = mpsc::channel();
    let cancel = operator.cancel.as_fd().try_clone_to_owned()?;
    let on_cancel = sender.clone();
    // It ends with the process.
    thread::spawn(move || {
        while poll(&mut [PollFd::new(cancel.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)
            .is_err()
        {}
        on_cancel.send(())
    });
    let mut tree = Tree { invocation, project, work_dir, sender, watching: None };
    let mut tested = tree.state()?;
    let mut running = Some(start()?);
    let mut named = BTreeSet::new();
    loop {
        let is_woken = wait(&wakes, running.is_some());
        if operator.cancel.is_set() {
            return Ok(());
        }
        if let Some(Running(child)) = &mut running
            && child.try_wait()?.is_some()
        {
            running = None;
            terminal.say(&terminal.style.faint("Waiting for a change; Ctrl-C stops."));
        }
        if !is_woken {
            continue;
        }
        let now = tree.state()?;
        let is_new = |file: &&PathBuf| now.get(*file) != tested.get(*file);
        let line_for = |file: &Path| {
            let name = file.strip_prefix(&project.top).unwrap_or(file).to_string_lossy();
            format!("\n{} changed", gate_formats::one_line(&name, usize::MAX))
        };
        // A file that has got the line about itself is a copy of the output, as `tee` makes.
        let is_a_log = |file: &&PathBuf| {
            let line = line_for(file) + "\n";
            named.contains(*file)
                && std::fs::read(file).is_ok_and(|it| String::from_utf8_lossy(&it).contains(&line))
        };
        let mut new = now.keys().chain(tested.keys()).filter(is_new);
        let Some(changed) = new.find(|file| !is_a_log(file)).cloned() else { continue };
        let line = line_for(&changed);
        named.insert(changed);
        drop(running.take());
        terminal.say(&terminal.style.strong(&line));
        tested = now;
        running = Some(start()?);
    }
}

/// Returns whether anything has happened.
fn wait(wakes: &Receiver<()>, is_running: bool) -> bool {
    let is_woken =
        if is_running { wakes.recv_timeout(WHILE_RUNNING).is_ok() } else { wakes.recv().is_ok() };
    if is_woken {
        thread::sleep(SETTLING);
        wakes.try_iter().for_each(drop);
    }
    is_woken
}

/// The command line with `run` for `watch`. A flag's value or a filter may be that word too.
fn as_a_run(words: Vec<OsString>) -> Result<Vec<OsString>> {
    let replaced = |place: usize| [&words[..place], &["run".into()], &words[place + 1..]].concat();
    let is_a_run = |words: &Vec<OsString>| {
        Cli::try_parse_from(words)
            .is_ok_and(|cli| matches!(cli.command, Some(cli::Command::Run(_))))
    };
    let places = (1..words.len()).filter(|place| words[*place] == "watch");
    places.map(replaced).find(is_a_run).context("the command line has no `watch`")
}

/// A run, which is cut short when it is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // Until it is waited for, its id is no other process's. If it can't be ended, it is over.
        if let (Ok(None), Ok(id)) = (self.0.try_wait(), self.0.id().try_into())
            && kill(Pid::from_raw(id), Signal::SIGTERM).is_ok()
        {
            drop(self.0.wait());
        }
    }
}

/// Each comes with its inode: one that was made anew needs a new watch.
type Folders = BTreeSet<(PathBuf, Option<u64>)>;

/// The checkout, and the watch on its folders.
struct Tree<'a> {
    invocation: &'a Invocation<'a>,
    project: &'a Project,
    work_dir: &'a WorkDir,
    sender: Sender<()>,
    watching: Option<(Folders, RecommendedWatcher)>,
}

impl Tree<'_> {
    /// The stamp of each file. Any later change wakes the sender's other end.
    fn state(&mut self) -> Result<BTreeMap<PathBuf, Stamp>> {
        let Invocation { flags, operator, .. } = self.invocation;
        let on_host = |file: &PathBuf| real_path(operator.host.cwd.join(file));
        let config = flags.config.as_ref().map(on_host);
        loop {
            let Watched { mut files, mut folders } = Watched::find(self.project, self.work_dir)?;
            folders.extend(config.as_ref().map(|file| file.with_file_name("")));
            let inode = |folder: &PathBuf| folder.metadata().ok().map(|found| found.ino());
            let folders = folders.iter().map(|folder| (folder.clone(), inode(folder))).collect();
            if self.watching.as_ref().is_none_or(|(known, _)| *known != folders) {
                let watcher = self.watcher(&folders).context("watch the project's folders")?;
                self.watching = Some((folders, watcher));
                // A file may have come before its folder was watched.
                continue;
            }
            // What a run writes must not start the next.
            let reports = [&flags.json, &flags.junit, &flags.html, &flags.cover];
            let reports: Vec<_> = reports.into_iter().flatten().map(on_host).collect();
            let streams = [fstat(io::stdout())?, fstat(io::stderr())?];
            files.extend(config);
            let stamped = files.into_iter().filter_map(|file| {
                let found = nix::sys::stat::stat(&file).ok()?;
                let is_a_log =
                    streams.iter().any(|it| (it.st_dev, it.st_ino) == (found.st_dev, found.st_ino));
                let is_a_draft = reports.iter().any(|report| is_draft_of(&file, report));
                (!is_a_log && !is_a_draft && !reports.contains(&file)).then(|| (file, found.into()))
            });
            return Ok(stamped.collect());
        }
    }

    fn watcher(&self, folders: &Folders) -> Result<RecommendedWatcher> {
        let sender = self.sender.clone();
        let mut watcher =
            notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                // After an error something may have been missed. With no receiver, the watch is over.
                if !event.is_ok_and(|event| event.kind.is_access()) {
                    sender.send(()).unwrap_or_default();
                }
            })?;
        let mut paths = watcher.paths_mut();
        for (folder, _) in folders {
            match paths.add(folder, RecursiveMode::NonRecursive) {
                Err(_) if !folder.is_dir() => {}
                added => added?,
            }
        }
        paths.commit()?;
        Ok(watcher)
    }
}

/// A report is written to a temporary file beside it, which is then renamed.
fn is_draft_of(file: &Path, report: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    file.parent() == report.parent() && name.starts_with(b".gate-")
}
