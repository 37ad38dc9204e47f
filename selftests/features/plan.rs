//! `gate plan`, and plans as suites.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use crate::support::Repo;

/// A repository whose `plan.yaml` is this.
fn planned(plan: &str, files: &[(&str, &str)]) -> Repo {
    Repo::with(&[&[("plan.yaml", plan)], files].concat())
}

const PLAN: [&str; 4] = ["--retries", "0", "plan", "plan.yaml"];

fn plan_and<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&PLAN, more].concat()
}

/// As (command, an expectation that holds, one that doesn't, what the failure says).
const EXPECTATIONS: [(&str, &str, &str, &str); 33] = [
    ("exit 3", "exit_code: 3", "exit_code: 0", "- 0\n+ 3"),
    ("echo 1.10", "stdout_contains: 1.10", "stdout_contains: ['1', 1.100]", "- text with \"1.100\"\n+ 1.10"),
    ("echo a; echo b >&2", "stdout_not_contains: b", "stdout_not_contains: a", "text without \"a\""),
    ("echo a; echo b >&2", "stderr_equals: b", "stderr_contains: a", "+ b"),
    ("echo x; echo v12", "stdout_matches: '^v\\d+$'", "stdout_matches: '^\\d+$'", "a match for ^\\d+$"),
    ("printf 'a\\nb\\n'", "stdout_equals: \"a\\nb\"", "stdout_equals: \"a\\nc\"", "  a\n- c\n+ b"),
    (
        "cat data.json",
        "stdout_json: {n: integer, o: {l: [number]}}",
        "stdout_json: {o: {l: [integer]}}",
        "+ $.o.l[1]: number",
    ),
    ("cat data.json", "stdout_json: object", "stdout_json: {gone: any}", "+ $.gone: missing"),
    ("cat data.json data.json", "stdout_contains: n", "stdout_json: object", "no JSON"),
    ("git switch -qc gen-1", "state: {current_branch: 'gen-*'}", "state: {current_branch: main}", "- main\n+ gen-1"),
    ("git branch b", "state: {branches_exist: [b, main]}", "state: {branches_absent: b}", "- no b"),
    (
        "git switch -qc b; git tag main-1",
        "state: {tags_exist: <branch>-1}",
        "state: {tags_exist: <branch>-2}",
        "- main-2",
    ),
    ("git tag v1", "state: {tags_absent: 'w*'}", "state: {tags_absent: 'v*'}", "+ v1"),
    ("commit one; commit two", "git_log_order: [two, one]", "git_log_order: [one, two]", "newest first"),
    ("commit one", "state: {git_log_contains: one}", "state: {git_log_not_contains: one}", "+ one"),
    ("touch new", "state: {clean_tree: false}", "state: {clean_tree: true}", "+ ?? new"),
    ("mkdir d; touch \"it's\"", "state: {files_exist: \"it's\"}", "state: {files_exist: d}", "- a file\n+ a folder"),
    ("mkdir d; cd d", "state: {dirs_exist: d}", "state: {dirs_absent: d}", "+ a folder"),
    ("rm data.json", "state: {files_absent: data.json}", "state: {files_absent: plan.yaml}", "+ a file"),
    ("cp /bin/sh x", "state: {binary_exists: x}", "state: {binary_exists: data.json}", "- a program"),
    ("echo hi > ~/f", "state: {file_equals: {~/f: hi}}", "state: {file_contains: {~/f: ho}}", "+ hi"),
    ("echo hi > f", "state: {file_matches: {f: ^h}}", "state: {file_not_contains: {gone: x}}", "exited 1"),
    ("rm -rf .git", "exit_code: 0", "state: {tags_absent: v1}", "exited 128"),
    ("touch flag", "state: {flagged: true}", "state: {flagged: false}", "- false\n+ true"),
    ("true", "state: {flagged: false}", "state: {broken: false}", "exited 127"),
    ("seq 3 > notes", "state: {count: '>= 3'}", "state: {count: '> 3'}", "- > 3\n+ 3"),
    ("seq 3 > notes", "state: {count: 3}", "state: {count: 4}", "- == 4"),
    ("seq 3 > notes", "state: {notes: [1, 3]}", "state: {notes: none}", "- none"),
    ("echo abc > notes", "state: {notes_contain: b}", "state: {notes: b}", "- b\n+ abc"),
    ("git branch gen-1", "state: {notes: unchanged}", "state: {generations: unchanged}", "gen-1"),
    ("true", "state: {generations: none}", "state: {generations: '>= 0'}", "exited 1"),
    ("no-such-program", "exit_code: 127", "stdout_not_contains: x", "a command that starts"),
    ("exec false", "exit_code: 1", "", "- 0\n+ 1"),
];

#[test]
fn every_expectation_can_hold_and_can_fail_with_a_diff() {
    let mut plan = String::from(
        "state: {flagged: test -e flag, count: wc -l < notes, notes: cat notes, notes_contain: cat notes}\ntest_cases:\n",
    );
    let setup = "['commit() { git commit -q --allow-empty -m $1; }', 'echo from set-up; echo from set-up >&2']";
    for (index, (command, holds, fails, _)) in EXPECTATIONS.iter().enumerate() {
        for (name, expected) in [("holds", holds), ("fails", fails)] {
            plan += &format!("- name: {name} {index}\n  inputs: {{setup: {setup}, command: {command:?}}}\n");
            plan += &format!("  expected: {{{expected}}}\n");
        }
    }
    let config = "[state]\ngenerations = 'git branch | grep gen-'\nbroken = 'no-such-program'\nnotes = 'outranked'\n";
    let files = [("gate.toml", config), ("notes", ""), ("data.json", r#"{"n": 1, "o": {"l": [1, 2.5]}}"#)];
    let run = planned(&plan, &files).run(&PLAN);
    run.exits(1).says("66 run, 33 passed, 33 failed, 0 skipped").says("Target: this repository");
    for (index, row) in EXPECTATIONS.iter().enumerate() {
        let (holds, fails) = (run.test(&format!("holds {index}")), run.test(&format!("fails {index}")));
        assert_eq!(holds.status.as_str(), "pass", "{row:?}: {}", holds.output);
        assert_eq!(fails.status.as_str(), "fail", "{row:?}: {}", fails.output);
        assert!(fails.output.contains(row.3), "{row:?}: {}", fails.output);
        assert!(holds.notes.is_empty(), "{:?}", holds.notes);
    }
}

const LIFE: &str = r#"
scaffold:
  - cp "$GATE_TOOL/greet" ~/.local/bin/ && mkdir ~/more && cp "$GATE_TOOL/greet" ~/more/hail
  - export PATH=$HOME/more:$PATH MODE=on
  - touch scaffolded && git add . && git commit -qm Scaffold
preconditions: [{branch: main, clean_tree: true}, program: greet, file: [scaffolded, own], command: hail, "Some: prose"]
test_cases:
  - name: "a: dirties/all"
    inputs:
      setup: [mkdir sub, cd sub, WHO=you]
      command: greet $WHO $MODE ${PWD##*/}; git tag t; touch ~/dirt; rm ../own; export LEFT=1
    expected: {stdout_equals: edited you on sub}
  - name: goes on and leaks
    continues: true
    inputs: {command: 'gh issue list; test -e ~/dirt -a "$LEFT" = 1'}
    expected: {exit_code: 0, state: {tags_exist: t, files_absent: own}}
  - name: goes on again
    continues: true
    inputs: {command: gh api user}
    expected: {stdout_equals: faked, state: {dirs_exist: sub}}
  - name: "a: dirties/all"
    inputs: {command: 'test ! -e ~/dirt -a -z "$LEFT" && git remote && git log --format=%s'}
    expected: {stdout_equals: "Scaffold\nThe target", state: {clean_tree: true, files_absent: secret, tags_absent: '*'}}
  - name: can't write the tool
    inputs: {command: 'touch "$GATE_TOOL/new" || git push "$GATE_TOOL" main:pushed || git push || echo refused'}
    expected: {stdout_equals: refused}
  - {name: bad set-up, inputs: {setup: ["false\ntrue"], command: "true"}}
  - {name: after bad set-up, continues: true, inputs: {command: "true"}}
  - {name: skipped, skip: not today, inputs: {command: "false"}}
  - {name: kills its shell, inputs: {command: kill -9 $$}}
  - {name: last, inputs: {command: touch last}}
cleanup: [rm last]
"#;

#[test]
fn cases_start_from_the_scaffold_or_go_on_and_the_original_is_untouched() {
    let config = "[[fake]]\nmatch = 'goes on again'\nprogram = 'gh'\ntimes = 1\nreplies = [{ stdout = 'faked' }]\n";
    let mut repo = planned(LIFE, &[("gate.toml", config), ("greet", "#!/bin/sh\necho old\n")]);
    repo.write("greet", "#!/bin/sh\necho edited \"$@\"\n");
    let target = Repo::with(&[("own", "mine"), (".gitignore", "secret\n")]);
    target.write("secret", "ignored");
    target.git(&["switch", "--quiet", "--create", "other"]);
    target.git(&["remote", "add", "origin", "https://forge.invalid/x.git"]);
    let state = || [target.git(&["status", "--porcelain", "--branch"]), target.git(&["for-each-ref"])];
    let before = state();
    for is_ordinary in [false, true] {
        if is_ordinary {
            repo.leave_root();
        }
        let run = repo.run(&plan_and(&["--target", target.path.to_str().unwrap()]));
        let statuses: Vec<_> = run.report().tests.iter().map(|test| test.status.as_str()).collect();
        let expected = ["pass", "leak", "pass", "pass", "pass", "fail", "not-run", "skip", "fail", "pass"];
        assert_eq!(statuses, expected, "{}", run.text());
        assert_eq!(run.leaks("goes on and leaks"), ["exec:gh issue list"]);
        assert_eq!(run.test("goes on and leaks").outcome.unwrap().as_str(), "pass");
        assert_eq!(run.test("plan::a: dirties/all #2").name, "a: dirties/all");
        run.exits(1)
            .says("set-up failed: `false ...` exited 1")
            .says("unchecked precondition, as it is prose: Some: prose");
        run.says(&target.git(&["rev-parse", "--short=10", "HEAD"]))
            .says("8 run, 5 passed, 3 failed, 1 skipped, 1 not run");
        assert_eq!(state(), before);
    }
}

const UNJUDGED: &str = r#"
preconditions:
  - The moon is full
  - Parts 5, 7 need: a key
test_cases:
  - {name: fine, inputs: {command: "true"}}
  - {name: key, inputs: {command: "true"}, expected: {state: {issues_open: ">= 1", binary_exists: false}}}
  - {name: after, continues: true, inputs: {command: "true"}}
  - {name: slip, inputs: {command: "true"}, expected: {state: {current_brnach: main}}}
  - {name: prose, inputs: {setup: [Create five issues], command: "true"}}
  - {name: name, inputs: {command: "true"}, expected: {state: {tags_absent: <who>-x}}}
"#;

#[test]
fn a_case_that_cannot_be_judged_is_never_green() {
    let repo = planned(UNJUDGED, &[("gate.toml", "[[suite]]\nkind = 'plan'\npath = 'plan.yaml'\n")]);
    let mut expected = ["key", "after", "slip", "prose", "name"].map(|name| (name, "not-run")).to_vec();
    expected.push(("fine", "pass"));
    for command in [&PLAN[..], &["run"]] {
        let run = repo.run(command);
        run.exits(3).gives(&expected).says("`issues_open`, `binary_exists`").says("did you mean `current_branch`");
        run.says("line 10: `Create five issues`").says("<who>").says("The moon is full");
    }
    repo.run(&plan_and(&["fin"])).exits(0).gives(&[("fine", "pass")]);
    repo.run(&plan_and(&["lan"])).exits(4);

    let listed = repo.run(&plan_and(&["--list", "--target", "example.test/none@v1.0.0"]));
    listed.exits(0).says("  3  after [continues the last]").says("line 4: Parts 5, 7 need: a key");
    listed.says("issues_open (case 2)").says("binary_exists (case 2)").says("case 5, line 10: Create five issues");
    assert_eq!(listed.report().tests.len(), 6);
}

#[test]
fn trouble_around_the_cases_is_named() {
    let table = [
        ("preconditions: [branch: dev]", 3, "plan.yaml:1: unmet precondition: branch dev"),
        ("preconditions: [clean_tree: true]\nscaffold: touch x", 3, "clean_tree true: expected no changes, found ?? x"),
        ("preconditions: [program: no-such]", 3, "unmet precondition: program no-such"),
        ("preconditions: [program: no-such]\nscaffold: no-such", 3, "unmet precondition: program no-such"),
        ("preconditions: [file: gone]", 3, "unmet precondition: file gone"),
        ("preconditions: [command: exit 5]", 3, "command exit 5: expected exit 0, found exit 5"),
        ("preconditions: [command: gh auth status || true]", 3, "it leaked (exec: gh auth status)"),
        ("target_repositories: [path: gone]", 3, "gone is not a folder"),
        ("scaffold: [exit 7]", 1, "scaffold failed: `exit 7` exited 7"),
        ("scaffold: [aws s3 ls || true]", 1, "exec: aws s3 ls"),
        ("cleanup: ['false']", 1, "cleanup failed: `false` exited 1"),
        ("cleanup: [aws s3 rb || true]", 1, "exec: aws s3 rb"),
    ];
    let repo = planned("", &[]);
    for (start, code, words) in table {
        repo.write("plan.yaml", format!("{start}\ntest_cases: [{{name: one, inputs: {{command: 'true'}}}}]\n"));
        let run = repo.run(&PLAN);
        let status = if start.starts_with("cleanup") { "pass" } else { "not-run" };
        assert_eq!(run.exits(code).says(words).test("one").status.as_str(), status, "{start}");
    }
}

#[test]
fn a_bad_plan_is_exit_2_with_its_line() {
    let case = |rest: &str| format!("test_cases:\n- name: a\n  inputs: {{command: x}}\n  {rest}\n");
    let layer = |n: usize| format!("x-{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n}, ").repeat(10));
    let table = [
        ("id: a\ntest_cases: [\n".into(), "not valid YAML"),
        ("id: a\ntest_case: []".into(), ":2: unknown key `test_case`; did you mean `test_cases`?"),
        ("id: a\ntest_cases: []".into(), ":2: `test_cases` must be filled in"),
        ("id: a\nid: b".into(), ":2: this key is already there"),
        (String::new(), ":1: missing key `test_cases`"),
        (case("expected: {stdout_contain: a}"), ":4: unknown key `stdout_contain`; did you mean `stdout_contains`?"),
        (case("expected: {stdout_contains: ''}"), ":4: `stdout_contains` must be filled in"),
        (case("expected: {exit_code: 256}"), ":4: `exit_code` must be a whole number"),
        (case("expected: {stdout_matches: '('}"), ":4: bad regular expression"),
        (case("expected: {stdout_json: {a: intger}}"), ":4: `intger` is not a JSON type; did you mean `integer`?"),
        (case("continues: true"), ":2: the first case has none to continue"),
        (case("") + "preconditions: [progam: x]", ":5: unknown key `progam`"),
        (case("") + "scaffold:\n- echo a: b", ":6: `scaffold` must be text, not a map"),
        (case("") + "target_repositories: [{module: -x, version: v1}]", ":5: \"-x@v1\" is not a Go module"),
        (case("") + "---\nid: b", "one YAML document"),
        (format!("x-0: &a0 lol\n{}", (0..9).map(layer).collect::<String>()), "with its aliases expanded"),
        (format!("id: a\ntitle: {}", "[".repeat(5000)), ":2: this is nested deeper"),
    ];
    let repo = planned("", &[]);
    for (plan, words) in table {
        repo.write("plan.yaml", plan);
        repo.run(&PLAN).exits(2).says("plan.yaml:").says(words);
    }
    repo.run(&["plan", "gone.yaml"]).exits(2).says("gone.yaml: can't be read");

    // Anchors, a byte order mark and CRLF are all ordinary.
    let plan = "\u{feff}x-é: &ok {exit_code: 0, stdout_equals: 007}\r\ntest_cases:\r\n\
                - {name: a, inputs: {command: echo 007}, expected: {<<: *ok}}\r\n";
    repo.write("plan.yaml", plan);
    repo.run(&PLAN).exits(0);
    repo.run(&plan_and(&["--target", "gone"])).exits(2).says("neither a folder nor");
}

#[test]
fn failures_run_again_alone_and_are_kept_only_on_request() {
    let plan = "test_cases:\n- {name: good, inputs: {command: touch evidence}}\n\
                - {name: bad, inputs: {command: echo why > evidence; false}}\n\
                - {name: slow, inputs: {command: echo waiting; sleep 600}}\n";
    let repo = planned(plan, &[("gate.toml", "[[override]]\nmatch = 'slow'\ntimeout = '300ms'\n")]);
    let evidence = || {
        let files = walkdir::WalkDir::new(&repo.home).into_iter().map(|entry| entry.unwrap().path().to_owned());
        files.filter(|file| file.ends_with("evidence") || file.ends_with("target")).collect::<Vec<_>>()
    };
    let run = repo.run(&PLAN);
    run.exits(1).gives(&[("good", "pass"), ("bad", "fail"), ("slow", "timeout")]);
    assert_eq!(run.test("bad").rerun.unwrap(), "gate plan plan.yaml --exact plan::bad");
    assert!(evidence().is_empty());
    repo.run(&plan_and(&["--failed"])).gives(&[("bad", "fail"), ("slow", "timeout")]);
    repo.run(&plan_and(&["--exact", "plan::bad"])).gives(&[("bad", "fail")]);

    let run = repo.run(&plan_and(&["--keep", "*d"]));
    let [kept] = &evidence()[..] else { panic!("{:?} after:\n{}", evidence(), run.text()) };
    run.says(&format!("kept at {}", kept.parent().unwrap().display()));
    assert_eq!(fs::read_to_string(kept).unwrap(), "why\n");
}

#[test]
fn a_change_to_the_tools_own_repository_is_a_failure() {
    let mut repo = planned("", &[("file", "one")]);
    let signals = repo.scratch.path().join("signals");
    repo.write(signals.join("keep"), "");
    repo.write("gate.toml", format!("[tree]\ninclude = [{signals:?}]\n"));
    let wait = format!("until test -e {}/go; do sleep 0.05; done", signals.display());
    repo.write(
        "plan.yaml",
        format!("test_cases: [{{name: a, inputs: {{command: 'true'}}}}, {{name: b, inputs: {{command: '{wait}'}}}}]"),
    );
    repo.commit();
    repo.set_env("NO_COLOR", "1");
    let changes: [(&dyn Fn(), &str); 3] = [
        (&|| repo.write("file", "two"), "+  M file"),
        (&|| repo.write("file", "three"), "+  M file"),
        (&|| repo.commit(), "+ HEAD refs/heads/main"),
    ];
    for (change, words) in changes {
        let mut gate = repo.command(&plan_and(&["--verbose"])).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(gate.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line.contains("plan::a")));
        change();
        repo.write(signals.join("go"), "");
        let rest = lines.collect::<Vec<_>>().join("\n");
        assert_eq!(gate.wait().unwrap().code(), Some(1), "{rest}");
        assert!(rest.contains("own repository changed") && rest.contains(words), "{rest}");
        fs::remove_file(signals.join("go")).unwrap();
    }
}

/// Adds `example.test/NAME@v1.0.0` to a proxy made of files.
fn publish(proxy: &Path, name: &str, files: &[(&str, &str)]) {
    let (source, inside) = (Repo::with(files), format!("--prefix=example.test/{name}@v1.0.0/"));
    let folder = proxy.join(format!("example.test/{name}/@v"));
    source.write(folder.join("v1.0.0.info"), r#"{"Version": "v1.0.0"}"#);
    source.write(folder.join("v1.0.0.mod"), files[0].1);
    source.git(&["archive", &inside, "--output", folder.join("v1.0.0.zip").to_str().unwrap(), "HEAD"]);
}

#[test]
fn a_module_is_fetched_with_what_it_needs_and_builds_against_the_latest_edit() {
    let plan = r#"
target_repositories: [{module: example.test/app, version: v1.0.0}, path: local]
scaffold:
  - test ! -e go.mod || { go mod edit -replace example.com/m="$GATE_TOOL" && go mod tidy && go install; }
test_cases:
  - name: says
    inputs: {command: app 2>&1 || cat instead}
    expected: {stdout_contains: edited dep}
"#;
    let word = |package: &str, word: &str| format!("package {package}\n\nconst Word = {word:?}\n");
    let mut repo = Repo::go(&[("plan.yaml", plan), ("m.go", &word("m", "old")), ("local/instead", "edited dep")]);
    repo.write("m.go", word("m", "edited"));
    let proxy = repo.scratch.path().join("proxy");
    publish(&proxy, "dep", &[("go.mod", "module example.test/dep\n"), ("dep.go", &word("dep", "dep"))]);
    let manifest =
        "module example.test/app\n\ngo 1.22\n\nrequire example.test/dep v1.0.0\nrequire example.com/m v0.0.0\n";
    let main = "package main\n\nimport \"example.com/m\"\nimport \"example.test/dep\"\n\nfunc main() { println(m.Word, dep.Word) }\n";
    publish(&proxy, "app", &[("go.mod", manifest), ("main.go", main)]);
    repo.set_env("GOPROXY", format!("file://{}", proxy.display()));
    repo.set_env("GOSUMDB", "off");

    let run = repo.run(&PLAN);
    run.exits(0).says("Target: example.test/app@v1.0.0").says("Target: local");
    let ids: Vec<_> = run.report().tests.into_iter().map(|test| test.id).collect();
    assert_eq!(ids, ["plan[example.test/app@v1.0.0]::says", "plan[local]::says"]);
    repo.run(&plan_and(&["--target", "example.test/app@v2.0.0"]))
        .exits(3)
        .says("could not fetch example.test/app@v2.0.0");
    // Go makes its module cache read-only.
    gate_sandbox::files::remove(&repo.home).unwrap();
}
