//! The flags that have a test binary write a file, pointed at where the gate fetches it from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_suite::Handover;
use gate_suite::paths::TEMP;
use serde::Deserialize;

use super::flags::Flags;

/// A relative path starts from `-test.outputdir`.
const PROFILES: [&str; 5] =
    ["test.blockprofile", "test.cpuprofile", "test.memprofile", "test.mutexprofile", "test.trace"];
/// A relative path starts from the package's folder.
const REPORTS: [&str; 5] = [
    "test.testlogfile",
    "ginkgo.json-report",
    "ginkgo.junit-report",
    "ginkgo.gojson-report",
    "ginkgo.teamcity-report",
];
/// With `-coverpkg`, `go` names in it the packages that the binary doesn't hold.
const OTHER_PACKAGES: &str = "metafiles.txt";

/// Those flags, as the sandbox gets them.
#[derive(Default)]
pub struct Outputs {
    pub flags: Vec<String>,
    /// Where all the processes leave their counts. Each adds those of the earlier ones to its own,
    /// so the last one's profile and percentage are those of the whole run.
    pub counts: Option<PathBuf>,
    /// A flag whose file each process would write anew.
    pub needs_one_process: Option<String>,
}

impl Outputs {
    /// Takes them out of `flags`.
    pub fn take(flags: &mut Flags, handover: &mut Handover) -> Result<Self> {
        let cwd = handover.workspace.host.cwd.clone();
        let mut outputs = Self::default();
        let given = flags.take("test.outputdir");
        outputs.flags.extend(given.as_ref().map(|_| format!("-test.outputdir={TEMP}")));
        let output_folder = cwd.join(given.unwrap_or_default());
        let profiles = PROFILES.map(|name| (name, &output_folder));
        for (name, base) in profiles.into_iter().chain(REPORTS.map(|name| (name, &cwd))) {
            if let Some(file) = flags.take(name) {
                outputs.add(name, &handover.files.file(base.join(file))?);
                outputs.needs_one_process = Some(format!("-{name}"));
            }
        }
        if let Some(file) = flags.take("test.coverprofile") {
            outputs.add("test.coverprofile", &handover.files.file(output_folder.join(file))?);
            outputs.counts = Some(handover.files.scratch()?.inside);
        }
        if let Some(folder) = flags.take("test.gocoverdir").map(|folder| cwd.join(folder)) {
            let shared = handover.files.files(folder.clone(), "cov", "")?;
            let list = folder.join(OTHER_PACKAGES);
            if list.is_file() {
                handover.files.shown.extend(other_packages(&list)?);
                std::fs::copy(&list, shared.on_host.join(OTHER_PACKAGES))
                    .with_context(|| format!("copy {}", list.display()))?;
            }
            outputs.counts = Some(shared.inside);
        }
        if let Some(counts) = outputs.counts.clone() {
            outputs.add("test.gocoverdir", &counts);
        }
        Ok(outputs)
    }

    fn add(&mut self, name: &str, path: &Path) {
        self.flags.push(format!("-{name}={}", path.display()));
    }
}

/// The files that describe those packages.
fn other_packages(list: &Path) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct List {
        #[serde(rename = "MetaFileFragments")]
        files: Option<Vec<PathBuf>>,
    }
    let read = || anyhow::Ok(serde_json::from_slice::<List>(&std::fs::read(list)?)?);
    let files = read().with_context(|| format!("read {}", list.display()))?.files;
    Ok(files.into_iter().flatten().filter(|file| file.is_file()).collect())
}
