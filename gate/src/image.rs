//! The config's `image`, and `gate image pin`.

use std::convert::Infallible;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use gate_config::{Image, Level};
use gate_report::Report;
use gate_workspace::Operator;
use gate_workspace::cache::Cache;
use gate_workspace::host::Host;
use gate_workspace::project::Project;

use crate::terminal::{self, Terminal};

/// Fetches the image if need be, and starts this gate again on it. `own` has the files that the
/// command line names.
pub fn start_on(
    image: &Image,
    operator: Operator,
    terminal: &Terminal,
    project: &Project,
    asked: Option<Level>,
    mut own: Vec<PathBuf>,
) -> Result<Infallible> {
    if let Some(level) = asked.filter(|level| *level != Level::Full) {
        bail!("`image` needs level full, and not {}; leave out --level", level.as_str());
    }
    gate_image::check_machine(operator.host)
        .map_err(|why| anyhow!(gate_exec::refused_for_an_image(&format!("{why:#}"))))?;
    let cache = Cache::open(operator.host, &project.top)?;
    let unpacked = gate_image::get(operator, &cache, &project.path(), image)?;
    terminal.pause();
    own.push(cache.root);
    gate_image::start_again(operator.host, project, &unpacked, own)
}

/// Advice to install something would send the reader to the wrong place.
pub fn explained(host: &Host, mut report: Report) -> Report {
    if let Some(error) = report.error.as_mut().filter(|error| error.contains("install"))
        && host.image.is_some()
    {
        let path = host.var("PATH").unwrap_or_default().display();
        *error += &format!("\nPrograms come from the image, whose PATH is {path}");
    }
    report
}

/// Prints the line of config for what a tag names now.
pub fn pin(operator: Operator, name: &str) -> Result<u8> {
    let image = gate_image::pin(operator.host, &operator.host.cwd, name)?;
    terminal::print(&format!("image = {}\n", toml::Value::from(image.to_string())))?;
    Ok(0)
}
