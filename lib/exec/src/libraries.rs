//! Finds the shared libraries that toolchains and tools load from outside their own folders, as
//! those from Nix, Homebrew and conda do. It follows what the loader would read in each ELF file.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use elf::ElfStream;
use elf::abi::{DT_NEEDED, DT_RPATH, DT_RUNPATH, SHT_DYNAMIC};
use elf::endian::AnyEndian;
use gate_sandbox::paths::is_system;
use gate_sandbox::{Access, files};
use gate_workspace::Workspace;
use gate_workspace::cache::{Key, Stamp, digest};
use gate_workspace::common::resolve;
use gate_workspace::host::real_path;
use walkdir::WalkDir;

use crate::inputs::SandboxInputs;
use crate::tools;

/// Reaches a Python package's extension modules from the top of its environment.
const DEEPEST: usize = 6;
/// Reaches `site-packages`. A change to a folder below this is not looked for.
const DEEPEST_WATCHED: usize = 3;
/// Large folders that hold nothing to run.
const NO_CODE: [&str; 6] = ["src", "share", "include", "test", "tests", "__pycache__"];
const PROGRAM_FOLDERS: [&str; 4] = ["bin", "libexec", "tool", "dist"];
/// The loader's cache lists these too, and sandboxes lack them.
const LOCAL: [&str; 2] = ["/usr/local/lib", "/usr/local/lib64"];

/// Shows every library that the mounts so far need.
pub fn add(workspace: &Workspace, inputs: &mut SandboxInputs) -> Result<()> {
    // A folder that is shown under another name holds a project's dependencies.
    let installed = inputs.mounts.iter().filter(|mount| {
        mount.access == Access::ReadOnly && (mount.at == mount.host || mount.host.is_file())
    });
    let tops = &BTreeSet::from_iter(installed.map(|mount| mount.host.clone())) - &inputs.unsearched;
    if tops.is_empty() {
        return Ok(());
    }
    for library in remembered(workspace, &tops)? {
        for step in files::hops(&library).chain([real_path(&library)]) {
            let is_shown = inputs.mounts.iter().any(|mount| step.starts_with(&mount.at));
            // What a test sees of the checkout is the tree's business.
            if !is_shown && !is_system(&step) && !step.starts_with(&workspace.project.top) {
                tools::show_library(&step, workspace, inputs);
            }
        }
    }
    Ok(())
}

/// The search is done again only once a file or folder that it looked at has changed.
fn remembered(workspace: &Workspace, tops: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>> {
    let record = workspace.work_dir.path.join("libraries");
    let key = Key::of(tops);
    let stamps = |paths: &BTreeSet<PathBuf>| {
        digest(&Vec::from_iter(paths.iter().map(|path| Stamp::of(path))))
    };
    let known: Option<(BTreeSet<PathBuf>, String, BTreeSet<PathBuf>)> = key.recall(&record);
    if let Some((_, _, found)) = known.filter(|(watched, then, _)| stamps(watched) == *then) {
        return Ok(found);
    }
    let mut search = Search::default();
    tops.iter().for_each(|top| search.walk(top));
    let Search { watched, found } = search;
    // A record holds paths as text.
    let is_text = watched.iter().chain(&found).all(|path| path.to_str().is_some());
    key.only_if(is_text).remember(&record, &(&watched, stamps(&watched), &found))?;
    Ok(found)
}

#[derive(Default)]
struct Search {
    watched: BTreeSet<PathBuf>,
    /// Each by the path that the loader opens.
    found: BTreeSet<PathBuf>,
}

impl Search {
    /// What can't be read here can't be loaded in a sandbox either, so it is passed over.
    fn walk(&mut self, top: &Path) {
        let top = real_path(top);
        let may_hold_code = |path: &Path| !NO_CODE.iter().any(|name| path.ends_with(name));
        let entries = WalkDir::new(&top).max_depth(DEEPEST).into_iter();
        for entry in entries.filter_entry(|entry| may_hold_code(entry.path())).flatten() {
            let path = entry.path();
            if entry.depth() == 0
                || (entry.depth() <= DEEPEST_WATCHED && entry.file_type().is_dir())
            {
                self.watched.insert(path.into());
            }
            let is_library = entry.file_name().to_string_lossy().contains(".so");
            let mut folders = path.ancestors().take(entry.depth() + 1);
            let is_program = entry.depth() == 0
                || folders.any(|folder| PROGRAM_FOLDERS.iter().any(|name| folder.ends_with(name)));
            if entry.file_type().is_file()
                && (is_library || is_program)
                && let Some(needs) = Needs::read(path)
            {
                self.follow(needs, &[]);
            }
        }
    }

    /// `inherited` is where the files that led to this one have the loader look.
    fn follow(&mut self, needs: Needs, inherited: &[PathBuf]) {
        let Needs { loader, libraries, rpath, runpath } = needs;
        // A loader looks beside itself.
        let beside = loader.iter().filter_map(|loader| Some(real_path(loader).parent()?.into()));
        let passed_on: Vec<_> = rpath.iter().chain(inherited).cloned().chain(beside).collect();
        let folders: Vec<_> =
            runpath.iter().chain(&passed_on).cloned().chain(LOCAL.map(PathBuf::from)).collect();
        self.watched.extend(folders.iter().cloned());
        let find = |name: &PathBuf| {
            folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
        };
        for path in loader.into_iter().chain(libraries.iter().filter_map(find)) {
            if !self.found.contains(&path)
                && !is_system(&path)
                && let Some(needs) = Needs::read(&path)
            {
                self.found.insert(path);
                self.follow(needs, &passed_on);
            }
        }
    }
}

/// What an ELF file asks of the loader.
#[derive(Default)]
struct Needs {
    loader: Option<PathBuf>,
    libraries: Vec<PathBuf>,
    /// Folders to look in, also for what its libraries need.
    rpath: Vec<PathBuf>,
    /// Folders to look in for its own libraries only.
    runpath: Vec<PathBuf>,
}

impl Needs {
    /// None unless it is an ELF file that is linked dynamically.
    fn read(path: &Path) -> Option<Self> {
        let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
        let mut needs = Self::default();
        if let Some(section) = file.section_header_by_name(".interp").ok()?.copied() {
            let text = file.section_data(&section).ok()?.0.split(|byte| *byte == 0).next()?;
            needs.loader = Some(PathBuf::from(OsStr::from_bytes(text)));
        }
        let sections = file.section_headers();
        let dynamic = sections.iter().find(|section| section.sh_type == SHT_DYNAMIC)?;
        let texts = *sections.get(dynamic.sh_link as usize)?;
        let entries: Vec<_> = file.dynamic().ok()??.iter().collect();
        let texts = file.section_data_as_strtab(&texts).ok()?;
        let origin = path.parent()?;
        for entry in entries {
            let tag = entry.d_tag;
            let text = || texts.get(entry.d_val() as usize).ok();
            match tag {
                DT_NEEDED => needs.libraries.push(text()?.into()),
                DT_RPATH => needs.rpath.extend(folders(text()?, origin)),
                DT_RUNPATH => needs.runpath.extend(folders(text()?, origin)),
                _ => {}
            }
        }
        Some(needs)
    }
}

/// A relative one depends on the current folder, and is left out.
fn folders(list: &str, origin: &Path) -> impl Iterator<Item = PathBuf> {
    list.split(':').filter_map(move |folder| {
        match ["$ORIGIN", "${ORIGIN}"].iter().find_map(|word| folder.strip_prefix(word)) {
            Some(rest) => Some(resolve(origin, rest.trim_start_matches('/'))),
            None => folder.starts_with('/').then(|| resolve(Path::new("/"), folder)),
        }
    })
}
