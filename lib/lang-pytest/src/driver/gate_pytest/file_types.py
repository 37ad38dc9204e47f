"""Has pytest take a file's type from its folder's listing while it collects.

It would `stat` every file that it passes, and each stored result would then depend on all of those.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


class FileTypes:
    def __init__(self) -> None:
        self.folders: dict[Path, dict[str, os.DirEntry[str]]] = {}
        self.usual: dict[str, Callable[..., bool]] = {}

    def start(self) -> None:
        self.usual = {name: getattr(Path, name) for name in ("is_dir", "is_file")}
        for name in self.usual:
            setattr(Path, name, self._method(name))

    def stop(self) -> None:
        for name, usual in self.usual.items():
            setattr(Path, name, usual)
        self.folders.clear()

    def read(self, folder: Path) -> None:
        """Call it for a folder that pytest lists anyway."""
        if folder not in self.folders:
            self.folders[folder] = {entry.name: entry for entry in os.scandir(folder)}

    def _method(self, name: str) -> Callable[..., Any]:
        usual = self.usual[name]

        def method(path: Path, **named: Any) -> Any:
            is_pytests = sys._getframe(1).f_globals.get("__name__", "").startswith("_pytest.")
            entry = self.folders.get(path.parent, {}).get(path.name) if is_pytests else None
            return usual(path, **named) if entry is None else getattr(entry, name)(**named)

        return method
