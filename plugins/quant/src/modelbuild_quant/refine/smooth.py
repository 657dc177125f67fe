"""Moves the outlier channels of a layer's input into its weights, where that input comes from a float op.

    float x -> DENSE(x, w)     becomes     float x -> MUL(x, 1 / s) -> DENSE(., w * s)

A few channels of a transformer are tens of times the size of the rest (SmoothQuant: Xiao and others, 2022).
An integer layer whose output goes to float ops has that output equalized in the same way.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from typing import Any

import numpy as np

from modelbuild_quant.lite.dataflow import WEIGHTED, Array, Dataflow, fused_activation
from modelbuild_quant.lite.editing import is_float
from modelbuild_quant.lite.matrices import Geometry, scale_inputs, scale_outputs
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.measure.statistics import Bounds, channel_bounds
from modelbuild_quant.refine.refinement import Proposal, Refinement
from modelbuild_tflite.toolkit import flatbuffer

#: The largest channel must be so many times the median for the multiplication to be worth its time.
_OUTLIER = 3
#: How much of the imbalance leaves the activations. The weights have to bear what they take.
_STRENGTH = 0.5
_REASON = "it evens out channels before they are rounded"


def _propose(variant: Variant, bench: Bench) -> Proposal | None:
    flow = Dataflow(flatbuffer.clone(variant.draft.model))
    entries, exits = _borders(variant)
    layers = [op for op in flow.ops if flow.has_own_weights(op)]
    readers = defaultdict(list)
    for op in (op for op in layers if flow.key(op) in entries):
        readers[op.inputs[0]].append(op)
    makers = {
        op.outputs[0]: op
        for op in layers
        if flow.key(op) in exits and fused_activation(op) in ("NONE", "RELU")
    }
    seen = channel_bounds(flow, [*readers, *makers], bench.samples.fitting)

    ranges, added, changed = dict(variant.draft.ranges), [], []
    for index, op in makers.items():
        if (factors := _factors(seen.get(index), 0.9)) is not None:
            scale_outputs(flow, op, factors)
            product = _multiply(flow, index, 1 / factors, flow.readers[index])
            ranges[flow.name(product)] = seen[index].whole
            ranges[flow.name(index)] = seen[index].scaled(factors).whole
            added.append(flow.name(product))
            changed.append(flow.key(op))
    for index, ops in readers.items():
        factors = _factors(seen.get(index), _STRENGTH)
        if factors is not None and all(
            op.inputs[0] == index and Geometry.of(flow, op).channels == len(factors) for op in ops
        ):
            for op in ops:
                scale_inputs(flow, op, 1 / factors)
            product = _multiply(flow, index, factors, ops)
            ranges[flow.name(product)] = seen[index].scaled(factors).whole
            added.append(flow.name(product))
            changed += map(flow.key, ops)
    if not changed:
        return None
    draft = variant.draft.sparing(dict.fromkeys(added, _REASON), variant.scheme.is_integer_only)
    draft = dataclasses.replace(draft, model=flow.model, ranges=ranges)
    return Proposal(bench.maker.make(variant.scheme, draft), changed)


def _borders(variant: Variant) -> tuple[set[str], set[str]]:
    """The layers that are the first to round their input to eight bits, and those that are the last."""
    flow, entries, exits = Dataflow(variant.model), set(), set()
    for op in (op for op in flow.ops if flow.op_name(op) in WEIGHTED):
        if is_float(flow.tensor(op.inputs[0])):
            if flatbuffer.is_quantized(flow.tensor(op.inputs[1])):
                entries.add(flow.key(op))
            continue
        maker, (result,) = flow.makers.get(op.inputs[0]), op.outputs
        if maker and flow.op_name(maker) == "QUANTIZE":
            is_port = maker.inputs[0] in flow.subgraph.inputs
            entries.update(() if is_port and variant.scheme.is_integer_only else [flow.key(op)])
        after = flow.readers[result]
        if after and all(
            flow.op_name(each) in ("QUANTIZE", "DEQUANTIZE") and each.outputs[0] not in flow.subgraph.outputs
            for each in after
        ):
            exits.add(flow.key(op))
    return entries, exits


def _factors(bounds: Bounds | None, strength: float) -> Array | None:
    if bounds is None or not (sizes := bounds.magnitudes).any():
        return None
    median = np.median(sizes[sizes > 0])
    if not _OUTLIER * median <= sizes.max() < np.inf:
        return None
    return np.asarray((median / np.maximum(sizes, median / 4)) ** strength, np.float32)


def _multiply(flow: Dataflow, index: int, factors: Array, readers: list[Any]) -> int:
    """Have these readers of a tensor read its product with the factors."""
    name = f"{flow.name(index)}#smooth{len(flow.subgraph.tensors)}"
    product = flatbuffer.add_tensor(flow.subgraph, flow.tensor(index), "float32", name)
    constant = flatbuffer.add_constant(flow.model, flow.subgraph, factors, f"{name}/factors")
    flow.replace(readers[0], [flow.arithmetic("MUL", [index, constant], product), readers[0]])
    for op in readers:
        op.inputs = [product if each == index else each for each in op.inputs]
    return product


SMOOTH_OUTLIERS = Refinement("smooth_outliers", ("int8", "dynamic"), _propose, leaves=0.85)
