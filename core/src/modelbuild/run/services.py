"""The caches and the executor that the flags ask for, each set up when it is first needed."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any

from modelbuild.api.commands import BuildResult
from modelbuild.api.errors import BuildError, UsageError
from modelbuild.api.execution import Cache, Executor, Settings
from modelbuild.base import machine
from modelbuild.engine import Engine
from modelbuild.run.flags import Flags
from modelbuild.workers.executor import ProcessExecutor
from modelbuild.workers.servers import Servers


class Services:
    def __init__(
        self, engine: Engine, flags: Flags, arguments: Mapping[str, Any], warn: Callable[[str], None]
    ) -> None:
        self._engine = engine
        self._arguments = arguments
        self._flags = flags
        self._warn = warn
        self._executor: Executor | None = None
        self._executor_lock = threading.Lock()

    @functools.cached_property
    def servers(self) -> Servers:
        return Servers(self._engine.cache_dir, self._engine.code, warm=self._flags.warm_workers)

    @functools.cached_property
    def caches(self) -> list[Cache]:
        engine = self._engine
        try:
            offers = engine.registry.hook.modelbuild_caches(settings=self._settings)
        except BuildError:
            raise
        except Exception as error:  # No target needs a cache.
            offers = []
            self._settings.warn(f"{engine.registry.blame(error).message}; only the local cache is used")
        own: list[Cache] = [engine.read_only_store] if engine.read_only_store else []
        return [*own, *(cache for offer in offers for cache in offer)]

    @functools.cached_property
    def reporters(self) -> list[Callable[[BuildResult], None]]:
        offers = self._engine.registry.hook.modelbuild_reporters(settings=self._settings)
        return [reporter for offer in offers for reporter in offer]

    def executor(self) -> Executor:
        with self._executor_lock:
            self._executor = self._executor or self._make_executor()
            return self._executor

    def slots(self) -> int:
        """Asking does not start the executor: looking into caches needs none."""
        return self._flags.jobs or (self._executor.slots if self._executor else machine.cores())

    def memory(self) -> float:
        """This machine's memory says nothing of another executor's."""
        return self._flags.memory or (machine.available_memory() if self._flags.is_local else 1 << 62)

    def close(self) -> None:
        with self._executor_lock:
            try:
                if self._executor:
                    self._executor.close()
            except Exception as error:  # The build's outcome stands, and has been told.
                self._warn(f"the executor did not close: {type(error).__name__}: {error}")

    @functools.cached_property
    def _settings(self) -> Settings:
        engine = self._engine

        def warn(message: str) -> None:
            # The next build must try again, or a cache that was down would never be filled.
            engine.tracker.record.reusable = False
            self._warn(message)

        return Settings(self._arguments, engine.workspace_settings, engine.cache_dir, warn)

    def _make_executor(self) -> Executor:
        if self._flags.is_local:
            return ProcessExecutor(self._engine.store, self.servers, self._engine.reads)
        name, hook = self._flags.executor, self._engine.registry.hook
        executor: Executor | None = hook.modelbuild_executor(name=name, settings=self._settings)
        if executor is None:
            raise UsageError(f"unknown executor `{name}`", hint="use `local`, or one that a plugin offers")
        return executor
