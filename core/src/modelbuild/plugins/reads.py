"""Fingerprints of what a stage was seen to use. A result serves only while they are all the same.

A read is a kind and a name: `file /data/x.npy`, `folder /data`, `variable SCALE`, `module scipy` or
`program g++`. `workers/recorder.py` sees them, inside the stage.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.stages import Program
from modelbuild.base.stamps import stamp, value_digest
from modelbuild.plugins.code import InstalledCode
from modelbuild.plugins.tools import tool_name
from modelbuild.store.blobs import data_digest
from modelbuild.tracker import Tracker

_ABSENT = "absent"
_SHOWN = {
    "variable": "${}",
    "module": "the library {}",
    "program": "the program {}",
    "folder": "the listing of {}",
}


def describe(read: str) -> str:
    kind, _, name = read.partition(" ")
    return _SHOWN.get(kind, "{}").format(name)


class Reads:
    def __init__(self, tracker: Tracker, code: InstalledCode) -> None:
        self._tracker = tracker
        self._code = code

    def changed(self, reads: Mapping[str, str]) -> list[str]:
        return [read for read, fingerprint in reads.items() if self.fingerprint(read) != fingerprint]

    def settle(self, seen: Mapping[str, Any]) -> dict[str, str]:
        """Fingerprints for what the recorder saw, taken on the machine that ran the stage."""
        found = {}
        for read, then in seen.items():
            if isinstance(then, str):
                found[read] = then
                continue
            found[read] = self.fingerprint(read)
            if then and stamp(read.partition(" ")[2]) != tuple(then):
                found[read] = "changed while it was read"
        return found

    def fingerprint(self, read: str) -> str:
        kind, _, name = read.partition(" ")
        if kind == "variable":
            return value_digest(self._tracker.variable(name))
        if kind == "program":
            return self._code.tools.version(tool_name(Program(name)))
        if kind == "module":
            return self._module(name)
        if not os.path.isdir(name):
            return self._tracker.digest(name) or _ABSENT
        if kind == "folder":
            return data_digest(self._tracker.listing("entries", Path(name)))
        return "a folder" if self._tracker.exists(Path(name)) else _ABSENT

    def _module(self, name: str) -> str:
        """A library's version stands for its code. Code that is not installed as one is digested."""
        if self._code.observe(name):
            return self._code.digest(name)
        versions = (f"{owner} {self._code.tools.version(owner)}" for owner in self._owners.get(name, ()))
        return ", ".join(versions) or _ABSENT

    @functools.cached_property
    def _owners(self) -> dict[str, list[str]]:
        """By top-level module, the distributions that install it. Finding out reads megabytes."""
        distributions = self._code.distributions
        key = data_digest(sorted(distributions.folders.values()))
        owners: dict[str, list[str]] | None = self._tracker.database.get("owners", key)
        if owners is None:
            owners = {}
            for distribution in sorted(distributions.folders):
                for module in distributions.top_level_modules(distribution):
                    owners.setdefault(module, []).append(distribution)
            self._tracker.database.put("owners", key, owners)
        return owners
