//! Each way that a pytest test can end, and how suites are found and configured.

use super::{is_pytest_before, run, run_at_both_levels};
use crate::support::Repo;

const OUTCOMES: &str = r#"import os, unittest, pytest

def test_passes():
    print("said in passing")

def test_fails():
    assert 1 + 1 == 3

@pytest.mark.skip(reason="not today")
def test_skips(): pass

@pytest.mark.xfail(reason="known bug")
def test_xfails(): assert False

@pytest.mark.xfail
def test_xpasses(): pass

@pytest.mark.xfail(strict=True)
def test_xpasses_strictly(): pass

@pytest.fixture
def messy():
    yield
    raise OSError("could not tidy up")

def test_teardown(messy): pass

def test_setup(no_such_fixture): pass

def test_exits_half_way(): os._exit(0)

def test_stops_pytest(): pytest.exit("enough", returncode=0)

def test_child_carries_on():
    if os.fork() == 0:
        return
    os.wait()
    os._exit(0)

@pytest.mark.parametrize("word", ["a b", "x::y", "[", "*", "-k", "\u00e9\n", "a", "a"])
def test_odd(word): assert word != "*"

class Cases(unittest.TestCase):
    @classmethod
    def setUpClass(cls): cls.ready = True
    def test_method(self): self.assertTrue(self.ready)
    def test_one_subtest_fails(self):
        for number in range(3):
            with self.subTest(number=number):
                self.assertNotEqual(number, 1)
    def test_one_subtest_skips(self):
        with self.subTest():
            self.skipTest("this part")
"#;

#[test]
fn every_ending_gets_its_status() {
    let repo = Repo::with(&[
        ("test_a.py", OUTCOMES),
        ("test_import.py", "import os\nimport no_such_module\ndef test_lost(): pass\n"),
        ("test_syntax.py", "def test_lost(:\n"),
        ("test_fatal.py", "import os\nos._exit(0)\n"),
        (
            "z_test.py",
            "import pytest\npytest.importorskip('no_such_module')\ndef test_lost(): assert False\n",
        ),
    ]);
    let run = run_at_both_levels(&repo, &[]);
    run.exits(1).gives(&[
        ("test_a.py::test_passes", "pass"),
        ("test_a.py::test_fails", "fail"),
        ("test_a.py::test_skips", "skip"),
        ("test_a.py::test_xfails", "skip"),
        ("test_a.py::test_xpasses", "pass"),
        ("test_a.py::test_xpasses_strictly", "fail"),
        ("test_a.py::test_teardown", "fail"),
        ("test_a.py::test_setup", "fail"),
        ("test_a.py::test_exits_half_way", "fail"),
        ("test_a.py::test_stops_pytest", "fail"),
        ("test_a.py::test_child_carries_on", "fail"),
        ("test_a.py::test_odd[a b]", "pass"),
        ("test_a.py::test_odd[x::y]", "pass"),
        ("test_a.py::test_odd[[]", "pass"),
        ("test_a.py::test_odd[*]", "fail"),
        ("test_a.py::test_odd[-k]", "pass"),
        (r"test_a.py::test_odd[\xe9\n]", "pass"),
        ("test_a.py::test_odd[a0]", "pass"),
        ("test_a.py::test_odd[a1]", "pass"),
        ("test_a.py::Cases::test_method", "pass"),
        ("test_a.py::Cases::test_one_subtest_fails", "fail"),
        (
            "test_a.py::Cases::test_one_subtest_skips",
            if is_pytest_before(9, 0) { "skip" } else { "pass" },
        ),
        ("test_import.py", "error"),
        ("test_syntax.py", "error"),
        ("test_fatal.py", "error"),
        ("z_test.py", "skip"),
    ]);
    if !is_pytest_before(9, 0) {
        let subtests = run.test("test_a.py::Cases::test_one_subtest_fails").subtests;
        assert_eq!(
            Vec::from_iter(subtests.iter().map(|it| it.status.as_str())),
            ["pass", "fail", "pass"]
        );
        run.says("FAIL    Cases.test_one_subtest_fails (number=1)");
    }
    let table = [
        ("test_a.py::test_fails", "assert (1 + 1) == 3", "test_a.py:7"),
        ("test_a.py::test_skips", "not today", "test_a.py:9"),
        ("test_a.py::test_xfails", "expected to fail: known bug", "test_a.py:12"),
        (
            "test_a.py::test_teardown",
            "error in teardown: OSError: could not tidy up",
            "test_a.py:24",
        ),
        ("test_a.py::test_setup", "fixture 'no_such_fixture' not found", "test_a.py:28"),
        ("test_a.py::test_exits_half_way", "exited 0 with no result", "test_a.py:30"),
        ("test_import.py", "No module named 'no_such_module'", "test_import.py:2"),
        ("test_syntax.py", "SyntaxError", "test_syntax.py:1"),
        ("test_fatal.py", "exited 0 while it imported this file", "test_fatal.py"),
        ("z_test.py", "no_such_module", "z_test.py:2"),
    ];
    for (name, reason, location) in table {
        let test = run.test(name);
        assert!(test.reason.as_ref().is_some_and(|text| text.contains(reason)), "{test:?}");
        assert_eq!(test.location.unwrap().to_string(), location, "{name}");
    }
    assert!(run.test("test_a.py::test_passes").output.contains("said in passing"));
    assert!(run.report().tests.iter().all(|test| test.notes.is_empty()), "{}", run.json);

    // A pipe that is open from the start gives each test a process of its own.
    repo.write("conftest.py", "import os\nPIPE = os.pipe()\n");
    let alone = super::run(&repo, &["test_xfails", "test_teardown", "half_way", "x::y", "z_test"])
        .report()
        .tests;
    assert_eq!(alone.len(), 8);
    for test in alone {
        let forked = run.test(&test.id);
        assert_eq!(
            (test.status, test.reason, test.location),
            (forked.status, forked.reason, forked.location)
        );
    }
}

#[test]
fn ids_that_change_or_are_huge_still_find_their_tests() {
    let source = "import pytest, uuid\n\
        @pytest.mark.parametrize('word', [uuid.uuid4().hex, pytest.param('long', id='x' * \
        200_000)])\n\
        def test_it(word): assert len(word) == 32\n";
    let tests =
        run_at_both_levels(&Repo::with(&[("test_a.py", source)]), &[]).exits(1).report().tests;
    let found: Vec<_> =
        tests.iter().map(|test| (test.name.contains("xxx"), test.status.as_str())).collect();
    assert_eq!(found, [(false, "pass"), (true, "fail")]);
    assert!(tests[1].reason.as_ref().unwrap().contains("4 == 32"));
}

#[test]
fn the_operators_settings_do_not_reach_it_and_the_projects_do() {
    let source = "import os, sys, lib\n\
        def test_it(request, cache):\n    \
            cache.set('a', 1)\n    \
            assert request.config.getoption('flavour') == 'plain' and __debug__\n    \
            assert not os.environ.get('ABOVE') and 'SECRET' not in os.environ and '/elsewhere' \
            not in sys.path\n";
    let config = "[pytest]\r\ntestpaths = tests\r\n\
        addopts = -qq -x -n 2 --flavour=plain --cov=lib --cov-fail-under=100 \
        --junitxml=out.xml\r\n";
    let mut repo = Repo::with(&[
        ("pytest.ini", config),
        (".gitignore", ".env\n"),
        ("lib.py", "import os\nif os.path.exists('.env'):\n    os.environ['SECRET'] = '1'\n"),
        ("tests/conftest.py", "def pytest_addoption(parser): parser.addoption('--flavour')\n"),
        ("tests/test_a.py", source),
        ("examples/test_b.py", "def test_outside_testpaths(): assert False\n"),
    ]);
    repo.write(".env", "SECRET=1\n");
    repo.write("../conftest.py", "import os\nos.environ['ABOVE'] = '1'\n");
    repo.write("../pytest.ini", "[pytest]\naddopts = -k nothing\n");
    let settings = [
        ("PYTEST_ADDOPTS", "-k nothing"),
        ("PYTEST_PLUGINS", "no"),
        ("PYTHONPATH", "/elsewhere"),
        ("PYTHONOPTIMIZE", "1"),
    ];
    settings.into_iter().for_each(|(name, value)| repo.set_env(name, value));
    let run = run_at_both_levels(&repo, &[]);
    run.exits(0).gives(&[("tests/test_a.py::test_it", "pass")]);
    assert_eq!(super::notes(&run, "tests/test_a.py::test_it"), [""; 0]);
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), "!! .env");
}

#[test]
fn suites_take_paths_arguments_and_shared_processes() {
    let config = "[[suite]]\nkind = 'pytest'\npath = 'py'\nargs = ['-k', 'not slow']\n\
        sandbox = 'package'\n\
        [[suite]]\nname = 'again'\nkind = 'pytest'\npath = 'py/tests/test_b.py'\n";
    let first = "import lib\ndef test_first(): lib.seen.append(1)\ndef test_red(): assert False\n\
        def test_second(): assert lib.seen == [1]\ndef test_slow(): assert False\n";
    let repo = Repo::with(&[
        ("gate.toml", config),
        ("py/lib.py", "seen = []\n"),
        ("py/tests/test_a.py", first),
        ("py/tests/test_b.py", "import lib\ndef test_other_file(): assert lib.seen == []\n"),
    ]);
    let tests = run_at_both_levels(&repo, &[]).exits(1).report().tests;
    let found: Vec<_> = tests.iter().map(|test| (test.id.as_str(), test.status.as_str())).collect();
    let expected = [
        ("py/tests/test_a.py::test_first", "pass"),
        ("py/tests/test_a.py::test_red", "fail"),
        ("py/tests/test_a.py::test_second", "pass"),
        ("py/tests/test_b.py::test_other_file", "pass"),
        ("py/tests/test_b.py@again::test_other_file", "pass"),
    ];
    assert_eq!(found, expected);
    assert_eq!((tests[0].output.as_str(), tests[1].output.contains("assert False")), ("", true));
}

#[test]
fn each_project_is_a_suite_and_a_broken_one_stops_no_other() {
    let repo = Repo::with(&[
        ("one/pyproject.toml", "[tool.pytest.ini_options]\npython_files = ['check_*.py']\n"),
        ("one/check_a.py", "import os\ndef test_it(): assert os.path.exists('check_a.py')\n"),
        ("two/tox.ini", "[pytest]\n"),
        ("two/conftest.py", "raise RuntimeError('no start')\n"),
        ("two/test_a.py", "def test_lost(): pass\n"),
    ]);
    let run = run_at_both_levels(&repo, &[]);
    run.exits(1)
        .gives(&[("check_a.py::test_it", "pass"), ("two/pytest", "error")])
        .says("no start");
    assert_eq!(run.test("check_a.py::test_it").id, "one/check_a.py::test_it");
}

#[test]
fn bytecode_is_kept_but_never_stale() {
    let source = "import lib, os\ndef test_it():\n    assert os.path.exists(lib.__cached__)\n    \
        assert lib.VALUE == 1\n";
    let repo = Repo::with(&[("lib.py", "VALUE = 1\n"), ("test_a.py", source)]);
    run(&repo, &[]).exits(0);
    repo.write("lib.py", "VALUE = 2\n");
    run(&repo, &[]).exits(1).says("assert 2 == 1");
}

#[test]
fn kept_bytecode_hides_no_warning_and_names_each_workers_own_files() {
    let test = "import app\ndef test_a():\n    assert test_a.__code__.co_filename == __file__\n    \
        assert __import__('os').path.exists(app.__cached__)\n";
    for level in ["--level=full", "--level=confined"] {
        let repo = Repo::with(&[("test_a.py", test), ("app.py", "A = '\\d'"), ("pytest.ini", "")]);
        repo.run(&[level]).exits(0);
        repo.write("pytest.ini", "[pytest]\nfilterwarnings = error");
        repo.run(&[level]).exits(1).says("invalid escape sequence");
    }
}

#[test]
fn kept_bytecode_follows_how_pytest_is_told_to_rewrite() {
    let hook = "import builtins\ndef pytest_assertion_pass(): builtins.HOOKED = True\n";
    let test = "def test_a():\n    assert test_a\n    HOOKED\n";
    let repo = Repo::with(&[("conftest.py", hook), ("test_a.py", test), ("pytest.ini", "")]);
    repo.run(&["--retries=0"]).exits(1);
    repo.write("pytest.ini", "[pytest]\nenable_assertion_pass_hook = true");
    repo.run(&[]).exits(0);
}
