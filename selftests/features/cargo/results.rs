//! Each kind of Rust test and each way that it can end, alone or in a shared process.

use super::{at_both_levels, gives_ids, lone, package, place};
use crate::support::{Repo, Run};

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
    println!("ok\n\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; \
        0 filtered out; finished in 0.00s");
    std::process::exit(0)
}
#[test] fn leaks() { let _ = std::process::Command::new("gh").arg("whoami").output(); }
#[test] fn is_faked() {
    assert_eq!(std::process::Command::new("aws").args(["s3", "ls"]).output().unwrap().stdout, b"faked");
}
#[test] fn runs_itself_again() {
    let again = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "fails"]).status();
    assert!(!again.unwrap().success());
}
"#;

const INTEGRATION: &str = r#"
use std::{env, fs, path::Path, process::Command};
#[test] fn passes() {
    assert!(Command::new(env!("CARGO_BIN_EXE_app")).status().unwrap().success());
    assert!(env::current_exe().unwrap().ancestors().nth(2).unwrap()
        .join("examples/plain").is_file());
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
        (
            "gate.toml",
            "[[fake]]\nmatch = \"*::is_faked\"\nprogram = \"aws\"\n\
                replies = [{ stdout = \"faked\" }]\n",
        ),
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
    at_both_levels(&repo, &["--retries=0"]).for_each(has_every_kind);
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), "");
}

fn has_every_kind(run: Run) {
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
    assert_eq!(
        (left_out.len(), &*left_out[0].file, &*left_out[0].tests[0]),
        (1, "app/tests/gated.rs", "extra")
    );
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
    for run in at_both_levels(&repo, &["--retries=0"]) {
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
    }
    repo.write("gate.toml", "[[suite]]\nkind = \"cargo\"\nall_features = true\n");
    repo.run(&["a_first", "e_passes"]).exits(0).gives(&[("a_first", "pass"), ("e_passes", "pass")]);
}
