//! Lets a linked worktree use the virtual environment of the main checkout.

use std::path::Path;

use gate_suite::Project;

use crate::interpreter::environment_at;

/// None unless the project is in a linked worktree.
fn main_checkout(project: &Project) -> Option<&Path> {
    let repository = project.repository.as_ref()?;
    let common = &repository.common_dir;
    common.parent().filter(|_| *common != repository.git_dir && common.ends_with(".git"))
}

/// What to tell a worktree that has no environment for `folder`, if the main checkout has one.
pub fn advice(project: &Project, folder: &Path) -> Option<String> {
    let main = main_checkout(project)?;
    let environment = folder.ancestors().find_map(|folder| environment_at(&main.join(folder)))?;
    let script = environment.join("bin/activate");
    Some(format!(
        "this worktree has no virtual environment; to test its code with the main checkout's, \
         run `source {}`",
        shlex::try_quote(&script.to_string_lossy()).ok()?
    ))
}

/// The checkout that editable installs point into, going by the texts of their files: the project's
/// own, or else the main one. In a sandbox, that leads to the tree.
pub fn installed_from<'p>(project: &'p Project, pointers: &[String]) -> Option<&'p Path> {
    let is_named = |checkout: &&Path| {
        let path = checkout.to_string_lossy();
        // `/work/app` is not named by `/work/app-fix`.
        let ends = |rest: &str| rest.chars().next().is_none_or(|next| "/'\"\r\n".contains(next));
        pointers.iter().any(|text| text.split(&*path).skip(1).any(ends))
    };
    [project.top.as_path()].into_iter().chain(main_checkout(project)).find(is_named)
}
