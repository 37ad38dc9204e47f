//! Turns the fixed paths into real ones in a command, and back in its output, so that no caller
//! needs to know the level.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::places::{GATES_OWN, Places};
use crate::paths::{BIN, CA_BUNDLE, HOME, INSTALL_BINS, RUNTIME, SHIM, SYSTEM_BINS, TEMP, TREE, under};
use crate::{Layout, Role, Spec, TreeMode};

/// A path starts a word, or comes after one of these.
const BEFORE_A_PATH: [&[u8]; 7] = [b"=", b":", b",", b"\"", b"\n", b"\x1f", b"file://"];

/// As (from, to), longest first.
type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

#[derive(Default, Serialize, Deserialize)]
pub struct Names {
    to_real: Pairs,
    to_fixed: Pairs,
}

impl Names {
    pub fn new(layout: &Layout, places: &Places, room: &Path, spec: &Spec) -> Self {
        let mut names = Self::default();
        if spec.tree == TreeMode::Direct {
            names.pair(TREE, &layout.tree);
        }
        names.pair(TEMP, if spec.tree == TreeMode::Copied { under(room, TEMP) } else { places.short.temp() });
        names.pair(RUNTIME, places.short.runtime());
        if spec.role != Role::Test {
            insert(&mut names.to_real, Path::new("/var/tmp"), &places.lasting_temp());
        }
        for fixed in [TREE, HOME, BIN, SHIM, CA_BUNDLE] {
            names.pair(fixed, under(room, fixed));
        }
        for mount in &layout.mounts {
            if mount.at != mount.host && (mount.at.starts_with(TREE) || mount.at.starts_with(HOME)) {
                // It is reached through a link there.
                insert(&mut names.to_fixed, &mount.host, &mount.at);
            } else if mount.at.starts_with(GATES_OWN) {
                names.pair(&mount.at, places.behind(mount, spec.role));
            } else {
                insert(&mut names.to_real, &mount.at, &mount.host);
            }
        }
        // A binary knows its sources by the paths that they had in the build.
        for fixed in [TREE, HOME] {
            insert(&mut names.to_fixed, &under(places.build_rooms().join("0"), fixed), Path::new(fixed));
        }
        names
    }

    fn pair(&mut self, fixed: impl AsRef<Path>, real: impl AsRef<Path>) {
        insert(&mut self.to_real, fixed.as_ref(), real.as_ref());
        insert(&mut self.to_fixed, real.as_ref(), fixed.as_ref());
    }

    pub fn with(mut self, path_folder: &Path) -> Self {
        insert(&mut self.to_fixed, path_folder, Path::new(SYSTEM_BINS[0]));
        self
    }

    pub fn rewrite(&self, spec: &mut Spec, path_folder: &Path) {
        let real = |word: &OsStr| OsString::from_vec(self.real(word.as_bytes()));
        spec.cwd = self.real_path(&spec.cwd);
        spec.argv.iter_mut().for_each(|word| *word = real(word));
        for (name, value) in &mut spec.env {
            if name != "PATH" {
                *value = real(value);
                continue;
            }
            let is_in = |folders: &[&str], folder: &Path| folders.iter().any(|known| folder == Path::new(known));
            let mut folders: Vec<OsString> = Vec::new();
            for folder in std::env::split_paths(value) {
                let folder = match folder {
                    folder if is_in(&SYSTEM_BINS, &folder) => path_folder.into(),
                    folder if is_in(&INSTALL_BINS, &folder) => real(OsStr::new(BIN)),
                    folder => real(folder.as_os_str()),
                };
                folders.extend(Some(folder).filter(|folder| !folders.contains(folder)));
            }
            *value = folders.join(OsStr::new(":"));
        }
    }

    pub fn real_path(&self, path: &Path) -> PathBuf {
        let path = path.as_os_str().as_bytes();
        let real =
            whole_match(&self.to_real, path).map_or(path.into(), |(from, to)| [to, &path[from.len()..]].concat());
        OsString::from_vec(real).into()
    }

    pub fn real(&self, text: &[u8]) -> Vec<u8> {
        let (mut real, mut at) = (Vec::with_capacity(text.len()), 0);
        while at < text.len() {
            let starts = text[at] == b'/' && (at == 0 || BEFORE_A_PATH.iter().any(|mark| text[..at].ends_with(mark)));
            let found = starts.then(|| whole_match(&self.to_real, &text[at..])).flatten();
            let (from, to) = found.unwrap_or((&text[at..=at], &text[at..=at]));
            real.extend(to);
            at += from.len();
        }
        real
    }

    /// Call [`Fixing::finish`] after the last write.
    pub fn fixing<'a>(&'a self, sink: &'a mut dyn Write) -> Fixing<'a> {
        Fixing { pairs: &self.to_fixed, sink, held: Vec::new() }
    }
}

/// Of two that start from the same path, the first stays.
fn insert(pairs: &mut Pairs, from: &Path, to: &Path) {
    let [from, to] = [from, to].map(|path| path.as_os_str().as_bytes().to_vec());
    pairs.insert(pairs.partition_point(|(known, _)| known.len() >= from.len()), (from, to));
}

/// `/src` is in `/src/a` and `/src:`, and not in `/srcs` or `/src.d`.
fn whole_match<'a>(pairs: &'a Pairs, text: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let in_a_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | 0x80..);
    let goes_on = |rest: &[u8]| rest.strip_prefix(b".").unwrap_or(rest).first().is_some_and(in_a_name);
    let found = pairs.iter().find(|(from, _)| text.strip_prefix(&from[..]).is_some_and(|rest| !goes_on(rest)));
    found.map(|(from, to)| (&from[..], &to[..]))
}

/// Passes output on with the fixed paths in it. It holds back only what may be the start of a real one.
pub struct Fixing<'a> {
    pairs: &'a Pairs,
    sink: &'a mut dyn Write,
    held: Vec<u8>,
}

impl Fixing<'_> {
    pub fn finish(mut self) -> io::Result<()> {
        match self.pass_on(true).and_then(|()| self.sink.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            passed => passed,
        }
    }

    fn pass_on(&mut self, is_last: bool) -> io::Result<()> {
        let (text, mut fixed, mut at) = (&self.held, Vec::with_capacity(self.held.len()), 0);
        while at < text.len() {
            let plain = text[at..].iter().position(|byte| *byte == b'/').unwrap_or(text.len() - at);
            fixed.extend(&text[at..at + plain]);
            at += plain;
            let rest = &text[at..];
            let is_undecided =
                |(from, _): &(Vec<u8>, _)| from.starts_with(rest) || rest.strip_suffix(b".") == Some(from);
            if rest.is_empty() || (!is_last && self.pairs.iter().any(is_undecided)) {
                break;
            }
            let (from, to) = whole_match(self.pairs, rest).unwrap_or((b"/", b"/"));
            fixed.extend(to);
            at += from.len();
        }
        self.held.drain(..at);
        self.sink.write_all(&fixed)
    }
}

impl Write for Fixing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend(bytes);
        self.pass_on(false).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn names() -> Names {
        let mut names = Names::default();
        names.pair("/src", "/cache/0/src");
        names.pair("/tmp", "/tmp/g1/t");
        insert(&mut names.to_real, Path::new("/tmp/tools"), Path::new("/tmp/tools"));
        names
    }

    #[test]
    fn only_whole_paths_are_made_real() {
        let table = [
            ("/src", "/cache/0/src"),
            ("--out=/tmp/a,/src/b:/src", "--out=/tmp/g1/t/a,/cache/0/src/b:/cache/0/src"),
            ("path+file:///src/a#1", "path+file:///cache/0/src/a#1"),
            ("/tmp/tools/go", "/tmp/tools/go"),
            ("/srcs /src.d a/src http://src/x test[/tmp]", "/srcs /src.d a/src http://src/x test[/tmp]"),
        ];
        for (fixed, real) in table {
            assert_eq!(String::from_utf8(names().real(fixed.as_bytes())).unwrap(), real);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn output_is_the_same_however_it_is_cut(size in 1usize..40, picks in prop::collection::vec(0usize..7, 0..12)) {
            let pieces = [
                ("/cache/0/src/a.go:1 ", "/src/a.go:1 "),
                ("/cache/0/src. ", "/src. "),
                ("/cache/0/src.d ", "/cache/0/src.d "),
                ("/cache/0/srcs ", "/cache/0/srcs "),
                ("/tmp/g1/t\n", "/tmp\n"),
                ("/cache/0/ ", "/cache/0/ "),
                ("/", "/"),
            ];
            let (real, fixed): (String, String) = picks.iter().map(|pick| pieces[*pick]).unzip();
            let (names, mut seen) = (names(), Vec::new());
            let mut fixing = names.fixing(&mut seen);
            real.as_bytes().chunks(size).try_for_each(|chunk| fixing.write_all(chunk)).unwrap();
            fixing.finish().unwrap();
            prop_assert_eq!(String::from_utf8(seen).unwrap(), fixed);
        }
    }
}
