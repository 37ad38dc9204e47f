"""Writes what `records.rs` reads: lines of JSON among the output, past pytest's capturing."""

from __future__ import annotations

from json import dumps
from os import dup, getpid, write
from sys import argv

MARK = "\x16"


class Records:
    def __init__(self) -> None:
        self.descriptor = dup(1)
        # A process that a test forks must not report for it.
        self.owner = getpid()
        # Under a debugger the output goes to a person.
        self.is_read = argv[1] != "debug"

    def send(self, event: str, **fields: object) -> None:
        if self.is_read:
            self._write(f"{MARK}gate:{dumps({event: fields}, ensure_ascii=False)}\n")

    def say(self, text: str) -> None:
        if text:
            self._write(text.replace(MARK, "^V").rstrip("\n") + "\n")

    def _write(self, text: str) -> None:
        data = text.encode(errors="replace")
        while data and getpid() == self.owner:
            data = data[write(self.descriptor, data) :]
