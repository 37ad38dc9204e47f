//! Bans above answers, ranges of counts, order, and rules that others hide.

use std::time::Duration;

use super::*;
use crate::cli::args::CliCall;

fn fake(keys: &str) -> String {
    format!("[[fake]]\nprogram = 'doctl'\n{keys}\n")
}

fn http(keys: &str) -> String {
    format!("[[http]]\n{keys}\n")
}

fn listed() -> Arc<gate_config::TestIds> {
    Arc::new(["m::Test", "m::TestOne", "m::TestTwo"].map(String::from).into())
}

fn config(text: &str) -> Rules {
    let source = Source { name: "gate.toml".into(), text: text.into() };
    let config: gate_config::Config = source.parse_toml().unwrap();
    Rules::compile(&config, &|_| Ok(Vec::new())).unwrap()
}

#[test]
fn every_ban_outranks_every_answer_and_outlasts_reset() {
    let rules = fake("")
        + &fake("args = ['delete']\ntimes = { max = 0 }")
        + &fake("args = ['prod']\ntimes = 0");
    for rules in [compile(&rules).unwrap(), compile(&rules).unwrap().without_assertions()] {
        let fakes = Fixture::with(rules);
        fakes.control(Command::Reset);
        fakes.add(&fake("args = ['delete']"));
        assert_eq!([fakes.run("doctl list").exit, fakes.run("doctl delete prod").exit], [0, 97]);
        fakes.control(Command::Reset);
        let broken = fakes.finish().broken;
        assert!(
            broken.len() == 2
                && broken.iter().all(|text| text.contains("never be called, but got 1")),
            "{broken:?}"
        );
    }
}

#[test]
fn a_count_may_be_a_range() {
    let cases = [
        ("{ min = 1, max = 2 }", "expected 1 to 2 calls", [false, true, true, false]),
        ("{ min = 2, max = 2 }", "expected 2 calls,", [false, false, true, false]),
        ("{ min = 2 }", "expected at least 2 calls", [false, false, true, true]),
        ("{ max = 1 }", "expected at most 1 call,", [true, true, false, false]),
    ];
    for (times, words, holds) in cases {
        for (count, holds) in holds.into_iter().enumerate() {
            let fakes = Fixture::new(&fake(&format!("times = {times}")));
            (0..count).for_each(|_| drop(fakes.run("doctl")));
            let broken = fakes.finish().broken.concat();
            assert!(
                if holds { broken.is_empty() } else { broken.contains(words) },
                "{times} {count}: {broken}"
            );
        }
    }
}

#[test]
fn after_needs_a_success_and_after_failure_a_failure() {
    let cases = [
        (fake("replies = [{}]"), true),
        (fake("replies = [{ aws_error = 'Throttling' }]"), false),
        (fake("replies = [{ aws_error = 'Throttling', exit = 0 }]"), false),
        (fake("replies = [{ exit = 1 }]"), false),
        (http("host = 'a.test'\nreplies = [{ status = 299 }]"), true),
        (http("host = 'a.test'\nreplies = [{ status = 300 }]"), false),
        (
            http("host = 'a.test'\nreplies = [{ body = 'a', headers = { Content-Length = '2' } }]"),
            false,
        ),
    ];
    for (first, is_success) in cases {
        for (key, holds) in [("after", is_success), ("after_failure", !is_success)] {
            let fakes = Fixture::new(&format!(
                "{first}name = 'first'\n[[fake]]\nprogram = 'gh'\n{key} = 'first'"
            ));
            drop((
                fakes.run("doctl"),
                fakes.post("a.test", "/", ""),
                fakes.run("gh"),
                fakes.run("gh"),
            ));
            assert_eq!(fakes.finish().broken.len(), usize::from(!holds), "{first}{key}");
        }
    }
}

#[test]
fn an_answer_that_is_still_delayed_has_not_succeeded() {
    let fakes = Fixture::new(
        &(fake("name = 'a'\nreplies = [{ delay = '1h' }]")
            + "[[fake]]\nprogram = 'gh'\nafter = 'a'"),
    );
    fakes.session.state.ledger().answer(&CliCall::new("doctl", &[]));
    thread::sleep(Duration::from_millis(1));
    fakes.run("gh");
    assert!(fakes.finish().broken[0].contains("after `a` has succeeded"));
}

#[test]
fn a_ban_on_input_that_never_ended_fails() {
    let fakes = Fixture::new(&(fake("stdin_matches = 'secret'\ntimes = 0") + &fake("")));
    let mut call = CliCall::new("doctl", &[]);
    call.input.stdin.open = true;
    assert!(fakes.session.state.ledger().answer(&call).is_some());
    assert!(fakes.finish().broken[0].contains("not read to its end"));
}

#[test]
fn a_match_is_a_list_and_a_whole_id_selects_only_itself() {
    let fakes = Fixture::with(Rules::default().among(listed()));
    fakes.add(
        &(fake("match = 'm::Test'\nargs = ['a']")
            + &fake("match = ['TestTwo', 'm::TestOne']\nargs = ['b']")),
    );
    assert_eq!([fakes.run("doctl a").exit, fakes.run("doctl b").exit], [97, 0]);
    let warnings =
        compile(&fake("match = ['TestTwo', 'Tree']")).unwrap().among(listed()).warnings();
    assert!(
        matches!(&warnings[..], [only] if only.contains("no test matches \"Tree\"")),
        "{warnings:?}"
    );
}

#[test]
fn a_hidden_rule_is_reported() {
    let programs = [
        ("", "args = ['a']", true),
        ("args = ['a']", "", false),
        ("args = ['a', 'c*']", "args = ['a', 'b', 'cd']", true),
        ("args = ['a?']", "args = ['a*']", false),
        ("args = ['a?']", "args = ['ab']", true),
        ("args = ['a*']", "args = ['ab*']", true),
        ("args = ['a?*']", "args = ['a?*']", true),
        ("args = ['a']", "args = ['--name', 'a']", false),
        ("args = ['--name', 'a']", "args = ['--name', 'a']", true),
        ("args = ['a']\nexact = true", "args = ['a']", false),
        ("args = ['*']\nexact = true", "args = ['a']\nexact = true", true),
        ("args = ['a']\nexact = true", "args = ['a', 'b']\nexact = true", false),
        ("flags = { --a = '*' }", "flags = { --a = 'x', --b = true }", true),
        ("flags = { --a = '*' }", "flags = { --a = ['x', 'y'] }", false),
        ("flags = { --a = 'y' }", "flags = { --a = 'x' }", false),
        ("flags = { --a = true }", "flags = { --a = 'x' }", true),
        ("flags = { --a = false }", "flags = { --a = 'x' }", false),
        ("flags = { --a = false }", "flags = { --a = true }", false),
        ("flags = { --a = true }", "", false),
        ("stdin_matches = 'a'", "stdin_matches = 'a'", true),
        ("stdin_matches = 'a'", "stdin_matches = 'b'", false),
        ("file_matches = 'a'", "", false),
        ("match = 'TestOne'", "", false),
        ("match = '*::Test*'", "match = 'TestOne'", true),
        ("match = 'TestOne'", "match = '*::Test*'", false),
        ("", "args = ['a']\ntimes = 0", false),
    ];
    let hosts = [
        ("host = '*.test'", "host = 'a.test:443'\npath = '/a'", true),
        ("host = 'b.test'", "host = 'a.test'", false),
        ("host = 'a.test'", "host = 'a.test:81'", false),
        ("host = 'a.test:443'", "host = 'a.test'", false),
        ("host = 'a'\nmethod = 'get'\npath = '/*'", "host = 'a'\nmethod = 'GET'", true),
        ("host = 'a'\nmethod = 'GET'", "host = 'a'", false),
        ("host = 'a'\npath = '/a'", "host = 'a'", false),
        ("host = 'a'\nheaders = { A = '*' }", "host = 'a'\nheaders = { a = 'x' }", true),
        ("host = 'a'\nheaders = { A = '*' }", "host = 'a'\nheaders = { B = 'x' }", false),
        ("host = 'a'\nquery_matches = 'a'", "host = 'a'", false),
        ("host = 'a'\nbody_matches = 'a'", "host = 'a'", false),
    ];
    let programs = programs.map(|(upper, lower, hidden)| (fake(upper) + &fake(lower), hidden));
    let hosts = hosts.map(|(upper, lower, hidden)| (http(upper) + &http(lower), hidden));
    let others = [
        (fake("args = ['a']") + &fake("times = 0"), true),
        (fake("") + "[[fake]]\nprogram = 'gh'", false),
    ];
    for (rules, hidden) in programs.into_iter().chain(hosts).chain(others) {
        let warnings = compile(&rules).unwrap().among(listed()).warnings();
        assert_eq!(
            warnings.concat().matches("takes all of its calls").count(),
            usize::from(hidden),
            "{rules}"
        );
    }
    let joined = |times| {
        compile(&format!("[[fake]]\nprogram = 'tool'\nargs = ['db drop']\ntimes = {times}"))
            .unwrap()
            .warnings()
    };
    assert!(joined(0).concat().contains(r#"write ["db", "drop"]"#) && joined(1).is_empty());
}

#[test]
fn a_hidden_assertion_never_passes_and_an_override_is_no_fault() {
    let capped = fake("args = ['a']\ntimes = { max = 2 }");
    for lower in [&capped, &fake("after = 'first'")] {
        let error = compile(&(fake("name = 'first'") + lower)).unwrap_err().0;
        assert!(error.starts_with("gate.toml:4: ") && error.contains("checks nothing"), "{error}");
    }
    compile(
        &(fake("match = 'One'") + &capped + "match = 'Two'\n" + &fake("times = 1\nmatch = 'One'")),
    )
    .unwrap();
    compile(&(fake("times = 0") + &capped)).unwrap();

    let file = compile(&fake("")).unwrap();
    assert!(
        Fixture::with(file.then(&compile(&capped).unwrap())).finish().broken[0]
            .contains("checks nothing")
    );
    let overridden = file.then(&config(&capped));
    assert_eq!([overridden.warnings(), Fixture::with(overridden).finish().broken], [[""; 0]; 2]);
    assert!(file.then(&config(&fake("times = 0"))).warnings()[0].contains("narrow that ban"));
    assert_eq!(config(&(fake("") + &fake(""))).warnings().len(), 1);
}
