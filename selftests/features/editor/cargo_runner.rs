//! The gate as Cargo's `runner`.

use serde_json::Value;

use super::{LEVELS, MANIFEST, run_tool};
use crate::support::{Repo, manual};

const LIBRARY: &str = r#"
/// ```
/// assert_eq!(one::aws(), "for docs");
/// ```
pub fn aws() -> String {
    let output = std::process::Command::new("aws").args(["s3", "ls"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}
#[test] fn faked() { assert_eq!(aws(), "for the library") }
#[test] fn faked_not() { aws(); }
#[test] #[ignore] fn later() { aws(); }
"#;
const PROGRAM: &str = r#"
fn main() { print!("{}", one::aws()) }
#[test] fn faked() { assert_eq!(one::aws(), "for the program") }
"#;
const INTEGRATION: &str = r#"
use std::{env, fs, process};
#[test] fn surroundings() {
    assert_eq!(process::Command::new(env!("CARGO_BIN_EXE_one")).output().unwrap().stdout, b"for all");
    fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/src/lib.rs")).unwrap();
    fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/secret")).unwrap_err();
    fs::write(env::var("CARGO_MANIFEST_DIR").unwrap() + "/stray", "").unwrap();
    fs::write(concat!(env!("CARGO_BIN_EXE_one"), ".stray"), "").unwrap_err();
    assert_eq!(env::var("CARGO_PKG_VERSION").unwrap() + &env::var("OF_THE_PROJECT").unwrap(), "0.1.0!");
    env::var("CARGO_REGISTRY_TOKEN").unwrap_err();
    fs::write(env::var("LLVM_PROFILE_FILE").unwrap().replace("%p", "7"), "counts").unwrap();
}
"#;

#[test]
fn each_test_of_each_target_gets_its_own_fakes_and_a_leak_fails_it() {
    let fakes = [
        ("one::faked", "for the library"),
        ("one::later", "never"),
        ("one/bin/one::faked", "for the program"),
        ("one/test/all-of-it::*", "for all"),
        ("one/doc::*", "for docs"),
    ];
    let fake = |(tests, reply)| {
        format!(
            "[[fake]]\nmatch = '{tests}'\nprogram = 'aws'\ntimes = 1\nreplies = [{{ stdout = '{reply}' }}]\n"
        )
    };
    let mut repo = Repo::with(&[
        ("Cargo.toml", MANIFEST),
        (".gitignore", "target\nCargo.lock\nsecret\n"),
        ("gate.toml", &fakes.map(fake).concat()),
        ("src/lib.rs", LIBRARY),
        ("src/main.rs", PROGRAM),
        ("tests/all-of-it.rs", INTEGRATION),
    ]);
    repo.write("secret", "");
    repo.set_env("CARGO_REGISTRY_TOKEN", "made-up");
    let setting = manual::code_where("docs/daily.md", |block| block.text.contains("runner = "));
    for level in LEVELS {
        let runner = setting.replace("gate exec", &format!("gate {level} exec"));
        repo.write(".cargo/config.toml", format!("{runner}[env]\nOF_THE_PROJECT = '!'\n"));
        let counts = tempfile::tempdir().unwrap();
        repo.set_env("LLVM_PROFILE_FILE", counts.path().join("one-%p.profraw"));
        let run = run_tool(&repo, &["cargo", "test", "--offline", "--no-fail-fast"]);
        run.exits(101)
            .says("\nrunning 3 tests\ntest faked ... ok\ntest faked_not ... FAILED\n    leak: exec aws")
            .says("test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out")
            .says("error: 1 target failed");
        assert_eq!(run.stdout.matches("test result: ok. 1 passed").count(), 3, "{}", run.text());
        assert_eq!(counts.path().read_dir().unwrap().count(), 1);
        assert_eq!(repo.git(&["status", "--porcelain"]), "?? .cargo/");

        let json = "cargo test --offline --lib -- faked -Zunstable-options --format json";
        repo.write(
            "gate.toml",
            "[env]\nset = { RUSTC_BOOTSTRAP = '1' }\n".to_owned() + &fakes.map(fake).concat(),
        );
        let run = run_tool(&repo, &Vec::from_iter(json.split(' ')));
        let events = run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let events =
            events.map(|event| format!("{} {}", event["name"], event["event"]).replace('"', ""));
        let expected = "null started, faked started, faked ok, faked_not started, faked_not failed, null failed";
        assert_eq!(Vec::from_iter(events).join(", "), expected, "{}", run.text());
        repo.git(&["checkout", "gate.toml"]);
    }
}
