//! `--draft-fakes`.

use std::fs;

use super::LEVELS;
use crate::support::{Repo, project_root};

#[test]
fn the_makers_plan_runs_against_the_emulator_and_its_draft_replays_with_none() {
    let mut repo = Repo::new();
    let maker = project_root().join("selftests/maker/.");
    assert_cmd::Command::new("cp").arg("-r").arg(maker).arg(&repo.path).assert().success();
    let path = repo.env["PATH"].clone();
    repo.install("moto", &["moto_server"]);
    repo.install("awscli", &["aws"]);
    let args = ["--config=emulator.toml", "TestEmulated"];
    let emulated = repo.run(&[&args[..], &["--draft-fakes=emulated.fakes.toml"]].concat());
    emulated.exits(0).gives(&[("TestEmulatedNetwork", "pass")]);

    repo.set_env("PATH", path);
    let config = fs::read_to_string(repo.path.join("emulator.toml")).unwrap();
    repo.write("emulator.toml", config.split_once("[[service]]").unwrap().0);
    let replayed = repo.run(&args);
    replayed.exits(0).gives(&[("TestEmulatedNetwork", "pass")]);
    let [before, after] = [emulated, replayed].map(|run| {
        let calls = run.test("TestEmulatedNetwork").calls.into_iter();
        Vec::from_iter(calls.map(|call| (call.args, call.exit)))
    });
    assert_eq!(before, after);
}

/// A made-up stand-in for the AWS CLI, so that a live stage has something real to call. Each of its
/// secrets has `LEAK` or 9876 in it.
const CLI: &str = r#"#!/bin/bash
case "$*" in
*get-caller-identity*) echo '{"Account": "987654321098", "Arn": "arn:aws:iam::987654321098:user/a"}' ;;
*assume-role*--query*) printf 'ASIALEAKLEAKLEAK0002\t/LEAK.secret\tLEAK\n' ;;
*assume-role*) echo '{"Credentials": {"AccessKeyId": "ASIALEAKLEAKLEAK0001", "SecretAccessKey": "[LEAK\"quoted",
    "SessionToken": "LEAK/session", "Expiration": "2030-01-01T00:00:00+00:00"}}' ;;
*get-secret-value*text*) echo 'LEAK two LEAKwords' ;;
*get-secret-value*) echo '{"Name": "db", "SecretString": "{\"port\": 5432, \"pw\": \"LEAK\\\\nested\"}"}' ;;
*get-parameter*) echo '{"Parameter": {"Name": "/a/b", "Type": "SecureString", "Value": "LEAK parameter"}}' ;;
*get-login-password*) echo LEAKeyJwYXlsb2Fk ;;
*describe-task*) echo '{"environment": [{"name": "DB_PASSWORD", "value": "LEAK1"}, {"name": "MODE", "value": "kept"}]}' ;;
*presign*) echo 'https://b.test/k?X-Amz-Signature=LEAK0abc&X-Amz-Expires=60' ;;
*invoke-model*) echo "{\"answer\": \"$MY_VALUE\"}" >"${!#}" ;;
*describe-vpcs*) echo >>"$TMPDIR/n"; wc -l <"$TMPDIR/n" ;;
*delete-vpc*) echo "denied for 987654321098 with $*" >&2; exit 254 ;;
*create-api-key*) echo '{"id": "kept", "value": "LEAKapi"}' ;;
*describe-vpn*) echo '{"VpnConnections": [{"Options": {"TunnelOptions": [{"PreSharedKey": "LEAKpsk"}]}}]}' ;;
*get-function-conf*text) printf 'VARIABLES\tLEAKvariable\n' ;;
*get-function-conf*) echo '{"Environment": {"Variables": {"STRIPE_KEY": "LEAKstripe", "ENGINE": "postgres"}}}' ;;
*describe-stacks*) echo '[["DbPass", "LEAKoutput"]]' ;;
*describe-db-instances*Status*) echo available ;;
*describe-db-instances*) echo '"LEAKrenamed"' ;;
*get-session-token*) printf 'CREDENTIALS\tLEAKkey\tLEAKtoken\n' ;;
*get-item* | *"configure get"* | */dev/stdout) echo LEAK$# ;;
*get-object*) echo '{"mode": "kept"}' >"${!#}" ;;
*"lambda invoke"*) echo LEAKpayload >"${!#}" ;;
*"s3 ls"*) echo 'a.pem AWSLogs%2F876543210987%2F' ;;
*"s3 cp"*/) echo >"${!#}a" ;;
*"s3 cp"*) printf '\377' ;;
esac
"#;
const SCRIPT: &str = r#"
    account=$(aws sts get-caller-identity | cut -d'"' -f4)
    role=(--role-arn "arn:aws:iam::$account:role/r" --role-session-name "me-$(date +%s)")
    aws sts get-caller-identity | grep "iam::$account:"
    aws sts assume-role "${role[@]}" | python3 -c 'import json, sys
assert json.load(sys.stdin)["Credentials"]["Expiration"].startswith("2030")'
    aws sts assume-role "${role[@]}" --query 'Credentials.*' --output text
    aws secretsmanager get-secret-value --secret-id db | python3 -c 'import json, sys
assert json.loads(json.load(sys.stdin)["SecretString"])["port"] == 5432'
    aws secretsmanager get-secret-value --secret-id db --query SecretString --output text
    aws ssm get-parameter --name /a/b
    aws ssm put-parameter --name /a/c --type SecureString --value LEAK-put
    aws ecs describe-task-definition --task-definition t | grep kept
    aws s3 presign s3://b/k
    aws sqs send-message --queue-url q --message-body "$(aws ecr get-login-password)"
    aws rds modify-db-instance --db-instance-identifier d --master-user-password "LEAK*$RANDOM"
    answer=$(mktemp); aws bedrock-runtime invoke-model --model-id m "$answer"; grep answer "$answer"
    test "$(aws ec2 describe-vpcs) $(aws ec2 describe-vpcs)" = "1 2"
    code=0; aws ec2 delete-vpc --vpc-id v || code=$?; test $code = 254
    aws apigateway create-api-key | grep kept
    aws ec2 describe-vpn-connections
    aws ssm put-parameter --name=/a/d --type=SecureString --value=LEAK-joined
    aws elasticache modify-user --user-id u --passwords LEAK-first-password LEAK-second-password
    aws lambda update-function-configuration --function-name f --environment 'Variables={DB_PASSWORD=a&b;LEAK}'
    aws secretsmanager create-secret --name n --secret-string '{"engine": "postgres", "a": "LEAK2"}'
    aws lambda get-function-configuration --function-name f | grep postgres
    aws lambda get-function-configuration --function-name f --output text
    aws cloudformation describe-stacks --query 'Stacks[0].Outputs[].[OutputKey,OutputValue]'
    aws rds describe-db-instances --query 'DBInstances[0].DBInstanceStatus' --output text | grep available
    aws rds describe-db-instances --query 'DBInstances[0].PendingModifiedValues.{a: MasterUserPassword} | a'
    aws s3 ls s3://b/keys/ | grep a.pem
    aws sts get-session-token
    aws dynamodb get-item --table-name web --key '{}' --query Item.password.S --output text
    aws configure get aws_secret_access_key --profile s3
    aws s3 cp s3://b/db_password /dev/stdout | cat
    aws s3api get-object --bucket b --key config.json "$answer"; grep kept "$answer"
    aws lambda invoke --function-name get_db_pass "$answer"
    aws ec2 some-new-operation --id "$(cat /proc/sys/kernel/random/uuid)"
"#;

#[test]
fn a_live_stages_draft_has_no_secret_and_replays_at_each_level() {
    let unfit = "aws s3 cp s3://b/k - || true; mkdir $TMPDIR/d; touch -d @0 $TMPDIR/d; aws s3 cp s3://b/a $TMPDIR/d/";
    let mut repo = Repo::scripts("", &[("a", SCRIPT), ("unfit", unfit)]);
    let hermetic = fs::read_to_string(repo.path.join("gate.toml")).unwrap();
    let live = "stage = 'l'\n[[stage]]\nname = 'l'\nlive = true\n\
        needs = { tools = ['aws'], env = ['MY_VALUE'] }\n";
    let bin = repo.scratch.path().join("made-up/bin");
    repo.write(bin.join("aws"), CLI);
    repo.prepend_path(&bin);
    repo.set_env("MY_VALUE", "LEAK of the operator");
    let file = repo.path.join("live.fakes.toml");
    // The second run finds the first one's draft, and must not be answered by it.
    for (recording, replay) in [(LEVELS[0], LEVELS[1]), (LEVELS[1], LEVELS[0])] {
        repo.write("gate.toml", format!("{hermetic}{live}"));
        let run = repo.run(&[recording, "--live", "--draft-fakes=live.fakes.toml"]);
        run.exits(0).says("lacks a rule: `aws s3 cp s3://b/k -` gave something that is not text");
        run.says("wrote into a folder");
        let draft = fs::read_to_string(&file).unwrap();
        assert!(!draft.contains("LEAK") && !draft.contains("87654321"), "{draft}");
        assert!(draft.contains("arn:aws:iam::100000000001:user/a"), "{draft}");

        repo.run(&[recording, "--live", "--draft-fakes=live.fakes.toml", "unfit"])
            .says("keeps the rules of tests that did not run whole (1)");
        repo.write("gate.toml", &hermetic);
        let run = repo.run(&[replay, "a.sh"]);
        assert_eq!(run.code, Some(0), "{draft}\n{}", run.text());
    }

    let edited = fs::read_to_string(&file).unwrap() + "# mine\n";
    repo.write(&file, &edited);
    repo.run(&["--draft-fakes=live.fakes.toml"]).exits(2).says("has been edited");
    assert_eq!(fs::read_to_string(&file).unwrap(), edited);
    repo.run(&["list", "--draft-fakes=other.toml"]).exits(2).says("--draft-fakes");
}

#[test]
fn a_call_that_nothing_answered_gets_an_outline() {
    let script = "aws ec2 create-vpc --cidr-block 10.0.0.0/16 | grep VpcId; gh pr list || true
        aws ec2 describe-vpcs --output table || true
        aws lambda invoke --function-name f out | grep Payload && exit 1 || true";
    let scripts = [("a", script.replace(';', " || true;")), ("typo", "aws ec2 create-vpk".into())];
    let repo = Repo::scripts("", &scripts.each_ref().map(|(name, text)| (*name, &**text)));
    let run = repo.run(&["--draft-fakes=missed.fakes.toml"]);
    run.exits(1).says("`aws ec2 create-vpk` would be refused by the AWS CLI");
    repo.write("a.sh", format!("#!/bin/bash\nset -e\n{script}\n"));
    repo.run(&[]).gives(&[("a.sh", "pass"), ("typo.sh", "leak")]);

    let run = repo.run(&["--draft-fakes=-", "exec", "--", "gh", "repo", "view"]);
    assert!(run.stdout.contains("args = [\"repo\", \"view\"]") && !run.stdout.contains("match"));
}

#[test]
fn a_plans_draft_has_the_steps_before_and_after_its_cases() {
    let plan = "id: p\ntitle: p\nscaffold: [gh up]\ncleanup: [gh down]\n\
        test_cases: [{name: one, inputs: {command: 'true'}, expected: {exit_code: 0}}]";
    let mut repo = Repo::with(&[
        ("p.yaml", plan),
        ("gate.toml", "[[fake]]\nprogram = 'gh'\npassthrough = true"),
    ]);
    let bin = repo.scratch.path().join("made-up/bin");
    repo.write(bin.join("gh"), "#!/bin/sh\n");
    repo.prepend_path(&bin);
    let draft = repo.run(&["plan", "p.yaml", "--draft-fakes=-"]).stdout;
    assert!(draft.contains("[\"up\"]") && draft.contains("[\"down\"]"), "{draft}");
}

#[test]
fn a_draft_keeps_the_rules_of_what_skipped_or_was_left_out_of_a_shared_process() {
    let tests = "import os, pytest\ndef test_a(): os.path.exists('off') and pytest.skip(); os.system('gh a')\n\
        def test_b(): os.system('gh b')";
    let config = "[[suite]]\nkind = 'pytest'\nsandbox = 'package'";
    let repo = Repo::with(&[("test_a.py", tests), ("gate.toml", config)]);
    let drafts = |args: &[&str]| {
        repo.run(&[&["--draft-fakes=../draft.toml"], args].concat());
        let draft = fs::read_to_string(repo.scratch.path().join("draft.toml")).unwrap();
        String::from_iter(draft.lines().filter_map(|line| line.strip_prefix("args = ")))
    };
    assert_eq!(drafts(&["exec", "--", "gh", "c"]), r#"["c"]"#);
    let all = r#"["c"]["a"]["b"]"#;
    assert_eq!(drafts(&[]), all);
    assert_eq!(drafts(&["test_b"]), all);
    repo.write("off", "");
    assert_eq!(drafts(&[]), all);
}
