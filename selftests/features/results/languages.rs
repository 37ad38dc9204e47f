//! Each language's tests are reused until their code, or a file that they read, changes.

use std::fs;

use super::{LEVELS, runs};
use crate::features::go::source;
use crate::support::Repo;

const GO_TESTS: &str = r#"package a
import ("os"; "os/exec"; "testing")
func TestChild(t *testing.T) { if exec.Command("grep", "-q", "good", "child.txt").Run() != nil { t.Fatal() } }
func TestCode(t *testing.T) { if Code() != 1 { t.Fatal() } }
func TestSkips(t *testing.T) { if _, err := os.Stat("wanted"); err != nil { t.Skip("not wanted") } }
"#;
const GO_CODE: &str = "package a\nfunc Code() int { return 1 }\nfunc Unused() int { return 0 }\n";
const GO_NAMES: [&str; 4] = ["TestChild", "TestCode", "TestOther", "TestSkips"];

#[test]
fn go_tests_are_reused_with_their_coverage() {
    for level in LEVELS {
        let repo = Repo::go(&[
            ("a/a.go", GO_CODE),
            ("a/a_test.go", GO_TESTS),
            ("a/child.txt", "good"),
            ("b/b_test.go", "package b\nimport \"testing\"\nfunc TestOther(t *testing.T) {}\n"),
        ])
        .keeping_results();
        let profile = repo.scratch.path().join("profile");
        let args = &[level, "--cover", profile.to_str().unwrap()];
        runs(&repo, args, &GO_NAMES).exits(0);
        repo.run(&[&args[..], &["--no-cache"]].concat());
        let covered = fs::read_to_string(&profile).unwrap();
        assert!(covered.contains(" 1 1\n") && covered.contains(" 1 0\n"), "{covered}");
        let again = runs(&repo, args, &[]);
        assert_eq!(again.test("TestSkips").status.as_str(), "skip");
        assert_eq!(fs::read_to_string(&profile).unwrap(), covered);

        repo.write("a/child.txt", "evil");
        repo.write("a/wanted", "");
        let run = runs(&repo, args, &["TestChild", "TestSkips"]);
        assert_eq!(run.exits(1).test("TestSkips").status.as_str(), "pass");
        repo.write("a/a.go", GO_CODE.replace('1', "2"));
        let run = runs(&repo, args, &["TestChild", "TestCode", "TestSkips"]);
        assert_eq!(run.test("TestCode").status.as_str(), "fail");
    }
}

#[test]
fn a_go_test_that_finds_its_data_by_its_source_reads_the_present_data() {
    let test = r#"func TestCaller(t *testing.T) {
        _, file, _, _ := runtime.Caller(0)
        if data, _ := os.ReadFile(filepath.Dir(file) + "/data"); string(data) != "good" { t.Fatal() }
    }"#;
    for level in LEVELS {
        let repo = Repo::go(&[("a_test.go", &source("a", test)), ("data", "good")]);
        let repo = repo.keeping_results();
        runs(&repo, &[level], &["TestCaller"]).exits(0);
        repo.write("data", "evil");
        runs(&repo, &[level], &["TestCaller"]).exits(1);
        repo.write("data", "good");
        runs(&repo, &[level], &[]).exits(0);
        repo.run(&[level, "--no-cache"]).exits(0);
    }
}

#[test]
fn tests_that_share_a_process_are_reused_only_together() {
    let repo = Repo::go(&[
        ("gate.toml", "[[suite]]\nkind = \"go\"\nsandbox = \"package\"\n"),
        ("a/a.go", GO_CODE),
        ("a/a_test.go", GO_TESTS),
        ("a/child.txt", "good"),
    ])
    .keeping_results();
    let all = ["TestChild", "TestCode", "TestSkips"];
    runs(&repo, &[], &all);
    runs(&repo, &[], &[]);
    runs(&repo, &["TestCode"], &["TestCode"]);
    runs(&repo, &["--", "-short"], &all);
    repo.write("a/child.txt", "evil");
    runs(&repo, &[], &all).exits(1);
    runs(&repo, &[], &all).exits(1);
}

#[test]
fn cargo_tests_are_reused() {
    let source = r#"
        #[test] fn by_its_folder() { assert_eq!(std::fs::read("a").unwrap(), b"good"); }
        #[test] fn by_its_manifest() {
            assert_eq!(std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/b")).unwrap(), b"good");
        }
        #[test] fn built_in() { assert_eq!(include_str!("../c"), "good"); }"#;
    let manifest = "[package]\nname = \"one\"\nversion = \"1.0.0\"\n[lib]\ndoctest = false\n";
    let all = ["built_in", "by_its_folder", "by_its_manifest"];
    for level in LEVELS {
        let repo =
            Repo::with(&[("Cargo.toml", manifest), ("src/lib.rs", source)]).keeping_results();
        ["a", "b", "c"].iter().for_each(|name| repo.write(name, "good"));
        runs(&repo, &[level], &all).exits(0);
        runs(&repo, &[level], &[]).never_says("starting in a sandbox");
        repo.write("a", "evil");
        runs(&repo, &[level], &["by_its_folder"]).exits(1);
        repo.write("a", "good");
        repo.write("b", "evil");
        runs(&repo, &[level], &["by_its_manifest"]).exits(1);
        repo.write("b", "good");
        repo.write("c", "evil");
        assert_eq!(runs(&repo, &[level], &all).test("built_in").status.as_str(), "fail");
    }
}

#[test]
fn pytest_tests_and_their_listing_are_reused_until_what_was_read_before_the_fork_changes() {
    let tests = "import os\nearly = open('data/early').read()\n\
        def test_early(): assert early == 'good'\n\
        def test_late(): assert open('data/late').read() == 'good'\n\
        def test_import():\n    import lazy\n    assert lazy.VALUE == 1\n";
    let all = ["test_a.py::test_early", "test_a.py::test_import", "test_a.py::test_late"];
    for level in LEVELS {
        let repo = Repo::with(&[
            ("pytest.ini", "[pytest]\nnorecursedirs = data\n"),
            ("test_a.py", tests),
            ("lazy.py", "VALUE = 1\n"),
            ("data/early", "good"),
            ("data/late", "good"),
            ("README.md", "old"),
            ("docs/page.md", "old"),
        ])
        .keeping_results();
        let args = &[level, "-j1"];
        runs(&repo, args, &all).exits(0).never_says("is not forked");
        ["README.md", "docs/page.md"].iter().for_each(|name| repo.write(name, "longer"));
        runs(&repo, args, &[]).never_says("starting in a sandbox");
        repo.write("data/late", "evil");
        runs(&repo, args, &all[2..]).exits(1).never_says("the listing in");
        repo.write("data/late", "good");
        repo.write("data/early", "evil");
        assert_eq!(runs(&repo, args, &all).test(all[0]).status.as_str(), "fail");
        repo.write("data/early", "good");
        repo.write("lazy.py", "VALUE = 2\n");
        assert_eq!(repo.run(args).test(all[1]).status.as_str(), "fail");
        repo.write("lazy.py", "VALUE = 1\n");
        repo.write("test_b.py", "def test_new(): assert False\n");
        assert_eq!(repo.run(args).test("test_b.py::test_new").status.as_str(), "fail");
    }
}

#[test]
fn each_pytest_suite_depends_on_what_was_imported_for_it() {
    let config =
        "[[suite]]\nname = 'one'\nkind = 'pytest'\n[[suite]]\nname = 'two'\nkind = 'pytest'";
    let test = "import app\ndef test_a(): assert app.VALUE == 1\n";
    let repo = Repo::with(&[("gate.toml", config), ("test_a.py", test), ("app.py", "VALUE = 1")]);
    let repo = repo.keeping_results();
    let both = ["test_a.py::test_a"; 2];
    runs(&repo, &["-j1"], &both).exits(0);
    repo.write("app.py", "VALUE = 2");
    runs(&repo, &["-j1"], &both).says("0 passed, 2 failed");
}
