"""Steers pytest's collection, and names what it finds."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Generator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import pytest

from .editable import is_within
from .file_types import FileTypes
from .imports import Bytecode
from .missing import Missing
from .order import Order

LONGEST_NAME = 1000
# For each option that some plugin has, what turns off its work on the session as a whole.
OVERRIDES = {
    "numprocesses": ["--numprocesses=0", "--dist=no"],
    "cov_source": ["--no-cov"],
    "maxfail": ["--maxfail=0"],
    "xmlpath": ["--junit-xml="],
}


class Test(NamedTuple):
    name: str
    # Which of how many parameter sets it is. That finds it again if its id has a time or a random part.
    place: str
    # A report stands for a file or class that skipped itself.
    node: pytest.Item | pytest.CollectReport


def printable(name: str) -> str:
    if not name.isprintable():
        name = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)
    if len(name) > LONGEST_NAME:
        name = f"{name[: LONGEST_NAME - 20]}...{sha256(name.encode()).hexdigest()[:16]}"
    return name


def without_parameters(name: str) -> str:
    file, separator, rest = name.partition("::")
    return file + separator + rest.partition("[")[0]


class Collector:
    def __init__(self, order: Order, bytecode: Bytecode, missing: Missing) -> None:
        self.order = order
        self.bytecode = bytecode
        self.missing = missing
        self.file_types = FileTypes()
        self.only = [os.path.normpath(os.path.join(order.top, file)) for file in order.only]
        self.skip = [os.path.join(order.top, file) for file in order.skip]
        self.own = {Path(os.path.normpath(os.path.join(order.top, file))) for file in order.files}
        self.failed: list[pytest.CollectReport] = []
        self.skipped: list[pytest.CollectReport] = []
        # Also those that are deselected later.
        self.items: list[pytest.Item] = []
        self.sizes: Counter[Path] = Counter()
        self.files: set[str] = set()
        self.wants_coverage = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config, args: list[str]) -> Generator[None]:
        options = early_config.known_args_namespace
        end = args.index("--") if "--" in args else len(args)
        args[end:end] = [word for name, words in OVERRIDES.items() if hasattr(options, name) for word in words]
        self.wants_coverage = bool(getattr(options, "cov_source", None)) and not options.no_cov
        # pytest-cov starts from the options that were read before this hook.
        options.cov_source = []
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        # `-o cache_dir` would be an unknown option in a project that turns the cache off.
        config._inicache["cache_dir"] = "~/.cache/pytest"
        # Below the full level TMPDIR is longer than /tmp. With pytest's usual folders after it, a socket in
        # `tmp_path` could pass the limit on its path.
        temp = os.environ.get("TMPDIR", "/tmp")
        if temp != "/tmp" and getattr(config.option, "basetemp", "") is None:
            config.option.basetemp = os.path.join(temp, "pytest-0")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        self.file_types.start()
        # pytest asks nobody whether to ignore a path that was given by name.
        start = session.config.invocation_params.dir
        paths = {arg: Path(os.path.normpath(start / arg.partition("::")[0])) for arg in session.config.args}
        session.config.args = [arg for arg, path in paths.items() if not (path.exists() and self._leaves_out(path))]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self) -> None:
        self.file_types.stop()

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        self.file_types.read(collection_path.parent)
        return self._leaves_out(collection_path) or None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self.files.add(str(collector.path))

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector) -> list[pytest.Item] | None:
        return [] if self.own and collector.path not in self.own else None

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.items.append(item)
        self.sizes[item.path] += 1

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            (self.failed if report.failed else self.skipped).append(report)

    def _leaves_out(self, path: Path) -> bool:
        name = str(path)
        # pytest 7 finds a package, and its fixtures, by this file.
        way = str(path.parent) if path.name == "__init__.py" else name
        is_wanted = not self.only or any(is_within(file, way) or is_within(name, file) for file in self.only)
        return name in self.skip or not is_wanted

    def tests(self, session: pytest.Session) -> list[Test]:
        nodes: list[pytest.Item | pytest.CollectReport] = [*session.items, *self.skipped]
        names = [printable(node.nodeid) for node in nodes]
        sizes = Counter(map(without_parameters, names))
        places: Counter[str] = Counter()
        repeats: Counter[str] = Counter()
        tests = {}
        # A plugin's shuffle may go by the ids, or by which files were collected. A place must not.
        ranks = {id(item): rank for rank, item in enumerate(self.items)}
        for name, node in sorted(zip(names, nodes), key=lambda pair: ranks.get(id(pair[1]), len(ranks))):
            function = without_parameters(name)
            places[function] += 1
            repeats[name] += 1
            unique = name if repeats[name] == 1 else f"{name} #{repeats[name]}"
            tests[id(node)] = Test(unique, f"{places[function]}/{sizes[function]}", node)
        return [tests[id(node)] for node in nodes]
