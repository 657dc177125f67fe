"""One target's `source`: how it is read, and its route to the backend."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from modelbuild.api.errors import BuildError, UsageError, did_you_mean
from modelbuild.api.options import File
from modelbuild.api.planning import Backend
from modelbuild.load.document import YamlValue
from modelbuild.load.fields import user_fields
from modelbuild.load.labels import Label
from modelbuild.load.values import Reader, check_keys
from modelbuild.plan import routes, sources
from modelbuild.plan.base_plan import BasePlan
from modelbuild.plan.graph import GeneratedFile, StageOutput
from modelbuild.plan.routes import Route
from modelbuild.plan.sources import Reading
from modelbuild.plugins.registry import Registry


class TargetSource:
    def __init__(
        self,
        named: File,
        dependencies: Mapping[Label, BasePlan],
        keys: YamlValue,
        backend: Backend,
        registry: Registry,
        reader: Reader,
    ) -> None:
        self._named = named
        self._dependencies = dependencies
        self._keys = keys
        self._registry = registry
        self._reader = reader
        try:
            whole, self.route = self._find_route(backend)
        except BuildError as error:
            error.key = error.key or "source"
            raise
        reading = self.route.reading
        #: What the importer reads or, without one, the start of the chain.
        self.content = (
            whole.select(reading.path)
            if isinstance(whole, StageOutput)
            else sources.needed_part(reading.importer, whole.path)
        )
        #: None for another target's output.
        self.path = self.content.path if isinstance(self.content, File) else None
        #: As the user configured it, before any needs.
        self.importer = None
        if reading.importer:
            check_keys(keys, ("path", "via", *user_fields(reading.importer)), f"a {reading.kind} `source`")
            self.importer = reader.construct(reading.importer, keys, "source", {"format": reading.kind})
        else:
            check_keys(keys, ("path", "via"), "a `source` that is a label")

    def _find_route(self, backend: Backend) -> tuple[File | StageOutput, Route]:
        tried: list[Reading] = []
        for content, readings in self._readings():
            # An importer of the first release may have a key of that name.
            is_taken = any(each.importer and "via" in user_fields(each.importer) for each in readings)
            via = None if is_taken else self._text("via")
            if route := routes.shortest(self._registry, readings, backend.formats, via):
                return content, route
            tried += readings
        if not tried:
            formats = ", ".join(sources.format_names(self._registry))
            raise UsageError(
                f"`{self._named.path.name}` is yet to be made, and its name does not tell its format",
                hint=f"add `format` to `source`, with one of: {formats}",
                code="unknown_format",
            )
        reached = routes.reachable(self._registry, tried)
        if reached & set(backend.formats):
            raise UsageError(
                f"no route to backend `{backend.name}` passes through `{via}`",
                hint=did_you_mean(str(via), {*reached, *self._registry.converters.entries}),
                code="wrong_format",
                key="source.via",
            )
        raise self._unconnected(backend, tried, reached)

    def _readings(self) -> Iterator[tuple[File | StageOutput, Sequence[Reading]]]:
        """What can be read, and the ways to read it. A later group counts only if no earlier has a route."""
        named, kind, registry = self._named, self._text("format"), self._registry
        if not isinstance(named, GeneratedFile):
            yield named, sources.named(registry, kind) if kind else sources.recognise(registry, named.path)
            return
        maker, ending = self._dependencies[named.reference.label], named.reference.ending
        artifact, endings = maker.published[0], list(maker.endings)
        if maker.target.rule or ending is not None:
            if kind := kind or maker.endings.get(endings[0] if ending is None else ending):
                yield named.output, sources.named(registry, kind)
                return
            for each in endings if ending is None and len(endings) > 1 else ():
                part = maker.generated(dataclasses.replace(named.reference, ending=each))
                yield part.output, sources.by_name(registry, part.path.name)
            yield named.output, sources.by_name(registry, named.path.name)
        if not maker.target.rule and (ending is None or endings[:1] in ([], [ending])):
            # Taken from the stage itself, whose format is known.
            yield artifact, sources.of_artifact(registry, artifact.format)
            yield artifact, sources.of_artifact_files(registry, artifact.stage, kind)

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
