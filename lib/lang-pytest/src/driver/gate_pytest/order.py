"""What the gate asks for, from the command line."""

from __future__ import annotations

import os


class Order:
    def __init__(self, words: list[str]) -> None:
        end = words.index("--")
        own = words[1:end]
        # What would not fit on a command line is in a file, each word ended by a zero.
        if own[-2] == "--more":
            with open(own[-1], "rb") as file:
                own += os.fsdecode(file.read()).split("\0")[:-1]
        pairs = list(zip(own[::2], own[1::2]))

        def values(name: str) -> list[str]:
            return [value for key, value in pairs if key == name]

        self.mode = words[0]
        self.pytest_args = words[end + 1 :]
        # The top of the tree. Paths in records, `only` and `skip` are relative to it.
        (self.top,) = values("--top")
        (self.bytecode,) = values("--bytecode")
        # The folder of the gate's `sitecustomize.py`, if there are editable installs.
        self.sites = values("--site")
        # Files to collect, if not all; and files that end the process when they are collected.
        self.only = values("--only")
        self.skip = values("--skip")
        # The files that hold the tests to run. With any, the other files are imported and no more.
        self.files = values("--file")
        # For a server, whether its copies join namespaces.
        self.is_full = values("--level") == ["full"]
        # Each as `PLACE NAME`.
        self.tests = values("--test")
