//! What the tracer can't see is not stored, and what it disturbs runs again without it.

use std::os::unix::fs::PermissionsExt;

use super::{LEVELS, runs};
use crate::support::Repo;

fn python(code: &str) -> String {
    format!("exec /usr/bin/python3 -I - <<'END'\n{code}\nEND")
}

/// Python's handlers don't restart a call, and `stat` is not tried again.
#[test]
fn a_signal_that_cuts_a_traced_call_short_fails_no_test() {
    let code = "import os, signal\nsignal.signal(signal.SIGALRM, lambda *_: None)\n\
        signal.setitimer(signal.ITIMER_REAL, 5e-5, 5e-5)\n\
        try:\n  for _ in range(20000): os.stat('.')\n\
        finally: signal.setitimer(signal.ITIMER_REAL, 0)";
    let repo = Repo::scripts("", &[("a", &python(code))]).keeping_results();
    for level in LEVELS {
        repo.run(&[level, "--retries=0"]).exits(0).gives(&[("a.sh", "pass")]);
    }
}

#[test]
fn a_test_that_needs_the_seccomp_listener_gets_it_and_keeps_its_leaks() {
    let nested = "mkdir /tmp/inner; cd /tmp/inner; gate --level=confined exec -- true";
    let repo = Repo::scripts(
        "",
        &[("nested", nested), ("leaks", &format!("gh auth status || true; {nested} || true"))],
    )
    .keeping_results();
    for _ in 0..2 {
        let run = runs(&repo, &["--level=full"], &["leaks.sh", "nested.sh"]);
        run.gives(&[("nested.sh", "pass"), ("leaks.sh", "leak")]);
        assert_eq!(run.leaks("leaks.sh"), ["exec:gh auth status"]);
        assert!(run.test("nested.sh").notes[0].target.contains("without tracing"));
    }
}

#[test]
fn a_test_whose_reads_cannot_be_seen_always_runs() {
    let closed = python("import ctypes\nctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\nopen('data')");
    let scripts = [
        ("closed", &*closed),
        ("mounts", "/usr/sbin/chroot / true || true"),
        ("pipe", "test -p shown/pipe"),
        ("plain", "test -d shown"),
        ("ring", &python("import ctypes\nctypes.CDLL(None).syscall(425, 0, 0)")),
    ];
    let mut repo = Repo::scripts("[tree]\ninclude = [\"shown\"]", &scripts).keeping_results();
    repo.write(".gitignore", "shown");
    repo.write("data", "");
    repo.write("shown/file", "");
    assert_cmd::Command::new("mkfifo").arg(repo.path.join("shown/pipe")).assert().success();
    // Root may look into any process.
    repo.leave_root();
    let all = scripts.map(|(name, _)| format!("{name}.sh"));
    let unseen = ["closed.sh", "mounts.sh", "pipe.sh", "ring.sh"];
    // At `confined` there is no io_uring.
    for (level, unseen) in LEVELS.into_iter().zip([&unseen[..], &unseen[..3]]) {
        runs(&repo, &[level], &all.each_ref().map(String::as_str)).exits(0);
        let run = runs(&repo, &[level], unseen);
        run.says("sh::mounts.sh is not stored: it changed its mounts");
        run.says("/src/shown/pipe: it is a socket, a pipe or a device");
    }
}

#[test]
fn a_result_is_not_stored_if_a_file_that_it_read_changed_during_the_run() {
    let script = "cat shown/data; : >has-read; until test -e shown/signals/go; do sleep 0.02; done";
    let repo = Repo::scripts("timeout = \"1m\"\n[tree]\ninclude = [\"shown\"]", &[("a", script)])
        .keeping_results();
    repo.write(".gitignore", "shown");
    repo.write("shown/data", "old\n");
    repo.write("shown/signals/none", "");
    std::thread::scope(|scope| {
        let first = scope.spawn(|| repo.run(&["--debug", "--level=confined"]));
        while !first.is_finished() && !has_read(&repo) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        repo.write("shown/data", "new\n");
        repo.write("shown/signals/go", "");
        first.join().unwrap().exits(0).says("it changed while the tests ran");
    });
    let run = runs(&repo, &["--level=confined"], &["a.sh"]);
    assert_eq!(run.test("a.sh").output, "new\n");
}

/// At `confined`, what a test writes to its tree shows in the cache while it runs.
fn has_read(repo: &Repo) -> bool {
    let files = walkdir::WalkDir::new(repo.home.join(".cache")).into_iter().flatten();
    files.into_iter().any(|file| file.file_name() == "has-read")
}

/// It can tell that it is traced, as at `full` only the tracer has a filter. It makes calls until its time is up.
#[test]
fn a_test_that_tracing_slows_past_its_timeout_runs_again() {
    let code = "import os\nis_traced = 'Seccomp:\\t2' in open('/proc/self/status').read()\n\
        for _ in range(is_traced * 50_000_000): os.stat('.')";
    let repo = Repo::scripts("timeout = '5s'", &[("a", &python(code))]).keeping_results();
    let run = repo.run(&["--level=full", "--retries=0"]);
    assert!(run.exits(0).test("a.sh").notes[0].target.contains("without tracing"));
}

#[test]
fn a_private_include_does_not_change_by_being_shown() {
    let repo = Repo::scripts("[tree]\ninclude = ['private']", &[("a", "cat private")]);
    let repo = repo.keeping_results();
    repo.write(".gitignore", "private");
    repo.write("private", "text");
    std::fs::set_permissions(repo.path.join("private"), PermissionsExt::from_mode(0o600)).unwrap();
    runs(&repo, &[], &["a.sh"]).exits(0);
    runs(&repo, &[], &[]);
}
