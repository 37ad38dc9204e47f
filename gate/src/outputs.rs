//! The report files that the command line asks for. Each path is checked before the run starts.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use gate_formats::{
    Destination, write_html, write_isolation_html, write_isolation_junit, write_json, write_junit,
};
use gate_report::{IsolationReport, Report};
use gate_workspace::host::Host;
use gate_workspace::project::Project;
use gate_workspace::usage;

use crate::cli::Flags;
use crate::drafts::Drafts;

/// Every report file. One that can't be written doesn't stop the others.
pub struct Outputs {
    pub json: Output,
    junit: Output,
    html: Output,
    pub cover: Output,
    pub drafts: Option<Drafts>,
}

/// One file, if it was asked for.
pub struct Output(Option<Wanted>);

struct Wanted {
    path: PathBuf,
    destination: Destination,
}

impl Outputs {
    /// Refuses a path that can't be written, is the project's own file, or is given twice.
    pub fn open(flags: &Flags, host: &Host) -> Result<Self> {
        let open = |given: &Option<PathBuf>| {
            given.as_deref().map(|given| Wanted::open(given, host)).transpose().map(Output)
        };
        let draft = flags.draft_fakes.as_deref().map(|given| resolved(given, host));
        let this = Self {
            drafts: draft.map(|path| Drafts::open(path, host)).transpose()?,
            json: open(&flags.json)?,
            junit: open(&flags.junit)?,
            html: open(&flags.html)?,
            cover: open(&flags.cover)?,
        };
        let draft = this.drafts.as_ref().map(|Drafts { path, destination, .. }| Wanted {
            path: path.clone(),
            destination: destination.clone(),
        });
        let wanted: Vec<_> = this.wanted().chain(&draft).collect();
        for (index, one) in wanted.iter().enumerate() {
            if wanted[..index].iter().any(|other| one.clashes_with(other)) {
                return Err(usage(format!(
                    "two reports are going to {}; give each its own file",
                    one.path.display()
                )));
            }
        }
        Ok(this)
    }

    /// Whether a report goes to standard output. Everything else then goes to standard error.
    pub fn takes_stdout(&self) -> bool {
        self.wanted().any(|wanted| wanted.destination.is_stdout())
            || self.drafts.as_ref().is_some_and(|drafts| drafts.destination.is_stdout())
    }

    /// Writes a run's report in each format that was asked for.
    pub fn write(&self, report: &Report) -> Result<()> {
        let json = self.json.write(|out| write_json(report, out));
        let junit = self.junit.write(|out| write_junit(report, out));
        let html = self.html.write(|out| write_html(report, out));
        json.and(junit).and(html)
    }

    /// The same, for the report of `gate isolation`.
    pub fn write_isolation(&self, report: &IsolationReport) -> Result<()> {
        let json = self.json.write(|out| write_json(report, out));
        let junit = self.junit.write(|out| write_isolation_junit(report, out));
        let html = self.html.write(|out| write_isolation_html(report, out));
        json.and(junit).and(html)
    }

    fn wanted(&self) -> impl Iterator<Item = &Wanted> {
        [&self.json, &self.junit, &self.html, &self.cover]
            .into_iter()
            .filter_map(|output| output.0.as_ref())
    }
}

impl Output {
    /// Whether its flag was given.
    pub fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    /// Renders into the file; does nothing if it was not asked for.
    pub fn write(&self, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let Some(Wanted { path, destination }) = &self.0 else { return Ok(()) };
        destination.write(render).with_context(|| format!("write {}", path.display()))
    }
}

impl Wanted {
    fn open(given: &Path, host: &Host) -> Result<Self> {
        let path = resolved(given, host);
        let destination = Destination::open(&path).map_err(usage)?;
        if let Some(file) = destination.at_risk()
            && is_the_projects(file, host)?
        {
            let fix = "give the report its own file, as in --json report.json";
            return Err(usage(format!(
                "{} is a file of the project, and no earlier report; {fix}",
                given.display()
            )));
        }
        Ok(Self { destination, path })
    }

    fn clashes_with(&self, other: &Self) -> bool {
        let is_same = self.path == other.path
            || (self.destination.is_stdout() && other.destination.is_stdout());
        is_same && self.path != Path::new("/dev/null")
    }
}

fn resolved(given: &Path, host: &Host) -> PathBuf {
    if given == Path::new("-") { given.into() } else { host.on_the_machine(host.cwd.join(given)) }
}

/// An empty file that git doesn't track was made to be filled, as by `mktemp` or for a container's
/// mount.
fn is_the_projects(file: &Path, host: &Host) -> Result<bool> {
    let project = Project::find(host)?;
    let Ok(inside) = file.strip_prefix(&project.top) else { return Ok(false) };
    if file.metadata()?.len() > 0 {
        return Ok(true);
    }
    let Some(repository) = &project.repository else { return Ok(false) };
    let asked = ["--literal-pathspecs", "ls-files", "--error-unmatch", "--"].map(OsStr::new);
    Ok(repository.ask(&[&asked[..], &[inside.as_os_str()]].concat())?.is_some())
}
