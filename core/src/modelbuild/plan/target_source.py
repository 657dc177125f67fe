"""One target's `source`: how it is read, and its route to the backend."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from modelbuild.api.errors import BuildError, UsageError, did_you_mean
from modelbuild.api.options import File
from modelbuild.api.planning import Backend
from modelbuild.load.document import YamlValue
from modelbuild.load.fields import user_fields
from modelbuild.load.values import Reader, check_keys
from modelbuild.plan import routes, sources
from modelbuild.plan.graph import StageOutput
from modelbuild.plan.routes import Route
from modelbuild.plan.sources import Reading
from modelbuild.plugins.registry import Registry


class TargetSource:
    def __init__(
        self, named: File | StageOutput, keys: YamlValue, backend: Backend, registry: Registry, reader: Reader
    ) -> None:
        self._named = named
        self._keys = keys
        self._registry = registry
        self._reader = reader
        try:
            self.route = self._find_route(backend)
        except BuildError as error:
            error.key = error.key or "source"
            raise
        reading = self.route.reading
        #: What the importer reads or, without one, the start of the chain.
        self.content = named.select(reading.path) if isinstance(named, StageOutput) else named
        #: As the user configured it, before any needs.
        self.importer = None
        if reading.importer:
            check_keys(keys, ("path", "via", *user_fields(reading.importer)), f"a {reading.kind} `source`")
            self.importer = reader.construct(reading.importer, keys, "source", {"format": reading.kind})
        else:
            check_keys(keys, ("path", "via"), "a `source` that is a label")

    def _find_route(self, backend: Backend) -> Route:
        tried: list[Reading] = []
        for readings in self._readings():
            # An importer of the first release may have a key of that name.
            is_taken = any(each.importer and "via" in user_fields(each.importer) for each in readings)
            via = None if is_taken else self._text("via")
            if route := routes.shortest(self._registry, readings, backend.formats, via):
                return route
            tried += readings
        reached = routes.reachable(self._registry, tried)
        if reached & set(backend.formats):
            raise UsageError(
                f"no route to backend `{backend.name}` passes through `{via}`",
                hint=did_you_mean(str(via), {*reached, *self._registry.converters.entries}),
                code="wrong_format",
                key="source.via",
            )
        raise self._unconnected(backend, tried, reached)

    def _readings(self) -> Iterator[Sequence[Reading]]:
        """The ways to read it. Those of a later group count only if no earlier one has a route."""
        kind = self._text("format")
        if isinstance(self._named, StageOutput):
            yield sources.of_artifact(self._registry, self._named.format)
            yield sources.of_artifact_files(self._registry, self._named.stage, kind)
        elif kind:
            yield sources.named(self._registry, kind)
        else:
            yield sources.recognise(self._registry, self._named.path)

    def _text(self, key: str) -> str | None:
        written = self._keys.value.get(key)
        return self._reader.read(written, str, f"source.{key}") if written and not written.is_null else None

    def _unconnected(self, backend: Backend, readings: Sequence[Reading], reached: set[str]) -> UsageError:
        offered = {reading.produces for reading in readings}
        able = [
            name for name, other in self._registry.backends.entries.items() if reached & set(other.formats)
        ]
        hint = "start from the original model" + (f", or use the backend {' or '.join(able)}" if able else "")
        produced = {stage.produces for stage in self._registry.stages()}
        for wanted in set(backend.formats[:1]) - produced:
            hint = f"no stage produces `{wanted}`; {did_you_mean(wanted, reached)}"
        return UsageError(
            f"formats do not connect: backend `{backend.name}` takes {' or '.join(backend.formats)}, "
            f"and this source is {' or '.join(sorted(offered))}",
            hint=hint,
            code="wrong_format",
        )
