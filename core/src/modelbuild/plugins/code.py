"""Digests of installed plugins' code, and of the packages that this code leans on."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from modelbuild.base.stamps import Stamp, unchanged
from modelbuild.plugins.distributions import Distributions
from modelbuild.plugins.tools import Tools
from modelbuild.store.blobs import data_digest, tree_digest
from modelbuild.tracker import ChangedWhileRead, Snapshot, Tracker

CORE = "modelbuild"
# All of the core that runs in a stage's process.
_CORE_PARTS = ("api/", "workers/")
_IMPORT = re.compile(rb"^[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))", re.MULTILINE)


class InstalledCode:
    def __init__(self, tracker: Tracker) -> None:
        self.distributions = Distributions(tracker)
        self.tools = Tools(tracker, self.distributions)
        self.entry_points = self.distributions.entry_points("modelbuild")
        #: The modules of the plugins that loaded. Servers import them ahead of time.
        self.plugin_modules: list[str] = []
        self._tracker = tracker
        self._snapshots: dict[str, Snapshot | None] = {}
        self._digests: dict[str, str] = {}
        self._digests_from: dict[frozenset[str], dict[str, str]] = {}
        self._shipped_with_plugins = {CORE, *(point.module.partition(".")[0] for point in self.entry_points)}
        for distribution in {point.distribution for point in self.entry_points}:
            self._shipped_with_plugins |= self.distributions.top_level_modules(distribution)
        self.observe(CORE)

    def observe(self, module: str) -> Snapshot | None:
        """Stamp a top-level module's files, before it is imported.

        There is nothing to stamp for an ordinary library, whose version stands for its code.
        """
        if module not in self._snapshots:
            path = self._locate(module)
            snapshot = self._snapshots[module] = self._tracker.snapshot(path) if path else None
            if snapshot:
                self._tracker.record.stamps.update(snapshot.stamps)
                _refresh_bytecode(snapshot)
        return self._snapshots[module]

    def digests(self, modules: Iterable[str]) -> dict[str, str]:
        """The digest of each of these top-level modules, and of all such code that they import."""
        start = frozenset(modules)
        if start not in self._digests_from:
            self._digests_from[start] = {module: self.digest(module) for module in self._with_imports(start)}
        return self._digests_from[start]

    def digest(self, module: str) -> str:
        if module not in self._digests:
            snapshot = self.observe(module)
            try:
                tree = self._tracker.tree(snapshot) if snapshot else {}
            except ChangedWhileRead:
                # `is_current` is false from here on, so nothing is stored under this digest.
                return self._digests.setdefault(module, os.urandom(32).hex())
            if module == CORE:
                tree = {name: blob for name, blob in tree.items() if name.startswith(_CORE_PARTS)}
            self._digests[module] = tree_digest(tree)
        return self._digests[module]

    def stamps(self) -> list[dict[str, Stamp]]:
        """Of the code that a server imports. Unlike digests, they also show an edit that was undone."""
        modules = self._with_imports(module.partition(".")[0] for module in self.plugin_modules)
        return [_file_stamps(snapshot) for snapshot in modules.values()]

    def is_current(self, modules: Iterable[str]) -> bool:
        """Whether this code is still what was digested. A stage imports it from where it is installed."""
        snapshots = filter(None, (self._snapshots.get(module) for module in modules if module != CORE))
        return all(unchanged(_file_stamps(snapshot)) for snapshot in snapshots)

    def _with_imports(self, modules: Iterable[str]) -> dict[str, Snapshot]:
        found: dict[str, Snapshot] = {}
        pending = [*modules, CORE]
        while pending:
            module = pending.pop()
            if module not in found and (snapshot := self.observe(module)):
                found[module] = snapshot
                pending += self._imports(snapshot) if module != CORE else []
        return dict(sorted(found.items()))

    def _locate(self, module: str) -> Path | None:
        if module in sys.stdlib_module_names:
            return None
        try:
            spec = importlib.util.find_spec(module)
        except (ImportError, ValueError):
            return None
        places = list(spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        if not places or not os.path.exists(places[0]):
            return None
        path = Path(places[0])
        is_library = path.parent.name in ("site-packages", "dist-packages")
        return path if module in self._shipped_with_plugins or not is_library else None

    def _imports(self, snapshot: Snapshot) -> list[str]:
        """Remembered by stamps, so that a build need not digest the plugins that it does not use."""
        key = data_digest(_file_stamps(snapshot))
        names: list[str] | None = self._tracker.database.get("imports", key)
        if names is None:
            found = set()
            for path in snapshot.files.values():
                with contextlib.suppress(FileNotFoundError):
                    for package, listed in _IMPORT.findall(
                        Path(path).read_bytes() if path.endswith(".py") else b""
                    ):
                        found |= {package} if package else set(re.findall(rb"(?:^|,) *(\w+)", listed))
            names = sorted(name.decode() for name in found)
            if self._tracker.vouches_for(snapshot):
                self._tracker.database.put("imports", key, names)
        return names


def _file_stamps(snapshot: Snapshot) -> dict[str, Stamp]:
    return {path: snapshot.stamps[path] for path in snapshot.files.values()}


def _refresh_bytecode(snapshot: Snapshot) -> None:
    """Python trusts bytecode whose source has the same size and mtime, which an edit can keep."""
    for path in snapshot.files.values():
        if path.endswith(".py") and (seen := snapshot.stamps[path]):
            with contextlib.suppress(OSError):
                folder, _, name = path.rpartition("/")
                cached = f"{folder}/__pycache__/{name[:-3]}.{sys.implementation.cache_tag}.pyc"
                if os.stat(cached).st_mtime_ns < seen[2] and os.access(cached, os.W_OK):
                    import py_compile

                    os.unlink(cached)
                    py_compile.compile(path, cached, quiet=2)
