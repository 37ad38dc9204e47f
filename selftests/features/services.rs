//! Real servers beside a test. Most of these use a made-up one.
#![cfg(target_os = "linux")]

mod drafts;
mod passthrough;
mod recipes;

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::support::Repo;

const LEVELS: [&str; 2] = ["--level=full", "--level=confined"];

/// `server PORT` answers each line with how many it has had, and obeys some.
const SERVER: &str = r#"#!/usr/bin/python3 -IS
import os, socket, subprocess, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
subprocess.Popen(["setsid", "sleep", "98.76"])
print("the server is up", flush=True)
count = 0
while True:
    client = listener.accept()[0]
    order = client.makefile().readline().strip()
    count += bool(order)
    if order == "die":
        print("the server gives up", flush=True)
        os._exit(7)
    elif order == "leak":
        socket.socket().connect_ex(("192.0.2.1", 80))
        subprocess.run(["aws", "s3", "ls"])
    elif order == "reset":
        count = 0
    if order:
        client.sendall(f"{count}\n".encode())
    client.close()
"#;
const ASK: &str = "#!/bin/bash\nexec 3<>/dev/tcp/127.0.0.1/${2:-$PORT} && echo $1 >&3 && cat <&3\n";
const COUNTS: &str = "test $(./ask a) = 1; test $(./ask b) = 2";
const DIES: &str = "./ask die; while ./ask a | grep -q .; do :; done; sleep 0.2";

fn with_server(config: &str, scripts: &[(&str, &str)]) -> Repo {
    let repo = Repo::scripts(config, scripts);
    repo.write("server", SERVER);
    repo.write("ask", ASK);
    repo
}

#[test]
fn each_test_has_its_own_server_on_a_port_that_the_host_has_too() {
    let hosts = TcpListener::bind("127.0.0.1:0").unwrap();
    hosts.set_nonblocking(true).unwrap();
    let port = hosts.local_addr().unwrap().port();
    let config = format!(
        r#"deny = ["process"]
        [[service]]
        name = "fixed"
        match = ["with-", "a-typo"]
        run = ["./server", "{port}"]
        ready = {{ port = {port} }}
        env = {{ PORT = "{port}" }}
        "#
    );
    let scripts = [
        ("with-a", COUNTS),
        ("with-b", COUNTS),
        ("with-a-death", DIES),
        ("with-a-leak", "./ask leak"),
        ("with-a-signal", "kill -SEGV $$"),
        ("with-its-group", "trap '' TERM; kill 0; test $(./ask a) = 1"),
        ("without", "test -z \"${PORT:-}${GATE_SERVICES:-}\""),
    ];
    let repo = with_server(&config, &scripts);
    for level in LEVELS {
        let run = repo.run(&[level, "--retries=0", "-j2"]);
        run.exits(1).gives(&[
            ("with-a.sh", "pass"),
            ("with-b.sh", "pass"),
            ("with-a-death.sh", "fail"),
            ("with-a-leak.sh", "leak"),
            ("with-a-signal.sh", "fail"),
            ("with-its-group.sh", "pass"),
            ("without.sh", "pass"),
        ]);
        let death = run.test("with-a-death.sh");
        assert_eq!(death.reason.unwrap(), "service fixed exited 7 during the test");
        run.says("the server gives up").says("SIGSEGV").says("`a-typo` matches no test");
        assert_eq!(run.leaks("with-a-leak.sh"), ["exec:aws s3 ls", "network:192.0.2.1:80"]);
    }
    assert!(hosts.accept().is_err(), "a test reached the host's server");

    // With no guard, the test would take the host's server for its own.
    let run = repo.run(&["--level=env", "--retries=0", "with-b"]);
    run.exits(1).says(&format!("service fixed can't have port {port}, which is taken"));
}

#[test]
fn a_service_that_never_gets_ready_is_red_and_its_test_does_not_run() {
    let config = r#"timeout = "1s"
        [[service]]
        name = "exits"
        match = "exits"
        run = ["sh", "-c", "echo bad option; exit 2", "{port}"]
        [[service]]
        name = "daemon"
        match = "daemon"
        run = ["sh", "-c", "sleep 9 &", "{port}"]
        [[service]]
        name = "deaf"
        match = "deaf"
        run = ["sleep", "9"]
        ready = { port = 4000, timeout = "1200ms" }
        [[service]]
        name = "unwell"
        match = "unwell"
        run = ["sleep", "9"]
        ready = { run = ["sh", "-c", "echo no quorum; exit 1"], timeout = "500ms" }
        [[service]]
        name = "missing"
        match = "missing"
        run = ["./nowhere", "{port}"]
        [[service]]
        name = "unprepared"
        match = "unprepared"
        prepare = ["sh", "-c", "echo no schema; exit 1"]
        run = ["./server", "{port}"]
        [[service]]
        name = "leaky"
        match = "leaky"
        prepare = ["sh", "-c", "aws s3 ls; true"]
        run = ["./server", "{port}"]
        [[service]]
        name = "unreset"
        match = "unreset"
        run = ["./server", "{port}"]
        reset = ["sh", "-c", "echo no such table; exit 3"]
        [[service]]
        name = "slow"
        match = ["slow", "hangs"]
        run = ["sh", "-c", "sleep 1.2; exec ./server {port}"]
    "#;
    let table = [
        ("exits", "service exits exited 2 before it was ready", "bad option"),
        ("daemon", "it must stay in the foreground", "its log is empty"),
        ("deaf", "was not ready after 1s 200ms: nothing listens on port 4000", ""),
        ("unwell", "was not ready after 500ms: `ready` exited 1", "no quorum"),
        ("missing", "service missing could not start: ./nowhere", ""),
        ("unprepared", "service unprepared: `prepare` failed", "no schema"),
        ("leaky", "exec: aws s3 ls", "`prepare` leaked"),
        ("unreset", "service unreset was not reset: `reset` exited 3", "no such table"),
    ];
    let mut scripts: Vec<_> = table.iter().map(|(name, ..)| (*name, "echo it ran")).collect();
    scripts.extend([("slow", "true"), ("hangs", "sleep 9")]);
    let run = with_server(config, &scripts).run(&["--retries=0", "-j4"]);
    run.exits(1);
    for (name, reason, log) in table {
        let test = run.test(&format!("{name}.sh"));
        assert!(test.status.is_red() && test.output.is_empty(), "{test:?}");
        assert!(test.reason.as_ref().unwrap().contains(reason), "{test:?}");
        assert!(test.broken[0].contains(log), "{test:?}");
    }
    assert_eq!(run.test("slow.sh").status.as_str(), "pass");
    assert_eq!(run.test("hangs.sh").status.as_str(), "timeout");
}

#[test]
fn a_service_with_reset_starts_once_and_only_its_tests_reach_it() {
    let config = r#"
        [[service]]
        name = "kept"
        match = "with"
        run = ["sh", "-c", "exec ./server {port}"]
        ready = { port = 4000 }
        reset = ["./ask", "reset"]
        env = { PORT = "{port}" }
    "#;
    let scripts = [
        ("1-with", COUNTS),
        ("2-apart", "if ./ask a 4000; then exit 1; fi"),
        ("3-with", COUNTS),
        ("4-with-a-leak", "./ask leak"),
        ("5-with", COUNTS),
        ("6-with-a-death", DIES),
        ("7-with", COUNTS),
    ];
    let repo = with_server(config, &scripts);
    for level in LEVELS {
        let run = repo.run(&[level, "--retries=0", "-j1", "--debug"]);
        run.exits(1).gives(&[
            ("1-with.sh", "pass"),
            ("2-apart.sh", "pass"),
            ("3-with.sh", "pass"),
            ("4-with-a-leak.sh", "leak"),
            ("5-with.sh", "pass"),
            ("6-with-a-death.sh", "fail"),
            ("7-with.sh", "pass"),
        ]);
        run.says("service kept exited 7 during the test");
        assert_eq!(run.leaks("4-with-a-leak.sh"), ["exec:aws s3 ls", "network:192.0.2.1:80"]);
        let run = repo.run(&[level, "-j1", "--debug", "with.sh"]);
        assert_eq!(run.exits(0).stderr.matches("service kept starts").count(), 1, "{}", run.stderr);
    }
    repo.run(&["--level=env", "-j2", "1-with", "3-with"]).exits(0);
}

#[test]
fn prepared_files_are_kept_until_the_tree_changes_and_no_test_changes_them() {
    let config = r#"
        [[service]]
        name = "files"
        prepare = ["./prepare", "{dir}"]
        run = ["sleep", "99"]
        ready = { run = ["test", "-x", "{dir}/closed/program"] }
        env = { DATA = "{dir}" }
    "#;
    let repo = Repo::with(&[("gate.toml", config)]);
    let prepare = "#!/bin/sh -e\ncp schema $1; cd $1; date +%N >made; ln -s schema link\n\
        mkdir closed; cp /bin/true closed/program; chmod 555 closed\n";
    repo.write("prepare", prepare);
    let look = |level| {
        let script = "cd $DATA; cat made link; stat -c %a closed; echo spoilt >schema";
        let run = repo.run(&[level, "exec", "--", "sh", "-ec", script]);
        run.exits(0).stdout.split_whitespace().map(String::from).collect::<Vec<_>>()
    };
    for level in LEVELS {
        repo.write("schema", "one\n");
        let first = look(level);
        assert_eq!(first[1..], ["one", "555"]);
        assert_eq!(look(level), first);
        repo.write("schema", "two\n");
        let second = look(level);
        assert_eq!(second[1], "two");
        repo.commit();
        assert_ne!(look(level), second, "it may have asked git");
    }
}

#[test]
fn host_port_opens_one_port_to_its_tests_and_is_a_hole() {
    let open = TcpListener::bind("127.0.0.1:0").unwrap();
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = open.local_addr().unwrap().port();
    let config = format!(
        "[[service]]\nname = 'ci'\nmatch = 'with'\nhost_port = {port}\nenv.PORT = '{{port}}'"
    );
    let refused = |port| format!("if ./ask a {port}; then exit 1; fi");
    let scripts = [
        ("with", "test $(./ask a) = a".into()),
        ("with-another", refused(other.local_addr().unwrap().port())),
        ("apart", refused(port)),
    ];
    let repo = with_server(&config, &scripts.each_ref().map(|(name, text)| (*name, &**text)));
    let server = std::thread::spawn(move || {
        for mut client in open.incoming().flatten() {
            let mut line = [0; 2];
            match client.read_exact(&mut line) {
                Ok(()) if line == *b"q\n" => return,
                Ok(()) => client.write_all(&line).unwrap(),
                Err(_) => {}
            }
        }
    });
    for (level, closed) in LEVELS.into_iter().zip(["pass", "leak"]) {
        let run = repo.run(&[level]);
        run.gives(&[("with.sh", "pass"), ("with-another.sh", closed), ("apart.sh", closed)]);
        assert_eq!(run.report().holes, [format!("port:{port}")]);
    }
    repo.run(&["isolation", "--poison=local-databases", "with.sh"]).exits(0);

    std::net::TcpStream::connect(("127.0.0.1", port)).unwrap().write_all(b"q\n").unwrap();
    server.join().unwrap();
    let run = repo.run(&["with.sh"]);
    run.exits(3).says(&format!("service ci needs a server on this machine's port {port}"));
}

#[test]
fn pytest_plans_the_shell_and_the_proof_get_services() {
    let config = r#"
        [[service]]
        name = "db"
        run = ["./server", "5432"]
        ready = { port = 5432 }
        env = { PORT = "5432" }
        [[suite]]
        kind = "pytest"
        [[suite]]
        kind = "plan"
        path = "plan.yaml"
    "#;
    let repo = with_server(config, &[("script", COUNTS)]);
    let test = "import os, pytest, subprocess\nPORT = os.environ['PORT']\n\
        @pytest.mark.parametrize('n', [1, 2])\n\
        def test_a(n): assert subprocess.check_output(['./ask', 'a', PORT]) == b'1\\n'\n";
    repo.write("test_a.py", test);
    let plan = "id: p\ntest_cases:\n  - name: case\n    inputs: { command: ./ask a }\n    \
        expected: { stdout_equals: '1' }\n";
    repo.write("plan.yaml", plan);
    repo.commit();
    for level in LEVELS {
        let all = ["script.sh", "test_a.py::test_a[1]", "test_a.py::test_a[2]", "case"]
            .map(|name| (name, "pass"));
        repo.run(&[level]).exits(0).gives(&all);
        let mut shell = assert_cmd::Command::from_std(repo.command(&[level, "shell", "script"]));
        let shell = shell.write_stdin("echo answer $(./ask a)\n").assert().success();
        shell.stdout(predicates::str::contains("answer 1"));
    }
    let run = repo.run(&["isolation", "--strict", "--poison=local-databases", "script"]);
    run.exits(0);

    repo.write("server", "#!/bin/sh\necho broken\nexit 1\n");
    repo.run(&["--retries=0", "case"]).exits(1).says("service db exited 1 before it was ready");
}

#[test]
fn a_service_that_can_not_work_is_refused() {
    let table = [
        ("", "needs `run`"),
        ("run = []", "command is empty"),
        ("run = ['sleep 9']", "goes to no shell"),
        ("run = ['sleep', '9']", "nothing says when"),
        ("run = ['sleep', '9']\nready = { port = 0 }", "nonzero"),
        ("run = ['sleep', '9']\nready = { port = 80 }", "below 1024"),
        ("run = ['sleep']\nready.run = ['true']\nreset = ['true']", "only by its port"),
        ("run = ['sleep', '{port}']\nreset = ['true']\nenv.A = '{dir}'", "can't see the {dir}"),
        ("host_port = 5432\nreset = ['true']", "already running"),
        ("host_port = 1\n[[service]]\nname = 'a'\nhost_port = 2", "already a service named `a`"),
    ];
    let repo = Repo::new();
    for (keys, error) in table {
        repo.write("gate.toml", format!("[[service]]\nname = 'a'\n{keys}\n"));
        repo.exec("true").exits(2).says(error);
    }
    repo.write("gate.toml", "[[service]]\nname = 'a'\nrun = ['no-such-server', '{port}']\n");
    repo.exec("true").exits(3).says("gate.toml:3: a service runs no-such-server, which is not on");
}
