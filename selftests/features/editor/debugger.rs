//! `gate debug`, with the real dlv, gdb, pdb and debugpy.

use std::io::Write;
use std::net::TcpStream;
use std::process::Stdio;

use regex::Regex;

use super::{LEVELS, MANIFEST, Started, run_tool, tool};
use crate::features::ginkgo::suite;
use crate::features::go::source;
use crate::support::{Repo, Run};

/// The test's own fake, and a limit that a debugger must not have.
const CONFIG: &str = r#"
[[fake]]
match = "*chosen*"
program = "aws"
replies = [{ stdout = "from a fake" }]
[[override]]
match = "*chosen*"
timeout = "1ms"
"#;
/// Takes a prompt, the lines to type at it with `;` between them, and the command.
const TYPIST: &str = r#"
import os, pty, sys
prompt, lines, *command = sys.argv[1:]
lines, seen = lines.split(";"), b""
def read(screen):
    global seen
    data = os.read(screen, 4096)
    seen += data
    if lines and prompt.encode() in seen.rpartition(b"\n")[2] and b"\n" in seen:
        os.write(screen, lines.pop(0).encode() + b"\r")
        seen = b""
    return data
command = ["sh", "-c", 'stty rows 200 cols 200; exec timeout --foreground 300 "$@"', "sh", *command]
sys.exit(os.waitstatus_to_exitcode(pty.spawn(command, read)))
"#;
/// Attaches as an editor does, stops at line 4 of a file of the checkout, and prints `answer`.
const EDITOR: &str = r#"
import json, socket, sys
address, local, remote = sys.argv[1:]
host, port = address.split(":")
link = socket.create_connection((host, int(port)), timeout=300).makefile("rwb")
def send(command, **arguments):
    body = json.dumps(dict(seq=1, type="request", command=command, arguments=arguments)).encode()
    link.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    link.flush()
def until(name):
    while True:
        size = int(link.readline().split()[1])
        message = json.loads(link.read(size + 2))
        if name in (message.get("event"), message.get("command")):
            return message.get("body")
send("initialize", adapterID="python", pathFormat="path", linesStartAt1=True)
send("attach", pathMappings=[dict(localRoot=local, remoteRoot=remote)])
until("initialized")
send("setBreakpoints", source=dict(path=local + "/test_a.py"), breakpoints=[dict(line=4)])
until("setBreakpoints")
send("configurationDone")
thread = until("stopped")["threadId"]
send("stackTrace", threadId=thread)
send("evaluate", expression="answer", frameId=until("stackTrace")["stackFrames"][0]["id"])
print(until("evaluate")["result"])
send("continue", threadId=thread)
until("terminated")
"#;

fn on_a_terminal(repo: &Repo, level: &str, prompt: &str, lines: &str) -> Run {
    let gate = ["gate", level, "debug", "chosen"];
    run_tool(repo, &[&["/usr/bin/python3", "-c", TYPIST, prompt, lines], &gate[..]].concat())
}

/// Starts `--listen`, and returns it with the address and the two paths that it gives.
fn listening(repo: &Repo, level: &str) -> (Started, [String; 3]) {
    let mut gate = Started::new(repo, &[level, "debug", "chosen", "--listen=0"]);
    let line = Regex::new(r"Attach to (127\.0\.0\.1:\d+), and map (.*) to (.*)").unwrap();
    let said = line.captures(&gate.until("Attach to")).unwrap().extract().1.map(String::from);
    // Another address of loopback would answer too, if it listened on all of the host's.
    TcpStream::connect(said[0].replace("127.0.0.1", "127.0.0.2")).unwrap_err();
    (gate, said)
}

/// A container, which may be this one, has these read-only.
fn with_kernel_settings(mode: &str) -> String {
    format!(
        "for it in /proc/{{sys,irq,sysrq-trigger}}; do [[ -e $it ]] || continue
        mount --bind $it $it; mount -o remount,bind,{mode} $it; done; exec \"$@\""
    )
}

fn with_input(repo: &Repo, words: &[&str], input: &str) -> Run {
    let mut command = tool(repo, words);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    Run::new(&child.wait_with_output().unwrap(), None)
}

#[test]
fn dlv_stops_in_a_go_test_or_a_spec_and_takes_a_client() {
    let repo = suite(
        r#"func TestSuite(t *testing.T) { RunSpecs(t, "Suite") }
var _ = It("is a spec", func() {
	answer := 6 * 7
	fmt.Println("got", answer)
})"#,
    );
    let test = r#"func Test_chosen(t *testing.T) {
	text, _ := exec.Command("aws", "s3", "ls").Output()
	answer := string(text)
	exec.Command("gh", answer[:4]).Run() // the source
}"#;
    repo.write("b/b_test.go", source("b", test));
    repo.write("gate.toml", CONFIG);
    for level in LEVELS {
        on_a_terminal(&repo, level, "(dlv) ", "next;next;next;print answer;continue;exit")
            .says("// the source")
            .says("\"from a fake\"")
            .says("gh from")
            .exits(1);

        let (mut gate, [address, checkout, known_as]) = listening(&repo, level);
        assert_eq!(checkout, repo.path.to_str().unwrap());
        let lines = format!("break {known_as}/b/b_test.go:5\ncontinue\nprint answer\nexit\n");
        let client = ["dlv", "connect", "--allow-non-terminal-interactive", &address];
        with_input(&repo, &client, &lines).says("\"from a fake\"");
        gate.finish().exits(0);
    }
    let lines = "clear 1\nbreak a_test.go:5\ncontinue\nprint answer\ncontinue\nexit\n";
    with_input(&repo, &["gate", "debug", "is a spec"], lines).exits(0).says(" 42\n").says("got 42");
}

#[test]
fn gdb_stops_in_a_rust_test_whatever_its_profile_and_takes_a_client() {
    let test = r#"#[test]
fn chosen() {
    let answer = String::from_utf8(std::process::Command::new("aws").args(["s3", "ls"]).output().unwrap().stdout).unwrap();
    let length = answer.len();
    println!("{length}"); // the source
}"#;
    let profile =
        "[lib]\ndoctest = false\n[profile.test]\ndebug = false\nstrip = true\nopt-level = 3\n";
    let manifest = format!("{MANIFEST}{profile}");
    let mut repo =
        Repo::with(&[("Cargo.toml", &manifest), ("src/lib.rs", test), ("gate.toml", CONFIG)]);
    for level in LEVELS {
        on_a_terminal(&repo, level, "(gdb) ", "advance lib.rs:5;print answer;continue;quit")
            .says("// the source")
            .says("= \"from a fake\"")
            .exits(0);

        if level == LEVELS[1] && nix::unistd::geteuid().is_root() {
            repo.as_root_of_its_own(&with_kernel_settings("rw"));
            repo.run(&[level, "debug", "chosen", "--listen=0"]).exits(3).says("drop --listen");
            repo.as_root_of_its_own(&with_kernel_settings("ro"));
            let write = [level, "exec", "--", "sh", "-c", "echo name >>/proc/self/comm"];
            repo.run(&write).exits(2).says("Permission denied");
        }
        let (mut gate, [address, checkout, known_as]) = listening(&repo, level);
        let lines = format!(
            "set substitute-path {known_as} {checkout}\nset remotetimeout 60\n\
             target remote {address}\nbreak lib.rs:5\ncontinue\nprint length\ncontinue\n"
        );
        with_input(&repo, &["gdb", "--quiet", "--nx"], &lines)
            .says("// the source")
            .says("$1 = 11");
        gate.finish().exits(0).says("1 passed");
    }
}

#[test]
fn pdb_stops_in_a_python_test_and_debugpy_takes_a_client() {
    let test = "import subprocess\ndef test_chosen():\n    \
        answer = subprocess.getoutput('aws s3 ls')  # the source\n    assert answer\n";
    let repo = Repo::with(&[("test_a.py", test), ("gate.toml", CONFIG)]);
    for level in LEVELS {
        on_a_terminal(&repo, level, "(Pdb) ", "next;p answer;continue")
            .says("# the source")
            .says("'from a fake'")
            .never_says("gate:{")
            .exits(0);

        let (mut gate, [address, checkout, known_as]) = listening(&repo, level);
        run_tool(&repo, &["python3", "-c", EDITOR, &address, &checkout, &known_as])
            .exits(0)
            .says("'from a fake'");
        gate.finish().exits(0).says("1 passed");
    }
}

#[test]
fn only_gdbserver_may_write_in_proc_at_confined() {
    let test = "def test_chosen():\n    try: open('/proc/self/comm', 'r+'); answer = 'open'\n    \
        except PermissionError: answer = 'closed'\n    assert answer\n";
    let mut repo = Repo::with(&[("test_a.py", test)]);
    if nix::unistd::geteuid().is_root() {
        repo.as_root_of_its_own(&with_kernel_settings("ro"));
    }
    let (mut gate, [address, checkout, known_as]) = listening(&repo, LEVELS[1]);
    run_tool(&repo, &["python3", "-c", EDITOR, &address, &checkout, &known_as]).says("'closed'");
    gate.finish().exits(0);
}

#[test]
fn what_cannot_be_debugged_is_refused_with_its_cause() {
    let repo = Repo::scripts("", &[("one", ""), ("two", "")]);
    repo.run(&["debug", "one"]).exits(2).says("no debugger for such a test");
    repo.run(&["debug", ".sh"]).exits(2).says("2 tests match");
    repo.run(&["debug", "three"]).exits(4);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    repo.run(&["debug", "one", "--listen", &port]).exits(2).says("can't listen on 127.0.0.1");
}
