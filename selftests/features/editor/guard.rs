//! The manual's lines that stop tests outside the gate.

use super::{LEVELS, MANIFEST, run_tool};
use crate::support::{Repo, manual, project_root};

const REFUSAL: &str = "run these tests with gate";

fn guard(language: &str) -> String {
    manual::code_where("docs/daily.md", |block| {
        block.section == "Stop bare runs" && block.language == language
    })
}

#[test]
fn each_languages_guard_stops_its_own_runner_and_not_the_gate() {
    let go = "package m\nimport (\"log\"; \"os\"; \"testing\")\n\
        func TestGo(t *testing.T) { log.Print(\"it ran\") }\n";
    let rust = "#[test] fn rust() { println!(\"it ran\") }\n";
    let repo = Repo::go(&[
        (".gitignore", "target\nCargo.lock\n__pycache__\n"),
        ("m_test.go", &(go.to_owned() + &guard("go"))),
        ("Cargo.toml", &format!("{MANIFEST}[lib]\ndoctest = false\n")),
        ("src/lib.rs", &(rust.to_owned() + &guard("rust"))),
        ("conftest.py", &guard("python")),
        ("test_a.py", "def test_python(): print('it ran')\n"),
    ]);
    for bare in ["go test -v .", "cargo test --offline -- --nocapture", "python3 -m pytest -s"] {
        let run = run_tool(&repo, &Vec::from_iter(bare.split(' ')));
        assert_ne!(run.says(REFUSAL).never_says("it ran").code, Some(0), "{bare}");
    }
    for level in LEVELS {
        repo.run(&[level])
            .exits(0)
            .gives(&["TestGo", "rust", "test_a.py::test_python"].map(|it| (it, "pass")));
    }
    for file in ["guard_test.go", "cmd/maker/guard_test.go"] {
        assert!(
            super::read(project_root().join("selftests/maker").join(file)).contains(&guard("go"))
        );
    }
}

#[test]
fn the_proofs_bare_runs_meet_the_guard_unless_the_config_sets_its_variable() {
    let script =
        [("cloud", "[[ ${GATE:-} == 1 ]] || exit 1\ncurl -s http://api.cloud.test || true")];
    let fake = "[[http]]\nhost = 'api.cloud.test'\n";
    for (config, code) in [("", 0), ("[env]\nset = { GATE = '1' }\n", 1)] {
        let repo = Repo::scripts(&format!("tools = ['curl']\n{config}{fake}"), &script);
        repo.run(&["isolation", "--strict", "--poison=clone-umask"]).exits(code);
    }
}

#[test]
fn the_guards_variable_is_no_poison() {
    let repo = Repo::scripts("", &[("a", "")]);
    repo.write("guard.py", guard("python") + "os.environ.get(\"OTHER\")\n");
    repo.run(&["isolation", "--poison=env:OTHER"]).exits(0);
    repo.run(&["isolation", "--poison=env:GATE"]).exits(2);
}
