"""Equalizes a tensor that a residual sum ties to others, whose narrow channels are not the same ones.

    x -> CONV(x) + x     becomes     x * s -> CONV(x * s) + DEPTHWISE(x * s, 1 / s)

The new layer has one weight for each channel, which int8 holds exactly.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from modelbuild_quant.lite.channel_groups import channel_groups
from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.measure.statistics import Bounds, channel_bounds
from modelbuild_quant.refine.equalize import equalize
from modelbuild_quant.refine.refinement import Proposal, Refinement
from modelbuild_tflite.toolkit import flatbuffer, schema

#: The widest channel must span so many times the median one.
_UNEVEN = 3
_CALLS = 8


def _propose(variant: Variant, bench: Bench) -> Proposal | None:
    flow, ranges = Dataflow(flatbuffer.clone(variant.draft.model)), dict(variant.draft.ranges)
    skips = {op: index for op in flow.ops for index in op.inputs if _is_skip(flow, op, index, variant)}
    seen = channel_bounds(flow, skips.values(), bench.samples.fitting[:_CALLS])
    copies = {
        op: _insert_copy(flow, op, index)
        for op, index in skips.items()
        if index in seen and _is_uneven(seen[index])
    }
    if not copies:
        return None
    flow = Dataflow(flow.model)
    ranges |= {flow.name(op.outputs[0]): ranges[flow.name(op.inputs[0])] for op in copies.values()}
    groups = [group for group in channel_groups(flow) if not set(group.readers).isdisjoint(copies.values())]
    scaled, layers = equalize(flow, groups, variant, bench)
    if not layers:
        return None
    for op, copy in copies.items():
        if np.all(flow.constant(copy.inputs[1]) == 1):
            op.inputs[op.inputs.index(copy.outputs[0])] = copy.inputs[0]
            flow.replace(copy, [])
    draft = dataclasses.replace(variant.draft, model=flow.model, ranges=ranges | scaled)
    return Proposal(bench.maker.make(variant.scheme, draft), layers)


def _is_skip(flow: Dataflow, op: Any, index: int, variant: Variant) -> bool:
    return (
        flow.op_name(op) == "ADD"
        and flow.key(op) not in variant.reasons
        and flow.name(index) in variant.draft.ranges
        and len(flow.shape(index)) == 4
        and flow.shape(index)[3] > 0
        and any(map(flow.has_own_weights, flow.readers[index]))
    )


def _is_uneven(bounds: Bounds) -> bool:
    spans = bounds.high - bounds.low
    return bool(spans.max() > _UNEVEN * np.median(spans))


def _insert_copy(flow: Dataflow, op: Any, index: int) -> Any:
    channels, result = flow.shape(index)[3], flow.add_activation(op, index)
    constants = np.ones((1, 1, 1, channels), np.float32), np.zeros(channels, np.float32)
    inputs = [index, *(flow.add_constant(op, values) for values in constants)]
    options = schema.DepthwiseConv2DOptionsT(schema.Padding.VALID, strideW=1, strideH=1, depthMultiplier=1)
    copy = flatbuffer.new_op(flow.model, "DEPTHWISE_CONV_2D", 1, inputs, [result], options)
    flow.replace(op, [copy, op])
    op.inputs[op.inputs.index(index)] = result
    return copy


EQUALIZE_SKIPS = Refinement("equalize_skips", ("int8",), _propose, leaves=0.85)
