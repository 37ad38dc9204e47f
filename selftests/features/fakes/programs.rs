//! Faked programs: what they match and print, where they are, and whose state they share.

use super::{all_pass, calls, run_once, scripts};

const RULES: &str = r#"
[[fake]]
match = "*::contract*"
program = "aws"
args = ["ec2", "create-vpc"]
flags = { "--cidr-block" = "192.*" }
replies = [{ aws_error = "Throttling" }, { stdout = "{}", stderr = "", exit = 0 }]

[[fake]]
program = "aws"
args = ["bedrock-runtime", "invoke-model"]
file_matches = "DIAGNOSE"
replies = [{ write = { position = -1, body_file = "reply.txt" } }]

[[fake]]
program = "aws"
check = false
replies = [{ stdout = "broad" }]

[[fake]]
program = "mycloud"
args = ["streams"]
replies = [{ stdout = "out", stderr = "err", exit = 7 },
           { stdout_file = "reply.txt", stderr_file = "reply.txt" }]

[[fake]]
program = "mycloud"
args = ["save"]
replies = [{ write = { flag = "--to", body = "saved" } }]

[[fake]]
program = "mycloud"
args = ["slow"]
replies = [{ delay = "1h" }]

[[fake]]
program = "mycloud"
stdin_matches = "kind: Pod"
replies = [{ stdout = "pod" }]

[[fake]]
program = "mycloud"
replies = [{ stdout = "broad" }]

[[fake]]
program = "kubectl"
replies = [{ stdout = "broad" }]

[[fake]]
program = "tac"
replies = [{ stdout = "broad" }]
"#;

const CONTRACT: &str = r#"
aws --profile p ec2 --no-cli-pager --region r create-vpc --cidr-block 192.0.2.0/24 \
    >/tmp/out 2>/tmp/err || code=$?
is "$code:$(cat /tmp/out /tmp/err)" \
    $'254:\naws: [ERROR]: An error occurred (Throttling) when calling the CreateVpc operation'\
' (reached max retries: 2): Throttling'
is "$(aws ec2 create-vpc --cidr-block=192.0.2.0/24 2>&1; echo .)" '{}.'
is "$(aws ec2 create-vpc --instance-tenancy default --cidr-block 192.0.2.0/24)" '{}'
is "$(aws create-vpc ec2 --cidr-block 192.0.2.0/24)" broad
is "$(aws ec2 create-vpc --cidr-block other)" broad
is "$(aws ec2 create-vpc)" broad
is "$(aws ec2 --profile create-vpc --cidr-block 192.0.2.0/24)" broad"#;

const REPLIES: &str = r#"
mycloud streams >/tmp/out 2>/tmp/err || code=$?
is "$code $(cat /tmp/out) $(cat /tmp/err)" '7 out err'
mycloud streams >/tmp/out 2>/tmp/err
cmp /tmp/out reply.txt
cmp /tmp/err reply.txt
cd /tmp
mycloud save --to=relative
is "$(cat relative)" saved
echo DIAGNOSE >request
aws bedrock-runtime invoke-model --model-id m --body fileb://request answer --profile p
cmp answer /src/reply.txt
timeout 1 mycloud slow || code=$?
is "$code" 124"#;

const STDIN: &str = r#"
is "$(echo 'kind: Pod' | mycloud apply)" pod
is "$(echo 'kind: Job' | mycloud apply)" broad
is "$({ seq 100000; echo 'kind: Pod'; } | mycloud apply)" pod
seq 3 >/tmp/list
is "$(while read -r _; do aws; done </tmp/list)" broadbroadbroad
is "$(seq 3 | while read -r _; do aws; done)" broadbroadbroad"#;

/// A tripwire, a program that no machine has, an optional tool, and one of the system's.
const PLACES: &str = r#"
for name in aws mycloud kubectl tac; do
    is "$($name 2>&1)" broad
    is "$(env -i $name 2>&1)" broad
    is "$(env -i /bin/sh -c $name 2>&1)" broad
    for folder in /bin /usr/bin /usr/local/bin /opt/homebrew/bin \
        /usr/local/aws-cli/v2/current/bin; do
        is "$(cd /; env -i $folder/$name 2>&1)" broad
    done
done"#;

#[test]
fn a_fake_matches_replies_and_is_found_as_the_contract_says() {
    let unmatched = r#"is "$(aws ec2 create-vpc --cidr-block 192.0.2.0/24)" broad"#;
    let tests = [
        ("contract", CONTRACT),
        ("unmatched", unmatched),
        ("replies", REPLIES),
        ("stdin", STDIN),
        ("places", PLACES),
    ];
    let mut repo = scripts(RULES, &tests);
    repo.write("reply.txt", b"not text: \xff\0\r\n");
    repo.leave_root();
    all_pass(&run_once(&repo), &tests);
}

#[test]
fn state_is_shared_by_a_tests_processes_and_by_no_other_test() {
    let replies: Vec<_> =
        (1..=24).map(|number| format!(r#"{{ stdout = "{number}\n" }}"#)).collect();
    let rules =
        format!("[[fake]]\nprogram = 'doctl'\ntimes = 24\nreplies = [{}]", replies.join(", "));
    let script = r#"
is "$(gate fake calls)" ''
is "$(for _ in {1..12}; do doctl "$0" & env -i /usr/bin/doctl "$0" & done | sort -n)" "$(seq 24)""#;
    let tests = ["a", "b", "c", "d"].map(|name| (name, script));
    let run = scripts(&rules, &tests).run(&["-j", "2", "--retries", "0"]);
    all_pass(&run, &tests);
    for (name, _) in tests {
        assert_eq!(calls(&run, &format!("{name}.sh")), vec![format!("doctl ./{name}.sh"); 24]);
    }
}

#[test]
fn an_added_program_answers_everywhere_and_is_gone_for_the_next_test() {
    // Whichever runs first on the one worker, the others start from what it left.
    let script = r#"
is "$(command -v novel kubectl)" ''
is "$(seq 2 | tac | xargs)$(seq 2 | /usr/bin/tac | xargs)" '2 12 1'
[[ ! -e /usr/bin/novel ]]
for name in novel kubectl tac doctl; do
    add "[[fake]]
         program = '$name'
         replies = [{ stdout = 'added' }]"
    is "$($name)$(env -i $name)$(/usr/bin/$name)$(/usr/local/bin/$name)" addedaddedaddedadded
done"#;
    let tests = ["a", "b", "c"].map(|name| (name, script));
    let mut repo = scripts("", &tests);
    all_pass(&repo.run(&["-j", "1", "--retries", "0"]), &tests);
    repo.leave_root();
    repo.set_env("XDG_CACHE_HOME", repo.home.join("second-cache"));
    all_pass(&repo.run(&["-j", "1", "--retries", "0"]), &tests);
}

#[test]
fn each_row_of_a_table_scripts_its_own_replies() {
    let rules =
        "[[fake]]\nprogram = 'doctl'\nreplies = [{ stdout = 'first' }, { stdout = 'later' }]";
    let script = r#"
is "$(doctl before)" first
cd /tmp
for row in one two; do
    gate fake reset
    printf $row >reply
    add "fake = [{ program = 'doctl', args = ['row'], times = 1, replies = [
        { stdout_file = 'reply' }] }]"
    is "$(doctl row 'a b')$(doctl other)" "${row}first"
    is "$(gate fake calls | sed 's/,"exit".*/}/')" '{"program":"doctl","args":["row","a b"]}
{"program":"doctl","args":["other"]}'
done
gate fake reset
is "$(doctl row)" first"#;
    let run = run_once(&scripts(rules, &[("rows", script)]));
    run.gives(&[("rows.sh", "pass")]);
    let row = ["doctl row a b", "doctl other"];
    assert_eq!(
        calls(&run, "rows.sh"),
        [&["doctl before"][..], &row, &row, &["doctl row"]].concat()
    );
}

#[test]
fn gate_fake_outside_a_test_says_where_it_works() {
    let repo = crate::support::Repo::new();
    // When a gate runs this very test, the call is inside one.
    let (code, said) =
        gate_sandbox::paths::service_socket().map_or((2, "only inside a test"), |_| (0, ""));
    repo.assert(&["fake", "calls"]).code(code).stderr(predicates::str::contains(said));
}
