//! Which targets and members a run must build, where it wants only some tests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use cargo_metadata::Target;
use gate_suite::{Context, Role, Snapshot};
use tracing::debug;

use crate::invocation::{Cargo, Members};
use crate::labels::{Labels, Wanted};
use crate::packages::{Package, kind_of, relative};

/// The targets that may have tests in the places that are asked for.
pub fn by_place(asked: &gate_suite::Wanted, labels: &Labels, members: &[Package]) -> Wanted {
    let mut ids = Vec::new();
    let mut is_all = true;
    for member in members {
        for target in &member.targets {
            let holds = |place: &Path| may_hold(target, member, members, place);
            // A skipped file or folder may be only one module of the target.
            let is_skipped = asked.skipped.iter().any(|place| {
                member.folder().starts_with(place)
                    || (target.is_test() && relative(&target.src_path).starts_with(place))
            });
            let selects =
                |place: &Path| relative(&target.src_path).starts_with(place) || holds(place);
            let places = asked.places.as_ref();
            if is_skipped || places.is_some_and(|places| !places.iter().any(|it| selects(it))) {
                is_all = false;
                continue;
            }
            ids.push(format!("{}::", labels.of_target(member, target)));
            ids.extend(
                (kind_of(target) == "lib").then(|| format!("{}::", labels.of_doctests(member))),
            );
        }
    }
    if is_all { Wanted::All } else { Wanted::Only(ids) }
}

/// Whether a place may have a module of this target.
fn may_hold(target: &Target, member: &Package, members: &[Package], place: &Path) -> bool {
    let folders = members.iter().map(Package::folder).filter(|folder| place.starts_with(folder));
    if member.folder().starts_with(place) {
        return true;
    } else if folders.max() != Some(member.folder()) {
        return false;
    }
    let source = |target: &Target| relative(&target.src_path);
    let is_beside = |target: &Target| {
        kind_of(target) != "custom-build"
            && source(target).parent().is_some_and(|folder| place.starts_with(folder))
    };
    // Where no target's modules are looked for, `#[path]` may have put any's.
    !member.targets.iter().any(|other| source(other) == place)
        && (is_beside(target) || !member.targets.iter().any(is_beside))
}

/// Leaves out the members that have no wanted target, unless that could change a verdict.
pub fn members(
    cargo: &Cargo,
    wanted: &Wanted,
    all: Members,
    context: &mut Context,
) -> Result<Members> {
    let is_wanted = |member: &Package| wanted.has_any_in(&cargo.labels.of_package(member));
    let (some, others): (Vec<_>, Vec<_>) = all.packages.iter().cloned().partition(is_wanted);
    if others.is_empty() || names_a_program(&some, &others, context.snapshot) {
        return Ok(all);
    }
    let some = Members { packages: some, is_workspace: false };
    let alone = features(cargo, &some, context)?;
    let together = features(cargo, &all, context)?;
    let is_same = alone.zip(together).is_some_and(|(alone, together)| {
        alone.iter().all(|(package, features)| together.get(package) == Some(features))
    });
    if !is_same {
        debug!("{} is built whole: its other members turn features on", cargo.labels.workspace);
    }
    Ok(if is_same { some } else { all })
}

/// Whether the sources of `some` name a program or shared library of the others. A test may look
/// for that beside its own binary, and must not find an old one.
fn names_a_program(some: &[Package], others: &[Package], snapshot: &Snapshot) -> bool {
    let targets = others.iter().flat_map(|member| &member.targets);
    let programs =
        targets.filter(|target| target.is_bin() || target.is_cdylib() || target.is_dylib());
    let names: Vec<_> = programs
        .flat_map(|Target { name, .. }| {
            [format!("\"{name}\""), format!("/{name}"), format!("lib{name}")]
        })
        .collect();
    let mut files = some.iter().flat_map(|member| snapshot.ending(&member.folder(), ".rs"));
    !names.is_empty()
        && files.any(|file| {
            snapshot.text(file).ok().is_none_or(|text| names.iter().any(|name| text.contains(name)))
        })
}

/// For each package in a build of these members' tests, each list of features that it is built
/// with. None if Cargo can't say.
fn features(
    cargo: &Cargo,
    members: &Members,
    context: &mut Context,
) -> Result<Option<BTreeMap<String, BTreeSet<String>>>> {
    let flags = ["--quiet", "--prefix=none", "--edges=normal,build,dev", "--format={p}|{f}"];
    let command = cargo.command("tree").args(flags).args(cargo.selection_flags(members, &[]));
    let answer = context.tool(&command, Role::Build)?;
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for (package, features) in answer.stdout.lines().filter_map(|line| line.rsplit_once('|')) {
        let features = features.trim_end_matches("(*)").trim();
        found.entry(package.to_owned()).or_default().insert(features.to_owned());
    }
    Ok((answer.succeeded && !found.is_empty()).then_some(found))
}
