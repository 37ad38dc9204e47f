//! The machine that was requested: how it differs in each call.

use std::io;
use std::path::{Path, PathBuf};

use gate_sandbox::paths::OUT;
use gate_sandbox::ptrace::CallInfo;
use nix::errno::Errno;
use nix::unistd::Pid;

use super::call::{After, Call, Memory};
use super::calls::{Kind, MAKE_A_FOLDER, Named};
use super::clock::{self, Clock};
use super::folders::{self, Listings};
use super::log::Log;
use super::programs::{Found, Programs};
use super::redirect::Redirects;
use super::registers::ARCHITECTURE;
use super::{kernel_files, tree, user};
use crate::request::Request;

const CLOSED: &str = "a process or a folder is closed to the tracer";

/// Decides each call, and logs what it sees.
pub struct Machine<'a> {
    request: &'a Request,
    pub log: Log<'a>,
    clock: Clock,
    programs: Programs<'a>,
    listings: Listings,
    redirects: Option<Redirects>,
    /// The real folder of the builds' output, if the command is watched.
    output: Option<PathBuf>,
}

impl<'a> Machine<'a> {
    /// Call it just before the command starts.
    pub fn new(request: &'a Request, log: Log<'a>) -> anyhow::Result<Self> {
        let clock = Clock::new(request.clock_ahead)?;
        let programs = Programs::new(&request.programs);
        let redirects = request.redirect.as_deref().map(Redirects::new).transpose()?;
        let output = request.watch_tree.then(tree::output).flatten();
        Ok(Self { request, log, clock, programs, listings: Listings::default(), redirects, output })
    }

    /// Changes a call that is about to be made. It may be asked twice about one.
    pub fn enter(&mut self, call: &mut Call, kind: Kind) {
        let changed = self.change(call, kind);
        self.note(changed);
    }

    /// Gives the result of a call that has returned.
    pub fn leave(&mut self, call: &Call, result: i64) -> i64 {
        match call.after {
            After::Give(other) if result >= 0 => return other,
            After::MoveTimes(address, offsets) if result == 0 => {
                let moved = self.clock.move_file_times(call.memory, address, offsets);
                self.note(moved.map_err(Into::into));
            }
            After::ChangeOwner(address) if result == 0 => {
                self.note(user::change_owner(call.memory, address).map_err(Into::into));
            }
            _ => {}
        }
        result
    }

    /// Prepares a program that has just been loaded.
    pub fn loaded(&mut self, thread: Pid, info: &CallInfo) {
        if info.architecture != ARCHITECTURE {
            self.log.unreached("a 32-bit program ran");
        } else if self.request.clock_ahead > 0 {
            match clock::hide_shortcuts(Memory(thread), info.stack) {
                Ok(true) | Err(Errno::ESRCH) => {}
                _ => self.log.unreached("a program can read the clock without asking the kernel"),
            }
        }
    }

    /// A call that can't be changed is made as it is.
    fn note(&mut self, outcome: io::Result<()>) {
        let Err(error) = outcome else { return };
        match error.raw_os_error().map(Errno::from_raw) {
            // The thread has gone, or the kernel will find the same fault in the call.
            Some(
                Errno::ESRCH
                | Errno::EFAULT
                | Errno::EINVAL
                | Errno::ENAMETOOLONG
                | Errno::ENOENT
                | Errno::ENOTDIR,
            ) => {}
            Some(Errno::EPERM | Errno::EACCES) => self.log.unreached(CLOSED),
            _ => self.log.unreached(&format!("the tracer could not change a call: {error}")),
        }
    }

    fn change(&mut self, call: &mut Call, kind: Kind) -> io::Result<()> {
        if let Kind::Look(_, Some((argument, offsets))) | Kind::LookAtOpen((argument, offsets)) =
            kind
            && self.request.clock_ahead > 0
        {
            call.after = After::MoveTimes(call.arguments[argument], offsets);
        }
        if self.request.ordinary_user {
            user::watch_owner(call, kind);
        }
        if self.request.watch_tree {
            self.watch(call, kind)?;
        }
        if let Some(redirects) = &self.redirects {
            return redirects.apply(call, kind, &mut self.log);
        }
        match kind {
            Kind::Exec(named) => {
                let (folder, path) = read_name(call, named)?;
                self.programs.exec(call, folder, &path, named.path, &mut self.log)?;
            }
            Kind::Open(named) => self.find(call, named, true)?,
            Kind::Look(named, _) => self.find(call, named, false)?,
            Kind::LookAtOpen(_) | Kind::Use(_) | Kind::Address => {}
            Kind::List if !self.request.reorder_folders && self.request.programs.is_empty() => {}
            Kind::List => self.listings.answer(call, |folder, entries| {
                if self.request.reorder_folders {
                    folders::reverse(entries);
                }
                self.programs.arrange(folder, entries) || self.request.reorder_folders
            })?,
            Kind::ReadUser => call.answer = Some(user::NOBODY.into()),
            Kind::ReadClock => self.clock.tell(call)?,
            Kind::ReadTimeOfDay => self.clock.tell_time_of_day(call)?,
            #[cfg(target_arch = "x86_64")]
            Kind::ReadSeconds => self.clock.tell_seconds(call)?,
            Kind::Futex => self.clock.move_deadline(call, 3, 0)?,
            Kind::Deadline { time, .. } => self.clock.move_deadline(call, time, 0)?,
            Kind::Timer => self.clock.move_deadline(call, 2, 16)?,
            Kind::SetTimes { times, unit } => self.clock.note_set_times(call, times, unit)?,
            Kind::Untraced => self.log.unreached("a process started another that can't be traced"),
            Kind::Unreached(why) => self.log.unreached(why),
        }
        Ok(())
    }

    fn watch(&mut self, call: &Call, kind: Kind) -> io::Result<()> {
        let creates = |named: Named| {
            let flags = call.arguments[named.path + 1] as i32;
            call.number != libc::SYS_openat2 && flags & libc::O_CREAT != 0
        };
        match kind {
            Kind::Open(named) if creates(named) => self.watch_write(call, named.path)?,
            Kind::Use([path]) if MAKE_A_FOLDER.contains(&call.number) => {
                self.watch_write(call, *path)?
            }
            Kind::Exec(named) | Kind::Open(named) | Kind::Look(named, _) => {
                let (folder, path) = read_name(call, named)?;
                if let Some(missed) = tree::missing(&call.reach(folder, &path)) {
                    self.log.add(|seen| &mut seen.missed, &missed);
                }
            }
            Kind::List => {
                let folder = call.proc(format!("fd/{}", call.arguments[0] as i32)).read_link()?;
                if let Some(listed) = tree::inside(&folder) {
                    self.log.add(|seen| &mut seen.listed, listed);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn watch_write(&mut self, call: &Call, argument: usize) -> io::Result<()> {
        let path = call.memory.path(call.arguments[argument])?;
        let inside = self.output.as_ref().and_then(|output| path.strip_prefix(output).ok());
        if let Some(inside) = inside.filter(|_| !path.is_dir()) {
            self.log.add(|seen| &mut seen.refused, &Path::new(OUT).join(inside).to_string_lossy());
        }
        Ok(())
    }

    fn find(&mut self, call: &mut Call, named: Named, opens: bool) -> io::Result<()> {
        let (folder, path) = read_name(call, named)?;
        if path == Path::new("") {
            return Ok(());
        }
        let path = call.reach(folder, &path);
        if self.request.hidden.iter().any(|hidden| path.starts_with(hidden)) {
            call.fail(Errno::ENOENT);
            return Ok(());
        }
        match self.programs.find(&path, !opens, &mut self.log) {
            Found::Absent => call.fail(Errno::ENOENT),
            Found::Other(other) => call.arguments[named.path] = call.place_path(other),
            Found::Unchanged if opens => {
                if let Some(text) = kernel_files::replacement(&path, self.request)? {
                    call.open_text(named.path, &text)?;
                }
            }
            Found::Unchanged => {}
        }
        Ok(())
    }
}

/// The descriptor that a path starts from, and the path.
fn read_name(call: &Call, named: Named) -> nix::Result<(i32, PathBuf)> {
    let folder = named.folder.map_or(libc::AT_FDCWD, |index| call.arguments[index] as i32);
    Ok((folder, call.memory.path(call.arguments[named.path])?))
}
