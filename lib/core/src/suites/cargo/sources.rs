//! Finds where tests are defined, which a test binary does not say, from the text of the source files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::tree::Snapshot;

/// How many lines above a function its attribute may be.
const ATTRIBUTE_REACH: u32 = 12;

struct Function {
    name: String,
    line: u32,
    /// The last module that was opened above it in its file.
    module: String,
}

/// Reads each file once.
pub struct Sources<'a> {
    snapshot: &'a Snapshot,
    read: HashMap<&'a Path, Vec<Function>>,
}

impl<'a> Sources<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, read: HashMap::new() }
    }

    /// The test functions in the files at or below a path.
    pub fn names(&mut self, path: &Path) -> Vec<String> {
        let files = self.load(path.parent().unwrap_or(path));
        let functions = files.into_iter().filter(|file| file.starts_with(path)).flat_map(|file| &self.read[file]);
        functions.map(|function| function.name.clone()).collect()
    }

    /// The file and line of each test of the target that starts at `root`. One that a macro names has only `root`.
    pub fn locate(&mut self, root: &Path, tests: &[String]) -> Vec<(String, Option<u32>)> {
        let folder = root.parent().unwrap_or(root);
        let mut by_name: HashMap<&str, Vec<(&Path, PathBuf, &Function)>> = HashMap::new();
        for file in self.load(folder) {
            let module = file.strip_prefix(folder).unwrap_or(file).with_extension("");
            let module = match module.parent() {
                _ if file == root => PathBuf::new(),
                Some(parent) if module.ends_with("mod") => parent.into(),
                _ => module,
            };
            for function in &self.read[file] {
                by_name.entry(&function.name).or_default().push((file, module.clone(), function));
            }
        }
        let place = |test: &String| {
            let mut path: PathBuf = test.split("::").map(|part| part.trim_start_matches("r#")).collect();
            let namesakes = by_name.get(path.file_name()?.to_str()?)?;
            path.pop();
            let possible = namesakes.iter().rev().filter(|(_, module, _)| path.starts_with(module));
            let (file, _, function) = possible.max_by_key(|(_, module, function)| {
                let inline = path.strip_prefix(module).ok().and_then(Path::file_name).unwrap_or_default();
                (module.components().count(), *inline == *function.module)
            })?;
            Some((file.display().to_string(), Some(function.line)))
        };
        tests.iter().map(|test| place(test).unwrap_or((root.display().to_string(), None))).collect()
    }

    fn load(&mut self, folder: &Path) -> Vec<&'a Path> {
        let snapshot = self.snapshot;
        let files: Vec<_> = snapshot.ending(folder, ".rs").collect();
        for file in &files {
            // A link that leads nowhere defines nothing.
            self.read.entry(file).or_insert_with(|| functions(&snapshot.text(file).unwrap_or_default()));
        }
        files
    }
}

/// The functions with an attribute such as `#[test]`, `#[tokio::test]` or `#[bench]`.
fn functions(source: &str) -> Vec<Function> {
    let (mut found, mut module, mut marked) = (Vec::new(), "", None);
    for (text, line) in source.lines().map(str::trim).zip(1..).filter(|(text, _)| !text.starts_with("//")) {
        let is_mark = |attribute: &str| {
            let name = attribute.split(['(', ']']).next().unwrap_or_default();
            name.contains("test") || name == "bench"
        };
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
    let (_, rest) = line.split_once(keyword).filter(|(before, _)| before.is_empty() || before.ends_with([' ', ']']))?;
    rest.trim_start().trim_start_matches("r#").split(|letter: char| !letter.is_alphanumeric() && letter != '_').next()
}
