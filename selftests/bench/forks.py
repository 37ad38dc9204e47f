"""pytest's tests, each in a fork, against all of them in one process."""

import sys
from collections.abc import Callable
from pathlib import Path

from fixtures import repository
from measure import Contender, judge, medians


def forks(gate: Callable[..., Contender], scratch: Path) -> None:
    tests = "".join(f"def test_{index}():\n    assert {index} >= 0\n" for index in range(300))
    folder = repository(scratch / "pytest-300", {"test_many.py": tests, ".gitignore": "__pycache__\n.pytest_cache\n"})
    plain = Contender([sys.executable, "-m", "pytest"], folder, env={"PYTHONDONTWRITEBYTECODE": ""})
    # Each level keeps its own bytecode only if it has its own cache.
    confined = gate(folder, "--level", "confined")
    confined.env = {**confined.env, "XDG_CACHE_HOME": f"{scratch}/confined-cache"}
    times = medians(5, full=gate(folder, "--level", "full"), confined=confined, plain=plain)
    for level, most in ("full", 3.0), ("confined", 4.0):
        judge(f"300 pytest tests, all run, at `{level}` : `pytest`", times[level], times["plain"], most)
