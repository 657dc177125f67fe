"""Routes: the converters that take a source to a format that a backend consumes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from modelbuild.api.errors import UsageError
from modelbuild.api.stages import Converter
from modelbuild.plan.sources import Reading
from modelbuild.plugins.registry import Registry


@dataclass(frozen=True)
class Route:
    reading: Reading
    converters: tuple[type[Converter], ...] = ()

    @property
    def formats(self) -> tuple[str, ...]:
        return self.reading.produces, *(converter.produces for converter in self.converters)

    @property
    def names(self) -> tuple[str, ...]:
        """Of its stages."""
        return tuple(stage.name for stage in (self.reading.importer, *self.converters) if stage)


def shortest(
    registry: Registry, readings: Sequence[Reading], wanted: Sequence[str], via: str | None = None
) -> Route | None:
    """The route with the fewest converters. Of several, the one that ends latest in `wanted`."""
    for routes in _by_length(registry, readings):
        arrived = [r for r in routes if r.formats[-1] in wanted and via in (None, *r.formats, *r.names)]
        if not arrived:
            continue
        as_it_is = [route for route in arrived if not route.names]
        end = max((route.formats[-1] for route in as_it_is or arrived), key=wanted.index)
        best, *tied = (route for route in arrived if route.formats[-1] == end)
        if tied:
            raise _tie(best, tied[0])
        for converter in best.converters:
            registry.converters.require(converter.name)  # Refuses a name that two plugins claim.
        return best
    return None


def to_inspector(registry: Registry, readings: Sequence[Reading]) -> Route:
    """A plugin that both imports and inspects shows the file as it is. Other routes convert it."""
    inspectors = registry.inspectors.entries
    for reading in readings:
        stages = reading.importer, inspectors.get(reading.produces)
        if all(stages) and len({registry.owner(stage.__module__) for stage in stages}) == 1:
            return Route(reading)
    for routes in _by_length(registry, readings):
        for route in routes:
            if route.formats[-1] in inspectors:
                return route
    raise UsageError(f"no plugin can inspect {readings[0].produces}", code="no_inspector")


def reachable(registry: Registry, readings: Sequence[Reading]) -> set[str]:
    return {route.formats[-1] for routes in _by_length(registry, readings) for route in routes}


def leading_to(registry: Registry, wanted: Sequence[str]) -> list[type[Converter]]:
    """The converters on a shortest route from any format to one of these, the furthest first."""
    found: list[type[Converter]] = []
    reached = set(wanted)
    converters = registry.converters.entries.values()
    while step := [each for each in converters if each.produces in reached and each.consumes not in reached]:
        found[:0] = step
        reached.update(converter.consumes for converter in step)
    return found


def pass_needs_back(
    converters: Sequence[Converter], needs: Mapping[str, Any]
) -> tuple[list[Converter], dict[str, Any]]:
    """Give each converter the needs of all that follow it. Also returns what the importer is asked."""
    served: list[Converter] = []
    asked = dict(needs)
    for converter in reversed(converters):
        served.insert(0, converter.with_needs(asked))
        # One that does without a need does not take it away from a later one.
        asked |= {name: value for name, value in served[0].needs.items() if value or name not in asked}
    return served, asked


def _by_length(registry: Registry, readings: Sequence[Reading]) -> Iterator[list[Route]]:
    """All routes that meet no format twice: those without a converter, then those with one, and so on."""
    first_of_each: dict[str, Reading] = {}
    for reading in readings:
        first_of_each.setdefault(reading.produces, reading)
    routes = [Route(reading) for reading in first_of_each.values()]
    while routes:
        yield routes
        routes = [
            Route(route.reading, (*route.converters, converter))
            for route in routes
            for converter in registry.converters.entries.values()
            if converter.consumes == route.formats[-1] and converter.produces not in route.formats
        ]


def _tie(one: Route, other: Route) -> UsageError:
    lines = [
        f"two routes to {one.formats[-1]} are equally short:",
        *(" -> ".join(r.names) for r in (one, other)),
    ]
    own = next((name for name in one.names if name not in other.names), one.names[-1])
    return UsageError(
        "\n".join(lines),
        hint=f"choose one by a stage on it: `source: {{path: ..., via: {own}}}`",
        code="ambiguous_route",
        key="source",
    )
