"""Finds the snapshots for which syrupy would fail a whole session, although no session here has all the tests.

The listing finds those whose function is gone. A test's own session finds those of its function.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from .collect import Collector

FOLDER = "__snapshots__"
NAME = re.compile(r"^# name: (.*)", re.MULTILINE)
ADVICE = "delete them with `gate --write-back -- --snapshot-update`, or by hand if their tests' file is gone"
# What syrupy adds to a test's name for its second snapshot, or for one with a name of its own.
SUFFIX = re.compile(r"(\.\d+|\[[^[]*\])$")


def syrupy_of(config: pytest.Config) -> Any:
    """Its session, if unused snapshots would fail it."""
    lenient = ("update_snapshots", "warn_unused_snapshots", "disable_unused_snapshots")
    return None if any(getattr(config.option, name, False) for name in lenient) else getattr(config, "_syrupy", None)


def in_files(collections: Any) -> Iterator[tuple[str, str]]:
    """Each snapshot as (file, name). Only a test that runs can say what a file of another format holds."""
    for collection in collections:
        if collection.location.endswith(".ambr"):
            yield from ((collection.location, snapshot.name) for snapshot in collection)


def key(item: pytest.Item) -> tuple[Path, str]:
    """A test's file without its extension, and the name of its first snapshot."""
    name, bracket, parameters = item.nodeid.partition("::")[2].partition("[")
    return item.path.with_suffix(""), name.replace("::", ".") + bracket + parameters


def function(file: Path, name: str) -> tuple[Path, str]:
    return file, re.sub(r"\.\d+$", "", name.partition("[")[0])


def without_a_function(session: pytest.Session, collector: Collector) -> dict[Path, list[str]]:
    """Their names, by file. Like syrupy, it looks for none if some tests are deselected."""
    if syrupy_of(session.config) is None or len(session.items) < len(collector.items):
        return {}
    functions = {function(*key(item)) for item in session.items}
    troubled = {session.config.rootpath / report.fspath for report in collector.failed + collector.skipped}
    folders = {item.path.parent for item in session.items if "snapshot" in getattr(item, "fixturenames", ())}
    unused = {}
    for folder in sorted(folders):
        for file in sorted((folder / getattr(session.config.option, "snapshot_dirname", FOLDER)).glob("*.ambr")):
            source = folder / f"{file.stem}.py"
            is_known = source not in troubled and (str(source) in collector.files or not source.exists())
            names = NAME.findall(file.read_text("utf-8", "replace")) if is_known else []
            unused[file] = [name for name in names if function(folder / file.stem, name) not in functions]
    return {file: names for file, names in unused.items() if names}


def left_by(passed: list[pytest.Item], collected: list[pytest.Item], config: pytest.Config) -> list[str]:
    """The snapshots of these tests' functions that they did not use, and that are no other test's."""
    report = getattr(syrupy_of(config), "report", None)
    if report is None:
        return []
    functions = {function(*key(item)) for item in passed}
    files = {item.path for item in passed}
    others = {key(item) for item in collected if item.path in files} - set(map(key, passed))
    left = []
    for location, name in sorted(set(in_files(report.discovered)) - set(in_files(report.used))):
        file = Path(location).parent.parent / Path(location).stem
        if function(file, name) in functions and not others & {(file, name), (file, SUFFIX.sub("", name))}:
            left.append(name)
    return left
