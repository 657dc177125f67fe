"""Installed distributions, read from their metadata folders.

`importlib.metadata` does the same, but importing it takes longer than a small rebuild, and it
would read behind the back of the `Tracker`.
"""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from modelbuild.base.stamps import import_path
from modelbuild.tracker import Tracker

ABSENT = "not installed"


class EntryPoint(NamedTuple):
    name: str
    module: str
    attribute: str
    distribution: str


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Distributions:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._versions: dict[str, str] = {}
        self.folders: dict[str, str] = {}
        for folder in import_path():
            for entry in tracker.listing("distributions", Path(folder)):
                name = entry.rpartition(".")[0].partition("-")[0]
                self.folders.setdefault(canonical(name), f"{folder}/{entry}")

    def version(self, name: str) -> str:
        if name not in self._versions:
            metadata = self._text(name, "METADATA", 4096) or self._text(name, "PKG-INFO", 4096)
            found = re.search(r"^Version: *(\S+)", metadata, re.MULTILINE)
            self._versions[name] = found[1] if found else ABSENT
        return self._versions[name]

    def entry_points(self, group: str) -> list[EntryPoint]:
        found = []
        for name, folder in self.folders.items():
            # Only plugins' files are recorded; any other arrives or leaves with its whole folder.
            if f"[{group}]".encode() in _content(f"{folder}/entry_points.txt"):
                section = self._text(name, "entry_points.txt").partition(f"[{group}]")[2].partition("\n[")[0]
                rows = re.findall(r"^\s*([^=\s]+)\s*=\s*([\w.]+)(?:\s*:\s*(\w+))?", section, re.MULTILINE)
                found += [EntryPoint(*row, name) for row in rows]  # type: ignore[call-arg]
        return found

    def top_level_modules(self, name: str) -> set[str]:
        record = _content(f"{self.folders[name]}/RECORD").decode(errors="replace")
        return set(re.findall(r"^(\w+)(?:/|\.py,|\.[\w.-]*so,)", record, re.MULTILINE))

    def _text(self, name: str, file: str, limit: int = -1) -> str:
        folder = self.folders.get(canonical(name))
        content = self._tracker.read(Path(folder, file), limit) if folder else None
        return (content or b"").decode(errors="replace")


def _content(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read()
