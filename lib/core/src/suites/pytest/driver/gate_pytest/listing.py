"""Reports the tests that were collected, and what could not be."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .collect import Collector, printable
from .explain import explain
from .records import Records


class Lister:
    def __init__(self, collector: Collector, records: Records) -> None:
        self.collector = collector
        self.records = records
        self.top = collector.order.top

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        """Says which file is being imported, in case the process does not live through that."""
        is_file = isinstance(collector, pytest.File)
        if is_file:
            self.records.send("importing", file=os.path.relpath(collector.path, self.top))
        outcome = yield
        if is_file and outcome.excinfo is None:
            self.records.send("importing", file=None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        def in_tree(path: str | Path) -> str:
            return os.path.relpath(session.config.rootpath / path, self.top)

        for name, place, node in self.collector.tests(session):
            if isinstance(node, pytest.Item):
                file = in_tree(node.path)
                source, line, _ = node.location
                lines = [] if line is None or line < 0 else [(in_tree(source), line + 1)]
            else:
                file = in_tree(node.fspath)
                lines = explain(node, session.config, self.top).lines
            self.records.send("test", name=name, place=place, file=file, lines=lines)
        for report in self.collector.failed:
            why = explain(report, session.config, self.top)
            self.records.send("error", name=printable(report.nodeid), file=in_tree(report.fspath), lines=why.lines)
            self.records.say(f"{why.reason}\n{why.text}")
        self.collector.bytecode.prune()
        self.records.send("listed")
        # What is left of the session would only report on tests that did not run.
        os._exit(0)
