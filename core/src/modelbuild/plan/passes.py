"""A target's passes, each waiting for the format that it rewrites."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from modelbuild.api.errors import BuildError
from modelbuild.api.stages import Pass
from modelbuild.load.document import YamlValue
from modelbuild.load.values import Reader
from modelbuild.plugins.registry import Registry


class Passes:
    def __init__(
        self, of_backend: Sequence[Pass], listed: YamlValue | None, registry: Registry, reader: Reader
    ) -> None:
        self._listed = list(_read(listed, registry, reader))
        self._all = [*of_backend, *(stage for stage, _ in self._listed)]

    def due(self, format: str, *, late: bool) -> list[Pass]:
        return [stage for stage in self._all if stage.consumes == format and stage.after_quantization == late]

    def refuse_idle(self, formats: Collection[str]) -> None:
        """A backend's own pass may wait in vain, but not one that the target lists."""
        for stage, place in self._listed:
            if stage.consumes not in formats:
                hint = f"its formats are {', '.join(sorted(formats))}"
                raise place.error(
                    f"pass {stage.name} needs {stage.consumes}, which this target never has", hint
                )


def _read(listed: YamlValue | None, registry: Registry, reader: Reader) -> Iterator[tuple[Pass, YamlValue]]:
    entries = [] if listed is None else listed.value if isinstance(listed.value, list) else [listed]
    for entry in entries:
        is_name = isinstance(entry.value, str)
        named = {entry.value: entry.with_entries({})} if is_name else entry.mapping("a pass")
        for name, options in named.items():
            try:
                stage = registry.passes.require(name)
            except BuildError as error:
                raise error.at(entry) from None
            yield reader.read(options, stage, name), entry
