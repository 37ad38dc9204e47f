//! `--write-back` copies what passing tests changed to the checkout, and nothing else.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Repo, Run};

const LEVELS: [&str; 2] = ["--level=full", "--level=confined"];

fn actions(run: &Run) -> Vec<String> {
    run.report().write_back.iter().map(|file| format!("{} {}", file.action, file.path)).collect()
}

fn text(repo: &Repo, name: &str) -> Option<String> {
    fs::read_to_string(repo.path.join(name)).ok()
}

#[test]
fn it_copies_what_passing_tests_agree_on_and_leaves_the_rest() {
    let scripts = [
        ("a", "echo new >g/changed; echo a >g/fought; echo same >g/agreed; touch g/touched"),
        ("b", "echo b >g/fought; echo same >g/agreed; mkdir -p n/e; echo x >n/e/w; chmod +x n/e/w"),
        ("replaces", "rm -r dir g/gone; mkdir dir; echo again >dir/kept"),
        ("fails", "echo bad >g/failed; false"),
        ("leaks", "echo bad >g/leaked; aws s3 ls || true"),
        ("git", "echo bad >.git/config; mkdir -p sub/.Git; echo bad >sub/.Git/hook"),
        ("links", "ln -s /etc/passwd g/link; mkdir out; echo bad >out/f; echo new >g/hard"),
        ("ignored", "echo bad >.env"),
    ];
    for level in LEVELS {
        let repo = Repo::scripts("", &scripts);
        let files = ["changed", "fought", "touched", "gone", "failed", "leaked", "hard"];
        files.into_iter().for_each(|name| repo.write(format!("g/{name}"), "old\n"));
        ["dir/kept", "dir/in/stale", ".env"].into_iter().for_each(|name| repo.write(name, "old\n"));
        repo.write(".gitignore", ".env\nout\n");
        let outside = repo.scratch.path().join("outside");
        fs::create_dir(&outside).unwrap();
        symlink(&outside, repo.path.join("out")).unwrap();
        fs::hard_link(repo.path.join("g/hard"), outside.join("hard")).unwrap();
        let config = text(&repo, ".git/config");

        assert!(actions(&repo.run(&[level, "--retries=0"])).is_empty());
        assert_eq!(text(&repo, "g/changed").unwrap(), "old\n");
        let run = repo.run(&[level, "--write-back"]);
        let expected = [
            "left .env",
            "removed dir/in/stale",
            "written dir/kept",
            "written g/agreed",
            "written g/changed",
            "left g/failed",
            "left g/fought",
            "removed g/gone",
            "written g/hard",
            "left g/leaked",
            "left g/link",
            "written n/e/w",
            "left out/f",
            "left sub/.Git/hook",
        ];
        assert_eq!(actions(run.exits(1)), expected, "{}", run.text());
        run.says("written g/changed")
            .says("left g/fought: ")
            .says("disagree")
            .says("left g/failed: sh::fails.sh did not pass")
            .says("out is a link");
        for (name, expected) in [
            ("g/changed", Some("new\n")),
            ("g/agreed", Some("same\n")),
            ("dir/kept", Some("again\n")),
            ("g/hard", Some("new\n")),
            ("../outside/hard", Some("old\n")),
            ("g/fought", Some("old\n")),
            ("g/failed", Some("old\n")),
            ("g/leaked", Some("old\n")),
            (".env", Some("old\n")),
            ("g/gone", None),
            ("g/link", None),
            ("out/f", None),
            ("sub/.Git/hook", None),
        ] {
            assert_eq!(text(&repo, name).as_deref(), expected, "{name} at {level}");
        }
        assert_eq!(text(&repo, ".git/config"), config);
        assert_eq!(repo.path.join("n/e/w").metadata().unwrap().permissions().mode() & 0o777, 0o755);
        let warning = run.report().warnings.concat();
        let kept = warning.rsplit_once(" is in ").unwrap().1;
        repo.write("g/changed", "old\n");
        repo.run(&[level, "--write-back", "a.sh"]).says("written g/changed");
        assert_eq!(text(&repo, &format!("{kept}/g/gone")).unwrap(), "old\n");
    }
}

#[test]
fn tests_that_each_empty_a_folder_first_remove_only_what_none_writes() {
    let update = |name| format!("rm -r g; mkdir g; echo old >g/{name}");
    let scripts = [("a", update("a")), ("b", update("b")), ("c", update("c") + "; false")];
    for level in LEVELS {
        let repo = Repo::scripts("", &scripts.each_ref().map(|(name, text)| (*name, &**text)));
        ["g/a", "g/b", "g/c", "g/stale"].into_iter().for_each(|name| repo.write(name, "old\n"));
        let run = repo.run(&[level, "--write-back"]);
        assert_eq!(actions(&run), ["left g/a", "left g/b", "left g/c", "removed g/stale"]);
        assert!(["g/a", "g/b", "g/c"].iter().all(|name| text(&repo, name).is_some()));
    }
}

#[test]
fn a_file_that_was_edited_meanwhile_is_left() {
    // At `confined`, /dev/shm is a way to know that the test is running.
    let shared = tempfile::tempdir_in("/dev/shm").unwrap();
    let [started, edited] = ["started", "edited"].map(|name| shared.path().join(name));
    let script = format!(
        "echo test >golden; touch {}\nfor _ in {{1..6000}}; do [[ -e {} ]] && exit; sleep 0.01; done",
        started.display(),
        edited.display()
    );
    let repo = Repo::scripts("", &[("t", &script)]);
    repo.write("golden", "old\n");
    let run = std::thread::scope(|scope| {
        let run = scope.spawn(|| repo.run(&["--level=confined", "--write-back"]));
        while !started.exists() && !run.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        repo.write("golden", "mine\n");
        fs::write(&edited, "").unwrap();
        run.join().unwrap()
    });
    run.exits(0).says("left golden: yours is not what the tests saw");
    assert_eq!(text(&repo, "golden").unwrap(), "mine\n");
    repo.run(&["--write-back", "--rev=HEAD"]).exits(2);
    repo.run(&["--write-back", "exec", "--", "true"]).exits(2);
}

#[test]
fn gos_update_flag_refreshes_golden_files() {
    let test = r#"package m
import ("flag"; "os"; "testing")
var update = flag.Bool("update", false, "")
func TestGolden(t *testing.T) {
    if *update { os.WriteFile("testdata/a.golden", []byte("new"), 0o644) }
    if got, _ := os.ReadFile("testdata/a.golden"); string(got) != "new" { t.Fatal("stale") }
}"#;
    let repo = Repo::go(&[("m_test.go", test), ("testdata/a.golden", "old")]);
    repo.run(&["--retries=0"]).exits(1);
    let run = repo.run(&["--write-back", "--", "-update"]);
    assert_eq!(actions(run.exits(0)), ["written testdata/a.golden"]);
    repo.run(&[]).exits(0);
}

#[test]
fn syrupys_tests_of_one_file_write_their_snapshots_together() {
    let tests =
        "def test_a(snapshot): assert 1 == snapshot\ndef test_b(snapshot): assert 2 == snapshot\n";
    let mut repo = Repo::with(&[("pytest.ini", ""), ("test_s.py", tests)]);
    repo.use_pytest_plugins();
    let run = repo.run(&["--write-back", "--", "--snapshot-update"]);
    assert_eq!(actions(run.exits(0)), ["written __snapshots__/test_s.ambr"]);
    repo.run(&[]).exits(0).gives(&[("test_s.py::test_a", "pass"), ("test_s.py::test_b", "pass")]);
    repo.write("test_s.py", tests.replace("test_b", "test_c"));
    repo.run(&["--write-back", "test_c", "--", "--snapshot-update"]).exits(0);
    repo.run(&[]).exits(1).says("no test uses the snapshots test_b; delete them with `gate ");
    repo.run(&["--write-back", "--", "--snapshot-update"]).exits(0);
    repo.run(&[]).exits(0).gives(&[("test_s.py::test_a", "pass"), ("test_s.py::test_c", "pass")]);
}

#[test]
fn the_order_to_update_is_let_in_only_with_write_back() {
    let mut repo = Repo::scripts("", &[("t", "echo ${INSTA_UPDATE:-unset} >seen; cat seen")]);
    repo.set_env("INSTA_UPDATE", "always");
    assert_eq!(repo.run(&[]).test("t.sh").output, "unset\n");
    assert_eq!(repo.run(&["--write-back"]).report().holes, ["env:INSTA_UPDATE"]);
    assert_eq!(text(&repo, "seen").unwrap(), "always\n");
}
