//! The poisons for one project: the catalogue, its own, and those learned from its source.

mod files;
mod source;
mod variables;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use gate_core::world::Workspace;

use crate::poison::{Origin, Poison, State, catalogue, is_in_tree};
use source::Mentions;

/// Of each kind: variables, files under HOME, and files in the tree.
const MOST_LEARNED: usize = 1000;
/// No parser of JSON, YAML, TOML or INI accepts it.
const MALFORMED: &str = "{ made up: [ \"by gate isolation\n";
const SOURCE_ENDINGS: [&str; 3] = [".go", ".rs", ".py"];
const BUILD_FILES: [&str; 7] =
    ["go.work", "vendor", ".cargo", "pytest.ini", "rust-toolchain.toml", "rust-toolchain", ".config/go"];

/// Returns the poisons, and warnings.
pub fn poisons(workspace: &Workspace) -> Result<(Vec<Poison>, Vec<String>)> {
    let mut all = catalogue()?;
    all.extend(configured(workspace, &all)?);
    let mentions = Mentions::in_project(workspace)?;
    let variables = variables::poisons(&workspace.config, &mentions, &all);
    let dot_env: String = variables
        .iter()
        .flat_map(|poison| &poison.state.env)
        .map(|(name, value)| format!("{name}={value}\n"))
        .collect();
    let in_home = files::in_home(workspace, &mentions, &all);
    let own: Vec<_> = all.iter().filter(|poison| poison.origin == Origin::Configured).cloned().collect();
    let in_tree = files::in_tree(workspace, &mentions, &own, &dot_env)?;

    let mut warnings = Vec::new();
    for (kind, learned) in [("variables", variables), ("files under HOME", in_home), ("ignored files", in_tree)] {
        if learned.len() > MOST_LEARNED {
            warnings.push(format!("the project names {} {kind}; only {MOST_LEARNED} are tried", learned.len()));
        }
        all.extend(learned.into_iter().take(MOST_LEARNED));
    }
    let known = State::of(&Vec::from_iter(&all)).programs;
    for name in workspace.config.tripwires.add.iter().filter(|name| !known.contains(&name.0)) {
        all.push(learned(format!("cli:{}", name.0), State { programs: vec![name.0.clone()], ..State::default() }));
    }
    let mut names = BTreeSet::new();
    all.retain(|poison| names.insert(poison.name.clone()));
    Ok((all, warnings))
}

/// The poison as the project's tests get it. The catalogue's files in the tree are for its canaries:
/// the project gets those that it ignores, which are learned.
pub fn fitted(workspace: &Workspace, poison: &Poison) -> Poison {
    let mut fitted = poison.clone();
    if poison.origin == Origin::Catalogue {
        fitted.state.files.retain(|file, _| !is_in_tree(file));
    }
    if is_rooted(workspace) {
        fitted.state.checkout = None;
    }
    fitted
}

/// Whether the project includes something beside its checkout, and so can't be moved.
pub fn is_rooted(workspace: &Workspace) -> bool {
    workspace.config.tree.include.iter().any(|path| path.starts_with(".."))
}

/// Why a poison can't be used with this config.
pub fn obstacle(workspace: &Workspace, poison: &Poison) -> Option<String> {
    let included = poison.state.files.keys().find(|file| !is_in_tree(file) && files::is_included(workspace, file));
    included.map(|file| format!("[tree] include shows the real {file}"))
}

fn configured(workspace: &Workspace, catalogue: &[Poison]) -> Result<Vec<Poison>> {
    let (config, folder) = (&workspace.config, &workspace.project.folder);
    let mut poisons = Vec::new();
    for own in &config.poison {
        let in_home = own.home.iter().map(|(file, text)| (format!("~/{}", file.0.display()), text.clone()));
        let in_tree = own.tree.iter().map(|(file, text)| (folder.join(&file.0).display().to_string(), text.clone()));
        let env = own.env.iter().map(|(name, value)| (name.0.clone(), value.clone())).collect();
        let state = State { env, files: in_home.chain(in_tree).collect(), ..State::default() };
        let tracked = state.files.keys().find(|file| is_in_tree(file) && !files::is_free(workspace, file));
        let fault = if catalogue.iter().any(|poison| poison.name == own.name) {
            Some(format!("the catalogue has a poison named {:?}; choose another name", own.name))
        } else if state.env.is_empty() && state.files.is_empty() {
            Some(format!("the poison {:?} does nothing; give it `env`, `home` or `tree`", own.name))
        } else {
            tracked.map(|file| format!("{file} is part of the project, so it is no operator state; name another file"))
        };
        if let Some(fault) = fault {
            return Err(config.source.error(own.span(), fault).into());
        }
        poisons.push(Poison { origin: Origin::Configured, ..learned(own.name.clone(), state) });
    }
    Ok(poisons)
}

fn learned(name: String, state: State) -> Poison {
    let is_built = |file: &String| {
        let is_named = |name: &&str| Path::new(file).ancestors().any(|part| part.ends_with(name));
        BUILD_FILES.iter().any(is_named) || (is_in_tree(file) && SOURCE_ENDINGS.iter().any(|end| file.ends_with(end)))
    };
    let builds = state.env.keys().any(|name| variables::steers_a_toolchain(name)) || state.files.keys().any(is_built);
    Poison { name, state, builds, origin: Origin::Learned, ..Poison::default() }
}
