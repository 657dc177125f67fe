"""A target's `options`: which keys there are, and which stages get each."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from modelbuild.api.planning import Backend
from modelbuild.api.stages import Converter, Stage, StageT
from modelbuild.load.document import YamlValue
from modelbuild.load.fields import Field, user_fields
from modelbuild.load.values import Reader, check_keys
from modelbuild.plan.routes import leading_to
from modelbuild.plugins.registry import Registry


class Options:
    """A backend may call its options anything, so they are kept from other plugins' stages."""

    def __init__(
        self,
        written: YamlValue,
        backend: Backend,
        detour: Sequence[type[Converter]],
        registry: Registry,
        reader: Reader,
    ) -> None:
        """`detour` has the converters of a route that the user chose, which need not be the shortest."""
        self._written = written
        self._backend = backend
        self._registry = registry
        self._reader = reader
        self._own, known = _fields(registry, backend.name)
        self._used: set[str] = set()
        check_keys(
            written,
            {*known, *(key for each in detour for key in user_fields(each))},
            f"`options` of {backend.name}",
        )

    def configure(self, stage: type[StageT], fixed: Mapping[str, Any]) -> StageT:
        entries = self._written.mapping("`options`")
        if _is_foreign(stage, self._backend, self._registry):
            entries = {name: value for name, value in entries.items() if self._may_share(name, stage)}
            fixed = {**self._fixed_for(stage), **fixed}
        self._used.update(entries.keys() & user_fields(stage).keys())
        return self._reader.construct(stage, self._written.with_entries(entries), "options", fixed)

    def unused(self) -> list[str]:
        return sorted(self._written.keys.keys() - self._used)

    def _may_share(self, name: str, stage: type[Stage]) -> bool:
        own, other = self._own.get(name), user_fields(stage).get(name)
        return not (own and other) or (own.type == other.type and not issubclass(stage, Converter))

    def _fixed_for(self, stage: type[Stage]) -> dict[str, Any]:
        """Text is read as it would be in BUILD.yaml, so that a backend needs none of the stage's types."""
        names = {field.name for field in dataclasses.fields(stage)}
        values = {name: value for name, value in self._backend.fixed_options.items() if name in names}
        for name, field in user_fields(stage).items():
            if isinstance(text := values.get(name), str):
                written = YamlValue(text, self._written.file, self._written.line, self._written.column)
                values[name] = self._reader.read(written, field.type, f"fixed_options.{name}")
        return values


def option_fields(backend: Backend, registry: Registry) -> Mapping[str, Field]:
    """The keys of `options`: fields of the backend's stages, their runners, and converters to it."""
    return _fields(registry, backend.name)[1]


@functools.lru_cache(maxsize=32)
def _fields(registry: Registry, name: str) -> tuple[dict[str, Field], dict[str, Field]]:
    """The backend's own fields, and all that its targets may set."""
    backend = registry.backends.entries[name]
    runners = (registry.runners.entries.get(stage.produces or stage.consumes) for stage in backend.exporters)
    stages = [
        *backend.passes,
        *leading_to(registry, backend.formats),
        *backend.exporters,
        *filter(None, runners),
    ]
    own: dict[str, Field] = {}
    known: dict[str, Field] = {}
    for stage in stages:
        is_foreign = _is_foreign(stage, backend, registry)
        for key, field in user_fields(stage).items():
            if not is_foreign:
                known[key] = own.setdefault(key, field)
            elif key not in backend.fixed_options:
                known.setdefault(key, field)
    return own, known


def _is_foreign(stage: type[Stage], backend: Backend, registry: Registry) -> bool:
    return registry.owner(stage.__module__) not in (None, registry.backends.owners[backend.name])
