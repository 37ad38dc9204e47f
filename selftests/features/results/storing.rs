//! What is stored, what it is stored under, and how long it lasts.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use gate_report::{NoteKind, TestResult};

use super::{LEVELS, ran, runs};
use crate::support::Repo;

const CONFIG: &str = r#"
[env]
pass = ["COLOUR"]
[[fake]]
match = "faked.sh"
program = "aws"
args = ["s3", "ls"]
replies = [{ stdout_file = "reply" }]
[[override]]
match = "excused.sh"
known = ["exec:gh"]
"#;
const ALL: [&str; 4] = ["excused.sh", "faked.sh", "reads.sh", "writes.sh"];

fn four() -> Repo {
    let repo = Repo::scripts(
        CONFIG,
        &[
            ("excused", "gh auth status || true"),
            ("faked", "aws s3 ls"),
            ("reads", "cat data; test ! -e veto"),
            ("writes", "echo >litter"),
        ],
    )
    .keeping_results();
    ["reply", "data", "unread"].iter().for_each(|name| repo.write(name, "one\n"));
    repo.commit();
    repo
}

fn one(script: &str) -> Repo {
    Repo::scripts("", &[("a", script)]).keeping_results()
}

fn stored_files(repo: &Repo) -> Vec<PathBuf> {
    let files = fs::read_dir(repo.home.join(".cache/gate/results")).unwrap();
    files.map(|file| file.unwrap().path()).filter(|file| !file.ends_with(".lock")).collect()
}

#[test]
fn a_pass_is_reused_whole_until_something_that_it_depends_on_changes() {
    for level in LEVELS {
        let mut repo = four();
        runs(&repo, &[level], &ALL).exits(0).never_says(" cached in ");
        let fresh = repo.run(&[level, "--no-cache"]);
        let again = runs(&repo, &[level], &[]);
        again.exits(0).says("4 passed, 0 failed, 4 cached").never_says("starting in a sandbox");
        again.never_says("is stale");
        for name in ALL {
            let reused = again.test(name);
            let expected = TestResult { cached: true, seconds: reused.seconds, ..fresh.test(name) };
            assert_eq!(reused, expected);
        }
        assert_eq!(again.test("excused.sh").notes[0].kind, NoteKind::Known);
        assert_eq!(again.test("writes.sh").notes[0].target, "litter");
        assert_eq!(again.test("faked.sh").calls.len(), 1);
        assert_eq!(ran(&fresh), ALL);

        repo.write("unread", "two\n");
        repo.write("new", "");
        repo.commit();
        runs(&repo, &[level], &[]);
        repo.write("data", "two\n");
        runs(&repo, &[level], &["reads.sh"]).says("sh::reads.sh runs: /src/data changed");
        repo.write("data", "one\n");
        assert_eq!(runs(&repo, &[level], &[]).test("reads.sh").output, "one\n");
        repo.write("reply", "two\n");
        runs(&repo, &[level], &["faked.sh"]).says("runs: its fakes changed");

        let config = fs::read_to_string(repo.path.join("gate.toml")).unwrap();
        repo.write("gate.toml", config.replace("exec:gh", "exec:az"));
        runs(&repo, &[level], &["excused.sh"]).exits(1).says("runs: its known leaks changed");
        repo.write("gate.toml", config.replacen('\n', "deny = [\"write\"]\n", 1));
        assert_eq!(runs(&repo, &[level], &ALL).leaks("writes.sh"), ["write:litter"]);
        repo.write("gate.toml", config);
        runs(&repo, &[level, "--seed=1"], &ALL).says("runs: the seed changed");
        runs(&repo, &[level, "--timeout=1m"], &ALL);
        repo.set_env("COLOUR", "red");
        runs(&repo, &[level], &ALL);
        for flag in ["--repeat=2", "--no-capture", "--write-back"] {
            assert_eq!(ran(&repo.run(&[level, flag])), ALL, "{flag}");
        }
    }
}

#[test]
fn each_level_and_each_build_of_the_gate_has_its_own_results() {
    let mut repo = one("true");
    for level in LEVELS {
        runs(&repo, &[level], &["a.sh"]);
    }
    for _ in 0..2 {
        runs(&repo, &["--level=env"], &["a.sh"]).says("this level can't see what a test reads");
    }
    let copy = repo.scratch.path().join("gate");
    // In another process, so that no child of this one holds it open for writing.
    let script = r#"cp "$0" "$1" && cp "$0" "$1-other" && echo >>"$1-other""#;
    assert_cmd::Command::new("sh")
        .args(["-c", script])
        .arg(&repo.gate)
        .arg(&copy)
        .assert()
        .success();
    repo.gate = copy;
    runs(&repo, &[], &[]);
    repo.gate.set_file_name("gate-other");
    runs(&repo, &[], &["a.sh"]).says("runs: the gate changed");
}

/// The clock is the one input that a selftest can change behind the gate's back.
#[test]
fn a_test_that_was_red_with_the_same_inputs_is_not_reused() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let turn = now() + Duration::from_secs(1);
    let repo = Repo::scripts(
        "",
        &[
            ("early", "test $EPOCHSECONDS -lt $(<turn)"),
            ("late", "test $EPOCHSECONDS -ge $(<turn)"),
        ],
    )
    .keeping_results();
    let both = ["early.sh", "late.sh"];
    // On a slow machine the turn comes too soon, and is put later.
    let turn = (0..10).map(|step| turn.as_secs() + (1 << step)).find(|turn| {
        repo.write("turn", turn.to_string());
        runs(&repo, &[], &both);
        now().as_secs() < *turn
    });
    std::thread::sleep(Duration::from_secs(turn.unwrap()).saturating_sub(now()));

    for _ in 0..2 {
        runs(&repo, &[], &["late.sh"]).exits(0).says("it was red when all was as it is now");
    }
    repo.run(&["--no-cache"]).gives(&[("early.sh", "fail"), ("late.sh", "pass")]);
    runs(&repo, &[], &both).exits(1);
}

/// What the other gate stores meanwhile could be a withdrawal.
#[test]
fn a_gate_waits_to_store_its_results_while_another_does() {
    let repo = one("cat data");
    repo.write("data", "one");
    runs(&repo, &[], &["a.sh"]);
    let others = fs::File::open(repo.home.join(".cache/gate/results/.lock")).unwrap();
    others.lock().unwrap();
    repo.write("data", "two");
    let mut gate = repo.command(&[]).stdout(Stdio::null()).spawn().unwrap();
    let pid = format!(" {} ", gate.id());
    let is_waiter = |line: &str| line.contains("->") && line.contains(&pid);
    while !fs::read_to_string("/proc/locks").unwrap().lines().any(is_waiter) {
        assert_eq!(gate.try_wait().unwrap(), None, "it did not wait");
        std::thread::sleep(Duration::from_millis(20));
    }
    others.unlock().unwrap();
    assert!(gate.wait().unwrap().success());
}

#[test]
fn a_live_test_always_runs_and_so_do_a_stages_needs() {
    let config = "[[stage]]\nname = \"s\"\nlive = true\n[[stage]]\nname = \"t\"\n\
        needs = { run = [\"test -e ready\"] }\n\
        [[suite]]\nname = \"a\"\nkind = \"command\"\nrun = [\"true\"]\nstage = \"s\"\n\
        [[suite]]\nname = \"b\"\nkind = \"command\"\nrun = [\"echo\"]\nstage = \"t\"\n";
    let repo = Repo::with(&[("gate.toml", config), ("ready", "")]).keeping_results();
    runs(&repo, &["--live"], &["echo", "true"]).exits(0);
    runs(&repo, &["--live"], &["true"]).exits(0);
    fs::remove_file(repo.path.join("ready")).unwrap();
    repo.run(&["--stage=t"]).exits(3).gives(&[("echo", "not-run")]);
}

#[test]
fn another_worktree_and_another_job_reuse_the_results() {
    for level in LEVELS {
        let mut repo = four();
        runs(&repo, &[level], &ALL);
        let other = repo.scratch.path().join("other");
        repo.git(&["worktree", "add", "--quiet", "--detach", other.to_str().unwrap()]);
        repo.path = other;
        runs(&repo, &[level], &[]);
        repo.write("veto", "");
        runs(&repo, &[level], &["reads.sh"]).exits(1);
        fs::remove_file(repo.path.join("veto")).unwrap();

        let carried = repo.scratch.path().join("carried/gate");
        fs::create_dir_all(&carried).unwrap();
        fs::rename(repo.home.join(".cache/gate/results"), carried.join("results")).unwrap();
        repo.set_env("XDG_CACHE_HOME", carried.parent().unwrap());
        runs(&repo, &[level], &[]);
    }
}

#[test]
fn damaged_results_are_a_miss_and_old_ones_are_trimmed() {
    let repo = one("echo first");
    runs(&repo, &[], &["a.sh"]);
    let [file] = &stored_files(&repo)[..] else { panic!("one folder's tests have one file") };
    let whole = fs::read(file).unwrap();
    let at = whole.windows(5).position(|bytes| bytes == b"first").unwrap();
    let changed = [&whole[..at], b"F", &whole[at + 1..]].concat();
    for damaged in [&changed[..], &whole[..whole.len() / 2], b""] {
        fs::write(file, damaged).unwrap();
        assert_eq!(runs(&repo, &[], &["a.sh"]).exits(0).test("a.sh").output, "first\n");
    }

    let old = file.with_file_name("0".repeat(32));
    let mut old_file = fs::File::create(&old).unwrap();
    old_file.write_all(&whole).unwrap();
    old_file.set_modified(SystemTime::now() - Duration::from_secs(25 * 3600)).unwrap();
    // A trim is due when there is no record of the last.
    fs::remove_file(repo.home.join(".cache/gate/sizes")).unwrap();
    runs(&repo, &[], &[]);
    assert_eq!(stored_files(&repo), std::slice::from_ref(file));
    repo.assert(&["clean"]).success();
    runs(&repo, &[], &["a.sh"]);
}
