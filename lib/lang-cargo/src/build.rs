//! Builds a workspace's tests with one `cargo` command, and reads what it made and its errors.
//!
//! The command goes on after an error, so that a member that doesn't build stops only those that
//! need it.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context as _, Result};
use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, BuildScript, CompilerMessage, Message, Target};
use gate_suite::{Command, ToolOutput};

use crate::invocation::{Cargo, Members};
use crate::labels::Wanted;
use crate::packages::{Package, kind_of};

/// The package's targets that hold tests which may be run.
pub fn wanted_targets<'p>(cargo: &Cargo, wanted: &Wanted, package: &'p Package) -> Vec<&'p Target> {
    package
        .targets
        .iter()
        .filter(|target| target.test && wanted.has(&cargo.labels.of_target(package, target)))
        .collect()
}

/// Builds the wanted tests of these members, and their examples as `cargo test` would.
pub fn command(cargo: &Cargo, wanted: &Wanted, members: &Members) -> Command {
    let targets: Vec<_> =
        members.packages.iter().flat_map(|member| wanted_targets(cargo, wanted, member)).collect();
    // Only an integration test can be built alone with the features and programs that it has in a
    // whole run.
    let builds_alone = |target: &&Target| target.is_test() && target.required_features.is_empty();
    let chosen =
        if *wanted != Wanted::All && !targets.is_empty() && targets.iter().all(builds_alone) {
            targets.iter().map(|target| format!("--test={}", target.name)).collect()
        } else {
            vec!["--tests".into()]
        };
    let flags =
        ["--profile=test", "--examples", "--keep-going", "--quiet", "--message-format=json"];
    cargo.command("build").args(flags).args(chosen).args(cargo.selection_flags(members, &[]))
}

/// What one `cargo build --message-format=json` made, and the errors that it met.
#[derive(Default)]
pub struct Artifacts {
    built: Vec<Artifact>,
    scripts: Vec<BuildScript>,
    errors: Vec<CompilerMessage>,
    pub succeeded: bool,
    /// Cargo's own errors, such as a build script's failure.
    stderr: String,
}

impl Artifacts {
    /// Parses what the build printed.
    pub fn read(answer: &ToolOutput) -> Result<Self> {
        let mut artifacts =
            Self { succeeded: answer.succeeded, stderr: answer.stderr.clone(), ..Self::default() };
        for message in Message::parse_stream(answer.stdout.as_bytes()) {
            match message.context("read what `cargo build` printed")? {
                Message::CompilerArtifact(built) => artifacts.built.push(built),
                Message::BuildScriptExecuted(script) => artifacts.scripts.push(script),
                Message::CompilerMessage(error)
                    if matches!(
                        error.message.level,
                        DiagnosticLevel::Error | DiagnosticLevel::Ice
                    ) =>
                {
                    artifacts.errors.push(error)
                }
                // Warnings, and a procedural macro's own lines.
                _ => {}
            }
        }
        Ok(artifacts)
    }

    fn built_for<'a>(&'a self, package: &'a Package) -> impl Iterator<Item = &'a Artifact> {
        self.built.iter().filter(|built| built.package_id == package.id)
    }

    /// Every file that was made, for the members and their dependencies.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.built.iter().flat_map(|built| &built.filenames).map(|file| file.as_std_path())
    }

    /// The names of the packages that were found by a path.
    pub fn local_packages(&self) -> impl Iterator<Item = String> {
        let ids = self.built.iter().map(|built| built.package_id.repr.as_str());
        ids.filter(|id| id.contains("path+file:")).map(|id| name_in(id).into())
    }

    /// The libraries that a test may load as it runs. A macro's is for the compiler alone.
    pub fn shared_libraries(&self) -> impl Iterator<Item = &Path> {
        let built = self.built.iter().filter(|built| !built.target.is_proc_macro());
        let files = built.flat_map(|built| &built.filenames).map(|file| file.as_std_path());
        files
            .filter(|file| file.extension().is_some_and(|it| it == std::env::consts::DLL_EXTENSION))
    }

    /// The program that holds a target's tests, if it was built.
    pub fn test_binary<'a>(&'a self, package: &'a Package, target: &Target) -> Option<&'a Path> {
        let built = self
            .built_for(package)
            .find(|built| built.profile.test && is_same(&built.target, target))?;
        Some(built.executable.as_ref()?.as_std_path())
    }

    /// The package's own programs, by name.
    pub fn programs<'a>(
        &'a self,
        package: &'a Package,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let programs =
            self.built_for(package).filter(|built| !built.profile.test && built.target.is_bin());
        programs.filter_map(|built| {
            Some((built.target.name.as_str(), built.executable.as_ref()?.as_str()))
        })
    }

    /// What the package's build script set, if it has one.
    pub fn script(&self, package: &Package) -> Option<&BuildScript> {
        self.scripts.iter().rfind(|script| script.package_id == package.id)
    }

    /// Where build scripts told the linker to look.
    pub fn linked_folders(&self) -> impl Iterator<Item = &Path> {
        let paths =
            self.scripts.iter().flat_map(|script| &script.linked_paths).map(|path| path.as_str());
        paths.map(|path| Path::new(path.split_once('=').map_or(path, |(_kind, folder)| folder)))
    }

    /// Whether Cargo passed over a target that was not built, because its `required-features` are
    /// off.
    pub fn lacks_features(&self, package: &Package, target: &Target) -> bool {
        let is_on = |name| self.built_for(package).any(|built| built.features.contains(name));
        !target.required_features.is_empty()
            && self.errors_in(package, target).is_empty()
            && (self.succeeded || !target.required_features.iter().all(is_on))
    }

    /// Empty if the target has none of its own.
    pub fn errors_in(&self, package: &Package, target: &Target) -> String {
        self.rendered(|error| error.package_id == package.id && is_same(&error.target, target))
    }

    /// What can stop a target that has no errors of its own.
    pub fn errors_in_libraries(&self) -> String {
        self.rendered(|error| kind_of(&error.target) == "lib") + &self.stderr
    }

    /// For a failure that no package explains.
    pub fn all_errors(&self) -> String {
        self.rendered(|_| true) + &self.stderr
    }

    /// A library is compiled twice, with and without its tests, and says the same each time.
    fn rendered(&self, is_wanted: impl Fn(&CompilerMessage) -> bool) -> String {
        let mut seen = HashSet::new();
        let texts = self
            .errors
            .iter()
            .filter(|error| is_wanted(error))
            .filter_map(|error| error.message.rendered.as_deref());
        texts.filter(|text| seen.insert(*text)).collect()
    }
}

/// An id is `URL#NAME@VERSION`, `URL/NAME#VERSION`, or before Rust 1.77 `NAME VERSION (URL)`.
fn name_in(id: &str) -> &str {
    match id.rsplit_once('#').filter(|_| !id.ends_with(')')) {
        Some((url, end)) => {
            end.split_once('@').map_or_else(|| url.rsplit('/').next(), |it| Some(it.0))
        }
        None => id.split(' ').next(),
    }
    .unwrap_or(id)
}

/// Of two targets of one package.
fn is_same(one: &Target, other: &Target) -> bool {
    one.name == other.name && kind_of(one) == kind_of(other)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_packages_name_is_found_in_each_form_of_its_id() {
        let ids = [
            "path+file:///a/b#one@1.0.0",
            "path+file:///a/one#1.0.0",
            "one 1.0.0 (path+file:///a#b)",
        ];
        assert_eq!(ids.map(super::name_in), ["one"; 3]);
    }
}
