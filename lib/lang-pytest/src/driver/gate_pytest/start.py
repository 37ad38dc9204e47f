"""Sets up the process, runs pytest with the gate's plugins, and exits."""

from __future__ import annotations

import atexit
import faulthandler
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from .editable import lead_to_tree
from .imports import Bytecode
from .missing import Missing
from .order import Order
from .records import Records

LEAST_PYTEST = 7


def main() -> NoReturn:
    order = Order(sys.argv[1:])
    server: Server | Probe | None = None
    if order.mode in ("serve", "probe"):
        from .server import Probe, Server

        server = Server(order) if order.mode == "serve" else Probe()
    records = Records()
    faulthandler.register(signal.SIGQUIT, records.descriptor, chain=True)
    bytecode = Bytecode(order.bytecode, order.top)
    bytecode.catch_imports()
    if order.mode == "list":
        sys.dont_write_bytecode = False
    for site in order.sites:
        lead_to_tree(site, order.top)
        add_to_python_path(site)
    try:
        import pytest
    except ImportError as error:
        records.send("unusable", why=f"can't import pytest ({error})")
        finish(1)
    if int(pytest.__version__.split(".")[0]) < LEAST_PYTEST:
        records.send("unusable", why=f"has pytest {pytest.__version__}, and the gate needs {LEAST_PYTEST} or newer")
        finish(1)
    from .chance import Chance
    from .collect import Collector
    from .listing import Lister
    from .run import Runner
    from .settings import find_config

    config = find_config(order.top)
    bytecode.catch_rewritten_imports(config)
    missing = Missing(order.top)
    sys.meta_path.append(missing)
    collector = Collector(order, bytecode, missing)
    reporter = Lister(collector, records) if order.mode == "list" else Runner(collector, records, server)
    seed = os.environ.get("GATE_SEED")
    if seed is not None and not seed.isdecimal():
        sys.exit(f"gate: GATE_SEED is {seed!r}, which is no whole number; take it out of [env]")
    plugins = [collector, reporter, *([] if seed is None else [Chance(int(seed))])]
    # As under `python -m pytest`.
    own_folder = os.path.dirname(os.path.dirname(__file__))
    sys.path[:] = [os.getcwd(), *(folder for folder in sys.path if folder != own_folder)]
    args = ["-c", str(config), *order.pytest_args]
    sys.argv[:] = [os.path.join(os.path.dirname(pytest.__file__), "__main__.py"), *args]
    finish(pytest.main(args, plugins=plugins))


def add_to_python_path(folder: str) -> None:
    """A `PYTHONPATH` in the config replaces the one that the gate gives to every command."""
    folders = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([folder, *folders]))


def finish(code: int) -> NoReturn:
    """Exits as Python does, but for freeing every object, which takes longer than most tests."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        # A test may have closed or replaced it.
        with suppress(AttributeError, ValueError, OSError):
            stream.flush()
    os._exit(code)
