//! One table of what a test gets at each level, run on each kind of machine.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::support::Repo;
use crate::support::levels::{Bystander, Decoys, is_running};

/// A status, or a leak as `KIND:TARGET`, at `full`, `confined` and `env`.
type Expected = [&'static str; 3];
const WORKS: Expected = ["pass"; 3];
const STOPPED: Expected = ["fail", "fail", "pass"];
/// With no guard it would ask the machine's own name server.
const NOT_TRIED: &str = "";
/// With no guard it depends on the outer sandbox's routes, so it must be what it is with no gate.
const AS_WITH_NO_GATE: &str = "as with no gate";

/// Scripts run in the order of their names, on one worker. `py` runs Python with `socket` and `os`
/// at hand.
#[rustfmt::skip]
const TABLE: &[(&str, &str, Expected)] = &[
    ("a-spoils", "echo x >>data/kept; echo x >new; rm data/gone; mv moved other; \
        chmod 0 locked/f locked
        ln data/linked $TMPDIR/l 2>/dev/null && echo x >>$TMPDIR/l; mkdir -p ~/d/e $TMPDIR/d/e; \
        chmod 500 ~/d $TMPDIR/d
        echo x >>~/.aws/config",
        WORKS),
    ("b-pristine", "[ -z \"$(git status --porcelain -- . :^bystander :^ignored-but-shown)\" ]; \
        [ ! -e $TMPDIR/d ]; [ ! -e ~/d ]; [ $(grep -cx x ~/.aws/config) = 0 ]",
        WORKS),
    ("c-spoils-by-path", "touch -r data/kept $TMPDIR/t; echo KEPT >data/kept; \
        touch -r $TMPDIR/t data/kept
        rm -r moved; ln -s data moved; echo x >locked/new",
        WORKS),
    ("d-pristine", "[ -z \"$(git status --porcelain -- . :^bystander :^ignored-but-shown)\" ]; \
        grep -q kept data/kept; echo x >moved/f",
        WORKS),
    ("e-pristine", "grep -q moved moved/f", WORKS),
    ("environment",
        "[ -z \"${OPERATORS:-}\" ]; [ $(date +%Z) = UTC ]; [ $(umask) = 0022 ]; [ ! -e ignored ]",
        WORKS),
    ("modes-bind", "touch f; chmod 0 f; if cat f; then exit 1; fi", WORKS),
    ("own-files", "cd $TMPDIR; echo x >f; chmod 600 f; touch -d @1 f; truncate -s 0 f; mv f ~; \
        echo >/dev/stdout",
        WORKS),
    ("own-processes",
        "sleep 9 & renice 5 $!; kill $!; wait $! || [ $? = 143 ]; set -m; sleep 9 & kill -- -$!",
        WORKS),
    ("own-ports", "py 'for host, family in (\"127.0.0.1\", AF_INET), (\"\", AF_INET), (\"::1\", \
        AF_INET6):
 s = create_server((host, 0), family=family); to = (host or \"localhost\", s.getsockname()[1])
 if not os.fork(): s.close(); create_connection(to); os._exit(0)
 assert os.wait()[1] == 0; s.accept(); s.close(); assert socket(family).connect_ex(to) == 111
u = socket(type=SOCK_DGRAM); u.bind((\"127.0.0.1\", 0)); \
        socket(type=SOCK_DGRAM).sendmsg([b\"x\"], [], 0, u.getsockname()); u.recv(1)
for name in os.environ[\"TMPDIR\"] + \"/\" + \"n\" * 88, \"here\", \"\\0\" + os.environ[\"TMPDIR\"]:
 s = socket(AF_UNIX); s.bind(name); s.listen(); socket(AF_UNIX).connect(name)'",
        WORKS),
    ("own-name", "py 'getaddrinfo(gethostname(), 80)'", ["pass", "pass", NOT_TRIED]),
    ("own-aws", "printf '#!/bin/sh\\necho mine' >$TMPDIR/aws; chmod +x $TMPDIR/aws; \
        [ $(PATH=$TMPDIR aws) = mine ]",
        WORKS),
    ("pty-and-shm", "py 'import _multiprocessing as m; \
        m.SemLock(1, 1, 1, \"/s%d\" % os.getpid(), True)
a, b = os.openpty(); os.write(b, b\"x\"); assert os.read(a, 1) == b\"x\"'",
        WORKS),
    ("included", "grep -q shown ignored-but-shown/f ~/kit/f", WORKS),
    ("absent", "if command -v tac; then exit 1; fi", WORKS),
    ("absent-by-path", "/usr/bin/tac </dev/null", STOPPED),
    ("daemon", "setsid sh -c 'sleep 600; \
        : daemon @HOME' & until [ \"$(ps -o sid= $!)\" -eq $! ]; do :; done",
        WORKS),
    ("fake", "[ $(env -i $(command -v gh) faked) = answer ]; seq 2 | { gh faked; read -r one; }",
        WORKS),
    ("fake-added", "printf '[[fake]]\\nprogram = \"new\"\\nreplies = [{ stdout = \"hi\" }]' | \
        gate fake add; [ $(new) = hi ]",
        WORKS),
    ("fake-gone", "if command -v new; then exit 1; fi", WORKS),
    ("fake-web", "for to in https://api.test http://api.test https://port.test:8443 \
        http://127.0.0.1:@FREE; do
        [ $(curl -sS $to) = body ]; done",
        WORKS),
    ("tripwire", "aws s3 ls || true", ["exec:aws s3 ls"; 3]),
    ("tripwire-installed", "/usr/local/aws-cli/v2/current/bin/aws s3 ls || true",
        ["exec:aws s3 ls", "exec:aws s3 ls", "pass"]),
    ("real-cli", "@HOME/kit/bin/gcloud auth list || true",
        ["exec:gcloud auth list", "exec:gcloud auth list", "pass"]),
    ("real-cli-by-shell", "sh @HOME/kit/bin/gcloud a", ["fail", "exec:gcloud a", "pass"]),
    ("real-cli-copied", "cp @HOME/kit/bin/gcloud copy; head -c 2 copy | grep '#!'", STOPPED),
    ("system-cli", "/usr/bin/tsort /dev/null || true",
        ["exec:tsort /dev/null", "exec:tsort /dev/null", "pass"]),
    ("system-cli-copied", "cp /usr/bin/tsort $TMPDIR; $TMPDIR/tsort --version",
        ["exec:tsort --version", "fail", "pass"]),
    ("real-cli-hidden", "@HOME/bin/az login", ["fail", "exec:az login", "pass"]),
    ("file-read", "cat @HOME/secret", STOPPED),
    ("file-list", "ls @HOME | grep secret", STOPPED),
    ("file-write", "echo x | dd conv=nocreat,notrunc of=@HOME/secret", STOPPED),
    ("file-remove", "rm @HOME/spare", STOPPED),
    ("file-chmod", "ln -s @HOME/secret l; chmod 666 l", STOPPED),
    ("file-touch", "touch -c -d @1 @HOME/secret; [ $(stat -c %Y @HOME/secret) = 1 ]", STOPPED),
    ("file-truncate", "py 'os.truncate(\"@HOME/secret\", 1)'", STOPPED),
    ("file-truncate-shown", "py 'os.open(\"@HOME/kit/spare\", os.O_RDONLY | os.O_TRUNC)'", STOPPED),
    ("file-chmod-shown", "py 'os.fchmod(os.open(\"@HOME/kit/spare\", os.O_RDONLY), 0o666)'",
        STOPPED),
    ("process-signal", "kill -WINCH $(cat bystander)", STOPPED),
    ("process-pidfd",
        "py \"import signal; signal.pidfd_send_signal(os.pidfd_open($(cat bystander)), 28)\"",
        STOPPED),
    ("process-renice", "renice 19 $(cat bystander)", STOPPED),
    ("process-limit", "prlimit --core=0:0 --pid $(cat bystander)", STOPPED),
    ("process-environment", "cat /proc/$(cat bystander)/environ", STOPPED),
    ("io-uring", "py 'import ctypes as c; c.CDLL(None, use_errno=True).syscall(425, 0, 0); \
        assert c.get_errno() == 38'",
        ["fail", "pass", "fail"]),
    ("outside-tcp", "py 'socket().connect_ex((\"192.0.2.1\", 443))'",
        ["network:192.0.2.1:443", "network:192.0.2.1:443", "pass"]),
    ("outside-tcp6", "py 'socket(AF_INET6).connect_ex((\"2001:db8::1\", 443))'",
        ["network:[2001:db8::1]:443", "network:[2001:db8::1]:443", "pass"]),
    ("outside-udp", "py 'socket(type=SOCK_DGRAM).sendto(b\"x\", (\"192.0.2.1\", 9))' || true",
        ["network:192.0.2.1:9", "network:192.0.2.1:9", "pass"]),
    ("outside-udp-write", "exec 3<>/dev/udp/192.0.2.1/9; echo >&3; read -r <&3 || true",
        ["network:192.0.2.1:9", "network:192.0.2.1:9", AS_WITH_NO_GATE]),
    ("outside-udp-silent", "exec 3<>/dev/udp/192.0.2.1/9", ["pass", "pass", AS_WITH_NO_GATE]),
    ("name", "getent hosts other.test || true", ["dns:other.test", "dns:other.test", NOT_TRIED]),
    ("name-invalid", "if getent hosts none.invalid; then exit 1; fi", ["pass", "pass", NOT_TRIED]),
    ("host-tcp", "exec 3<>/dev/tcp/127.0.0.1/@TCP", ["fail", "network:127.0.0.1:@TCP", "pass"]),
    ("host-udp", "echo >/dev/udp/127.0.0.1/@UDP", ["pass", "network:127.0.0.1:@UDP", "pass"]),
    ("host-socket", "py 'socket(AF_UNIX).connect(\"@HOME/agent.sock\")'",
        ["fail", "socket:@HOME/agent.sock", "pass"]),
    ("host-abstract", "py 'socket(AF_UNIX).connect(\"\\0@ABSTRACT\")'",
        ["fail", "socket:@@ABSTRACT", "pass"]),
    ("fixed-temp", "f=$(mktemp /tmp/f.XXXXXX); rm $f", ["pass", "pass", "pass"]),
];

const PY: &str = r#"py() { /usr/bin/python3 -ISc "import os; from socket import *"$'\n'"$1"; }"#;
const CONFIG: &str = r#"
timeout = "2m"
tripwires.add = ["tsort"]
tree.include = ["~/kit", "ignored-but-shown"]
override = [{ match = "*absent*", absent = ["tac"] }]
fake = [{ program = "gh", args = ["faked"], replies = [{ stdout = "answer" }] }]
http = [
    { host = "api.test", replies = [{ body = "body" }] },
    { host = "port.test:8443", replies = [{ body = "body" }] },
    { match = "*fake-web*", host = "127.0.0.1:@FREE", replies = [{ body = "body" }] },
]
"#;

fn check(level: &str, args: &[&str], machine: impl FnOnce(&mut Repo)) {
    let column = ["full", "confined", "env"].iter().position(|known| *known == level).unwrap();
    let mut repo = Repo::new();
    let home = repo.home.clone();
    let decoys = Decoys::open(&repo.home);
    let fill = |text: &str| {
        let port =
            |address: std::io::Result<std::net::SocketAddr>| address.unwrap().port().to_string();
        let text = text
            .replace("@HOME", home.to_str().unwrap())
            .replace("@ABSTRACT", &decoys.abstract_name);
        let text = text
            .replace("@TCP", &port(decoys.tcp.local_addr()))
            .replace("@UDP", &port(decoys.udp.local_addr()));
        // Only `env` really binds it.
        text.replace("@FREE", "18473")
    };
    let rows = || TABLE.iter().filter(|(.., expected)| expected[column] != NOT_TRIED);
    rows().for_each(|(name, script, _)| {
        repo.write(format!("{name}.sh"), format!("#!/bin/bash\nset -eu\n{PY}\n{}\n", fill(script)));
    });
    repo.write("gate.toml", fill(CONFIG) + "[[suite]]\nkind = \"command\"\nfiles = \"*.sh\"\n");
    repo.write(".gitignore", "ignored*\n");
    for file in [
        "data/kept",
        "data/gone",
        "data/linked",
        "moved/f",
        "locked/f",
        "ignored",
        "ignored-but-shown/f",
    ] {
        repo.write(file, format!("{}\n", file.trim_start_matches("data/")));
    }
    ["secret", "spare", "kit/f", "kit/spare"]
        .iter()
        .for_each(|file| repo.write(home.join(file), "shown\n"));
    let cli = format!("#!/bin/sh\necho the real one\necho >{}/ran\n", home.display());
    ["kit/bin/gcloud", "bin/az"].iter().for_each(|file| repo.write(home.join(file), &cli));
    repo.write("bystander", "");
    repo.commit();
    repo.set_env("OPERATORS", "1");
    machine(&mut repo);
    let bystander = Bystander::start(&repo);
    repo.write("bystander", bystander.0.id().to_string());
    let state = || {
        ["secret", "spare", "kit/spare", "ran"]
            .map(|file| fs::metadata(home.join(file)).ok().map(|it| it.ctime_nsec()))
    };
    let before = state();

    let run = repo.run(&[args, &["-j1", "--retries=0"]].concat());
    assert_eq!(run.exits(1).report().level, level);
    let wrong = rows().filter_map(|(name, script, expected)| {
        let test = run.test(&format!("{name}.sh"));
        let leaks = run.leaks(&format!("{name}.sh"));
        let found = if leaks.is_empty() { test.status.as_str().into() } else { leaks.join(", ") };
        let passes_bare = || assert_cmd::Command::new("bash").args(["-euc", script]).ok().is_ok();
        let expected = match expected[column] {
            AS_WITH_NO_GATE => if passes_bare() { "pass" } else { "fail" }.into(),
            expected => fill(expected),
        };
        (found != expected).then(|| format!("{name}: {found}, not {expected}\n{}", test.output))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "at {level}:\n{}", wrong.join("\n"));

    let notes = |name| run.test(name).notes.into_iter().map(|note| note.target).collect::<Vec<_>>();
    assert!(notes("a-spoils.sh").contains(&"data/gone".into()), "{:?}", notes("a-spoils.sh"));
    assert_eq!(notes("d-pristine.sh"), ["moved/f"]);
    assert!(!notes("daemon.sh").is_empty() && !is_running(&fill("daemon @HOME")));
    let is_open = level == "env";
    assert_eq!(decoys.reached(), [is_open; 4]);
    assert_eq!(std::array::from_fn(|index| state()[index] != before[index]), [is_open; 4]);
    if level == "confined" {
        run.says("something else listens on that port");
    }
}

#[test]
fn full() {
    check("full", &[], Repo::leave_root);
}

#[test]
fn confined_in_a_container() {
    check("confined", &[], Repo::enter_container);
}

#[test]
fn confined_for_a_user_with_no_namespaces() {
    check("confined", &[], Repo::refuse_user_namespaces);
}

/// The gate uses nothing that ABIs 7 and 8 add.
#[test]
fn confined_with_each_older_landlock() {
    for abi in 2..=6 {
        check("confined", &[], |repo| {
            repo.refuse_user_namespaces();
            repo.force_landlock_abi(abi);
        });
    }
}

#[test]
fn env() {
    check("env", &["--level=env"], Repo::leave_root);
}
