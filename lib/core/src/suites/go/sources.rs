//! What only the text of test files can tell: where each test is, and which ones no build includes.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use gate_report::LeftOut;

use super::modules::{Module, is_skipped};
use super::packages::{Package, Test};
use crate::world::World;

pub fn tests_in(source: &str, file: &Path) -> Vec<Test> {
    let declared = source.lines().zip(1..).filter_map(|(line, number)| {
        let (name, _) = line.trim_start().strip_prefix("func")?.split_once('(')?;
        Some((name.trim(), number))
    });
    let is_test = |name: &str| {
        let rest = ["Test", "Fuzz", "Example"].iter().find_map(|prefix| name.strip_prefix(prefix));
        rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase))
    };
    let tests = declared.filter(|(name, _)| is_test(name));
    tests.map(|(name, line)| Test { name: name.into(), defined: Some((file.display().to_string(), line)) }).collect()
}

/// `go` drops a package from `./...` without a word when constraints exclude all of its files.
pub fn left_out(world: &World, module: &Module, packages: &[Package]) -> Result<Vec<LeftOut>> {
    let snapshot = &world.workspace.snapshot;
    let built: HashSet<_> =
        packages.iter().flat_map(|package| package.test_files.iter().map(|name| package.folder.join(name))).collect();
    let is_ours = |file: &Path| {
        let nearest = file.ancestors().skip(1).find(|folder| snapshot.has(&folder.join("go.mod")));
        nearest == Some(&module.folder) && !is_skipped(file, &module.covered)
    };
    let mut left_out = Vec::new();
    for file in snapshot.ending(&module.covered, "_test.go").filter(|file| !built.contains(*file) && is_ours(file)) {
        let source = snapshot.text(file)?;
        let tests: Vec<_> =
            tests_in(&source, file).into_iter().map(|test| test.name).filter(|name| name != super::MAIN).collect();
        let heading = source.lines().map(str::trim).take_while(|line| !line.starts_with("package "));
        let constraint =
            heading.filter_map(|line| line.strip_prefix("//go:build").or(line.strip_prefix("// +build"))).next();
        let cgo_is_off = world.environment.get("CGO_ENABLED").is_none_or(|value| value != "1");
        let reason = match constraint.map(str::trim) {
            Some(tags) if tags.contains("cgo") && cgo_is_off && world.environment.get("CC").is_none() => {
                format!("needs `{tags}`, and there is no working C compiler")
            }
            Some(tags) => format!("needs the build tags `{tags}`"),
            None => "is for another system or processor".into(),
        };
        left_out.extend((!tests.is_empty()).then(|| LeftOut { file: file.display().to_string(), reason, tests }));
    }
    Ok(left_out)
}
