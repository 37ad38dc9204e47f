//! What a call that no rule answers is told, and what its author is told.

use super::{all_pass, run_once, scripts};

const RULES: &str = r#"tools = ["curl"]
[[fake]]
program = "aws"
args = ["ec2", "create-vpc"]
flags = { "--cidr-block" = "192.*" }
[[fake]]
program = "aws"
args = ["s3", "ls"]
[[http]]
host = "api.llm.test"
path = "/v1/*"
body_matches = "DIAGNOSE"
[[http]]
host = "*.aws.test"
path = "/answered"
"#;

/// The script, its leak, and words of the nearest rule.
const MISSES: [(&str, &str, &str); 10] = [
    (
        "aws --region r ec2 create-vpc --cidr-block other",
        "exec:aws --region r ec2 create-vpc --cidr-block other",
        "gate.toml:2 (aws ec2 create-vpc): it wants --cidr-block \"192.*\", \
             and the call has \"other\"",
    ),
    (
        "aws s3 rb s3://b",
        "exec:aws s3 rb s3://b",
        r#"gate.toml:6 (aws s3 ls): it wants the word "ls" after "s3""#,
    ),
    (r#"gh api 'a "b" \c [d]*'"#, r#"exec:gh api a "b" \c [d]*"#, ""),
    ("gcloud --version", "exec:gcloud --version", ""),
    ("curl -fs https://api.lm.test/", "dns:api.lm.test", "gate.toml:9"),
    (
        "curl -fs -d other https://api.llm.test/v1/chat",
        "http:POST api.llm.test/v1/chat",
        "finds no `DIAGNOSE`",
    ),
    (
        "curl -fs https://api.llm.test/v2/chat?a=b",
        "http:GET api.llm.test/v2/chat",
        r#"it wants the path "/v1/*""#,
    ),
    (
        "curl -fs --aws-sigv4 aws:amz:us-east-1:sts -u decoy:decoy -d Action=GetCallerIdentity \
            https://sts.aws.test/",
        "http:POST sts.aws.test/ (sts GetCallerIdentity)",
        "gate.toml:13",
    ),
    (
        "curl -fs --aws-sigv4 aws:amz:us-east-1:dynamodb -u decoy:decoy -d {} \
         -H 'X-Amz-Target: DynamoDB_20120810.PutItem' https://db.aws.test/",
        "http:POST db.aws.test/ (dynamodb PutItem)",
        "gate.toml:13",
    ),
    (
        "curl -fs --aws-sigv4 aws:amz:us-east-1:s3 -u decoy:decoy https://b.aws.test/key",
        "http:GET b.aws.test/key (s3)",
        "gate.toml:13",
    ),
];

#[test]
fn a_miss_names_the_nearest_rule_and_gives_one_that_works() {
    let names: Vec<_> = (0..MISSES.len()).map(|index| format!("miss{index}")).collect();
    let tests: Vec<_> =
        names.iter().zip(MISSES).map(|(name, (script, ..))| (name.as_str(), script)).collect();
    let run = run_once(&scripts(RULES, &tests));
    run.exits(1).says(MISSES[0].2);
    for (name, (_, leak, nearest)) in names.iter().zip(MISSES) {
        assert_eq!(run.leaks(&format!("{name}.sh")), [leak]);
        let found = run.test(&format!("{name}.sh")).leaks.remove(0);
        assert!(found.nearest.as_deref().unwrap_or_default().contains(nearest), "{found:#?}");
        assert!(found.rule.is_some(), "{found:#?}");
    }

    // As a person would copy them: from the terminal, with their indent.
    let text = run.text();
    let pasted = text.split("add to gate.toml:\n").skip(1).flat_map(|rest| {
        rest.lines().take_while(|line| line.starts_with("      ")).map(|line| format!("{line}\n"))
    });
    all_pass(
        &run_once(&scripts(&format!("{RULES}{}", pasted.collect::<String>()), &tests)),
        &tests,
    );
}

#[test]
fn a_missed_caller_hears_nothing_that_it_could_misread() {
    let script = r#"
neutral='gate: call stopped by the test sandbox; see the report'
is "$(aws s3 rb 'not found' 2>&1 >/dev/null || echo $?)" "$neutral"$'\n97'
is "$(curl -sS -w '%{http_code}' https://api.llm.test/missing)" "$neutral"$'\n403'"#;
    let run = run_once(&scripts(RULES, &[("swallows", script)]));
    run.gives(&[("swallows.sh", "leak")]);
    assert_eq!(run.json["tests"][0]["outcome"], "pass", "{}", run.text());
}
