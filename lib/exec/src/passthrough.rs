//! Brings in the real programs that `passthrough` rules hand calls to.
//!
//! A program's own file stays a tripwire, which the sandbox knows by its path or its inode. So shims
//! run a copy under another name, among links to what lies around the original.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gate_config::{Level, Source, Stage};
use gate_fakes::{Passthrough, RULE_FILES, Rules, passed_programs};
use gate_sandbox::paths::{SHIM, SYSTEM_BINS, is_system};
use gate_sandbox::{Access, Mount, files};
use gate_workspace::cache::{Key, Stamp, digest};
use gate_workspace::host::{Host, real_path};
use gate_workspace::{Workspace, real_program};

use crate::inputs::SandboxInputs;
use crate::tools::show_program;

/// In the folder of copies, the one with a link to each under the program's own name.
const ON_PATH: &str = "on-path";

/// The real programs of a stage's sandboxes.
#[derive(Clone, Default)]
pub struct RealPrograms {
    /// The folder of the copies, if there are any.
    mount: Option<Mount>,
    /// By name, each one's copy in that folder. None if this machine lacks the program.
    copies: BTreeMap<String, Option<PathBuf>>,
    /// A live stage's tools, whose calls are recorded though no rule is written for them.
    recorded: Vec<String>,
    records: bool,
    is_live: bool,
}

impl RealPrograms {
    /// Call it before the programs are arranged, as a script brings its interpreter.
    pub(crate) fn add(
        workspace: &Workspace,
        live: Option<&Stage>,
        tripwires: &BTreeSet<String>,
        inputs: &mut SandboxInputs,
    ) -> Result<Self> {
        let records = inputs.records_calls;
        let mut this = Self { records, is_live: live.is_some(), ..Self::default() };
        let mut names = named_by_rules(workspace);
        if let Some(stage) = live {
            // With the real network, a rule alone must not make a program real.
            let tools = stage.needs.tools.iter().map(|tool| tool.0.clone());
            names.retain(|name| tools.clone().any(|tool| tool == *name));
            let is_always_there = |name: &String| {
                workspace.config.tools.iter().any(|tool| tool.0 == *name)
                    || Host::system_program(name).is_some() && !tripwires.contains(name)
            };
            this.recorded = tools.filter(|name| records && !is_always_there(name)).collect();
            names.extend(this.recorded.clone());
        }
        if names.is_empty() {
            return Ok(this);
        }
        // The isolation proof runs a gate in a sandbox, which must be able to show both folders.
        let at = format!("/gate/real-{}", digest(&workspace.work_dir.path)).into();
        let host = workspace.work_dir.folder(if this.is_live { "real-live" } else { "real" })?;
        for name in names {
            let copy = bring(workspace, &name, &host, inputs)
                .with_context(|| format!("bring the real {name} into the sandbox"))?;
            this.copies.insert(name, copy);
        }
        this.mount = Some(Mount { host, at, access: Access::ReadOnly });
        inputs.mounts.extend(this.mount.clone());
        Ok(this)
    }

    /// The tools of a live stage whose calls a draft is to have.
    pub fn recorded(&self) -> &[String] {
        &self.recorded
    }

    /// A folder in the sandbox that puts them on a `PATH`.
    pub fn path_folder(&self) -> Option<PathBuf> {
        self.mount.as_ref().map(|mount| mount.at.join(ON_PATH))
    }

    /// Fails if one of these rules needs what this machine or level can't give.
    pub(crate) fn check(&self, rules: &Rules, level: Level) -> Result<()> {
        for (name, place) in rules.passed_through() {
            if level == Level::Env && !self.is_live {
                bail!(
                    "{place}: `passthrough` is refused at level env, where the real {name} could \
                     reach the network"
                );
            } else if self.copies.get(name) == Some(&None) {
                bail!("{place}: `passthrough` needs the real {name}, which is not on PATH");
            }
        }
        Ok(())
    }

    /// What a session needs to know.
    pub(crate) fn for_session(&self, level: Level) -> Passthrough {
        let mount = self.mount.as_ref().filter(|_| level != Level::Env || self.is_live);
        // Below `full`, nothing translates a path that a shim is sent.
        let folder = mount.map(|mount| if level == Level::Full { &mount.at } else { &mount.host });
        let copies = self.copies.iter();
        let paths =
            copies.filter_map(|(name, it)| Some((name.clone(), folder?.join(it.as_ref()?))));
        Passthrough { programs: paths.collect(), records: self.records }
    }
}

fn named_by_rules(workspace: &Workspace) -> BTreeSet<String> {
    let Workspace { config, snapshot, project, .. } = workspace;
    let in_config = config.fake.iter().filter(|rule| rule.passthrough);
    // A file that can't be read is reported when a test needs its rules.
    let files = snapshot.ending(&project.folder, RULE_FILES).flat_map(|file| snapshot.read(file));
    let sources = files.flat_map(|bytes| Source::from_reader(&*bytes, ""));
    let in_files = sources.flat_map(|source| passed_programs(&source));
    let names = in_config.map(|rule| rule.program.0.clone()).chain(in_files);
    names.filter(|name| name.parse::<gate_config::Name>().is_ok()).collect()
}

/// Shows what the program needs, and returns its copy's path in `folder`.
fn bring(
    workspace: &Workspace,
    name: &str,
    folder: &Path,
    inputs: &mut SandboxInputs,
) -> Result<Option<PathBuf>> {
    let is_the_gate = |real: &PathBuf| real == Path::new(SHIM) || *real == workspace.host.gate;
    let real = real_program(workspace, name)?.map(real_path).filter(|real| !is_the_gate(real));
    let Some(real) = real else { return Ok(None) };
    // A test with no rule for it finds no more than it would have.
    let program = inputs.programs.remove(name);
    let was_declared = inputs.system_programs.contains(name);
    show_program(name, &real, workspace, inputs)?;
    inputs.programs.remove(name);
    inputs.programs.extend(program.map(|program| (name.into(), program)));
    inputs.system_programs.retain(|other| other != name || was_declared);

    let own = Path::new("copies").join(digest(&name));
    let bin = own.join(real.parent().and_then(Path::file_name).unwrap_or("bin".as_ref()));
    let copy = bin.join(format!("{name}.real"));
    let mut links = neighbours(&real, &bin, inputs);
    links.extend(real.parent().into_iter().flat_map(|folder| neighbours(folder, &own, inputs)));
    links.retain(|(place, _)| *place != copy);

    let record = folder.with_extension("made").join(digest(&name));
    let key = Key::of(&(&real, Stamp::of(&real), &links));
    let stamp = || Stamp::of(&folder.join(&copy));
    if key.recall::<Stamp>(&record).is_none_or(|made| Some(made) != stamp()) {
        let on_path = folder.join(ON_PATH).join(name);
        files::remove(&folder.join(&own)).and_then(|()| files::remove(&on_path))?;
        fs::create_dir_all(folder.join(&bin))?;
        fs::copy(&real, folder.join(&copy))?;
        fs::set_permissions(folder.join(&copy), Permissions::from_mode(0o755))?;
        links.iter().try_for_each(|(place, target)| files::link(&folder.join(place), target))?;
        files::link(&on_path, Path::new("..").join(&copy))?;
        key.remember(&record, &stamp().context("its copy has gone")?)?;
    }
    Ok(Some(copy))
}

/// A link in `folder` to each entry beside `path` that sandboxes have, as (place, target).
fn neighbours(path: &Path, folder: &Path, inputs: &SandboxInputs) -> Vec<(PathBuf, PathBuf)> {
    let is_shown = |entry: &PathBuf| {
        is_system(entry) || inputs.mounts.iter().any(|mount| entry.starts_with(&mount.at))
    };
    let parent = path.parent().filter(|it| SYSTEM_BINS.iter().all(|bin| *it != Path::new(bin)));
    let entries = parent.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let others = entries.map(|entry| entry.path()).filter(|entry| entry != path).filter(is_shown);
    let mut links: Vec<_> =
        others.filter_map(|entry| Some((folder.join(entry.file_name()?), entry))).collect();
    links.sort();
    links
}
