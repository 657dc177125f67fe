"""What values the activations of a float model take."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from modelbuild_formats import Call
from modelbuild_quant.lite.dataflow import Array, Dataflow
from modelbuild_quant.measure.parts import Part, inputs_of

BINS = 1024
#: So many values of a tensor are counted in each sample, besides its extremes.
_COUNTED = 2**14


@dataclass(frozen=True)
class Bounds:
    """The least and greatest value of each channel, stretched to include zero as every scale must."""

    low: Array
    high: Array
    #: How many values of each channel were seen.
    count: int

    @property
    def magnitudes(self) -> Array:
        return np.asarray(np.maximum(-self.low, self.high))

    @property
    def headroom(self) -> float:
        """By what factor other samples may well exceed these bounds."""
        return float(1 + 1.8 / self.count**0.25)

    def folded(self, channels: int) -> Bounds:
        """For a tensor that was flattened from one with so many channels."""
        return Bounds(
            self.low.reshape(-1, channels).min(0),
            self.high.reshape(-1, channels).max(0),
            self.count * len(self.low) // channels,
        )

    @property
    def whole(self) -> tuple[float, float]:
        return float(self.low.min()), float(self.high.max())

    def scaled(self, factors: Array) -> Bounds:
        factors = np.resize(factors, len(self.low))
        return Bounds(self.low * factors, self.high * factors, self.count)


def channel_bounds(flow: Dataflow, indices: Iterable[int], calls: Iterable[Call]) -> dict[int, Bounds]:
    """Leaves out a tensor that is empty or not finite, or whose last dimension changes with the sample."""
    part, bounds, unfit = Part(flow, flow.subgraph.inputs, indices), dict[int, Bounds](), set()
    for call in calls:
        for index, seen in part.map(inputs_of(flow, call), _bounds_of).items():
            known = bounds.get(index) or dataclasses.replace(seen, count=0)
            if seen.count and len(known.low) == len(seen.low) and np.isfinite(seen.magnitudes).all():
                low, high = np.minimum(known.low, seen.low), np.maximum(known.high, seen.high)
                bounds[index] = Bounds(low, high, known.count + seen.count)
            else:
                unfit.add(index)
    return {index: each for index, each in bounds.items() if index not in unfit}


def _bounds_of(index: int, values: Array) -> Bounds:
    if not (values.size and values.ndim):
        return Bounds(np.zeros(1), np.zeros(1), 0)
    # NumPy reduces long rows much faster.
    rows = values.reshape(-1, math.prod(values.shape[-2 if values.ndim > 3 else -1 :]))
    return Bounds(rows.min(0, initial=0), rows.max(0, initial=0), len(rows)).folded(values.shape[-1])


def histograms(
    flow: Dataflow, ranges: Mapping[int, tuple[float, float]], calls: Iterable[Call]
) -> dict[int, Array]:
    """How many values fall into each of `BINS` equal parts of a tensor's range. Zeros do not count."""
    counts = {index: np.zeros(BINS) for index in ranges}

    def count(index: int, values: Array) -> Array:
        low, high = ranges[index]
        bins = np.fmin(np.fmax((values[values != 0] - low) * (BINS / (high - low)), 0), BINS - 1)
        return np.bincount(bins.astype(np.intp), minlength=BINS)

    def add(index: int, values: Array) -> None:
        flat, stride = values.reshape(-1), values.size // _COUNTED + 1
        while stride > 1 and math.gcd(stride, flat.size) > 1:  # Else it would miss some channels.
            stride += 1
        counts[index] += stride * count(index, flat[::stride])
        if stride > 1:
            counts[index] += count(index, np.array([flat.min(), flat.max()]))

    part = Part(flow, flow.subgraph.inputs, ranges)
    for call in calls:
        part.map(inputs_of(flow, call), add)
    return counts
