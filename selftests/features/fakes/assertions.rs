//! Counts, order and the call log, for tests that swallow every error.

use serde_json::json;

use super::{calls, run_once, scripts};

const RULES: &str = r#"tools = ["curl"]
[[fake]]
match = "*::count-*"
program = "doctl"
args = ["create"]
times = 2
[[fake]]
program = "doctl"
args = ["delete"]
times = 0
[[fake]]
program = "doctl"
args = ["repair"]
after = "ask"
[[fake]]
program = "doctl"
args = ["hang"]
replies = [{ delay = "1h" }]
[[fake]]
program = "doctl"
[[http]]
host = "api.llm.test"
path = "/never"
times = 0
[[http]]
host = "api.llm.test"
name = "ask"
"#;

#[test]
fn a_broken_assertion_fails_a_test_that_passed() {
    let table = [
        ("count-right", "doctl create; gate fake reset; doctl create", ""),
        (
            "count-low",
            "doctl create; doctl other",
            "expected 2 calls, but got 1; all calls:\n  doctl create  [gate.toml:2]\n  doctl other",
        ),
        (
            "count-high",
            "doctl create; doctl create; doctl create c",
            "gate.toml:2 (doctl create) expected 2 calls, but got 3",
        ),
        ("count-none", "", "but got 0; the test made no calls"),
        (
            "never",
            "doctl delete x || true; gate fake reset",
            "must never be called, but got 1; its calls:\n  doctl delete x",
        ),
        ("never-http", "curl -s https://api.llm.test/never", "must never be called, but got 1"),
        ("order-right", "curl -s https://api.llm.test/; doctl repair", ""),
        (
            "order-wrong",
            "doctl repair; curl -s https://api.llm.test/",
            "must be called after `ask`",
        ),
        (
            "added",
            "add \"fake = [{ program = 'gh', times = 1 }]\"; gate fake reset",
            "gate fake add #1:1 (gh) expected 1 call",
        ),
        (
            "bad-rule",
            "add $'[[fake]]\\nprogam = 1' || is $? 2; gate fake reset",
            "gate fake add:2: unknown key `progam`",
        ),
        (
            "bad-file",
            "add \"http = [{ host = 'a.test', replies = [{ body_file = 'gone' }] }]\" || is $? 2",
            "\"gone\" can't be read",
        ),
        (
            "no-path",
            "add \"fake = [{ program = 'gh', replies = [{ write.flag = '--to' }] }]\"; gh || true",
            "could not write its file",
        ),
    ];
    let run = run_once(&scripts(RULES, &table.map(|(name, script, _)| (name, script))));
    run.exits(1).says("doctl delete x");
    for (name, _, words) in table {
        let test = run.test(&format!("{name}.sh"));
        let seen = (
            test.status.as_str(),
            test.outcome.unwrap().as_str(),
            test.leaks.len(),
            test.broken.len(),
        );
        let wanted = if words.is_empty() { ("pass", "pass", 0, 0) } else { ("fail", "pass", 0, 1) };
        assert_eq!(seen, wanted, "{test:#?}");
        assert!(test.broken.concat().contains(words), "{test:#?}");
    }
}

#[test]
fn gate_exec_checks_counts_too() {
    let repo = scripts(RULES, &[("unused", "")]);
    repo.exec("doctl list").exits(0);
    repo.exec("doctl delete x || true").exits(1).says("must never be called");
}

#[test]
fn reset_keeps_leaks() {
    let script = r#"
gh pr list || true
curl -s https://other.test/ || true
add "fake = [{ program = 'az' }]"
az answered
gate fake reset
is "$(gate fake calls)" ''
az again || true
gate fake reset"#;
    let run = run_once(&scripts(RULES, &[("resets", script)]));
    run.gives(&[("resets.sh", "leak")]).exits(1);
    assert_eq!(run.json["tests"][0]["outcome"], "pass");
    assert_eq!(run.leaks("resets.sh"), ["exec:gh pr list", "dns:other.test", "exec:az again"]);
}

#[test]
fn the_log_is_in_the_report_after_a_timeout() {
    let script = "doctl put 'a b' <<<manifest; curl -s -d question 'https://api.llm.test/v1?a=b'; doctl hang";
    let run = scripts(RULES, &[("hangs", script)]).run(&["--timeout", "5s"]);
    run.gives(&[("hangs.sh", "timeout")]).exits(1);
    let wanted = json!([
        { "program": "doctl", "args": ["put", "a \
            b"], "stdin": "manifest\n", "exit": 0, "rule": "gate.toml:19" },
        { "method": "POST", "host": "api.llm.test", "path": "/v1", "query": "a=b",
          "body": "question", "status": 200,
          "rule": "gate.toml:25" },
        { "program": "doctl", "args": ["hang"], "exit": 0, "rule": "gate.toml:15" },
    ]);
    assert_eq!(run.json["tests"][0]["calls"], wanted);
}

#[test]
fn a_log_that_was_cut_says_so() {
    let floods = r#"
curl -s 'http://api.llm.test/[1-10003]'
gate fake calls 2>&1 >/dev/null | grep -q 'the last 3 calls are left out'"#;
    let tests = [("floods", floods), ("long", "seq 100000 >/tmp/long; doctl </tmp/long")];
    let repo = scripts(RULES, &tests);
    let run = run_once(&repo);
    super::all_pass(&run, &tests);
    let notes = |name| Vec::from_iter(run.test(name).notes.into_iter().map(|note| note.target));
    assert_eq!(notes("floods.sh"), ["the call log was full, so it leaves out the last 3 calls"]);
    assert_eq!(calls(&run, "floods.sh").len(), 10_000);
    assert_eq!(notes("long.sh"), [""; 0]);
    assert!(run.test("long.sh").calls[0].stdin.as_ref().unwrap().ends_with("… [cut]"));
    repo.exec("curl -s 'http://api.llm.test/[1-10002]'")
        .exits(0)
        .says("leaves out the last 2 calls");
}
