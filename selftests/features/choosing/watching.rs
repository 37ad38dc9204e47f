//! `--no-capture`, and the naming of slow tests.

use super::package;
use crate::features::go::{LEVELS, source};
use crate::support::Repo;

const GO: &str = r#"func TestGo(t *testing.T) {
	t.Log("go says", os.Getenv("SERVICE_TOKEN"))
	time.Sleep(2 * time.Minute)
}"#;
const PYTHON: &str = r#"
import os, time
def test_py():
    print("python says", os.environ["SERVICE_TOKEN"])
    time.sleep(120)
"#;
const RUST: &str = r#"#[test] fn in_rust() {
    println!("rust says {}", std::env::var("SERVICE_TOKEN").unwrap());
    std::thread::sleep(std::time::Duration::from_secs(120));
}"#;
const PASS: &str = "[env]\npass = [\"SERVICE_TOKEN\"]\n";
const TOKEN: &str = "made-up-8f3k2j9x7q";

#[test]
fn output_and_slow_tests_are_shown_while_they_run() {
    let mut repo = Repo::go(&[
        ("gate.toml", PASS),
        ("a_test.go", &source("m", GO)),
        ("test_a.py", PYTHON),
        ("rs/Cargo.toml", &package("one", "[lib]\ndoctest = false")),
        ("rs/src/lib.rs", RUST),
    ]);
    repo.set_env("SERVICE_TOKEN", TOKEN);
    let spoken = [
        "TestGo |     a_test.go:3: go says [hidden]",
        "test_py | python says [hidden]",
        "rust says [hidden]",
    ];
    let slow = "SLOW    example.com/m::TestGo is still running after 10s";
    for (level, more) in LEVELS.into_iter().zip([None, Some(slow)]) {
        let awaited = Vec::from_iter(spoken.into_iter().chain(more));
        let text = repo.interrupt_after(&["--level", level, "-j3", "--no-capture"], &awaited);
        for unwanted in [TOKEN, "gateStart", "\\x16", "gate:{"] {
            assert!(!text.contains(unwanted), "{unwanted:?} is in:\n{text}");
        }
    }
}

#[test]
fn a_streamed_line_hides_a_secret_that_came_in_pieces_and_steers_no_terminal() {
    let script = r#"printf %s "${SERVICE_TOKEN:0:9}"; sleep 0.1; echo "${SERVICE_TOKEN:9}"
printf '\033]0;title\007\033[2J\rGREEN\n'
head -c 1048570 /dev/zero | tr '\0' x; printf %s "${SERVICE_TOKEN:0:9}"; sleep 0.1
printf '%s unfinished' "${SERVICE_TOKEN:9}""#;
    let mut repo = Repo::scripts(PASS, &[("a", script)]);
    repo.set_env("SERVICE_TOKEN", TOKEN);
    repo.run(&[]).exits(0).never_says("unfinished");
    let run = repo.run(&["--no-capture"]);
    run.exits(0).says("a.sh | [hidden]\n").says("x[hidden] unfinished\n").never_says(&TOKEN[..9]);
    run.says("a.sh | \\x1b]0;title\\x07\\x1b[2J\\rGREEN\n").never_says("\x1b");
}
