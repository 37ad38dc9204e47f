//! The report files that the command line asks for. Each path is checked before the run starts.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_core::host::Host;
use gate_core::usage;
use gate_formats::{Destination, write_html, write_json, write_junit};
use gate_report::Report;

use crate::cli::Flags;

pub struct Outputs {
    pub json: Output,
    pub junit: Output,
    pub html: Output,
    pub cover: Output,
}

/// One file, if it was asked for.
pub struct Output(Option<(PathBuf, Destination)>);

impl Outputs {
    pub fn open(flags: &Flags, host: &Host) -> Result<Self> {
        let open = |path: &Option<PathBuf>| {
            let place = |path: &PathBuf| if path == Path::new("-") { path.clone() } else { host.cwd.join(path) };
            let opened =
                path.as_ref().map(place).map(|path| Destination::open(&path).map(|destination| (path, destination)));
            opened.transpose().map(Output).map_err(usage)
        };
        let this = Self {
            json: open(&flags.json)?,
            junit: open(&flags.junit)?,
            html: open(&flags.html)?,
            cover: open(&flags.cover)?,
        };
        let asked: Vec<_> = this.all().filter_map(|output| output.0.as_ref()).collect();
        for (index, (path, destination)) in asked.iter().enumerate() {
            let clashes = |(other, theirs): &&(PathBuf, Destination)| {
                other == path || (theirs.is_stdout() && destination.is_stdout())
            };
            if path != Path::new("/dev/null") && asked[..index].iter().any(clashes) {
                return Err(usage(format!("two reports are going to {}; give each its own file", path.display())));
            }
        }
        Ok(this)
    }

    /// Then everything else goes to standard error.
    pub fn takes_stdout(&self) -> bool {
        self.all().filter_map(|output| output.0.as_ref()).any(|(_, destination)| destination.is_stdout())
    }

    /// A file that can't be written doesn't stop the others.
    pub fn write(&self, report: &Report) -> Result<()> {
        let json = self.json.write(|out| write_json(report, out));
        json.and(self.junit.write(|out| write_junit(report, out))).and(self.html.write(|out| write_html(report, out)))
    }

    fn all(&self) -> impl Iterator<Item = &Output> {
        [&self.json, &self.junit, &self.html, &self.cover].into_iter()
    }
}

impl Output {
    pub fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    pub fn write(&self, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |(path, destination)| {
            destination.write(render).with_context(|| format!("write {}", path.display()))
        })
    }
}
