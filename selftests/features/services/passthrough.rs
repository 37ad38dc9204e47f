//! Rules that hand calls to the real program: a made-up one, and the AWS CLI against moto.

use super::LEVELS;
use crate::support::Repo;
use crate::support::manual::code;
use crate::support::services::recipe;

/// Finds a file beside itself, as installed programs do.
const CLOUD: &str = r#"#!/bin/bash
case $1 in
hello) cat "$(dirname "$0")/../share/greeting" ;;
fail) echo no >&2; exit 5 ;;
count) wc -c ;;
dial) : </dev/tcp/192.0.2.1/443 ;;
again) mycloud again ;;
stay) echo $$ >"$TMPDIR/pid"; exec sleep 30 ;;
esac
"#;

fn with_cloud(config: &str, scripts: &[(&str, &str)]) -> Repo {
    let mut repo = Repo::scripts(&format!("tripwires.add = ['mycloud']\n{config}"), scripts);
    let prefix = repo.scratch.path().join("cloud");
    repo.write(prefix.join("bin/mycloud"), CLOUD);
    repo.write(prefix.join("share/greeting"), "hello\n");
    repo.prepend_path(&prefix.join("bin"));
    repo.write("real-path", prefix.join("bin/mycloud").to_str().unwrap());
    repo
}

#[test]
fn only_a_rule_runs_the_real_program_and_its_calls_are_judged_like_any() {
    let rules = r#"
        [[fake]]
        program = "mycloud"
        args = ["delete"]
        times = 0
        [[fake]]
        match = "order"
        program = "mycloud"
        args = ["fail"]
        name = "first"
        passthrough = true
        [[fake]]
        match = "order"
        program = "mycloud"
        after = "first"
        passthrough = true
        [[fake]]
        match = "throttle"
        program = "mycloud"
        replies = [{ exit = 9 }]
        passthrough = true
        times = 3
        [[fake]]
        match = "real-"
        program = "mycloud"
        passthrough = true
    "#;
    let killed = r#"mycloud stay & until test -s "$TMPDIR/pid"; do sleep 0.01; done; kill -9 $!
        for try in {1..500}; do kill -0 $(cat "$TMPDIR/pid") || exit 0; sleep 0.01; done; exit 1"#;
    let scripts = [
        ("real-output", "test $(mycloud hello) = hello; test $(mycloud fail 2>&1) = no"),
        (
            "real-input",
            "for n in 5 99999 17000000; do test $(head -c $n /dev/zero | mycloud count) = $n; done",
        ),
        ("real-killed", killed),
        ("real-ban", "mycloud delete || true"),
        ("real-dial", "mycloud dial || true"),
        ("throttle", "mycloud hello && exit 1; mycloud hello; mycloud hello"),
        ("order", "mycloud fail || mycloud hello"),
        ("no-rule", "mycloud hello || $(cat real-path) hello || true"),
    ];
    let repo = with_cloud("", &scripts);
    repo.write("real.fakes.toml", rules);
    for level in LEVELS {
        let run = repo.run(&[level, "--retries=0"]);
        run.gives(&[
            ("real-output.sh", "pass"),
            ("real-input.sh", "pass"),
            ("real-killed.sh", "pass"),
            ("real-ban.sh", "fail"),
            ("real-dial.sh", "leak"),
            ("throttle.sh", "pass"),
            ("order.sh", "fail"),
            ("no-rule.sh", "leak"),
        ]);
        let exits = |name| Vec::from_iter(run.test(name).calls.iter().flat_map(|call| call.exit));
        assert_eq!((exits("real-output.sh"), exits("throttle.sh")), (vec![0, 5], vec![9, 0, 0]));
        assert_eq!(run.leaks("real-dial.sh"), ["network:192.0.2.1:443"]);
        assert_eq!(run.test("no-rule.sh").output.matches("hello\n").count(), 0, "{}", run.text());
        run.says("must be called after `first` has succeeded");
    }
    repo.run(&["isolation", "--poison=cli-by-full-path", "real-output"])
        .exits(0)
        .never_says("not-run");
    repo.run(&["--level=env", "real-output"])
        .exits(3)
        .says("`passthrough` is refused at level env");
}

#[test]
fn a_program_that_is_missing_or_calls_itself_or_is_not_the_live_stages_is_refused() {
    let rule = "[[fake]]\nprogram = 'mycloud'\npassthrough = true\n";
    let repo = with_cloud(rule, &[("a", "mycloud hello")]);
    repo.exec("mycloud again").exits(1).says("may be calling itself");
    let added = "gate fake add <<<$'[[fake]]\\nprogram = \"curl\"\\npassthrough = true'; curl -V";
    repo.exec(added).exits(1).says("the sandbox lacks the real program");

    let live = "[[suite]]\nkind = 'command'\nfiles = '*.sh'\nstage = 'l'\n[[stage]]\nname = 'l'\nlive = true";
    repo.write("gate.toml", format!("tripwires.add = ['mycloud']\n{rule}{live}"));
    repo.run(&["--live"]).exits(1).says("in a live stage only those in `needs.tools`");

    repo.write("gate.toml", rule.replace("mycloud", "nocloud"));
    repo.exec("true").exits(3).says("gate.toml:1: `passthrough` needs the real nocloud");
    repo.write("gate.toml", format!("{rule}times = 0"));
    repo.exec("true").exits(2).says("a ban");
}

#[test]
fn the_manuals_rules_run_the_aws_cli_against_moto_in_a_container() {
    let config = recipe("aws") + &code("docs/emulators.md", "toml");
    let script = "aws s3api create-bucket --bucket b-1 || aws s3api create-bucket --bucket b-1
        aws s3 ls | grep b-1";
    let elsewhere = "AWS_MAX_ATTEMPTS=1 aws s3 ls --endpoint-url http://s3.cloud.test || true";
    let mut repo = Repo::scripts(&config, &[("a", script), ("elsewhere", elsewhere)]);
    repo.install("moto", &["moto_server"]);
    repo.install("awscli", &["aws"]);
    repo.enter_container();
    let run = repo.run(&["-j1"]);
    run.gives(&[("a.sh", "pass"), ("elsewhere.sh", "leak")]);
    assert_eq!(run.leaks("elsewhere.sh"), ["dns:s3.cloud.test"]);
    assert_eq!(run.report().level, "confined");
}
