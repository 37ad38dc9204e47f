//! The real servers and the real AWS CLI, which `check.sh` installs off `PATH`.

use std::fs;

use super::manual::code_where;
use super::{Repo, project_root};

/// The recipe in the manual for the service of this name.
pub fn recipe(name: &str) -> String {
    let line = format!("name = \"{name}\"\n");
    let recipe = code_where("docs/services.md", |block| block.text.contains(&line));
    assert!(!recipe.is_empty(), "the manual has no service {name}");
    recipe
}

impl Repo {
    /// Puts these programs of a conda package on the operator's `PATH`, and no others of it.
    pub fn install(&mut self, package: &str, programs: &[&str]) {
        let folder = self.scratch.path().join(package);
        fs::create_dir(&folder).unwrap();
        for program in programs {
            let real = project_root().join(".tools/conda").join(package).join("bin").join(program);
            let real = real.canonicalize().expect("./check.sh rust installs this program");
            std::os::unix::fs::symlink(real, folder.join(program)).unwrap();
        }
        self.prepend_path(&folder);
    }
}
