"""One pass over a signature, which notes each place where an input meets a constant or an op's contract.

In `where(max(x) / 255 > 0.5, ...)` the comparison sees a view of `x`, and undoing the division gives the
threshold 127.5.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from modelbuild_formats.dataflow.graph import Flow, Step, Wire
from modelbuild_formats.dataflow.views import View, few_values
from modelbuild_formats.dataflow.work import work
from modelbuild_formats.interface import Interface, Signature
from modelbuild_formats.landmarks import InputLandmarks, Landmarks

T = TypeVar("T")
#: What a view is of: an input's values or its length, by the input's position, or the state.
Origin = tuple[Literal["value", "length", "state"], int]

#: Larger constants, such as a mask's -1e9, are not meant to be reached.
_LARGEST_LANDMARK = 1e7
_MOST_LANDMARKS, _MOST_KEYS = 32, 2000
#: Behind weights, inputs must be about this many times a clamp's size for some values to pass it.
_OVERSHOOT = 4


@dataclass(frozen=True)
class _Trace:
    """What is known of a tensor."""

    views: Mapping[Origin, View] = field(default_factory=dict)
    #: The inputs that can make it large.
    drivers: frozenset[int] = frozenset()
    saturated: bool = False
    #: Whether it depends on the order that a sort found.
    ordered: bool = False


@dataclass
class _Notes:
    """What has been found for one input."""

    thresholds: set[float] = field(default_factory=set)
    exact: set[float] = field(default_factory=set)
    spans: set[tuple[float, float]] = field(default_factory=set)
    lengths: set[int] = field(default_factory=set)
    #: The rows of each table that it indexes, and of those where no other index is valid.
    tables: set[tuple[int, int]] = field(default_factory=set)
    limits: set[tuple[int, int]] = field(default_factory=set)
    keys: set[str | int] = field(default_factory=set)
    distinct: tuple[int, ...] = ()
    ascending: bool = False
    steers: bool = False

    @property
    def bounds(self) -> tuple[int, int] | None:
        if not self.limits:
            return None
        low, high = max(low for low, _ in self.limits), min(high for _, high in self.limits)
        return (low, high) if low <= high else None

    def landmarks(self, name: str) -> InputLandmarks:
        return InputLandmarks(
            name,
            thresholds=_spread(sorted(self.thresholds), _MOST_LANDMARKS),
            exact=_spread(sorted(self.exact), _MOST_LANDMARKS),
            spans=_spread(sorted(self.spans), _MOST_LANDMARKS),
            lengths=_spread(sorted(self.lengths), _MOST_LANDMARKS),
            rows=self.bounds or max(self.tables, key=lambda rows: (rows[1] - rows[0], rows), default=None),
            keys=_spread(sorted(self.keys, key=str), _MOST_KEYS),
            distinct=self.distinct,
            ascending=self.ascending,
            steers=self.steers,
        )


def with_landmarks(interface: Interface, flows: Mapping[str, Flow]) -> Interface:
    """The interface with `landmarks` and its inputs' `bounds`.

    `flows` has each signature's graph, whose arguments and results are in that signature's order.
    """
    traced = [_trace(signature, flows[signature.name]) for signature in interface.signatures]
    return replace(
        interface,
        signatures=tuple(signature for signature, _ in traced),
        landmarks=tuple(landmarks for _, landmarks in traced),
    )


def _trace(signature: Signature, flow: Flow) -> tuple[Signature, Landmarks]:
    tracer = _Tracer(len(flow.arguments))
    arguments = [
        _Trace({} if wire.dtype == "bool" else {("value", index): View()}, frozenset([index]))
        for index, wire in enumerate(flow.arguments)
    ]
    results = zip(signature.outputs, tracer.follow(flow, arguments), strict=True)
    pairs = list(zip(signature.inputs, tracer.notes, strict=True))
    landmarks = Landmarks(
        signature.name,
        tuple(notes.landmarks(tensor.name) for tensor, notes in pairs),
        calls=_spread(sorted(tracer.calls), _MOST_LANDMARKS),
        work=work(flow),
        fragile=tracer.fragile,
        ordered=tuple(tensor.name for tensor, trace in results if trace.ordered),
    )
    inputs = tuple(replace(tensor, bounds=notes.bounds) for tensor, notes in pairs)
    return replace(signature, inputs=inputs), landmarks


class _Tracer:
    def __init__(self, inputs: int) -> None:
        self.notes = [_Notes() for _ in range(inputs)]
        self.calls: set[int] = set()
        self.fragile = False

    def follow(self, flow: Flow, arguments: Sequence[_Trace]) -> list[_Trace]:
        """The traces of a graph's results."""
        traces = dict(zip(flow.arguments, arguments, strict=False))
        nothing = _Trace()
        for step in flow.steps:
            operands = [traces.get(wire, nothing) for wire in step.operands]
            self._steer(traces.get(wire, nothing) for wire in step.sizes)
            if step.bodies:
                results = self._loop(step, operands) if step.role == "loop" else self._branch(step, operands)
            else:
                self._note(step, operands)
                results = [_result(step, operands, wire) for wire in step.results]
            traces.update(zip(step.results, results, strict=False))
        return [traces.get(wire, nothing) for wire in flow.results]

    def _branch(self, step: Step, operands: Sequence[_Trace]) -> list[_Trace]:
        self._meet(operands[0], range(len(step.bodies)), compared=True)
        cases = [self.follow(body, operands[1:]) for body in step.bodies]
        return [_merged(traces) for traces in zip(*cases, strict=True)]

    def _loop(self, step: Step, variables: list[_Trace]) -> list[_Trace]:
        condition, body = step.bodies
        while True:
            merged = [_merged(pair) for pair in zip(variables, self.follow(body, variables), strict=True)]
            if all(new.drivers == old.drivers for new, old in zip(merged, variables, strict=True)):
                self._steer(self.follow(condition, merged))
                return merged
            variables = merged

    def _note(self, step: Step, operands: Sequence[_Trace]) -> None:
        match step.role:
            case "compare" | "clamp":
                constants = [*step.constants, *(c for wire in step.operands for c in few_values(wire))]
                for trace in operands:
                    self._meet(trace, constants, compared=step.role == "compare")
            case "weigh":
                for notes, view in self._inputs_of(operands[0]):
                    if view.inverses and not view.blurred:
                        _add_span(notes, view.span(-1, 1))
            case "lookup":
                self._index(operands[-1], step.extent)
            case "scatter":
                self._index(operands[0], step.extent)
                for notes, view in self._inputs_of(operands[0]):
                    if view.is_exact and all(step.extent):
                        notes.distinct = tuple(filter(None, step.extent))
                self._steer(operands[:1])
            case "segment":
                for notes, view in self._inputs_of(operands[0]):
                    notes.ascending |= view.is_exact
                self._steer(operands[:1])
            case "find":
                for index in operands[0].drivers:
                    self.notes[index].keys.update(step.constants)
            case "choose" | "sort":
                self.fragile |= any(trace.saturated for trace in operands)
            case "move" if step.results and step.results[0].is_integer:
                casts = zip(step.operands, operands, strict=True)
                self.fragile |= any("float" in wire.dtype and trace.drivers for wire, trace in casts)
            case "other" | "opaque":  # An op that is not known may take any integer as a size.
                self._steer(
                    trace for wire, trace in zip(step.operands, operands, strict=True) if wire.is_integer
                )

    def _meet(self, trace: _Trace, constants: Iterable[float], *, compared: bool) -> None:
        """The model changes course where a tensor has one of these values."""
        for constant in constants:
            for (kind, index), view in trace.views.items():
                values = [value for value in view.back(constant) if abs(value) <= _LARGEST_LANDMARK]
                if kind == "state":
                    self.calls.update(math.ceil(abs(value)) for value in values)
                elif kind == "length":
                    self.notes[index].lengths.update(
                        round(value) for value in values if compared and value >= 1
                    )
                elif not view.blurred:
                    self.notes[index].thresholds.update(values)
                    self.notes[index].exact.update(values if compared and view.is_exact else ())
                elif abs(constant) > 1:
                    _add_span(self.notes[index], view.span(-_OVERSHOOT * constant, _OVERSHOOT * constant))

    def _index(self, indices: _Trace, extent: Sequence[int | None]) -> None:
        if not (size := min(filter(None, extent), default=0)):
            return
        for notes, view in self._inputs_of(indices):
            span = view.span(0, size)
            if span is None or view.blurred or view.reduced:
                continue
            if span[1] - span[0] != size:  # Scaled, as a value that is sorted into buckets is.
                _add_span(notes, span)
                continue
            first, last = view.span(0, size - 1) or (span[0], span[0])
            notes.tables.add(rows := (math.ceil(first), math.floor(last)))
            if not view.clamped:
                notes.limits.add(rows)

    def _steer(self, traces: Iterable[_Trace]) -> None:
        for trace in traces:
            for index in trace.drivers:
                self.notes[index].steers = True

    def _inputs_of(self, trace: _Trace) -> Iterator[tuple[_Notes, View]]:
        return ((self.notes[index], view) for (kind, index), view in trace.views.items() if kind == "value")


def _result(step: Step, operands: Sequence[_Trace], result: Wire) -> _Trace:
    if step.role == "read":
        return _Trace({("state", 0): View()})
    if step.role == "shape":
        return _Trace({("length", index): View() for kind, index in operands[0].views if kind == "value"})
    parts = []
    for position, (wire, trace) in enumerate(zip(step.operands, operands, strict=True)):
        only_chooses = (
            (wire.dtype == "bool" and result.dtype != "bool")
            or (step.role == "lookup" and position == len(operands) - 1)
            or (step.role in ("choose", "sort") and result.is_integer)
            or step.role == "find"
        )
        if not only_chooses:
            views = {origin: view.through(step, position) for origin, view in trace.views.items()}
            kept = {
                origin: view for origin, view in views.items() if origin[0] == "value" or not view.blurred
            }
            parts.append(replace(trace, views={} if result.dtype == "bool" else kept))
    merged = _merged(parts)
    saturated = step.role == "saturate" or (merged.saturated and step.role != "weigh")
    # Of the two results of a top-k, the values hardly change when near ties swap places.
    sorts = step.role == "sort" and (result.is_integer or len(step.results) != 2)
    return replace(merged, saturated=saturated, ordered=sorts or any(trace.ordered for trace in operands))


def _merged(traces: Sequence[_Trace]) -> _Trace:
    views: dict[Origin, View] = {}
    for trace in traces:
        for origin, view in trace.views.items():
            if origin not in views or view.distance < views[origin].distance:
                views[origin] = view
    drivers = frozenset(index for trace in traces for index in trace.drivers)
    return _Trace(
        views, drivers, any(each.saturated for each in traces), any(each.ordered for each in traces)
    )


def _add_span(notes: _Notes, span: tuple[float, float] | None) -> None:
    if span and max(map(abs, span)) <= _LARGEST_LANDMARK:
        # Three digits, so that the last bits of a constant do not reach the interface.
        notes.spans.add((float(f"{span[0]:.3g}"), float(f"{span[1]:.3g}")))


def _spread(items: Sequence[T], most: int) -> tuple[T, ...]:
    """At most so many, evenly spaced, with the first and the last."""
    if len(items) <= most:
        return tuple(items)
    return tuple(items[place * (len(items) - 1) // (most - 1)] for place in range(most))
