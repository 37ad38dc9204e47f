"""Gives a forked test its own copy of each descriptor that was open at the fork.

Left alone they would lead to the server's files, and carry one test's writes and offsets to the next.
"""

from __future__ import annotations

import fcntl
import os
import stat
import tempfile
from typing import NamedTuple

MOST_BYTES = 16 << 20
KEPT_FLAGS = os.O_RDONLY | os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_NONBLOCK
DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


class UnforkableError(Exception):
    pass


class Opened(NamedTuple):
    """One opening of a file, and the descriptors that share it."""

    numbers: list[int]
    file: tuple[int, int]
    # None if the file has been deleted.
    path: str | None
    flags: int
    offset: int


def identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def share_an_opening(first: int, second: int) -> bool:
    before = os.get_blocking(second)
    os.set_blocking(first, not os.get_blocking(first))
    after = os.get_blocking(second)
    os.set_blocking(first, not os.get_blocking(first))
    return before != after


def nameless_file(folder: str) -> int:
    try:
        return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    except OSError:
        # Before Linux 6.10, a container's overlay can't make one.
        descriptor, path = tempfile.mkstemp(dir=folder)
        os.unlink(path)
        return descriptor


class Descriptors:
    def __init__(self, streams: list[tuple[int, int]], leave: int) -> None:
        """Raises if one can't be copied. `streams` are the server's own output and error."""
        self.of_streams: dict[int, int] = {}
        self.opened: list[Opened] = []
        self.deleted: dict[tuple[int, int], bytes] = {}
        for number in map(int, os.listdir("/proc/self/fd")):
            # The one that listed the folder is gone.
            if number != leave and os.path.lexists(f"/proc/self/fd/{number}"):
                if identity(number) in streams:
                    self.of_streams[number] = streams.index(identity(number))
                else:
                    self._add(number)

    def _add(self, number: int) -> None:
        link = f"/proc/self/fd/{number}"
        file = identity(number)
        status = os.fstat(number)
        path = os.readlink(link)
        flags = fcntl.fcntl(number, fcntl.F_GETFL) & KEPT_FLAGS
        is_file = stat.S_ISREG(status.st_mode)
        is_deleted = is_file and status.st_nlink == 0
        with open(f"/proc/self/fdinfo/{number}") as details:
            is_locked = "\nlock:" in details.read()
        # Databases hold files this way, and notice when one is swapped for a copy.
        is_held = is_locked or (is_file and not is_deleted and flags & os.O_RDWR)
        is_plain = (is_file or stat.S_ISDIR(status.st_mode) or path in DEVICES) and path.startswith("/")
        if is_held or not is_plain or path.startswith("/proc/") or (is_deleted and status.st_size > MOST_BYTES):
            raise UnforkableError(path)
        if not is_deleted and not (os.path.exists(path) and os.path.samestat(status, os.stat(path))):
            raise UnforkableError(path)
        for opened in self.opened:
            if opened.file == file and share_an_opening(opened.numbers[0], number):
                opened.numbers.append(number)
                return
        if is_deleted:
            with open(link, "rb") as contents:
                self.deleted[file] = contents.read()
        offset = os.lseek(number, 0, os.SEEK_CUR) if is_file else 0
        self.opened.append(Opened([number], file, None if is_deleted else path, flags, offset))

    def renew(self, streams: list[int], temp: str) -> None:
        """Call it inside the test's sandbox, which has copies of the server's files."""
        for number, stream in self.of_streams.items():
            os.dup2(streams[stream], number, os.get_inheritable(number))
        made = {file: nameless_file(temp) for file in self.deleted}
        for file, descriptor in made.items():
            with open(descriptor, "wb", closefd=False) as copy:
                copy.write(self.deleted[file])
        for numbers, file, path, flags, offset in self.opened:
            fresh = os.open(path or f"/proc/self/fd/{made[file]}", flags)
            if offset:
                os.lseek(fresh, offset, os.SEEK_SET)
            for number in numbers:
                os.dup2(fresh, number, os.get_inheritable(number))
            os.close(fresh)
        for descriptor in made.values():
            os.close(descriptor)
