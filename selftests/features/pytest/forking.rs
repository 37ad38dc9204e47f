//! A forked test gets what any test gets, and a start that a fork can't repeat gets a process for
//! each test.

use super::{LEVELS, notes, run};
use crate::support::Repo;

const HOW: &str =
    "def is_forked():\n    return b'\\0serve\\0' in open('/proc/self/cmdline', 'rb').read()\n";

const START_UP: &str = r#"import logging, os, pathlib, random, tempfile, pytest
from how import is_forked

FOLDER = pathlib.Path(tempfile.mkdtemp())
(FOLDER / "data").write_text("first\nsecond\n")
(FOLDER / "link").symlink_to("data")
(pathlib.Path.home() / ".made").write_text("home")
(pathlib.Path.home() / ".aws/credentials").unlink()
LOG = open(FOLDER / "log", "ab", buffering=0)
LOG.write(b"import;")
READERS = [open(FOLDER / "data", "rb", buffering=0) for _ in range(2)]
NAMELESS = tempfile.TemporaryFile(buffering=0)
NAMELESS.write(b"import;")
os.environ["SET_AT_IMPORT"] = "1"
random.seed(7)

@pytest.mark.parametrize("turn", range(2))
def test_start_up(turn):
    assert is_forked() and os.environ["SET_AT_IMPORT"]
    assert random.random() == random.Random(7).random()
    assert os.path.exists(os.path.expanduser("~/.made"))
    assert not os.path.exists(os.path.expanduser("~/.aws/credentials"))
    assert [reader.readline() for reader in READERS] == [b"first\n"] * 2
    LOG.write(b"test;")
    assert (FOLDER / "log").read_text() == "import;test;"
    NAMELESS.write(b"test;")
    NAMELESS.seek(0)
    assert NAMELESS.read() == b"import;test;"
    assert (FOLDER / "link").read_text() == "first\nsecond\n"
    (FOLDER / "data").write_text("spoiled")
"#;

const GUARANTEES: &str = r#"import os, resource, shutil, socket, subprocess, time, pytest
from how import is_forked

HAS_AWK = shutil.which("awk") is not None
SEEN = []

@pytest.fixture(autouse=True)
def forked(): assert is_forked()

@pytest.mark.parametrize("turn", range(2))
def test_fresh(turn):
    assert not SEEN
    SEEN.append(turn)
    for path in ["/tmp/mark", os.path.expanduser("~/mark"), "mark", "/dev/shm/mark"]:
        open(path, "x").close()

def test_process():
    lines = open("/proc/self/status").read().splitlines()
    status = dict(line.split(":\t") for line in lines if ":\t" in line)
    assert {int(status[name], 16) for name in ["CapPrm", "CapEff", "CapInh", "CapAmb"]} == {0}
    assert (os.getuid(), os.getppid(), os.getcwd(), status["NoNewPrivs"]) == (1000, 1, "/src", "1")
    assert {int(name) for name in os.listdir("/proc") if name.isdigit()} == {1, os.getpid()}
    assert resource.getrlimit(resource.RLIMIT_NPROC)[0] <= 4096
    links = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
    assert not [link for link in links
                if any(kind in link for kind in ["socket:", "mnt:", "pid:", "ipc:"])]

def test_dials():
    with pytest.raises(OSError):
        socket.create_connection(("192.0.2.1", 80))

def test_tripwire(): subprocess.run(["aws", "s3", "ls"])
def test_faked(): assert subprocess.check_output(["aws", "s3", "ls"]) == b"bucket"
def test_absent(): assert not HAS_AWK and not shutil.which("awk")
def test_present(): assert HAS_AWK

def test_leaves_a_process():
    subprocess.Popen(["sleep", "60"])
    while b"sleep" not in b"".join(open(f"/proc/{n}/cmdline", "rb").read()
                                   for n in os.listdir("/proc") if n.isdigit()):
        pass

def test_hangs(): time.sleep(60)
def test_after_a_hang(): pass
def test_fills_its_disk():
    with open("/tmp/big", "wb") as file:
        file.write(bytes(9 << 20))
"#;

const CONFIG: &str = r#"
[limits]
scratch = "8MiB"
[[override]]
match = "*::test_hangs"
timeout = "3s"
[[override]]
match = "*::test_absent"
absent = ["awk"]
[[fake]]
match = "*::test_faked"
program = "aws"
replies = [{ stdout = "bucket" }]
"#;

#[test]
fn a_forked_test_has_every_guarantee() {
    let renames =
        "import os\ndef test_renames(tmp_path):\n    os.rename('how.py', tmp_path / 'how.py')\n";
    let repo = Repo::with(&[
        ("gate.toml", CONFIG),
        ("how.py", HOW),
        ("test_a.py", GUARANTEES),
        ("test_b.py", START_UP),
        ("test_c.py", renames),
    ]);
    let run = run(&repo, &[]);
    run.exits(1).gives(&[
        ("test_a.py::test_fresh[0]", "pass"),
        ("test_a.py::test_fresh[1]", "pass"),
        ("test_a.py::test_process", "pass"),
        ("test_a.py::test_dials", "leak"),
        ("test_a.py::test_tripwire", "leak"),
        ("test_a.py::test_faked", "pass"),
        ("test_a.py::test_absent", "pass"),
        ("test_a.py::test_present", "pass"),
        ("test_a.py::test_leaves_a_process", "pass"),
        ("test_a.py::test_hangs", "timeout"),
        ("test_a.py::test_after_a_hang", "pass"),
        ("test_a.py::test_fills_its_disk", "fail"),
        ("test_b.py::test_start_up[0]", "pass"),
        ("test_b.py::test_start_up[1]", "pass"),
        ("test_c.py::test_renames", "pass"),
    ]);
    assert_eq!(run.leaks("test_a.py::test_dials"), ["network:192.0.2.1:80"]);
    assert_eq!(run.leaks("test_a.py::test_tripwire"), ["exec:aws s3 ls"]);
    assert_eq!(notes(&run, "test_a.py::test_fresh[1]"), ["write:mark"]);
    assert_eq!(notes(&run, "test_a.py::test_leaves_a_process"), ["process:sleep 60"]);
    assert!(notes(&run, "test_c.py::test_renames").iter().any(|note| note.contains("EXDEV")));
    assert!(run.test("test_a.py::test_hangs").output.contains("in test_hangs"), "{}", run.text());
    assert!(run.test("test_a.py::test_fills_its_disk").output.contains("No space left"));
}

/// What a fork could lose where there are no namespaces. Each test would spoil the next.
#[cfg(target_os = "linux")]
const CONFINED: &str = r#"import os, signal, socket, subprocess, tempfile, time, pytest
from how import is_forked

SERVER = int(os.readlink("/proc/self"))
LOCKED = tempfile.mkdtemp()
open(LOCKED + "/file", "w").close()
os.chmod(LOCKED, 0o500)
SEEN = []

@pytest.fixture(autouse=True)
def forked(): assert is_forked()

@pytest.mark.parametrize("turn", range(2))
def test_fresh(turn):
    assert not SEEN and os.listdir(LOCKED) == ["file"] and not os.access(LOCKED, os.W_OK)
    SEEN.append(turn)
    for path in [tempfile.gettempdir() + "/mark", os.path.expanduser("~/mark"), "mark"]:
        open(path, "x").close()
    os.rename("mark", "folder/mark")
    links = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
    assert not [link for link in links if "socket:" in link or "anon_inode" in link]

def test_cannot_reach_the_server():
    with pytest.raises(PermissionError):
        os.kill(SERVER, signal.SIGSTOP)
    with pytest.raises(PermissionError):
        open(f"/proc/{SERVER}/mem", "rb")

def test_cannot_read_the_host():
    with pytest.raises(PermissionError):
        os.listdir("/etc")

def test_dials():
    with pytest.raises(OSError):
        socket.create_connection(("192.0.2.1", 80))

def test_listens():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.create_connection(listener.getsockname()).close()

def test_tripwire(): subprocess.run(["aws", "s3", "ls"])
def test_faked(): assert subprocess.check_output(["aws", "s3", "ls"]) == b"bucket"
def test_leaks_late(): subprocess.Popen(["sh", "-c", "sleep 0.05; gh late"], start_new_session=True)
def test_leaves_a_process(): subprocess.Popen(["sleep", "60"], start_new_session=True)
def test_after_a_leftover(): pass
def test_crashes(): os.kill(os.getpid(), signal.SIGKILL)
def test_hangs(): time.sleep(60)
def test_after_a_hang(): pass
"#;

#[test]
#[cfg(target_os = "linux")]
fn a_forked_test_has_every_guarantee_of_confined() {
    let config = "[[override]]\nmatch = '*::test_hangs'\ntimeout = '3s'\n\
        [[fake]]\nmatch = '*::test_faked'\nprogram = 'aws'\nreplies = [{ stdout = 'bucket' }]\n";
    let mut repo = Repo::with(&[
        ("gate.toml", config),
        ("how.py", HOW),
        ("folder/file", ""),
        ("test_a.py", CONFINED),
        ("test_b.py", START_UP),
    ]);
    repo.enter_container();
    let first = run(&repo, &[]);
    first.exits(1).gives(&[
        ("test_a.py::test_fresh[0]", "pass"),
        ("test_a.py::test_fresh[1]", "pass"),
        ("test_a.py::test_cannot_reach_the_server", "pass"),
        ("test_a.py::test_cannot_read_the_host", "pass"),
        ("test_a.py::test_dials", "leak"),
        ("test_a.py::test_listens", "pass"),
        ("test_a.py::test_tripwire", "leak"),
        ("test_a.py::test_faked", "pass"),
        ("test_a.py::test_leaks_late", "leak"),
        ("test_a.py::test_leaves_a_process", "pass"),
        ("test_a.py::test_after_a_leftover", "pass"),
        ("test_a.py::test_crashes", "fail"),
        ("test_a.py::test_hangs", "timeout"),
        ("test_a.py::test_after_a_hang", "pass"),
        ("test_b.py::test_start_up[0]", "pass"),
        ("test_b.py::test_start_up[1]", "pass"),
    ]);
    assert_eq!(first.leaks("test_a.py::test_dials"), ["network:192.0.2.1:80"]);
    assert_eq!(first.leaks("test_a.py::test_leaks_late"), ["exec:gh late"]);
    assert_eq!(notes(&first, "test_a.py::test_fresh[1]"), ["write:folder/mark"]);
    assert_eq!(notes(&first, "test_a.py::test_leaves_a_process"), ["process:sleep 60"]);
    assert_eq!(notes(&first, "test_a.py::test_after_a_leftover"), [""; 0]);
    let hung = first.test("test_a.py::test_hangs");
    assert!(hung.output.contains("in test_hangs"), "{}", first.text());

    // Here the gate judges signals, and not Landlock.
    repo.force_landlock_abi(2);
    let old = run(&repo, &["test_cannot_reach", "test_leaves", "test_fresh"]);
    old.exits(0);
    assert_eq!(notes(&old, "test_a.py::test_leaves_a_process"), ["process:sleep 60"]);
}

#[test]
fn what_an_import_has_mapped_or_saved_is_right_in_each_test() {
    let mapped = r#"import ctypes, os, pytest
from how import is_forked
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
with open("data") as file:
    DATA = libc.mmap(None, ctypes.c_size_t(4), 1, 2, file.fileno(), ctypes.c_long(0))

@pytest.mark.parametrize("turn", range(2))
def test_it(turn):
    assert is_forked() and ctypes.string_at(DATA, 4) == b"good"
    with open("data", "r+") as file:
        file.write("evil")
"#;
    let saved = "import os\nclass Owner:\n    def __init__(self): self._pid = os.getpid()\n\
        OWNER = Owner()\ndef test_it(): assert OWNER._pid == os.getpid()\n";
    for test in [mapped, saved] {
        let repo = Repo::with(&[("how.py", HOW), ("data", "good"), ("test_a.py", test)]);
        for level in LEVELS {
            let run = run(&repo, &[level]);
            run.exits(0);
            // A pass at a second attempt would have a `sandbox` note.
            let mut all = run.report().tests.into_iter().flat_map(|test| test.notes);
            assert!(all.all(|note| note.target == "data"), "{}", run.text());
        }
    }
}

#[test]
fn a_start_that_cannot_be_shared_falls_on_its_own_file() {
    // Each is a file's start, and what its tests assert. Only one of a file's two tests is run.
    let table = [
        ("clean", "", "is_forked()", "pass"),
        ("leak", "subprocess.run(['gh', 'auth', 'status'])", "not is_forked()", "leak"),
        ("packet", "socket.socket().connect_ex(('192.0.2.1', 80))", "not is_forked()", "leak"),
        (
            "fake",
            "subprocess.run('gate fake add'.split(), \
                input=b'[[fake]]\\nprogram=\"gh\"\\nreplies=[{exit=0}]')",
            "subprocess.run(['gh']).returncode == 0",
            "pass",
        ),
        (
            "thread",
            "T = threading.Thread(target=time.sleep, args=[60], daemon=True); T.start()",
            "T.is_alive()",
            "pass",
        ),
        ("child", "C = subprocess.Popen(['sleep', '60'])", "C.poll() is None", "pass"),
        ("memory", "M = mmap.mmap(-1, 1)", "not is_forked()", "pass"),
        ("socket", "S = socket.socketpair()", "not is_forked()", "pass"),
        ("held", "F = open(os.environ['TMPDIR'] + '/db', 'w+')", "not is_forked()", "pass"),
        (
            "write",
            "open('made', 'w').close(); os.remove('old')",
            "is_forked() and os.path.exists('made') and not os.path.exists('old')",
            "pass",
        ),
    ];
    let repo = Repo::with(&[("how.py", HOW), ("old", "")]);
    for (name, start, check, _) in table {
        let imports =
            "import mmap, os, socket, subprocess, threading, time\nfrom how import is_forked";
        let tests = format!("def test_chosen(): assert {check}\ndef test_other(): pass");
        repo.write(format!("test_{name}.py"), format!("{imports}\n{start}\n{tests}\n"));
    }
    let names = table.map(|(name, ..)| format!("test_{name}.py::test_chosen"));
    let expected: Vec<_> =
        names.iter().zip(table).map(|(name, (.., status))| (name.as_str(), status)).collect();
    for level in LEVELS {
        let run = run(&repo, &[level, "test_chosen"]);
        run.exits(1).gives(&expected);
        assert!(
            run.report().tests.iter().all(|test| test.outcome == Some(gate_report::Outcome::Pass)),
            "{}",
            run.text()
        );
        assert_eq!(run.leaks("test_leak.py::test_chosen"), ["exec:gh auth status"]);
        assert_eq!(notes(&run, "test_write.py::test_chosen"), ["write:made", "write:old"]);
        assert_eq!(notes(&run, "test_clean.py::test_chosen"), [""; 0]);
    }
}

#[test]
fn one_files_write_at_import_is_not_anothers() {
    let writer = "open('made', 'w').close()\ndef test_it(): pass\n";
    let repo = Repo::with(&[("test_a.py", writer), ("test_b.py", "def test_it(): pass\n")]);
    let run = run(&repo, &[]);
    run.exits(0);
    assert_eq!(
        [notes(&run, "test_a.py::test_it"), notes(&run, "test_b.py::test_it")],
        [vec!["write:made"], vec![]]
    );
}

#[test]
fn a_server_that_dies_or_hangs_gives_no_false_pass() {
    let tests =
        "def test_first(): pass\ndef test_second(): assert False\ndef test_third(): assert False\n";
    let troubles = [("os._exit(0)", "fail"), ("time.sleep(60)", "timeout")];
    for (level, (trouble, second)) in LEVELS.into_iter().flat_map(|it| troubles.map(|t| (it, t))) {
        // A server waits once for each fork, so this strikes as it forks the second test.
        let start = format!(
            "import os, time\nusual, calls = os.waitpid, []\n\
                def waitpid(*args):\n    calls.append(args)\n    \
             if len(calls) == 2: {trouble}\n    return usual(*args)\nos.waitpid = waitpid\n"
        );
        let config = "[[override]]\nmatch = '*::test_second'\ntimeout = '2s'\n";
        let config = if second == "timeout" { config } else { "" };
        let repo =
            Repo::with(&[("gate.toml", config), ("conftest.py", &start), ("test_a.py", tests)]);
        let run = run(&repo, &[level]);
        run.exits(1).gives(&[
            ("test_a.py::test_first", "pass"),
            ("test_a.py::test_second", second),
            ("test_a.py::test_third", "fail"),
        ]);
        assert_eq!(run.test("test_a.py::test_third").reason.as_deref(), Some("assert False"));
    }
}

#[test]
fn a_copy_that_keeps_its_capabilities_is_not_used() {
    let start = "import sys\nserver = sys.modules.get('gate_pytest.server')\nif server:\n    \
        usual = server.set_capabilities\n    \
        server.set_capabilities = lambda effective, permitted: permitted and usual(effective, \
        permitted)\n";
    let test =
        "def test_it(): assert 'CapPrm:\\t0000000000000000' in open('/proc/self/status').read()\n";
    run(&Repo::with(&[("conftest.py", start), ("test_a.py", test)]), &[]).exits(0);
}

#[test]
fn a_lookup_at_import_leaks_for_each_test_that_has_no_rule_for_it() {
    let lookup = "import socket\ntry: socket.gethostbyname('db.test')\nexcept OSError: pass\n";
    let repo = Repo::with(&[
        ("pytest.ini", ""),
        ("conftest.py", lookup),
        ("a/test_a.py", "def test_a(): pass"),
        ("a/a.fakes.toml", "[[network]]\nhost = 'db.test'\nerror = 'no-such-host'"),
        ("b/test_b.py", "def test_b(): pass"),
    ]);
    let expected = [("a/test_a.py::test_a", "pass"), ("b/test_b.py::test_b", "leak")];
    repo.run(&["-j1"]).gives(&expected);
}
