//! What one filter stands for: a text in ids, a place in the project, or some subtests of a test.

use std::path::{Path, PathBuf};

use gate_config::Glob;
use gate_suite::{Suite, TestCase};
use gate_workspace::Workspace;
use gate_workspace::common::resolve;

/// A filter that is not given with `--exact`. It has a text, a place or both.
pub struct Filter {
    /// Selects by id.
    pub text: Option<Glob>,
    /// A file or folder, relative to the top of the tree.
    pub place: Option<PathBuf>,
    /// A place that has all that it selects, if one is known.
    pub within: Option<PathBuf>,
}

impl Filter {
    /// A path is a place, if the tree has it. A plain word is still a text too, as ids have those.
    pub fn read(given: &Glob, workspace: &Workspace) -> Self {
        let written = given.as_str();
        // As pytest names a test, from the folder where one stands.
        if let Some((file, name)) = written.split_once("::")
            && file.contains('.')
            && let Some(file) = place_of(file, workspace).filter(|it| workspace.snapshot.has(it))
        {
            let text = Some(Glob::new(&format!("{}::{name}", file.display())));
            return Self { text, place: None, within: Some(file) };
        }
        let place = place_of(written, workspace);
        let is_text = place.is_none() || !written.contains(['/', '.']);
        let within = place.clone().filter(|_| !is_text);
        Self { text: is_text.then(|| given.clone()), place, within }
    }

    /// Whether it selects the whole of this test.
    pub fn selects(&self, suite: &dyn Suite, case: &TestCase) -> bool {
        self.text.iter().any(|text| text.selects(&case.id))
            || self.place.iter().any(|place| suite.is_in(case, place))
    }
}

/// The filters that select the same as `given`, for a gate that starts in the project's folder.
pub fn from_the_projects_folder(given: &Glob, workspace: &Workspace) -> Vec<String> {
    let Filter { text, place, .. } = Filter::read(given, workspace);
    let top: PathBuf = workspace.project.folder.iter().map(|_| "..").collect();
    let place = place.map(|place| Path::new(".").join(top).join(place).display().to_string());
    text.iter().map(Glob::to_string).chain(place).collect()
}

/// The file or folder of the tree that this path names. As in Go, `/...` may follow a folder.
fn place_of(written: &str, workspace: &Workspace) -> Option<PathBuf> {
    let Workspace { host, project, snapshot, .. } = workspace;
    let path = written.strip_suffix("...").filter(|folder| folder.ends_with('/'));
    let on_host = resolve(&host.cwd, Some(path.unwrap_or(written)).filter(|it| !it.is_empty())?);
    // An editor may name it by a way that leads through a link.
    let on_host =
        on_host.canonicalize().ok().filter(|_| written.starts_with('/')).unwrap_or(on_host);
    let place = on_host.strip_prefix(&project.top).ok()?;
    (snapshot.has(place) || snapshot.below(place).next().is_some()).then(|| place.into())
}

/// A filter read as `TEST/SUBTEST`.
pub struct Row {
    /// As it was given.
    pub filter: Glob,
    /// The test's whole name, with or without what its id has before that.
    test: Glob,
    is_exact: bool,
    /// The subtest's name below the test's, with a glob for each level.
    pub name: String,
}

impl Row {
    /// Each way to read a filter so: a package's path has a `/` too, and a subtest's name may have a
    /// `::`.
    pub fn readings(filter: &Glob, is_exact: bool) -> impl Iterator<Item = Self> {
        let written = filter.as_str();
        let after_package = written.find("::").map(|at| at + "::".len());
        let starts = [(!is_exact).then_some(0), after_package].into_iter().flatten();
        starts.filter_map(move |start| {
            let (test, name) = written[start..].split_once('/')?;
            // Every test would have to run in order to find out that none has such a subtest.
            let is_named =
                !test.is_empty() && !test.starts_with(['*', '?']) && !test.contains("::");
            let name = Some(name.trim_end_matches('/')).filter(|name| !name.is_empty());
            is_named.then(|| Self {
                filter: filter.clone(),
                test: Glob::new(&written[..start + test.len()]),
                is_exact,
                // As Go spells it.
                name: name.unwrap_or("*").replace(char::is_whitespace, "_"),
            })
        })
    }

    /// Whether it may be about many tests.
    pub fn has_a_wildcard_in_its_test(&self) -> bool {
        !self.is_exact && self.test.as_str().contains(['*', '?'])
    }

    /// Whether it is about the test with this id and name.
    pub fn is_of(&self, id: &str, name: &str) -> bool {
        let test = self.test.as_str();
        match (self.is_exact, test.contains("::")) {
            (true, _) => id == test,
            (false, true) => id.ends_with(test) || self.test.matches(id),
            (false, false) => self.test.matches(name),
        }
    }
}
