//! Cargo suites.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gate_report::LeakKind;

use crate::support::{Repo, Run};

/// `more` goes on in the `[package]` table.
fn package(name: &str, more: &str) -> String {
    format!("[package]\nname = \"{name}\"\nversion = \"1.2.3-rc.1\"\nedition = \"2021\"\n{more}\n")
}

/// One package, `one`, with unit tests only.
fn lone(more: &str, source: &str) -> Repo {
    Repo::with(&[("Cargo.toml", &package("one", &format!("[lib]\ndoctest = false\n{more}"))), ("src/lib.rs", source)])
}

#[track_caller]
fn gives_ids(run: &Run, expected: &[(&str, &str)]) {
    let tests = run.report().tests;
    let mut found: Vec<_> = tests.iter().map(|test| (test.id.as_str(), test.status.as_str())).collect();
    let mut expected = expected.to_vec();
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "after:\n{}", run.text());
}

#[track_caller]
fn place(run: &Run, id: &str) -> String {
    run.test(id).location.unwrap().to_string()
}

/// The toolchain that these tests were built with.
fn sysroot() -> PathBuf {
    Path::new(env!("CARGO")).canonicalize().unwrap().ancestors().nth(2).unwrap().into()
}

const LIBRARY: &str = r#"//! ```
//! assert_eq!(app::two(), 2);
//! ```

/// ```
/// assert_eq!(app::two(), 3, "wrong sum");
/// ```
/// ```ignore
/// nonsense
/// ```
/// ```compile_fail
/// let _: () = app::two();
/// ```
/// ```no_run
/// panic!();
/// ```
pub fn two() -> u32 { 2 }

#[cfg(test)]
mod inner;
#[test] fn passes() { println!("said so") }
#[test] fn fails() {
    assert!(two() == 3, "not three");
}
#[test] fn fails_too() -> Result<(), &'static str> { Err("refused") }
#[test] #[ignore = "too slow"] fn ignored() { panic!() }
#[test] #[should_panic(expected = "boom")] fn panics() { panic!("boom") }
#[test] #[should_panic] fn does_not_panic() {}
#[test] fn exits_half_way() {
    println!("ok\n\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s");
    std::process::exit(0)
}
#[test] fn leaks() { let _ = std::process::Command::new("gh").arg("whoami").output(); }
#[test] fn is_faked() {
    assert_eq!(std::process::Command::new("aws").arg("sts").output().unwrap().stdout, b"faked");
}
#[test] fn runs_itself_again() {
    let again = std::process::Command::new(std::env::current_exe().unwrap()).args(["--exact", "fails"]).status();
    assert!(!again.unwrap().success());
}
"#;

const INTEGRATION: &str = r#"
use std::{env, fs, path::Path, process::Command};
#[test] fn passes() {
    assert!(Command::new(env!("CARGO_BIN_EXE_app")).status().unwrap().success());
    assert!(env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples/plain").is_file());
}
fn claim() { fs::create_dir(Path::new(env!("CARGO_TARGET_TMPDIR")).join("mine")).unwrap() }
#[test] fn has_a_folder() { claim() }
#[test] fn has_a_folder_too() { claim() }
"#;

#[test]
fn every_kind_of_test_gets_an_entry_and_only_a_real_pass_is_green() {
    let targets = r#"[features]
        extra = []
        [[example]]
        name = "demo"
        test = true
        [[test]]
        name = "own"
        harness = false
        [[test]]
        name = "gated"
        required-features = ["extra"]"#;
    let repo = Repo::with(&[
        ("gate.toml", "[[fake]]\nmatch = \"*::is_faked\"\nprogram = \"aws\"\nreplies = [{ stdout = \"faked\" }]\n"),
        ("app/Cargo.toml", &package("app", targets)),
        ("app/src/lib.rs", LIBRARY),
        ("app/src/inner.rs", "\n#[test]\nfn passes() {}\n"),
        ("app/src/main.rs", "fn main() {}\n#[test] fn passes() {}\n"),
        ("app/examples/demo.rs", "fn main() {}\n#[test] fn passes() {}\n"),
        ("app/examples/plain.rs", "fn main() {}\n"),
        ("app/tests/cli.rs", INTEGRATION),
        ("app/tests/own.rs", "fn main() { println!(\"fake: test\"); std::process::exit(3) }\n"),
        ("app/tests/gated.rs", "#[test] fn extra() {}\n"),
    ]);
    let run = repo.run(&["--retries=0"]);
    gives_ids(
        run.exits(1),
        &[
            ("app::passes", "pass"),
            ("app::inner::passes", "pass"),
            ("app::fails", "fail"),
            ("app::fails_too", "fail"),
            ("app::ignored", "skip"),
            ("app::panics", "pass"),
            ("app::does_not_panic", "fail"),
            ("app::exits_half_way", "fail"),
            ("app::leaks", "leak"),
            ("app::is_faked", "pass"),
            ("app::runs_itself_again", "pass"),
            ("app/bin/app::passes", "pass"),
            ("app/example/demo::passes", "pass"),
            ("app/test/cli::passes", "pass"),
            ("app/test/cli::has_a_folder", "pass"),
            ("app/test/cli::has_a_folder_too", "pass"),
            ("app/test/own::own", "fail"),
            ("app/doc::src/lib.rs - (line 1)", "pass"),
            ("app/doc::src/lib.rs - two (line 5)", "fail"),
            ("app/doc::src/lib.rs - two (line 8)", "skip"),
            ("app/doc::src/lib.rs - two (line 11)", "pass"),
            ("app/doc::src/lib.rs - two (line 14)", "pass"),
        ],
    );
    let details = [
        ("app::fails", "app/src/lib.rs:23", "not three"),
        ("app::fails_too", "app/src/lib.rs:25", "refused"),
        ("app::ignored", "app/src/lib.rs:26", "too slow"),
        ("app::does_not_panic", "app/src/lib.rs:28", "did not panic"),
        ("app::exits_half_way", "app/src/lib.rs:29", "exited 0 with no result"),
        ("app/doc::src/lib.rs - two (line 5)", "app/src/lib.rs:5", "wrong sum"),
    ];
    for (id, line, reason) in details {
        assert_eq!(place(&run, id), line);
        assert!(run.test(id).reason.unwrap().contains(reason), "{:?}", run.test(id));
    }
    assert_eq!(place(&run, "app::inner::passes"), "app/src/inner.rs:3");
    assert_eq!(run.test("app::passes").output, "said so\n");
    assert_eq!(run.leaks("app::leaks"), ["exec:gh whoami"]);
    let left_out = run.report().left_out;
    assert_eq!((left_out.len(), &*left_out[0].file, &*left_out[0].tests[0]), (1, "app/tests/gated.rs", "extra"));
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), "");
}

const MAKES_A_LIBRARY: &str = r#"fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    std::fs::write(format!("{out}/n.c"), "int seven(void) { return 7; }").unwrap();
    let made = std::process::Command::new("cc").args(["-shared", "-fPIC", "n.c", "-o", "libn.so"]).current_dir(&out).status();
    assert!(made.unwrap().success());
    println!("cargo:rustc-link-search=native={out}\ncargo:rustc-link-lib=dylib=n\ncargo:rustc-env=FROM_SCRIPT=yes");
}"#;

const USES_THE_LIBRARY: &str = r#"
//! ```
//! assert_eq!(unsafe { native::seven() }, 7);
//! ```
unsafe extern "C" { pub fn seven() -> i32; }
#[test] fn links() { assert_eq!(unsafe { seven() }, 7) }
#[test] fn variables() {
    assert_eq!(std::env::current_dir().unwrap(), std::path::Path::new(env!("CARGO_MANIFEST_DIR")));
    macro_rules! as_when_compiled { ($($name:literal)*) => { $(assert_eq!(std::env::var($name).expect($name), env!($name));)* } }
    as_when_compiled!("CARGO" "CARGO_MANIFEST_DIR" "CARGO_MANIFEST_PATH" "OUT_DIR" "FROM_SCRIPT" "FROM_CONFIG" "DATA" "USER"
        "CARGO_PKG_NAME" "CARGO_PKG_VERSION" "CARGO_PKG_VERSION_MAJOR" "CARGO_PKG_VERSION_MINOR" "CARGO_PKG_VERSION_PATCH"
        "CARGO_PKG_VERSION_PRE" "CARGO_PKG_AUTHORS" "CARGO_PKG_DESCRIPTION" "CARGO_PKG_HOMEPAGE" "CARGO_PKG_REPOSITORY"
        "CARGO_PKG_LICENSE" "CARGO_PKG_LICENSE_FILE" "CARGO_PKG_RUST_VERSION" "CARGO_PKG_README");
}
"#;

#[test]
fn a_workspace_is_found_once_and_a_member_that_does_not_build_stops_no_other() {
    let (passes, no_docs) = ("#[test] fn passes() {}\n", "[lib]\ndoctest = false");
    let members = r#"members = ["crates/*", "fixtures/used"]"#;
    let native = package("native", "authors = [\"a\", \"b\"]\nlicense = \"MIT\"").replace("2021", "2024");
    let repo = Repo::with(&[
        ("Cargo.toml", &format!("\u{feff}[workspace]\r\nresolver = \"2\"\r\n{members}\r\nexclude = [\"apart\"]\r\n")),
        (
            ".cargo/config.toml",
            "[env]\nFROM_CONFIG = \"1\"\nUSER = \"no\"\nDATA = { value = \"d\", relative = true }\n",
        ),
        ("crates/native/Cargo.toml", &native),
        ("crates/native/build.rs", MAKES_A_LIBRARY),
        ("crates/native/src/lib.rs", USES_THE_LIBRARY),
        ("crates/native/tests/bad.rs", "\nfn f() -> u8 { \"\" }\n"),
        ("crates/macros/Cargo.toml", &package("macros", &format!("{no_docs}\nproc-macro = true"))),
        ("crates/macros/src/lib.rs", passes),
        ("crates/broken/Cargo.toml", &package("broken", "")),
        ("crates/broken/src/lib.rs", "\n\npub fn f() { missing() }\n"),
        ("crates/above/Cargo.toml", &package("above", "[dependencies]\nbroken.path = \"../broken\"")),
        ("crates/above/src/lib.rs", passes),
        ("fixtures/used/Cargo.toml", &package("used", no_docs)),
        ("fixtures/used/src/lib.rs", passes),
        ("apart/Cargo.toml", &package("apart", no_docs)),
        ("apart/src/lib.rs", passes),
        ("stray/Cargo.toml", &package("stray", "")),
        ("stray/src/lib.rs", passes),
        ("unreadable/Cargo.toml", "[workspace]\nmembers = [\"gone\"]\n"),
        ("fixtures/unused/Cargo.toml", "[workspace]\n[package]\n"),
        ("apart/testdata/x/Cargo.toml", "[workspace]\n[package]\n"),
        ("vendor/x/Cargo.toml", "[workspace]\n[package]\n"),
        ("target/x/Cargo.toml", "[workspace]\n[package]\n"),
    ]);
    let run = repo.run(&[]);
    gives_ids(
        run.exits(1),
        &[
            ("native::links", "pass"),
            ("native::variables", "pass"),
            ("native/doc::crates/native/src/lib.rs - (line 2)", "pass"),
            ("native/test/bad", "error"),
            ("macros::passes", "pass"),
            ("broken", "error"),
            ("above", "error"),
            ("used::passes", "pass"),
            ("apart::passes", "pass"),
            ("unreadable/Cargo.toml", "error"),
        ],
    );
    assert_eq!(place(&run, "broken"), "crates/broken/src/lib.rs:3");
    assert_eq!(place(&run, "native/test/bad"), "crates/native/tests/bad.rs:2");
    assert_eq!(run.report().left_out.iter().map(|left| &*left.file).collect::<Vec<_>>(), ["stray/Cargo.toml"]);

    // What is not asked for is not built, so its errors don't show.
    gives_ids(
        repo.run(&["--exact", "apart::passes"]).exits(1),
        &[("apart::passes", "pass"), ("unreadable/Cargo.toml", "error")],
    );
    repo.write("gate.toml", "[[suite]]\nkind = \"cargo\"\npath = \"crates/macros\"\n");
    gives_ids(repo.run(&[]).exits(0), &[("macros::passes", "pass")]);
}

#[test]
fn suites_choose_features_and_may_share_a_process() {
    let source = r#"
        static COUNT: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(0);
        fn count() -> u8 { COUNT.fetch_add(1, std::sync::atomic::Ordering::SeqCst) }
        #[cfg(feature = "usual")] #[test] fn a_first() { assert_eq!(count(), 0) }
        #[cfg(feature = "usual")] #[test] fn b_second() { println!("mine"); assert_eq!(count(), 1) }
        #[cfg(feature = "usual")] #[test] fn c_fails() { panic!("alone") }
        #[cfg(feature = "usual")] #[test] #[ignore] fn d_ignored() {}
        #[cfg(feature = "extra")] #[test] fn e_passes() {}
        #[cfg(feature = "extra")] #[test] fn f_exits() { std::process::exit(0) }
        #[cfg(feature = "extra")] #[test] fn g_is_never_reached() {}"#;
    let repo = lone("[features]\ndefault = [\"usual\"]\nusual = []\nextra = []", source);
    let suite = "[[suite]]\nkind = \"cargo\"\nsandbox = \"package\"\n";
    repo.write(
        "gate.toml",
        format!("{suite}{suite}name = \"x\"\nfeatures = [\"extra\"]\nno_default_features = true\n"),
    );
    let run = repo.run(&["--retries=0"]);
    gives_ids(
        run.exits(1),
        &[
            ("one::a_first", "pass"),
            ("one::b_second", "pass"),
            ("one::c_fails", "fail"),
            ("one::d_ignored", "skip"),
            ("one@x::e_passes", "pass"),
            ("one@x::f_exits", "fail"),
            ("one@x::g_is_never_reached", "fail"),
        ],
    );
    assert_eq!([run.test("a_first").output, run.test("b_second").output], ["", "mine\n"]);
    assert_eq!(run.test("c_fails").reason.unwrap(), "alone");
    repo.write("gate.toml", "[[suite]]\nkind = \"cargo\"\nall_features = true\n");
    repo.run(&["a_first", "e_passes"]).exits(0).gives(&[("a_first", "pass"), ("e_passes", "pass")]);
}

#[test]
fn builds_stay_warm_and_follow_every_change() {
    let repo = lone("", "#[test] fn passes() {}\n");
    repo.write("tests/a.rs", "#[test] fn only() {}\n");
    let files_named = |wanted: &dyn Fn(&str) -> bool| -> Vec<_> {
        let entries = walkdir::WalkDir::new(repo.home.join(".cache")).into_iter().map(Result::unwrap);
        entries.map(|entry| entry.path().to_path_buf()).filter(|path| wanted(path.to_str().unwrap())).collect()
    };
    let binaries = || files_named(&|path| path.rsplit_once("/deps/one-").is_some_and(|(_, end)| !end.contains('.')));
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
    repo.write("build.rs", r#"fn main() { let _ = std::process::Command::new("aws").arg("s3").output(); }"#);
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
            let script = format!("set -ex; cd $TMPDIR; cargo new -q inner; cd inner; cargo check; rustc --version
                test ! -e {0}/.cargo/credentials.toml; test ! -e {0}/.cargo/config.toml", env!("OPERATOR"));
            assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
        }"#;
    let mut repo = lone("", source);
    let poison = "[build]\nrustflags = [\"--cfg=poisoned\"]\n";
    repo.write("gate.toml", format!("[env]\nset = {{ OPERATOR = {:?} }}\n", repo.home));
    repo.write(repo.scratch.path().join(".cargo/config.toml"), poison);
    repo.write(repo.scratch.path().join("Cargo.toml"), "[workspace]\n");
    repo.write(repo.scratch.path().join("rust-toolchain"), "1.0.0\n");
    repo.write(repo.home.join(".cargo/config.toml"), poison);
    repo.write(repo.home.join(".cargo/credentials.toml"), "[registry]\ntoken = \"made-up\"\n");
    for (name, value) in [("RUSTFLAGS", "--cfg=poisoned"), ("RUSTUP_TOOLCHAIN", "1.0.0"), ("RUSTC", "/bin/false")] {
        repo.set_env(name, value);
    }
    repo.run(&[]).exits(0).gives(&[("sees_only_the_toolchain", "pass")]);
}

/// Gives the operator rustup's proxies, and this toolchain under each name. The first is their default.
fn with_rustup(repo: &mut Repo, names: &[&str]) {
    let (bin, home) = (repo.home.join(".cargo/bin"), repo.home.join(".rustup"));
    repo.write(home.join("settings.toml"), format!("version = \"12\"\ndefault_toolchain = \"{}\"\n", names[0]));
    [&bin, &home.join("toolchains")].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    for name in names {
        std::os::unix::fs::symlink(sysroot(), home.join("toolchains").join(name)).unwrap();
    }
    for name in ["rustup", "cargo", "rustc"] {
        std::os::unix::fs::symlink(which::which("rustup").unwrap(), bin.join(name)).unwrap();
    }
    repo.prepend_path(&bin);
    repo.set_env("RUSTUP_HOME", home);
}

#[test]
fn a_toolchain_file_decides_and_a_missing_toolchain_is_exit_3_with_the_fix() {
    let mut repo = lone("", "#[test] fn passes() {}\n");
    with_rustup(&mut repo, &["usual", "pinned"]);
    fs::remove_file(repo.home.join(".rustup/toolchains/usual")).unwrap();
    repo.env.remove("RUSTUP_TOOLCHAIN");
    repo.run(&[]).exits(3).says("rustup default stable");
    repo.write("rust-toolchain.toml", "[toolchain]\nchannel = \"pinned\"\n");
    let run = repo.run(&[]);
    assert!(run.exits(0).report().toolchains["rust"].starts_with("1."));

    let mark = repo.scratch.path().join("ran");
    repo.write("own/bin/rustc", format!("#!/bin/sh\ntouch {}\n", mark.display()));
    let own = repo.path.join("own");
    let refused = [
        ("channel = \"1.0.0\"".to_owned(), "rustup toolchain install 1.0.0"),
        (format!("path = {own:?}"), "name a `channel`"),
        (format!("channel = {own:?}"), "is not a toolchain's name"),
    ];
    for (line, fix) in refused {
        repo.write("rust-toolchain.toml", format!("[toolchain]\n{line}\n"));
        repo.run(&[]).exits(3).says("rust-toolchain.toml").says(fix);
    }
    assert!(!mark.exists());
    repo.write("gate.toml", "[[suite]]\nkind = \"command\"\nrun = [\"true\"]\n");
    repo.run(&[]).exits(0).never_says("toolchain");
    repo.write("gate.toml", "[[suite]]\nkind = \"cargo\"\npath = \"own\"\n");
    fs::remove_file(repo.path.join("Cargo.toml")).unwrap();
    repo.run(&[]).exits(2).says("no Cargo.toml");
}

#[test]
fn a_toolchain_with_no_rustup_works_and_none_at_all_is_exit_3() {
    let mut repo = lone("", "#[test] fn passes() {}\n");
    let bin = repo.scratch.path().join("bin");
    fs::create_dir(&bin).unwrap();
    std::os::unix::fs::symlink(which::which("git").unwrap(), bin.join("git")).unwrap();
    repo.set_env("PATH", &bin);
    repo.run(&[]).exits(3).says("install Rust");
    repo.prepend_path(&sysroot().join("bin"));
    repo.write("rust-toolchain", "1.0.0\n");
    repo.run(&[]).exits(0).gives(&[("passes", "pass")]).says("there is no rustup");
}

/// A registry in a folder, with version 1.0.0 of one crate that exports `NUMBER`.
fn registry(repo: &Repo, name: &str, number: u32) -> PathBuf {
    let (folder, stem) = (repo.scratch.path().join(name), format!("{name}-1.0.0"));
    repo.write(folder.join(&stem).join("Cargo.toml"), format!("[package]\nname = \"{name}\"\nversion = \"1.0.0\"\n"));
    repo.write(folder.join(&stem).join("src/lib.rs"), format!("pub const NUMBER: u32 = {number};\n"));
    let script = format!("tar czf {stem}.crate {stem} && sha256sum {stem}.crate");
    let sum = Command::new("sh").args(["-c", &script]).current_dir(&folder).output().unwrap().stdout;
    let sum = String::from_utf8_lossy(&sum[..64]);
    let entry = format!(r#"{{"name":"{name}","vers":"1.0.0","deps":[],"cksum":"{sum}","features":{{}}}}"#);
    repo.write(folder.join("index").join(&name[..2]).join(&name[2..4]).join(name), entry);
    folder
}

#[test]
fn the_fetch_uses_the_operators_registries_and_runs_nothing_of_the_projects() {
    let dependency =
        Repo::with(&[("Cargo.toml", &package("cloned", "")), ("src/lib.rs", "pub const NUMBER: u32 = 4;")]);
    let needs = |commit: &str| {
        let cloned = format!("cloned = {{ git = \"file://{}\", rev = \"{commit}\" }}", dependency.path.display());
        format!("[dependencies]\nmirrored = \"1\"\nprivate = {{ version = \"1\", registry = \"ours\" }}\n{cloned}")
    };
    let source = r#"#[test] fn sum() {
        assert_eq!(mirrored::NUMBER + private::NUMBER + cloned::NUMBER, 7);
        let config = std::fs::read_to_string(std::env::var("CARGO_HOME").unwrap() + "/config.toml").unwrap();
        assert!(!config.contains("made-up-token"));
    }"#;
    let mut repo = lone(&needs(&dependency.git(&["rev-parse", "HEAD"])), source);
    let (mirror, private) = (registry(&repo, "mirrored", 1), registry(&repo, "private", 2));
    repo.write(
        private.join("index/config.json"),
        format!(r#"{{"dl":"file://{}/{{crate}}-{{version}}.crate"}}"#, private.display()),
    );
    let index = private.join("index").display().to_string();
    for words in [&["init", "--quiet"][..], &["add", "."], &["commit", "--quiet", "-m", "publish"]] {
        repo.git(&[&["-C", &index], words].concat());
    }

    // In the sandbox the mark can't be made, and the wrapper goes on.
    let mark = repo.scratch.path().join("ran");
    repo.write("wrap", format!("#!/bin/sh\ntouch {} 2>/dev/null\nexec \"$@\"\n", mark.display()));
    let provider = format!("[registry]\nglobal-credential-providers = [{:?}]\n", repo.path.join("wrap"));
    repo.write(".cargo/config.toml", format!("[build]\nrustc-wrapper = \"./wrap\"\n{provider}"));
    // This edition's resolver asks rustc for its version.
    let manifest = fs::read_to_string(repo.path.join("Cargo.toml")).unwrap().replace("2021", "2024");
    repo.write("Cargo.toml", &manifest);
    repo.commit();

    let operators = |mirror: &str| {
        format!(
            "[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nlocal-registry = \"{mirror}\"\n\
             [registries.ours]\nindex = \"file://{index}\"\ntoken = \"made-up-token\"\n\
             [patch.crates-io]\nmirrored.path = \"/nowhere\"\n"
        )
    };
    repo.wrapper = ["sh", "-c", "umask 077; exec \"$@\"", "sh"].map(Into::into).into();
    repo.write(repo.home.join(".cargo/config.toml"), operators("../gone"));
    repo.run(&[]).exits(3).says("could not fetch");
    repo.write(repo.home.join(".cargo/config.toml"), operators("../mirrored"));
    repo.run(&[]).exits(0).gives(&[("sum", "pass")]);
    assert!(!mark.exists(), "the project's wrapper ran on the host");
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), "");

    // A new commit of the same version is built anew.
    let old = dependency.git(&["rev-parse", "HEAD"]);
    dependency.write("src/lib.rs", "pub const NUMBER: u32 = 5;");
    dependency.commit();
    repo.write("Cargo.toml", manifest.replace(&old, &dependency.git(&["rev-parse", "HEAD"])));
    repo.run(&["--retries=0"]).exits(1).gives(&[("sum", "fail")]);
    // Nothing is fetched again for a change to the code.
    fs::remove_dir_all(mirror).unwrap();
    repo.write("src/lib.rs", source.replace("7", "8"));
    repo.run(&[]).exits(0).gives(&[("sum", "pass")]);
}
