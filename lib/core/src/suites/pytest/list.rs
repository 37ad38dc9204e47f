//! Collects a suite in a sandbox. That runs the project's code, whose leaks fall on its tests, not here.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use gate_report::Location;
use gate_sandbox::{End, Role};
use regex::Regex;

use super::PytestSuite;
use super::records::{Places, Record, split};
use crate::suites::Broken;
use crate::world::{Clipped, Desk, Lines, Setting, Trial};

/// The listing starts again after each file that ends it, up to this many.
const MOST_FATAL_FILES: usize = 20;
/// What pytest says when it stops for want of a plugin or of a newer pytest.
const LACKS: &str = concat!(
    r"(?m)Missing required plugins: .*|unrecognized arguments: .*|'minversion' requires .*",
    r#"|Error importing plugin "[\w-]+": No module named .*"#
);

pub struct Test {
    pub name: String,
    /// The driver's second way to find it.
    pub place: String,
    pub file: PathBuf,
    pub location: Option<Location>,
}

#[derive(Default)]
struct Collected {
    tests: Vec<Test>,
    errors: Vec<(String, PathBuf, Places, Clipped)>,
    importing: Option<PathBuf>,
    unusable: Option<String>,
    is_whole: bool,
    output: Clipped,
}

pub fn list(suite: &mut PytestSuite, desk: &mut Desk) -> Result<(Vec<Test>, Vec<Broken>)> {
    let (mut broken, lacks) = (Vec::new(), Regex::new(LACKS)?);
    suite.fatal_files.clear();
    loop {
        let (collected, trial) = collect(suite, desk)?;
        let (snapshot, python) = (&desk.world.workspace.snapshot, suite.python.display());
        let entry = |id: String, file: &Path, output: String| {
            let location = snapshot.has(file).then(|| Location { file: file.to_string_lossy().into(), line: None });
            Broken { id, output, location, folder: suite.root.folder.clone(), ..Broken::default() }
        };
        if collected.is_whole {
            for (name, file, lines, output) in collected.errors {
                let entry = entry(suite.id(&name), &file, output.into_text());
                if broken.iter().all(|known: &Broken| known.id != entry.id) {
                    broken.push(Broken { location: lines.first_in(snapshot).or(entry.location.clone()), ..entry });
                }
            }
            return Ok((collected.tests, broken));
        }
        let output = collected.output.into_text();
        if let Some(why) = collected.unusable {
            bail!("{python} {why}; run `{python} -m pip install --upgrade pytest`, or make a .venv that has it");
        } else if let Some(lack) = lacks.find(&output).filter(|_| collected.importing.is_none()) {
            let fix = format!("install what it needs with `{python} -m pip install`, or correct pytest's options");
            bail!("pytest can't start: {}; {fix}", lack.as_str().trim());
        } else if matches!(trial.exit.end, End::Code(126 | 127)) && output.starts_with("gate: ") {
            bail!("{python} does not start in the sandbox; check that any user may read it\n{}", output.trim_end());
        }
        let ending = match trial.exit.end {
            End::TimedOut => "ran out of time".into(),
            End::Code(code) => format!("exited {code}"),
            End::Signal(signal) => format!("was ended by signal {signal}"),
            End::Flooded | End::Cancelled => "printed too much".into(),
        };
        let Some(file) = collected.importing.filter(|_| suite.fatal_files.len() < MOST_FATAL_FILES) else {
            let output = format!("pytest {ending} before it had collected the tests\n{output}");
            broken.push(Broken { leaks: trial.findings.leaks, ..entry(suite.id(""), Path::new(""), output) });
            return Ok((Vec::new(), broken));
        };
        let name = file.strip_prefix(&suite.root.folder).unwrap_or(&file).to_string_lossy();
        broken.push(entry(suite.id(&name), &file, format!("pytest {ending} while it imported this file\n{output}")));
        suite.fatal_files.push(file);
    }
}

fn collect(suite: &PytestSuite, desk: &mut Desk) -> Result<(Collected, Trial)> {
    let workspace = desk.world.workspace;
    let mut found = Collected::default();
    let mut lines = Lines::new(|line| {
        let (text, record) = split(line);
        found.errors.last_mut().map_or(&mut found.output, |(.., output)| output).push(text);
        match record {
            Some(Record::Unusable { why }) => found.unusable = Some(why),
            Some(Record::Importing { file }) => found.importing = file,
            Some(Record::Test { name, place, file, lines }) => {
                found.tests.push(Test { name, place, file, location: lines.first_in(&workspace.snapshot) });
            }
            Some(Record::Error { name, file, lines }) => found.errors.push((name, file, lines, Clipped::default())),
            Some(Record::Listed {}) => found.is_whole = true,
            _ => {}
        }
    });
    // As a build, it may fill the cache of bytecode.
    let setting = Setting { role: Role::Build, timeout: Some(workspace.config.timeout()), ..Setting::default() };
    let trial = desk.test(&suite.driver("list", None, &[]), &setting, &mut lines)?;
    lines.finish();
    Ok((found, trial))
}
