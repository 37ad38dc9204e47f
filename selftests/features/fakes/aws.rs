//! Calls to `aws` are held to the API's model, and a reply may be the API's response. The finer
//! points are tested in `lib/aws`, and against the real CLI by `./check.sh aws`.

use super::{all_pass, run_once, scripts};

const RULES: &str = r#"tools = ["curl"]
[[fake]]
program = "aws"
args = ["ec2", "create-vpc"]
name = "vpc"
replies = [{ json.Vpc = { State = "pending", VpcId = "vpc-1" } }]
[[fake]]
program = "aws"
args = ["ec2", "create-subnet"]
after = "vpc"
[[fake]]
program = "aws"
args = ["ec2", "describe-*"]
replies = [{ json_file = "vpcs.json" }]
[[fake]]
program = "aws"
args = ["ec2", "delete-vpc"]
replies = [{ aws_error = "DependencyViolation", message = "in use" }]
[[fake]]
program = "aws"
args = ["ec2", "create-novelty"]
check = false
replies = [{ json = '{"Novelty": {"Id": "n-1"}}' }]
[[fake]]
program = "aws"
args = ["s3", "cp"]
replies = [{ aws_error = "AccessDenied" }]
[[fake]]
program = "aws"
args = ["lambda", "invoke"]
replies = [{ write = { position = -1, body = "written" } }]
[[fake]]
program = "gh"
replies = [{ json = [{ number = 1 }] }]
[[http]]
host = "api.test"
replies = [{ json = { at = 2030-01-02T03:04:05Z } }, { json = '"text"' }]
"#;
const VPCS: &str = "\u{feff}{\"Vpcs\": [\r\n{\"VpcId\": \"vpc-1\", \"IsDefault\": true},\r\n\
    {\"VpcId\": \"vpc-2\", \"Tags\": [{\"Key\": \"Name\", \"Value\": \"web\"}]}]}\r\n";

const RESPONSES: &str = r#"
is "$(aws ec2 create-vpc --cidr 10.0.0.0/16 --query Vpc.VpcId)" '"vpc-1"'
is "$(aws ec2 describe-vpcs --query 'Vpcs[].VpcId' --output text)" $'vpc-1\tvpc-2'
is "$(AWS_DEFAULT_OUTPUT=text aws ec2 describe-vpcs --query 'Vpcs[0].IsDefault')" True
is "$(aws --output yaml ec2 describe-vpcs --query 'Vpcs[1]')" \
    $'Tags:\n- Key: Name\n  Value: web\nVpcId: vpc-2'
is "$(aws ec2 describe-vpcs --query 'Vpcs[?Tags[?Value==`web`]] | [0].{Z: VpcId, A: State}')" \
    $'{\n    "Z": "vpc-2",\n    "A": null\n}'
is "$(aws ec2 create-novelty --colour red --query Novelty.Id --output text)" n-1
is "$(gh pr list)" '[{"number":1}]'
is "$(curl -s -w ' %{content_type} ' api.test api.test)" \
    '{"at":"2030-01-02T03:04:05Z"} application/json "text" application/json '"#;

const FAILURES: &str = r#"
is "$(aws ec2 delete-vpc --no-such-flag 2>&1 || echo $?)" $'\naws: [ERROR]: An error occurred '\
$'(DependencyViolation) when calling the DeleteVpc operation: in use\n254'
is "$(aws s3 cp a s3://b/ 2>&1 || echo $?)" 'upload failed: ./a to s3://b/a An error occurred '\
$'(AccessDenied) when calling the PutObject operation: AccessDenied\n1'"#;

const FILES: &str = r#"
echo '[{"ResourceType": "vpc"}]' >"$TMPDIR/tags"
aws ec2 create-vpc --tag-specifications "file://$TMPDIR/tags"
echo '{"Wrong": 1}' | aws ec2 create-vpc --cli-input-json file:///dev/stdin"#;

/// A script that swallows the error, the call's exit code, and words of the test's one fault.
const WRONG: [(&str, &str, i32, &str); 8] = [
    (
        "flag",
        "aws ec2 create-vpc --cidr-blok x 2>$TMPDIR/e || grep -q 'Unknown options: --cidr-blok, x' \
         $TMPDIR/e; aws ec2 create-vpc --cidr-blok x || true",
        252,
        "gate.toml:2 (aws ec2 create-vpc) can't answer `aws ec2 create-vpc --cidr-blok x`: the AWS \
         CLI would refuse it: there is no flag `--cidr-blok`; did you mean `--cidr-block`? (if it \
         is newer",
    ),
    ("operation", "aws ec2 describe-vpc || true", 252, "did you mean `describe-vpcs`?"),
    (
        "in-file",
        "echo '[{\"Tag\": []}]' >$TMPDIR/f; aws ec2 create-vpc --tag-spec file://$TMPDIR/f || true",
        252,
        "TagSpecifications[0]: \"Tag\"; did you mean `Tags`?",
    ),
    ("no-file", "aws ec2 create-vpc --cli-input-json file://gone || true", 252, "No such file"),
    (
        "unwritten",
        "aws lambda invoke $TMPDIR/out || [[ ! -e $TMPDIR/out ]]",
        252,
        "required: --function-name",
    ),
    ("query", "aws ec2 describe-vpcs --query 'length(Vpc)' || true", 255, "In function length()"),
    (
        "member",
        "aws ec2 describe-subnets || true",
        97,
        "`aws ec2 describe-subnets` never returns `Vpcs`",
    ),
    ("format", "aws ec2 describe-vpcs --output yaml-stream || true", 97, "give it as `stdout`"),
];

#[test]
fn a_call_is_judged_and_answered_as_the_real_cli_would() {
    let right = [("responses", RESPONSES), ("failures", FAILURES), ("files", FILES)];
    let others = [
        ("order", "aws ec2 create-vpc --cidr-blok x || aws ec2 create-subnet --vpc-id v"),
        ("missed", "aws sqs create-queue --queu-name q || true"),
    ];
    let wrong = WRONG.map(|(name, script, ..)| (name, script));
    let repo = scripts(RULES, &[&right[..], &others, &wrong].concat());
    repo.write("vpcs.json", VPCS);
    let run = run_once(&repo);
    run.exits(1).says(WRONG[0].3);
    for (name, _) in right {
        let test = run.test(&format!("{name}.sh"));
        assert_eq!(test.status.as_str(), "pass", "{test:#?}");
    }
    for (name, _, exit, words) in WRONG {
        let test = run.test(&format!("{name}.sh"));
        let seen = (test.status.as_str(), test.outcome.unwrap().as_str(), test.calls[0].exit);
        assert_eq!(seen, ("fail", "pass", Some(exit)), "{test:#?}");
        assert!(matches!(&test.broken[..], [fault] if fault.contains(words)), "{test:#?}");
    }
    assert!(run.test("order.sh").broken[1].contains("must be called after `vpc` has succeeded"));
    let nearest = run.test("missed.sh").leaks.remove(0).nearest.unwrap();
    assert!(nearest.ends_with("did you mean `--queue-name`?"), "{nearest}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_call_is_judged_at_level_confined_too() {
    let (name, script, _, words) = WRONG[2];
    let repo = scripts(RULES, &[("files", FILES), (name, script)]);
    repo.write("vpcs.json", VPCS);
    let run = repo.run(&["--level=confined", "--retries=0"]);
    run.gives(&[("files.sh", "pass"), ("in-file.sh", "fail")]).says(words);
}

#[test]
fn a_wrong_response_is_exit_2_with_its_line() {
    let table = [
        ("json.Vpc.VpcID = 'v'", "never returns `Vpc.VpcID`; did you mean `VpcId`?"),
        ("json.Vpc.OwnerId = 1", "returns `Vpc.OwnerId` as a string, and this has a JSON number"),
        ("json = '[]'", "returns its response as an object"),
        ("json = '{\"Vpc\": }'", "`json` is not JSON: expected value at line 1 column 9"),
        ("json = 1", "a string of JSON, a table or an array"),
        ("json_file = 'runs.sh'", "\"runs.sh\" is not JSON"),
        ("json_file = 'deep.json'", "nested more than 128 deep"),
        ("json = '{}', json_file = 'deep.json'", "remove one"),
        ("json = '{}', stdout = ''", "only one of `json`, `stdout` and `aws_error`"),
    ];
    let tests = [("runs", "")];
    let repo = scripts("", &tests);
    repo.write("deep.json", "[".repeat(10_000) + &"]".repeat(10_000));
    let rule = |reply: &str| {
        format!(
            "[[fake]]\nprogram = 'aws'\nargs = ['ec2', 'create-vpc']\nreplies = [{{ {reply} }}]\n"
        )
    };
    for (reply, words) in table {
        repo.write("a.fakes.toml", rule(reply));
        repo.run(&[]).exits(2).says("a.fakes.toml:4: ").says(words);
    }
    repo.write("a.fakes.toml", "[[fake]]\nprogram = 'gh'\ncheck = false");
    repo.run(&[]).exits(2).says("a.fakes.toml:3: only calls to `aws` are checked");
    repo.write("a.fakes.toml", rule(table[0].0) + "check = false");
    all_pass(&run_once(&repo), &tests);
}

#[test]
fn a_ban_on_what_the_cli_lacks_is_exit_2() {
    let table = [
        ("args = ['ec2', 'delete-vcp']", "did you mean `delete-vpc`?"),
        ("args = ['ec2', 'delete-vpc']\nflags.--vpcid = 'v'", "did you mean `--vpc-id`?"),
        ("args = ['s3', 'rm', '--recursve']", "did you mean `--recursive`?"),
        ("args = ['ec2', 'delete-vcp']\ncheck = false", ""),
        ("args = ['ec2', 'delete-vpc', '--vpc=v', '--reg*']\nflags.--profile = 'p'", ""),
        ("args = ['ec2', 'wait', 'vpc-exists', '--vpc-ids']", ""),
        ("args = ['ec2', '--region', 'r']", ""),
        ("args = ['ec2', 'instance-terminated']", ""),
        ("args = ['s3', 's3://prod']", ""),
    ];
    let repo = scripts("", &[]);
    for (keys, error) in table {
        repo.write("gate.toml", format!("[[fake]]\nprogram = 'aws'\ntimes = 0\n{keys}"));
        repo.exec("true").exits(if error.is_empty() { 0 } else { 2 }).says(error);
    }
}
