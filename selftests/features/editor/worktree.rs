//! A linked worktree, and the main checkout's virtual environment.

use super::{LEVELS, run_tool};
use crate::support::Repo;

const TEST: &str = r#"
import subprocess, sys, app, installed
def test_own_code():
    assert app.WHERE == "worktree"
    assert subprocess.check_output([sys.executable, "-c", "import app; print(app.WHERE)"]) == b"worktree\n"
"#;

#[test]
fn the_advice_tests_the_worktrees_code_through_an_editable_install_of_the_main_checkout() {
    let mut repo = Repo::with(&[
        (".gitignore", ".venv/\nnested/\n"),
        ("src/app/__init__.py", "WHERE = 'main'\n"),
        ("tests/test_a.py", TEST),
    ]);
    let main = repo.path.clone();
    // It borrows pytest, so that nothing is downloaded.
    let make = format!(
        "python3 -m venv --without-pip .venv && cd .venv/lib/*/site-packages && touch installed.py && \
         echo {}/src >__editable__.app.pth && \
         from=$(python3 -c 'import pytest; print(pytest.__path__[0])')/.. && \
         for name in pytest _pytest 'pluggy*' iniconfig packaging pygments py.py; do cp -R $from/$name .; done",
        main.display()
    );
    run_tool(&repo, &["bash", "-ec", &make]).exits(0);
    repo.run(&[]).exits(1).never_says("this worktree");

    for worktree in [main.with_file_name("repo-fix"), main.join("nested/fix")] {
        repo.path = main.clone();
        repo.git(&["worktree", "add", "--quiet", "--detach", worktree.to_str().unwrap()]);
        repo.path = worktree;
        repo.write("src/app/__init__.py", "WHERE = 'worktree'\n");
        let told = run_tool(&repo, &["env", "PATH=/usr/bin:/bin", repo.gate.to_str().unwrap()]);
        told.says("this worktree has no virtual environment");
        let text = told.text();
        let advice = text.split('`').find(|part| part.starts_with("source ")).unwrap();
        for level in LEVELS {
            run_tool(&repo, &["bash", "-ec", &format!("{advice}; gate {level}")])
                .exits(0)
                .never_says("this worktree");
        }
    }
}
