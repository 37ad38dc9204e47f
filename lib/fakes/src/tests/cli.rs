//! Faked programs: matching, replies, stdin and misses.

use std::io::Seek;
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use super::*;

#[test]
fn words_and_flags_match_as_documented() {
    let vpc = "args = ['ec2', 'create-*']";
    let cases = [
        (vpc, "aws --profile p ec2 --no-cli-pager create-vpc --region=r", true),
        (vpc, "aws --no-cli-pager ec2 create-vpc", true),
        (vpc, "aws create-vpc ec2", false),
        (vpc, "aws --profile ec2 create-vpc", false),
        (vpc, "aws ec2 describe-tags --some-name create-vpc", false),
        ("args = ['s3', 'cp', 'a', 'b']", "aws s3 cp --recursive a b", true),
        ("args = ['--version']", "aws --version", true),
        (
            "args = ['sts', '--query', 'Account']",
            "aws sts get-caller-identity --query Account",
            true,
        ),
        ("args = ['*']", "aws --version", false),
        ("args = ['image']", "docker run --rm image", true),
        ("args = ['prod']\nflags = { -n = '*' }", "kubectl -n prod get", false),
        ("args = ['-x']\nflags = { -x = false }", "tool -- -x", true),
        ("flags = { --cidr = '10.*' }", "aws ec2 x --cidr 10.0.0.0/8", true),
        ("flags = { --cidr = '10.*' }", "aws ec2 x --cidr=10.0.0.0/8", true),
        ("flags = { --cidr = '10.*' }", "aws ec2 x --cidr 192.0.2.0/24 --other 10.0", false),
        ("flags = { --tag = 'b' }", "tool --tag a --tag b", false),
        ("flags = { --port = '-1' }", "aws ec2 x --port -1", true),
        ("flags = { --dry-run = '' }", "aws ec2 x --dry-run", true),
        ("flags = { --name = '' }", "aws ec2 x --name y", false),
        ("flags = { --dry-run = true }", "aws ec2 x", false),
        ("flags = { --dry-run = false }", "aws ec2 x --dry-run", false),
    ];
    for (rule, call, matches) in cases {
        let fakes = Fixture::new(&format!(
            "[[fake]]\nprogram = '{}'\n{rule}\nreplies = [{{ exit = 1 }}]",
            call.split(' ').next().unwrap()
        ));
        assert_eq!(fakes.run(call).exit == 1, matches, "{rule} on `{call}`");
    }
}

#[test]
fn replies_come_in_order_and_the_last_repeats() {
    let fakes = Fixture::new(
        "[[fake]]\nprogram = 'aws'\nreplies = [{ aws_error = 'Throttling', message = 'Rate \
            exceeded' },
         { stdout_file = 'reply.txt', stderr = 'e', exit = 3 }]\n[[fake]]\nprogram = 'gh'",
    );
    let first = fakes.run("aws --region r rds create-db-instance");
    let expected = "\naws: [ERROR]: An error occurred (Throttling) when calling the \
        CreateDBInstance operation (reached max retries: 2): Rate exceeded\n";
    assert_eq!((first.exit, text(&first.stderr).as_str()), (254, expected));
    for _ in 0..2 {
        assert_eq!(
            fakes.run("aws"),
            Output { stdout: "from a file".into(), stderr: "e".into(), exit: 3 }
        );
    }
    assert_eq!(fakes.run("gh pr list"), Output::default());
    assert_eq!(fakes.finish().calls[3].rule.as_deref(), Some("gate.toml:5"));
}

#[test]
fn a_miss_is_neutral_and_explained() {
    let fakes = Fixture::new(
        "[[fake]]\nprogram = 'aws'\nargs = ['ec2', 'run-instances']
         [[fake]]\nprogram = 'aws'\nargs = ['ec2', 'create-vpc']\nflags = { --cidr-block = '10.*' }",
    );
    for call in [
        "aws ec2 create-vpc --cidr-block invalid",
        "aws ec2 create-vpc --cidr-block invalid",
        "aws ec2 create-vpcs",
        "gh",
    ] {
        let output = fakes.run(call);
        assert_eq!((output.exit, output.stdout.len()), (97, 0));
        let loaded = ["not found", "exist", "throttl", "invalid", "missing", "denied", "no such"];
        assert!(loaded.iter().all(|word| !text(&output.stderr).to_lowercase().contains(word)));
    }
    let findings = fakes.finish();
    assert_eq!(
        targets(&findings),
        ["aws ec2 create-vpc --cidr-block invalid", "aws ec2 create-vpcs", "gh"]
    );
    let [flag, word, other] = &findings.leaks[..] else { unreachable!() };
    let nearest = r#"gate.toml:4 (aws ec2 create-vpc): it wants --cidr-block "10.*", and the call has "invalid""#;
    assert_eq!((flag.count, flag.nearest.as_deref()), (2, Some(nearest)));
    assert!(
        word.nearest
            .as_ref()
            .unwrap()
            .starts_with("gate.toml:4 (aws ec2 create-vpc): it wants the word")
    );
    assert_eq!(other.nearest, None);
}

#[test]
fn files_in_the_arguments_are_searched_and_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::write(path("in"), "DIAGNOSE").unwrap();
    let fakes = Fixture::new(
        "[[fake]]\nprogram = 'aws'\nfile_matches = 'DIAG'\nreplies = [{ write = { position = -1, \
            body = 'last' } }]
         [[fake]]\nprogram = 'tool'\nreplies = [{ write = { flag = '--out', body_file = \
             'reply.txt' } }]",
    );
    let invoke = |body| {
        format!(
            "aws bedrock-runtime invoke-model --model-id m --body fileb://{body} {} --region r",
            path("out")
        )
    };
    assert_eq!(fakes.run(&invoke(path("other"))).exit, 97);
    assert_eq!(fakes.run(&invoke(path("in"))).exit, 0);
    assert_eq!(std::fs::read_to_string(path("out")).unwrap(), "last");
    assert_eq!(fakes.run(&format!("tool --out=file://{}", path("out"))).exit, 0);
    assert_eq!(std::fs::read_to_string(path("out")).unwrap(), "from a file");

    assert_eq!(fakes.run("tool").exit, 97);
    assert_eq!(fakes.run(&format!("tool --out {}", path("no/folder"))).exit, 97);
    let binary = OsString::from_vec(vec![b'x', 0xFF]);
    assert_eq!(fakes.run_with(&["gh".into(), binary], File::open("/dev/null").unwrap()).exit, 97);
    assert_eq!(fakes.finish().broken.len(), 2);
}

#[test]
fn stdin_from_a_late_or_large_writer_is_matched_and_logged() {
    let fakes = Fixture::new("[[fake]]\nprogram = 'doctl'\nstdin_matches = 'end$'");
    for size in [1, 300_000] {
        let (reader, mut writer) = io::pipe().unwrap();
        let writing = thread::spawn(move || {
            thread::sleep(Duration::from_millis(50));
            writer.write_all(("x".repeat(size) + "end").as_bytes())
        });
        assert_eq!(fakes.run_with(&words("doctl"), reader).exit, 0);
        writing.join().unwrap().unwrap();
    }
    let calls = fakes.finish().calls;
    assert_eq!(calls[0].stdin.as_deref(), Some("xend"));
    assert!(calls[1].stdin.as_ref().unwrap().ends_with("x… [cut]"));
}

#[test]
fn a_silent_stdin_does_not_hang() {
    let fakes = Fixture::new("[[fake]]\nprogram = 'doctl'");
    let ((pipe, _writer), (socket, _peer)) = (io::pipe().unwrap(), UnixStream::pair().unwrap());
    assert_eq!(fakes.run_with(&words("doctl"), pipe).exit, 0);
    assert_eq!(fakes.run_with(&words("doctl"), socket).exit, 0);
}

#[test]
fn stdin_is_left_for_the_next_reader() {
    let fakes = Fixture::new("[[fake]]\nprogram = 'doctl'");
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(b"one\ntwo\n").unwrap();
    file.seek(io::SeekFrom::Start(4)).unwrap();
    fakes.run_with(&words("doctl"), &file);
    assert_eq!(io::read_to_string(file).unwrap(), "two\n");

    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"two\n").unwrap();
    drop(writer);
    fakes.run_with(&words("doctl"), &reader);
    assert_eq!(
        io::read_to_string(reader).unwrap(),
        if cfg!(target_os = "linux") { "two\n" } else { "" }
    );
    assert!(fakes.finish().calls.iter().all(|call| call.stdin.as_deref() == Some("two\n")));
}

#[test]
fn a_shim_that_died_before_it_was_accepted_is_recorded() {
    let fakes = Fixture::new("");
    fakes.session.close();
    let mut frame = Vec::new();
    wire::send(
        &mut frame,
        &Request::Call {
            program: "aws".into(),
            args: vec!["s3".into()],
            has_stdin: true,
            aws_output: None,
        },
    )
    .unwrap();
    for sent in [&frame[..], &frame[..6], &[]] {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        ours.write_all(sent).unwrap();
        drop(ours);
        fakes.session.serve_call(theirs, &fakes.provided);
    }
    assert_eq!(targets(&fakes.finish()), ["aws s3", "(unreadable call)"]);
}

#[test]
fn closing_ends_delays_and_idle_connections() {
    let fakes = Fixture::new(
        "[[fake]]\nprogram = 'doctl'\nreplies = [{ delay = '50ms' }, { delay = '1m' }]",
    );
    let start = Instant::now();
    fakes.run("doctl");
    assert!(start.elapsed() >= Duration::from_millis(50));
    thread::scope(|scope| {
        scope.spawn(|| fakes.run("doctl"));
        scope.spawn(|| fakes.talk(|still_open| still_open));
        scope.spawn(|| fakes.connect(|still_open| still_open));
        thread::sleep(Duration::from_millis(20));
        fakes.session.close();
    });
    assert!(start.elapsed() < Duration::from_secs(30));
}

#[test]
fn a_shim_with_no_runner_is_a_tripwire() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(client::shim(&folder.path().join("socket"), "aws", &[]), client::TRIPWIRE_EXIT);
}
