"""Runs the tests that the gate named, and reports on each."""

from __future__ import annotations

import gc
import os
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from . import snapshots
from .collect import Collector, printable, without_parameters
from .explain import Why, explain
from .order import Order
from .records import Records

if TYPE_CHECKING:
    from .server import Probe, Server

NOT_COLLECTED = "it was listed, but pytest did not collect it again"


def is_decided_at_import(item: pytest.Item, report: pytest.TestReport, reason: str) -> bool:
    """Whether no earlier test could have kept this one from skipping."""
    if hasattr(report, "wasxfail"):
        return item.get_closest_marker("xfail") is not None
    # A condition that is a string, or any other object, is judged only when the test starts.
    conditions = [value for mark in item.iter_markers("skipif") for value in (*mark.args, mark.kwargs.get("condition"))]
    owners = [getattr(item, name, None) for name in ("obj", "cls")]
    return (
        item.get_closest_marker("skip") is not None
        or any(condition is True for condition in conditions)
        or any(getattr(owner, "__unittest_skip__", False) for owner in owners)
        or reason.startswith("could not import ")
    )


class Runner:
    def __init__(self, collector: Collector, records: Records, server: Server | Probe | None) -> None:
        self.collector = collector
        self.records = records
        self.server = server
        # For each item, by identity, its place in the order.
        self.numbers: dict[int, int] = {}
        self.chosen: list[pytest.Item] | None = None
        self.uncollected: list[tuple[int, str, pytest.CollectReport | None]] = []
        self.passed: list[pytest.Item] = []
        self.current: pytest.Item | None = None
        self.reports: list[pytest.TestReport] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None]:
        """Plugins learn here which tests will run, and may judge the session by that."""
        if self.chosen is None:
            self._choose(session)
        yield

    def _choose(self, session: pytest.Session) -> None:
        self.config = session.config
        order = self.collector.order
        self.collector.bytecode.stop()
        tests = self.collector.tests(session)
        by_name = {test.name: test.node for test in tests}
        by_place = {(without_parameters(test.name), test.place): test.node for test in tests}
        # These would write the name of every test to the cache, after each test.
        for plugin in filter(None, map(self.config.pluginmanager.get_plugin, ("lfplugin", "nfplugin"))):
            self.config.pluginmanager.unregister(plugin)
        # pytest ends with several full collections, which would make each fork copy the whole heap.
        gc.freeze()
        if self.server:
            order = Order(self.server.serve()[2:])
            self.records.owner = os.getpid()

        items = []
        for number, wanted in enumerate(order.tests):
            place, _, name = wanted.partition(" ")
            node = by_name.get(name) or by_place.get((without_parameters(name), place))
            if isinstance(node, pytest.Item):
                self.numbers[id(node)] = number
                items.append(node)
            else:
                self.uncollected.append((number, name, node))
        self.chosen = items
        session.items[:] = items
        # To plugins, the session is one whose command line named just these tests.
        self.config.option.file_or_dir = [str(item.path) + "".join(item.nodeid.partition("::")[1:]) for item in items]
        self.config.option.keyword = ""
        # Only where a file is named does syrupy remove the snapshots of its tests that are gone.
        counts = Counter(item.path for item in items)
        if getattr(self.config.option, "update_snapshots", False) and counts.items() <= self.collector.sizes.items():
            self.config.option.file_or_dir = list(map(str, counts))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None]:
        for uncollected in self.uncollected:
            self._report_uncollected(*uncollected)
        session.items = list(self.chosen or [])
        session.testscollected = len(session.items) + len(self.uncollected)
        # Other files' errors have entries of their own. A failure that a plugin has counted stays.
        session.testsfailed = max(0, session.testsfailed - len(self.collector.failed))
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        left = snapshots.left_by(self.passed, self.collector.items, session.config)
        if left:
            self.records.say(f"syrupy: no test uses the snapshots {', '.join(left)}; {snapshots.ADVICE}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def _report_uncollected(self, number: int, name: str, skip: pytest.CollectReport | None) -> None:
        """It skipped itself at import, or, with other programs or fakes than the listing had, is not there."""
        self.records.send("start", number=number)
        troubles = self.collector.failed + self.collector.skipped
        enclosing = [report for report in troubles if name.startswith((f"{report.nodeid}::", f"{report.nodeid}/"))]
        reports = [skip] if skip else enclosing
        why = self._explain(reports[0]) if reports else Why(NOT_COLLECTED, "", [])
        self.records.say(why.text)
        outcome = "skip" if reports and reports[0].skipped else "fail"
        missing = self._missing(outcome, why, self.config.rootpath / name.partition("::")[0])
        self.records.send("end", outcome=outcome, reason=why.reason, lines=why.lines, seconds=0, missing=missing)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None]:
        self.current = item if id(item) in self.numbers else None
        yield

    # The last in and the first out, so that the terminal's progress line is in no test's output.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logstart(self) -> None:
        self.reports = []
        if self.current is not None:
            self.records.send("start", number=self.numbers[id(self.current)])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo is None and outcome.get_result():
            outcome.force_result((outcome.get_result()[0], "", ""))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)
        if hasattr(report, "context"):
            status = "fail" if report.failed else "skip" if report.skipped else "pass"
            self.records.send("subtest", name=printable(report.head_line or ""), status=status, seconds=report.duration)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logfinish(self) -> None:
        # A subtest can fail its test, but can't skip it or pass it.
        own = [report for report in self.reports if not hasattr(report, "context")]
        failed = [report for report in self.reports if report.failed]
        skipped = [report for report in own if report.skipped]
        passed = any(report.passed and report.when == "call" for report in own)
        reasons = [self._explain(report) for report in failed or skipped]
        for report, why in zip(failed, reasons):
            self.records.say(f"_____ {report.head_line} ({report.when}) _____\n{why.text}")
        for title, text in dict.fromkeys(section for report in self.reports for section in report.sections):
            self.records.say(f"----- {title} -----\n{text}")
        outcome = "fail" if failed else "skip" if skipped else "pass" if passed else None
        reason, lines = (reasons[0].reason, reasons[0].lines) if reasons else (None, [])
        seconds = sum(report.duration for report in own)
        details: dict[str, object] = {}
        item = self.current
        if item is not None:
            details.update(name=printable(item.nodeid), file_size=self.collector.sizes[item.path])
            if outcome == "pass":
                self.passed.append(item)
            if reasons and (failed or not hasattr(skipped[0], "wasxfail")):
                details.update(missing=self._missing(outcome, reasons[0], item.path))
            if outcome == "skip":
                details.update(may_need_others=not is_decided_at_import(item, skipped[0], reasons[0].reason))
        self.records.send("end", outcome=outcome, reason=reason, lines=lines, seconds=seconds, **details)

    def _missing(self, outcome: str | None, why: Why, file: Path) -> list[dict[str, object]]:
        if outcome == "skip":
            return self.collector.missing.behind_skip(why.reason, self.collector.files - {str(file)})
        return self.collector.missing.named_in(f"{why.reason}\n{why.text}")

    def _explain(self, report: pytest.TestReport | pytest.CollectReport) -> Why:
        return explain(report, self.config, self.collector.order.top)
