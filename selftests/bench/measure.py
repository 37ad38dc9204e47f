"""Times commands side by side, so that a busy machine slows them all alike."""

import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Contender:
    argv: Sequence[str | Path]
    cwd: Path
    stdin: str = ""
    # Runs before each round, and is not timed.
    before: Callable[[], object] | None = None
    exit_code: int = 0
    env: Mapping[str, str] = field(default_factory=dict)

    def run(self) -> tuple[float, str]:
        """Returns the seconds it took and its standard output."""
        if self.before:
            self.before()
        env = {**os.environ, **self.env}
        started = time.perf_counter()
        done = subprocess.run(
            self.argv, cwd=self.cwd, input=self.stdin, env=env, capture_output=True, text=True, check=False
        )
        seconds = time.perf_counter() - started
        if done.returncode != self.exit_code:
            raise SystemExit(f"{self.argv} exited {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return seconds, done.stdout


def medians(rounds: int, **contenders: Contender) -> dict[str, float]:
    """Warms each contender once, then takes turns."""
    for contender in contenders.values():
        contender.run()
    turns = [{name: contender.run()[0] for name, contender in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in contenders}


def judge(what: str, ours: float, theirs: float, most: float | None) -> None:
    ratio = ours / theirs
    target = "|" if most is None else f"{most:.2f} | {verdict(ratio <= most)}"
    print(f"| {what} | {ours * 1e3:,.2f} ms | {theirs * 1e3:,.2f} ms | {ratio:.2f} | {target} |", flush=True)


def judge_memory(what: str, mebibytes: float, most: int) -> None:
    print(f"| {what} | {mebibytes:.0f} MiB | | | {most} MiB | {verdict(mebibytes <= most)} |", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


@dataclass
class Sample:
    """The gate's runner and workers at one moment. A test's own processes are not counted."""

    mebibytes: float = 0
    descriptors: int = 0
    mounts: int = 0
    processes: int = 0


def children(pid: int) -> Iterator[int]:
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        yield from map(int, listing.read_text().split())


def sample(runner: int) -> Sample:
    keepers = [pid for pid in children(runner) if b"--sandbox-worker" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    workers = [pid for keeper in keepers for pid in children(keeper)]
    found = Sample(processes=len(keepers) + len(workers) + sum(len(list(children(pid))) for pid in workers))
    for pid in [runner, *workers]:
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        found.mebibytes += int(status["VmHWM"].split()[0]) / 1024
        found.descriptors += len(os.listdir(f"/proc/{pid}/fd"))
        found.mounts += len(Path(f"/proc/{pid}/mountinfo").read_text().splitlines())
    return found


def watch(contender: Contender) -> tuple[float, list[Sample]]:
    """Runs the gate once, and samples it twenty times a second."""
    samples = []
    started = time.perf_counter()
    with subprocess.Popen(contender.argv, cwd=contender.cwd, stdout=subprocess.DEVNULL) as gate:
        ended = threading.Thread(target=gate.wait)
        ended.start()
        while ended.is_alive():
            try:
                samples.append(sample(gate.pid))
            except (FileNotFoundError, ProcessLookupError, KeyError):
                pass  # A process ended while it was being read.
            ended.join(0.05)
    if gate.returncode != contender.exit_code:
        raise SystemExit(f"{contender.argv} exited {gate.returncode}")
    return time.perf_counter() - started, samples


def peak(samples: Sequence[Sample]) -> float:
    return max(sample.mebibytes for sample in samples)
