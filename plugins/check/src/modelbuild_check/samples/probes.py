"""Probes: calls that go where ordinary samples seldom do, chosen by the landmarks of the source's graph."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_check.precision import precision_of
from modelbuild_check.samples.folder import Arrays
from modelbuild_check.samples.made_up import draw
from modelbuild_check.samples.probe_values import Choice, choices
from modelbuild_check.samples.tensors import numpy_type
from modelbuild_formats import Interface, Signature, Tensor, counted

# Costs are in multiplications, of which one core makes about 1e10 a second. A count keeps the samples the
# same on every machine, as a clock would not.
_PER_CALL, _PER_VALUE = 4e6, 100
#: What is taken for a call, and for each of its values, if the graph was not read.
_UNKNOWN_CALL, _UNKNOWN_VALUE = 1e8, 5e4
_FOR_VALUES, _FOR_LENGTHS, _FOR_STATE, _FOR_ROWS = 4e9, 4e9, 1e10, 2e10
_FEWEST_CHOICES = 3
#: Each choice is tried beside several values of the other inputs, for branches within branches.
_MOST_REPEATS = 4
_MIXED_CALLS = 32

# Each is just past a size at which sequences are often cut. Strides of up to 32 divide all but the first.
_LENGTHS = (67, 160, 544, 2080, 8224)
_BATCHES = (5, 67, 1100)
_STATE_CALLS = 1030
_CALLS_BEFORE_BATCHING = 256


@dataclass(frozen=True)
class Probe:
    """Calls of one signature. The state is reset before the first."""

    #: Completes "it differs ...".
    about: str
    calls: Sequence[Arrays]
    #: Whether an artifact may refuse the calls, as one may that serves a sample at a time.
    optional: bool = False


class Prober:
    """Makes the probes of one signature, each a variation on some ordinary calls."""

    def __init__(self, signature: Signature, ordinary: Sequence[Arrays], interface: Interface) -> None:
        self.landmarks = interface.landmarks_of(signature.name)
        self._signature = signature
        # Random calls start with negative values, which more models refuse.
        self._ordinary = [*ordinary[1:], ordinary[0]]
        self._interface = interface
        self._share = 1 / (len(interface.signatures) - len(interface.aliases))
        self._generator = np.random.default_rng(1)

    def probes(self) -> Iterator[Probe]:
        yield from self._values()
        for tensor in self._signature.inputs:
            yield from self._tables(tensor)
        yield from self._lengths()
        if self._interface.state:
            yield self._late_state()

    def _values(self) -> Iterator[Probe]:
        """Both sides of each branch and clamp, and small and large magnitudes."""
        fragile = self.landmarks.fragile if self.landmarks.work else not _gives_floats(self._signature)
        # A source that computes in 16 bits overflows where a sound artifact need not.
        extremes = not fragile and not precision_of(self._interface.precision).is_narrow
        wanted = choices(self._signature, self.landmarks, extremes=extremes)
        affordable = self._affordable(_FOR_VALUES, self._ordinary[0])
        chosen = wanted[: max(affordable, _FEWEST_CHOICES)]
        repeats = min(max(affordable // max(len(chosen), 1), 1), _MOST_REPEATS)
        for choice in chosen:
            yield Probe(choice.about, [self._with([choice], inputs) for inputs in self._cycle(repeats)])
        by_input = [
            [each for each in chosen if each.names == (tensor.name,)] for tensor in self._signature.inputs
        ]
        if sum(map(bool, by_input)) > 1 and affordable > len(chosen) * repeats + _MIXED_CALLS:
            mixed = [
                self._with([some[self._generator.integers(len(some))] for some in by_input if some], inputs)
                for inputs in self._cycle(_MIXED_CALLS)
            ]
            yield Probe("when several inputs are at the model's thresholds", mixed)

    def _tables(self, tensor: Tensor) -> Iterator[Probe]:
        marks, dtype = self.landmarks.of(tensor.name), numpy_type(tensor)
        if marks.rows and not (marks.distinct or marks.ascending or marks.steers or tensor.scale):
            rows = np.arange(marks.rows[0], marks.rows[1] + 1)
            yield from self._entries(tensor, rows.astype(dtype), "rows")
        keys = [key for key in marks.keys if isinstance(key, str) == (dtype.kind == "S")]
        if keys:
            entries = np.array([key.encode() if isinstance(key, str) else key for key in keys]).astype(dtype)
            yield from self._entries(tensor, entries, "keys")

    def _entries(self, tensor: Tensor, entries: NDArray[Any], kind: str) -> Iterator[Probe]:
        """Every entry of a table or, if those are too many, some from the first to the last."""
        base = max(self._ordinary, key=lambda inputs: inputs[tensor.name].size)
        if not (size := base[tensor.name].size):
            return
        batch = math.ceil(len(entries) / size / _CALLS_BEFORE_BATCHING)
        if batch > 1 and self._has_unknown(batch=True):
            larger = self._resized(base, batch=min(batch, _BATCHES[1]))
            few = entries[np.linspace(0, len(entries) - 1, _CALLS_BEFORE_BATCHING).astype(int)]
            yield self._covering(tensor, entries, larger, f"on batches of the {kind}", optional=True)
            entries = few
        yield self._covering(tensor, entries, base, f"on some {kind}")

    def _covering(
        self, tensor: Tensor, entries: NDArray[Any], base: Arrays, about: str, optional: bool = False
    ) -> Probe:
        template = base[tensor.name]
        calls = min(math.ceil(len(entries) / template.size), max(self._affordable(_FOR_ROWS, base), 1))
        places = np.linspace(0, len(entries) - 1, calls * template.size).round().astype(int)
        values = entries[places].reshape(calls, *template.shape)
        about += f" of the table that `{tensor.name}` is looked up in"
        return Probe(about, [{**base, tensor.name: values[call, ...]} for call in range(calls)], optional)

    def _lengths(self) -> Iterator[Probe]:
        """Long sequences and large batches, and both sides of each length that the model tests for."""
        tested = {
            size + step for marks in self.landmarks.inputs for size in marks.lengths for step in (-1, 0, 1)
        }
        for is_batch, usual in ((False, _LENGTHS), (True, _BATCHES)):
            if not self._has_unknown(batch=is_batch):
                continue
            left = _FOR_LENGTHS * self._share
            for size in sorted({*usual, *tested} - {0}):
                sizes = {"batch": size} if is_batch else {"length": size}
                left -= 2 * self._cost(self._shapes(self._ordinary[0], **sizes))
                if left < 0 and (is_batch or size > usual[0]):
                    break
                about = f"on a batch of {size:,}" if is_batch else f"at a length of {size:,}"
                yield Probe(about, [self._resized(self._ordinary[0], **sizes)], is_batch or size < usual[0])

    def _late_state(self) -> Probe:
        affordable = max(self._affordable(_FOR_STATE, self._ordinary[0]), _MOST_REPEATS)
        counts = (count + 2 for count in self.landmarks.calls if count + 2 <= 4 * affordable)
        count = max([min(_STATE_CALLS, affordable), *counts])
        calls = [self._resized(self._ordinary[0]) for _ in range(count)]
        return Probe(f"in a run of {counted(count, 'call')}", calls)

    def _with(self, chosen: Iterable[Choice], inputs: Arrays) -> Arrays:
        changed = dict(inputs)
        for choice, tensor in itertools.product(chosen, self._signature.inputs):
            if tensor.name in choice.names:
                changed[tensor.name] = choice.fill(inputs[tensor.name], self._generator)
        return changed

    def _resized(self, inputs: Arrays, batch: int | None = None, length: int | None = None) -> Arrays:
        """New values like these, with unknown dimensions of these sizes."""
        shapes, resized = self._shapes(inputs, batch, length), {}
        for tensor in self._signature.inputs:
            like = inputs[tensor.name]
            span = (like.min(), like.max()) if like.size > 1 and like.dtype.kind in "fiu" else ()
            if self.landmarks.of(tensor.name).steers and like.shape == shapes[tensor.name]:
                resized[tensor.name] = like
            else:
                marks = self.landmarks.of(tensor.name)
                resized[tensor.name] = draw(tensor, shapes[tensor.name], self._generator, marks, span)
        return resized

    def _shapes(
        self, inputs: Arrays, batch: int | None = None, length: int | None = None
    ) -> dict[str, tuple[int, ...]]:
        shapes = {}
        for tensor in self._signature.inputs:
            present = inputs[tensor.name].shape
            sizes = enumerate(zip(tensor.shape or present, present, strict=True))
            shapes[tensor.name] = tuple(
                (length if axis else batch) or size if known is None else size
                for axis, (known, size) in sizes
            )
        return shapes

    def _has_unknown(self, *, batch: bool) -> bool:
        shapes = (tensor.shape or () for tensor in self._signature.inputs)
        return any(None in (shape[:1] if batch else shape[1:]) for shape in shapes)

    def _cycle(self, count: int) -> Iterator[Arrays]:
        return itertools.islice(itertools.cycle(self._ordinary), count)

    def _affordable(self, budget: float, inputs: Arrays) -> int:
        """How many such calls the budget pays for. One with floats is made twice."""
        cost = self._cost(self._shapes(inputs))
        has_floats = any(array.dtype.kind in "fc" for array in inputs.values())
        return int(budget * self._share / cost / (1 + has_floats))

    def _cost(self, shapes: dict[str, tuple[int, ...]]) -> float:
        batch = length = 1
        for tensor in self._signature.inputs:
            for axis, (known, size) in enumerate(zip(tensor.shape or (), shapes[tensor.name], strict=False)):
                if known is None:
                    batch, length = (batch, max(length, size)) if axis else (max(batch, size), length)
        values = sum(map(math.prod, shapes.values()))
        results = sum(math.prod(size or 1 for size in port.shape or ()) for port in self._signature.outputs)
        if not self.landmarks.work:
            return batch * _UNKNOWN_CALL * max(length / _LENGTHS[0], 1) + _UNKNOWN_VALUE * values
        work = sum(amount * length**power for power, amount in enumerate(self.landmarks.work))
        return _PER_CALL + batch * (work + _PER_VALUE * results * length) + _PER_VALUE * values


def _gives_floats(signature: Signature) -> bool:
    return all("float" in tensor.dtype for tensor in signature.outputs)
