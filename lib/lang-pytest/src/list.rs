//! Collects a suite in a sandbox. That runs the project's code, whose leaks fall on its tests, not
//! here.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use gate_suite::{
    BuildFailure, ClippedOutput, Context, End, Execution, Lines, Listing, Location, Role,
    RunSettings, usage,
};
use regex::Regex;
use tracing::debug;

use crate::import_hints::{self, MissingModule};
use crate::invocation::Pytest;
use crate::left_out::{self, Collection};
use crate::records::{CollectionError, Record, Test, split};

/// The listing starts again after each file that ends it, up to this many.
const MOST_FATAL_FILES: usize = 20;
const USAGE_ERROR: End = End::Code(4);
/// What pytest says when it stops for want of a plugin or of a newer pytest.
const LACKS: &str = concat!(
    r"(?m)Missing required plugins: .*|unrecognized arguments: .*|'minversion' requires .*",
    r#"|Error importing plugin "[\w-]+": No module named .*"#
);

/// What one start of pytest reported.
#[derive(Default)]
struct Collected {
    tests: Vec<Test>,
    errors: Vec<CollectionError>,
    /// The file whose import had begun and not ended.
    importing: Option<PathBuf>,
    /// Why this interpreter can't run the suite.
    unusable: Option<String>,
    /// The files that it took for tests.
    read: BTreeSet<PathBuf>,
    /// None if it did not get to the end.
    whole: Option<Collection>,
    output: ClippedOutput,
}

/// Collects the suite, and returns its tests beside a listing that has no cases yet. Leaves in
/// `pytest` the files that later commands must not import, and how many they may.
pub fn list(pytest: &mut Pytest, context: &mut Context) -> Result<(Vec<Test>, Listing)> {
    let snapshot = context.snapshot;
    let top_if_known = |file: &Path| snapshot.has(file).then(|| top_of(file));
    let mut listed = Listing::default();
    pytest.fatal_files.clear();
    loop {
        let (mut collected, execution) = collect(pytest, context)?;
        if let Some(collection) = &collected.whole {
            collected.errors.retain(|error| pytest.wanted.reaches(&error.file));
            for CollectionError { name, file, lines, missing, output } in collected.errors {
                let location = lines.first_in(snapshot).or(top_if_known(&file));
                let output = with_hints(output.into_text(), &missing, pytest, context)?;
                let entry = broken(pytest, &name, location, output);
                if listed.broken.iter().all(|known| known.id != entry.id) {
                    listed.broken.push(entry);
                }
            }
            pytest.file_count = collected.read.len();
            collected.read.extend(pytest.fatal_files.iter().cloned());
            let left_out = left_out::find(pytest, collection, &collected.read, context.workspace)?;
            return Ok((collected.tests, Listing { left_out, ..listed }));
        }
        let ending = execution.exit.end;
        check_installation(pytest, &collected, ending, context.workspace.host.image.is_some())?;
        let output = collected.output.into_text();
        let missing = MissingModule::named_in(&output, &pytest.root.folder)?;
        let output = with_hints(output, &missing, pytest, context)?;
        let Some(file) =
            collected.importing.filter(|_| pytest.fatal_files.len() < MOST_FATAL_FILES)
        else {
            let output = format!("pytest {ending} before it had collected the tests\n{output}");
            listed.broken.push(BuildFailure {
                leaks: execution.findings.leaks,
                ..broken(pytest, "", None, output)
            });
            return Ok((Vec::new(), listed));
        };
        let name = file.strip_prefix(&pytest.root.folder).unwrap_or(&file).to_string_lossy();
        let output = format!("pytest {ending} while it imported this file\n{output}");
        if pytest.wanted.reaches(&file) {
            listed.broken.push(broken(pytest, &name, top_if_known(&file), output));
        }
        debug!("pytest {ending} while it imported {name}, so it lists again without that file");
        pytest.fatal_files.push(file);
    }
}

fn collect(pytest: &Pytest, context: &mut Context) -> Result<(Collected, Execution)> {
    let workspace = context.workspace;
    let mut collected = Collected::default();
    let mut lines = Lines::new(|line| collected.take(line));
    // As a build, it may fill the cache of bytecode.
    let settings = RunSettings {
        role: Role::Build,
        timeout: Some(workspace.config.timeout()),
        ..RunSettings::default()
    };
    let mut listed = context.list(&pytest.command("list", &[]), &settings)?;
    lines.write_all(&listed.output)?;
    lines.finish();
    if collected.whole.is_some() && collected.errors.is_empty() {
        listed.keep()?;
    }
    Ok((collected, listed.execution))
}

impl Collected {
    fn take(&mut self, line: &[u8]) {
        let (text, record) = split(line);
        self.errors.last_mut().map_or(&mut self.output, |error| &mut error.output).push(text);
        match record {
            Some(Record::Unusable { why }) => self.unusable = Some(why),
            Some(Record::Importing { file }) => {
                self.read.extend(file.clone());
                self.importing = file;
            }
            Some(Record::Test(test)) => self.tests.push(test),
            Some(Record::Error(error)) => self.errors.push(error),
            Some(Record::Listed(collection)) => self.whole = Some(collection),
            _ => {}
        }
    }
}

/// Fails if the collection stopped for this machine's fault, and not the project's.
fn check_installation(
    pytest: &Pytest,
    collected: &Collected,
    end: End,
    is_on_image: bool,
) -> Result<()> {
    let python = pytest.python.display();
    let user = pytest.packages.hidden.as_ref().map_or(String::new(), |user| {
        format!(". Tests don't see what `pip install --user` put in {}", user.display())
    });
    let output = collected.output.clone().into_text();
    if let Some(why) = &collected.unusable {
        ensure!(!is_on_image, "{python} {why}; install pytest in the image");
        bail!(
            "{python} {why}; run `{python} -m pip install --upgrade pytest`, \
             or make a .venv that has it{user}"
        );
    }
    let refused = output.lines().find_map(|line| line.split_once(": error: ")).map(|(_, why)| why);
    let is_about_args = |why: &&str| pytest.more_args.iter().any(|arg| why.contains(arg));
    if let Some(why) = refused.filter(is_about_args).filter(|_| end == USAGE_ERROR) {
        return Err(usage(format!(
            "pytest refuses what follows `--`: {why}; if that is for other tests, select those \
             with a filter"
        )));
    }
    if collected.importing.is_none()
        && let Some(lack) = Regex::new(LACKS)?.find(&output)
    {
        bail!(
            "pytest can't start: {}; install what it needs with `{python} -m pip install`, \
             or correct pytest's options{user}",
            lack.as_str().trim()
        );
    }
    if matches!(end, End::Code(126 | 127)) && output.starts_with("gate: ") {
        bail!(
            "{python} does not start in the sandbox; check that any user may read it\n{}",
            output.trim_end()
        );
    }
    Ok(())
}

fn with_hints(
    output: String,
    missing: &[MissingModule],
    pytest: &Pytest,
    context: &Context,
) -> Result<String> {
    let hints = import_hints::hints(missing, &pytest.packages, context)?;
    Ok(hints.iter().fold(output, |output, hint| format!("{}\ngate: {hint}\n", output.trim_end())))
}

fn broken(pytest: &Pytest, name: &str, location: Option<Location>, output: String) -> BuildFailure {
    BuildFailure {
        id: pytest.id(name),
        output,
        location,
        folder: pytest.root.folder.clone(),
        ..BuildFailure::default()
    }
}

/// A location with no line.
pub fn top_of(file: &Path) -> Location {
    Location { file: file.to_string_lossy().into(), line: None }
}
