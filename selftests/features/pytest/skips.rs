//! A skip that the gate caused is never quiet.

use super::{LEVELS, run};
use crate::support::Repo;

const MARKED: &str = r#"import pytest

@pytest.mark.dependency()
def test_first(): pass

@pytest.mark.dependency(depends=["test_first"])
def test_second(): assert False

@pytest.mark.dependency(name="login")
def test_login(): pass

def test_unrelated(): pass
"#;
const MARKED_ELSEWHERE: &str = r#"import pytest

@pytest.mark.dependency(depends=["login"], scope="session")
def test_logout(): assert False
"#;
/// Each of these passes alone, and fails after the one that it names.
const ORDERED: &str = r#"import pytest

SEEN = []

def test_one(): SEEN.append(1)

@pytest.mark.order(after="test_one")
def test_ordered(): assert 1 not in SEEN

def test_two(): SEEN.append(2)

@pytest.mark.depends(on=["test_two"])
def test_depends(): assert 2 not in SEEN

@pytest.mark.incremental
class TestSteps:
    def test_start(self): SEEN.append(3)
    def test_step(self): assert 3 not in SEEN
"#;

#[test]
fn tests_that_are_marked_as_relying_on_others_run_with_them() {
    let repo = Repo::with(&[
        ("test_a.py", MARKED),
        ("test_b.py", MARKED_ELSEWHERE),
        ("test_c.py", ORDERED),
    ]);
    for level in LEVELS {
        let run = run(&repo, &[level]);
        let tests = run.exits(1).report().tests;
        let others: Vec<_> = tests.iter().filter(|test| test.status.as_str() != "pass").collect();
        let failed = [
            "a.py::test_second",
            "b.py::test_logout",
            "c.py::test_ordered",
            "c.py::test_depends",
            "c.py::TestSteps::test_step",
        ];
        assert_eq!(others.len(), failed.len(), "{}", run.text());
        failed
            .iter()
            .for_each(|name| assert_eq!(run.test(&format!("test_{name}")).status.as_str(), "fail"));
    }
    run(&repo, &["test_logout"]).exits(1).gives(&[
        ("test_a.py::test_first", "pass"),
        ("test_a.py::test_second", "fail"),
        ("test_a.py::test_login", "pass"),
        ("test_b.py::test_logout", "fail"),
    ]);
}

const UNMARKED: &str = r#"import pytest, state

def test_makes(): state.MADE.append(1)
def test_red_anyway(): assert False

def test_fails_after():
    if not state.MADE: pytest.skip("nothing was made")
    assert False

@pytest.mark.skipif("not state.MADE")
def test_passes_after(): pass

def test_expects_to_fail():
    if not state.MADE: pytest.xfail("nothing was made")
    assert False
"#;
const UNMARKED_ELSEWHERE: &str = r#"import pytest, state

def test_always_skips(): pytest.skip("not here")

@pytest.fixture
def made(): return state.MADE or pytest.skip("nothing was made")

def test_in_another_file(made): assert False
"#;

#[test]
fn a_test_that_skips_only_alone_runs_after_its_neighbours() {
    let repo = Repo::with(&[
        ("state.py", "MADE = []\n"),
        ("test_a.py", UNMARKED),
        ("test_b.py", UNMARKED_ELSEWHERE),
    ]);
    for level in LEVELS {
        let run = run(&repo, &[level]);
        run.says("Alone it skips (nothing was made)").gives(&[
            ("test_a.py::test_makes", "pass"),
            ("test_a.py::test_red_anyway", "fail"),
            ("test_a.py::test_fails_after", "fail"),
            ("test_a.py::test_passes_after", "pass"),
            ("test_a.py::test_expects_to_fail", "fail"),
            ("test_b.py::test_always_skips", "skip"),
            ("test_b.py::test_in_another_file", "fail"),
        ]);
        assert_eq!(run.test("test_b.py::test_always_skips").hints, [""; 0]);
    }
    run(&repo, &["test_fails_after"]).exits(1).gives(&[("test_a.py::test_fails_after", "fail")]);
}

#[test]
fn a_skip_that_cannot_be_checked_says_so_and_a_leak_before_one_stays() {
    let source = r#"import subprocess, pytest
MADE = []
def test_makes(): MADE.append(subprocess.check_output(["aws", "s3", "ls"]))
def test_uses(): assert not (MADE or pytest.skip("nothing was made"))
"#;
    let fake = "[[fake]]\nmatch = '*::test_makes'\nprogram = 'aws'\nreplies = [{ exit = 0 }]\n";
    let repo = Repo::with(&[("gate.toml", fake), ("test_a.py", source)]);
    run(&repo, &[])
        .exits(0)
        .says(r#"same fakes, and: [[override]] match = "test_a.py::*", sandbox = "package""#);
    let fake = fake.replace("*::test_makes", "test_a.py::*");
    repo.write(
        "gate.toml",
        format!("{fake}[[override]]\nmatch = 'test_a.py::*'\nsandbox = 'package'\n"),
    );
    run(&repo, &[]).gives(&[("test_a.py::test_makes", "pass"), ("test_a.py::test_uses", "fail")]);

    let source = r#"import subprocess, pytest
MADE = []
def test_makes(): MADE.append(1)
def test_uses():
    if not MADE:
        subprocess.run(["aws", "s3", "ls"])
        pytest.skip("nothing was made")
"#;
    repo.write("test_a.py", source);
    repo.write("gate.toml", "");
    let run = run(&repo, &[]);
    assert_eq!(run.leaks("test_a.py::test_uses"), ["exec:aws s3 ls"]);
    assert_eq!(run.test("test_a.py::test_uses").outcome, Some(gate_report::Outcome::Pass));
}

#[test]
fn a_live_test_is_not_repeated_to_check_a_skip() {
    let config =
        "[[stage]]\nname = 'real'\nlive = true\n[[suite]]\nkind = 'pytest'\nstage = 'real'\n";
    let repo =
        Repo::with(&[("gate.toml", config), ("state.py", "MADE = []\n"), ("test_a.py", UNMARKED)]);
    let test = run(&repo, &["--live", "test_fails_after"]).test("test_a.py::test_fails_after");
    assert!(
        test.status.as_str() == "skip" && test.hints.concat().contains("may need them"),
        "{test:?}"
    );
}

#[test]
fn a_skip_for_a_hidden_module_names_the_file_and_its_line() {
    let in_test = "import pytest\ndef test_it(): pytest.importorskip('speedups')\n\
        def test_nowhere(): pytest.importorskip('nowhere')\n";
    let by_flag = "import pytest\ntry:\n    from pkg import fast\n\
        except ImportError:\n    fast = None\n\
        @pytest.mark.skipif(fast is None, reason='no extension')\ndef test_it(): assert False\n";
    let mut repo = Repo::with(&[
        (".gitignore", "*.so\nfast.py\n"),
        ("pkg/__init__.py", ""),
        ("test_a.py", in_test),
        ("test_b.py", "import pytest\npytest.importorskip('speedups')\ndef test_it(): pass\n"),
        ("test_c.py", by_flag),
        ("test_d.py", "import pytest\ndef test_it(): pytest.importorskip('mine')\n"),
    ]);
    let built = "speedups.cpython-311-x86_64-linux-gnu.so";
    [built, "pkg/fast.py", "../mine/mine.py"].iter().for_each(|name| repo.write(name, ""));
    repo.set_env("PYTHONPATH", repo.scratch.path().join("mine"));
    let include = |file| format!("[tree] include = [{file:?}]");
    for level in LEVELS {
        let run = run(&repo, &[level]);
        run.exits(0).says(&include(built));
        let table = [
            ("test_a.py::test_it", include(built)),
            ("test_b.py", include(built)),
            ("test_c.py::test_it", include("pkg/fast.py")),
            ("test_d.py::test_it", "mine is on your PYTHONPATH".into()),
        ];
        for (name, hint) in table {
            assert!(
                run.test(name).hints.iter().any(|text| text.contains(&hint)),
                "{name}: {}",
                run.text()
            );
        }
        assert_eq!(run.test("test_a.py::test_nowhere").hints, [""; 0]);
    }
    repo.write("gate.toml", "[tree]\ninclude = ['pkg/fast.py']\n");
    for level in LEVELS {
        run(&repo, &[level, "test_c"]).exits(1);
    }
}

#[test]
fn the_check_of_a_skip_runs_nothing_that_is_skipped_or_could_last() {
    let tests = "import os, pytest\nSEEN = []\n\
        def test_first(): SEEN.append(1); open('made', 'w'); os.system('gh auth status')\n\
        def test_after(): SEEN or pytest.skip('alone')\n";
    let repo = Repo::with(&[("test_a.py", tests)]).keeping_results();
    let skips = [("test_a.py::test_after", "skip")];
    repo.run(&["--skip=test_first"]).exits(0).gives(&skips);
    repo.run(&["test_after"]).gives(&[("test_a.py::test_after", "leak")]);
    repo.run(&["test_after", "--write-back"]).gives(&skips).says("may need them");

    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    repo.write("gate.toml", format!("[[service]]\nname = 'a'\nhost_port = {port}"));
    repo.run(&["test_after"]).gives(&skips).says("may need them");
}
