//! From what a red test looked for, to the hidden files and programs that are worth a trial.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use gate_config::Level;
use gate_exec::programs::TRIPWIRES;
use gate_report::{Fix, FixKind, Status, TestResult};
use gate_sandbox::Program;
use gate_suite::Context;
use gate_trace::Seen;
use gate_workspace::globs;

use super::private;
use crate::hints;

/// Compilers and Python find these by listing a folder, so they never ask for a missing one.
const SOURCES: [&str; 8] = ["py", "so", "pyd", "go", "rs", "c", "h", "s"];
/// What tools keep for themselves.
const CACHES: [&str; 5] = [".git", "__pycache__", ".hypothesis", ".coverage", ".DS_Store"];
const CACHE_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// So many files of one kind in a folder are shown with a glob.
const FEWEST_IN_A_GLOB: usize = 4;
const MOST_FIXES: usize = 32;

/// What the sandbox hid from a red test.
#[derive(Default)]
pub struct Wanted {
    /// What may be tried.
    pub fixes: BTreeSet<Fix>,
    /// Each file that it asked for and that no trial may show, with the reason.
    pub withheld: BTreeMap<String, &'static str>,
    /// A path among the builds' output that it tried to write.
    pub refused: Option<String>,
}

/// `seen` is empty if it was not watched, as a build never is.
pub fn by(context: &Context, entry: &TestResult, seen: &Seen) -> Wanted {
    let mut wanted = Wanted { refused: seen.refused.first().cloned(), ..Wanted::default() };
    // Below this level nothing would keep a program off the network.
    if context.sandbox.level >= Level::Confined {
        let hinted = entry.hints.iter();
        let hinted = hinted.filter_map(|it| it.split_once("tools = [\"")?.1.strip_suffix("\"]"));
        let names = seen.sought.iter().chain(&seen.used).map(String::as_str).chain(hinted);
        let tool = |name: &str| Fix { kind: FixKind::Tool, target: name.into() };
        wanted.fixes.extend(names.filter(|name| may_show_program(context, name)).map(tool));
    }
    // Another commit's missing files are not the checkout's ignored ones.
    if let Some(top) = &context.snapshot.checkout {
        Files { context, top }.add(entry, seen, &mut wanted);
    }
    wanted
}

/// Never a cloud CLI, under any name, even if the config has taken it off the tripwires.
fn may_show_program(context: &Context, name: &str) -> bool {
    let Context { workspace, sandbox, .. } = context;
    if hints::why_hidden(context, name).is_none() {
        return false;
    }
    let real = |name: &str| workspace.host.which(name)?.canonicalize().ok();
    let Some(program) = real(name) else { return false };
    let shims = sandbox.layout.programs.iter().filter(|(_, program)| **program == Program::Shim);
    let mut clis = shims.map(|(name, _)| name.as_str()).chain(TRIPWIRES);
    let overrides = workspace.config.overrides.iter().flat_map(|entry| &entry.absent);
    let is_absent = sandbox.absent.contains(name) || overrides.into_iter().any(|it| it.0 == name);
    !is_absent && !clis.any(|cli| program.ends_with(cli) || real(cli).as_ref() == Some(&program))
}

/// Paths are from `top`, the top of the checkout.
struct Files<'a> {
    context: &'a Context<'a>,
    top: &'a Path,
}

impl Files<'_> {
    fn add(&self, entry: &TestResult, seen: &Seen, wanted: &mut Wanted) {
        let mut asked = BTreeSet::new();
        for path in seen.missed.iter().map(Path::new).filter(|path| self.is_left_out(path)) {
            // A test that wants one file of an ignored folder is likely to want the next.
            let outermost = path.ancestors().filter(|above| self.is_left_out(above)).last();
            let folder = outermost.filter(|folder| private::why(self.top, folder).is_none());
            asked.insert(folder.unwrap_or(path).to_owned());
        }
        let mut guessed = self.guesses(entry, seen);
        guessed.retain(|path| !asked.contains(path));
        let mut kinds = BTreeMap::<_, Vec<&Path>>::new();
        for path in asked.iter().chain(guessed.iter().take(MOST_FIXES * MOST_FIXES)) {
            match private::why(self.top, path) {
                None => kinds.entry((path.parent(), path.extension())).or_default().push(path),
                Some(why) if asked.contains(path) => {
                    wanted.withheld.insert(self.entry(path), why);
                }
                Some(_) => {}
            }
        }
        let targets = kinds.values().flat_map(|paths| match self.glob(paths) {
            Some(glob) => vec![glob],
            None => paths.iter().map(|path| self.entry(path)).collect(),
        });
        let fixes = targets.take(MOST_FIXES).map(|target| Fix { kind: FixKind::Include, target });
        wanted.fixes.extend(fixes);
    }

    /// What it would have found in the folders that it listed, and what its output names.
    fn guesses(&self, entry: &TestResult, seen: &Seen) -> BTreeSet<PathBuf> {
        let snapshot = self.context.snapshot;
        let is_build = entry.status == Status::Error;
        let is_watched =
            !seen.used.is_empty() || !seen.missed.is_empty() || !seen.listed.is_empty();
        let mut folders: BTreeSet<_> = seen.listed.iter().map(Path::new).collect();
        if !is_watched {
            folders.extend(snapshot.files.iter().flat_map(|file| file.ancestors().skip(1)));
        }
        let words = entry.output.lines().flat_map(hints::words);
        let named: BTreeSet<_> =
            words.flat_map(|word| word.split('/').chain(word.split('.'))).map(OsStr::new).collect();
        let lacks_a_file =
            is_build && hints::says(&entry.output.to_lowercase(), &hints::NO_FILE[..1]);
        let mut found = BTreeSet::new();
        for folder in folders {
            let holds_data = is_watched && !snapshot.below(folder).any(is_source);
            let is_likely = |path: &PathBuf| {
                let name = path.file_name().unwrap_or_default();
                let is_plain = !name.as_encoded_bytes().starts_with(b".");
                named.contains(name)
                    || (is_source(path) && (is_build || is_watched))
                    || (is_plain && (holds_data || lacks_a_file))
            };
            found.extend(self.children(folder).filter(is_likely).filter(|it| self.is_left_out(it)));
        }
        found
    }

    /// What the operator can't list, their own test runner can't either.
    fn children(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        let entries = self.top.join(folder).read_dir().into_iter().flatten().flatten();
        entries.map(move |entry| folder.join(entry.file_name()))
    }

    /// Whether the checkout has it, tests don't, and it is no cache.
    fn is_left_out(&self, path: &Path) -> bool {
        let Context { snapshot, sandbox, .. } = self.context;
        let is_cache = |above: &Path| {
            CACHES.iter().any(|name| above.ends_with(name))
                || CACHE_MARKERS.iter().any(|marker| self.top.join(above).join(marker).exists())
        };
        let inside = gate_exec::in_tree(path);
        !snapshot.has(path)
            && path.iter().all(|part| part != "..")
            && snapshot.path.join(path).symlink_metadata().is_err()
            && self.top.join(path).exists()
            && sandbox.layout.mounts.iter().all(|mount| !inside.starts_with(&mount.at))
            && !path.ancestors().any(is_cache)
    }

    /// One glob for many files of a kind, if it matches nothing that must stay hidden.
    fn glob(&self, paths: &[&Path]) -> Option<String> {
        let first = paths.first().filter(|_| paths.len() >= FEWEST_IN_A_GLOB)?;
        let (folder, ending) = (first.parent()?, first.extension()?);
        let is_match = |path: &PathBuf| path.extension() == Some(ending);
        let is_shown =
            |path: PathBuf| self.context.snapshot.has(&path) || paths.contains(&path.as_path());
        let is_plain =
            |path: &&Path| !path.file_name().unwrap_or_default().to_string_lossy().starts_with('.');
        let is_exact =
            self.children(folder).filter(is_match).all(is_shown) && paths.iter().all(is_plain);
        let name = format!("*.{}", globs::escape(ending.to_str()?));
        is_exact.then(|| {
            Path::new(&globs::escape(&self.entry(folder))).join(name).display().to_string()
        })
    }

    /// As `[tree] include` would name it.
    fn entry(&self, path: &Path) -> String {
        let project = self.context.workspace.project.path();
        let entry = hints::relative(&self.top.join(path), &project).display().to_string();
        // A folder of the checkout may be named like HOME.
        if entry.starts_with('~') { format!("./{entry}") } else { entry }
    }
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|ending| SOURCES.iter().any(|source| ending == *source))
}
