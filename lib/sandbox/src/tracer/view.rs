//! The files as one process sees them, and the way that a path takes through them.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat, openat2, readlinkat};
use rustix::io::Errno;

/// Why a call can't be followed, in words that follow "it".
pub type Unseen = &'static str;

/// Why nothing of a process can be followed.
pub const UNREADABLE: Unseen = "had a process whose memory is closed";
/// Linux follows this many links in one path.
const MOST_LINKS: usize = 40;
/// The names in `/proc` that lead out of it.
const WAYS_OUT_OF_PROC: [&str; 6] = ["cwd", "root", "exe", "fd", "map_files", ".."];
const OWN_FOLDERS: [&str; 2] = ["/proc/self", "/proc/thread-self"];
const TOO_LONG: Unseen = "used a path that is too long to follow";
const ONLY_THE_PATH: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// One process's root folder, and its folder in this process's `/proc`.
pub struct View {
    pub process: PathBuf,
    root: OwnedFd,
}

impl View {
    /// `process` is a folder in `/proc`.
    pub fn of(process: PathBuf) -> Result<Self, Unseen> {
        let root = process.join("root");
        // Otherwise `/proc` would name its files in another way than it does.
        if fs::read_link(&root).or(Err(UNREADABLE))? != Path::new("/") {
            return Err("had a process with another root folder");
        }
        Ok(Self { root: open(&root, ONLY_THE_PATH, Mode::empty()).or(Err(UNREADABLE))?, process })
    }

    /// The real path behind `cwd` or `fd/N`. None for a closed descriptor, a pipe and the like.
    pub fn place_of(&self, link: impl AsRef<Path>) -> Result<Option<PathBuf>, Unseen> {
        match fs::read_link(self.process.join(link)) {
            Ok(place) => Ok(place.is_absolute().then_some(place)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(_) => Err(UNREADABLE),
        }
    }

    /// Opens a real path for reading, and doesn't wait if it is a pipe.
    pub fn open(&self, real: &Path) -> rustix::io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        openat(&self.root, from_root(real), flags | OFlags::NOFOLLOW, Mode::empty()).map(File::from)
    }

    /// Whether an absolute path meets no link, as far as it exists.
    pub fn has_no_links(&self, path: &Path) -> bool {
        let strictly = ResolveFlags::NO_SYMLINKS;
        let opened = openat2(&self.root, from_root(path), ONLY_THE_PATH, Mode::empty(), strictly);
        matches!(opened, Ok(_) | Err(Errno::NOENT | Errno::NOTDIR))
    }

    /// Where `path` leads from the real folder `start`, whether or not anything is there. None if it
    /// ends in `/proc`. `passed` gets each link on the way, and each folder that `..` leaves.
    pub fn follow(
        &self,
        start: &Path,
        path: &Path,
        follows_last: bool,
        passed: &mut dyn FnMut(&Path),
    ) -> Result<Option<PathBuf>, Unseen> {
        let whole: PathBuf = start.join(path).components().collect();
        let goes_up = path.components().any(|part| part == Component::ParentDir);
        if !goes_up && !whole.starts_with("/proc") && self.has_no_links(&whole) {
            return Ok(Some(whole));
        }
        let mut here = PathBuf::from(if path.is_absolute() { Path::new("/") } else { start });
        let mut ahead = names(path);
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            if name == ".." {
                passed(&here);
                here.pop();
                continue;
            }
            here.push(name);
            if here == Path::new("/proc") && stays_in_proc(&ahead)? {
                return Ok(None);
            } else if ahead.is_empty() && !follows_last {
                break;
            }
            match self.link_at(&here) {
                Err(Errno::INVAL) => {}
                Err(Errno::NAMETOOLONG) => return Err(TOO_LONG),
                // The command's call ends here too.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => break,
                Err(_) => return Err("used a path that could not be followed"),
                Ok(_) if links == MOST_LINKS => break,
                Ok(target) => {
                    links += 1;
                    passed(&here);
                    here.pop();
                    if target.is_absolute() {
                        here = "/".into();
                    }
                    ahead.extend(names(&target));
                }
            }
        }
        Ok((!here.starts_with("/proc")).then_some(here))
    }

    /// Fails with EINVAL for what is no link.
    fn link_at(&self, path: &Path) -> rustix::io::Result<PathBuf> {
        let target = match OWN_FOLDERS.iter().find_map(|own| path.strip_prefix(own).ok()) {
            Some(inside) if inside == Path::new("") => Err(Errno::INVAL),
            Some(inside) => readlinkat(rustix::fs::CWD, self.process.join(inside), Vec::new()),
            None => readlinkat(&self.root, from_root(path), Vec::new()),
        };
        Ok(OsString::from_vec(target?.into_bytes()).into())
    }
}

fn stays_in_proc(ahead: &[OsString]) -> Result<bool, Unseen> {
    let has = |wanted: &str| ahead.iter().any(|name| name == wanted);
    match WAYS_OUT_OF_PROC.into_iter().any(has) {
        // At `full`, its threads have other numbers here.
        true if has("task") => Err("reached a file through a thread's folder in /proc"),
        leaves => Ok(!leaves),
    }
}

/// The last comes first.
fn names(path: &Path) -> Vec<OsString> {
    let is_a_step = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().rev().filter(is_a_step).map(|part| part.as_os_str().into()).collect()
}

fn from_root(path: &Path) -> &Path {
    path.strip_prefix("/").ok().filter(|rest| *rest != Path::new("")).unwrap_or(Path::new("."))
}
