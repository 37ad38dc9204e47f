//! What re-runs, and runs at another commit, say about a failure.

use crate::support::{Repo, Run};

fn triage(run: &Run, name: &str) -> (&'static str, String) {
    let entry = run.test(name);
    (entry.triage.unwrap().as_str(), entry.evidence.unwrap())
}

#[test]
fn a_retry_never_turns_red_into_green() {
    // A worker's network is all that outlasts a test, and its counters tell a first run from a
    // later one.
    let flaky = "(: </dev/tcp/127.0.0.1/9) 2>/dev/null || true; \
         [[ $(</sys/class/net/lo/statistics/tx_packets) -gt 4 ]]";
    let repo = Repo::scripts("", &[("flaky", flaky), ("wrong", "false"), ("leaky", "aws s3 ls")]);
    // The first start probes the sandbox, which moves those counters.
    repo.exec("true").exits(0);
    let run = repo.run(&["--retries", "3", "-j", "1"]);
    run.exits(1).gives(&[("flaky.sh", "fail"), ("wrong.sh", "fail"), ("leaky.sh", "leak")]);
    assert_eq!(triage(&run, "flaky.sh"), ("flaky", "re-run 2, alone, gave pass".into()));
    assert_eq!(
        triage(&run, "wrong.sh"),
        ("consistent", "red in 4 of 4 runs, 3 of them alone".into())
    );
    assert_eq!(triage(&run, "leaky.sh").0, "environment");
    assert_eq!(repo.run(&["--retries", "0"]).test("wrong.sh").triage, None);
}

#[test]
fn words_in_a_failure_earn_no_second_attempt_and_a_leak_in_a_retry_stays() {
    let is_later = "(: </dev/tcp/127.0.0.1/9) 2>/dev/null || true; \
         [[ $(</sys/class/net/lo/statistics/tx_packets) -gt 2 ]]";
    let run = |script: &str| {
        let repo = Repo::scripts("", &[("index-devices", script)]);
        repo.exec("true").exits(0);
        repo.run(&["-j", "1"])
    };
    let claims = run(&format!("echo 'TestIndexDevices: invalid cross-device link'; {is_later}"));
    assert_eq!(triage(claims.exits(1), "index-devices.sh").0, "flaky");
    let leaks_later = run(&format!("{is_later} && aws s3 ls"));
    assert_eq!(
        leaks_later.gives(&[("index-devices.sh", "leak")]).leaks("index-devices.sh"),
        ["exec:aws s3 ls"]
    );
}

#[test]
fn base_tells_who_changed() {
    let old = [("product", "[[ $(<a) == 1 ]]"), ("test", "[[ $(<b) == 1 ]]"), ("already", "false")];
    let repo = Repo::scripts("", &old);
    ["a", "b"].iter().for_each(|name| repo.write(name, "1"));
    repo.commit();
    [("a", "2"), ("test.sh", "test $(cat b) = 2"), ("new.sh", "false")]
        .iter()
        .for_each(|(name, text)| repo.write(name, text));
    let run = repo.run(&["--base", "HEAD"]);
    let found =
        ["product.sh", "test.sh", "already.sh", "new.sh"].map(|name| triage(run.exits(1), name).0);
    assert_eq!(found, ["product-changed", "test-changed", "already-failing", "consistent"]);
    assert!(triage(&run, "new.sh").1.ends_with("it does not exist or build there"));
    repo.run(&["--base", "nowhere"]).exits(2);
}

#[test]
fn base_counts_a_tests_fakes_as_part_of_it() {
    let rule = |word: &str, reply: &str| {
        format!("[[fake]]\nprogram = \"doctl\"\nargs = [\"{word}\"]\nreplies = [{{ {reply} }}]\n")
    };
    let in_file = |text: &str| {
        rule("rule", &format!("stdout = \"{text}\"")) + &rule("file", "stdout_file = \"./reply\"")
    };
    let repo = Repo::scripts(
        &rule("config", "stdout = \"old\""),
        &[
            ("rule", "[[ $(doctl rule) == old ]]"),
            ("file", "[[ $(doctl file) == old ]]"),
            ("config", "[[ $(doctl config) == old ]]"),
            ("product", "[[ $(<code) == old ]]"),
        ],
    );
    repo.write("a.fakes.toml", in_file("old"));
    ["reply", "code"].iter().for_each(|name| repo.write(name, "old"));
    repo.commit();
    repo.write("a.fakes.toml", in_file("new"));
    ["reply", "code"].iter().for_each(|name| repo.write(name, "new"));
    let config = std::fs::read_to_string(repo.path.join("gate.toml")).unwrap();
    repo.write("gate.toml", config.replace("\"old\"", "\"new\""));
    let run = repo.run(&["--base", "HEAD"]);
    let found = ["rule.sh", "file.sh", "config.sh", "product.sh"].map(|name| triage(&run, name).0);
    assert_eq!(found, ["test-changed", "test-changed", "test-changed", "product-changed"]);
}

#[test]
fn the_timeout_flag_bounds_a_listing_and_what_a_stage_needs() {
    let needs = "[[stage]]\nname = \"unit\"\nneeds = { run = [\"sleep 40\"] }\n";
    let run = Repo::scripts(needs, &[("a", "true")]).run(&["--timeout", "300ms"]);
    run.exits(3).says("`sleep 40` to succeed (still running after 300ms)");
    let slow = "import time\ntime.sleep(40)\ndef test_a(): pass\n";
    let run = Repo::with(&[("test_a.py", slow)]).run(&["list", "--timeout", "300ms"]);
    assert_ne!(run.says("timed out").code, Some(0));
}

#[test]
fn each_row_has_a_command_that_runs_that_test_alone_and_failed_runs_them_all() {
    let repo = Repo::scripts(
        "",
        &[("it's [a] $(test)*", "false"), ("it's [a] $(test)*.sh too", "false"), ("green", "true")],
    );
    let run = repo.run(&[]);
    let command = run.test("it's [a] $(test)*.sh").rerun.unwrap();
    run.says(&command).says("[consistent]");
    let words = shlex::split(&command).unwrap();
    repo.run(&words[1..].iter().map(String::as_str).collect::<Vec<_>>())
        .exits(1)
        .gives(&[("it's [a] $(test)*.sh", "fail")]);

    repo.run(&[]);
    repo.write("it's [a] $(test)*.sh", "true");
    repo.run(&["--failed"])
        .exits(1)
        .gives(&[("it's [a] $(test)*.sh", "pass"), ("it's [a] $(test)*.sh too.sh", "fail")]);
    repo.run(&["--failed"]).gives(&[("it's [a] $(test)*.sh too.sh", "fail")]);
}

#[test]
fn a_test_whose_subtests_fail_by_turns_is_flaky() {
    // As above, the worker's counters tell the runs apart.
    let tests = r#"
func TestRows(t *testing.T) {
	sent, _ := os.ReadFile("/sys/class/net/lo/statistics/tx_packets")
	net.Dial("tcp", "127.0.0.1:9")
	isFirst := string(sent) == "0\n"
	t.Run("one", func(t *testing.T) { if isFirst { t.Fail() } })
	t.Run("two", func(t *testing.T) { if !isFirst { t.Fail() } })
}"#;
    let repo = Repo::go(&[("x_test.go", &super::go::source("x", tests))]);
    repo.exec("true").exits(0);
    let evidence = "different subtests failed: TestRows/one in run 1; TestRows/two in run 2";
    assert_eq!(triage(repo.run(&["-j", "1"]).exits(1), "TestRows"), ("flaky", evidence.into()));
}

#[test]
fn a_tests_own_failure_comes_before_the_calls_that_it_missed_but_not_before_a_ban() {
    let rules = "[[fake]]\nprogram = \"doctl\"\nargs = [\"ls\"]\ntimes = 2\n\
        [[fake]]\nprogram = \"doctl\"\nargs = [\"rm\"]\ntimes = 0\n";
    let scripts = [
        ("stops", "doctl ls; exit 7"),
        ("short", "doctl ls"),
        ("banned", "doctl ls; doctl ls; doctl rm"),
    ];
    let run = Repo::scripts(rules, &scripts).run(&[]);
    let reason = |name| run.test(name).reason.unwrap();
    assert_eq!(reason("stops.sh"), "exit 7");
    let broken = run.test("stops.sh").broken.concat();
    assert!(broken.contains("expected 2 calls, but got 1; all calls:\n  doctl ls"), "{broken}");
    assert!(reason("short.sh").contains("expected 2 calls, but got 1"));
    assert!(reason("banned.sh").contains("must never be called"));
}
