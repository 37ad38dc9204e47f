//! A test that names a fixed path gets the same verdict at both levels.

use super::python;
use crate::support::Repo;

#[test]
fn fixed_paths_lead_to_the_same_places_at_both_levels() {
    let shared = tempfile::tempdir_in("/dev/shm").unwrap();
    let outside = tempfile::tempdir_in("/tmp").unwrap();
    let precious = outside.path().join("precious");
    std::fs::write(&precious, "kept").unwrap();
    let temp = "mkdir -p /tmp/a/b; cd /tmp/a; echo x >b/f; mv /tmp/a/b/f /tmp/g; chmod 700 /tmp/g
        ln -s /tmp/g /var/tmp/l; touch -d @1 /tmp/g; [[ $(cat /var/tmp/l $TMPDIR/g) == x?x ]]
        cp /bin/true /tmp/t; /tmp/t; rm -r /tmp/a";
    let socket = "from socket import *\ns = socket(AF_UNIX); s.bind('/tmp/s'); s.listen()\n\
        socket(AF_UNIX).connect('/tmp/s')";
    let absent = "try: open('/etc/fstab')\nexcept FileNotFoundError: pass";
    let home = "import os, pwd\nassert pwd.getpwuid(os.getuid()).pw_dir == os.environ['HOME']";
    let once =
        format!("[[ -e {0} ]] || {{ touch {0}; false; }}", shared.path().join("m").display());
    let table = [
        ("temp", temp.to_owned(), "pass"),
        ("socket", python(socket), "pass"),
        ("etc", python(absent), "pass"),
        ("home", python(home), "pass"),
        ("tree", "echo x >/src/new; [[ -e new && -d /home/gate/.aws ]]".into(), "pass"),
        ("wrong", "touch /tmp/f; false".into(), "fail"),
        ("hosts-file", format!("rm {}", precious.display()), "fail"),
        ("leaks-later", "touch /tmp/f; aws s3 ls || true".into(), "leak"),
        ("flaky", format!("touch /tmp/f || true; {once}"), "fail"),
    ];
    let scripts = table.each_ref().map(|(name, script, _)| (*name, script.as_str()));
    let repo = Repo::scripts("", &scripts);
    for level in ["--level=confined", "--level=full"] {
        let run = repo.run(&[level, "--retries=0"]);
        for (name, _, status) in &table {
            let test = run.test(&format!("{name}.sh"));
            assert_eq!(test.status.as_str(), *status, "{name}: {}", run.text());
            let is_noted = test.notes.iter().any(|note| note.target.contains("redirected"));
            assert_eq!(is_noted, level == "--level=confined" && *status == "pass", "{name}");
        }
    }
    assert_eq!(std::fs::read_to_string(precious).unwrap(), "kept");
}

#[test]
fn a_path_that_the_build_recorded_is_in_the_tests_own_tree() {
    let test = r#"package m
import ("os"; "path/filepath"; "runtime"; "testing")
func TestWrites(t *testing.T) {
    _, file, _, _ := runtime.Caller(0)
    if err := os.WriteFile(filepath.Join(filepath.Dir(file), "out"), nil, 0o600); err != nil {
        t.Fatal(err)
    }
    if _, err := os.Stat("out"); err != nil { t.Fatal(err) }
}"#;
    let repo = Repo::go(&[("m_test.go", test)]);
    repo.run(&["--level=confined"]).exits(0).gives(&[("TestWrites", "pass")]);
}

#[test]
fn a_pass_that_the_tracer_causes_is_not_put_down_to_a_path() {
    let test = "import os, pwd\ndef test_it():\n    pwd.getpwuid(os.getuid())\n    \
        assert 'TracerPid:\\t0' not in open('/proc/self/status').read()\n";
    let repo = Repo::with(&[("pytest.ini", ""), ("test_a.py", test)]);
    repo.run(&["--level=confined", "--retries=0"]).exits(1).never_says("redirected");
}

#[test]
fn a_write_to_what_a_build_made_is_named() {
    let test = r#"package m
import ("os"; "path/filepath"; "testing")
func TestWrites(t *testing.T) {
    if os.Mkdir(filepath.Join(filepath.Dir(os.Args[0]), "new"), 0o700) != nil { t.Fail() }
}"#;
    let repo = Repo::go(&[("m_test.go", test)]);
    for level in ["--level=confined", "--level=full"] {
        repo.run(&[level]).exits(1).says("It tried to write /gate/out/").says("below TMPDIR");
    }
}
