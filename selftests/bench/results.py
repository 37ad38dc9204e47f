"""The result cache, against what people type."""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fixtures import cargo_tests, go_tests, repository
from measure import Contender, judge, medians


def with_cache(contender: Contender) -> Contender:
    return replace(contender, argv=[word for word in contender.argv if word != "--no-cache"])


def unchanged(label: str, ours: Contender, rival: Contender, tests: int, most: float) -> None:
    times = medians(21, gate=ours, rival=rival)
    if f", {tests} cached in " not in (printed := ours.run()[1]):
        raise SystemExit(f"the gate did not reuse every result:\n{printed}")
    judge(label, times["gate"], times["rival"], most)


def cache(gate: Callable[..., Contender], scratch: Path) -> None:
    folder = repository(scratch / "go-500", go_tests(10, 50))
    ours = with_cache(gate(folder))
    go_test = Contender(["go", "test", "./..."], folder)
    unchanged("500 Go tests, nothing changed : `go test ./...`", ours, go_test, 500, 0.7)

    edited = folder / "p3/edit.go"

    def edit() -> None:
        edited.write_text(f'package p\n\nvar Edit = "{os.urandom(8).hex()}"\n')

    times = medians(11, gate=replace(ours, before=edit), go=replace(go_test, before=edit))
    edited.unlink()
    judge("500 Go tests, one package of ten edited : `go test ./...`", times["gate"], times["go"], 1.2)

    results = Path(os.environ["XDG_CACHE_HOME"]) / "gate/results"
    times = medians(11, filling=replace(ours, before=lambda: shutil.rmtree(results)), plain=gate(folder))
    judge("500 Go tests, while filling the cache : `--no-cache`", times["filling"], times["plain"], 1.25)

    folder = repository(Path("/tmp/cargo-500"), cargo_tests(500))
    cargo_test = Contender(["cargo", "test", "--offline"], folder, env={"CARGO_HOME": "/tmp/cargo-home"})
    unchanged("500 Cargo tests, nothing changed : `cargo test`", with_cache(gate(folder)), cargo_test, 500, 1.0)

    tests = "".join(f"def test_{index}():\n    assert {index} >= 0\n" for index in range(300))
    folder = repository(scratch / "pytest-300", {"test_many.py": tests, ".gitignore": "__pycache__\n.pytest_cache\n"})
    pytest = Contender([sys.executable, "-m", "pytest"], folder, env={"PYTHONDONTWRITEBYTECODE": ""})
    unchanged("300 pytest tests, nothing changed : `pytest`", with_cache(gate(folder)), pytest, 300, 0.5)
