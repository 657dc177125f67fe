"""Narrows each range to where clipping its rare extremes costs as much as finer steps gain."""

from __future__ import annotations

import dataclasses

import numpy as np

from modelbuild_quant.lite.dataflow import Array, Dataflow
from modelbuild_quant.lite.kernels import KEEP_SCALE
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.measure.statistics import BINS, histograms
from modelbuild_quant.refine.refinement import Proposal, Refinement

_SHARES = np.geomspace(1, 1 / 16, 33)
#: Clipping counts so many times over: its errors do not cancel, and other samples will have larger ones.
_CLIPPING_WEIGHT = 4
_CALLS = 16


def _propose(variant: Variant, bench: Bench) -> Proposal | None:
    draft, flow = variant.draft, Dataflow(variant.draft.model)
    ranges = {
        index: bounds
        for index, op in flow.makers.items()
        if (bounds := draft.ranges.get(flow.name(index)))
        and bounds[0] < bounds[1]
        and flow.key(op) not in variant.reasons
        and not _is_weighting(flow, index)
        and not _is_result(flow, index)
    }
    calls = bench.samples.fitting[: None if variant.source.is_small else _CALLS]
    best = {
        index: _best_range(counts, *ranges[index])
        for index, counts in histograms(flow, ranges, calls).items()
    }
    cut = {index: bounds for index, bounds in best.items() if bounds != ranges[index]}
    if not cut:
        return None
    draft = dataclasses.replace(draft, ranges=draft.ranges | {flow.name(index): cut[index] for index in cut})
    return Proposal(bench.maker.make(variant.scheme, draft), [flow.key(flow.makers[index]) for index in cut])


def _is_weighting(flow: Dataflow, index: int) -> bool:
    """The error of a gate is multiplied by the features, most of all where both are large."""
    return flow.name(index) != flow.key(flow.makers[index]) or flow.shape(index)[1:-1] == [1, 1]


def _is_result(flow: Dataflow, index: int) -> bool:
    """The largest scores are the rarest, and the ones that matter."""
    return index in flow.subgraph.outputs or any(
        name in ("SOFTMAX", "ARG_MAX")
        or (name in KEEP_SCALE and any(_is_result(flow, i) for i in op.outputs))
        for op in flow.readers[index]
        for name in [flow.op_name(op)]
    )


def _best_range(counts: Array, low: float, high: float) -> tuple[float, float]:
    values = low + (np.arange(BINS) + 0.5) * (high - low) / BINS
    lows, highs = (
        (low * _SHARES if low < 0 else np.array([low])),
        (high * _SHARES if high > 0 else np.array([high])),
    )
    below = np.square(np.maximum(lows[:, None] - values, 0)) @ counts
    above = np.square(np.maximum(values - highs[:, None], 0)) @ counts
    steps = (np.maximum(highs, 0) - np.minimum(lows, 0)[:, None]) / 255
    errors = counts.sum() * steps**2 / 12 + _CLIPPING_WEIGHT * (below[:, None] + above)
    row, column = np.unravel_index(np.argmin(errors), errors.shape)
    return float(lows[row]), float(highs[column])


LEAST_ERROR_RANGES = Refinement("least_error_ranges", ("int8",), _propose)
