"""Forks this process into each test's sandbox. The sandbox's `forks.rs` has the protocol."""

from __future__ import annotations

import ctypes
import os
import random
import signal
import socket
import sys
import warnings
from array import array
from inspect import isgetsetdescriptor
from typing import NoReturn

from .descriptors import Descriptors, UnforkableError, identity, nameless_file
from .editable import is_within
from .order import Order

# CAP_SYS_CHROOT and CAP_SYS_ADMIN.
TO_JOIN_A_SANDBOX = 1 << 18 | 1 << 21
CAPABILITIES_VERSION = 0x20080522
MOST_DESCRIPTORS = 7
# The flag of a class that was not built in.
HEAP_TYPE = 1 << 9
# The same on every architecture.
LANDLOCK_RESTRICT_SELF = 446

# Calls through this keep the interpreter's lock, which a fork needs.
libc = ctypes.PyDLL(None, use_errno=True)


def checked(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def set_capabilities(effective: int, permitted: int) -> None:
    """None is inheritable, so no program that this process starts has any."""
    checked(libc.capset((ctypes.c_uint32 * 2)(CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)(effective, permitted)))


def fork() -> int:
    with warnings.catch_warnings():
        # Python warns of threads, which `check_forkable` looks for.
        warnings.simplefilter("ignore")
        return os.fork()


def read(path: str) -> list[str]:
    with open(path, errors="replace") as file:
        return file.read().splitlines()


def check_forkable() -> None:
    """Raises if a copy would lack something that this process has, or share it with the next copy."""
    # Numeric libraries stop their threads at a fork, and start them again when they need them.
    if len(os.listdir("/proc/self/task")) > 1:
        os.waitpid(fork() or os._exit(0), 0)
    if len(os.listdir("/proc/self/task")) > 1:
        raise UnforkableError("a thread")
    if any(line.split()[1][1::2] == "ws" for line in read("/proc/self/maps")):
        raise UnforkableError("shared memory")
    if any(signal.getitimer(timer)[0] for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)):
        raise UnforkableError("a timer")


def check_no_ipc() -> None:
    tables = [f"/proc/sysvipc/{kind}" for kind in ("shm", "sem", "msg")]
    if any(os.path.exists(table) and len(read(table)) > 1 for table in tables):
        raise UnforkableError("System V IPC")


def check_no_saved_pid(top: str) -> None:
    """Looks in the project's modules and their objects. A library saves it to notice a fork, and then copes."""
    modules = [plain_attributes(module) for module in list(sys.modules.values())]
    pid = os.getpid()
    for module in modules:
        file = str(module.get("__file__"))
        if is_within(file, top) and "site-packages" not in file:
            for names in [module, *map(plain_attributes, module.values())]:
                saved = [str(name) for name, value in names.items() if type(value) is int and value == pid]
                if any("pid" in name.lower() for name in saved):
                    raise UnforkableError(f"the pid that {file} has saved")


def plain_attributes(value: object) -> dict[str, object]:
    """Runs none of the code of a lazy module or a proxy."""
    kind = type(value)
    if issubclass(kind, (type, type(sys))):
        return dict(vars(type if issubclass(kind, type) else type(sys))["__dict__"].__get__(value))
    slot = next((vars(base)["__dict__"] for base in kind.__mro__ if "__dict__" in vars(base)), None)
    return slot.__get__(value) if isgetsetdescriptor(slot) and kind.__flags__ & HEAP_TYPE else {}


def own_streams() -> list[tuple[int, int]]:
    """Empties the input, and returns the identities of the output and the error."""
    with open(os.devnull) as empty:
        os.dup2(empty.fileno(), 0)
    return [identity(1), identity(2)]


class Probe:
    """Stands in for a server where nothing is forked, and exits 0 if a server could have been."""

    def __init__(self) -> None:
        self.streams = own_streams()

    def serve(self) -> NoReturn:
        try:
            # macOS has no /proc. System V IPC is not looked at, as below `full` it is the whole machine's.
            if sys.platform == "linux":
                check_forkable()
                Descriptors(self.streams, leave=0)
        except (UnforkableError, OSError) as error:
            give_up(error)
        os._exit(0)


class Server:
    def __init__(self, order: Order) -> None:
        """Call it before any of the project's code runs."""
        self.order = order
        self.temp = "/tmp" if order.is_full else os.environ["TMPDIR"]
        if order.is_full:
            set_capabilities(0, TO_JOIN_A_SANDBOX)
        self.socket = socket.socket(fileno=os.dup(0))
        self.streams = own_streams()
        # This leaves a spare value in the state, which seeding clears.
        random.gauss(0, 1)
        self.unseeded = random.getstate()[-1]

    def serve(self) -> list[str]:
        """Returns only in a copy, inside its sandbox, with its command line."""
        try:
            return self._serve()
        except BaseException as error:  # noqa: BLE001
            # Neither the server nor a half-made copy may go on into pytest. The gate starts a process instead.
            give_up(error)

    def _serve(self) -> list[str]:
        sys.stdout.flush()
        sys.stderr.flush()
        check_forkable()
        is_full = self.order.is_full
        # Only at `full` is System V IPC the server's own, and a copy's pid the same as the server's.
        if is_full:
            check_no_ipc()
        else:
            check_no_saved_pid(self.order.top)
        os.close(nameless_file(self.temp))
        descriptors = Descriptors(self.streams, leave=self.socket.fileno())
        folder = os.getcwd()
        randomness = random.getstate()
        own_pids = os.open("/proc/self/ns/pid", os.O_RDONLY)
        fork_in_c = libc.fork
        python_function = ctypes.PYFUNCTYPE(None)
        handlers = [python_function((name, ctypes.pythonapi)) for name in ("PyOS_BeforeFork", "PyOS_AfterFork_Child")]
        self.socket.sendall(b"\0")
        while True:
            line, *to_enter, _, stdout, stderr = received = self._receive()
            if is_full:
                join(to_enter[0])
            # The C library's forks run none of Python's handlers, which touch hundreds of pages in each process.
            child = fork_in_c()
            if child == 0:
                # Only the copy goes on. It must lead no session, as a test may start its own.
                os.setsid()
                if fork_in_c() != 0:
                    os._exit(0)
                break
            checked(child)
            if is_full:
                join(own_pids)
            has_forked = os.waitpid(child, 0)[1] == 0
            for descriptor in received[1:]:
                os.close(descriptor)
            if has_forked:
                os.write(line, bytes(4))
            os.close(line)

        # The gate sees that a server has died by this socket's end.
        self.socket.close()
        if is_full:
            _, mounts, ipc = to_enter
            join(ipc, mounts)
            set_capabilities(0, 0)
        else:
            checked(libc.syscall(*map(ctypes.c_long, (LANDLOCK_RESTRICT_SELF, to_enter[0], 0))))
        os.chdir(folder)
        # Handlers are the project's code, so they run only now that it is shut in.
        for step in handlers:
            step()
        os.write(line, os.getpid().to_bytes(4, sys.byteorder))
        with open(line, "rb") as file:
            words = file.read().split(b"\0")[:-1]
        if not words:
            os._exit(1)
        descriptors.renew([stdout, stderr], self.temp)
        for descriptor in [own_pids, *received[1:]]:
            os.close(descriptor)
        # A fork seeds `random` anew, which is right unless the project has seeded it.
        if randomness[-1] != self.unseeded:
            random.setstate(randomness)
        return [os.fsdecode(word) for word in words]

    def _receive(self) -> list[int]:
        descriptors = array("i")
        data, controls, _, _ = self.socket.recvmsg(4, socket.CMSG_SPACE(MOST_DESCRIPTORS * descriptors.itemsize))
        if not data:
            os._exit(0)
        descriptors.frombytes(controls[0][2])
        return list(descriptors)


def join(*namespaces: int) -> None:
    set_capabilities(TO_JOIN_A_SANDBOX, TO_JOIN_A_SANDBOX)
    for namespace in namespaces:
        checked(libc.setns(namespace, 0))
    set_capabilities(0, TO_JOIN_A_SANDBOX)


def give_up(error: BaseException) -> NoReturn:
    try:
        os.write(2, f"gate: can't fork pytest: {error!r}\n".encode())
    finally:
        os._exit(1)
