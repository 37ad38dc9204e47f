//! Turns the fixed paths into real ones in a command, and back in its output, so that no caller
//! needs to know the level.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::dirs::{GATES_OWN, WorkerDirs};
use crate::layout::Layout;
use crate::paths::{
    BIN, CA_BUNDLE, HOME, INSTALL_BINS, RUNTIME, SHIM, SYSTEM_BINS, TEMP, TREE, original, under,
};
use crate::spec::{Role, Spec, TreeMode};

/// A path starts a word, or comes after one of these.
const BEFORE_A_PATH: [&[u8]; 7] = [b"=", b":", b",", b"\"", b"\n", b"\x1f", b"file://"];

/// The fixed paths and the real ones, in both directions.
#[derive(Default, Serialize, Deserialize)]
pub struct PathMap {
    to_real: Swaps,
    to_fixed: Swaps,
}

impl PathMap {
    /// The map for one command in this rootfs.
    pub fn new(layout: &Layout, dirs: &WorkerDirs, rootfs: &Path, spec: &Spec) -> Self {
        let mut path_map = Self::default();
        if spec.tree == TreeMode::Direct {
            path_map.pair(TREE, &layout.tree);
        }
        path_map.pair(
            TEMP,
            if spec.tree == TreeMode::Copied { under(rootfs, TEMP) } else { dirs.short.temp() },
        );
        path_map.pair(RUNTIME, dirs.short.runtime());
        if spec.role != Role::Test {
            path_map.to_real.insert(Path::new("/var/tmp"), &dirs.lasting_temp());
        }
        for fixed in [TREE, HOME, BIN, SHIM, CA_BUNDLE] {
            path_map.pair(fixed, under(rootfs, fixed));
        }
        for mount in &layout.mounts {
            if mount.at != mount.host && (mount.at.starts_with(TREE) || mount.at.starts_with(HOME))
            {
                // It is reached through a link there.
                path_map.to_fixed.insert(&mount.host, &mount.at);
            } else if mount.at.starts_with(GATES_OWN) {
                let given = dirs.host_path(mount, spec.role);
                if given != mount.host {
                    path_map.to_real.insert(&original(&mount.at), &mount.host);
                    path_map.to_fixed.insert(&mount.host, &mount.at);
                }
                path_map.pair(&mount.at, given);
            } else {
                path_map.to_real.insert(&mount.at, &mount.host);
            }
        }
        // A binary knows its sources by the paths that they had in the build.
        for fixed in [TREE, HOME] {
            path_map
                .to_fixed
                .insert(&under(dirs.build_rootfs_dirs().join("0"), fixed), Path::new(fixed));
        }
        path_map
    }

    fn pair(&mut self, fixed: impl AsRef<Path>, real: impl AsRef<Path>) {
        self.to_real.insert(fixed.as_ref(), real.as_ref());
        self.to_fixed.insert(real.as_ref(), fixed.as_ref());
    }

    /// Makes output name `/usr/bin` for the folder that replaces it on `PATH`.
    pub fn with_path_folder(mut self, path_folder: &Path) -> Self {
        self.to_fixed.insert(path_folder, Path::new(SYSTEM_BINS[0]));
        self
    }

    /// Puts real paths in the command's folder, arguments and environment.
    pub fn rewrite(&self, spec: &mut Spec, path_folder: &Path) {
        spec.cwd = self.real_path(&spec.cwd);
        spec.argv.iter_mut().for_each(|word| *word = self.real_word(word));
        for (name, value) in &mut spec.env {
            *value = if name == "PATH" {
                self.real_search_path(value, path_folder)
            } else {
                self.real_word(value)
            };
        }
    }

    fn real_search_path(&self, fixed: &OsStr, path_folder: &Path) -> OsString {
        let is_in = |folders: &[&str], folder: &Path| {
            folders.iter().any(|known| folder == Path::new(known))
        };
        let mut folders: Vec<OsString> = Vec::new();
        for folder in std::env::split_paths(fixed) {
            let real = if is_in(&SYSTEM_BINS, &folder) {
                path_folder.into()
            } else if is_in(&INSTALL_BINS, &folder) {
                self.real_word(OsStr::new(BIN))
            } else {
                self.real_word(folder.as_os_str())
            };
            if !folders.contains(&real) {
                folders.push(real);
            }
        }
        folders.join(OsStr::new(":"))
    }

    fn real_word(&self, word: &OsStr) -> OsString {
        OsString::from_vec(self.real(word.as_bytes()))
    }

    /// A path that starts with no fixed one stays as it is.
    pub fn real_path(&self, path: &Path) -> PathBuf {
        let bytes = path.as_os_str().as_bytes();
        match self.to_real.at_start_of(bytes) {
            Some(swap) => OsString::from_vec([&swap.to, &bytes[swap.from.len()..]].concat()).into(),
            None => path.into(),
        }
    }

    /// Replaces each fixed path that starts the text or follows a separator.
    pub fn real(&self, text: &[u8]) -> Vec<u8> {
        let mut real = Vec::with_capacity(text.len());
        let mut at = 0;
        while at < text.len() {
            let starts = text[at] == b'/'
                && (at == 0 || BEFORE_A_PATH.iter().any(|mark| text[..at].ends_with(mark)));
            if starts && let Some(swap) = self.to_real.at_start_of(&text[at..]) {
                real.extend(&swap.to);
                at += swap.from.len();
            } else {
                real.push(text[at]);
                at += 1;
            }
        }
        real
    }

    /// Passes output on with the fixed paths in it. Call [`Swapping::finish`] after the last write.
    pub fn to_fixed_writer<'a>(&'a self, sink: &'a mut dyn Write) -> Swapping<'a> {
        Swapping { swaps: &self.to_fixed, sink, held: Vec::new() }
    }
}

/// Paths to replace wherever they start a whole path. The longest comes first.
#[derive(Default, Serialize, Deserialize)]
struct Swaps(Vec<Swap>);

#[derive(Serialize, Deserialize)]
struct Swap {
    from: Vec<u8>,
    to: Vec<u8>,
}

/// Holds back only what may be the start of a path to swap.
pub struct Swapping<'a> {
    swaps: &'a Swaps,
    sink: &'a mut dyn Write,
    held: Vec<u8>,
}

impl Swaps {
    /// Of two that start from the same path, the first stays.
    fn insert(&mut self, from: &Path, to: &Path) {
        let swap =
            Swap { from: from.as_os_str().as_bytes().into(), to: to.as_os_str().as_bytes().into() };
        self.0.insert(self.0.partition_point(|known| known.from.len() >= swap.from.len()), swap);
    }

    /// `/src` is in `/src/a` and `/src:`, and not in `/srcs` or `/src.d`.
    fn at_start_of(&self, text: &[u8]) -> Option<&Swap> {
        let in_a_name =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | 0x80..);
        let goes_on =
            |rest: &[u8]| rest.strip_prefix(b".").unwrap_or(rest).first().is_some_and(in_a_name);
        self.0
            .iter()
            .find(|swap| text.strip_prefix(&swap.from[..]).is_some_and(|rest| !goes_on(rest)))
    }

    /// Whether what comes after `text` could change which swap is at its start.
    fn are_undecided_on(&self, text: &[u8]) -> bool {
        self.0
            .iter()
            .any(|swap| swap.from.starts_with(text) || text.strip_suffix(b".") == Some(&swap.from))
    }
}

impl Swapping<'_> {
    /// Passes on what was held back. A closed sink is no error.
    pub fn finish(mut self) -> io::Result<()> {
        match self.pass_on_until(|_| false).and_then(|()| self.sink.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            passed => passed,
        }
    }

    fn pass_on_until(&mut self, must_wait: impl Fn(&[u8]) -> bool) -> io::Result<()> {
        let mut swapped = Vec::with_capacity(self.held.len());
        let mut rest = &self.held[..];
        loop {
            let plain = rest.iter().position(|byte| *byte == b'/').unwrap_or(rest.len());
            swapped.extend(&rest[..plain]);
            rest = &rest[plain..];
            if rest.is_empty() || must_wait(rest) {
                break;
            } else if let Some(swap) = self.swaps.at_start_of(rest) {
                swapped.extend(&swap.to);
                rest = &rest[swap.from.len()..];
            } else {
                swapped.push(b'/');
                rest = &rest[1..];
            }
        }
        self.held.drain(..self.held.len() - rest.len());
        self.sink.write_all(&swapped)
    }
}

impl Write for Swapping<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend(bytes);
        let swaps = self.swaps;
        self.pass_on_until(|rest| swaps.are_undecided_on(rest)).map(|()| bytes.len())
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

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn output_is_the_same_however_it_is_cut(
            size in 1usize..40,
            picks in prop::collection::vec(0usize..7, 0..12),
        ) {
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
            let mut swaps = Swaps::default();
            swaps.insert(Path::new("/cache/0/src"), Path::new("/src"));
            swaps.insert(Path::new("/tmp/g1/t"), Path::new("/tmp"));
            let mut seen = Vec::new();
            let mut writer = Swapping { swaps: &swaps, sink: &mut seen, held: Vec::new() };
            real.as_bytes().chunks(size).try_for_each(|chunk| writer.write_all(chunk)).unwrap();
            writer.finish().unwrap();
            prop_assert_eq!(String::from_utf8(seen).unwrap(), fixed);
        }
    }

    #[test]
    fn only_whole_paths_are_made_real() {
        let mut path_map = PathMap::default();
        path_map.pair("/src", "/cache/0/src");
        path_map.pair("/tmp", "/tmp/g1/t");
        path_map.pair("/tmp/tools", "/tmp/tools");
        let table = [
            ("/src", "/cache/0/src"),
            ("--out=/tmp/a,/src/b:/src", "--out=/tmp/g1/t/a,/cache/0/src/b:/cache/0/src"),
            ("path+file:///src/a#1", "path+file:///cache/0/src/a#1"),
            ("/tmp/tools/go", "/tmp/tools/go"),
            (
                "/srcs /src.d a/src http://src/x test[/tmp]",
                "/srcs /src.d a/src http://src/x test[/tmp]",
            ),
        ];
        for (fixed, real) in table {
            assert_eq!(String::from_utf8(path_map.real(fixed.as_bytes())).unwrap(), real);
        }
    }
}
