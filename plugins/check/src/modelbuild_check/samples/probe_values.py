"""The values that probes give to a signature's inputs, the most telling first."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_check.samples.tensors import numpy_type
from modelbuild_formats import InputLandmarks, Landmarks, Signature, Tensor, listed

Span = tuple[float, float]

#: Pixels, a faint signal, 16-bit audio, and what lies between and below.
_MAGNITUDES = ((0, 255), (-1e-3, 1e-3), (-3e4, 3e4), (-30, 30), (-1000, 0), (-5, 5))
_INTEGER_MAGNITUDES = ((-100, 100), (0, 1000))
#: For a lone integer that sets a size or a number of turns.
_COUNTS = ((10, 40), (130, 300))
#: Ordinary samples already have magnitudes within this.
_ORDINARY = (0.3, 3)
_MARGIN = 0.05


@dataclass(frozen=True)
class Choice:
    """Values from `low` to `high` for some inputs."""

    names: tuple[str, ...]
    low: float
    high: float
    #: Whether they fill only an input's second half, as padding does.
    as_padding: bool = False

    @property
    def about(self) -> str:
        values = f"{self.low:.6g}" if self.low == self.high else f"between {self.low:.4g} and {self.high:.4g}"
        verb = "ends in" if self.as_padding else "are" if self.names[1:] else "is"
        return f"when {listed(self.names)} {verb} {values}"

    def fill(self, ordinary: NDArray[Any], generator: np.random.Generator) -> NDArray[Any]:
        if ordinary.dtype.kind == "f":
            values: NDArray[Any] = generator.uniform(self.low, self.high, ordinary.size)
        else:
            values = generator.integers(int(self.low), int(self.high), ordinary.size, endpoint=True)
        kept = ordinary.size // 2 if self.as_padding else 0
        return np.concatenate([ordinary.ravel()[:kept], values[kept:].astype(ordinary.dtype)]).reshape(
            ordinary.shape
        )


def choices(signature: Signature, landmarks: Landmarks, *, extremes: bool) -> list[Choice]:
    """With `extremes`, also magnitudes that nothing in the graph points to."""
    directed, floats = [], []
    counts: list[Choice] = []
    for tensor in signature.inputs:
        marks, kind = landmarks.of(tensor.name), numpy_type(tensor).kind
        if marks.distinct or marks.ascending or tensor.scale is not None:
            continue
        if kind == "b":
            directed.append(list(_exact(tensor, (1, 0))))
        elif kind == "f" and not marks.steers and not tensor.bounds:
            directed.append([*_exact(tensor, marks.exact), *_valid(tensor, _float_spans(marks))])
            floats.append(tensor.name)
        elif kind in "fiu":
            directed.append([*_exact(tensor, marks.exact), *_valid(tensor, _integer_spans(marks))])
            if landmarks.work and kind != "f" and not tensor.bounds:
                counts += _valid(tensor, _large_integers(tensor, marks, signature))
    # The inputs take turns, so that a small budget reaches each.
    found = [choice for turn in itertools.zip_longest(*directed) for choice in turn if choice]
    found = [choice for choice in found if _is_safe(choice, landmarks.of(choice.names[0]))]
    if extremes and floats:
        blind = [Choice(tuple(floats), low, high) for low, high in _MAGNITUDES]
        found = [*found[:1], *blind[:2], *found[1:], *blind[2:]]
    return list(dict.fromkeys([*found, *counts]))


def _exact(tensor: Tensor, values: Iterable[float]) -> Iterator[Choice]:
    kind, shape = numpy_type(tensor).kind, tensor.shape or ()
    is_long = shape.count(1) < len(shape)
    for choice in _valid(tensor, ((value, value) for value in values if kind == "f" or value == int(value))):
        # Sequences of nothing but padding are outside the contract of attention.
        if choice.low or kind == "f" or not (is_long and shape[1:]):
            yield choice
        if is_long:
            yield replace(choice, as_padding=True)


def _float_spans(marks: InputLandmarks) -> Iterator[Span]:
    """One range for each magnitude that the model expects, and one between each two thresholds."""
    by_magnitude = {}
    for low, high in marks.spans:
        if not _ORDINARY[0] <= (magnitude := max(-low, high)) <= _ORDINARY[1] and low < high:
            by_magnitude[round(2 * math.log10(magnitude)), low < 0] = low, high
    yield from by_magnitude.values()
    if marks.thresholds:
        first, last = marks.thresholds[0], marks.thresholds[-1]
        ends = [first - (abs(first) or 1), *marks.thresholds, last + (abs(last) or 1)]
        for low, high in reversed(list(itertools.pairwise(ends))):
            yield low + _MARGIN * (high - low), high - _MARGIN * (high - low)


def _integer_spans(marks: InputLandmarks) -> Iterator[Span]:
    """The nearest few on each side of a threshold. At the threshold itself, rounding may decide."""
    for threshold in reversed(marks.thresholds):
        below, above = math.ceil(threshold - _MARGIN) - 1, math.floor(threshold + _MARGIN) + 1
        yield above, above + 2
        yield below - 2, below


def _large_integers(tensor: Tensor, marks: InputLandmarks, signature: Signature) -> Iterable[Span]:
    is_lone = tensor.shape is not None and set(tensor.shape) <= {1}
    if marks.steers:
        return _COUNTS if is_lone else ()
    # Many integers that floats are computed from are a mask or a signal, whose range is not free.
    is_plain = is_lone or not any("float" in output.dtype for output in signature.outputs)
    return _INTEGER_MAGNITUDES if is_plain else ()


def _valid(tensor: Tensor, spans: Iterable[Span]) -> Iterator[Choice]:
    """What lies within the input's type and bounds of each range."""
    dtype = numpy_type(tensor)
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo("u1" if dtype.kind == "b" else dtype)
    least, greatest = tensor.bounds or (float(limits.min), float(limits.max))
    for low, high in spans:
        if max(low, least) <= min(high, greatest):
            yield Choice((tensor.name,), max(low, least), min(high, greatest))


def _is_safe(choice: Choice, marks: InputLandmarks) -> bool:
    return not marks.steers or 0 <= choice.low <= choice.high <= _COUNTS[-1][1]
