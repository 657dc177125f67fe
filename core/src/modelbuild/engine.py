"""The parts that every command shares, each set up when it is first needed."""

from __future__ import annotations

import functools
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.api.options import PythonFile
from modelbuild.load.packages import KnownKeys
from modelbuild.load.values import check_keys
from modelbuild.load.workspace import WORKSPACE_KEYS, Workspace
from modelbuild.plugins.code import InstalledCode
from modelbuild.plugins.reads import Reads
from modelbuild.plugins.registry import TARGET_KEYS, Registry
from modelbuild.store.store import Store, TemporaryStore
from modelbuild.tracker import Tracker


class Engine:
    def __init__(self, cache_dir: Path) -> None:
        self.cache_dir = cache_dir
        self.warnings: list[str] = []
        #: The cache, when it cannot be written and `store` only stands in for it.
        self.read_only_store: Store | None = None
        self.store = self._open_store()
        self.tracker = Tracker(self.store.database)
        self.code = InstalledCode(self.tracker)
        self.reads = Reads(self.tracker, self.code)
        self.registry = Registry(self.tracker, self.code)
        self.registry.load_installed()
        # Held back: commands that need no workspace must work inside a broken one.
        self._workspace_error: BuildError | None = None
        self._workspace = Workspace(self.tracker, Path.cwd())
        try:
            self._load_workspace_plugins()
        except BuildError as error:
            self._workspace_error = error
        self.warnings += self.registry.faults
        if self.registry.faults:  # Whatever mends a plugin may be a file that nothing has recorded.
            self.tracker.record.reusable = False

    @property
    def root(self) -> Path:
        return self._workspace.root

    @property
    def workspace(self) -> Workspace:
        if self._workspace_error:
            raise self._workspace_error
        return self._workspace

    @functools.cached_property
    def workspace_settings(self) -> dict[str, object]:
        """The values of the `workspace` keys that belong to plugins."""
        keys = {} if self._workspace_error else self.registry.workspace_keys.entries
        return {key: self._workspace.setting(key, annotation) for key, annotation in keys.items()}

    def close(self) -> None:
        self.store.close()

    def _open_store(self) -> Store:
        try:
            return Store(self.cache_dir)
        except OSError as error:
            self.warnings.append(
                f"cannot write to the cache {self.cache_dir} ({error.strerror}); new results will not be kept"
            )
            self.read_only_store = Store(self.cache_dir, read_only=True)
            return TemporaryStore()

    def _load_workspace_plugins(self) -> None:
        workspace, registry = self._workspace, self.registry
        for file in dict.fromkeys(workspace.setting("plugins", tuple[PythonFile, ...]) or ()):
            registry.load_file(file, workspace.shown(file.path))
        of_plugins = registry.target_keys.entries
        workspace.known_keys = KnownKeys(of_plugins=of_plugins)
        # A broken plugin's keys are unknown, and must then fail only the targets that have them.
        if not registry.faults:
            check_keys(workspace.section, (*WORKSPACE_KEYS, *registry.workspace_keys.entries), "`workspace`")
            check_keys(workspace.defaults, registry.keys_of_any_target, "`workspace.defaults`")
            workspace.known_keys = KnownKeys(
                (*TARGET_KEYS, *of_plugins), registry.keys_of_any_target, of_plugins
            )
