"""Configs with thousands of entries."""

import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from fixtures import command_suite, repository
from measure import Contender, judge, judge_memory, peak, verdict, watch


def with_overrides(scratch: Path, count: int) -> Path:
    """Each test has an override, by its id or by a glob, with an entry that is stale."""
    files = command_suite('["/bin/true"]', count)
    files["gate.toml"] += "".join(
        f'[[override]]\nmatch = "{"*t"[index % 2]}/{index:05}"\nknown = ["exec:aws {index}$"]\n'
        for index in range(count)
    )
    return repository(scratch / f"overrides-{count}", files)


def overrides(gate: Callable[..., Contender], scratch: Path) -> None:
    small, large = (with_overrides(scratch, count) for count in (5000, 50_000))
    for folder in small, large:
        gate(folder, "list").run()
    few, many = (gate(folder).run()[0] for folder in (small, large))
    judge("Time for a test with an override, among 50,000 : among 5,000", many / 50_000, few / 5000, 1.5)

    slowest = 0.0
    argv = gate(large).argv
    for delay in 0.5, 1, 2, 4:
        with subprocess.Popen(argv, cwd=large, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as running:
            time.sleep(delay)
            running.send_signal(signal.SIGTERM)
            sent = time.perf_counter()
        slowest = max(slowest, time.perf_counter() - sent)
    met = verdict(slowest <= 3)
    print(f"| Ending at SIGTERM, with 50,000 overrides | {slowest * 1e3:,.2f} ms | | | 3,000 ms | {met} |", flush=True)


def regexes(gate: Callable[..., Contender], scratch: Path) -> None:
    """One call is tried on every rule, and the last one answers it."""
    count = 5000
    files = command_suite('["sh"]', 1)
    files["t/00000"] = f"echo 'job-{count - 1} name=abc size=12' | doctl apply -f - && sleep 0.2\n"
    for index in range(count):
        pattern = rf"job-{index} name=\w+ size=\d+"
        files["gate.toml"] += f"[[fake]]\nprogram = 'doctl'\nstdin_matches = '{pattern}'\nreplies = [{{ exit = 0 }}]\n"
    folder = repository(scratch / "regexes", files)
    judge_memory("5,000 fakes with a regex: memory", peak(watch(gate(folder))[1]), 95)
