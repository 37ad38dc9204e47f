"""The benchmarks: `python3 selftests/bench GATE SCRATCH [NAME...]`. docs/performance.md has the method."""

import functools
import itertools
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from fixtures import cargo_tests, command_suite, go_tests, plain_files, repository
from forks import forks
from image import image
from measure import Contender, judge, judge_memory, medians, peak, verdict, watch
from results import cache
from services import postgres
from sizes import overrides, regexes

GATE, SCRATCH = Path(sys.argv[1]), Path(sys.argv[2])
BUBBLEWRAP = shlex.split("bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp")
GO_TEST = ["go", "test", "-count=1", "-p=2", "./..."]
LINUX_SANDBOX = shutil.which("linux-sandbox", path=f"{os.environ['PATH']}:/usr/share/bazel")


def gate(folder: Path, *args: str) -> Contender:
    """One that runs every test."""
    return Contender([GATE, "-j", "2", "--no-cache", *args], folder)


def each(folder: Path, lines: list[str], *argv: str, jobs: int = 1) -> Contender:
    """Starts a process for each line."""
    return Contender(["xargs", "-L1", f"-P{jobs}", *argv], folder, stdin="\n".join(lines))


def go() -> None:
    folder = repository(SCRATCH / "go-500", go_tests(10, 50))
    go_test = Contender(GO_TEST, folder)
    subprocess.run(["go", "test", "-c", "-o", f"{SCRATCH}/go-500-bin/", "./..."], cwd=folder, check=True)
    tests = [f"{SCRATCH}/go-500-bin/p{p}.test -test.v -test.run=^Test{t}$" for p in range(10) for t in range(50)]
    bare = Contender(
        [
            "bash",
            "-c",
            'for p in {0..9}; do grep "/p$p.test" "$0" | cut -d" " -f2- | xargs -L1 -P2 "$1/p$p.test"; done',
            SCRATCH / "go-500-tests",
            SCRATCH / "go-500-bin",
        ],
        folder,
    )
    (SCRATCH / "go-500-tests").write_text("\n".join(tests))
    times = medians(11, gate=gate(folder), go=go_test, bwrap=each(folder, tests, *BUBBLEWRAP, jobs=2), bare=bare)
    judge("500 Go tests : `go test -count=1`", times["gate"], times["go"], 0.7)
    judge("500 Go tests : a bubblewrap each", times["gate"], times["bwrap"], 0.5)
    judge("500 Go tests : a bare process each", times["gate"], times["bare"], 1.6)
    judge_memory("500 Go tests: memory", peak(watch(gate(folder))[1]), 64)

    edited, ours = folder / "p3/edit.go", gate(folder)
    ours.before = go_test.before = lambda: edited.write_text(f'package p\n\nvar Edit = "{os.urandom(8).hex()}"\n')
    times = medians(21, gate=ours, go=go_test)
    edited.unlink()
    judge("The same after editing one package : `go test -count=1`", times["gate"], times["go"], 1.0)


def litter() -> None:
    """A test that leaves a file behind costs the next one a new rootfs."""
    files = go_tests(10, 50, "Litter()")
    source = 'package p\n\nimport "os"\n\nfunc Litter() { os.WriteFile(os.TempDir()+"/litter", nil, 0o600) }\n'
    folder = repository(SCRATCH / "go-litter", {**files, **{f"p{index}/litter.go": source for index in range(10)}})
    times = medians(11, gate=gate(folder), go=Contender(GO_TEST, folder))
    judge("500 Go tests that each leave a file : `go test -count=1`", times["gate"], times["go"], None)


def launch() -> None:
    count = 1000
    many = repository(SCRATCH / "true-1001", command_suite('["/bin/true"]', count + 1))
    lines = ["x"] * count
    rivals = {"bare": each(many, lines, "/bin/true"), "bubblewrap": each(many, lines[:200], *BUBBLEWRAP, "/bin/true")}
    if LINUX_SANDBOX:
        rivals["linux-sandbox"] = each(many, lines[:200], LINUX_SANDBOX, "-N", "-H", "-e", "/tmp", "--", "/bin/true")
    alone = [str(GATE), "--no-cache", "-j", "1"]
    times = medians(5, many=Contender(alone, many), one=Contender([*alone, "00000"], many), **rivals)
    ours = (times["many"] - times["one"]) / count
    judge("One launch : a bare one", ours, times["bare"] / count, 2.5)
    for rival in list(rivals)[1:]:
        judge(f"One launch : {rival}", ours, times[rival] / 200, 1 / 3)
    if not LINUX_SANDBOX:
        print("| One launch : linux-sandbox | | | | | not measured: install Debian's bazel-bootstrap |")


def start() -> None:
    small = repository(SCRATCH / "go-500", go_tests(10, 50))
    times = medians(21, gate=gate(small, "exec", "--", "true"), bwrap=Contender([*BUBBLEWRAP, "true"], small))
    judge("`gate exec -- true` : one bubblewrap", times["gate"], times["bwrap"], 5.0)
    large = repository(SCRATCH / "files-50000", plain_files(50_000))
    times = medians(11, gate=gate(large, "exec", "--", "true"), git=Contender(["git", "status"], large))
    judge("Start-up among 50,000 files : `git status`", times["gate"], times["git"], 2.0)


def scale() -> None:
    seconds = {}
    for packages, most in (10, 64), (100, 256):
        folder = repository(SCRATCH / f"go-{packages * 500}", go_tests(packages, 500))
        gate(folder, "list").run()
        seconds[packages], samples = watch(gate(folder))
        judge_memory(f"{packages * 500:,} Go tests: memory", peak(samples), most)
    judge("Time for a test, among 50,000 : among 5,000", seconds[100] / 50_000, seconds[10] / 5000, 1.15)


def race() -> None:
    folder = repository(SCRATCH / "go-100", go_tests(1, 100))
    ours = medians(3, gate=gate(folder, "--race"))["gate"]
    judge("100 Go tests with `--race` : a second's sleep each, on two workers", ours, 50, 0.1)


def fakes() -> None:
    rules = "".join(
        f'[[fake]]\nprogram = "aws"\nargs = ["ec2", "{verb}"]\nreplies = [{{ stdout = "{{}}" }}]\n'
        for verb in [*(f"verb-{index}" for index in range(99)), "create-vpc"]
    )
    folder = repository(SCRATCH / "fakes", {"gate.toml": rules})
    unchecked = repository(SCRATCH / "fakes-unchecked", {"gate.toml": rules + "check = false\n"})
    count = 1000
    loop = ["exec", "--", "sh", "-c", 'seq "$0" | xargs -L1 "$@"']
    tags = "ResourceType=vpc,Tags=[{Key=Name,Value=web}]"
    call = ["/usr/bin/aws", "ec2", "create-vpc", "--tag-specifications", tags, "--query", "Vpc.VpcId", "--cidr-block"]
    times = medians(
        5,
        none=gate(folder, *loop, "1", "/bin/true"),
        true=gate(folder, *loop, str(count + 1), "/bin/true"),
        checked=gate(folder, *loop, str(count + 1), *call),
        unchecked=gate(unchecked, *loop, str(count + 1), *call),
    )
    each = {name: (time - times["none"]) / count for name, time in times.items()}
    judge("A faked call, among 100 rules : `/bin/true`", each["checked"], each["true"], 3.0)
    judge("A call that is checked against the AWS model : one that is not", each["checked"], each["unchecked"], 1.5)


def isolation() -> None:
    folder = SCRATCH / "maker"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(Path(__file__).parent.parent / "maker", folder)
    repository(folder, {})
    times = medians(3, proof=gate(folder, "isolation", "example.com/maker"), run=gate(folder, "example.com/maker"))
    judge("The proof on the maker's Go suite : twelve runs and ten seconds", times["proof"], 12 * times["run"] + 10, 1.0)


def cargo() -> None:
    folder = repository(Path("/tmp/cargo-500"), cargo_tests(500))
    nextest = Contender(["cargo", "nextest", "run", "--offline", "-j2"], folder, env={"CARGO_HOME": "/tmp/cargo-home"})
    plain = Contender(["cargo", "test", "--offline"], folder, env=nextest.env)
    times = medians(5, gate=gate(folder), nextest=nextest, plain=plain)
    judge("500 Cargo tests : `cargo test`", times["gate"], times["plain"], None)
    judge("500 Cargo tests : cargo-nextest", times["gate"], times["nextest"], 1.0)


def pytest() -> None:
    tests = "".join(f"def test_{index}():\n    assert {index} >= 0\n" for index in range(300))
    folder = repository(SCRATCH / "pytest-300", {"test_many.py": tests, ".gitignore": "__pycache__\n.pytest_cache\n"})
    sampled = [f"test_many.py::test_{index}" for index in range(30)]
    apart = each(folder, sampled, sys.executable, "-m", "pytest", "-q", jobs=2)
    apart.env = {"PYTHONDONTWRITEBYTECODE": ""}
    times = medians(3, gate=gate(folder), apart=apart)
    judge("300 pytest tests : a process each (30 timed, times ten)", times["gate"], times["apart"] * 10, 0.1)


def confined() -> None:
    for label, files in ("", {}), (", among 5,000 files", plain_files(5000)):
        folder = repository(SCRATCH / f"go-500-{len(files)}", {**go_tests(10, 50), **files})
        # Each level keeps its own builds only if it has its own cache.
        lower = gate(folder, "--level", "confined")
        lower.env = {"XDG_CACHE_HOME": f"{SCRATCH}/confined-cache"}
        times = medians(3, confined=lower, full=gate(folder, "--level", "full"))
        judge(f"500 Go tests{label}: `confined` : `full`", times["confined"], times["full"], 2.0)


def records() -> None:
    record = json.dumps({"updatedAt": "2030-01-01T00:00:00Z", "bindings": {"VPC_ID": "vpc-1", "REGION": "us-east-1"}})
    config = '[[record]]\nfiles = "records/*.json"\nrequire = { "/updatedAt" = "string", "/bindings" = "object" }\n'
    folder = repository(
        SCRATCH / "records",
        {
            "gate.toml": config,
            ".gitignore": "records\n",
            **{f"records/{index}.json": record for index in range(10_000)},
        },
    )
    parse = "import glob, json\nfor name in glob.glob('records/*.json'):\n with open(name) as file: json.load(file)"
    times = medians(7, gate=gate(folder, "--records"), python=Contender([sys.executable, "-c", parse], folder))
    judge("Checking 10,000 records : parsing them in Python", times["gate"], times["python"], 2.0)


def plan() -> None:
    count, dirty = 40, "echo edit > data/0/1.txt; touch new"
    target = repository(SCRATCH / "files-5000", plain_files(5000))
    plans = {
        f"{cases}.yaml": "id: bench\ntest_cases:\n"
        + "".join(
            f"  - {{name: c{index}, inputs: {{command: '{dirty}'}}, expected: {{exit_code: 0}}}}\n"
            for index in range(cases)
        )
        for cases in (1, count + 1)
    }
    tool = repository(SCRATCH / "plans", plans)
    git = Contender(
        ["sh", "-c", "git reset -q --hard && git clean -qfdx"],
        target,
        before=lambda: subprocess.run(["sh", "-c", dirty], cwd=target, check=True),
    )
    one, many = (Contender([GATE, "-j", "1", "plan", name, "--target", target], tool) for name in plans)
    times = medians(5, one=one, many=many, git=git)
    judge(
        "A plan's case, with its reset, among 5,000 files : git's reset and clean",
        (times["many"] - times["one"]) / count,
        times["git"],
        1.0,
    )


def soak() -> None:
    """Every twentieth test leaks under its own name, in one of four ways, and a few fail or leave a process."""
    script = """n=$((10#${1##*/}))
case $((n % 80)) in
0) aws leak $n ;;
20) getent hosts n$n.test ;;
40) : </dev/tcp/192.0.2.1/$n ;;
60) echo x >/dev/udp/2001:db8::1/$n ;;
1) exit 1 ;;
2) sleep 60 & ;;
esac
exit 0"""
    count = 20_000
    folder = repository(SCRATCH / "soak", {**command_suite('["bash", "soak"]', count), "soak": script})
    contender = gate(folder, "--retries", "0", "--json", str(SCRATCH / "soak.json"))
    contender.exit_code = 1
    _, samples = watch(contender)
    tests = json.loads((SCRATCH / "soak.json").read_text())["tests"]
    wrong = abs(count - len(tests))
    for n, test in enumerate(tests):
        leak = {0: f"aws leak {n}", 20: f"n{n}.test", 40: f"192.0.2.1:{n}", 60: f"[2001:db8::1]:{n}"}.get(n % 80)
        expected = ("leak", [leak]) if leak else ("fail" if n % 80 == 1 else "pass", [])
        wrong += (test["status"], [found["target"] for found in test["leaks"]]) != expected
    print(f"| Soak of {count:,} tests: wrong verdicts or leaks | {wrong} | | | 0 | {verdict(wrong == 0)} |")
    running = [sample for sample in samples if sample.processes]
    quarter = len(running) // 4
    for name in "descriptors", "mounts", "processes":
        early, late = (
            statistics.median(getattr(sample, name) for sample in part)
            for part in (running[:quarter], running[-quarter:])
        )
        print(
            f"| Soak: {name}, last quarter : first | {late:.0f} | {early:.0f} | | no growth | {verdict(late <= early + 2)} |"
        )


def main() -> None:
    every = go, litter, launch, start, scale, race, fakes, isolation, cargo, pytest, confined, records, plan, soak
    benchmarks = {bench.__name__: bench for bench in every}
    apart = cache, forks, overrides, regexes, image
    benchmarks |= {bench.__name__: functools.partial(bench, gate, SCRATCH) for bench in apart}
    benchmarks["postgres"] = functools.partial(postgres, GATE, SCRATCH)
    names = sys.argv[3:] or list(benchmarks)
    if unknown := list(itertools.filterfalse(benchmarks.__contains__, names)):
        raise SystemExit(f"there is no benchmark {unknown[0]}; there are {', '.join(benchmarks)}")
    SCRATCH.mkdir(parents=True, exist_ok=True)
    print("| Gate : rival | Gate | Rival | Ratio | Target | |\n|---|--:|--:|--:|--:|---|")
    for name in names:
        benchmarks[name]()


main()
