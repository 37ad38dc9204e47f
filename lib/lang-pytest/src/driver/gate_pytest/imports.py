"""Keeps the bytecode of imports out of the tree."""

from __future__ import annotations

import _imp
import os
import sys
import warnings
from collections.abc import Callable
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import CodeType
from typing import Any

from .editable import is_within


class Bytecode:
    """A cache that the listing fills, for the files that have no bytecode beside them.

    PYTHONPYCACHEPREFIX would also throw away the bytecode of the standard library. And Python takes a
    file for unchanged if its size and its time in seconds are, so entries here are named by contents.
    """

    def __init__(self, folder: str, top: str) -> None:
        self.folder = folder
        self.top = top
        self.used: set[str] = set()
        self.replaced: list[tuple[object, str, object]] = []

    def catch_imports(self) -> None:
        def cache_from_source(usual: Callable[..., str], source: str, *args: Any, **named: Any) -> str:
            beside = usual(source, *args, **named)
            if not is_within(os.fspath(source), self.top) and os.path.exists(beside):
                return beside
            return os.path.join(self._entry(source), os.path.basename(beside))

        self._replace("importlib._bootstrap_external", "cache_from_source", cache_from_source)

    def catch_rewritten_imports(self, config: Path) -> None:
        """How pytest rewrites a file depends on its config."""
        settings = b"%d %s" % (sys.flags.optimize, config.read_bytes())

        def read(usual: Callable[..., CodeType | None], source: Path, *args: Any, **named: Any) -> CodeType | None:
            code = usual(source, *args, **named)
            # As Python does for its own: below the full level, each worker has the tree at another path.
            if code is not None:
                _imp._fix_co_filename(code, str(source))  # type: ignore[attr-defined]
            return code

        if self._replace("_pytest.assertion.rewrite", "_read_pyc", read):
            self._replace("_pytest.assertion.rewrite", "get_cache_dir", lambda _, it: Path(self._entry(it, settings)))

    def stop(self) -> None:
        """Tests get the import system as it was."""
        for module, name, usual in self.replaced:
            setattr(module, name, usual)

    def prune(self) -> None:
        from shutil import rmtree

        for name in set(os.listdir(self.folder)) - self.used:
            rmtree(os.path.join(self.folder, name))

    def _replace(self, module_name: str, name: str, function: Callable[..., object]) -> bool:
        module = import_module(module_name)
        # A version that lacks it compiles each time, which is only slower.
        usual = getattr(module, name, None)
        if usual is not None:
            self.replaced.append((module, name, usual))
            setattr(module, name, lambda *args, **named: function(usual, *args, **named))
        return usual is not None

    def _entry(self, source: str | Path, settings: bytes = b"") -> str:
        try:
            with open(source, "rb") as file:
                contents = file.read()
        except OSError:
            # The import itself reports it.
            contents = b""
        path = os.fspath(source)
        place = path[len(self.top) :] if is_within(path, self.top) else f"/{path}"
        # Compiling can warn, and under these that fails the import.
        filters = warnings.filters if any(action == "error" for action, *_ in warnings.filters) else []
        name = sha256(os.fsencode(f"{place}\0{filters}\0") + settings + contents).hexdigest()[:24]
        self.used.add(name)
        return os.path.join(self.folder, name)
