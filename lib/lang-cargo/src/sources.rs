//! Finds where tests are defined, which a test binary does not say, from the text of the source
//! files.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gate_suite::{Location, Snapshot};

/// How many lines above a function its attribute may be.
const ATTRIBUTE_REACH: u32 = 12;

struct Function {
    name: String,
    line: u32,
    /// The last module that was opened above it in its file.
    module: String,
}

/// A function that a test's name may stand for.
struct Definition<'a> {
    file: &'a Path,
    /// The file's place in its crate, such as `inner/tests`.
    module: PathBuf,
    function: &'a Function,
    /// A `#[path]` names its file, so it may be in any module.
    is_moved: bool,
}

/// Reads each file once.
pub struct Sources<'a> {
    snapshot: &'a Snapshot,
    read: HashMap<&'a Path, Vec<Function>>,
    /// The names of the files that a `#[path]` leads to.
    moved: HashSet<OsString>,
}

impl<'a> Sources<'a> {
    /// Reads nothing until it is asked.
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, read: HashMap::new(), moved: HashSet::new() }
    }

    /// The test functions in the files at or below a path.
    pub fn names(&mut self, path: &Path) -> Vec<String> {
        let files = self.load(path.parent().unwrap_or(path));
        let functions = files
            .into_iter()
            .filter(|file| file.starts_with(path))
            .flat_map(|file| &self.read[file]);
        functions.map(|function| function.name.clone()).collect()
    }

    /// Where each test of the target that starts at `root` is. One that a macro names has only
    /// the file of its module.
    pub fn locate(&mut self, root: &Path, tests: &[String]) -> Vec<Option<Location>> {
        let mut by_name: HashMap<&str, Vec<Definition>> = HashMap::new();
        let mut by_module = HashMap::new();
        for file in self.load(root.parent().unwrap_or(root)) {
            let module = module_of(file, root);
            by_module.insert(module.clone(), file);
            for function in &self.read[file] {
                by_name.entry(&function.name).or_default().push(Definition {
                    file,
                    module: module.clone(),
                    function,
                    is_moved: file.file_name().is_some_and(|name| self.moved.contains(name)),
                });
            }
        }
        let locate = |test: &String| {
            let path: PathBuf =
                test.split("::").map(|part| part.trim_start_matches("r#")).collect();
            let module = path.parent()?;
            let named = by_name.get(path.file_name()?.to_str()?);
            let (file, line) = match named.and_then(|named| likeliest(named, module)) {
                Some(found) => (found.file, Some(found.function.line)),
                None => (*module.ancestors().find_map(|above| by_module.get(above))?, None),
            };
            Some(Location { file: file.display().to_string(), line })
        };
        tests.iter().map(locate).collect()
    }

    fn load(&mut self, folder: &Path) -> Vec<&'a Path> {
        let snapshot = self.snapshot;
        let files: Vec<_> = snapshot.ending(folder, ".rs").collect();
        for file in &files {
            self.read.entry(file).or_insert_with(|| {
                // A link that leads nowhere defines nothing.
                let text = snapshot.text(file).unwrap_or_default();
                let paths = text.split("#[path").skip(1).filter_map(|rest| rest.split('"').nth(1));
                self.moved.extend(paths.filter_map(|it| Some(Path::new(it).file_name()?.into())));
                functions(&text)
            });
        }
        files
    }
}

/// The path of the module that a file or folder is, in the target that starts at `root`.
pub fn module_of(file: &Path, root: &Path) -> PathBuf {
    if file == root {
        return PathBuf::new();
    }
    let mut module =
        file.strip_prefix(root.parent().unwrap_or(root)).unwrap_or(file).with_extension("");
    if module.ends_with("mod") {
        module.pop();
    }
    module
}

/// For a test in `module`: the one in the deepest file on the way there, and then in the right
/// inline module.
fn likeliest<'a>(definitions: &'a [Definition], module: &Path) -> Option<&'a Definition<'a>> {
    // Of equals, `max_by_key` takes the last.
    let possible =
        definitions.iter().rev().filter(|definition| module.starts_with(&definition.module));
    let on_the_way = possible.max_by_key(|definition| {
        let inline = module
            .strip_prefix(&definition.module)
            .ok()
            .and_then(Path::file_name)
            .unwrap_or_default();
        (definition.module.components().count(), *inline == *definition.function.module)
    });
    on_the_way.or_else(|| definitions.iter().find(|definition| definition.is_moved))
}

/// The functions with an attribute such as `#[test]`, `#[tokio::test]` or `#[bench]`.
fn functions(source: &str) -> Vec<Function> {
    let is_mark = |attribute: &str| {
        let name = attribute.split(['(', ']']).next().unwrap_or_default();
        name.contains("test") || name == "bench"
    };
    let mut found = Vec::new();
    let mut module = "";
    let mut marked = None;
    for (text, line) in
        source.lines().map(str::trim).zip(1..).filter(|(text, _)| !text.starts_with("//"))
    {
        if text.starts_with("#[") && text.split("#[").any(is_mark) {
            marked = Some(line);
        }
        module = declared(text, "mod ").filter(|_| text.contains('{')).unwrap_or(module);
        if let Some(name) = declared(text, "fn ")
            && marked.take().is_some_and(|marked| line - marked <= ATTRIBUTE_REACH)
        {
            found.push(Function { name: name.into(), line, module: module.into() });
        }
    }
    found
}

/// The name after a keyword.
fn declared<'a>(line: &'a str, keyword: &str) -> Option<&'a str> {
    let (_, rest) = line
        .split_once(keyword)
        .filter(|(before, _)| before.is_empty() || before.ends_with([' ', ']']))?;
    rest.trim_start()
        .trim_start_matches("r#")
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .next()
}
