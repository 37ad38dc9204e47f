//! Gives a command at `confined` the paths that it would have at `full`.
//!
//! This guards nothing: Landlock judges each call after it was changed, and a path that is relative
//! or leads through a link stays as it is.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_sandbox::paths::{HOME, RUNTIME, TEMP, TREE, USER};
use nix::errno::Errno;
use nix::unistd::{getegid, geteuid};

use super::call::Call;
use super::calls::Kind;
use super::log::Log;
use super::tree;

const ETC: &str = "/etc";
const USERS: &str = "/etc/passwd";
/// The size of a unix socket's address, and of the family that it starts with.
const ADDRESS: usize = size_of::<libc::sockaddr_un>();
const FAMILY: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();

/// Where each fixed path leads.
pub struct Redirects {
    root: PathBuf,
    /// Each fixed folder, with the real one.
    folders: Vec<(&'static str, PathBuf)>,
    /// The sandbox's own real paths.
    kept: Vec<PathBuf>,
}

impl Redirects {
    /// `kept` is as [`Request::redirect`](crate::Request::redirect) has it.
    pub fn new(kept: &[PathBuf]) -> Result<Self> {
        let root = tree::root().context("the tracer is in no sandbox")?;
        let named = |name| std::env::var_os(name).map(PathBuf::from);
        let inside = |fixed: &str| root.join(&fixed[1..]);
        let mut folders = vec![(TREE, inside(TREE)), (HOME, inside(HOME))];
        folders.push((TEMP, named("TMPDIR").unwrap_or_else(|| inside(TEMP))));
        folders.push(("/var/tmp", inside(TEMP)));
        folders.extend(named("XDG_RUNTIME_DIR").map(|real| (RUNTIME, real)));
        let given = kept.iter().map(|path| Path::new("/").join(path));
        let kept = given.chain(folders.iter().map(|(_, real)| real.clone())).collect();
        Ok(Self { root, folders, kept })
    }

    /// Changes the call's paths, and logs each fixed one that it used.
    pub fn apply(&self, call: &mut Call, kind: Kind, log: &mut Log) -> io::Result<()> {
        match kind {
            Kind::Open(named) | Kind::Look(named, _) => {
                let path = call.memory.path(call.arguments[named.path])?;
                let opens = matches!(kind, Kind::Open(_));
                if opens && path == Path::new(USERS) {
                    log.add(|seen| &mut seen.redirected, USERS);
                    return call.open_text(named.path, &self.users());
                } else if is_closed_in_etc(&path) && (opens || !path.is_dir()) {
                    log.add(|seen| &mut seen.redirected, ETC);
                    call.fail(Errno::ENOENT);
                    return Ok(());
                }
                self.change(call, named.path, log)
            }
            Kind::Exec(named) => self.change(call, named.path, log),
            Kind::SetTimes { times, .. } => self.change(call, times - 1, log),
            Kind::Use(paths) => paths.iter().try_for_each(|path| self.change(call, *path, log)),
            Kind::Address => self.change_address(call, log),
            _ => Ok(()),
        }
    }

    fn change(&self, call: &mut Call, argument: usize, log: &mut Log) -> io::Result<()> {
        if let Some(real) = self.real(&call.memory.path(call.arguments[argument])?, log) {
            call.arguments[argument] = call.place_path(&real);
        }
        Ok(())
    }

    fn change_address(&self, call: &mut Call, log: &mut Log) -> io::Result<()> {
        let length = ADDRESS.min(call.arguments[2] as u32 as usize);
        let address = call.memory.read(call.arguments[1], length)?;
        let name = address.strip_prefix(&FAMILY).and_then(|it| it.split(|byte| *byte == 0).next());
        if let Some(real) = name.and_then(|it| self.real(Path::new(OsStr::from_bytes(it)), log)) {
            let address = [&FAMILY, real.as_os_str().as_bytes(), &[0]].concat();
            call.arguments[1] = call.place(&address);
            call.arguments[2] = address.len() as u64;
        }
        Ok(())
    }

    /// None if the path stays as it is.
    fn real(&self, path: &Path, log: &mut Log) -> Option<PathBuf> {
        // A binary knows its sources by the paths that they had in the build.
        let of_the_build = tree::inside(path).filter(|_| !path.starts_with(&self.root));
        if let Some(rest) = of_the_build.filter(|_| path.is_absolute()) {
            log.add(|seen| &mut seen.redirected, TREE);
            return Some(self.root.join(&TREE[1..]).join(rest));
        }
        let (fixed, real) = self.folders.iter().find(|(fixed, _)| path.starts_with(fixed))?;
        let rest = path.strip_prefix(fixed).ok()?;
        let top = rest.iter().next().map(|name| Path::new(fixed).join(name));
        if top.is_some_and(|top| self.kept.iter().any(|kept| kept.starts_with(&top))) {
            return None;
        }
        log.add(|seen| &mut seen.redirected, fixed);
        Some(real.join(rest))
    }

    fn users(&self) -> String {
        let home = self.root.join(&HOME[1..]);
        format!(
            "{USER}:x:{}:{}:{USER}:{}:/bin/sh\nroot:x:0:0:root:/root:/bin/sh\n\
             nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n",
            geteuid(),
            getegid(),
            home.display()
        )
    }
}

/// The tracer is under the command's Landlock rules, so it can try.
fn is_closed_in_etc(path: &Path) -> bool {
    let open = || File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    path.parent().is_some_and(|folder| folder.starts_with(ETC))
        && open().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}
