"""Gives the channels of a tensor about the same range, since they must share one scale.

    CONV(x, w) -> RELU -> CONV(., v)     becomes     CONV(x, w * s) -> RELU -> CONV(., v / s)

The factors `s` only ever enlarge a narrow channel. They also pass through ReLU6, pools, residual sums,
squeeze-and-excite gates and, with one more op, SiLU and hard swish.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from modelbuild_quant.lite import gates
from modelbuild_quant.lite.channel_groups import ChannelGroup, channel_groups, weighting_groups
from modelbuild_quant.lite.curves import used_range
from modelbuild_quant.lite.dataflow import Array, Dataflow, fused_activation
from modelbuild_quant.lite.matrices import Geometry, scale_inputs, scale_outputs
from modelbuild_quant.lite.ranges import Ranges
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.measure.statistics import Bounds, channel_bounds
from modelbuild_quant.refine.refinement import Proposal, Refinement
from modelbuild_tflite.toolkit import flatbuffer

#: Under 1, so that the more a channel is enlarged, the more room it keeps for values that no sample showed.
_STRENGTH = 0.95
#: A channel that the samples hardly woke is taken to have at least this share of the median range.
_QUIETEST = 0.1
#: The factor that the median channel must gain for a group to be changed, and for it to get more ops.
_WORTHWHILE, _WORTH_AN_OP = 1.2, 2.0


def _propose(variant: Variant, bench: Bench) -> Proposal | None:
    flow = Dataflow(flatbuffer.clone(variant.draft.model))
    is_integer = variant.scheme.mode == "int8"
    groups = [group for group in channel_groups(flow) if is_integer or not group.gates]
    ranges, layers = equalize(flow, groups + (weighting_groups(flow) if is_integer else []), variant, bench)
    if not layers:
        return None
    draft = dataclasses.replace(variant.draft, model=flow.model, ranges=variant.draft.ranges | ranges)
    return Proposal(bench.maker.make(variant.scheme, draft), layers)


def equalize(
    flow: Dataflow, groups: list[ChannelGroup], variant: Variant, bench: Bench
) -> tuple[Ranges, list[str]]:
    """Rescale the groups that gain by it. Returns the new ranges, and the keys of their makers."""
    groups = [group for group in groups if variant.chosen.keys().isdisjoint(map(flow.key, _ops(group)))]
    seen = channel_bounds(flow, [index for group in groups for index in group.tensors], bench.samples.fitting)
    ranges: Ranges = {}
    layers: list[str] = []
    for group in groups:
        bounds = _bounds(flow, group, seen)
        if bounds and (factors := _factors(flow, group, bounds)) is not None:
            ranges |= _rescale(flow, group, bounds, factors)
            seen |= {index: seen[index].scaled(factors) for index in group.tensors}
            layers += map(flow.key, group.makers)
    return ranges, layers


def _ops(group: ChannelGroup) -> list[object]:
    in_gates = [op for gate in group.gates for op in (gate.product, *gate.ops)]
    return [*group.makers, *group.passing, *in_gates]


def _bounds(flow: Dataflow, group: ChannelGroup, seen: Mapping[int, Bounds]) -> dict[int, Bounds] | None:
    """Those of each tensor, as far as its values matter. None if the tensors do not agree on the channels."""
    if not seen.keys() >= set(group.tensors):
        return None
    channels, *others = {len(seen[op.outputs[0]].low) for op in group.makers}
    widths = [len(seen[index].low) for index in group.tensors]
    if others or any(
        width % channels for width in (*widths, *(Geometry.of(flow, op).channels for op in group.readers))
    ):
        return None
    bounds = {index: seen[index].folded(channels) for index in group.tensors}
    for gate in group.gates:
        before = bounds[gate.operand]
        least, _ = used_range(flow, gate.operand, *before.whole)
        bounds[gate.operand] = dataclasses.replace(before, low=np.maximum(before.low, min(least, 0)))
    return bounds


def _factors(flow: Dataflow, group: ChannelGroup, bounds: Mapping[int, Bounds]) -> Array | None:
    spans = np.array([each.high - each.low for each in bounds.values()], np.float64)
    if not spans.any(axis=1).all():
        return None
    # A weighting and its product are in different units, and neither may get worse.
    sizes = np.max(spans / spans.max(axis=1, keepdims=True) if group.is_weighting else spans, axis=0)
    sizes = np.maximum(sizes, _QUIETEST * np.median(sizes[sizes > 0]))
    room = sizes.max() / sizes
    for op in (*group.makers, *group.passing):
        if "RELU6" in (flow.op_name(op), fused_activation(op)):
            room = np.minimum(room, 6 / np.maximum(bounds[op.outputs[0]].high, 1e-9))
    factors = np.maximum(room / bounds[group.makers[0].outputs[0]].headroom, 1) ** _STRENGTH
    if np.median(factors) < (_WORTH_AN_OP if group.gates else _WORTHWHILE):
        return None
    # Where they become the constant of a MUL, they must be exact in int8.
    if flow.op_name(group.makers[0]) == "LOGISTIC":
        return np.asarray(np.ceil(gates.STEPS * factors / factors.max()) / gates.STEPS)
    return np.asarray(gates.STEPS / np.ceil(gates.STEPS / factors - 1e-6) if group.gates else factors)


def _rescale(flow: Dataflow, group: ChannelGroup, bounds: Mapping[int, Bounds], factors: Array) -> Ranges:
    gains = {gate.operand: gate.gain for gate in group.gates}
    ranges = {
        flow.name(index): each.scaled(factors / gains.get(index, 1)).whole for index, each in bounds.items()
    }
    for op in group.makers:
        if flow.op_name(op) == "LOGISTIC":
            (result,), op.outputs = op.outputs, [flow.add_activation(op, op.outputs[0])]
            constant = flow.add_constant(op, factors.astype(np.float32))
            flow.replace(op, [op, flow.arithmetic("MUL", [*op.outputs, constant], result)])
            ranges[flow.name(op.outputs[0])] = 0, 1
        else:
            scale_outputs(flow, op, factors / gains.get(op.outputs[0], 1))
    for op in group.readers:
        scale_inputs(flow, op, 1 / factors)
    for op in (op for op in group.passing if flow.op_name(op) in ("ADD", "SUB")):
        for position, index in enumerate(op.inputs):
            if (offsets := flow.constant(index)) is not None:
                width = max(flow.shape(op.outputs[0])[-1], len(factors), *offsets.shape[-1:])
                flow.set_constant(op, position, offsets * np.resize(factors, width))
    for gate in group.gates:
        ranges |= gate.unscale(flow, 1 / factors, bounds[gate.operand].whole)
    return {name: (low, high) for name, (low, high) in ranges.items() if low < high}


EQUALIZE_CHANNELS = Refinement("equalize_channels", ("int8", "dynamic"), _propose)
