//! Counts, order, `gate fake`, and the limits that they must outlast.

use super::*;
use crate::cli::args::CliCall;
use crate::limits;

const ORDERED: &str = "[[fake]]\nprogram = 'doctl'\nafter = 'ask'\ntimes = 1\n[[http]]\nhost = 'a.test'\nname = 'ask'";

#[test]
fn a_wrong_count_shows_the_calls() {
    let fakes = Fixture::new(
        "[[fake]]\nprogram = 'doctl'\nargs = ['delete']\ntimes = 0\n[[fake]]\nprogram = 'doctl'\n\
            times = 2
         [[fake]]\nprogram = 'gh'\ntimes = 0\nreplies = [{ exit = 4 }]",
    );
    assert_eq!(["doctl delete x", "doctl list", "gh"].map(|call| fakes.run(call).exit), [97, 0, 4]);
    let findings = fakes.finish();
    assert!(findings.leaks.is_empty());
    let never = "gate.toml:1 (doctl delete) must never be called, but got 1; its calls:\n  doctl \
        delete x  [gate.toml:1]";
    assert_eq!((findings.broken.len(), findings.broken[0].as_str()), (3, never));
    assert!(
        findings.broken[1].contains("expected 2 calls, but got 1")
            && findings.broken[1].contains("doctl list")
    );
}

#[test]
fn order_spans_programs_and_requests() {
    let fakes = Fixture::new(ORDERED);
    fakes.post("a.test", "/", "");
    fakes.run("doctl");
    assert_eq!(fakes.finish().broken, [""; 0]);

    let fakes = Fixture::new(ORDERED);
    assert_eq!(fakes.run("doctl").exit, 0);
    fakes.post("a.test", "/", "");
    assert!(fakes.finish().broken[0].contains("must be called after `ask`"));
}

#[test]
fn a_shell_checks_nothing() {
    let fakes = Fixture::with(compile(ORDERED).unwrap().without_assertions());
    assert_eq!([fakes.run("doctl").exit, fakes.run("doctl").exit], [0, 0]);
    assert_eq!(fakes.finish().broken, [""; 0]);
}

#[test]
fn added_rules_outrank_until_reset() {
    let rule = |reply: &str| {
        format!("[[fake]]\nprogram = 'doctl'\nreplies = [{{ stdout = '{reply}' }}]\n")
    };
    let fakes = Fixture::new(
        "[[fake]]\nprogram = 'doctl'\ntimes = 2\nreplies = [{ stdout = '1' }, { stdout = '2' }]",
    );
    assert_eq!(fakes.stdout("doctl"), "1");
    assert_eq!(fakes.add(&rule("early")), Output::default());
    fakes.add(&(rule("late") + &rule("second") + "[[http]]\nhost = 'localhost:9'"));
    fakes.add(&(rule("other") + "match = 'TestTwo'"));
    assert_eq!(fakes.stdout("doctl a"), "late");
    assert_eq!(*fakes.provided.0.lock().unwrap(), ["doctl", "doctl", "127.0.0.1:9"]);
    let second = r#"{"program":"doctl","args":["a"],"exit":0,"rule":"gate fake add #2:1"}"#;
    assert_eq!(text(&fakes.control(Command::Calls).stdout).lines().nth(1), Some(second));

    fakes.control(Command::Reset);
    assert_eq!(fakes.control(Command::Calls), Output::default());
    assert_eq!(fakes.stdout("doctl"), "1");
    let findings = fakes.finish();
    assert_eq!((findings.calls.len(), findings.broken.len()), (3, 0));
}

#[test]
fn reset_clears_no_leak_and_swallows_no_count() {
    let fakes = Fixture::new(ORDERED);
    fakes.run("gh");
    assert_eq!(fakes.add("[[fake]]\nprogram = 'az'\ntimes = 1\nafter = 'ask'").exit, 0);
    fakes.control(Command::Reset);
    let findings = fakes.finish();
    assert_eq!(targets(&findings), ["gh"]);
    assert!(findings.broken[0].starts_with("gate fake add #1:1 (az) expected 1 call, but got 0"));
}

#[test]
fn a_bad_addition_fails_the_test() {
    let cases = [
        ("[[fake]]\nprogramm = 'doctl'", ":2: unknown key"),
        ("[[fake]]\nprogram = 'doctl'\nafter = 'nobody'", ":3: no rule here"),
        ("[[http]]\nhost = 'localhost:1'", "can't listen on 127.0.0.1:1"),
    ];
    for (rule, why) in cases {
        let fakes = Fixture::new("");
        let output = fakes.add(rule);
        fakes.control(Command::Reset);
        assert!(output.exit == 2 && text(&output.stderr).contains(why), "{}", text(&output.stderr));
        assert!(fakes.finish().broken[0].contains(why));
    }
}

#[test]
fn an_addition_brings_its_files() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "mine").unwrap();
    let fakes = Fixture::new("");
    fakes.add(&format!(
        "[[fake]]\nprogram = 'doctl'\nreplies = [{{ stdout_file = {:?} }}]",
        file.path()
    ));
    drop(file);
    assert_eq!(fakes.stdout("doctl"), "mine");
}

#[test]
fn calls_at_once_each_get_their_own_reply() {
    let replies: String = (0..16).map(|code| format!("{{ exit = {code} }},")).collect();
    let fakes = Fixture::new(&format!("[[fake]]\nprogram = 'doctl'\nreplies = [{replies}]"));
    let mut exits: Vec<i32> = thread::scope(|scope| {
        let threads: Vec<_> = (0..16).map(|_| scope.spawn(|| fakes.run("doctl").exit)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    exits.sort();
    assert_eq!(exits, Vec::from_iter(0..16));
}

#[test]
fn counts_stay_right_past_the_limits() {
    let times = limits::STORED_CALLS + 5;
    let fakes = Fixture::new(&format!("[[fake]]\nprogram = 'doctl'\ntimes = {times}"));
    for _ in 0..times {
        fakes.session.state.ledger().answer(&CliCall::new("doctl", &[]));
    }
    for number in (0..limits::LEAKS + 7).chain([0, limits::LEAKS]) {
        fakes.session.state.ledger().answer(&CliCall::new("gh", &[number.to_string()]));
    }
    assert_eq!(fakes.control(Command::Calls).exit, 1);
    fakes.control(Command::Reset);
    fakes.run("gh 0");
    assert_eq!(text(&fakes.control(Command::Calls).stdout).lines().count(), 1);
    let findings = fakes.finish();
    assert_eq!((findings.calls.len(), findings.broken.len()), (limits::STORED_CALLS, 0));
    assert_eq!(
        (findings.leaks.len(), findings.more_leaks, findings.leaks[0].count),
        (limits::LEAKS, 7, 3)
    );
}

#[test]
fn a_body_too_large_to_search_fails_a_rule_that_needs_it() {
    let fakes = Fixture::new(
        "[[http]]\nhost = '*'\nbody_matches = 'secret'\ntimes = 0\n[[http]]\nhost = '*'",
    );
    assert!(
        fakes
            .post("a.test", "/", &("x".repeat(limits::CONTENT) + "secret"))
            .starts_with("HTTP/1.1 200")
    );
    assert!(fakes.finish().broken[0].contains("could not be checked"));
}

#[test]
fn added_rules_stop_at_their_bound() {
    let one = compile("[[fake]]\nprogram = 'doctl'").unwrap();
    let many = |count| Rules(vec![one.0[0].clone(); count], Arc::default());
    let fakes = Fixture::new("");
    let added = [limits::ADDED_RULES + 2, limits::ADDED_RULES - 1, 1, 1]
        .map(|count| fakes.session.state.ledger().add(many(count)).is_ok());
    assert_eq!(added, [false, true, true, false]);
}

#[test]
fn broken_assertions_and_their_calls_are_counted_past_what_is_shown() {
    let fakes =
        Fixture::new(&"[[fake]]\nprogram = 'doctl'\ntimes = 0\n".repeat(limits::BROKEN + 2));
    for _ in 0..limits::SHOWN_CALLS + 3 {
        fakes.session.state.ledger().answer(&CliCall::new("doctl", &[]));
    }
    let findings = fakes.finish();
    assert_eq!(findings.broken[limits::BROKEN..], ["and 2 more"]);
    assert!(
        findings.broken[0].contains("but got 23; its calls:\n  … 3 earlier\n")
            && findings.note.is_none()
    );
}

#[test]
fn a_full_log_is_noted() {
    let fakes = Fixture::new("[[fake]]\nprogram = 'doctl'");
    for _ in 0..=limits::STORED_CALLS {
        fakes.session.state.ledger().answer(&CliCall::new("doctl", &[]));
    }
    assert!(fakes.finish().note.unwrap().target.ends_with("the last 1 calls"));
}
