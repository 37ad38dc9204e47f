//! Finds a command's [`Reads`]. A seccomp filter holds up each call that takes a path, and the
//! worker follows that path as the kernel is about to.
//!
//! No call is refused or changed. Whatever can't be followed makes the reads incomplete, and says
//! so.

pub mod calls;
pub mod places;
mod programs;
mod view;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::errno::Errno;

use crate::layout::Layout;
use crate::reads::{Reads, Use};
use crate::seccomp::caller::Caller;
use crate::spec::Spec;
use calls::{Argument, Meaning};
use places::Places;
use view::{UNREADABLE, Unseen, View};

const MOST_PATHS: usize = 200_000;
/// Linux runs a script whose interpreter is a script, this many deep.
const MOST_INTERPRETERS: usize = 6;
/// A command that waited for the tracer for more than one part in so many of its time was slowed.
const LEAST_SHARE: u32 = 50;

/// Gathers the reads of one command.
pub struct Tracer {
    places: Places,
    reads: Reads,
    /// The kernel numbers a filter's calls one after another.
    last_call: Option<u64>,
    /// That of the last caller, which is most often the next.
    view: Option<View>,
    started: Instant,
    /// The time spent on its calls.
    busy: Duration,
    /// A process asked for a seccomp listener of its own, which this one denies it.
    pub is_in_the_way: bool,
}

impl Tracer {
    /// One that has seen nothing.
    pub fn new(places: Places) -> Self {
        Self {
            places,
            reads: Reads::default(),
            last_call: None,
            view: None,
            started: Instant::now(),
            busy: Duration::ZERO,
            is_in_the_way: false,
        }
    }

    /// Takes note of a waiting call, which may be any that the filter holds.
    pub fn note(&mut self, caller: &Caller) {
        let start = Instant::now();
        self.count(caller);
        // A caller that was ended meanwhile has learned nothing.
        if self.reads.unseen.is_none() || caller.number() == libc::SYS_seccomp {
            let unseen = self.follow(caller).err().filter(|_| caller.is_waiting());
            self.reads.unseen = self.reads.unseen.take().or(unseen.map(String::from));
        }
        self.busy += start.elapsed();
    }

    /// Only checks that no call has gone missing. One does when a signal comes before the worker has
    /// taken it, and it may then fail with EINTR.
    pub fn count(&mut self, caller: &Caller) {
        let last = self.last_call.replace(caller.id());
        self.reads.was_disturbed |= last.is_some_and(|last| last.wrapping_add(1) != caller.id());
    }

    /// Adds what another tracer saw of the same command.
    pub fn add(&mut self, reads: Reads) {
        self.reads.extend(reads);
    }

    /// All that it has seen.
    pub fn finish(self) -> Reads {
        Reads { was_slowed: self.busy * LEAST_SHARE > self.started.elapsed(), ..self.reads }
    }

    /// What it takes to start a command. Call it in the command's rootfs.
    pub fn of_launch(mut self, layout: &Layout, spec: &Spec) -> Reads {
        let mut follow = || {
            let view = View::of("/proc/self".into())?;
            // Its files would not be told from the sandbox's own.
            if !layout.mounts.iter().all(|mount| view.has_no_links(&mount.at)) {
                return Err("was shown a folder through a link");
            }
            let cwd = self.path(&view, Path::new("/"), &spec.cwd, Use::Examine)?;
            let cwd = cwd.ok_or("started in /proc")?;
            let name = spec.argv.first().map_or(Path::new(""), Path::new);
            if name.as_os_str().as_bytes().contains(&b'/') {
                return self.run(&view, &cwd, name);
            }
            let search = spec.env.get(OsStr::new("PATH"));
            let mut folders = search.into_iter().flat_map(std::env::split_paths);
            folders.try_for_each(|folder| self.run(&view, &cwd, &folder.join(name)))
        };
        let unseen = follow().err().map(String::from);
        Reads { unseen, ..self.reads }
    }

    fn follow(&mut self, caller: &Caller) -> Result<(), Unseen> {
        match calls::meaning(caller) {
            Meaning::Nothing => Ok(()),
            Meaning::Hides(why) => Err(why),
            Meaning::JoinsNamespace => {
                self.view = None;
                Ok(())
            }
            Meaning::WantsListener => {
                self.is_in_the_way = true;
                Ok(())
            }
            Meaning::Uses(arguments) => {
                let process = caller.proc("");
                let last = self.view.take().filter(|view| view.process == process);
                let view = last.map_or_else(|| View::of(process), Ok)?;
                arguments.iter().try_for_each(|argument| self.argument(caller, &view, argument))?;
                self.view = Some(view);
                Ok(())
            }
        }
    }

    fn argument(&mut self, caller: &Caller, view: &View, of: &Argument) -> Result<(), Unseen> {
        let path = match of.path(caller) {
            Ok(path) => path,
            // The kernel can't read it either.
            Err(Errno::EFAULT) => return Ok(()),
            Err(_) => return Err(UNREADABLE),
        };
        // Whatever a descriptor leads to was opened by its path before.
        if path.as_os_str().is_empty() && of.how == Use::Examine {
            return Ok(());
        }
        let start = match of.folder(caller) {
            _ if path.is_absolute() => Some(PathBuf::from("/")),
            Some(folder) => view.place_of(format!("fd/{folder}"))?,
            None => view.place_of("cwd")?,
        };
        match start {
            Some(start) if of.runs => self.run(view, &start, &path),
            Some(start) => self.path(view, &start, &path, of.how).map(drop),
            None => Ok(()),
        }
    }

    /// The kernel opens a program's interpreter with no call of the command's.
    fn run(&mut self, view: &View, start: &Path, program: &Path) -> Result<(), Unseen> {
        let mut next = self.path(view, start, program, Use::Open)?;
        for _ in 0..MOST_INTERPRETERS {
            let Some(real) = next else { break };
            let Some(interpreter) = programs::interpreter(view, &real)? else { break };
            if interpreter.is_relative() {
                return Err("ran a program that names its interpreter by a relative path");
            }
            next = self.path(view, start, &interpreter, Use::Open)?;
        }
        Ok(())
    }

    /// Notes a path and each link on the way. Returns where it leads, unless that is in `/proc`.
    fn path(
        &mut self,
        view: &View,
        start: &Path,
        path: &Path,
        how: Use,
    ) -> Result<Option<PathBuf>, Unseen> {
        let Self { places, reads, .. } = self;
        let mut passed = |step: &Path| places.add(step, Use::Examine, &mut reads.paths);
        let real = view.follow(start, path, how != Use::Move, &mut passed)?;
        real.iter().for_each(|real| places.add(real, how, &mut reads.paths));
        if reads.paths.len() > MOST_PATHS { Err("used too many files to list") } else { Ok(real) }
    }
}
