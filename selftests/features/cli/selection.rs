//! A run is green only if it ran all that was asked for, and says what skipped.

use crate::support::Repo;

#[test]
fn every_filter_must_select_a_test_before_any_sharding() {
    let repo = Repo::scripts("", &[("real", "true"), ("other-update", "true")]);
    let table: [&[&str]; 6] = [
        &["real", "typo"],
        &["--exact", "sh::real.sh", "typo"],
        &["list", "real", "typo"],
        &["--shard", "1/2", "real", "typo"],
        &["--shard", "2/2", "real", "typo"],
        &["isolation", "real", "typo"],
    ];
    for args in table {
        let run = repo.run(args);
        assert_eq!(run.exits(4).says("no test matched `typo`").json["verdict"], "empty");
    }
    for shard in ["1/2", "2/2"] {
        repo.run(&["--shard", shard, "real", "other"]).exits(0).says("1 passed");
    }

    for shard in ["1", "2"] {
        repo.assert(&[
            "--json",
            &format!("../{shard}.json"),
            "--shard",
            &format!("{shard}/2"),
            "real",
            "typo",
        ])
        .code(4);
    }
    repo.run(&["merge", "../1.json", "../2.json"]).exits(4).says("no test matched `typo`");
}

#[test]
fn a_filter_is_judged_over_all_the_stages_that_would_run() {
    let stage = |name: &str, more: &str| {
        format!(
            "[[suite]]\nname = \"{name}\"\nkind = \"command\"\nrun = [\"true\"]\n\
             stage = \"{name}\"\n\
             [[stage]]\nname = \"{name}\"\n{more}\n"
        )
    };
    let repo = Repo::with(&[(
        "gate.toml",
        &[stage("one", ""), stage("two", ""), stage("cloud", "live = true")].concat(),
    )]);
    repo.run(&["one::", "two::"]).exits(0).says("2 passed");
    repo.run(&["--stage", "one", "one::", "two::"]).exits(4).says("`two::`");
    repo.run(&["one::", "cloud::"]).exits(4).says("`cloud::`");
    repo.run(&["--live", "cloud::", "typo"]).exits(4).says("`typo`");
}

#[test]
fn a_filter_of_a_plan_must_select_a_case_and_a_broken_package_is_red_first() {
    let plan = "test_cases:\n  - name: real\n    inputs: { command: 'true' }\n    expected: { \
         exit_code: 0 }\n";
    let repo = Repo::go(&[
        ("plan.yaml", plan),
        ("tool/main.go", "package main\nfunc main() { undefined() }\n"),
    ]);
    repo.run(&["plan", "plan.yaml", "real"]).exits(0);
    repo.run(&["plan", "plan.yaml", "real", "typo"]).exits(4).says("no case matched `typo`");
    repo.run(&["plan", "plan.yaml", "--list", "real", "typo"])
        .exits(4)
        .says("no case matched `typo`");
    repo.run(&["--exact", "example.com/m/tool"]).exits(1).says("undefined");
}

#[test]
fn failed_remembers_a_red_test_until_that_test_passes_or_is_gone() {
    let repo = Repo::scripts("", &[("a", "true"), ("b", "false"), ("c", "true"), ("d", "false")]);
    repo.write("a.sh", "false");
    repo.run(&[]).exits(1);
    repo.run(&["c.sh"]).exits(0);
    repo.run(&["--rev", "HEAD", "a.sh"]).exits(0);
    repo.run(&["--failed"]).gives(&[("a.sh", "fail"), ("b.sh", "fail"), ("d.sh", "fail")]);

    repo.write("a.sh", "true");
    repo.run(&["a.sh"]).exits(0);
    std::fs::remove_file(repo.path.join("d.sh")).unwrap();
    repo.run(&["--failed"]).gives(&[("b.sh", "fail")]);
    repo.write("d.sh", "true");
    repo.run(&["--failed"]).gives(&[("b.sh", "fail")]);
}

#[test]
fn every_skip_is_named_and_one_that_the_sandbox_caused_has_its_fix() {
    let source = r#"package m
import ("os"; "os/exec"; "testing")
func TestTool(t *testing.T) { if _, err := exec.LookPath("widget"); err != nil { t.Skip("needs widget") } }
func TestVariable(t *testing.T) { if os.Getenv("WIDGET_URL") == "" { t.Skip("set WIDGET_URL") } }
func TestFile(t *testing.T) { if _, err := os.Stat("big.bin"); err != nil { t.Skip("no big.bin") } }
func TestSilent(t *testing.T) { t.SkipNow() }
"#;
    let mut repo = Repo::go(&[("m_test.go", source), (".gitignore", "big.bin\n"), ("big.bin", "")]);
    repo.write(repo.home.join("bin/widget"), "#!/bin/sh\n");
    repo.prepend_path(&repo.home.join("bin"));
    repo.set_env("WIDGET_URL", "https://widget.test");
    for level in ["--level=full", "--level=confined"] {
        let run = repo.run(&[level]);
        run.exits(0)
            .says("skipped: example.com/m::TestTool: needs widget\n  hint: widget is outside");
        run.says("tools = [\"widget\"]")
            .says("pass = [\"WIDGET_URL\"]")
            .says("include = [\"big.bin\"]");
        run.says("skipped: example.com/m::TestSilent: no reason was given");
    }
    repo.run(&["init"]).exits(0).says("0 tools");
}
