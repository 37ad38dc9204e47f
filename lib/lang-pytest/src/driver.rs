//! The Python half of a suite, which is built into the gate and written out for the sandbox to run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_suite::{OUT, WorkDir, make_folders};

/// Where the driver is written, relative to the work directory's `out`.
pub const FOLDER: &str = "pytest/driver";
/// The folder of its `sitecustomize.py`.
pub const SITE: &str = "pytest/driver/site";

macro_rules! embedded {
    ($($name:literal),+ $(,)?) => {
        [$(($name, include_str!(concat!("driver/", $name)))),+]
    };
}

const FILES: [(&str, &str); 21] = embedded![
    "main.py",
    "gate_pytest/__init__.py",
    "gate_pytest/after_import.py",
    "gate_pytest/chance.py",
    "gate_pytest/collect.py",
    "gate_pytest/descriptors.py",
    "gate_pytest/editable.py",
    "gate_pytest/explain.py",
    "gate_pytest/file_types.py",
    "gate_pytest/imports.py",
    "gate_pytest/links.py",
    "gate_pytest/listing.py",
    "gate_pytest/missing.py",
    "gate_pytest/order.py",
    "gate_pytest/records.py",
    "gate_pytest/run.py",
    "gate_pytest/server.py",
    "gate_pytest/settings.py",
    "gate_pytest/snapshots.py",
    "gate_pytest/start.py",
    "site/sitecustomize.py",
];

/// Writes the driver's files where every sandbox sees them.
pub fn install(work_dir: &WorkDir) -> Result<()> {
    let folder = work_dir.out()?.join(FOLDER);

    write_if_changed(&folder.join("pytest.ini"), b"[pytest]\n")?;
    FILES.iter().try_for_each(|(name, text)| write_if_changed(&folder.join(name), text.as_bytes()))
}

/// Installs the driver's `sitecustomize.py` for this checkout, and returns its folder in a sandbox.
pub fn install_site(work_dir: &WorkDir, checkout: &Path) -> Result<PathBuf> {
    install(work_dir)?;
    // Below `full`, a sandbox would change this path in a command if it were under `/tmp`.
    let file = work_dir.out()?.join(SITE).join("checkout");
    write_if_changed(&file, checkout.as_os_str().as_encoded_bytes())?;
    Ok(Path::new(OUT).join(SITE))
}

/// Gives a file these contents, and leaves it alone if it has them.
pub fn write_if_changed(file: &Path, contents: &[u8]) -> Result<()> {
    if std::fs::read(file).is_ok_and(|found| found == contents) {
        return Ok(());
    }
    // A listing may write here, so what is there may be a link.
    let cleared =
        file.parent().map_or(Ok(()), make_folders).and_then(|()| gate_suite::files::remove(file));
    cleared
        .and_then(|()| std::fs::write(file, contents))
        .with_context(|| format!("write {}", file.display()))
}
