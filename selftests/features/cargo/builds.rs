//! When Cargo builds again, and what a build may see and do.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use gate_report::LeakKind;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{lone, package};

#[test]
fn builds_stay_warm_and_follow_every_change() {
    let repo = lone("", "#[test] fn passes() {}\n");
    repo.write("tests/a.rs", "#[test] fn only() {}\n");
    let files_named = |wanted: &dyn Fn(&str) -> bool| -> Vec<_> {
        let entries =
            walkdir::WalkDir::new(repo.home.join(".cache")).into_iter().map(Result::unwrap);
        entries
            .map(|entry| entry.path().to_path_buf())
            .filter(|path| wanted(path.to_str().unwrap()))
            .collect()
    };
    let binaries = || {
        files_named(&|path| {
            path.rsplit_once("/deps/one-").is_some_and(|(_, end)| !end.contains('.'))
        })
    };
    repo.run(&["--exact", "one/test/a::only"]).exits(0).gives(&[("only", "pass")]);
    assert!(binaries().is_empty(), "the unit tests were built too");
    let green = [("only", "pass"), ("passes", "pass")];
    repo.run(&[]).exits(0).gives(&green);

    // Cargo makes this file whenever it builds.
    let locks = || files_named(&|path| path.ends_with("/.cargo-lock"));
    fs::remove_file(&locks()[0]).unwrap();
    repo.run(&[]).exits(0).gives(&green);
    assert!(locks().is_empty(), "cargo was called with nothing changed");

    let built = || binaries()[0].metadata().unwrap().modified().unwrap();
    let before = built();
    repo.write("tests/a.rs", "#[test] fn only() { panic!() }\n");
    repo.run(&["--retries=0"]).exits(1).gives(&[("only", "fail"), ("passes", "pass")]);
    assert_eq!((built(), locks().len()), (before, 1));
    fs::remove_file(&binaries()[0]).unwrap();
    repo.run(&["passes"]).exits(0).gives(&[("passes", "pass")]);
}

#[test]
fn a_build_script_that_leaks_is_red_every_time() {
    let repo = lone("", "");
    repo.write(
        "build.rs",
        r#"fn main() { let _ = std::process::Command::new("aws").arg("s3").output(); }"#,
    );
    for _ in 0..2 {
        let run = repo.run(&[]);
        run.exits(1).gives(&[("Cargo.toml", "error")]);
        assert_eq!(run.test("Cargo.toml").leaks[0].kind, LeakKind::Exec);
    }
}

#[test]
fn the_operators_settings_reach_neither_the_build_nor_a_cargo_inside_a_test() {
    let source = r#"
        #[cfg(poisoned)] compile_error!("the operator's flags arrived");
        #[test] fn sees_only_the_toolchain() {
            let script = format!("set -ex; cd $TMPDIR; cargo new -q inner; cd inner;
                cargo check; rustc --version
                test ! -e {0}/.cargo/credentials.toml; test ! -e {0}/.cargo/config.toml",
                    env!("OPERATOR"));
            assert!(std::process::Command::new("sh").args(["-c", &script])
                .status().unwrap().success());
        }"#;
    let mut repo = lone("", source);
    let poison = "[build]\nrustflags = [\"--cfg=poisoned\"]\n";
    repo.write("gate.toml", format!("[env]\nset = {{ OPERATOR = {:?} }}\n", repo.home));
    repo.write(repo.scratch.path().join(".cargo/config.toml"), poison);
    repo.write(repo.scratch.path().join("Cargo.toml"), "[workspace]\n");
    repo.write(repo.scratch.path().join("rust-toolchain"), "1.0.0\n");
    repo.write(repo.home.join(".cargo/config.toml"), poison);
    repo.write(repo.home.join(".cargo/credentials.toml"), "[registry]\ntoken = \"made-up\"\n");
    for (name, value) in
        [("RUSTFLAGS", "--cfg=poisoned"), ("RUSTUP_TOOLCHAIN", "1.0.0"), ("RUSTC", "/bin/false")]
    {
        repo.set_env(name, value);
    }
    repo.run(&[]).exits(0).gives(&[("sees_only_the_toolchain", "pass")]);
}

#[test]
fn cargo_follows_edits_that_move_no_size_or_time() {
    let script = r#"fn main() {
        println!("cargo:rerun-if-changed=data");
        println!("cargo:rustc-env=FILES={}", std::fs::read_dir("data").unwrap().count());
    }"#;
    let source = r#"#[test] fn prints() {
        println!("<{} {}>", include_str!("../word"), env!("FILES"));
        for file in ["", "/word", "/data"] {
            let file = std::fs::metadata(env!("CARGO_MANIFEST_DIR").to_owned() + file).unwrap();
            assert_eq!(std::os::unix::fs::MetadataExt::mtime(&file), 946684800);
        }
    }"#;
    for level in ["--level=full", "--level=confined"] {
        let repo = lone("", source);
        let files = [("build.rs", script), ("word", "a"), ("data/1", ""), ("data/2", "")];
        files.iter().for_each(|(name, text)| repo.write(name, text));
        repo.write("tests/other.rs", "#[test] fn other() {}\n");
        let prints = |expected: &str| {
            let output = repo.run(&[level, "--retries=0"]).exits(0).test("prints").output;
            assert!(output.contains(expected), "{level}, {expected}: {output}");
        };
        prints("<a 2>");
        repo.write("word", "b");
        repo.write(OsStr::from_bytes(b"Latin-1 \xe9"), "");
        // This build leaves out the one target that reads the file.
        repo.run(&[level, "--exact", "one/test/other::other"]).exits(0);
        prints("<b 2>");
        repo.write("word", "a");
        prints("<a 2>");
        fs::remove_file(repo.path.join("data/2")).unwrap();
        prints("<a 1>");
    }
}

/// It announces nothing but itself, and says what it saw and when.
const QUIET_SCRIPT: &str = r#"use std::{env, fs};
fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let out = env::var("OUT_DIR").unwrap();
    for case in fs::read_dir("cases").unwrap().flatten() {
        fs::copy(case.path(), format!("{out}/{}", case.file_name().to_str().unwrap())).unwrap();
    }
    let mut seen = Vec::from_iter(fs::read_dir(&out).unwrap().flatten().map(|it| fs::read_to_string(it.path()).unwrap()));
    seen.sort();
    seen.extend(env::var("MODE"));
    seen.extend(fs::read_to_string(".git/packed-refs").unwrap().contains("v1").then(|| "tagged".into()));
    println!("cargo:rustc-env=SEEN={}", seen.join(" "));
    println!("cargo:rustc-env=WHEN={:?}", std::time::SystemTime::now());
}"#;

#[test]
fn a_warm_build_follows_what_a_script_read_unannounced_and_nothing_else() {
    // It lets a stable Cargo take the newer layout.
    let config = "env.set.RUSTC_BOOTSTRAP = '1'\n";
    for (level, is_new_layout) in [("--level=full", false), ("--level=confined", true)] {
        let test = r#"#[test] fn t() { panic!("<{}> <{}>", env!("SEEN"), env!("WHEN")) }"#;
        let repo = lone("", test);
        repo.write("scripts/quiet", QUIET_SCRIPT);
        std::os::unix::fs::symlink("scripts/quiet", repo.path.join("build.rs")).unwrap();
        repo.write("cases/a.rs", "a");
        repo.write("notes/old", "");
        repo.write("gate.toml", config);
        let layout = format!("unstable.build-dir-new-layout = {is_new_layout}");
        repo.write(".cargo/config.toml", layout);
        repo.commit();
        let sees = |expected: &str| {
            let output = repo.run(&[level, "--retries=0"]).test("t").output;
            let (_, rest) = output.split_once(&format!("<{expected}> <")).expect(&output);
            rest.lines().next().unwrap().to_owned()
        };
        sees("a");
        repo.write("cases/b", "b");
        let when = sees("a b");
        repo.write("notes/old", "more");
        repo.write("notes/new", "");
        repo.write("src/lib.rs", format!("{test}// more"));
        assert_eq!(sees("a b"), when, "it ran for files that it never read");
        repo.write("cases/a.rs", "c");
        sees("b c");
        fs::remove_file(repo.path.join("cases/b")).unwrap();
        sees("c");
        repo.git(&["tag", "v1"]);
        sees("c tagged");
        repo.write("gate.toml", format!("{config}env.set.MODE = 'set'"));
        sees("c set tagged");
    }
}

#[test]
fn a_warm_build_has_what_a_script_writes_in_the_tree_and_no_program_that_is_gone() {
    let test = r#"mod made;
        #[test] fn t() {
            let old = std::env::current_exe().unwrap().parent().unwrap().with_file_name("old");
            assert!(old.exists());
        }"#;
    let repo = lone("", test);
    let script = r#"fn main() {
        println!("cargo:rerun-if-changed=build.rs");
        std::fs::write("src/made.rs", "").unwrap();
    }"#;
    repo.write("build.rs", script);
    repo.write("tests/a.rs", "");
    repo.write("src/bin/old.rs", "fn main() {}");
    repo.run(&[]).exits(0);
    repo.write("src/lib.rs", format!("{test}// more"));
    repo.run(&[]).exits(0);
    fs::rename(repo.path.join("src/bin/old.rs"), repo.path.join("src/bin/new.rs")).unwrap();
    repo.run(&["--retries=0"]).gives(&[("t", "fail")]);

    let named = |name| format!("[lib]\ndoctest = false\n[[bin]]\nname = '{name}'\npath = 'm.rs'");
    let repo = lone("", &test.replace("mod made;", ""));
    repo.write("tests/a.rs", "");
    repo.write("m.rs", "fn main() {}");
    for (name, status) in [("old", "pass"), ("new", "fail")] {
        repo.write("Cargo.toml", package("one", &named(name)));
        repo.run(&["--retries=0"]).gives(&[("t", status)]);
    }
}

#[test]
fn an_interrupt_hides_no_leak_of_a_build_script_that_has_ended() {
    let more = "[workspace]\n[dependencies]\nfirst = { path = \"first\" }";
    let repo = lone("", "");
    repo.write("Cargo.toml", package("one", &format!("build = \"script.rs\"\n{more}")));
    repo.write("first/Cargo.toml", package("first", "links = \"first\""));
    repo.write("first/src/lib.rs", "");
    let leak = r#"fn main() { let _ = std::process::Command::new("aws").output(); }"#;
    repo.write("first/build.rs", leak);
    let slow = r#"fn main() {
        std::fs::write(std::env::var("OUT_DIR").unwrap() + "/waiting", "").unwrap();
        std::thread::sleep(std::time::Duration::from_secs(250));
    }"#;
    repo.write("script.rs", slow);
    let mut gate = repo.command(&[]).stdout(Stdio::null()).spawn().unwrap();
    let files = || walkdir::WalkDir::new(repo.home.join(".cache")).into_iter().flatten();
    while !files().any(|file| file.file_name() == "waiting") {
        assert_eq!(gate.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    kill(Pid::from_raw(gate.id().try_into().unwrap()), Signal::SIGTERM).unwrap();
    assert_eq!(gate.wait().unwrap().code(), Some(143));
    // Under this name, its edit leaves the other package as it was built.
    repo.write("script.rs", "fn main() {}");
    repo.run(&[]).exits(1).says("tried to get out");
}
