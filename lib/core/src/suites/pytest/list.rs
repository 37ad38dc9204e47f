//! Collects a suite in a sandbox. That runs the project's code, whose leaks fall on its tests, not here.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use gate_report::Location;
use gate_sandbox::{End, Role};
use regex::Regex;

use super::invocation::Pytest;
use super::records::{Record, split};
use crate::suites::Broken;
use crate::tree::Snapshot;
use crate::world::{Clipped, Desk, Lines, Setting, Trial};

/// The listing starts again after each file that ends it, up to this many.
const MOST_FATAL_FILES: usize = 20;
/// What pytest says when it stops for want of a plugin or of a newer pytest.
const LACKS: &str = concat!(
    r"(?m)Missing required plugins: .*|unrecognized arguments: .*|'minversion' requires .*",
    r#"|Error importing plugin "[\w-]+": No module named .*"#
);

#[derive(Default)]
pub struct Listed {
    pub tests: Vec<Test>,
    pub broken: Vec<Broken>,
}

pub struct Test {
    pub name: String,
    /// The driver's second way to find it.
    pub place: String,
    pub file: PathBuf,
    pub location: Location,
}

/// What one start of pytest said.
#[derive(Default)]
struct Collected {
    tests: Vec<Test>,
    errors: Vec<Uncollected>,
    /// The file whose import had begun and not ended.
    importing: Option<PathBuf>,
    /// Why this interpreter can't run the suite.
    unusable: Option<String>,
    is_whole: bool,
    output: Clipped,
}

struct Uncollected {
    name: String,
    location: Option<Location>,
    output: Clipped,
}

/// Leaves in `pytest` the files that later commands must not import.
pub fn list(pytest: &mut Pytest, desk: &mut Desk) -> Result<Listed> {
    let snapshot = &desk.world.workspace.snapshot;
    let mut listed = Listed::default();
    pytest.fatal_files.clear();
    loop {
        let (collected, trial) = collect(pytest, desk)?;
        if collected.is_whole {
            for Uncollected { name, location, output } in collected.errors {
                let entry = broken(pytest, &name, location, output.into_text());
                if listed.broken.iter().all(|known| known.id != entry.id) {
                    listed.broken.push(entry);
                }
            }
            return Ok(Listed { tests: collected.tests, ..listed });
        }
        check_installation(&pytest.python, &collected, trial.exit.end)?;
        let ending = trial.exit.end;
        let output = collected.output.into_text();
        let Some(file) = collected.importing.filter(|_| pytest.fatal_files.len() < MOST_FATAL_FILES) else {
            let output = format!("pytest {ending} before it had collected the tests\n{output}");
            listed.broken.push(Broken { leaks: trial.findings.leaks, ..broken(pytest, "", None, output) });
            return Ok(listed);
        };
        let name = file.strip_prefix(&pytest.root.folder).unwrap_or(&file).to_string_lossy();
        let output = format!("pytest {ending} while it imported this file\n{output}");
        listed.broken.push(broken(pytest, &name, snapshot.has(&file).then(|| top_of(&file)), output));
        pytest.fatal_files.push(file);
    }
}

fn collect(pytest: &Pytest, desk: &mut Desk) -> Result<(Collected, Trial)> {
    let workspace = desk.world.workspace;
    let mut collected = Collected::default();
    let mut lines = Lines::new(|line| collected.take(line, &workspace.snapshot));
    // As a build, it may fill the cache of bytecode.
    let setting = Setting { role: Role::Build, timeout: Some(workspace.config.timeout()), ..Setting::default() };
    let trial = desk.test(&pytest.listing(), &setting, &mut lines)?;
    lines.finish();
    Ok((collected, trial))
}

impl Collected {
    fn take(&mut self, line: &[u8], snapshot: &Snapshot) {
        let (text, record) = split(line);
        self.errors.last_mut().map_or(&mut self.output, |error| &mut error.output).push(text);
        match record {
            Some(Record::Unusable { why }) => self.unusable = Some(why),
            Some(Record::Importing { file }) => self.importing = file,
            Some(Record::Test { name, place, file, lines }) => {
                let location = lines.first_in(snapshot).unwrap_or_else(|| top_of(&file));
                self.tests.push(Test { name, place, file, location });
            }
            Some(Record::Error { name, file, lines }) => {
                let location = lines.first_in(snapshot).or(snapshot.has(&file).then(|| top_of(&file)));
                self.errors.push(Uncollected { name, location, output: Clipped::default() });
            }
            Some(Record::Listed {}) => self.is_whole = true,
            _ => {}
        }
    }
}

/// Fails if the collection stopped for this machine's fault, and not the project's.
fn check_installation(python: &Path, collected: &Collected, end: End) -> Result<()> {
    let python = python.display();
    let output = collected.output.clone().into_text();
    if let Some(why) = &collected.unusable {
        bail!("{python} {why}; run `{python} -m pip install --upgrade pytest`, or make a .venv that has it");
    }
    if collected.importing.is_none()
        && let Some(lack) = Regex::new(LACKS)?.find(&output)
    {
        let fix = format!("install what it needs with `{python} -m pip install`, or correct pytest's options");
        bail!("pytest can't start: {}; {fix}", lack.as_str().trim());
    }
    if matches!(end, End::Code(126 | 127)) && output.starts_with("gate: ") {
        bail!("{python} does not start in the sandbox; check that any user may read it\n{}", output.trim_end());
    }
    Ok(())
}

fn broken(pytest: &Pytest, name: &str, location: Option<Location>, output: String) -> Broken {
    Broken { id: pytest.id(name), output, location, folder: pytest.root.folder.clone(), ..Broken::default() }
}

fn top_of(file: &Path) -> Location {
    Location { file: file.to_string_lossy().into(), line: None }
}
