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
from modelbuild.store.blobs import tree_digest
from modelbuild.store.database import Database
from modelbuild.tracker import ChangedWhileRead, Snapshot, Tracker

CORE = "modelbuild"
# All of the core that runs in a stage's process.
_CORE_PARTS = ("api/", "workers/")
_IMPORT = re.compile(rb"^[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))", re.MULTILINE)


class InstalledCode:
    def __init__(self, tracker: Tracker, database: Database) -> None:
        self.distributions = Distributions(tracker)
        self.tools = Tools(tracker, self.distributions)
        self.entry_points = self.distributions.entry_points("modelbuild")
        #: The modules of the plugins that loaded. Servers import them ahead of time.
        self.plugin_modules: list[str] = []
        self._tracker = tracker
        self._database = database
        self._snapshots: dict[str, Snapshot | None] = {}
        self._digests: dict[str, str] = {}
        self._closures: dict[frozenset[str], dict[str, str]] = {}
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
        start = frozenset((*modules, CORE))
        if start not in self._closures:
            found: dict[str, str] = {}
            pending = list(start)
            while pending:
                module = pending.pop()
                if module not in found and (snapshot := self.observe(module)):
                    found[module] = self.digest(module)
                    pending += self._imports(snapshot, found[module]) if module != CORE else []
            self._closures[start] = dict(sorted(found.items()))
        return self._closures[start]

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
        modules = self.digests(module.partition(".")[0] for module in self.plugin_modules)
        snapshots = filter(None, map(self.observe, modules))
        return [{path: snapshot.stamps[path] for path in snapshot.files.values()} for snapshot in snapshots]

    def is_current(self, modules: Iterable[str]) -> bool:
        """Whether this code is still what was digested. A stage imports it from where it is installed."""
        snapshots = filter(None, (self._snapshots.get(module) for module in modules if module != CORE))
        return all(unchanged({path: s.stamps[path] for path in s.files.values()}) for s in snapshots)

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

    def _imports(self, snapshot: Snapshot, digest: str) -> list[str]:
        names: list[str] | None = self._database.get("imports", digest)
        if names is None:
            found = set()
            for path in snapshot.files.values():
                with contextlib.suppress(FileNotFoundError):
                    for package, listed in _IMPORT.findall(
                        Path(path).read_bytes() if path.endswith(".py") else b""
                    ):
                        found |= {package} if package else set(re.findall(rb"(?:^|,) *(\w+)", listed))
            names = sorted(name.decode() for name in found)
            self._database.put("imports", digest, names)
        return names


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
