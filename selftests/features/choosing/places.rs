//! A folder or a file as a filter, and `--skip`. What is not selected is not built.

use super::package;
use crate::features::go::{at_both_levels, passing};
use crate::support::Repo;

#[test]
fn a_place_selects_its_tests_in_each_language_and_what_is_broken_elsewhere_is_no_part_of_it() {
    let repo = Repo::go(&[
        ("internal/maker/a_test.go", &passing("maker", "TestA")),
        ("internal/maker/b_test.go", &passing("maker", "TestB")),
        ("internal/maker/deep/c_test.go", &passing("deep", "TestC")),
        ("internal/makerutil/d_test.go", &passing("makerutil", "TestD")),
        ("broken/e_test.go", "package broken\nimport \"testing\"\nfunc TestE(t *testing.T) { no }"),
        ("pytest.ini", ""),
        ("tests/test_a.py", "def test_one(): pass\ndef test_two(): pass\n"),
        ("tests/more/test_b.py", "def test_three(): pass\n"),
        ("tests/test_broken.py", "raise ValueError\n"),
        ("docs/page.md", ""),
    ]);
    let listed = |args: &[&str]| {
        let tests = repo.run(&[&["list"], args].concat()).exits(0).report().tests;
        Vec::from_iter(tests.iter().map(|test| test.name.rsplit("::").next().unwrap())).join(" ")
    };
    let file = repo.path.join("internal/maker/b_test.go");
    let table: [(&[&str], &str); 10] = [
        (&["./internal/maker"], "TestA TestB TestC"),
        (&["internal/...", "--skip", "internal/maker/deep", "--skip=TestA"], "TestB TestD"),
        (&[file.to_str().unwrap()], "TestB"),
        (&["-C", "internal/maker", "./..."], "TestA TestB TestC"),
        (&["-C", "internal/maker", "../makerutil/", "a_test.go"], "TestA TestD"),
        (&["tests/test_a.py"], "test_one test_two"),
        (&["-C", "tests", "./test_a.py::test_two"], "test_two"),
        (&["tests/more", "internal/maker/deep"], "TestC test_three"),
        (&["--skip=./broken", "--skip=./tests", "--skip=internal/maker"], "TestD"),
        (&["-C", "internal", "maker", "--skip=../tests"], "TestA TestB TestC TestD"),
    ];
    for (args, expected) in table {
        assert_eq!(listed(args), expected, "{args:?}");
    }
    let run = at_both_levels(&repo, &["./internal/maker/deep", "tests/more", "--skip=Typo"]);
    run.exits(0).says("2 passed").says("--skip: Typo");
    assert_eq!(run.json["skips"][0], "Typo");
    repo.run(&["--retries=0", "./..."]).exits(1).says("7 passed, 0 failed, 2 did not build");
    repo.run(&["./docs"]).exits(4).says("`./docs`");
    repo.run(&["./internal", "--skip=Test"]).exits(4);
}

#[test]
fn a_skipped_test_is_still_red_for_failed_and_a_skip_of_nothing_is_named() {
    let repo = Repo::scripts("", &[("good", "true"), ("bad", "false")]);
    repo.run(&["--retries=0", "--skip=typo"]).exits(1).says("--skip typo matched no test");
    repo.run(&["--skip=bad"]).exits(0).gives(&[("good.sh", "pass")]).never_says("matched no");
    repo.run(&["list", "--failed"]).gives(&[("bad.sh", "not-run")]);
    repo.assert(&["--json=../1.json", "--shard=1/2", "--skip=bad"]).code(0);
    repo.assert(&["--json=../2.json", "--shard=2/2", "--skip=bad", "--skip=typo"]).code(0);
    repo.run(&["merge", "../1.json", "../2.json"]).exits(1).says("split the tests differently");
}

const MODULES: &str = r#"
mod sums;
#[test] fn top() {}
/// ```
/// assert!(true);
/// ```
pub fn kept() {}
/// ```
/// assert!(true);
/// ```
pub fn other() {}
"#;

#[test]
fn cargo_builds_only_the_members_in_a_place_unless_the_others_turn_features_on() {
    let plain = "[lib]\ndoctest = false";
    let repo = Repo::with(&[
        ("Cargo.toml", "[workspace]\nmembers = [\"a\", \"b\"]\nresolver = \"2\"\n"),
        ("a/Cargo.toml", &package("a", &format!("{plain}\n[features]\nextra = []"))),
        ("a/src/lib.rs", MODULES),
        ("a/src/sums.rs", "macro_rules! m { ($n:ident) => { #[test] fn $n() {} } }\nm!(made);"),
        (
            "a/tests/api.rs",
            "#[test] fn api() {}\n#[cfg(feature = \"extra\")] #[test] fn extra() {}",
        ),
        ("b/Cargo.toml", &package("b", plain)),
        // Were it built, this would be red, whatever was selected.
        ("b/build.rs", "fn main() { let _ = std::process::Command::new(\"aws\").output(); }"),
        ("b/src/lib.rs", "#[test] fn of_b() {}"),
    ]);
    let all = [("top", "pass"), ("sums::made", "pass"), ("api", "pass")];
    repo.run(&["./a"]).exits(0).gives(&all);
    repo.run(&["--skip=./b"]).exits(0).gives(&all);
    repo.run(&["a/src/sums.rs"]).exits(0).gives(&all[1..2]);
    repo.run(&["--level=confined", "a/tests/api.rs"]).exits(0).gives(&all[2..]);

    repo.run(&["a/src/lib.rs"]).exits(0).gives(&all[..1]);
    repo.write("a/src/lib.rs", format!("#[path = \"more_test.rs\"] mod more;{MODULES}"));
    repo.write("a/src/more_test.rs", "#[test] fn moved() {}");
    repo.run(&["a/src/more_test.rs"]).exits(0).gives(&[("more::moved", "pass")]);
    repo.write("a/src/lib.rs", MODULES);

    let needs_a = "[dependencies]\na = { path = \"../a\", features = [\"extra\"] }";
    repo.write("b/Cargo.toml", package("b", &format!("{plain}\n{needs_a}")));
    repo.write("b/build.rs", "fn main() {}");
    repo.write("b/src/lib.rs", "does not compile");
    repo.write("a/Cargo.toml", package("a", "[features]\nextra = []"));
    let run = repo.run(&["--level=confined", "./a", "--skip=other"]);
    run.exits(0).says("6 passed").says("runs in spite of --skip");
    assert_eq!(run.test("extra").id, "a/test/api::extra");
}
