//! How an answer and a ban each read the same call.

use super::*;
use crate::cli::args::CliCall;
use crate::question::Question;

/// Which of the two a call matches.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Matches {
    Both,
    Ban,
    Answer,
    Neither,
}
use Matches::{Answer, Ban, Both, Neither};

fn check(start: &str, keys: &str, call: impl Fn(&Fixture)) -> Matches {
    let is_broken = |times: &str| {
        let fakes = Fixture::new(&format!("{start}\n{keys}\n{times}"));
        call(&fakes);
        !fakes.finish().broken.is_empty()
    };
    match (!is_broken("times = { min = 1 }"), is_broken("times = 0")) {
        (true, true) => Both,
        (false, true) => Ban,
        (true, false) => Answer,
        (false, false) => Neither,
    }
}

fn check_calls(cases: &[(&str, &str, Matches)]) {
    let wrong = cases.iter().filter_map(|(keys, call, wanted)| {
        let line: Vec<String> = call.split(' ').map(String::from).collect();
        let ask = |fakes: &Fixture| {
            drop(fakes.session.state.ledger().answer(&CliCall::new(&line[0], &line[1..])))
        };
        // A failure may answer any call, and rules must read even one that the AWS CLI would refuse.
        let start = format!("[[fake]]\nprogram = '{}'\nreplies = [{{ exit = 1 }}]", line[0]);
        let found = check(&start, keys, ask);
        (found != *wanted).then(|| format!("{keys} on `{call}`: {found:?}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn lists_are_read_as_the_program_reads_them() {
    let one = "flags = { --ids = 'a' }";
    let two = "flags = { --ids = ['a', 'b'] }";
    check_calls(&[
        (one, "aws ec2 x --ids a", Both),
        (one, "aws ec2 x --ids=a", Both),
        (one, "aws ec2 x --ids a b", Ban),
        (one, "aws ec2 x --ids b a c", Ban),
        (one, "aws ec2 x --ids b --other a", Neither),
        (one, "aws ec2 x --ids=b a", Neither),
        (one, "aws ec2 x --ids a --ids b", Ban),
        (one, "aws ec2 x --ids b --ids a", Both),
        (one, "aws ec2 x --ids a --id b", Ban),
        (one, "aws ec2 x --id a", Ban),
        (one, "aws ec2 x --ids-more a", Neither),
        (one, r#"aws ec2 x --ids ["a"]"#, Both),
        (one, r#"aws ec2 x --ids ["b","\u0061"]"#, Ban),
        (one, r#"aws ec2 x --ids {"k":"\u0061"}"#, Ban),
        (one, "aws ec2 x --ids Name=n,Values=[b,a]", Ban),
        (one, "aws ec2 x --ids ab,ba", Neither),
        (one, r#"aws ec2 x --cli-input-json {"Ids":["a"]}"#, Ban),
        (one, r#"aws ec2 x --cli-input-json {"Ids":["b"]}"#, Neither),
        (one, r#"aws ec2 x --cli-input-json {"Other":["a"]}"#, Neither),
        (one, "aws s3api get-object --ids a out", Both),
        (one, "aws s3api get-object --ids b a", Neither),
        (one, "aws s3 cp --ids a from to", Both),
        ("args = ['x', 'out']\nflags = { --ids = 'a' }", "aws new x --ids a out", Both),
        ("args = ['x', 'b']", "aws new x --ids a b c", Neither),
        (one, "az vm delete --ids a b", Ban),
        (one, "az --ids a vm", Both),
        (one, "tool --ids a --ids b", Ban),
        (one, "tool --ids a --ids a", Both),
        (one, "aws ec2 x --ids a a", Ban),
        (one, "tool --ids a run", Both),
        (one, "tool --ids b a", Ban),
        (one, "tool --ids b,a", Ban),
        (one, "tool -ids a", Ban),
        (one, "tool --id a", Neither),
        (one, "tool -- --ids a", Neither),
        ("flags = { --ids = 'k=v' }", "tool --ids j=u,k=v", Ban),
        ("flags = { --ids = '' }", "tool --ids=a,,b", Neither),
        ("flags = { --ids = '' }", "tool", Neither),
        ("flags = { --ids = '' }", "tool --ids word", Both),
        (two, "aws ec2 x --ids a b --region r", Both),
        (two, r#"aws ec2 x --ids ["a","b"]"#, Both),
        (two, "aws ec2 x --ids b a", Ban),
        (two, "aws ec2 x --ids a b c", Ban),
        (two, "aws ec2 x --ids b", Ban),
        (two, "aws ec2 x --ids a,b", Ban),
        (two, "aws ec2 x --ids a --ids b", Ban),
        (two, "aws ec2 x --ids c", Neither),
        (two, "aws s3 cp --ids a b", Ban),
        (two, "tool --ids a --ids=b", Both),
        (two, "tool --ids a,b", Both),
        (two, "tool --ids a b", Both),
        (two, "tool --ids a c", Ban),
        ("flags = { --ports = ['1', '2'] }", "aws ec2 x --ports [1,2]", Both),
    ]);
}

#[test]
fn flags_may_stand_anywhere_and_be_spelled_in_many_ways() {
    let profile = "args = ['sts', 'get-*']\nflags = { --profile = 'dev' }";
    let pods = "args = ['get', 'pods']\nflags = { -n = 'x' }";
    let remove = "args = ['s3', 'rm', 's3://prod']";
    let on = "flags = { --dry-run = true }";
    let off = "flags = { --dry-run = false }";
    check_calls(&[
        (profile, "aws --profile dev sts get-caller-identity", Both),
        (profile, "aws sts --profile dev get-caller-identity", Both),
        (profile, "aws --prof dev sts get-caller-identity", Ban),
        ("args = ['dev']", "aws --prof dev sts x", Neither),
        ("args = ['a']", "aws ec2 x --deb a b", Both),
        ("args = ['ec2', 'x']", "aws --odd ec2 --odder x", Both),
        (pods, "kubectl -n x get pods", Both),
        (pods, "kubectl get pods -nx", Ban),
        (pods, "kubectl get pods -ny", Neither),
        (pods, "kubectl --namespace x get pods", Ban),
        (pods, "tool --namespace x get pods", Neither),
        (pods, "kubectl --context x get pods", Neither),
        (pods, "kubectl -n y get pods x", Neither),
        ("flags = { --namespace = 'x' }", "helm -n x list", Ban),
        ("flags = { --namespace = 'x' }", "tool --namespace y x", Neither),
        ("args = ['x']", "tool --namespace x", Neither),
        ("args = ['x']\nflags = { --rm = '' }", "tool --rm x", Both),
        ("args = ['a']", "aws ec2 x --no-wait a b", Both),
        ("args = ['a']", "aws ec2 x --dry-run a b", Both),
        ("flags = { -f = true }", "tool -rf x", Ban),
        ("flags = { -f = true }", "tool --info", Neither),
        ("flags = { -rf = true }", "tool -arf", Neither),
        (remove, "aws s3 rm --recursive s3://prod", Both),
        (remove, "aws s3 rm --recur s3://prod", Both),
        (remove, "aws s3 rm --exclude s3://prod", Neither),
        (on, "tool --dry-run", Both),
        (on, "tool --dry-run=true", Both),
        (on, "tool --dry-run=false", Ban),
        (on, "aws ec2 x --dry-run --no-dry-run", Ban),
        (on, r#"aws ec2 x --cli-input-json {"DryRun":true}"#, Ban),
        (on, "tool --other", Neither),
        (off, "tool", Both),
        (off, "tool --dry-run", Neither),
        (off, "tool --dry-run=false", Ban),
        (off, "aws ec2 x --dry", Ban),
    ]);
}

#[test]
fn flags_spelled_among_the_words_are_read_alike() {
    let apart = "args = ['x', '--ids', 'a']";
    let joined = "args = ['x', '--ids=a']";
    let exact = "args = ['get', '-n', '*']\nexact = true";
    check_calls(&[
        (apart, "aws ec2 x --ids a", Both),
        (apart, "aws ec2 x --ids=a", Both),
        (apart, "aws ec2 x --ids a b", Ban),
        (apart, "aws ec2 x --ids b a c", Ban),
        (apart, "aws ec2 x --ids b", Neither),
        (apart, "aws ec2 x --other a", Neither),
        (apart, "tool --ids a x", Ban),
        (joined, "aws ec2 x --ids a", Both),
        (joined, "aws ec2 x --ids b a", Ban),
        (joined, "aws ec2 x --ids=b", Neither),
        ("args = ['--ids', 'a', 'b']", "aws ec2 x --ids a b", Both),
        ("args = ['--name', 'a', 'b']", "tool --name a b", Both),
        ("args = ['--name', 'a', 'b']", "tool --name=a b", Both),
        ("args = ['--name', 'b']", "tool --name a --name b", Both),
        ("args = ['-x', 'a', 'a']", "tool -x a", Ban),
        ("args = ['a', 'a']", "tool a", Neither),
        ("args = ['--force', 'a']", "tool --force b a", Both),
        ("args = ['--force', '--force']", "tool --force", Ban),
        ("args = ['--del*']", "tool --delete", Both),
        ("args = ['--', 'a']", "tool -- a", Both),
        ("args = ['*']", "tool --", Neither),
        (exact, "kubectl get -n x", Both),
        (exact, "kubectl get -n x y", Neither),
        (exact, "kubectl put -n x", Neither),
    ]);
}

#[test]
fn a_ban_reads_values_out_of_files() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let call = |flag: &str, path: &std::path::Path| {
        let line = format!("aws ec2 x {flag} file://{}", path.display());
        check("[[fake]]\nprogram = 'aws'", "flags = { --ids = 'a' }", |fakes| {
            drop(fakes.run(&line))
        })
    };
    let cases = [
        ("--ids", r#"["b", "a"]"#, Ban),
        ("--ids", r#"["b"]"#, Neither),
        ("--ids b --other", r#"["a"]"#, Neither),
        ("--cli-input-yaml", "Ids:\n  - a\n", Ban),
        ("--cli-input-yaml", "Ids: a\n", Ban),
        ("--cli-input-yaml", "Ids: b\n", Neither),
    ];
    for (flag, text, wanted) in cases {
        std::fs::write(&file, text).unwrap();
        assert_eq!(call(flag, file.path()), wanted, "{flag} {text}");
    }
    std::fs::write(&file, "a").unwrap();
    let joined = format!("aws ec2 x --ids=file://{}", file.path().display());
    assert_eq!(
        check("[[fake]]\nprogram = 'aws'", "flags = { --ids = 'a' }", |fakes| drop(
            fakes.run(&joined)
        )),
        Ban
    );
    assert_eq!(
        [call("--ids", "/dev/zero".as_ref()), call("--ids", "/dev/null".as_ref())],
        [Ban, Neither]
    );
}

#[test]
fn a_ban_reads_a_request_as_a_server_would() {
    let path = "path = '/v1/prod'";
    let header = "headers = { X-Env = 'prod' }";
    let cases = [
        (path, "/v1/prod", "", "", Both),
        (path, "/v1/pr%6Fd", "", "", Ban),
        (path, "//v1/./x/../prod/", "", "", Ban),
        (path, "/v1/prods", "", "", Neither),
        ("path = '/v1/*'", "/%761/a", "", "", Ban),
        ("path = '/v1/*'", "/v2/a", "", "", Neither),
        ("path = '/v1/'", "/v1", "", "", Ban),
        ("path = '/b?delete'", "/b?delete=", "", "", Ban),
        ("path = '/*x'", "/b?x", "", "", Neither),
        ("method = 'get'", "/", "", "", Neither),
        ("method = '*'", "/", "", "", Both),
        (header, "/", "X-Env: prod\r\n", "", Both),
        (header, "/", "X-Env: dev, Prod\r\n", "", Ban),
        (header, "/", "X-Env: dev\r\nX-Env: prod\r\n", "", Ban),
        (header, "/", "", "", Neither),
        ("query_matches = 'a:b c'", "/?q=a%3Ab+c", "", "", Ban),
        ("query_matches = 'a.b'", "/?q=a+b", "", "", Both),
        ("query_matches = 'a%3A'", "/?q=a%3A", "", "", Both),
        ("body_matches = 'a:b'", "/", "", "q=a%3Ab", Ban),
        ("body_matches = '<b>'", "/", "", r#"{"q": "\u003cb\u003e"}"#, Ban),
        ("body_matches = 'secret'", "/", "Content-Encoding: gzip\r\n", "x", Ban),
        ("body_matches = 'secret'", "/", "Content-Encoding: identity\r\n", "x", Neither),
        (path, "/other", "Content-Encoding: gzip\r\n", "x", Neither),
        (path, "/v1/prod", "Content-Length: 7\r\n", "", Ban),
    ];
    for (keys, target, headers, body, wanted) in cases {
        let length = body.len();
        let request = format!(
            "POST {target} HTTP/1.1\r\nHost: a.test\r\n{headers}Content-Length: {length}\r\n\r\n\
                {body}"
        );
        assert_eq!(
            check("[[http]]\nhost = 'a.test'", keys, |fakes| drop(fakes.http(&request))),
            wanted,
            "{keys}\n{request}"
        );
    }
}

#[test]
fn an_offered_rule_leaves_out_the_global_flags_of_aws() {
    let line =
        ["--profile", "dev", "ec2", "stop", "--no-cli-pager", "--ids", "a"].map(String::from);
    let rule = CliCall::new("aws", &line).suggestion().unwrap();
    assert!(rule.contains("args = [\"ec2\", \"stop\"]\nflags = { \"--ids\" = \"a\" }\n"), "{rule}");
}

#[test]
fn an_offered_rule_answers_only_what_was_seen() {
    let cases = [
        ("aws --profile dev sts get-caller-identity", "aws --profile dev ec2 delete-vpc"),
        ("aws --version", "aws ec2 delete-vpc --version"),
        ("gh", "gh repo delete"),
        ("aws configure", "aws configure set region r"),
        ("aws ec2 delete-vpc --vpc-id v --dry-run", "aws ec2 delete-vpc --vpc-id v"),
        ("aws ec2 stop-instances --instance-ids a", "aws ec2 stop-instances --instance-ids a b"),
        ("aws ec2 stop-instances --instance-ids a b", "aws ec2 stop-instances --instance-ids a c"),
        ("aws s3 rm s3://tmp/*", "aws s3 rm s3://tmp/all"),
        ("kubectl -n x get pods", "kubectl -n x delete pods"),
        ("docker ps", "docker rm ps"),
        ("gcloud beta compute instances list", "gcloud beta compute instances delete"),
    ];
    for (seen, other) in cases {
        let line: Vec<String> = seen.split(' ').map(String::from).collect();
        let fakes = Fixture::new(&CliCall::new(&line[0], &line[1..]).suggestion().unwrap());
        assert_eq!([fakes.run(seen).exit, fakes.run(other).exit], [0, 97], "{seen}");
    }
    for (seen, other) in
        [("/b?tagging", "/b"), ("/b", "/b?delete"), ("/?Action=List", "/?Action=Delete")]
    {
        let fakes = Fixture::new("");
        fakes.post("a.test", seen, "");
        let fakes = Fixture::new(&fakes.finish().leaks.remove(0).rule.unwrap());
        assert_eq!(
            [seen, other].map(|path| fakes.post("a.test", path, "").starts_with("HTTP/1.1 200")),
            [true, false]
        );
    }
}
