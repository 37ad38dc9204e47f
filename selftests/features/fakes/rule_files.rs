//! Where rules are written, which of them wins, and what a bad one is told.

use super::{HELPERS, all_pass, run_once, scripts};
use crate::support::Repo;

fn prints(word: &str, stdout: &str) -> String {
    format!(
        "[[fake]]\nprogram = 'doctl'\nargs = ['{word}']\nreplies = [{{ stdout = '{stdout}' }}]\n"
    )
}

#[test]
fn a_rule_file_serves_the_tests_of_its_own_folder() {
    let script = |wanted: &str| {
        format!("#!/bin/bash\nset -eu\n{HELPERS}\nis \"$(doctl x; doctl y; doctl z)\" {wanted}\n")
    };
    let from_file =
        "[[fake]]\nprogram = 'doctl'\nreplies = [{ stdout_file = 'reply.txt' }]\nargs = ['y']\n";
    let repo = Repo::with(&[
        ("gate.toml", &(prints("*", "-") + "[[suite]]\nkind = 'command'\nfiles = '**/*.sh'")),
        ("one/a.fakes.toml", &format!("\u{feff}{}", prints("x", "a").replace('\n', "\r\n"))),
        ("one/b.fakes.toml", &(prints("x", "outranked") + from_file)),
        ("one/reply.txt", "b"),
        ("one/beside.sh", &script("ab-")),
        (
            "one/adds.sh",
            &script("+b-").replace("\nis ", &format!("\nadd \"{}\"\nis ", prints("x", "+"))),
        ),
        ("one/deeper/below.sh", &script("---")),
        ("above.sh", &script("---")),
    ]);
    let run = run_once(&repo);
    run.gives(
        &["one/beside.sh", "one/adds.sh", "one/deeper/below.sh", "above.sh"]
            .map(|name| (name, "pass")),
    );
    let places: Vec<_> =
        run.test("one/beside.sh").calls.into_iter().filter_map(|call| call.rule).collect();
    assert_eq!(places, ["one/a.fakes.toml:1", "one/b.fakes.toml:5", "gate.toml:1"]);
}

#[test]
fn a_bad_rule_is_exit_2_with_its_line() {
    let table = [
        ("[[fake]]\nprogram = 'doctl'\nreplys = []", 3, "did you mean `replies`?"),
        ("\n[[fake]]\nargs = ['x']", 2, "missing key `program`"),
        ("[[fake]]\nprogram = 'doctl'\ntimes = -1", 3, "-1"),
        ("[[fake]]\nprogram = 'doctl'\nflags = { region = 'x' }", 3, "with its dashes"),
        (
            "[[fake]]\nprogram = 'doctl'\nreplies = [\n{},\n{ stdout_file = 'gone' }]",
            5,
            "\"gone\" can't be read",
        ),
        (
            "[[fake]]\nprogram = 'doctl'\nreplies = [{ stdout_file = '/etc/passwd' }]",
            3,
            "outside the tree",
        ),
        ("[[fake]]\nprogram = 'doctl'\nafter = 'nothing'", 3, "no rule here is named `nothing`"),
        ("[[http]]\nhost = 'https://a.test/'", 2, "with no scheme or path"),
        ("[[http]]\nhost = 'a.test'\nbody_matches = '('", 3, "unclosed group"),
    ];
    let repo = scripts("", &[("runs", "")]);
    let suite = std::fs::read_to_string(repo.path.join("gate.toml")).unwrap();
    for (rule, line, words) in table {
        repo.write("gate.toml", format!("{rule}\n{suite}"));
        repo.run(&[]).exits(2).says(&format!("gate.toml:{line}: ")).says(words);
        repo.write("gate.toml", &suite);
        repo.write("bad.fakes.toml", rule);
        repo.run(&[]).exits(2).says(&format!("bad.fakes.toml:{line}: ")).says(words);
        repo.write("bad.fakes.toml", "");
    }
    repo.run(&[]).exits(0);
}

#[test]
fn a_match_that_selects_no_test_is_reported() {
    let never = |glob: &str| format!("[[fake]]\nmatch = '{glob}'\nprogram = 'doctl'\ntimes = 0\n");
    let repo = scripts(&(never("*::one*") + &never("*::oen*")), &[("one", ""), ("two", "")]);
    repo.write("more.fakes.toml", never("*::tow*"));
    let warnings = repo.run(&[]).exits(0).report().warnings;
    let places: Vec<_> = warnings
        .iter()
        .filter_map(|warning| Some(warning.split_once(" (doctl): no test")?.0))
        .collect();
    assert_eq!(places, ["gate.toml:5", "more.fakes.toml:1"]);
    repo.run(&["two"]).exits(0).never_says("no test");
}

#[test]
fn an_added_rule_is_noted_only_if_its_match_selects_no_test_at_all() {
    let ban =
        |glob: &str| format!("add '[[fake]]\nmatch = \"{glob}\"\nprogram = \"doctl\"\ntimes = 0'");
    let tests = [("own", ban("*::own*")), ("other", ban("*::own*")), ("typo", ban("*::onw*"))];
    let tests = tests.each_ref().map(|(name, text)| (*name, text.as_str()));
    let run = run_once(&scripts("", &tests));
    all_pass(&run, &tests);
    let notes = |name| Vec::from_iter(run.test(name).notes.iter().map(|note| note.target.clone()));
    let expected = "gate fake add #1:1 (doctl): its `match` selects no test that this run listed";
    assert_eq!(notes("typo.sh"), [expected]);
    assert!(notes("own.sh").is_empty() && notes("other.sh").is_empty());
}
